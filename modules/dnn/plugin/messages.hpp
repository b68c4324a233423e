#pragma once

#include <exception>
#include <opencv2/core.hpp>
#include <set>
#include <string>

namespace dnncuda::dnn {

/// Tells the user of one Net that work goes to the CPU.
class FallbackNotices {
 public:
  /// Prints "dnncuda: `what` runs on the CPU: `why`" the first time. Under DNNCUDA_REQUIRE_GPU=1 it throws, every time.
  void report(const std::string& what, const std::string& why);

 private:
  std::set<std::string> told_;
};

/// A program that uses OpenCV catches cv::Exception.
cv::Exception as_opencv_error(const std::exception_ptr& error);

}  // namespace dnncuda::dnn
