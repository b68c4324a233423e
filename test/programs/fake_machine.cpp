// Preloaded, it makes the machine seem to have the driver and GPU that FAKE_* variables give.
#include <cuda_runtime_api.h>

#include <cstdlib>

namespace {

int setting(const char* variable, int otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : otherwise;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's and OpenCV's names.
extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  *version = setting("FAKE_DRIVER", CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = setting("FAKE_GPUS", 1);
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  const int capability = setting("FAKE_GPU", 90);
  *value = which == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* /*kernel*/) {
  return cudaErrorNoKernelImageForDevice;
}

// It stands in for libcuda.so.1 as well.
int cuDeviceGet() { return 0; }
int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxPushCurrent_v2() { return 0; }

}  // extern "C"

namespace cv {
int getVersionMinor() { return setting("FAKE_OPENCV_MINOR", DNNCUDA_OPENCV_MINOR); }
}  // namespace cv
// NOLINTEND(readability-identifier-naming)
