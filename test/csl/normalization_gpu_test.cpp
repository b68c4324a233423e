#include <set>

#include "csl/normalization/plan.hpp"
#include "dnncuda/csl/cudnn.hpp"
#include "dnncuda/csl/divisive_normalization.hpp"
#include "dnncuda/csl/lrn.hpp"
#include "test/csl/hard_inputs.hpp"
#include "test/csl/harness.hpp"

namespace dnncuda::test {
namespace {

using csl::normalization::Kernel;
using reference::Across;
using Guards = TestTensor::Guards;

enum class Form : std::uint8_t { Forward, Backward, ForwardWithMeans, BackwardWithMeans, BackwardToMeans };

enum class Place : std::uint8_t {
  Apart,
  Usual,  ///< y over x, or dx over dy and dmeans over the means.
  Other,  ///< y over the means, or dx over x and dmeans over dy.
};

/// What a plan does, besides its choice of a kernel.
enum class Trait : std::uint8_t { Copies, TwoPasses, HaloAlongRun, HaloAcross, NoWorkspace, Bands };

std::set<Trait> traits_of(const csl::normalization::Plan& plan) {
  const auto has_halo = [](const csl::normalization::TileAxis& axis) { return axis.step < axis.extent; };
  std::set<Trait> traits;
  if (plan.copies_inputs) traits.insert(Trait::Copies);
  if (plan.tiling.two_passes) traits.insert(Trait::TwoPasses);
  if (has_halo(plan.tiling.run)) traits.insert(Trait::HaloAlongRun);
  if (std::any_of(plan.tiling.across.begin(), plan.tiling.across.end(), has_halo)) traits.insert(Trait::HaloAcross);
  if (plan.walk.bands) traits.insert(Trait::Bands);
  if (plan.workspace_bytes == 0) traits.insert(Trait::NoWorkspace);
  return traits;
}

struct Case {
  Across across;
  Dims shape;
  int window = 5;
  Storage x = {};
  Storage others = {};  ///< dy and the means.
  Storage out = {};
  csl::Blend blend = {};
  Place place = Place::Apart;
  bool portable = false;
  double centre = 0;  ///< Of x and the means.
};

Case channels_last(Across across, const Dims& shape, int window) {
  const Storage storage{TensorDescriptor(shape, Layout::ChannelsLast)};
  return {across, shape, window, storage, storage, storage};
}

class GpuNormalization : public GpuTest {
 protected:
  void check(const Case& c, DataType type, Form form) {
    const std::vector<double> exponents{0.75, 0.5, 1, 0.3, -0.6};
    const csl::LrnDescriptor lrn = lrn_of(c.window, 2, exponents[random_.integer(0, 4)], 1.5);
    SCOPED_TRACE(testing::Message() << (c.across == Across::Channels ? "LRN " : "divisive ") << csl::to_string(c.shape)
                                    << " window " << c.window << " " << name_of(type) << " form "
                                    << static_cast<int>(form) << c.x << c.others << c.out << " prior "
                                    << c.blend.prior_scale.value << " place " << static_cast<int>(c.place)
                                    << (c.portable ? " portable" : ""));
    const bool backward = form != Form::Forward && form != Form::ForwardWithMeans;
    const bool has_means = form >= Form::ForwardWithMeans;
    const Array x = random_.array(c.shape, c.centre - 2, c.centre + 2, type);
    const Array means = has_means ? random_.array(c.shape, c.centre - 1, c.centre + 1, type) : Array(c.shape);
    const Array dy = random_.array(c.shape, -1, 1, type);
    const bool other = c.place == Place::Other;
    const Array& prior = backward ? (other ? x : dy) : (other && has_means ? means : x);
    const Array& prior_dmeans = other ? dy : means;

    TestTensor x_tensor = allocate(type, c.shape, c.x, Guards::None);
    TestTensor means_tensor = allocate(type, c.shape, c.others, Guards::None);
    TestTensor dy_tensor = allocate(type, c.shape, c.others, Guards::None);
    TestTensor out = allocate(type, c.shape, c.out, Guards::Bands);
    TestTensor dmeans = allocate(type, c.shape, c.others, Guards::Bands);
    x_tensor.write(x);
    means_tensor.write(means);
    dy_tensor.write(dy);
    const auto holder_of = [&](const Array& values, const TestTensor& own) {
      if (c.place == Place::Apart) return own.get();
      if (&values == &prior) return out.get();
      return &values == &prior_dmeans && form == Form::BackwardToMeans ? dmeans.get() : own.get();
    };
    csl::detail::NormalizationCall call{c.across, lrn, holder_of(x, x_tensor), out.get()};
    if (backward) call.dy = holder_of(dy, dy_tensor);
    if (has_means) call.means = holder_of(means, means_tensor);
    if (form == Form::BackwardToMeans) call.dmeans = dmeans.get();

    const csl::Capabilities gpu = c.portable ? portable_capabilities() : csl::capabilities_of(csl::current_device());
    const csl::normalization::Plan plan = csl::normalization::choose_plan(call, gpu);
    kernels_.insert(plan.kernel);
    traits_.merge(traits_of(plan));
    csl::Context context = context_with(plan.workspace_bytes);
    context.capabilities = gpu;
    const auto run = [&] {
      const bool reads_prior = c.place != Place::Apart || c.blend.prior_scale.value != 0;
      reads_prior ? out.write(prior) : out.poison();
      reads_prior ? dmeans.write(prior_dmeans) : dmeans.poison();
      csl::detail::normalize(context, call, c.blend);
      return out.read();
    };

    const Array actual = run();
    const auto exact = backward
                           ? reference::normalize_backward(c.across, lrn, x, means, dy)
                           : reference::Gradients{reference::normalize(c.across, lrn, x, means), reference::Result({})};
    EXPECT_TRUE(is_close(actual, blended(exact.dx, c.blend, prior), type, tolerance_of(type)));
    if (call.dmeans) {
      EXPECT_TRUE(is_close(dmeans.read(), blended(exact.dmeans, c.blend, prior_dmeans), type, tolerance_of(type)))
          << "dmeans";
    }
    EXPECT_TRUE(run().values == actual.values) << "the result does not repeat";
  }

  void check_forms(const Case& c) {
    for (const DataType type : {DataType::Half, DataType::BFloat16, DataType::Float}) {
      for (int form = 0; form < (c.across == Across::Channels ? 2 : 5); ++form) check(c, type, static_cast<Form>(form));
    }
  }

  /// Also blended, with each operand at another alignment, and as an older GPU would run it.
  void check_variants(Case c) {
    check_forms(c);
    c.blend = kMixing;
    if (c.window == 5) check_forms(c);
    c.x.offset = 1;
    c.others.offset = 6;
    c.out.offset = 3;
    c.portable = true;
    check_forms(c);
  }

  void check_in_place(Case c) {
    c.place = Place::Usual;
    check_forms(c);
    c.place = Place::Other;
    c.blend = kMixing;
    c.out.offset = 3;
    check_forms(c);
  }

  Random random_;
  std::set<Kernel> kernels_;
  std::set<Trait> traits_;
};

class GpuWindows : public GpuNormalization, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(GpuTuned, GpuWindows, testing::Range(1, 10));

TEST_P(GpuWindows, LrnOverPlanes) {
  for (const int positions : {3, 61, 64, 127, 129, 249, 1001, 1983}) {
    check_variants({Across::Channels, {2, 13, positions}, GetParam()});
    if (GetParam() == 5) check_variants({Across::Channels, {8, 13, positions}});  // These end on a vector boundary.
  }
  EXPECT_EQ(kernels_, std::set{Kernel::Planes});
}

TEST_P(GpuWindows, DivisiveOverStrips) {
  for (const Dims& shape : {Dims{2, 3, 1, 1}, Dims{1, 2, 55, 55}, Dims{1, 1, 150, 67}}) {
    check_variants({Across::Space, shape, GetParam()});
    if (GetParam() == 5) check_variants({Across::Space, {1, 8, shape[2], shape[3]}});
  }
  EXPECT_EQ(kernels_, std::set{Kernel::Strips});
}

TEST_F(GpuNormalization, LrnOverFewAndManyChannels) {
  for (const int channels : {1, 2, 4, 5, 6, 33, 96}) check_variants({Across::Channels, {2, channels, 27, 27}});
  check_variants({Across::Channels, {1, 7, 3, 4, 8}});
  check_variants({Across::Channels, {1, 7, 55, 55}});
  EXPECT_EQ(kernels_, std::set{Kernel::Planes});
}

TEST_F(GpuNormalization, LrnInLongSegments) { check_forms({Across::Channels, {24, 70, 33, 33}}); }

/// There are enough images, or planes, for each to be walked whole.
TEST_F(GpuNormalization, LrnInOneSegment) { check_forms({Across::Channels, {6400, 9, 5}}); }
TEST_F(GpuNormalization, DivisiveInOneSegment) { check_forms({Across::Space, {64, 101, 9, 5}}); }

TEST_F(GpuNormalization, LrnOverPixels) {
  for (int window = 1; window <= 9; ++window) {
    for (const int channels : {8, 24, 96}) {
      const Dims shape{2, channels, 5, 7};
      const Storage nhwc{TensorDescriptor(shape, Layout::ChannelsLast)};
      const Storage slice{TensorDescriptor(shape, Dims{35 * 104L, 1, 7 * 104L, 104})};
      check_forms({Across::Channels, shape, window, nhwc, nhwc, nhwc});
      check_forms({Across::Channels, shape, window, slice, nhwc, slice, kMixing});
    }
  }
  EXPECT_TRUE(kernels_.count(Kernel::Pixels));
}

TEST_F(GpuNormalization, DivisiveOverNarrowAndWidePlanes) {
  for (const Dims& shape : {Dims{5, 41, 7, 7}, Dims{1, 2, 224, 224}, Dims{1, 1, 1, 300}, Dims{1, 2, 300, 1},
                            Dims{1, 3, 9, 56}, Dims{1, 3, 9, 57}, Dims{1, 1, 23, 600}}) {
    check_variants({Across::Space, shape});
  }
  EXPECT_EQ(kernels_, std::set{Kernel::Strips});
}

TEST_F(GpuNormalization, InBandsOfAnyAlignment) {
  std::vector<Case> cases;
  for (const Dims& shape : {Dims{3, 1, 1, 1}, Dims{1, 5, 21, 3}, Dims{1, 3, 31, 55}, Dims{1, 1, 32, 57},
                            Dims{1, 3, 11, 113}, Dims{1, 1, 19, 224}, Dims{1, 1, 7, 895}, Dims{70, 99, 11, 1}})
    cases.push_back({Across::Space, shape});
  for (const Dims& shape : {Dims{3, 2, 3}, Dims{5, 21, 7, 7}, Dims{1, 32, 65}, Dims{2, 11, 27, 27}, Dims{1, 3, 1023}})
    cases.push_back({Across::Channels, shape});
  for (Case c : cases) {
    c.x.offset = c.others.offset = static_cast<int>(-csl::element_count(c.shape) & 7);  // So they end on a vector.
    for (const Place place : {Place::Apart, Place::Usual, Place::Other}) {
      c.out.offset = place == Place::Apart ? 3 : c.x.offset;
      c.place = place;
      for (int form = 0; form < (c.across == Across::Channels ? 2 : 5); ++form) {
        c.blend = random_.coin() ? kMixing : csl::Blend{};
        traits_.clear();
        check(c, random_.coin() ? DataType::Half : DataType::BFloat16, static_cast<Form>(form));
        EXPECT_TRUE(traits_.count(Trait::Bands)) << csl::to_string(c.shape);
      }
    }
  }
}

/// A band holds the ends of other rows and planes, which a window must not see.
TEST_F(GpuNormalization, DivisiveKeepsANanInItsWindow) {
  const csl::LrnDescriptor lrn = lrn_of(5, 2, 0.75, 1.5);
  Array values = random_.array({1, 8, 13, 13}, -2, 2, DataType::Half);
  for (const int place : {12, 13 * 13 - 1, 2 * 13 * 13}) values.values[place] = NAN;
  TestTensor x(DataType::Half, TensorDescriptor(values.shape));
  const TestTensor y(DataType::Half, TensorDescriptor(values.shape));
  x.write(values);
  csl::detail::normalize(stream(), {Across::Space, lrn, x.get(), y.get()}, {});
  const std::vector<double> results = y.read().values;
  EXPECT_EQ(std::count_if(results.begin(), results.end(), [](double result) { return std::isnan(result); }), 3 * 9);
}

TEST_F(GpuNormalization, DivisiveFarFromZeroCancelsNothing) {
  for (Case c : {Case{Across::Space, {1, 2, 20, 20}}, Case{Across::Space, {1, 2, 9, 10, 11}},
                 channels_last(Across::Space, {1, 3, 20, 20}, 11)}) {
    c.centre = 1000;
    for (const Form form : {Form::ForwardWithMeans, Form::BackwardToMeans}) check(c, DataType::Float, form);
  }
}

class GpuTiles : public GpuNormalization, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(GpuTuned, GpuTiles, testing::Values(1, 2, 3, 4, 5, 10));

TEST_P(GpuTiles, LrnOverPixelsOfAnyLength) {
  for (const int channels : {3, 21, 1101})
    check_variants(channels_last(Across::Channels, {2, channels, 5, 7}, GetParam()));
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
}

TEST_P(GpuTiles, DivisiveOverChannelsLast) {
  check_variants(channels_last(Across::Space, {1, 9, 41, 37}, GetParam()));
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
}

TEST_P(GpuTiles, DivisiveOverVolumes) {
  check_variants({Across::Space, {2, 2, 4, 5, 6}, GetParam()});
  check_forms(channels_last(Across::Space, {2, 3, 9, 5, 6}, GetParam()));
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
}

TEST_F(GpuNormalization, TilesOfLargeVolumes) {
  for (const int window : {2, 3, 6}) check_forms({Across::Space, {1, 1, 35, 26, 33}, window});
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
  EXPECT_TRUE(traits_.count(Trait::HaloAlongRun) && traits_.count(Trait::HaloAcross) &&
              traits_.count(Trait::TwoPasses));
}

TEST_F(GpuNormalization, TilesOfWideLrnWindows) {
  for (const int window : {10, 17, 40, 1000000}) check_variants({Across::Channels, {2, 21, 3, 3}, window});
  check_variants({Across::Channels, {1, 700, 67}, 12});
  check_variants({Across::Channels, {1, 9001, 1}, 15});
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
  EXPECT_TRUE(traits_.count(Trait::HaloAlongRun));
}

TEST_F(GpuNormalization, TilesOfWideDivisiveWindows) {
  check_variants({Across::Space, {1, 2, 12, 13}, 10});
  check_forms({Across::Space, {1, 1, 131, 150}, 10});
  check_forms({Across::Space, {3, 7, 1, 300}, 31});
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
  EXPECT_TRUE(traits_.count(Trait::HaloAlongRun) || traits_.count(Trait::HaloAcross));
}

TEST_F(GpuNormalization, WindowsThatFitNoTile) {
  Case c{Across::Space, {1, 1, 17, 17, 17}, 13};
  c.portable = true;
  check(c, DataType::Half, Form::Forward);
  check(c, DataType::Float, Form::BackwardToMeans);
  EXPECT_EQ(kernels_, std::set{Kernel::General});
}

TEST_F(GpuNormalization, InPlaceByWalking) {
  for (const int window : {4, 5, 9}) {
    for (const int positions : {61, 64, 249, 1001}) check_in_place({Across::Channels, {2, 13, positions}, window});
    check_in_place({Across::Space, {1, 3, 32, window == 9 ? 48 : 56}, window});
  }
  check_in_place({Across::Channels, {600, 70, 5}});
  EXPECT_EQ(kernels_, (std::set{Kernel::Planes, Kernel::Strips}));
  EXPECT_EQ(traits_, (std::set{Trait::NoWorkspace, Trait::Bands}));
}

TEST_F(GpuNormalization, InPlaceOverPixels) {
  for (const int channels : {8, 96, 1024}) {
    Case c = channels_last(Across::Channels, {2, channels, 5, 7}, 5);
    for (const Place place : {Place::Usual, Place::Other}) {
      c.place = place;
      check_forms(c);
    }
  }
  EXPECT_EQ(kernels_, std::set{Kernel::Pixels});
  EXPECT_EQ(traits_, std::set{Trait::NoWorkspace});
}

TEST_F(GpuNormalization, InPlaceInTiles) {
  check_in_place({Across::Channels, {2, 40, 67}, 11});
  check_in_place(channels_last(Across::Channels, {2, 21, 5, 7}, 5));
  check_in_place({Across::Space, {2, 2, 8, 5, 6}, 3});
  EXPECT_EQ(kernels_, std::set{Kernel::Tiles});
  EXPECT_EQ(traits_, std::set{Trait::NoWorkspace});
}

TEST_F(GpuNormalization, InPlaceThroughTheWorkspace) {
  check_in_place({Across::Channels, {1, 33, 61}});
  check_in_place(channels_last(Across::Channels, {1, 2056, 3, 3}, 5));
  check_in_place({Across::Space, {1, 3, 9, 57}});
  check_in_place({Across::Space, {1, 1, 35, 26, 33}, 3});
  EXPECT_EQ(kernels_, (std::set{Kernel::Planes, Kernel::Pixels, Kernel::Strips, Kernel::Tiles}));
  EXPECT_TRUE(traits_.count(Trait::Copies) && traits_.count(Trait::TwoPasses));
}

TEST_F(GpuNormalization, InPlaceWithGapsIsNeverCopied) {
  const Dims shape{1, 1, 131, 150};
  const Storage gaps{TensorDescriptor(shape, Dims{0, 0, 153, 1})};
  check_in_place({Across::Space, shape, 3, gaps, gaps, gaps});
  EXPECT_EQ(kernels_, (std::set{Kernel::Tiles, Kernel::General}));
  EXPECT_FALSE(traits_.count(Trait::Copies));
}

TEST_F(GpuNormalization, InPlaceWithCopiesCanBeCaptured) {
  const Array values = random_.array({1, 2, 20, 300});
  TestTensor tensor(DataType::Float, TensorDescriptor(values.shape));
  const csl::X x(tensor.view<float>());
  const csl::Y y(tensor.view<float>());
  const csl::LrnDescriptor lrn = lrn_of(5, 2, 0.75, 1.5);
  const csl::Context context = context_with(csl::divisive_normalization_workspace_bytes(stream(), lrn, x, y));
  ASSERT_GT(context.workspace.bytes, 0);
  const csl::Graph twice(stream(), [&] {
    for (int i = 0; i < 2; ++i) csl::divisive_normalization_forward(context, lrn, x, y);
  });
  tensor.write(values);
  const Array zeros(values.shape);
  const Array once = reference::normalize(Across::Space, lrn, tensor.read(), zeros).value;
  twice.launch(stream());
  EXPECT_TRUE(is_close(tensor.read(), reference::normalize(Across::Space, lrn, once, zeros), DataType::Float, 1e-5));
}

TEST_F(GpuNormalization, RandomShapesStridesAndOffsets) {
  for (int round = 0; round < 400; ++round) {
    const bool lrn = random_.coin();
    Case c{lrn ? Across::Channels : Across::Space, Dims(random_.integer(lrn ? 3 : 4, 5)), random_.integer(1, 11)};
    for (std::int64_t& size : c.shape) size = random_.integer(1, c.shape.size() == 5 ? 5 : 18);
    c.shape[0] = random_.integer(1, 3);
    c.x = c.others = c.out = random_storage(random_, c.shape);
    if (random_.integer(0, 2) == 0) c.others = random_storage(random_, c.shape);
    if (random_.coin()) c.out = c.others;
    if (random_.coin()) c.blend = kMixing;
    if (random_.integer(0, 3) == 0) c.place = random_.coin() ? Place::Usual : Place::Other;
    c.portable = random_.coin();
    check(c, static_cast<DataType>(round % 3), static_cast<Form>(random_.integer(0, lrn ? 1 : 4)));
  }
}

TEST_F(GpuNormalization, HardInputs) {
  for (const HardNormalization& hard : hard_normalization_inputs()) {
    for (const DataType type : {DataType::Half, DataType::Float, DataType::Double}) {
      if (type == DataType::Half && !hard.fits_half) continue;
      // With gaps between all elements, the same values go through the tiles.
      for (const int gap : {1, 2}) {
        Dims strides = TensorDescriptor(hard.x.shape).strides();
        for (std::int64_t& stride : strides) stride *= gap;
        TestTensor x(type, {hard.x.shape, strides});
        const TestTensor y(type, {hard.x.shape, strides});
        x.write(hard.x);
        csl::detail::normalize(stream(), {hard.across, hard.lrn, x.get(), y.get()}, {});
        EXPECT_TRUE(ends_with(y.read(), hard.last_values, type)) << hard.name << " " << name_of(type) << " " << gap;
      }
    }
  }
}

TEST_F(GpuNormalization, HugeTensors) {
  const csl::LrnDescriptor lrn = lrn_of(5, 2, 0.75, 1);
  const Dims image{1, 8, 55, 55};
  const std::vector<std::pair<Across, Layout>> kinds{{Across::Channels, Layout::RowMajor},
                                                     {Across::Channels, Layout::ChannelsLast},
                                                     {Across::Space, Layout::RowMajor},
                                                     {Across::Space, Layout::ChannelsLast}};
  for (const auto& [across, layout] : kinds) {
    csl::Tensor<csl::Half> x({88800, 8, 55, 55}, layout);
    csl::Tensor<csl::Half> y(x.shape(), layout);
    ASSERT_GT(x.descriptor().size(), std::int64_t{1} << 31);
    csl::zero_bytes(stream(), x.data(), x.descriptor().size() * sizeof(csl::Half));
    const Array last = random_.array(image);
    TestTensor small(DataType::Half, TensorDescriptor(image, layout));
    small.write(last);
    csl::copy(stream(), x.data() + (x.descriptor().size() - last.size()), small.view<csl::Half>().data(), last.size());
    csl::detail::normalize(stream(), csl::detail::normalization_call(across, lrn, csl::X(x), csl::Y(y)), {});
    csl::copy(stream(), small.view<csl::Half>().data(), y.data() + (y.descriptor().size() - last.size()), last.size());
    EXPECT_TRUE(is_close(small.read(), reference::normalize(across, lrn, last, Array(image)), DataType::Half, 1e-5));
  }
}

/// The typed calls of CSL and of cuDNN on the same data. CSL's run from a captured graph.
template <class T>
class Duel {
 public:
  Duel(const Dims& shape, int window) : lrn_(lrn_of(window, 2, 0.75, 1.5)) {
    for (int i = 0; i < 8; ++i) tensors_.emplace_back(kType, TensorDescriptor(shape)).write(random_.array(shape));
  }

  void lrn(const csl::cudnn::Handle& cudnn) {
    const csl::Y y(view(3));
    csl::cudnn::lrn_forward(cudnn, lrn_, x(), y);
    const auto context = context_with(csl::lrn_workspace_bytes(stream(), lrn_, x(), dy(), csl::Dx(view(4))));
    compare([&] { csl::lrn_forward(context, lrn_, x(), csl::Y(view(4)), kMixing); },
            [&] { csl::cudnn::lrn_forward(cudnn, lrn_, x(), csl::Y(view(5)), kMixing); });
    compare([&] { csl::lrn_backward(context, lrn_, x(), dy(), csl::Dx(view(4))); },
            [&] { csl::cudnn::lrn_backward(cudnn, lrn_, x(), y, dy(), csl::Dx(view(5))); });
  }

  void divisive(const csl::cudnn::Handle& cudnn) {
    const csl::Means means(view(2));
    const csl::Context context = context_with(
        std::max(csl::divisive_normalization_workspace_bytes(stream(), lrn_, x(), means, dy(), csl::Dx(view(4))),
                 csl::cudnn::divisive_normalization_workspace_bytes(kType, view(0).descriptor())));
    const csl::Workspace scratch = context.workspace;
    compare([&] { csl::divisive_normalization_forward(context, lrn_, x(), csl::Y(view(4))); },
            [&] { csl::cudnn::divisive_normalization_forward(cudnn, scratch, lrn_, x(), csl::Y(view(5))); });
    compare([&] { csl::divisive_normalization_forward(context, lrn_, x(), means, csl::Y(view(4)), kMixing); },
            [&] {
              csl::cudnn::divisive_normalization_forward(cudnn, scratch, lrn_, x(), means, csl::Y(view(5)), kMixing);
            });
    if (lrn_.window() % 2 == 0) return;  // There cuDNN's dx is not the gradient.
    const csl::Dx ours(view(4));
    const csl::Dx theirs(view(5));
    compare([&] { csl::divisive_normalization_backward(context, lrn_, x(), dy(), ours); },
            [&] { csl::cudnn::divisive_normalization_backward(cudnn, scratch, lrn_, x(), dy(), theirs); });
    compare([&] { csl::divisive_normalization_backward(context, lrn_, x(), means, dy(), ours); },
            [&] { csl::cudnn::divisive_normalization_backward(cudnn, scratch, lrn_, x(), means, dy(), theirs); });
    compare([&] { csl::divisive_normalization_backward(context, lrn_, x(), means, dy(), ours, csl::DMeans(view(6))); },
            [&] {
              csl::cudnn::divisive_normalization_backward(cudnn, scratch, lrn_, x(), means, dy(), theirs,
                                                          csl::DMeans(view(7)));
            });
    EXPECT_LT(relative_error(tensors_[6].read(), tensors_[7].read()), cudnn_tolerance_of(kType)) << "dmeans";
  }

 private:
  static constexpr DataType kType = csl::data_type_of<T>();

  csl::TensorView<T> view(int i) const { return tensors_[i].template view<T>(); }
  csl::X<T> x() const { return csl::X(view(0)); }
  csl::Dy<T> dy() const { return csl::Dy(view(1)); }

  void compare(const std::function<void()>& ours, const std::function<void()>& theirs) {
    tensors_[5].write(tensors_[4].read());
    csl::Graph(stream(), ours).launch(stream());
    theirs();
    EXPECT_LT(relative_error(tensors_[4].read(), tensors_[5].read()), cudnn_tolerance_of(kType))
        << name_of(kType) << ", call " << calls_;
    ++calls_;
  }

  Random random_;
  csl::LrnDescriptor lrn_;
  std::vector<TestTensor> tensors_;
  int calls_ = 0;
};

TEST_F(GpuNormalization, AgreesWithCudnn) {
  const csl::cudnn::Handle cudnn(stream());
  for (const Dims& shape : {Dims{2, 12, 13, 13}, Dims{1, 16, 16, 16}, Dims{2, 6, 5, 6, 7}}) {
    for (const int window : {3, 4, 5, 11}) {
      SCOPED_TRACE(csl::to_string(shape) + ", window " + std::to_string(window));
      const auto both = [&](auto duel) {
        duel.lrn(cudnn);
        duel.divisive(cudnn);
      };
      both(Duel<csl::Half>(shape, window));
      both(Duel<float>(shape, window));
      both(Duel<double>(shape, window));
    }
  }
}

TEST_F(GpuNormalization, RefusesWhatItCannotDoBeforeWriting) {
  TestTensor x(DataType::Float, TensorDescriptor({1, 1, 20, 300}));
  const Array values = random_.array(x.get().shape());
  x.write(values);
  const csl::X in(x.view<float>());
  EXPECT_THROW(csl::divisive_normalization_forward(stream(), {}, in, csl::Y(x.view<float>())), csl::BadParamError)
      << "in place without a workspace";
  std::vector<float> host(values.size());
  EXPECT_THROW(csl::lrn_forward(stream(), {}, in, csl::Y(csl::DevicePtr(host.data()), x.get().descriptor)),
               csl::BadParamError);
  const TestTensor y(DataType::Float, x.get().descriptor);
  EXPECT_THROW(csl::cudnn::lrn_forward(csl::cudnn::Handle(stream()), lrn_of(17, 1, 1, 1), in, csl::Y(y.view<float>())),
               csl::BadParamError);
  EXPECT_EQ(x.read().values, values.values);
  EXPECT_TRUE(std::isnan(y.read()[0]));
}

}  // namespace
}  // namespace dnncuda::test
