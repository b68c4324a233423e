#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <sstream>

#include "dnncuda/csl/error.hpp"
#include "dnncuda/csl/named.hpp"

namespace dnncuda::csl {

using LrnWindow = detail::Named<struct LrnWindowTag, int>;  ///< n, at least 1.
using LrnAlpha = detail::Named<struct LrnAlphaTag>;         ///< a, at least 0.
using LrnBeta = detail::Named<struct LrnBetaTag>;           ///< b, any finite exponent.
using LrnK = detail::Named<struct LrnKTag>;                 ///< k, above 0.

/// The parameters of LRN and of divisive normalization. A plain value, valid from construction on.
/// The window of element i runs from i - (n - 1) / 2 to i + n / 2, so an even one has its extra element ahead.
class LrnDescriptor {
 public:
  /// cuDNN's defaults: n = 5, a = 1e-4, b = 0.75, k = 2.
  LrnDescriptor() = default;
  LrnDescriptor(LrnWindow window, LrnAlpha alpha, LrnBeta beta, LrnK k) { set(window, alpha, beta, k); }

  /// Changes nothing if it refuses a value.
  void set(LrnWindow window, LrnAlpha alpha, LrnBeta beta, LrnK k) {
    using Float = std::numeric_limits<float>;
    require(window.value >= 1, "window", window.value, "at least 1");
    require(alpha.value >= 0 && alpha.value <= Float::max(), "alpha", alpha.value, "finite and at least 0");
    require(std::abs(beta.value) <= Float::max(), "the exponent beta", beta.value, "finite");
    require(k.value >= Float::min() && k.value <= Float::max(), "k", k.value, "finite and above 0");
    window_ = window.value;
    alpha_ = alpha.value;
    beta_ = beta.value;
    k_ = k.value;
  }

  int window() const noexcept { return window_; }
  double alpha() const noexcept { return alpha_; }
  double beta() const noexcept { return beta_; }
  double k() const noexcept { return k_; }

 private:
  static void require(bool holds, const char* name, double value, const char* rule) {
    if (holds) return;
    std::ostringstream message;
    message << "LrnDescriptor: " << name << " is " << value << ", but must be " << rule;
    throw BadParamError(message.str());
  }

  int window_ = 5;
  double alpha_ = 1e-4;
  double beta_ = 0.75;
  double k_ = 2;
};

}  // namespace dnncuda::csl
