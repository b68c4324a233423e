#include "modules/dnn/plugin/inputs.hpp"

#include <algorithm>
#include <string>

#include "modules/dnn/mats.hpp"
#include "modules/dnn/plugin/originals.hpp"
#include "modules/dnn/private_abi.hpp"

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

}  // namespace

void StagedInputs::set(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale,
                       const cv::Scalar& mean) {
  const cv::Mat mat = blob.getMat();
  check_blob(mat, mean);
  const int index = name.empty() ? 0 : net.getLayer(0)->outputNameToIndex(name);
  if (index < 0) CV_Error(cv::Error::StsObjectNotFound, "the Net has no input named \"" + name + "\"");
  if (static_cast<std::size_t>(index) < staged_.size() && staged_[index].size == mat.size) {
    stage(index, mat, scale, mean);
    return;
  }
  originals().set_input(&net, mat, name, scale, mean);
  if (static_cast<std::size_t>(index) < staged_.size()) staged_[index].release();
  stage(index, input_record(net).data.at(index), scale, mean);  // OpenCV's copy, since it may have another rank.
}

void StagedInputs::stage(std::size_t index, const cv::Mat& blob, double scale, const cv::Scalar& mean) {
  staged_.resize(std::max(staged_.size(), index + 1));
  cv::Mat& staged = staged_[index];
  if (staged.empty()) staged = pool_.take(shape_of(blob));
  const cv::Mat dense = blob.isContinuous() ? blob : blob.clone();
  const std::size_t total = dense.total();

  const bool by_plane = differs_by_channel(dense, mean);
  const std::size_t threads = std::clamp<std::size_t>(total / kElementsPerThread, 1, 8);
  const std::size_t runs = by_plane ? dense.total(0, 2) : threads;
  const auto convert = [&](const cv::Range& range) {
    for (int run = range.start; run < range.end; ++run) {
      convert_run(dense, staged, total * run / runs, total * (run + 1) / runs, scale,
                  mean[by_plane ? run % dense.size[1] : 0]);
    }
  };
  const cv::Range all_runs(0, static_cast<int>(runs));
  if (threads == 1) return convert(all_runs);
  cv::parallel_for_(all_runs, convert, static_cast<double>(threads));
}

std::vector<cv::Mat> StagedInputs::all(const cv::dnn::Net& net, std::size_t count) {
  staged_.resize(std::max(staged_.size(), count));
  for (std::size_t i = 0; i < count; ++i) {
    if (!staged_[i].empty()) continue;
    const InputRecord& record = input_record(net);
    if (i >= record.data.size() || record.data[i].empty()) {
      const std::string name = i < record.names.size() ? "\"" + record.names[i] + "\"" : std::to_string(i);
      CV_Error(cv::Error::StsBadArg, "input " + name + " has not been set: call setInput before forward");
    }
    check_blob(record.data[i], record.means[i]);
    stage(i, record.data[i], record.scales[i], record.means[i]);
  }
  return {staged_.begin(), staged_.begin() + static_cast<std::ptrdiff_t>(count)};
}

void StagedInputs::hand_back(cv::dnn::Net& net) {
  for (std::size_t i = 0; i < staged_.size(); ++i) {
    if (staged_[i].empty()) continue;
    originals().set_input(&net, staged_[i], i == 0 ? "" : input_record(net).names.at(i), 1, {});
  }
  staged_.clear();
}

}  // namespace dnncuda::dnn
