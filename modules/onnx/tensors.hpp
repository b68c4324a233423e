// Tensors in files and in host memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "modules/onnx/model.hpp"

namespace dnncuda::onnx {

constexpr int kMostRank = 32;
/// Of a tensor, with an empty axis counted as 1.
constexpr std::int64_t kMostElements = std::int64_t{1} << 40;

std::string name_of(Element element);
/// From a number in a file.
Element element_numbered(std::int64_t number);
/// The element that fills a graph's type.
Element element_of(DataType type);
bool is_held(Element element);

/// The least and the greatest value of an integer.
std::pair<std::int64_t, std::int64_t> bounds_of(Element element);

/// Throws BadModel if a size is negative, or the shape is past the limits above.
void check_shape(const Dims& shape);

/// Reads a TensorProto, and checks that its data fits its shape.
StoredTensor read_tensor(const Bytes& proto, const OpenExternal& open);
/// In the type held_as() its element. It shares the file's memory where that needs no conversion.
Constant to_constant(const StoredTensor& tensor);

/// Host memory for a tensor that is about to be written.
struct Writable {
  Writable(const Dims& shape, DataType type);

  float* floats() const { return static_cast<float*>(data); }
  /// Wraps into the type.
  void set_integer(std::int64_t index, std::int64_t value) const;

  Constant constant;
  void* data;
};

std::size_t bytes_of(const Dims& shape, DataType type);
Constant integers_of(const Dims& shape, const Dims& values, DataType type = DataType::Int64);
/// Bit for bit.
bool are_equal(const Constant& a, const Constant& b);

}  // namespace dnncuda::onnx
