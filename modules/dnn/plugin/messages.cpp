#include "modules/dnn/plugin/messages.hpp"

#include <cstdlib>
#include <iostream>
#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <string_view>

namespace dnncuda::dnn {
namespace {

bool gpu_is_required() {
  const char* value = std::getenv("DNNCUDA_REQUIRE_GPU");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

void FallbackNotices::report(const std::string& what, const std::string& why) {
  if (gpu_is_required()) {
    CV_Error(cv::Error::GpuNotSupported, "DNNCUDA_REQUIRE_GPU is set, but " + what + " would run on the CPU: " + why);
  }
  if (told_.insert(what + why).second && cv::utils::logging::getLogLevel() >= cv::utils::logging::LOG_LEVEL_WARNING) {
    std::cerr << "dnncuda: " + what + " runs on the CPU: " + why + "\n";
  }
}

}  // namespace dnncuda::dnn
