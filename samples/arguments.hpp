// What the command-line programs share.
#pragma once

#include <filesystem>
#include <locale>
#include <opencv2/dnn.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace dnncuda::samples {

/// The user's mistake. A program prints it and exits with 2.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Numbers with a separator between them, such as 1x3x224x224. `example` shows the form in the error.
template <class Number>
std::vector<Number> parse_numbers(const std::string& option, const std::string& text, char separator,
                                  const std::string& example) {
  std::vector<Number> numbers;
  std::istringstream parts(text + separator);
  bool valid = true;
  for (std::string part; valid && std::getline(parts, part, separator);) {
    std::istringstream in(part);
    in.imbue(std::locale::classic());
    valid = in >> numbers.emplace_back() && (in >> std::ws).eof();
  }
  if (!valid) throw BadInput(option + " is \"" + text + "\", but must look like " + example);
  return numbers;
}

/// Up to `most` sizes with an x between them.
inline std::vector<int> parse_sizes(const std::string& option, const std::string& text, std::size_t most,
                                    const std::string& example) {
  std::vector<int> sizes = parse_numbers<int>(option, text, 'x', example);
  const auto in_range = [](int size) { return size >= 1 && size <= 16384; };
  if (sizes.size() > most || !in_range(sizes.front()) || !in_range(sizes.back())) {
    throw BadInput(option + " is \"" + text + "\", but must look like " + example + ", from 1 to 16384");
  }
  return sizes;
}

/// The value of --size: one side of a square, or width x height.
inline cv::Size parse_image_size(const std::string& text, const std::string& example) {
  const std::vector<int> sides = parse_sizes("--size", text, 2, example);
  return {sides.front(), sides.back()};
}

inline std::string cause_of(const cv::Exception& error) {
  return error.err.substr(0, error.err.find_last_not_of("\n ") + 1);
}

inline void require_file(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) throw BadInput("there is no file " + path);
}

inline cv::dnn::Net load_net(const std::string& model, const std::string& config) {
  for (const std::string& path : {model, config}) {
    if (!path.empty()) require_file(path);
  }
  try {
    cv::dnn::Net net = cv::dnn::readNet(model, config);
    if (net.empty()) throw BadInput(model + " has no layers");
    return net;
  } catch (const cv::Exception& error) {
    throw BadInput("OpenCV " CV_VERSION " cannot load " + model + ": " + cause_of(error));
  }
}

}  // namespace dnncuda::samples
