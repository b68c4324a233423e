#pragma once

namespace dnncuda::csl::detail {

/// A number that converts to and from nothing implicitly.
template <class Tag, class Number = double>
struct Named {
  constexpr explicit Named(Number number) : value(number) {}
  Number value;
};

}  // namespace dnncuda::csl::detail
