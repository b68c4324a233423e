#include "samples/check/judge.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "modules/dnn/cpu_layer.hpp"
#include "modules/dnn/mats.hpp"

namespace dnncuda::check {
namespace {

struct Judged {
  std::vector<cv::String> names;
  /// For each of the first names, the softmax that follows it, or 0. Those softmaxes end the names.
  std::vector<int> softmaxes;
};

Judged judged_outputs(const cv::dnn::Net& net, const dnn::CapturedNet& captured) {
  Judged judged;
  std::vector<cv::String> finals;
  for (const cv::String& name : net.getUnconnectedOutLayersNames()) {
    int id = net.getLayerId(name);
    const auto layer = [&]() -> const dnn::CapturedLayer& { return captured.layers()[id]; };
    const auto follows_a_layer = [&] {
      return layer().inputs.size() == 1 && layer().inputs[0].layer > 0 && layer().inputs[0].output == 0;
    };
    while (layer().record->type == "Identity" && follows_a_layer()) id = layer().inputs[0].layer;
    const bool has_logits = cv::toLowerCase(layer().record->type) == "softmax" && follows_a_layer();
    judged.names.push_back(has_logits ? captured.layers()[layer().inputs[0].layer].record->name : name);
    judged.softmaxes.push_back(has_logits ? id : 0);
    if (has_logits) finals.push_back(name);
  }
  judged.names.insert(judged.names.end(), finals.begin(), finals.end());
  return judged;
}

Blobs run(cv::dnn::Net& net, const Blobs& inputs, const std::vector<cv::String>& names) {
  set_inputs(net, inputs);
  Blobs outputs;
  net.forward(outputs, names);
  for (cv::Mat& output : outputs) output = output.clone();
  return outputs;
}

/// Where the CPU's result is not finite, as when its log-softmax underflows, there is nothing to compare.
double distance(const float* a, const float* cpu, std::size_t count) {
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (std::isfinite(cpu[i])) sum += std::pow(static_cast<double>(a[i]) - cpu[i], 2);
  }
  return std::sqrt(sum);
}

double norm_of(const float* cpu, std::size_t count) { return distance(std::vector<float>(count).data(), cpu, count); }

double ratio(double error, double scale) {
  if (error == 0) return 0;
  return std::isnan(error) ? HUGE_VAL : error / scale;
}

double output_error(const cv::Mat& gpu, const cv::Mat& cpu, const cv::Mat& other, int batch) {
  if (gpu.size != cpu.size) return HUGE_VAL;
  const int images = cpu.size[0] == batch ? batch : 1;
  const std::size_t count = cpu.total() / images;
  double worst = 0;
  for (int image = 0; image < images; ++image) {
    const float* own = cpu.ptr<float>() + image * count;
    double scale = other.size == cpu.size ? distance(other.ptr<float>() + image * count, own, count) : 0;
    if (!std::isfinite(scale) || scale == 0) scale = norm_of(own, count);  // It does not react to the input.
    worst = std::max(worst, ratio(distance(gpu.ptr<float>() + image * count, own, count), scale));
  }
  return worst;
}

/// The final softmax is held against the CPU's softmax of the GPU's own logits.
double softmax_error(const dnn::CapturedLayer& softmax, cv::Mat logits, const cv::Mat& result) {
  const dnn::Shapes shape{dnn::shape_of(logits)};
  cv::Mat expected(shape[0], CV_32F);
  dnn::CpuLayer(softmax, shape, shape).run({logits.ptr<float>()}, {expected.ptr<float>()});
  return output_error(result, expected, {}, 1);
}

}  // namespace

double network_error(cv::dnn::Net& gpu, cv::dnn::Net& cpu, const Blobs& first, const Blobs& second) {
  const dnn::CapturedNet captured(cpu);
  const Judged judged = judged_outputs(cpu, captured);
  const std::array<Blobs, 2> expected{run(cpu, first, judged.names), run(cpu, second, judged.names)};
  double worst = 0;
  for (const int turn : {0, 1}) {
    const Blobs actual = run(gpu, turn == 0 ? first : second, judged.names);
    std::size_t next_final = judged.softmaxes.size();
    for (std::size_t i = 0; i < judged.softmaxes.size(); ++i) {
      worst = std::max(worst, output_error(actual[i], expected[turn][i], expected[1 - turn][i], first[0].size[0]));
      if (judged.softmaxes[i] == 0) continue;
      worst = std::max(worst, softmax_error(captured.layers()[judged.softmaxes[i]], actual[i], actual[next_final++]));
    }
  }
  return worst;
}

cv::Mat synthetic_blob(const cv::dnn::MatShape& shape, int seed) {
  cv::RNG random(0x9e3779b97f4a7c15ULL * static_cast<unsigned>(seed + 1));
  cv::Mat blob(shape, CV_32F);
  const int width = shape.back();
  const int height = shape.size() > 2 ? *(shape.end() - 2) : 1;
  auto* value = blob.ptr<float>();
  for (std::size_t plane = 0; plane < blob.total() / width / height; ++plane) {
    const double level = random.uniform(-0.8, 0.8);
    const double across = random.uniform(2., 20.) / width;
    const double down = random.uniform(2., 20.) / height;
    const double grain = seed % 2 == 0 ? 0.1 : 0.6;
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        *value++ =
            static_cast<float>(level + std::sin(across * x + level) * std::cos(down * y) + random.gaussian(grain));
      }
    }
  }
  return blob;
}

void set_inputs(cv::dnn::Net& net, const Blobs& blobs) {
  dnn::check_private_abi();
  for (std::size_t i = 0; i < blobs.size(); ++i)
    net.setInput(blobs[i], i == 0 ? "" : dnn::input_record(net).names.at(i));
}

double forward_milliseconds(cv::dnn::Net& net, const Blobs& blobs) {
  const auto start = std::chrono::steady_clock::now();
  set_inputs(net, blobs);
  Blobs outputs;
  net.forward(outputs, net.getUnconnectedOutLayersNames());
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median_of(const std::function<double()>& milliseconds, double budget) {
  std::vector<double> times;
  while (times.size() < 3 || (times.size() < 100 && budget > 0)) budget -= times.emplace_back(milliseconds());
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace dnncuda::check
