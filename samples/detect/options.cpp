#include "samples/detect/options.hpp"

#include <getopt.h>

#include <array>

#include "samples/arguments.hpp"
#include "samples/model_shapes.hpp"

namespace dnncuda::detect {

const char* const kUsage = R"(usage: detect --model FILE [OPTION...] IMAGE or FOLDER...

Lists the objects in each photo, and writes it with labelled boxes as NAME.detected.jpg or NAME.detected.png.
Folders are searched with their subfolders, leaving out such results. No photo that is read is ever overwritten.
  --model FILE    a YOLOv8-style .onnx, with one output of 1 x (4 + classes) x boxes; or Darknet .weights
  --config FILE   the .cfg that goes with Darknet weights
  --labels FILE   the class names, one to a line (COCO's, if the model has 80 classes)
  --size N|WxH    the input size (the model's own, or 640); photos are stretched for Darknet, and padded for ONNX
  --score X       the least score of a box (0.25); Darknet models drop those under their own thresh, as a rule 0.2
  --overlap X     the most intersection over union with a better box of the same class (0.45)
  --out FOLDER    where the results go (detections)
  --fp16          use DNN_TARGET_CUDA_FP16 instead of DNN_TARGET_CUDA
Exits with 1 if a photo was skipped, and 2 on any other error.
)";

namespace {

using samples::BadInput;

float parse_share(const std::string& option, const std::string& text) {
  const std::vector<float> numbers = samples::parse_numbers<float>(option, text, ',', "0.5");
  if (numbers.size() != 1 || numbers[0] < 0 || numbers[0] > 1) {
    throw BadInput(option + " is \"" + text + "\", but must be a number from 0 to 1");
  }
  return numbers[0];
}

/// Empty unless the shape fixes both sides of an image.
cv::Size size_in(const std::vector<int>& shape) {
  return shape.size() == 4 ? cv::Size(shape[3], shape[2]) : cv::Size();
}

void settle_darknet(Options& options) {
  if (std::filesystem::path(options.config).extension() != ".cfg") {
    throw BadInput("Darknet weights need their .cfg as --config");
  }
  samples::require_file(options.config);
  options.family = Family::kDarknet;
  if (options.size.empty()) options.size = size_in(samples::darknet_input_shape(options.config));
  if (options.size.empty()) throw BadInput(options.config + " has no width and height; give --size");
}

void settle_onnx(Options& options) {
  if (!options.config.empty()) throw BadInput("an ONNX model takes no --config");
  samples::require_file(options.model);
  const cv::Size declared = size_in(samples::onnx_input_shape(options.model));
  if (options.size.empty()) options.size = declared.empty() ? cv::Size(640, 640) : declared;
  // The model holds the positions of its boxes for that size. OpenCV 5 would run another, to wrong results.
  if (!declared.empty() && options.size != declared) {
    throw BadInput(cv::format("%s takes only a size of %dx%d", options.model.c_str(), declared.width, declared.height));
  }
}

void settle_model(Options& options) {
  if (options.model.empty()) throw BadInput("give --model; see detect --help");
  const std::filesystem::path extension = std::filesystem::path(options.model).extension();
  if (extension == ".weights") return settle_darknet(options);
  if (extension == ".onnx") return settle_onnx(options);
  throw BadInput("--model is \"" + options.model + "\", but must end in .onnx or .weights");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  const std::array<option, 10> known{{{"model", required_argument, nullptr, 'm'},
                                      {"config", required_argument, nullptr, 'c'},
                                      {"labels", required_argument, nullptr, 'l'},
                                      {"size", required_argument, nullptr, 'z'},
                                      {"score", required_argument, nullptr, 's'},
                                      {"overlap", required_argument, nullptr, 'v'},
                                      {"out", required_argument, nullptr, 'o'},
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
        options.size = samples::parse_image_size(optarg, "640 or 640x480");
        break;
      case 's':
        options.least_score = parse_share("--score", optarg);
        break;
      case 'v':
        options.most_overlap = parse_share("--overlap", optarg);
        break;
      case 'o':
        options.out = optarg;
        break;
      case 'f':
        options.half = true;
        break;
      case 'h':
        options.help = true;
        return options;
      default:
        throw BadInput("see detect --help");
    }
  }
  options.paths.assign(argv + optind, argv + argc);
  settle_model(options);
  if (options.paths.empty()) throw BadInput("name a photo or a folder");
  return options;
}

}  // namespace dnncuda::detect
