#include "modules/dnn/plugin/inputs.hpp"

#include <algorithm>
#include <string>

#include "modules/dnn/graph_engine.hpp"
#include "modules/dnn/mats.hpp"
#include "modules/dnn/net_inputs.hpp"
#include "modules/dnn/plugin/originals.hpp"

namespace dnncuda::dnn {
namespace {

/// Below this, waking other threads takes longer than the copy.
constexpr std::size_t kElementsPerThread = 1 << 19;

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

/// Fills `floats`, which has the blob's size.
void convert(const cv::Mat& blob, cv::Mat& floats, double scale, const cv::Scalar& mean) {
  const cv::Mat dense = blob.isContinuous() ? blob : blob.clone();
  const std::size_t total = dense.total();
  const bool by_plane = differs_by_channel(dense, mean);
  const std::size_t threads = std::clamp<std::size_t>(total / kElementsPerThread, 1, 8);
  const std::size_t runs = by_plane ? dense.total(0, 2) : threads;
  const auto convert_runs = [&](const cv::Range& range) {
    for (int run = range.start; run < range.end; ++run) {
      convert_run(dense, floats, total * run / runs, total * (run + 1) / runs, scale,
                  mean[by_plane ? run % dense.size[1] : 0]);
    }
  };
  const cv::Range all_runs(0, static_cast<int>(runs));
  if (threads == 1) return convert_runs(all_runs);
  cv::parallel_for_(all_runs, convert_runs, static_cast<double>(threads));
}

/// OpenCV 4 turns every input into floats. OpenCV 5 keeps the declared type, or else the blob's own.
int depth_in_net(const NetInput& input, const cv::Mat& blob, double scale, const cv::Scalar& mean) {
  if (input.declared_depth >= 0) return input.declared_depth;
  return DNNCUDA_OPENCV < 500 || scale != 1 || mean != cv::Scalar() ? CV_32F : blob.depth();
}

}  // namespace

void StagedInputs::set(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale,
                       const cv::Scalar& mean) {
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
    convert(mat, staged.floats, scale, mean);
    staged.is_ahead = true;
    return;
  }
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
    const int depth = depth_in_net(input, input.data, input.scale, input.mean);
    if (depth != CV_32F && !fits_floats(input.data)) throw NeedsCpu(name + " holds doubles, or integers beyond 2^24");
    cv::Mat floats = pool_.take(shape_of(input.data));
    convert(input.data, floats, input.scale, input.mean);
    staged_[i] = {floats, depth, shape_of(floats), false};
  }
  return {staged_.begin(), staged_.begin() + static_cast<std::ptrdiff_t>(count)};
}

void StagedInputs::hand_back(cv::dnn::Net& net) {
  for (std::size_t i = 0; i < staged_.size(); ++i) {
    if (staged_[i].is_ahead) originals().set_input(&net, staged_[i].floats, net_input(net, i).name, 1, {});
  }
  staged_.clear();
}

}  // namespace dnncuda::dnn
