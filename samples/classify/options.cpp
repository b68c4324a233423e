#include "samples/classify/options.hpp"

#include <getopt.h>

#include <array>
#include <cstdlib>

#include "samples/arguments.hpp"

namespace dnncuda::classify {

const char* const kUsage = R"(usage: classify [OPTION...] [IMAGE or FOLDER...]

Prints the five most likely labels of each photo. Folders are searched with their subfolders.
  --fp16          use DNN_TARGET_CUDA_FP16 instead of DNN_TARGET_CUDA
  --batch N       photos in one forward (32)
  --model FILE    your own classifier, in any format that OpenCV reads; --config FILE if it has two files
  --labels FILE   its class names, one to a line
  --size N|WxH    its input size (224); a photo is scaled to cover it and cropped at the centre
  --mean R,G,B    subtracted from the pixels, which run from 0 to 255 (123.675,116.28,103.53)
  --scale R,G,B   multiplies them after that (0.01712,0.01751,0.01743); one number serves all channels
  --bgr           the model takes blue first; --mean and --scale are then in that order too
Exits with 1 if a photo was skipped, and 2 on any other error.
)";

namespace {

using samples::BadInput;
using samples::parse_numbers;
using samples::parse_sizes;

cv::Scalar parse_channels(const std::string& option, const std::string& text) {
  const std::vector<double> numbers = parse_numbers<double>(option, text, ',', "0.5 or 0.4,0.5,0.6");
  if (numbers.size() == 1) return cv::Scalar::all(numbers[0]);
  if (numbers.size() != 3) throw BadInput(option + " is \"" + text + "\", but takes one number or three");
  return {numbers[0], numbers[1], numbers[2]};
}

std::filesystem::path model_cache() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  const std::filesystem::path cache = variable("XDG_CACHE_HOME");
  return (cache.empty() ? variable("HOME") / ".cache" : cache) / "dnncuda" / "classifier";
}

void fill_in_defaults(Options& options) {
  const std::filesystem::path cache = model_cache();
  if (options.model.empty()) {
    options.model = cache / "resnet18.onnx";
    if (!std::filesystem::exists(options.model)) throw BadInput("give --model, or get one with ./run classify");
    if (options.labels.empty()) options.labels = cache / "labels.txt";
  }
  if (options.paths.empty() && std::filesystem::exists(cache / "cat.png")) options.paths.push_back(cache / "cat.png");
  if (options.paths.empty()) throw BadInput("name a photo or a folder");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  const std::array<option, 11> known{{{"model", required_argument, nullptr, 'm'},
                                      {"config", required_argument, nullptr, 'c'},
                                      {"labels", required_argument, nullptr, 'l'},
                                      {"size", required_argument, nullptr, 'z'},
                                      {"mean", required_argument, nullptr, 'e'},
                                      {"scale", required_argument, nullptr, 's'},
                                      {"batch", required_argument, nullptr, 'b'},
                                      {"bgr", no_argument, nullptr, 'g'},
                                      {"fp16", no_argument, nullptr, 'f'},
                                      {"help", no_argument, nullptr, 'h'},
                                      {}}};
  Options options;
  for (int code = 0; (code = getopt_long(argc, argv, "h", known.data(), nullptr)) != -1;) {
    switch (code) {
      case 'm':
        options.model = optarg;
        break;
      case 'c':
        options.config = optarg;
        break;
      case 'l':
        options.labels = optarg;
        break;
      case 'z':
        options.size = samples::parse_image_size(optarg, "224 or 320x240");
        break;
      case 'e':
        options.mean = parse_channels("--mean", optarg);
        break;
      case 's':
        options.scale = parse_channels("--scale", optarg);
        break;
      case 'b':
        options.batch = parse_sizes("--batch", optarg, 1, "32")[0];
        break;
      case 'g':
        options.bgr = true;
        break;
      case 'f':
        options.half = true;
        break;
      case 'h':
        options.help = true;
        return options;
      default:
        throw BadInput("see classify --help");
    }
  }
  options.paths.assign(argv + optind, argv + argc);
  fill_in_defaults(options);
  return options;
}

}  // namespace dnncuda::classify
