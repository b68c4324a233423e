#include <gmock/gmock.h>

#include <type_traits>

#include "csl/core/status.hpp"
#include "dnncuda/csl/divisive_normalization.hpp"
#include "dnncuda/csl/lrn.hpp"
#include "test/csl/hard_inputs.hpp"
#include "test/support/gpu.hpp"

namespace dnncuda::test {
namespace {

using namespace csl;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

static_assert(std::is_convertible_v<DevicePtr<float>, DevicePtr<const float>>);
static_assert(std::is_convertible_v<DevicePtr<float>, DevicePtr<void>>);
static_assert(!std::is_constructible_v<DevicePtr<float>, DevicePtr<const float>>);
static_assert(!std::is_constructible_v<DevicePtr<float>, DevicePtr<Half>>);
static_assert(!std::is_convertible_v<float*, DevicePtr<float>> && !std::is_constructible_v<float*, DevicePtr<float>>);
static_assert(!std::is_copy_constructible_v<DeviceBuffer<float>> && std::is_move_constructible_v<DeviceBuffer<float>>);
static_assert(!std::is_convertible_v<X<float>, Y<float>> && !std::is_convertible_v<Dy<float>, Dx<float>>);
static_assert(!std::is_convertible_v<TensorView<float>, X<float>>);
static_assert(!std::is_convertible_v<double, ResultScale> && !std::is_convertible_v<LrnAlpha, ResultScale>);
static_assert(!std::is_constructible_v<LrnDescriptor, LrnWindow, LrnBeta, LrnAlpha, LrnK>);
static_assert(Axes::torch_default(1).first == 0 && Axes::torch_default(2).first == 1 &&
              Axes::torch_default(3).first == 0 && Axes::torch_default(4).first == 1);

template <class... Parts>
auto is_refused(Parts... parts) {
  return ThrowsMessage<BadParamError>(AllOf(HasSubstr(parts)...));
}

/// Addresses that are never read: these checks come before any use of the GPU.
class Arguments : public testing::Test {
 protected:
  TensorView<float> at(int offset, const TensorDescriptor& descriptor) {
    return {DevicePtr<float>(memory_.data() + offset), descriptor};
  }
  TensorView<float> at(int offset, const Dims& shape) { return at(offset, TensorDescriptor(shape)); }
  static void softmax(const TensorView<float>& x, const TensorView<float>& y, Axes axes = Axes::channel()) {
    softmax_forward(cudaStream_t{}, {{}, axes}, X(x), Y(y));
  }

  std::vector<float> memory_ = std::vector<float>(4096);
};

TEST(Descriptor, StridesFollowTheLayout) {
  EXPECT_EQ(TensorDescriptor({2, 3, 4, 5}).strides(), (Dims{60, 20, 5, 1}));
  EXPECT_EQ(TensorDescriptor({2, 3, 4, 5}, Layout::ChannelsLast).strides(), (Dims{60, 1, 15, 3}));
  EXPECT_TRUE(TensorDescriptor({2, 3, 1, 1}).is_dense(Layout::ChannelsLast));
  EXPECT_EQ(TensorDescriptor({2, 3}, Dims{10, 2}).extent(), 15);
  EXPECT_EQ(TensorDescriptor({2, 0, 3}).extent(), 0);
}

TEST(Descriptor, RefusesWhatNoTensorIs) {
  EXPECT_THAT([] { TensorDescriptor({2, 3}, Dims{3, -1}); }, is_refused("negative", "2x3"));
  EXPECT_THAT([] { TensorDescriptor({2, 3}, Dims{1}); }, is_refused("rank", "2x3"));
  EXPECT_THAT([] { TensorDescriptor({2, -3}); }, is_refused("negative", "2x-3"));
  EXPECT_THAT([] { TensorDescriptor({1LL << 40, 1LL << 40}); }, is_refused("too large", "1099511627776"));
}

TEST(LrnDescriptorTest, IsSetReadBackAndMoved) {
  LrnDescriptor lrn;
  EXPECT_EQ(lrn.window(), 5);
  lrn.set(LrnWindow(18), LrnAlpha(0.5), LrnBeta(-2), LrnK(1e-9));
  const std::vector<LrnDescriptor> moved{lrn};
  EXPECT_EQ(std::tuple(moved[0].window(), moved[0].alpha(), moved[0].beta(), moved[0].k()),
            std::tuple(18, 0.5, -2., 1e-9));
  EXPECT_THROW(lrn.set(LrnWindow(3), LrnAlpha(1), LrnBeta(1), LrnK(0)), BadParamError);
  EXPECT_EQ(lrn.window(), 18);
}

TEST(LrnDescriptorTest, NamesTheBadParameter) {
  EXPECT_THAT([] { lrn_of(0, 1, 1, 1); }, is_refused("window", "is 0"));
  EXPECT_THAT([] { lrn_of(3, -1, 1, 1); }, is_refused("alpha", "is -1"));
  EXPECT_THAT([] { lrn_of(3, 1, NAN, 1); }, is_refused("exponent", "nan"));
  EXPECT_THAT([] { lrn_of(3, 1, 1, -2); }, is_refused("k is -2", "above 0"));
}

TEST(Errors, AreTypedAndKeepTheRawStatus) {
  EXPECT_THROW(check(cudaErrorMemoryAllocation, "call"), AllocFailedError);
  EXPECT_THROW(check(cudaErrorIllegalAddress, "call"), ExecutionFailedError);
  EXPECT_THROW(check(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "call"), BadParamError);
  EXPECT_THROW(check(CUBLAS_STATUS_NOT_SUPPORTED, "call"), NotSupportedError);
  EXPECT_THAT([] { check(CUDNN_STATUS_INTERNAL_ERROR, "the call"); },
              testing::Throws<UnknownError>(AllOf(testing::Property(&Error::raw_status, CUDNN_STATUS_INTERNAL_ERROR),
                                                  testing::Property(&Error::what, HasSubstr("the call")))));
}

TEST_F(Arguments, ShapesAxesAndRanks) {
  EXPECT_THAT([&] { softmax(at(0, {2, 3}), at(100, {3, 2})); }, is_refused("softmax_forward", "y (3x2", "x (2x3"));
  EXPECT_THAT([&] { softmax(at(0, {2, 3}), at(100, {2, 3}), Axes::one(2)); }, is_refused("axes 2", "2x3"));
  EXPECT_THAT([&] { softmax(at(0, {2, 3}), at(100, {2, 3}), {1, 0}); }, is_refused("axes 1 to 0", "2x3"));
  EXPECT_THAT([&] { lrn_forward(cudaStream_t{}, {}, X(at(0, {2, 3})), Y(at(100, {2, 3}))); },
              is_refused("x (2x3)", "3 to 5"));
  const Dims shape{1, 2, 3, 4};
  EXPECT_THAT(
      [&] {
        divisive_normalization_forward(cudaStream_t{}, {}, X(at(0, shape)), Means(at(100, {1, 2, 1, 1})),
                                       Y(at(200, shape)));
      },
      is_refused("means (1x2x1x1", "x (1x2x3x4"));
}

TEST_F(Arguments, NullPointersUnlessEmpty) {
  const auto null = [](const Dims& shape) { return TensorView<float>(nullptr, TensorDescriptor(shape)); };
  EXPECT_THAT([&] { softmax(null({2, 3}), at(0, {2, 3})); }, is_refused("x (2x3", "null"));
  EXPECT_NO_THROW(softmax(null({0, 3}), null({0, 3})));
  EXPECT_NO_THROW(lrn_forward(cudaStream_t{}, {}, X(null({2, 0, 3})), Y(null({2, 0, 3}))));
}

TEST_F(Arguments, Overlaps) {
  EXPECT_THAT([&] { softmax(at(0, {2, 3}), at(1, {2, 3})); }, is_refused("y (2x3", "overlaps x"));
  EXPECT_THAT([&] { softmax(at(0, {3, 3}), at(0, {{3, 3}, Dims{1, 3}})); }, is_refused("strides 1x3", "overlaps x"));
  EXPECT_THAT([&] { softmax(at(0, {2, 3}), at(100, {{2, 3}, Dims{0, 1}})); }, is_refused("y (2x3", "overlaps itself"));
  const Dims shape{1, 2, 3, 4};
  const auto backward = [&](int dx, int dmeans) {
    divisive_normalization_backward(cudaStream_t{}, {}, X(at(0, shape)), Means(at(100, shape)), Dy(at(200, shape)),
                                    Dx(at(dx, shape)), DMeans(at(dmeans, shape)));
  };
  EXPECT_THAT([&] { backward(300, 300); }, is_refused("dmeans", "overlaps dx"));
  EXPECT_THAT([&] { backward(300, 0); }, is_refused("dmeans", "overwrite x"));
}

TEST_F(Arguments, NoSharedElementIsEverCalledDisjoint) {
  Random random;
  int interleaved = 0;
  for (int round = 0; round < 5000; ++round) {
    const Dims shape{random.integer(1, 3), random.integer(1, 4), random.integer(1, 3)};
    const TensorDescriptor a = random.strides_for(shape);
    const TensorDescriptor b = random.coin() ? a : random.strides_for(shape);
    const int distance = random.integer(0, 12);
    std::vector<bool> taken(memory_.size());
    bool shared = false;
    reference::for_each_offset(a, [&](auto /*index*/, auto offset) { taken[offset] = true; });
    reference::for_each_offset(b, [&](auto /*index*/, auto offset) { shared = shared || taken[offset + distance]; });
    if (overlap_of(AnyTensor::from(at(0, a)), AnyTensor::from(at(distance, b))) != Overlap::None) continue;
    ASSERT_FALSE(shared) << to_string(shape) << " " << to_string(a.strides()) << " " << to_string(b.strides());
    interleaved += distance < a.extent() ? 1 : 0;
  }
  EXPECT_GT(interleaved, 100);
}

TEST_F(Arguments, HostMemoryAndOtherGpus) {
  const AnyTensor x = AnyTensor::from(at(0, {2, 3}));
  const AnyTensor y = AnyTensor::from(at(100, {2, 3}));
  const auto with_y_on = [&](std::optional<int> device) {
    check_locations("call", {{"x", &x}, {"y", &y}}, 0,
                    [&](const void* address) { return address == y.data ? device : std::optional(0); });
  };
  EXPECT_NO_THROW(with_y_on(0));
  EXPECT_THAT([&] { with_y_on(1); }, is_refused("y (2x3", "on GPU 1", "on GPU 0"));
  EXPECT_THAT([&] { with_y_on(std::nullopt); }, is_refused("y (2x3", "host memory"));
}

using GpuCore = GpuTest;

TEST_F(GpuCore, BuffersCopyAndMove) {
  PinnedBuffer<int> host(3);
  std::copy_n(std::array{7, 8, 9}.begin(), 3, host.data());
  DeviceBuffer<int> first(3);
  copy(stream(), first.data(), host.data(), 3);
  const DeviceBuffer<int> second = std::move(first);
  std::array<int, 2> back{};
  copy(stream(), back.data(), second.data() + 1, 2);
  stream().synchronize();
  EXPECT_EQ(back, (std::array{8, 9}));
  EXPECT_THAT([] { DeviceBuffer<float>(std::size_t{1} << 48); }, ThrowsMessage<AllocFailedError>(HasSubstr("bytes")));
  EXPECT_THAT([] { DeviceGuard(99); }, is_refused("cudaSetDevice", "device 99"));
}

TEST_F(GpuCore, AFailedCaptureLeavesTheStreamUsable) {
  EXPECT_THROW(Graph(stream(), [] { throw BadParamError("stop"); }), BadParamError);
  Event start;
  Event stop;
  start.record(stream());
  stop.record(stream());
  EXPECT_GE(stop.milliseconds_since(start), 0);
}

}  // namespace
}  // namespace dnncuda::test
