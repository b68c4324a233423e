// Attention and recurrence.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "layers/ops/attention.hpp"
#include "layers/ops/recurrent.hpp"
#include "test/layers/nodes_fixture.hpp"

namespace dnncuda::test {
namespace {

using csl::nn::Cell;
using csl::nn::GateFunction;
using Kind = GateFunction::Kind;

struct Heads {
  Dims shape(std::int64_t positions, std::int64_t columns) const {
    Dims all = axes;
    all.insert(all.end(), {positions, columns});
    return all;
  }

  Dims axes;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t depth;
  std::int64_t value_depth = depth;
};

std::ostream& operator<<(std::ostream& out, const Heads& heads) {
  return out << csl::to_string(heads.shape(heads.queries, heads.keys)) << " at depth " << heads.depth;
}

class GpuAttention : public GpuNodes, public testing::WithParamInterface<Heads> {
 protected:
  void SetUp() override {
    GpuNodes::SetUp();
    if (!IsSkipped() && !HasFailure() && !has_tensor_cores()) GTEST_SKIP() << "the node needs tensor cores";
  }

  static Attention node_for(const Heads& heads) {
    Attention op(heads.shape(heads.queries, heads.depth), heads.shape(heads.keys, heads.value_depth));
    op.scale = 1.5F / std::sqrt(static_cast<float>(heads.depth));
    return op;
  }

  void check_with(const Attention& op, const Heads& heads, std::vector<Array> operands = {}) {
    operands.insert(operands.begin(), {random_.array(heads.shape(heads.queries, heads.depth), -1.5, 1.5),
                                       random_.array(heads.shape(heads.keys, heads.depth), -1.5, 1.5),
                                       random_.array(heads.shape(heads.keys, heads.value_depth), -0.125, 0.125)});
    check_values(op, operands, DataType::Bool);
  }
};

TEST_P(GpuAttention, IsRightAtThisSize) {
  Attention op = node_for(GetParam());
  op.query_axis = static_cast<int>(GetParam().keys % (op.query_axis + 1));
  check_with(op, GetParam());
  tf32_ = true;
  if (GetParam().depth % 32 == 0 || GetParam().depth % 2 == 1) check_with(op, GetParam());
}

// Many heads get the kernels that fill a GPU.
INSTANTIATE_TEST_SUITE_P(Gpu, GpuAttention,
                         testing::Values(Heads{{2, 3}, 197, 197, 64}, Heads{{2, 40}, 130, 81, 32, 64},
                                         Heads{{3}, 5, 64, 8}, Heads{{}, 65, 1, 24, 40},
                                         Heads{{2, 1, 2, 2}, 16, 530, 48}, Heads{{70}, 66, 17, 72, 112},
                                         Heads{{2}, 64, 128, 96, 80}, Heads{{2}, 33, 130, 160},
                                         Heads{{1, 2}, 40, 70, 256, 264}, Heads{{2, 2}, 25, 100, 15, 7},
                                         Heads{{2}, 70, 33, 36, 72}));

TEST_F(GpuAttention, FollowsScoresThatGrowFromTileToTile) {
  const Heads heads{{2}, 20, 600, 32};
  Attention op = node_for(heads);
  op.scores.apply(Function::Add, {0, op.scores.input(1)});
  Array slope({2, 1, 1, 1, 600});
  for (std::int64_t key = 0; key < 600; ++key) {
    slope[key] = static_cast<double>(key) / 32;
    slope[600 + key] = static_cast<double>(key - 600);
  }
  check_with(op, heads, {slope});
}

// Whole numbers give exact scores in any type, so that no share is rounded the other way.
TEST_F(GpuAttention, RoundsSharesToTheirLevels) {
  for (const Heads& heads : {Heads{{2}, 20, 300, 16}, Heads{{2}, 70, 33, 64}, Heads{{70}, 66, 70, 8, 80}}) {
    Attention op = node_for(heads);
    op.scale = 0.5F;
    op.share_step = 1.0F / 37;
    op.most_share_steps = 15;
    for (const bool tf32 : {false, true}) {
      tf32_ = tf32;
      const auto whole = [&](std::int64_t positions) {
        Array factor = random_.array(heads.shape(positions, heads.depth), -1.4, 1.4);
        for (double& value : factor.values) value = std::round(value);
        return factor;
      };
      check_values(op,
                   {whole(heads.queries), whole(heads.keys), random_.array(heads.shape(heads.keys, heads.value_depth))},
                   DataType::Bool);
    }
  }
}

TEST_F(GpuAttention, AddsBiasesThatBroadcast) {
  const Heads heads{{2, 4, 3}, 49, 49, 32};
  for (const std::int64_t width : {49, 52}) {
    Attention op = node_for(heads);
    op.grid[3] = width;
    Expression& e = op.scores;
    e.apply(Function::Multiply, {0, e.input(1)});
    for (const int input : {2, 3}) {
      const int sum = e.result();
      e.apply(Function::Add, {sum, e.input(input)});
    }
    check_with(
        op, heads,
        {random_.array({3, 1, 1, 1, 1}), random_.array({3, 1, 49, 1, width}), random_.array({4, 1, 1, 49, 1, width})});
  }
}

TEST_F(GpuAttention, AddsTermsForTheRowsAndColumnsOfAnImage) {
  const Heads heads{{2}, 70, 140, 16};
  Attention op = node_for(heads);
  op.grid = {7, 10, 10, 14};
  op.scale = -op.scale;
  Expression& e = op.scores;
  const int sum = e.apply(Function::Add, {0, e.input(1)});
  e.apply(Function::Tanh, {e.apply(Function::Add, {sum, e.input(2)})});
  check_with(op, heads, {random_.array({2, 7, 1, 10, 1}), random_.array({1, 10, 1, 14})});
}

TEST_F(GpuAttention, TakesMasksThatHideWholeTilesAndRows) {
  const Heads heads{{2, 2}, 20, 200, 32};
  Array mask = random_.integers({2, 1, 1, 20, 1, 200}, 0, 1);
  for (std::int64_t key = 0; key < 200; ++key) {
    mask.set_integer(key, 0);
    mask.set_integer(200 + key, key >= 130 ? 1 : 0);
    mask.set_integer(400 + key, key < 3 ? 1 : 0);
  }
  for (const auto& [hidden, zeroes] : {std::pair{-FLT_MAX, false}, {-INFINITY, true}, {-INFINITY, false}}) {
    Attention op = node_for(heads);
    op.zeroes_undefined_rows = zeroes;
    op.scores.apply(Function::Select, {op.scores.input(1, DataType::Bool), 0, op.scores.literal(hidden)});
    check_with(op, heads, {mask});
  }
}

class GpuRecurrence : public GpuNodes {
 protected:
  static Recurrent node_for(Cell cell) {
    const GateFunction first{cell == Cell::Rnn ? Kind::Tanh : Kind::Sigmoid};
    const std::array<GateFunction, 3> functions{first, {Kind::Tanh}, {Kind::Tanh}};
    return Recurrent({cell, {{{false, functions}, {true, functions}}}, INFINITY});
  }

  void check_with(const Recurrent& op, std::int64_t steps, std::int64_t batch, std::int64_t directions,
                  std::int64_t hidden) {
    const Cell cell = op.recurrence.cell;
    const std::int64_t gates = gate_count(cell) * hidden;
    const double bound = 1 / std::sqrt(static_cast<double>(hidden));
    std::vector<Array> inputs{random_.array({steps, batch, directions, gates}),
                              random_.array({directions, gates, hidden}, -bound, bound),
                              random_.integers({batch}, 0, steps), random_.array({directions, batch, hidden})};
    inputs[2].set_integer(0, steps);
    if (cell != Cell::Rnn) inputs.push_back(random_.array({directions, term_count(cell) * hidden}));
    if (cell == Cell::Lstm) inputs.push_back(random_.array({directions, batch, hidden}));
    check_values(op, inputs, DataType::Int32);
  }
};

TEST_F(GpuRecurrence, IsRightForEachCellAndEachWayToShareStates) {
  for (const Cell cell : {Cell::Rnn, Cell::Gru, Cell::GruLinearBeforeReset, Cell::Lstm}) {
    check_with(node_for(cell), 1, 1, 1, 1);
    check_with(node_for(cell), 40, 3, 2, 48);
    check_with(node_for(cell), 7, 37, 2, 131);
    check_with(node_for(cell), 11, 1, 2, 256);
    check_with(node_for(cell), 3, 300, 1, 30);
  }
  check_with(node_for(Cell::Lstm), 4, 18, 2, 512);
  EXPECT_THAT(candidates_run_, testing::Contains("1 rows on 1 blocks"));
}

TEST_F(GpuRecurrence, ReadsWeightsThatNoSharedMemoryHolds) { check_with(node_for(Cell::Rnn), 3, 2, 1, 2820); }

TEST_F(GpuRecurrence, TakesEachActivationAndAClip) {
  for (int kind = 0; kind <= static_cast<int>(Kind::Softplus); ++kind) {
    Recurrent op = node_for(kind % 2 == 0 ? Cell::Lstm : Cell::Gru);
    op.recurrence.directions[0].functions[1] = {static_cast<Kind>(kind), 0.3F, 0.6F};
    op.recurrence.directions[1].functions[0] = {Kind::HardSigmoid, 0.2F, 0.5F};
    op.recurrence.clip = 0.8F;
    op.recurrence.couples_gates = kind % 4 == 0;
    check_with(op, 5, 2, 2, 12);
  }
}

}  // namespace
}  // namespace dnncuda::test
