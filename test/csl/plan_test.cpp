// The choice of kernel and geometry, which needs no GPU. Addresses are made up, and never read.
#include "csl/normalization/plan.hpp"

#include "csl/softmax/plan.hpp"
#include "test/csl/hard_inputs.hpp"
#include "test/support/gpu.hpp"

namespace dnncuda::test {
namespace {

using csl::AnyTensor;
using csl::Capabilities;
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
  EXPECT_EQ(softmax_plan({8, 21, 55, 55}).vector, 8);
  const TensorDescriptor odd({256, 96, 55, 55});
  EXPECT_EQ(normalization_plan(Across::Channels, odd).kernel, normalization::Kernel::Planes);
  EXPECT_EQ(normalization_plan(Across::Space, odd).kernel, normalization::Kernel::Strips);
}

TEST(SoftmaxPlan, OnlyMisalignedColumnsGoThroughSharedMemory) {
  const TensorDescriptor dense({4, 2, 1024});
  for (const int offset : {0, 1}) {
    const auto problem = softmax::make_problem({}, tensor(0, DataType::Half, dense),
                                               tensor(1, DataType::Half, dense, offset), nullptr, {});
    EXPECT_EQ(choose_plan(problem, kHopper, 0).kernel,
              offset == 0 ? softmax::Kernel::Columns : softmax::Kernel::OddColumns);
  }
}

TEST(NormalizationPlan, PicksTheRegime) {
  using normalization::Kernel;
  const Dims shape{8, 64, 56, 56};
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape)).kernel, Kernel::Planes);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape, Layout::ChannelsLast)).kernel, Kernel::Pixels);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 17).kernel, Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 17).workspace_bytes, 0);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 9).kernel, Kernel::Planes);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor(shape), 10).kernel, Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Channels, TensorDescriptor({8, 60, 56, 56}, Layout::ChannelsLast)).kernel,
            Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Space, TensorDescriptor(shape, Layout::ChannelsLast)).kernel, Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Space, TensorDescriptor({8, 64, 16, 56, 56})).kernel, Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Space, TensorDescriptor({1, 1, 999, 999}), 81).kernel, Kernel::Tiles);
  EXPECT_EQ(normalization_plan(Across::Space, TensorDescriptor({1, 1, 999, 999}), 129).kernel, Kernel::General);
}

TEST(NormalizationPlan, InPlaceCopiesOnlyWhereBlocksShareElements) {
  using normalization::Kernel;
  const auto route = [](Across across, const Dims& shape, Layout layout = Layout::RowMajor) {
    const AnyTensor both = tensor(0, DataType::Half, TensorDescriptor(shape, layout));
    const normalization::Plan plan = normalization::choose_plan({across, lrn_of(5, 1, 1, 1), both, both}, kHopper);
    EXPECT_EQ(plan.workspace_bytes, plan.copies_inputs ? 2 * both.descriptor.size() : 0);
    return std::pair(plan.kernel, plan.copies_inputs);
  };
  EXPECT_EQ(route(Across::Channels, {256, 96, 55, 55}), std::pair(Kernel::Planes, false));
  EXPECT_EQ(route(Across::Channels, {1, 96, 55, 55}), std::pair(Kernel::Planes, true));
  EXPECT_EQ(route(Across::Channels, {8, 2048, 7, 7}, Layout::ChannelsLast), std::pair(Kernel::Pixels, false));
  EXPECT_EQ(route(Across::Channels, {8, 2056, 7, 7}, Layout::ChannelsLast), std::pair(Kernel::Pixels, true));
  EXPECT_EQ(route(Across::Space, {256, 96, 56, 56}), std::pair(Kernel::Strips, false));
  EXPECT_EQ(route(Across::Space, {256, 96, 57, 896}), std::pair(Kernel::Strips, false));
  EXPECT_EQ(route(Across::Space, {256, 96, 57, 897}), std::pair(Kernel::Strips, true));
  EXPECT_EQ(route(Across::Space, {8, 8, 16, 16, 16}), std::pair(Kernel::Tiles, false));
  EXPECT_EQ(route(Across::Space, {8, 8, 64, 64, 64}), std::pair(Kernel::Tiles, true));
}

TEST(NormalizationPlan, LrnTakesBandsOnlyWhereImagesAreOutermost) {
  const auto has_bands = [](const TensorDescriptor& x) { return normalization_plan(Across::Channels, x).walk.bands; };
  EXPECT_TRUE(has_bands(TensorDescriptor({3, 8, 3})));
  EXPECT_TRUE(has_bands(TensorDescriptor({1, 8, 27, 27})));
  EXPECT_TRUE(has_bands(TensorDescriptor({256, 256, 27, 27})));
  EXPECT_FALSE(has_bands(TensorDescriptor({3, 8, 3}, Dims{1, 3, 24})));
  EXPECT_FALSE(has_bands(TensorDescriptor({3, 8, 3, 3}, Dims{3, 9, 72, 1})));
  EXPECT_FALSE(has_bands(TensorDescriptor({3, 8, 55, 55})));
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
    case softmax::Kernel::OddColumns:
      EXPECT_GE(grid.blocks * grid.threads_x / plan.strip_lanes() * plan.strip_width(), problem.rows);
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

void expect_coverage(const normalization::Call& call, const normalization::Tiling& tiling, bool in_place) {
  std::vector<normalization::TileAxis> axes = tiling.across;
  EXPECT_LE(axes.size(), 4);
  axes.push_back(tiling.run);
  std::int64_t elements = 1;
  std::int64_t blocks = 1;
  int threads = 1;
  for (const normalization::TileAxis& axis : axes) {
    elements *= axis.loop.size;
    blocks *= axis.tiles;
    threads *= axis.threads;
    // The last tile reaches the end, and no other does.
    EXPECT_GE(std::int64_t{axis.tiles - 1} * axis.step + axis.extent, axis.loop.size);
    if (axis.tiles == 1) continue;
    EXPECT_LT(std::int64_t{axis.tiles - 2} * axis.step + axis.extent, axis.loop.size);
    EXPECT_EQ(axis.extent - axis.step, (axis.behind + axis.ahead) * (call.dy && !tiling.two_passes ? 2 : 1));
    EXPECT_FALSE(in_place && !tiling.two_passes && axis.ahead > 0);
  }
  EXPECT_EQ(elements, call.x.descriptor.size());
  EXPECT_EQ(blocks, tiling.geometry.blocks);
  EXPECT_EQ(threads, tiling.geometry.threads_x);
  EXPECT_GE(tiling.pitch, tiling.run.extent * normalization::summary_size(call.means.has_value()) + 2 * tiling.margin);
  EXPECT_EQ(tiling.geometry.shared_bytes, threads / tiling.run.threads * tiling.pitch * sizeof(float));
}

TEST(NormalizationPlan, FitsTheGpuAndCoversAnyShape) {
  using normalization::Kernel;
  Random random;
  for (int round = 0; round < 20000 && !HasFailure(); ++round) {
    const TensorDescriptor stored(wild_shape(random, random.integer(4, 5)),
                                  random.coin() ? Layout::RowMajor : Layout::ChannelsLast);
    const auto type = static_cast<DataType>(random.integer(0, 2));
    const int window = random.integer(0, 3) > 0 ? random.integer(1, 12) : (1 << random.integer(4, 30)) - 1;
    SCOPED_TRACE(csl::to_string(stored.shape()) + ", window " + std::to_string(window));
    normalization::Call call{random.coin() ? Across::Channels : Across::Space, lrn_of(window, 1, 1, 1),
                             tensor(0, type, stored), tensor(1, type, stored, random.integer(0, 1))};
    if (random.coin()) call.dy = tensor(2, type, stored);
    if (call.across == Across::Space && random.coin()) call.means = tensor(3, type, stored);
    const bool in_place = random.integer(0, 2) == 0;
    if (in_place) call.out = call.x;
    if (in_place && call.dy) call.dmeans = call.means;
    const int most_arrays = call.dy ? 2 + static_cast<int>(call.means.has_value()) : static_cast<int>(in_place);
    for (const Capabilities& gpu : {kHopper, kTuring, Capabilities()}) {
      const normalization::Plan plan = normalization::choose_plan(call, gpu);
      const bool overwrites = in_place && !plan.copies_inputs;
      EXPECT_TRUE(plan.geometry.fits(gpu));
      EXPECT_LE(plan.workspace_bytes, stored.size() * most_arrays * std::max(csl::size_of(type), 4));
      EXPECT_EQ(plan.workspace_bytes > 0,
                plan.kernel == Kernel::General ? most_arrays > 0 : plan.copies_inputs || plan.tiling.two_passes);
      if (plan.kernel == Kernel::Tiles) expect_coverage(call, plan.tiling, overwrites);
      if (plan.kernel != Kernel::Strips && plan.kernel != Kernel::Planes) continue;
      EXPECT_GE(plan.geometry.blocks * plan.geometry.threads_x / plan.walk.lanes * plan.segment * plan.walk.width(),
                stored.size());
      if (overwrites) {
        EXPECT_EQ(plan.segment, stored.shape()[plan.kernel == Kernel::Planes ? 1 : 2]);
      }
    }
  }
}

}  // namespace
}  // namespace dnncuda::test
