// Importers write quantization as plain arithmetic: q = cast(round(x / scale) + zero), and (q - zero) * scale. This
// finds the two again, and has quicker forms of them.
#pragma once

#include <optional>
#include <vector>

#include "modules/engine/graph/graph.hpp"

namespace dnncuda::engine {

inline bool is_byte(DataType type) { return type == DataType::Int8 || type == DataType::UInt8; }

/// The 256 numbers that the bytes of a type stand for.
struct Levels {
  bool operator==(const Levels& other) const {
    return type == other.type && scale == other.scale && zero == other.zero;
  }

  /// In steps of `scale` from 0.
  float least() const { return static_cast<float>(csl::traits_of(type).least) - zero; }
  float most() const { return static_cast<float>(csl::traits_of(type).most) - zero; }

  DataType type;
  float scale;
  float zero;
};

struct Quantized {
  ValueId source;
  Levels levels;
};

/// One function of a node's only input, with a literal as the second operand if it has one.
struct UnaryStep {
  static std::optional<UnaryStep> of(const Graph& graph, int node);

  layers::Function function;
  float literal;
};

/// What these bytes are made of, if nothing else reads the steps between.
std::optional<Quantized> quantized_into(const Graph& graph, const std::vector<Uses>& uses, ValueId bytes);

std::optional<Levels> dequantized_by(const Graph& graph, int node);

/// What the node gives rounded, if it dequantizes with the levels that its input was quantized with.
std::optional<Quantized> rounded_by(const Graph& graph, const std::vector<Uses>& uses, int node);

/// The quick form, which may round a near tie the other way. It gives the bytes as floats, moved by `shift`.
layers::Expression quantizing(Levels levels, float shift);

/// That, and dequantizing.
layers::Expression rounding_to(Levels levels);

}  // namespace dnncuda::engine
