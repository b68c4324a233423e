// A typed formula for one element of a result. Plain host code: the passes build it, the reference executor and a
// kernel interpret it, and formula.hpp turns it into CUDA C++.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "csl/core/types.hpp"
#include "csl/elementwise/parameters.hpp"

namespace dnncuda::csl::nn {

const char* name_of(Function function);
int operand_count(Function function);

using Table = std::array<std::uint8_t, 256>;

/// A value of any floating type is computed as a float, and any other as a 64-bit integer that is then wrapped into
/// its type. Only a Cast rounds to Half or BFloat16.
struct Instruction {
  Function function;
  DataType type;
  std::array<int, 3> operands{-1, -1, -1};  ///< Earlier instructions.
  std::int64_t number = 0;                  ///< Which input, an integer literal, or the bits of a float literal.
  std::shared_ptr<const Table> table = {};  ///< Of a Lookup.

  float as_float() const;
};

/// Each method that adds an instruction returns its index, and makes it the result. An equal one is used again.
class Expression {
 public:
  /// Fusion stays below these. Kernels have some room beyond them, for a bias and the like.
  static constexpr int kMostInstructions = 64;
  static constexpr int kMostInputs = 8;
  static constexpr int kMostReductions = 4;

  static Expression identity(DataType type = DataType::Float);

  int input(int index, DataType type = DataType::Float);
  int literal(float value);
  int literal(std::int64_t value, DataType type);
  int cast(int operand, DataType to);
  /// Throws BadParamError unless the operands are all floats, or all integers of one type. Select's first and a
  /// predicate's integers may be of any type.
  int apply(Function function, const std::vector<int>& operands);
  /// `type` is Int8 or UInt8. The interpreting kernel has no such instruction.
  int look_up(int operand, const Table& table, DataType type);
  /// Adds an instruction of another expression, whose earlier ones are now at `moved`.
  int add(Instruction instruction, const std::vector<int>& moved);
  /// Adds what the result of `other` needs, with these instructions for its inputs.
  int splice(const Expression& other, const std::vector<int>& inputs);

  int size() const { return static_cast<int>(code_.size()); }
  const Instruction& operator[](int index) const { return code_.at(index); }
  const std::vector<Instruction>& code() const { return code_; }
  int result() const { return result_; }
  const Instruction& last() const { return code_.at(result_); }
  /// One more than the highest index.
  int input_count() const;
  int reduction_count() const;
  bool is_identity() const { return last().function == Function::Input; }
  bool is_input(int instruction, int index) const;
  std::optional<float> float_literal(int instruction) const;

  /// For each instruction, how many reductions lie on the longest path to it, itself included.
  std::vector<int> stages() const;
  /// For each instruction, whether it has one value for a whole row because only reductions and literals lead to it.
  std::vector<bool> uniform_along_rows() const;
  /// Just what that instruction needs, with it as the result.
  Expression only(int instruction) const;
  /// The same result with fewer stages: a sum of squared distances from a mean becomes a Variance, which needs no pass
  /// of its own over the row.
  Expression with_variances(std::int64_t row_length) const;

  /// The instructions as text, without the values of literals and tables.
  std::string signature() const;

 private:
  int add(const Instruction& instruction);

  std::vector<Instruction> code_;
  int result_ = -1;
};

}  // namespace dnncuda::csl::nn
