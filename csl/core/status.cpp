#include "csl/core/status.hpp"

#include <string>

#include "dnncuda/csl/error.hpp"

namespace dnncuda::csl {
namespace {

[[noreturn]] void raise(ErrorKind kind, std::string_view call, const char* cause, int status) {
  const std::string message = std::string(call) + ": " + cause + " (status " + std::to_string(status) + ")";
  switch (kind) {
    case ErrorKind::BadParam:
      throw BadParamError(message, status);
    case ErrorKind::NotSupported:
      throw NotSupportedError(message, status);
    case ErrorKind::AllocFailed:
      throw AllocFailedError(message, status);
    case ErrorKind::ExecutionFailed:
      throw ExecutionFailedError(message, status);
    case ErrorKind::Unknown:
      break;
  }
  throw UnknownError(message, status);
}

ErrorKind kind_of(cudaError_t status) {
  switch (status) {
    case cudaErrorInvalidValue:
    case cudaErrorInvalidDevice:
    case cudaErrorInvalidResourceHandle:
      return ErrorKind::BadParam;
    case cudaErrorNotSupported:
    case cudaErrorNoDevice:
    case cudaErrorStubLibrary:
    case cudaErrorInsufficientDriver:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return ErrorKind::NotSupported;
    case cudaErrorMemoryAllocation:
      return ErrorKind::AllocFailed;
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorLaunchOutOfResources:
    case cudaErrorInvalidConfiguration:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
      return ErrorKind::ExecutionFailed;
    default:
      return ErrorKind::Unknown;
  }
}

ErrorKind kind_of(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return ErrorKind::AllocFailed;
  }
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_BAD_PARAM:
      return ErrorKind::BadParam;
    case CUDNN_STATUS_NOT_SUPPORTED:
      return ErrorKind::NotSupported;
    case CUDNN_STATUS_EXECUTION_FAILED:
      return ErrorKind::ExecutionFailed;
    default:
      return ErrorKind::Unknown;
  }
}

ErrorKind kind_of(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_INVALID_VALUE:
      return ErrorKind::BadParam;
    case CUBLAS_STATUS_ARCH_MISMATCH:
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return ErrorKind::NotSupported;
    case CUBLAS_STATUS_ALLOC_FAILED:
      return ErrorKind::AllocFailed;
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return ErrorKind::ExecutionFailed;
    default:
      return ErrorKind::Unknown;
  }
}

}  // namespace

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Reported here, so it must not surface again in the caller's next check.
  raise(kind_of(status), call, cudaGetErrorString(status), status);
}

void check(cudnnStatus_t status, std::string_view call) {
  if (status != CUDNN_STATUS_SUCCESS) raise(kind_of(status), call, cudnnGetErrorString(status), status);
}

void check(cublasStatus_t status, std::string_view call) {
  if (status != CUBLAS_STATUS_SUCCESS) raise(kind_of(status), call, cublasLtGetStatusString(status), status);
}

}  // namespace dnncuda::csl
