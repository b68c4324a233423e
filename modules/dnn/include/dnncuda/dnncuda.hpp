// A program needs nothing from this header to run on the GPU: linking or preloading libdnncuda.so is enough.
#pragma once

#include <opencv2/dnn.hpp>
#include <string>

namespace dnncuda {

/// Where the Net's last forward ran: the GPU's name, followed by " and CPU" if some layers fell back, or "CPU".
std::string last_device(const cv::dnn::Net& net);

}  // namespace dnncuda
