// The expression node: each function and type, and each form of its kernels.
#include <cmath>

#include "layers/ops/convolution.hpp"
#include "test/layers/nodes_fixture.hpp"

namespace dnncuda::test {
namespace {

std::vector<Function> functions_between(Function first, Function last) {
  std::vector<Function> all;
  for (auto i = static_cast<int>(first); i <= static_cast<int>(last); ++i) all.push_back(static_cast<Function>(i));
  return all;
}

Expression applied(Function function, DataType type = DataType::Float) {
  Expression e;
  std::vector<int> operands;
  operands.reserve(operand_count(function));
  for (int i = 0; i < operand_count(function); ++i) operands.push_back(e.input(i, type));
  e.apply(function, operands);
  return e;
}

Expression standardization() {
  Expression e;
  const int x = e.input(0);
  const int centered = e.apply(Function::Subtract, {x, e.apply(Function::Mean, {x})});
  const int variance = e.apply(Function::Mean, {e.apply(Function::Multiply, {centered, centered})});
  const int y = e.apply(Function::Multiply,
                        {centered, e.apply(Function::Rsqrt, {e.apply(Function::Add, {variance, e.literal(1e-3F)})})});
  e.apply(Function::Multiply, {y, e.input(1)});
  return e;
}

class GpuFunctions : public GpuNodes, public testing::WithParamInterface<Function> {};

TEST_P(GpuFunctions, OfFloatsFromTinyToHuge) {
  const Function function = GetParam();
  SCOPED_TRACE(name_of(function));
  std::vector<Array> inputs;
  for (int i = 0; i < operand_count(function); ++i) {
    Array& x = inputs.emplace_back(random_.array({64, 16}, -4, 4));
    // Half of them span all of a half's range, except for an exponent, a divisor or a bound.
    for (std::int64_t k = 0; k < x.size() / 2 && i == 0; ++k) x[k] = std::ldexp(x[k], random_.integer(-20, 13));
    if (i == 0) std::tie(x[0], x[1], x[2], x[3]) = std::tuple(0, 2.5, -3.5, 1);
    if (i > 0 && function == Function::Modulo) x = random_.array(x.shape, 1, 9);
    if (i > 0 && function == Function::Quantize)
      x = Array(x.shape, random_.integers(x.shape, 300 * i - 600, 300 * i - 300).values);
    x = reference::rounded(x, DataType::Half);
  }
  check_values(ExpressionOp::elementwise(applied(function), std::vector(inputs.size(), inputs[0].shape)), inputs);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuFunctions, testing::ValuesIn(functions_between(Function::Select, Function::Atanh)));

TEST_F(GpuNodes, IntegersAreExactAndWrapAround) {
  for (const DataType type : {DataType::Int8, DataType::UInt8, DataType::Int32, DataType::Int64}) {
    const csl::TypeTraits range = csl::traits_of(type);
    std::vector<Array> inputs{random_.integers({40, 8}, range.least, range.most),
                              random_.integers({40, 8}, range.least < 0 ? -9 : 0, 9),
                              random_.integers({8}, 0, range.most)};
    inputs[0].set_integer(0, range.least);
    inputs[1].set_integer(0, range.least < 0 ? -1 : 0);
    // All functions in one kernel. A wrong bit of any changes the result.
    Expression e;
    const std::vector<int> operands{e.input(0, type), e.input(1, type), e.input(2, type)};
    int mixed = operands[2];
    for (const Function function : functions_between(Function::Select, Function::Xor)) {
      const int result =
          e.cast(e.apply(function, {operands.begin(), operands.begin() + operand_count(function)}), type);
      mixed = e.apply(Function::Subtract, {result, mixed});
    }
    check_values(ExpressionOp::elementwise(e, {{40, 8}, {40, 8}, {8}}), inputs, type);
  }
}

TEST_F(GpuNodes, Casts) {
  Array floats = random_.array({9, 8}, -300, 300);
  std::tie(floats[0], floats[1], floats[2], floats[3]) = std::tuple(0, HUGE_VAL, -HUGE_VAL, NAN);
  const Array integers = random_.integers({9, 8}, -(1 << 12), 1 << 12);
  for (const DataType to : {DataType::Bool, DataType::Int8, DataType::UInt8, DataType::Int32, DataType::Int64,
                            DataType::Half, DataType::BFloat16, DataType::Float}) {
    SCOPED_TRACE(name_of(to));
    for (const DataType from : {DataType::Float, DataType::Int32}) {
      Expression e;
      e.cast(e.input(0, from), to);
      check_values(ExpressionOp::elementwise(e, {floats.shape}), {from == DataType::Float ? floats : integers}, from);
    }
  }
}

TEST_F(GpuNodes, QuantizingToBytesAndBack) {
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    const csl::TypeTraits range = csl::traits_of(type);
    Expression e;
    const int half = e.literal(0.5F);
    const int x = e.apply(Function::Multiply, {e.cast(e.input(0, type), DataType::Float), half});
    const int sum = e.apply(Function::Add, {x, e.input(1)});
    const int least = e.literal(static_cast<float>(range.least));
    e.cast(e.apply(Function::Quantize, {sum, least, e.literal(static_cast<float>(range.most))}), type);
    for (const Dims& shape : {Dims{9, 16}, {9, 7}}) {
      Array terms(shape, random_.integers(shape, -300, 300).values);
      std::tie(terms[0], terms[1]) = std::pair(HUGE_VAL, -HUGE_VAL);
      check_values(ExpressionOp::elementwise(e, {shape, shape}),
                   {random_.integers(shape, range.least, range.most), terms}, type);
    }
  }
}

TEST_F(GpuNodes, TablesInEpilogues) {
  csl::nn::Table table;
  for (std::uint8_t& entry : table) entry = static_cast<std::uint8_t>(random_.integer(0, 255));
  // Whole sums are exact in every kernel. They reach beyond both ends of the table.
  const auto whole = [&](const Dims& shape) { return Array(shape, random_.integers(shape, -2, 2).values); };
  for (const auto& [channels, groups, type] :
       {std::tuple(3, 1, DataType::Int8), {16, 1, DataType::UInt8}, {16, 16, DataType::Int8}}) {
    const Array filters = whole({16, channels / groups, 3, 3});
    Convolution op(Constant::of(filters.shape, std::vector<float>(filters.values.begin(), filters.values.end())),
                   square(3, 1, 1), groups);
    Expression& e = op.epilogue;
    const int spread = e.apply(Function::Multiply, {0, e.literal(7.0F)});
    const int entry = e.look_up(e.apply(Function::Add, {spread, e.literal(120.0F)}), table, type);
    if (channels == 16) e.cast(entry, DataType::Float);
    check_values(op, {whole({2, channels, 20, 19})});
  }
}

TEST_F(GpuNodes, BroadcastsAndTransposes) {
  const Dims image{2, 16, 3, 8};
  const Dims large{3, 64, 151, 151};
  const std::vector<std::vector<Dims>> cases{
      {image, image},      {image, {2, 16, 1, 1}},    {image, {8}}, {image, {}},
      {image, {16, 3, 1}}, {{3, 1, 5}, {2, 1, 7, 1}}, {{37}, {37}}, {{2, 8, 2, 3, 4}, {8, 1, 3, 1}},
      {large, {64, 1, 1}}};
  for (const std::vector<Dims>& shapes : cases)
    check(ExpressionOp::elementwise(applied(Function::Subtract), shapes), shapes);
  const Dims odd{3, 70, 13, 21};
  for (int repeat = 0; repeat < 4; ++repeat) {  // Stored in different ways, they transpose.
    check(ExpressionOp::elementwise(applied(Function::Sigmoid), {odd}), {odd});
    check_values(ExpressionOp::copy(odd, DataType::Int64), {random_.integers(odd, INT64_MIN, INT64_MAX)});
  }
}

struct Rows {
  Dims shape;
  std::vector<int> axes;
};

class GpuRows : public GpuNodes, public testing::WithParamInterface<Rows> {};

TEST_P(GpuRows, Reduce) {
  const auto& [shape, axes] = GetParam();
  check(ExpressionOp::over_rows(applied(Function::Mean), shape, axes), {shape}, 0);
  check(ExpressionOp::over_rows(applied(Function::Least), shape, axes), {shape});
  check_values(ExpressionOp::over_rows(applied(Function::Sum, DataType::Int64), shape, axes),
               {random_.integers(shape, INT64_MIN, INT64_MAX)});
  if (axes.size() != 1) return;
  const Array ties(shape, random_.integers(shape, -9, 9).values);
  for (const Function function : {Function::FirstGreatestIndex, Function::LastLeastIndex}) {
    check_values(ExpressionOp::over_rows(applied(function), shape, axes), {ties});
  }
}

TEST_P(GpuRows, Normalize) {
  const auto& [shape, axes] = GetParam();
  ExpressionOp op = ExpressionOp::over_rows(standardization(), shape, axes);
  Dims terms(shape.size(), 1);
  terms[1] = shape[1];
  op.operand_shapes.insert(op.operand_shapes.begin() + 1, terms);
  check(op, {shape, terms});

  Expression softmax;
  const int x = softmax.input(0);
  const int powers =
      softmax.apply(Function::Exp, {softmax.apply(Function::Subtract, {x, softmax.apply(Function::Greatest, {x})})});
  softmax.apply(Function::Divide, {powers, softmax.apply(Function::Sum, {powers})});
  check(ExpressionOp::over_rows(softmax, shape, axes), {shape}, -6);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuRows,
                         testing::Values(Rows{{2, 24, 5, 7}, {1}}, Rows{{2, 24, 5, 7}, {2, 3}},
                                         Rows{{2, 24, 5, 7}, {0, 3}}, Rows{{3, 5, 4}, {0, 1, 2}}, Rows{{3, 1, 4}, {1}},
                                         Rows{{37, 768}, {1}}, Rows{{5, 1032}, {1}}, Rows{{2, 20000}, {1}},
                                         Rows{{3000, 3}, {0}}, Rows{{70000, 3}, {1}}, Rows{{1, 16, 60, 70}, {2, 3}},
                                         Rows{{2, 16, 130, 131}, {2, 3}}, Rows{{2, 300001}, {1}},
                                         Rows{{3, 56, 57, 59}, {2, 3}}, Rows{{110000, 5}, {0}}));

TEST_F(GpuNodes, ProductsAndTheOtherIndexes) {
  const Dims shape{5, 3, 2, 4};
  check(ExpressionOp::over_rows(applied(Function::Product), shape, {1, 2}), {shape});
  for (const Function function : {Function::Greatest, Function::LastGreatestIndex, Function::FirstLeastIndex}) {
    check_values(ExpressionOp::over_rows(applied(function, DataType::Int64), shape, {1}),
                 {random_.integers(shape, INT64_MAX - 2, INT64_MAX)});
  }
}

}  // namespace
}  // namespace dnncuda::test
