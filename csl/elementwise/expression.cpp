#include "csl/elementwise/expression.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace dnncuda::csl::nn {
namespace {

struct Entry {
  const char* name;
  int operands;
};

#define DNNCUDA_ENTRY_OF(name, operands, ...) Entry{#name, operands},
#define DNNCUDA_ENTRY(...) DNNCUDA_ENTRY_OF(__VA_ARGS__, )
constexpr std::array kEntries{DNNCUDA_FUNCTIONS(DNNCUDA_ENTRY)};

DataType computed_as(DataType type) { return is_floating(type) ? DataType::Float : type; }

}  // namespace

const char* name_of(Function function) { return kEntries.at(static_cast<int>(function)).name; }
int operand_count(Function function) { return kEntries.at(static_cast<int>(function)).operands; }

float Instruction::as_float() const {
  const auto bits = static_cast<std::uint32_t>(number);
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

Expression Expression::identity(DataType type) {
  Expression expression;
  expression.input(0, type);
  return expression;
}

int Expression::add(const Instruction& instruction) {
  const auto members = [](const Instruction& of) {
    return std::tie(of.function, of.type, of.operands, of.number, of.table);
  };
  const auto is_equal = [&](const Instruction& other) { return members(other) == members(instruction); };
  result_ = static_cast<int>(std::find_if(code_.begin(), code_.end(), is_equal) - code_.begin());
  if (result_ == size()) code_.push_back(instruction);
  return result_;
}

int Expression::input(int index, DataType type) {
  return add({Function::Input, computed_as(type), {-1, -1, -1}, index});
}

int Expression::literal(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return add({Function::Literal, DataType::Float, {-1, -1, -1}, bits});
}

int Expression::literal(std::int64_t value, DataType type) {
  return is_floating(type) ? literal(static_cast<float>(value)) : add({Function::Literal, type, {-1, -1, -1}, value});
}

int Expression::cast(int operand, DataType to) {
  if (to == DataType::Double) throw NotSupportedError("an expression has no doubles");
  const DataType from = code_.at(operand).type;
  if (from == to || computed_as(from) == to) return result_ = operand;
  return add({Function::Cast, to, {operand, -1, -1}});
}

int Expression::apply(Function function, const std::vector<int>& operands) {
  const auto require = [&](bool holds, const char* rule) {
    if (!holds) throw BadParamError(std::string(name_of(function)) + " needs " + rule);
  };
  require(function > Function::Cast && static_cast<int>(operands.size()) == operand_count(function),
          "another number of operands");
  Instruction instruction{function, computed_as(code_.at(operands.back()).type)};
  std::copy(operands.begin(), operands.end(), instruction.operands.begin());
  for (std::size_t i = function == Function::Select ? 1 : 0; i < operands.size(); ++i) {
    const DataType type = computed_as(code_.at(operands[i]).type);
    require(is_predicate(function) ? is_floating(type) == is_floating(instruction.type) : type == instruction.type,
            "operands of one type");
  }
  require(is_floating(instruction.type) || !takes_only_floats(function), "floats");
  if (is_predicate(function)) instruction.type = DataType::Bool;
  if (gives_index(function)) instruction.type = DataType::Int64;
  return add(instruction);
}

int Expression::look_up(int operand, const Table& table, DataType type) {
  return add({Function::Lookup, type, {operand, -1, -1}, 0, std::make_shared<const Table>(table)});
}

int Expression::add(Instruction instruction, const std::vector<int>& moved) {
  for (int& operand : instruction.operands) operand = operand < 0 ? operand : moved[operand];
  return add(instruction);
}

int Expression::splice(const Expression& other, const std::vector<int>& inputs) {
  std::vector<bool> needed(other.size());
  needed.at(other.result_) = true;
  for (int i = other.result_; i >= 0; --i) {
    for (const int operand : other[i].operands) {
      if (needed[i] && operand >= 0) needed[operand] = true;
    }
  }
  std::vector<int> moved(other.size());
  for (int i = 0; i <= other.result_; ++i) {
    if (!needed[i]) continue;
    moved[i] = other[i].function == Function::Input ? inputs.at(other[i].number) : add(other[i], moved);
  }
  return result_ = moved[other.result_];
}

int Expression::input_count() const {
  std::int64_t count = 0;
  for (const Instruction& instruction : code_) {
    if (instruction.function == Function::Input) count = std::max(count, instruction.number + 1);
  }
  return static_cast<int>(count);
}

int Expression::reduction_count() const {
  const auto reduces = [](const Instruction& instruction) { return is_reduction(instruction.function); };
  return static_cast<int>(std::count_if(code_.begin(), code_.end(), reduces));
}

bool Expression::is_input(int instruction, int index) const {
  return code_.at(instruction).function == Function::Input && code_[instruction].number == index;
}

std::optional<float> Expression::float_literal(int instruction) const {
  const Instruction& given = code_.at(instruction);
  if (given.function != Function::Literal || !is_floating(given.type)) return std::nullopt;
  return given.as_float();
}

std::vector<int> Expression::stages() const {
  std::vector<int> stages;
  for (const Instruction& instruction : code_) {
    int stage = 0;
    for (const int operand : instruction.operands) stage = std::max(stage, operand < 0 ? 0 : stages[operand]);
    stages.push_back(stage + (is_reduction(instruction.function) ? 1 : 0));
  }
  return stages;
}

std::vector<bool> Expression::uniform_along_rows() const {
  std::vector<bool> uniform;
  const auto is_uniform = [&](int operand) { return operand < 0 || uniform[operand]; };
  for (const Instruction& instruction : code_) {
    const bool inherits = std::all_of(instruction.operands.begin(), instruction.operands.end(), is_uniform);
    uniform.push_back(is_reduction(instruction.function) || (instruction.function != Function::Input && inherits));
  }
  return uniform;
}

Expression Expression::only(int instruction) const {
  Expression part;
  std::vector<int> inputs(input_count());
  for (const Instruction& each : code_) {
    if (each.function == Function::Input) inputs[each.number] = part.add(each);
  }
  Expression whole = *this;
  whole.result_ = instruction;
  part.splice(whole, inputs);
  return part;
}

Expression Expression::with_variances(std::int64_t row_length) const {
  const std::vector<int> stage = stages();
  const std::vector<bool> is_uniform = uniform_along_rows();
  Expression rewritten;
  std::vector<int> moved;
  for (const Instruction& instruction : code_) {
    const bool sums = instruction.function == Function::Sum || instruction.function == Function::Mean;
    const Instruction& square = sums ? code_[instruction.operands[0]] : instruction;
    if (sums && square.function == Function::Multiply && square.operands[0] == square.operands[1]) {
      const Instruction& distance = code_[square.operands[0]];
      const auto [x, center, none] = distance.operands;
      if (distance.function == Function::Subtract && is_floating(distance.type) && is_uniform[center] &&
          stage[center] > stage[x]) {
        // mean((x - center)^2) = variance(x) + (mean(x) - center)^2
        const int offset =
            rewritten.apply(Function::Subtract, {rewritten.apply(Function::Mean, {moved[x]}), moved[center]});
        const int excess = rewritten.apply(Function::Multiply, {offset, offset});
        int mean = rewritten.apply(Function::Add, {rewritten.apply(Function::Variance, {moved[x]}), excess});
        if (instruction.function == Function::Sum) {
          mean = rewritten.apply(Function::Multiply, {mean, rewritten.literal(row_length, DataType::Float)});
        }
        moved.push_back(mean);
        continue;
      }
    }
    moved.push_back(rewritten.add(instruction, moved));
  }
  rewritten.result_ = moved.at(result_);
  return rewritten;
}

std::string Expression::signature() const {
  std::string text;
  for (const Instruction& instruction : code_) {
    text += std::string(text.empty() ? "" : " ") + name_of(instruction.function);
    if (instruction.function == Function::Input) text += std::to_string(instruction.number);
    if (instruction.type != DataType::Float) text += std::string(":") + traits_of(instruction.type).name;
    for (const int operand : instruction.operands) text += operand < 0 ? "" : "," + std::to_string(operand);
  }
  return text;
}

}  // namespace dnncuda::csl::nn
