// A quantized value has at most 256 levels, so steps that depend on nothing else can be computed for all of them now.
#include <algorithm>
#include <cmath>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/host_functions.hpp"
#include "modules/engine/passes/passes.hpp"
#include "modules/engine/passes/quantizing.hpp"

namespace dnncuda::engine {
namespace {

using csl::nn::Instruction;
using csl::nn::Table;
using layers::Cell;
using layers::Expression;
using layers::Function;

constexpr int kLevels = std::tuple_size_v<Table>;

constexpr int kCostOfLookup = 11;

/// Roughly, in a GPU's instructions.
int cost_of(Function function) {
  if (function == Function::Quantize) return 4;
  if (function == Function::Erf) return 25;
  return csl::nn::takes_only_floats(function) || function == Function::Divide ? 8 : 1;
}

/// The lower bound of an instruction that quantizes to 256 levels.
std::optional<float> least_level(const Expression& expression, int index) {
  if (expression[index].function != Function::Quantize) return std::nullopt;
  const std::optional<float> least = expression.float_literal(expression[index].operands[1]);
  return least && expression.float_literal(expression[index].operands[2]) == *least + (kLevels - 1) ? least
                                                                                                    : std::nullopt;
}

/// An instruction's result for each level of an earlier one.
struct Column {
  int root = kNone;  ///< None for a literal.
  int cost = 0;      ///< Of the steps since the root, on the longest way.
  std::vector<Cell> cells = std::vector<Cell>(kLevels);
};

class Tabulator {
 public:
  explicit Tabulator(const Expression& expression) : given_(expression) {}

  Expression run() {
    for (int index = 0; index < given_.size(); ++index) {
      const std::optional<Column>& column = columns_.emplace_back(column_of(index));
      const std::optional<int> found = column && column->cost >= kCostOfLookup ? look_up(index, *column) : std::nullopt;
      moved_.push_back(found ? *found : made_.add(given_[index], moved_));
    }
    return made_.only(moved_[given_.result()]);
  }

 private:
  std::optional<Column> column_of(int index) const {
    const Instruction& step = given_[index];
    Column column;
    if (const std::optional<float> literal = given_.float_literal(index)) {
      std::fill(column.cells.begin(), column.cells.end(), Cell{*literal});
      return column;
    }
    if (derive(step, column)) return column;
    const std::optional<float> least = least_level(given_, index);
    if (!least) return std::nullopt;
    column = {index};
    for (int level = 0; level < kLevels; ++level) column.cells[level].real = *least + static_cast<float>(level);
    return column;
  }

  /// Fails unless the operands depend on one root and nothing else.
  bool derive(const Instruction& step, Column& column) const {
    std::vector<const Cell*> operands;
    for (int which = 0; which < operand_count(step.function); ++which) {
      const std::optional<Column>& operand = columns_[step.operands.at(which)];
      if (!operand || (operand->root != kNone && column.root != kNone && operand->root != column.root)) return false;
      column.root = std::max(column.root, operand->root);
      column.cost = std::max(column.cost, operand->cost + cost_of(step.function));
      operands.push_back(operand->cells.data());
    }
    if (column.root == kNone) return false;
    operands.resize(3, operands[0]);
    layers::apply(step.function, given_[step.operands[0]].type, step.type,
                  {kLevels, column.cells.data(), operands[0], operands[1], operands[2]});
    return true;
  }

  /// Nothing unless the instruction's results fit a byte.
  std::optional<int> look_up(int index, const Column& column) {
    const DataType type = given_[index].type;
    const std::optional<float> least = least_level(given_, index);
    if (!least && !is_byte(type)) return std::nullopt;
    Table table;
    std::transform(column.cells.begin(), column.cells.end(), table.begin(), [&](Cell cell) {
      return static_cast<std::uint8_t>(least ? std::lround(cell.real - *least) : cell.whole);
    });
    const auto [x, first, last] = given_[column.root].operands;
    const int place = plus(moved_[x], -given_[first].as_float());
    if (!least) return made_.look_up(place, table, type);
    return plus(made_.cast(made_.look_up(place, table, DataType::UInt8), DataType::Float), *least);
  }

  int plus(int x, float term) { return term == 0 ? x : made_.apply(Function::Add, {x, made_.literal(term)}); }

  const Expression& given_;
  Expression made_;
  std::vector<int> moved_;  ///< Each instruction's place in `made_`.
  std::vector<std::optional<Column>> columns_;
};

}  // namespace

void tabulate_epilogues(Graph& graph) {
  for (Node& node : graph.nodes) {
    auto* op = dynamic_cast<layers::WeightedOp*>(node.op.get());
    if (op != nullptr && layers::quantizes(op->epilogue)) op->epilogue = Tabulator(op->epilogue).run();
  }
}

}  // namespace dnncuda::engine
