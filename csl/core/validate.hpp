// The argument checks that all operations share. They run before anything is launched.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dnncuda/csl/operands.hpp"

namespace dnncuda::csl {

using detail::AnyTensor;

struct Argument {
  const char* name;
  const AnyTensor* tensor;  ///< Null for an optional one that was left out.
};

enum class Overlap : std::uint8_t { None, Exact, Partial };

/// Views that interleave, such as two channel slices of one NHWC buffer, are recognized as disjoint.
/// What cannot be shown to be disjoint counts as partial.
Overlap overlap_of(const AnyTensor& a, const AnyTensor& b);

/// Checks shapes, null and misaligned pointers, and overlap. Needs no GPU. Returns whether there is any element.
bool check_operands(const std::string& call, const std::vector<Argument>& inputs, const std::vector<Argument>& outputs);

/// The device that holds an address, or nothing for host memory.
using Locator = std::function<std::optional<int>(const void*)>;

void check_locations(const std::string& call, const std::vector<Argument>& arguments, int device,
                     const Locator& locate);
/// Checks that all tensors lie on the current device.
void check_locations(const std::string& call, const std::vector<Argument>& arguments);

/// Checks that the workspace is large enough, aligned, on the device, and apart from the tensors.
void check_workspace(const std::string& call, Workspace workspace, std::size_t needed,
                     const std::vector<Argument>& arguments);

inline Capabilities capabilities_for(const Context& context) {
  return context.capabilities ? *context.capabilities : capabilities_of(current_device());
}

}  // namespace dnncuda::csl
