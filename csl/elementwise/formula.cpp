#include "csl/elementwise/formula.hpp"

#include <algorithm>
#include <cstring>
#include <locale>
#include <sstream>

#include "csl/core/axes.hpp"
#include "csl/elementwise/loops.hpp"

namespace dnncuda::csl::nn {
namespace {

const char* register_type(DataType type) { return is_floating(type) ? "float" : "Integer"; }

int run_of(const Access& tensor, int vector) { return std::min(vector, widest_vector(tensor.type)); }

/// Which instructions these depend on, themselves included. A reduction is done, so its terms do not count.
std::vector<bool> needed_by(const Expression& expression, const std::vector<int>& roots) {
  std::vector<bool> needed(expression.size());
  for (const int root : roots) needed[root] = true;
  for (int i = expression.size() - 1; i >= 0; --i) {
    for (const int operand : expression[i].operands) {
      if (needed[i] && operand >= 0 && !is_reduction(expression[i].function)) needed[operand] = true;
    }
  }
  return needed;
}

/// The reductions that the result depends on.
std::vector<int> reductions_of(const Expression& expression) {
  std::vector<bool> needed(expression.size());
  needed[expression.result()] = true;
  std::vector<int> reductions;
  for (int i = expression.result(); i >= 0; --i) {
    if (!needed[i]) continue;
    if (is_reduction(expression[i].function)) reductions.push_back(i);
    for (const int operand : expression[i].operands) {
      if (operand >= 0) needed[operand] = true;
    }
  }
  return reductions;
}

class Writer {
 public:
  Writer(const Expression& expression, const FormulaOperands& operands, int vector, jit::Words& words)
      : expression_(expression), operands_(operands), vector_(vector), words_(words) {
    for (const std::optional<Access>& input : operands.inputs) {
      words_.push_back(input ? reinterpret_cast<std::intptr_t>(input->data) : 0);
    }
    words_.push_back(operands.output ? reinterpret_cast<std::intptr_t>(operands.output->data) : 0);
    for (const Instruction& instruction : expression.code()) {
      literals_.push_back(instruction.function == Function::Literal ? word(instruction.number) : "");
      if (instruction.table) literals_.back() = words_of(*instruction.table);
    }
  }

  std::string write(int rows) {
    out_.imbue(std::locale::classic());
    out_ << "using Index = " << (fits_int(operands_) ? "int" : "Integer") << ";\n"
         << "using Result = " << register_type(expression_.last().type) << ";\n"
         << "static constexpr int kN = " << vector_ << ", kRows = " << rows << ";\n";
    write_load();
    write_state();
    out_ << "__forceinline__ void compute(const Inputs& in, const float* own, const State* rows, Result* results, "
            "float share = 0) const {\n";
    write_loop({expression_.result()});
    out_ << "  results[i] = t" << expression_.result() << ";\n}}\n";
    if (operands_.output) write_store(*operands_.output);
    out_ << "Integer w[" << words_.size() << "];\n";
    return out_.str();
  }

 private:
  std::string word(std::int64_t value) {
    words_.push_back(value);
    return "w[" + std::to_string(words_.size() - 1) + "]";
  }

  /// Returns the first.
  std::string words_of(const Table& table) {
    std::array<std::int64_t, sizeof(Table) / sizeof(std::int64_t)> all{};
    std::memcpy(all.data(), table.data(), sizeof(all));
    std::string first = word(all[0]);
    words_.insert(words_.end(), all.begin() + 1, all.end());
    return first;
  }

  std::string vector_type(const Access& tensor) const {
    const int count = tensor.strides.at(0) == 0 ? 1 : vector_;
    return std::string("Vector<") + traits_of(tensor.type).in_kernels + ", " + std::to_string(count) + ", " +
           std::to_string(has_runs(tensor, vector_) ? run_of(tensor, vector_) : 1) + ">";
  }

  /// The first two arguments of a Vector's load() and store().
  std::string address_and_step(const Access& tensor, const std::string& base) {
    std::string text = std::string("reinterpret_cast<") + traits_of(tensor.type).in_kernels + "*>(" + base + ") + (0";
    std::string step = std::to_string(has_runs(tensor, vector_) ? run_of(tensor, vector_) : 1);
    for (std::size_t axis = 0; axis < tensor.strides.size(); ++axis) {
      if (tensor.strides[axis] == 0) continue;
      text += " + Index(at[" + std::to_string(axis) + "])";
      if (axis == 0 && tensor.strides[0] == 1) continue;
      const std::string stride = "Index(" + word(tensor.strides[axis]) + ")";
      text += " * " + stride;
      if (axis == 0) step = stride;
    }
    return text + "), " + step;
  }

  void write_load() {
    std::string loads;
    out_ << "struct Inputs {\n";
    for (std::size_t i = 0; i < operands_.inputs.size(); ++i) {
      const std::optional<Access>& input = operands_.inputs[i];
      if (!input) continue;
      out_ << "  " << vector_type(*input) << " x" << i << ";\n";
      loads +=
          "  " + vector_type(*input) + "::load(" + address_and_step(*input, "w[" + std::to_string(i) + "]") + "),\n";
    }
    out_ << "};\ntemplate <class At> __forceinline__ Inputs load(const At& at) const { return {\n" << loads << "};}\n";
  }

  void write_store(const Access& output) {
    out_ << "template <class At> __forceinline__ void store(const At& at, const Result* results) const {\n  "
         << vector_type(output) << "::store("
         << address_and_step(output, "w[" + std::to_string(operands_.inputs.size()) + "]") << ", results);\n}\n";
  }

  void write_state() {
    const std::vector<int> reductions = reductions_of(expression_);
    const std::vector<int> stage = expression_.stages();
    out_ << "struct State {\n";
    for (const int i : reductions) {
      out_ << "  reducers::" << name_of(expression_[i].function) << "<"
           << register_type(expression_[expression_[i].operands[0]].type) << "> r" << i << ";\n";
    }
    out_ << "};\n";
    if (reductions.empty()) return;

    const int stages = stage[expression_.result()];
    out_ << "static constexpr int kStages = " << stages << ";\n"
         << "template <int S, class Visit> __forceinline__ static void each(State& a, State& b, Visit visit) {\n";
    for (const int i : reductions)
      out_ << "  if constexpr (S == " << stage[i] - 1 << ") visit(a.r" << i << ", b.r" << i << ");\n";
    out_ << "}\ntemplate <int S> __forceinline__ void accumulate(const Inputs& in, State* rows, Index position, float "
            "share) const {\n";
    for (int current = 0; current < stages; ++current) {
      std::vector<int> terms;
      std::string adds;
      for (const int i : reductions) {
        if (stage[i] - 1 != current) continue;
        terms.push_back(expression_[i].operands[0]);
        adds += "  rows[i % kRows].r" + std::to_string(i) + ".add(t" + std::to_string(terms.back()) +
                ", position + i / kRows);\n";
      }
      out_ << "if constexpr (S == " << current << ") {\n";
      write_loop(terms);
      out_ << adds << "}}\n";
    }
    out_ << "}\n";
  }

  /// Opens the loop over a vector's elements.
  void write_loop(const std::vector<int>& roots) {
    out_ << "#pragma unroll\nfor (int i = 0; i < kN; ++i) {\n";
    const std::vector<bool> needed = needed_by(expression_, roots);
    for (int i = 0; i < expression_.size(); ++i) {
      if (needed[i])
        out_ << "  const " << register_type(expression_[i].type) << " t" << i << " = " << value_of(i) << ";\n";
    }
  }

  static std::string wrapped(DataType type, const std::string& value) {
    if (is_floating(type) || type == DataType::Int64) return value;
    return type == DataType::Bool ? value + " != 0" : std::string(traits_of(type).in_kernels) + "(" + value + ")";
  }

  static std::string cast(DataType from, DataType to, const std::string& value) {
    if (to == DataType::Float) return (size_of(from) == 1 ? "float_of_byte(" : "float(") + value + ")";
    if (is_floating(to)) return std::string("rounded_to<") + traits_of(to).in_kernels + ">(float(" + value + "))";
    if (!is_floating(from) || to == DataType::Bool) return wrapped(to, value);
    return "saturated(" + value + ", " + std::to_string(traits_of(to).least + 1) + "L - 1, " +
           std::to_string(traits_of(to).most) + "L)";
  }

  /// Whether a cast of that instruction's result to `type` is just its low byte.
  bool quantizes_into(const Instruction& instruction, DataType type) const {
    if (instruction.function != Function::Quantize || (type != DataType::Int8 && type != DataType::UInt8)) return false;
    return expression_.float_literal(instruction.operands[1]) == static_cast<float>(traits_of(type).least) &&
           expression_.float_literal(instruction.operands[2]) == static_cast<float>(traits_of(type).most);
  }

  /// For bytes, as BytePack does.
  bool store_saturates() const { return operands_.output && vector_ % 4 == 0 && has_runs(*operands_.output, vector_); }

  std::string value_of(int index) const {
    const Instruction& instruction = expression_[index];
    const auto operand = [&](int which) { return "t" + std::to_string(instruction.operands.at(which)); };
    switch (instruction.function) {
      case Function::Input:
        return operands_.inputs.at(instruction.number) ? "in.x" + std::to_string(instruction.number) + "[i]" : "own[i]";
      case Function::Literal:
        return is_floating(instruction.type) ? "__int_as_float(int(" + literals_[index] + "))" : literals_[index];
      case Function::Lookup:
        return std::string("looked_up<") + traits_of(instruction.type).in_kernels + ">(&" + literals_[index] + ", " +
               operand(0) + ")";
      case Function::Cast:
        if (const Instruction& from = expression_[instruction.operands[0]]; quantizes_into(from, instruction.type)) {
          const auto [a, b, c] = from.operands;
          if (index == expression_.result() && instruction.type == DataType::UInt8 && store_saturates())
            return "rounded_if_small(t" + std::to_string(a) + ")";
          return wrapped(instruction.type, "__float_as_int(with_rounder(t" + std::to_string(a) + ", t" +
                                               std::to_string(b) + ", t" + std::to_string(c) + "))");
        }
        return cast(expression_[instruction.operands[0]].type, instruction.type, operand(0));
      case Function::Select:
        return operand(0) + " != 0 ? " + operand(1) + " : " + operand(2);
      default:
        break;
    }
    if (is_reduction(instruction.function)) {
      return wrapped(instruction.type, "rows[i % kRows].r" + std::to_string(index) + ".result(share)");
    }
    std::string call = std::string("of::") + name_of(instruction.function) + "(" + operand(0);
    for (int which = 1; which < operand_count(instruction.function); ++which) call += ", " + operand(which);
    return wrapped(instruction.type, call + ")");
  }

  const Expression& expression_;
  const FormulaOperands& operands_;
  int vector_;
  jit::Words& words_;
  std::vector<std::string> literals_;  ///< By instruction.
  std::ostringstream out_;
};

}  // namespace

bool has_runs(const Access& tensor, int vector) {
  const int run = run_of(tensor, vector);
  const auto is_whole = [&](std::int64_t stride) { return stride % run == 0; };
  return tensor.strides.at(0) == 1 && is_aligned(tensor.data, run * size_of(tensor.type)) &&
         std::all_of(tensor.strides.begin() + 1, tensor.strides.end(), is_whole);
}

bool fits_int(const FormulaOperands& operands) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 30;  // Leaves room for the threads beyond the end.
  const auto fits = [&](const std::optional<Access>& tensor) {
    return !tensor || TensorDescriptor(operands.sizes, tensor->strides).extent() < kLimit;
  };
  return element_count(operands.sizes) < kLimit && fits(operands.output) &&
         std::all_of(operands.inputs.begin(), operands.inputs.end(), fits);
}

FormulaOperands over_image(const BoundExpression& epilogue) {
  const Dims& shape = epilogue.output.shape();
  const auto reordered = [](const Dims& dims) { return Dims{dims.at(1), dims.at(3), dims[2], dims[0]}; };
  const auto access = [&](const AnyTensor& tensor) {
    return Access{tensor.data, tensor.type, reordered(broadcast_to(tensor.descriptor, shape).strides())};
  };
  FormulaOperands operands{reordered(shape), {std::nullopt}, access(epilogue.output)};
  for (std::size_t i = 1; i < epilogue.inputs.size(); ++i) operands.inputs.emplace_back(access(epilogue.inputs[i]));
  return operands;
}

bool takes_vectors(const FormulaOperands& operands, int vector) {
  return operands.sizes.at(0) % vector == 0 && (!operands.output || has_runs(*operands.output, vector));
}

int state_bytes(const Expression& expression) {
  int bytes = 0;
  for (const int i : reductions_of(expression)) {
    bytes += expression[i].function == Function::Variance || gives_index(expression[i].function) ? 16 : 8;
  }
  return bytes;
}

Formula::Formula(const Expression& expression, const FormulaOperands& operands, int vector, int rows)
    : has_tables(std::any_of(expression.code().begin(), expression.code().end(),
                             [](const Instruction& step) { return step.table != nullptr; })) {
  source = Writer(expression, operands, vector, words).write(rows);
}

}  // namespace dnncuda::csl::nn
