// The choice of kernel and geometry, which needs no GPU. Addresses are made up, and never read.
#include "csl/normalization/plan.hpp"

#include "csl/softmax/plan.hpp"
#include "test/csl/hard_inputs.hpp"
#include "test/support/gpu.hpp"

namespace dnncuda::test {
namespace {

using csl::AnyTensor;
using csl::Capabilities;
using csl::StripKind;
using reference::Across;
namespace softmax = csl::softmax;
namespace normalization = csl::normalization;

AnyTensor tensor(int slot, DataType type, const TensorDescriptor& descriptor, int offset = 0) {
  const std::intptr_t address = (std::intptr_t{slot + 1} << 50) + std::intptr_t{offset} * csl::size_of(type);
  return {reinterpret_cast<void*>(address), type, descriptor};  // NOLINT(performance-no-int-to-ptr)
}

softmax::Plan softmax_plan(const Dims& shape, const Capabilities& gpu = kHopper, DataType type = DataType::Half) {
  const TensorDescriptor dense(shape);
  return choose_plan(softmax::make_problem({}, tensor(0, type, dense), tensor(1, type, dense), nullptr, {}), gpu,
                     csl::softmax_workspace_bytes({}, shape));
}

normalization::Plan normalization_plan(Across across, const TensorDescriptor& stored, int window = 5) {
  return normalization::choose_plan(
      {across, lrn_of(window, 1, 1, 1), tensor(0, DataType::Half, stored), tensor(1, DataType::Half, stored)}, kHopper);
}

/// Sizes from 1 to 2^33, most of them next to a power of two, with at most 2^36 elements in all.
Dims wild_shape(Random& random, int rank) {
  Dims shape(rank);
  int bits_left = 36;
  for (int turn = 0, axis = random.integer(0, rank - 1); turn < rank; ++turn, axis = (axis + 1) % rank) {
    const int bits = random.integer(0, std::min(bits_left, random.coin() ? 33 : 9));
    bits_left -= bits;
    shape[axis] = std::max<std::int64_t>((std::int64_t{1} << bits) + random.integer(-2, bits > 2 ? 1 : 0), 1);
  }
  return shape;
}

TEST(SoftmaxPlan, PicksTheRegime) {
  using softmax::Kernel;
  EXPECT_EQ(softmax_plan({8388608, 10}).kernel, Kernel::Tile);
  EXPECT_EQ(softmax_plan({65536, 1000}).kernel, Kernel::Rows);
  EXPECT_EQ(softmax_plan({256, 262144}).kernel, Kernel::LongRows);
  EXPECT_EQ(softmax_plan({4, 16777216}).kernel, Kernel::SplitRows);
  EXPECT_EQ(softmax_plan({8, 150, 65536}).kernel, Kernel::Columns);
  EXPECT_EQ(softmax_plan({65536, 1000}, kHopper, DataType::Double).kernel, Kernel::General);
}

TEST(SoftmaxPlan, OnlyHopperGetsClustersAndTheyReadARowOnce) {
  const softmax::Plan plan = softmax_plan({256, 262144});
  EXPECT_GT(plan.geometry.cluster, 1);
  EXPECT_GE(plan.cached * plan.vector * plan.parts, 262144);
  EXPECT_EQ(softmax_plan({256, 262144}, kTuring).geometry.cluster, 1);
}

TEST(Plans, OddSizesStayOnVectors) {
  EXPECT_EQ(softmax_plan({1024, 50257}).vector, 8);
  EXPECT_EQ(softmax_plan({1024, 197}).vector, 8);
  EXPECT_EQ(softmax_plan({8, 21, 55, 55}).strip.kind, StripKind::Shifted);
  const TensorDescriptor odd({256, 96, 55, 55});
  EXPECT_EQ(normalization_plan(Across::Channels, odd).kernel, normalization::Kernel::Planes);
  EXPECT_EQ(normalization_plan(Across::Space, odd).kernel, normalization::Kernel::Strips);
}

TEST(SoftmaxPlan, AlignedColumnsAreNotShiftedAndMisalignedOnesAre) {
  const TensorDescriptor dense({4, 2, 1024});
  for (const int offset : {0, 1}) {
    const auto problem = softmax::make_problem({}, tensor(0, DataType::Half, dense),
                                               tensor(1, DataType::Half, dense, offset), nullptr, {});
    EXPECT_EQ(choose_plan(problem, kHopper, 0).strip.kind, offset == 0 ? StripKind::Aligned : StripKind::Shifted);
  }
}

TEST(NormalizationPlan, PicksTheRegime) {
  using normalization::Kernel;
  const Dims shape{8, 64, 56, 56};
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape)).kernel, Kernel::Planes);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape, Layout::ChannelsLast)).kernel, Kernel::Pixels);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 17).kernel, Kernel::General);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 17).workspace_bytes, 0);
}

void expect_coverage(const softmax::Problem& problem, const softmax::Plan& plan) {
  const csl::Geometry& grid = plan.geometry;
  switch (plan.kernel) {
    case softmax::Kernel::Tile:
      EXPECT_GE(grid.blocks * plan.tile_rows, problem.rows);
      EXPECT_GE(plan.per_thread, problem.length);
      break;
    case softmax::Kernel::Rows:
      EXPECT_GE(grid.blocks * grid.threads_y, problem.rows);
      EXPECT_GE(grid.threads_x * plan.per_thread, problem.length / plan.vector);
      EXPECT_EQ(grid.threads_x * grid.threads_y % csl::kWarp, 0);
      break;
    case softmax::Kernel::LongRows:
    case softmax::Kernel::SplitRows:
      EXPECT_EQ(grid.blocks, problem.rows * plan.parts);
      break;
    case softmax::Kernel::Columns:
      EXPECT_GE(grid.blocks * grid.threads_x / plan.strip.lanes() * plan.strip.width(), problem.rows);
      EXPECT_LE(grid.threads_x * grid.threads_y, 512);
      break;
    case softmax::Kernel::General:
      break;
  }
}

TEST(SoftmaxPlan, FitsTheGpuAndCoversAnyShape) {
  Random random;
  for (int round = 0; round < 20000 && !HasFailure(); ++round) {
    const Dims shape = wild_shape(random, random.integer(2, 3));
    SCOPED_TRACE(csl::to_string(shape));
    const auto type = static_cast<DataType>(random.integer(0, 2));
    const TensorDescriptor dense(shape);
    const AnyTensor dy = tensor(2, type, dense);
    const softmax::Problem problem = softmax::make_problem(
        {}, tensor(0, type, dense), tensor(1, type, dense, random.integer(0, 1)), random.coin() ? &dy : nullptr, {});
    for (const Capabilities& gpu : {kHopper, kTuring, Capabilities()}) {
      const softmax::Plan plan = choose_plan(problem, gpu, ~std::size_t{0});
      EXPECT_TRUE(plan.geometry.fits(gpu));
      EXPECT_LE(plan.workspace_bytes, csl::softmax_workspace_bytes({}, shape));
      expect_coverage(problem, plan);
    }
  }
}

TEST(NormalizationPlan, FitsTheGpuForAnyShape) {
  Random random;
  for (int round = 0; round < 20000 && !HasFailure(); ++round) {
    const TensorDescriptor stored(wild_shape(random, 4), random.coin() ? Layout::RowMajor : Layout::ChannelsLast);
    SCOPED_TRACE(csl::to_string(stored.shape()));
    const auto type = static_cast<DataType>(random.integer(0, 2));
    normalization::Call call{random.coin() ? Across::Channels : Across::Space, lrn_of(random.integer(1, 10), 1, 1, 1),
                             tensor(0, type, stored), tensor(1, type, stored, random.integer(0, 1))};
    if (random.coin()) call.dy = tensor(2, type, stored);
    if (call.across == Across::Space && random.coin()) call.means = tensor(3, type, stored);
    for (const Capabilities& gpu : {kHopper, kTuring, Capabilities()}) {
      const normalization::Plan plan = normalization::choose_plan(call, gpu);
      EXPECT_TRUE(plan.geometry.fits(gpu));
      EXPECT_EQ(plan.workspace_bytes > 0, plan.kernel == normalization::Kernel::General && call.dy.has_value());
      if (plan.kernel != normalization::Kernel::Strips && plan.kernel != normalization::Kernel::Planes) continue;
      EXPECT_GE(plan.geometry.blocks * plan.geometry.threads_x / plan.walk.lanes * plan.segment * plan.walk.width(),
                stored.size());
    }
  }
}

}  // namespace
}  // namespace dnncuda::test
