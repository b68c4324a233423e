// Times CSL beside cuDNN and a streaming copy, and prints CSV. docs/performance.md has the method.
// Usage: csl_bench [--no-cudnn] [--extra] [TEXT]
//   --extra   times other layouts, ranks and windows, and calls in place, instead of the usual cases
//   TEXT      keeps the cases whose "op,type,shape" contains it
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "dnncuda/csl/cudnn.hpp"
#include "dnncuda/csl/divisive_normalization.hpp"
#include "dnncuda/csl/lrn.hpp"
#include "test/perf/timing.hpp"

namespace dnncuda::perf {
namespace {

using namespace csl;
using Work = std::function<void()>;

/// How a normalization differs from the usual one.
struct Variant {
  Layout layout = Layout::RowMajor;
  int window = 5;
  bool in_place = false;  ///< cuDNN, which has no LRN in place, always writes to other tensors.

  LrnDescriptor lrn() const { return {LrnWindow(window), LrnAlpha(1e-4), LrnBeta(0.75), LrnK(1)}; }
  std::string suffix() const {
    return (layout == Layout::ChannelsLast ? " channels-last" : "") +
           (window != 5 ? " n=" + std::to_string(window) : "") + (in_place ? " in-place" : "");
  }
};

class Bench {
 public:
  Bench(std::string filter, bool with_cudnn) : filter_(std::move(filter)), with_cudnn_(with_cudnn) {
    Tensor<float> from({1 << 28});
    DeviceBuffer<float> to(from.descriptor().size());
    fill_randomly(stream_, AnyTensor::from(from.view()));
    const double time =
        microseconds_of(stream_, 4, [&] { stream_through(stream_, to.data(), from.data(), to.size()); });
    bytes_per_microsecond_ = 2.0 * sizeof(float) * static_cast<double>(to.size()) / time;
    std::fprintf(stderr, "%s: streams %.2f TB/s, cuDNN %zu\n", device_name(current_device()).c_str(),
                 bytes_per_microsecond_ / 1e6, cudnnGetVersion());
    std::puts("op,type,shape,us,cudnn_us,limit_us,share_of_limit");
  }

  template <class T>
  void softmax(const Dims& shape) {
    std::vector<Tensor<T>> t = tensors<T>(shape, Layout::RowMajor, 4);
    const SoftmaxDescriptor op;
    const Context context = context_with(softmax_workspace_bytes(op, shape));
    const X x(t[0]);
    const Y y(t[1]);
    const Dy dy(t[2]);
    const Dx dx(t[3]);
    report(
        "softmax", t[0], {}, 2, [&] { softmax_forward(context, op, x, y); },
        [&] { cudnn::softmax_forward(cudnn_, op, x, y); });
    report(
        "softmax_backward", t[0], {}, 3, [&] { softmax_backward(context, op, y, dy, dx); },
        [&] { cudnn::softmax_backward(cudnn_, op, y, dy, dx); });
  }

  template <class T>
  void lrn(const Dims& shape, const Variant& variant = {}) {
    std::vector<Tensor<T>> t = tensors<T>(shape, variant.layout, 4);
    const LrnDescriptor lrn = variant.lrn();
    const X x(t[0]);
    const Y y(t[1]);
    const Dy dy(t[2]);
    const Dx dx(t[3]);
    const Y our_y(t[variant.in_place ? 0 : 1]);
    const Dx our_dx(t[variant.in_place ? 2 : 3]);
    const Context context = context_with(
        std::max(lrn_workspace_bytes(stream_, lrn, x, our_y), lrn_workspace_bytes(stream_, lrn, x, dy, our_dx)));
    report(
        "lrn", t[0], variant, 2, [&] { lrn_forward(context, lrn, x, our_y); },
        [&] { cudnn::lrn_forward(cudnn_, lrn, x, y); });
    report(
        "lrn_backward", t[0], variant, 3, [&] { lrn_backward(context, lrn, x, dy, our_dx); },
        [&] { cudnn::lrn_backward(cudnn_, lrn, x, y, dy, dx); });
  }

  template <class T>
  void divisive(const Dims& shape, const Variant& variant = {}) {
    std::vector<Tensor<T>> t = tensors<T>(shape, variant.layout, 5);
    const LrnDescriptor lrn = variant.lrn();
    const X x(t[0]);
    const Y y(t[1]);
    const Means means(t[2]);
    const Dy dy(t[3]);
    const Dx dx(t[1]);
    const DMeans dmeans(t[4]);
    const Y our_y(t[variant.in_place ? 0 : 1]);
    const Dx our_dx(t[variant.in_place ? 3 : 1]);
    const DMeans our_dmeans(t[variant.in_place ? 2 : 4]);
    const Context context =
        context_with(std::max({divisive_normalization_workspace_bytes(stream_, lrn, x, our_y),
                               divisive_normalization_workspace_bytes(stream_, lrn, x, means, dy, our_dx, our_dmeans),
                               cudnn::divisive_normalization_workspace_bytes(data_type_of<T>(), t[0].descriptor())}));
    report(
        "divnorm", t[0], variant, 2, [&] { divisive_normalization_forward(context, lrn, x, our_y); },
        [&] { cudnn::divisive_normalization_forward(cudnn_, context.workspace, lrn, x, y); });
    report(
        "divnorm_means_backward", t[0], variant, 5,
        [&] { divisive_normalization_backward(context, lrn, x, means, dy, our_dx, our_dmeans); },
        [&] { cudnn::divisive_normalization_backward(cudnn_, context.workspace, lrn, x, means, dy, dx, dmeans); });
  }

 private:
  template <class T>
  std::vector<Tensor<T>> tensors(const Dims& shape, Layout layout, int count) {
    std::vector<Tensor<T>> all;
    for (int i = 0; i < count; ++i) fill_randomly(stream_, AnyTensor::from(all.emplace_back(shape, layout).view()));
    return all;
  }

  Context context_with(std::size_t bytes) {
    if (workspace_.size() < bytes) workspace_ = DeviceBuffer<std::byte>(bytes);
    return {stream_, {workspace_.data(), workspace_.size()}};
  }

  /// The operation must move `moved` tensors like x, each once.
  template <class T>
  void report(const char* op, const Tensor<T>& x, const Variant& variant, int moved, const Work& ours,
              const Work& theirs) {
    const std::string name =
        op + std::string(sizeof(T) == 2 ? ",float16," : ",float32,") + to_string(x.shape()) + variant.suffix();
    if (name.find(filter_) == std::string::npos) return;
    const int launches = x.descriptor().size() > 1 << 22 ? 4 : 100;
    const double limit = static_cast<double>(moved * sizeof(T) * x.descriptor().size()) / bytes_per_microsecond_;
    const double time = microseconds_of(stream_, launches, ours);
    std::printf("%s,%.2f,", name.c_str(), time);
    try {
      if (with_cudnn_) std::printf("%.2f", microseconds_of(stream_, launches, theirs));
    } catch (const NotSupportedError& error) {
      std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
    }
    std::printf(",%.2f,%.3f\n", limit, limit / time);
    std::fflush(stdout);
  }

  std::string filter_;
  bool with_cudnn_;
  Stream stream_;
  cudnn::Handle cudnn_{stream_};
  DeviceBuffer<std::byte> workspace_;
  double bytes_per_microsecond_ = 0;
};

void run_usual(Bench& bench) {
  for (const Dims& shape : std::vector<Dims>{
           {256, 96, 55, 55}, {256, 256, 27, 27}, {256, 64, 56, 56}, {128, 192, 56, 56}, {1, 96, 55, 55}}) {
    bench.lrn<float>(shape);
    bench.lrn<Half>(shape);
  }
  for (const Dims& shape : std::vector<Dims>{{256, 96, 55, 55}, {32, 64, 224, 224}}) {
    bench.divisive<float>(shape);
    bench.divisive<Half>(shape);
  }
  for (Dims shape : std::vector<Dims>{{1, 1000},
                                      {256, 1000},
                                      {8388608, 10},
                                      {302592, 197},
                                      {65536, 1000},
                                      {16384, 4096},
                                      {2048, 32000},
                                      {1024, 50257},
                                      {512, 131072},
                                      {256, 262144},
                                      {4, 16777216},
                                      {32, 2, 1048576},
                                      {128, 16, 33600},
                                      {16, 21, 262144},
                                      {8, 150, 65536}}) {
    shape.resize(4, 1);
    bench.softmax<float>(shape);
    bench.softmax<Half>(shape);
  }
}

void run_extra(Bench& bench) {
  using Cases = std::vector<std::pair<Dims, Variant>>;
  constexpr Layout kFirst = Layout::RowMajor;
  constexpr Layout kLast = Layout::ChannelsLast;
  const Dims images{256, 96, 55, 55};
  for (const auto& [shape, variant] : Cases{{images, {kFirst, 5, true}},
                                            {images, {kLast, 5, true}},
                                            {images, {kFirst, 11}},
                                            {{256, 64, 56, 56}, {kFirst, 16}},
                                            {images, {kLast, 11}},
                                            {{512, 50, 55, 55}, {kLast}},
                                            {{512, 3, 224, 224}, {kLast, 3}}}) {
    bench.lrn<float>(shape, variant);
    bench.lrn<Half>(shape, variant);
  }
  for (const auto& [shape, variant] : Cases{{images, {kFirst, 5, true}},
                                            {{32, 64, 224, 224}, {kFirst, 5, true}},
                                            {images, {kFirst, 11}},
                                            {images, {kLast}},
                                            {{16, 64, 16, 56, 56}, {kFirst, 3}},
                                            {{8, 16, 64, 64, 64}, {}}}) {
    bench.divisive<float>(shape, variant);
    bench.divisive<Half>(shape, variant);
  }
  for (const Dims& shape : std::vector<Dims>{{1024, 21, 55, 55}, {128, 2, 513, 513}, {128, 150, 55, 55}}) {
    bench.softmax<float>(shape);
    bench.softmax<Half>(shape);
  }
}

}  // namespace
}  // namespace dnncuda::perf

int main(int argc, char** argv) {
  try {
    bool with_cudnn = true;
    bool extra = false;
    std::string filter;
    for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
      if (argument == "--no-cudnn") {
        with_cudnn = false;
      } else if (argument == "--extra") {
        extra = true;
      } else {
        filter = argument;
      }
    }
    dnncuda::perf::Bench bench(filter, with_cudnn);
    extra ? dnncuda::perf::run_extra(bench) : dnncuda::perf::run_usual(bench);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "csl_bench: %s\n", error.what());
    return 1;
  }
}
