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

inline std::string cause_of(const cv::Exception& error) {
  return error.err.substr(0, error.err.find_last_not_of("\n ") + 1);
}

inline cv::dnn::Net load_net(const std::string& model, const std::string& config) {
  for (const std::string& path : {model, config}) {
    if (!path.empty() && !std::filesystem::is_regular_file(path)) throw BadInput("there is no file " + path);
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
