#include "modules/dnn/plugin/inputs.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "modules/dnn/graph_engine.hpp"
#include "modules/dnn/mats.hpp"
#include "modules/dnn/net_inputs.hpp"
#include "modules/dnn/plugin/originals.hpp"

namespace dnncuda::dnn {
namespace {

/// In elements. A smaller part costs more to hand to a thread and to send than it gains.
constexpr std::size_t kLeastPart = 1 << 17;
constexpr std::size_t kMostParts = 64;

/// Takes the first element of a part and their number.
using Sender = std::function<void(std::size_t, std::size_t)>;

bool differs_by_channel(const cv::Mat& blob, const cv::Scalar& mean) {
  const int channels = std::min(blob.dims > 1 ? blob.size[1] : 1, 4);
  return std::any_of(mean.val, mean.val + channels, [&](double value) { return value != mean[0]; });
}

void check_blob(const cv::Mat& blob, const cv::Scalar& mean) {
  if (blob.empty()) CV_Error(cv::Error::StsBadArg, "the input blob is empty");
  const std::string shape = csl::to_string(to_dims(shape_of(blob)));
  if (blob.channels() != 1) {
    CV_Error(cv::Error::StsBadArg, "the input is a " + shape + " image of " + std::to_string(blob.channels()) +
                                       " channels, not a blob: pass it through blobFromImage");
  }
  if (mean != cv::Scalar() && blob.dims > 1 && blob.size[1] > 4) {
    CV_Error(cv::Error::StsBadArg, "a mean needs an input of at most 4 channels, but this one is " + shape);
  }
}

/// Converts elements `first` to `end` of a continuous blob.
void convert_run(const cv::Mat& from, cv::Mat& to, std::size_t first, std::size_t end, double scale, double mean) {
  constexpr std::size_t kLongestRow = 1 << 30;
  for (; first < end; first += kLongestRow) {
    const auto count = static_cast<int>(std::min(end - first, kLongestRow));
    cv::Mat(1, count, from.type(), from.data + first * from.elemSize())
        .convertTo(cv::Mat(1, count, CV_32F, to.ptr<float>() + first), CV_32F, scale, -mean * scale);
  }
}

/// Fills `floats`, which has the blob's size, in parts and on several threads if it is large.
void convert(const cv::Mat& blob, cv::Mat& floats, double scale, const cv::Scalar& mean, const Sender& send = {}) {
  const cv::Mat dense = blob.isContinuous() ? blob : blob.clone();
  const std::size_t total = dense.total();
  const std::size_t plane = differs_by_channel(dense, mean) ? dense.total(2) : total;
  const std::size_t parts = std::clamp<std::size_t>(total / kLeastPart, 1, kMostParts);
  const auto start_of = [&](std::size_t part) { return part == parts ? total : total / parts / 1024 * 1024 * part; };
  std::atomic<std::size_t> next{0};
  std::array<std::atomic<bool>, kMostParts> converted{};
  std::mutex sender;
  std::size_t sent = 0;
  // Threads that send at once would queue for CUDA's lock. So whoever finds it free sends for all.
  const auto send_converted = [&] {
    const std::unique_lock lock(sender, std::try_to_lock);
    if (!lock || !send) return;
    const std::size_t first = start_of(sent);
    while (sent < parts && converted.at(sent)) ++sent;
    if (start_of(sent) > first) send(first, start_of(sent) - first);
  };
  const auto work = [&](const cv::Range& /*threads*/) {
    for (std::size_t part = next++; part < parts; part = next++) {
      const std::size_t end = start_of(part + 1);
      for (std::size_t first = start_of(part); first < end; first = (first / plane + 1) * plane) {
        convert_run(dense, floats, first, std::min(end, (first / plane + 1) * plane), scale,
                    mean[plane == total ? 0 : static_cast<int>(first / plane % dense.size[1])]);
      }
      converted.at(part) = true;
      send_converted();
    }
  };
  // A dozen threads saturate the memory.
  const int threads = std::min({static_cast<int>(parts), cv::getNumThreads(), 12});
  if (threads <= 1) {
    work({});
  } else {
    cv::parallel_for_({0, threads}, work, threads);
  }
  if (send && sent < parts) send(start_of(sent), total - start_of(sent));
}

/// OpenCV 4 turns every input into floats. OpenCV 5 keeps the declared type, or else the blob's own.
int depth_in_net(const NetInput& input, const cv::Mat& blob, double scale, const cv::Scalar& mean) {
  if (input.declared_depth >= 0) return input.declared_depth;
  return DNNCUDA_OPENCV < 500 || scale != 1 || mean != cv::Scalar() ? CV_32F : blob.depth();
}

}  // namespace

void StagedInputs::set(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale,
                       const cv::Scalar& mean, const ReadyPlan* likely) {
  const cv::Mat mat = blob.getMat();
  const std::size_t index = input_index(net, name);
  staged_.resize(std::max(staged_.size(), index + 1));
  StagedInput& staged = staged_[index];
  const bool is_empty_tensor = mat.empty() && mat.dims > 0 && has_graph(net);
  if (!is_empty_tensor) check_blob(mat, mean);
  if (is_empty_tensor || depth_in_net(net_input(net, index), mat, scale, mean) != CV_32F) {
    originals().set_input(&net, mat, name, scale, mean);  // Only OpenCV's copy is sure to be exact.
    staged = {};
    return;
  }
  const cv::dnn::MatShape shape = shape_of(mat);
  if (!staged.floats.empty() && staged.depth == CV_32F && staged.given_shape == shape) {
    // A request in flight may still be reading the last one.
    if (CV_XADD(&staged.floats.u->refcount, 0) > 1) staged.floats = pool_.take(shape_of(staged.floats));
    const bool fits = likely != nullptr && index < likely->key.inputs.size() &&
                      likely->key.inputs[index].shape == shape_of(staged.floats);
    const Sender send = [&](std::size_t first, std::size_t count) {
      likely->executor->send_ahead(index, staged.floats.ptr<float>(), first, count);
    };
    staged.is_ahead = true;
    staged.stamp = 0;
    convert(mat, staged.floats, scale, mean, fits ? send : Sender());
    if (fits) staged.stamp = likely->stamp;
    return;
  }
  check_size(to_dims(shape));
  cv::Mat floats = pool_.take(shape);
  convert(mat, floats, scale, mean);
  originals().set_input(&net, floats, name, 1, {});
  // OpenCV's copy may have another rank.
  staged = {floats.reshape(1, shape_of(net_input(net, index).data)), CV_32F, shape, false};
}

std::vector<StagedInput> StagedInputs::all(const cv::dnn::Net& net, std::size_t count) {
  staged_.resize(std::max(staged_.size(), count));
  for (std::size_t i = 0; i < count; ++i) {
    if (!staged_[i].floats.empty()) continue;
    const NetInput input = net_input(net, i);
    const std::string name = "input " + (input.name.empty() ? std::to_string(i) : "\"" + input.name + "\"");
    if (input.data.empty() && input.data.dims > 0 && has_graph(net)) throw NeedsCpu(name + " is empty");
    if (input.data.empty()) CV_Error(cv::Error::StsBadArg, name + " has not been set: call setInput before forward");
    check_blob(input.data, input.mean);
    check_size(to_dims(shape_of(input.data)));
    const int depth = depth_in_net(input, input.data, input.scale, input.mean);
    if (depth != CV_32F && !fits_floats(input.data)) throw NeedsCpu(name + " holds doubles, or integers beyond 2^24");
    cv::Mat floats = pool_.take(shape_of(input.data));
    convert(input.data, floats, input.scale, input.mean);
    staged_[i] = {floats, depth, shape_of(floats), false};
  }
  return {staged_.begin(), staged_.begin() + static_cast<std::ptrdiff_t>(count)};
}

void StagedInputs::note_sent(std::size_t count, std::uint64_t stamp) {
  for (std::size_t i = 0; i < count; ++i) staged_.at(i).stamp = stamp;
}

void StagedInputs::check_size(const csl::Dims& shape) const {
  const double bytes = static_cast<double>(csl::element_count(shape)) * sizeof(float);
  if (bytes <= static_cast<double>(gpu_bytes_)) return;
  CV_Error(cv::Error::StsNoMem, cv::format("an input of %s needs %.0f bytes, and the GPU has %zu in all",
                                           csl::to_string(shape).c_str(), bytes, gpu_bytes_));
}

void StagedInputs::hand_back(cv::dnn::Net& net) {
  for (std::size_t i = 0; i < staged_.size(); ++i) {
    if (staged_[i].is_ahead) originals().set_input(&net, staged_[i].floats, net_input(net, i).name, 1, {});
  }
  staged_.clear();
}

}  // namespace dnncuda::dnn
