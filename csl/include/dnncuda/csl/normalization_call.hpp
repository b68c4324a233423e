// What LRN and divisive normalization share: one description of a call. Not for direct use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "dnncuda/csl/lrn_descriptor.hpp"
#include "dnncuda/csl/operands.hpp"

namespace dnncuda::csl::detail {

enum class Across : std::uint8_t { Channels, Space };

struct NormalizationCall {
  Across across;
  LrnDescriptor lrn;
  AnyTensor x;
  AnyTensor out;  ///< y, or dx if there is a dy.
  std::optional<AnyTensor> means = {};
  std::optional<AnyTensor> dy = {};
  std::optional<AnyTensor> dmeans = {};
};

template <class TX, Role R, class T>
void set_operand(NormalizationCall& call, const Operand<R, T>& operand) {
  static_assert(R != Role::X, "x is given once, first");
  check_element_types<std::conditional_t<R == Role::Means || R == Role::Dy, std::remove_const_t<T>, T>, TX>();
  if constexpr (R == Role::Y || R == Role::Dx) call.out = operand.erased();
  if constexpr (R == Role::Means) call.means = operand.erased();
  if constexpr (R == Role::Dy) call.dy = operand.erased();
  if constexpr (R == Role::DMeans) call.dmeans = operand.erased();
}

template <class TX, class... Rest>
NormalizationCall normalization_call(Across across, const LrnDescriptor& lrn, const X<TX>& x, const Rest&... rest) {
  NormalizationCall call{across, lrn, x.erased(), x.erased()};
  (set_operand<TX>(call, rest), ...);
  return call;
}

void normalize(const Context& context, const NormalizationCall& call, Blend blend);
std::size_t workspace_bytes(const Context& context, const NormalizationCall& call);

}  // namespace dnncuda::csl::detail
