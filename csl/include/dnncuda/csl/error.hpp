// The one exception family of CSL. A message names the call, the cause and, where there are any, the shapes.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace dnncuda::csl {

enum class ErrorKind : std::uint8_t { BadParam, NotSupported, AllocFailed, ExecutionFailed, Unknown };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, int raw_status)
      : std::runtime_error(message), kind_(kind), raw_status_(raw_status) {}

  ErrorKind kind() const noexcept { return kind_; }
  /// The status that CUDA, cuDNN or cuBLAS returned, or 0 if CSL itself refused the call.
  int raw_status() const noexcept { return raw_status_; }

 private:
  ErrorKind kind_;
  int raw_status_;
};

template <ErrorKind Kind>
class ErrorOfKind : public Error {
 public:
  explicit ErrorOfKind(const std::string& message, int raw_status = 0) : Error(Kind, message, raw_status) {}
};

using BadParamError = ErrorOfKind<ErrorKind::BadParam>;
using NotSupportedError = ErrorOfKind<ErrorKind::NotSupported>;
using AllocFailedError = ErrorOfKind<ErrorKind::AllocFailed>;
using ExecutionFailedError = ErrorOfKind<ErrorKind::ExecutionFailed>;
using UnknownError = ErrorOfKind<ErrorKind::Unknown>;

}  // namespace dnncuda::csl
