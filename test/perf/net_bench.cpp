// Times and checks whole networks, each case in a process of its own, and prints CSV. docs/performance.md has the
// method.
#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <regex>
#include <set>

#include "modules/dnn/backend_loader.hpp"
#include "modules/dnn/import.hpp"
#include "modules/dnn/mats.hpp"
#include "samples/arguments.hpp"
#include "samples/check/declared_shapes.hpp"
#include "samples/check/judge.hpp"

namespace dnncuda::perf {
namespace {

namespace fs = std::filesystem;
using samples::BadInput;

constexpr const char* kUsage = R"(usage: net_bench FOLDER FIRST.ppm SECOND.ppm [PATTERN]
FOLDER holds NAME_bBATCH.onnx files. The two photos judge the results. PATTERN is a regular expression that keeps the
cases whose "model,batch,type" it is found in.)";

constexpr double kBudgetMilliseconds = 300;

cv::Mat read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  cv::Size size;
  int most = 0;
  if (!(file >> magic >> size.width >> size.height >> most) || magic != "P6" || most != 255 || size.empty()) {
    throw BadInput(path + " is not a binary PPM file of 8 bits without comments");
  }
  cv::Mat photo(size, CV_8UC3);
  if (!file.ignore().read(photo.ptr<char>(), static_cast<std::streamsize>(photo.total() * 3))) {
    throw BadInput(path + " is cut short");
  }
  return photo;
}

/// The two photos in no regular order. `swapped` gives each place the other one.
cv::Mat mixed_batch(const std::array<cv::Mat, 2>& photos, const cv::dnn::MatShape& shape, int swapped) {
  cv::RNG random(5);
  std::vector<cv::Mat> batch(shape[0]);
  for (cv::Mat& photo : batch) photo = photos.at(random.uniform(0, 2) ^ swapped);
  return cv::dnn::blobFromImages(batch, 1 / (255 * 0.225), {shape[3], shape[2]}, cv::Scalar::all(255 * 0.45));
}

double used_mib() {
  std::size_t free = 0;
  std::size_t total = 0;
  if (cudaMemGetInfo(&free, &total) != cudaSuccess) throw std::runtime_error("there is no usable GPU");
  return static_cast<double>(total - free) / (1 << 20);
}

/// From float input on the GPU to float output on the GPU, launch and synchronization included.
double device_milliseconds(const cv::dnn::Net& net, const cv::Mat& input, csl::DataType type) {
  const dnn::CapturedNet captured(net);
  dnn::PlannedNet planned = check::plan_outputs(net, captured, {dnn::shape_of(input)}, type);
  check::Blobs outputs;
  std::vector<float*> targets;
  targets.reserve(planned.delivery.downloads.size());
  for (const dnn::Delivery::Download& download : planned.delivery.downloads) {
    targets.push_back(outputs.emplace_back(download.info.shape, CV_32F).ptr<float>());
  }
  const auto backend = dnn::open_backend();
  const auto executor = backend->make_executor(std::move(planned.plan));
  executor->run({input.ptr<float>()}, targets);
  const auto once = [&] {
    const auto start = std::chrono::steady_clock::now();
    executor->replay();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  return check::median_of(once, kBudgetMilliseconds);
}

/// Prints the case's row, and returns whether its error is within the bound.
bool measure(const std::string& name, const fs::path& model, bool half, const std::array<cv::Mat, 2>& photos) {
  setenv("DNNCUDA_REQUIRE_GPU", "1", 1);
  const double idle_mib = used_mib();  // Also makes the CUDA context, which first_ms leaves out.
  cv::dnn::Net cpu = samples::load_net(model, "");
  const cv::dnn::MatShape shape = check::declared_shapes(cpu, model, "").at(0);
  const check::Blobs first{mixed_batch(photos, shape, 0)};

  cv::dnn::Net net = samples::load_net(model, "");
  net.setPreferableBackend(cv::dnn::DNN_BACKEND_CUDA);
  net.setPreferableTarget(half ? cv::dnn::DNN_TARGET_CUDA_FP16 : cv::dnn::DNN_TARGET_CUDA);
  const double first_ms = check::forward_milliseconds(net, first);
  const double host_ms = check::median_of([&] { return check::forward_milliseconds(net, first); }, kBudgetMilliseconds);
  const double gpu_mib = used_mib() - idle_mib;
  const double device_ms = device_milliseconds(net, first[0], half ? csl::DataType::Half : csl::DataType::Float);
  const double error = check::network_error(net, cpu, first, {mixed_batch(photos, shape, 1)});
  std::printf("%s,%.3f,%.3f,%.0f,%.0f,%.1e\n", name.c_str(), device_ms, host_ms, first_ms, gpu_mib, error);
  return error <= (half ? check::kMostHalfError : check::kMostFloatError);
}

/// The parent has used neither CUDA nor OpenCV's threads, so it may fork.
bool in_own_process(const std::string& name, const std::function<bool()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    try {
      std::exit(work() ? 0 : 1);
    } catch (const std::exception& error) {
      std::cerr << "net_bench: " << name << ": " << error.what() << '\n';
      std::exit(2);
    }
  }
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > 1) std::printf("%s,,,,,\n", name.c_str());
  return status == 0;
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || arguments.size() > 4) throw BadInput(kUsage);
  const std::array<cv::Mat, 2> photos{read_ppm(arguments[1]), read_ppm(arguments[2])};
  const std::regex wanted(arguments.size() == 4 ? arguments[3] : "");
  std::puts("model,batch,type,device_ms,host_ms,first_ms,gpu_mib,error");
  bool all_right = true;
  for (const fs::path& model : std::set<fs::path>(fs::directory_iterator(arguments[0]), {})) {
    const std::string file = model.filename();
    std::smatch parts;
    if (!std::regex_match(file, parts, std::regex(R"((.+)_b(\d+)\.onnx)"))) continue;
    for (const bool half : {false, true}) {
      const std::string name = parts.format(half ? "$1,$2,float16" : "$1,$2,float32");
      if (!std::regex_search(name, wanted)) continue;
      all_right = in_own_process(name, [&] { return measure(name, model, half, photos); }) && all_right;
    }
  }
  return all_right ? 0 : 1;
}

}  // namespace
}  // namespace dnncuda::perf

int main(int argc, char** argv) {
  try {
    return dnncuda::perf::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "net_bench: " << error.what() << '\n';
    return 2;
  }
}
