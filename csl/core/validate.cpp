#include "csl/core/validate.hpp"

#include <algorithm>
#include <utility>

#include "csl/core/status.hpp"

namespace dnncuda::csl {
namespace {

std::string describe(const Argument& argument) {
  return std::string(argument.name) + " (" + to_string(argument.tensor->shape()) + ", strides " +
         to_string(argument.tensor->strides()) + ")";
}

std::vector<Argument> given(std::vector<Argument> arguments) {
  const auto absent = [](const Argument& argument) { return argument.tensor == nullptr; };
  arguments.erase(std::remove_if(arguments.begin(), arguments.end(), absent), arguments.end());
  return arguments;
}

std::int64_t address_of(const AnyTensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data); }

/// The bytes that a tensor covers once whole multiples of `period` are taken out of its strides.
std::int64_t bytes_within_period(const AnyTensor& tensor, std::int64_t period) {
  const int element = size_of(tensor.type);
  std::int64_t bytes = element;
  for (int axis = 0; axis < tensor.descriptor.rank(); ++axis) {
    bytes += (tensor.shape()[axis] - 1) * (tensor.strides()[axis] * element % period);
  }
  return bytes;
}

bool writes_an_element_twice(const TensorDescriptor& tensor) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1) axes.emplace_back(tensor.strides()[axis], tensor.shape()[axis]);
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t covered = 1;
  for (const auto& [stride, size] : axes) {
    if (stride < covered) return true;
    covered += (size - 1) * stride;
  }
  return false;
}

}  // namespace

Overlap overlap_of(const AnyTensor& a, const AnyTensor& b) {
  const std::int64_t distance = address_of(b) - address_of(a);
  if (distance < 0) return overlap_of(b, a);
  if (b.descriptor.size() == 0 || distance >= a.descriptor.extent() * size_of(a.type)) return Overlap::None;
  if (distance == 0 && a.type == b.type && a.descriptor == b.descriptor) return Overlap::Exact;
  for (const std::int64_t stride : a.strides()) {
    const std::int64_t period = stride * size_of(a.type);
    if (period == 0) continue;
    const std::int64_t start = distance % period;
    if (bytes_within_period(a, period) <= start && start + bytes_within_period(b, period) <= period) {
      return Overlap::None;
    }
  }
  return Overlap::Partial;
}

bool check_operands(const std::string& call, const std::vector<Argument>& inputs,
                    const std::vector<Argument>& outputs) {
  const auto refuse = [&](const std::string& why) { throw BadParamError(call + ": " + why); };
  std::vector<Argument> all = given(inputs);
  const std::size_t first_output = all.size();
  for (const Argument& output : given(outputs)) all.push_back(output);

  for (const Argument& argument : all) {
    if (argument.tensor->shape() != all[0].tensor->shape()) {
      refuse(describe(argument) + " differs in shape from " + describe(all[0]));
    }
  }
  if (all[0].tensor->descriptor.size() == 0) return false;
  for (const Argument& argument : all) {
    if (argument.tensor->data == nullptr) refuse(describe(argument) + " is a null pointer");
    if (address_of(*argument.tensor) % size_of(argument.tensor->type) != 0) {
      refuse(describe(argument) + " is not aligned to its element size");
    }
  }
  for (std::size_t out = first_output; out < all.size(); ++out) {
    if (writes_an_element_twice(all[out].tensor->descriptor)) refuse(describe(all[out]) + " overlaps itself");
    for (std::size_t other = 0; other < out; ++other) {
      const Overlap overlap = overlap_of(*all[out].tensor, *all[other].tensor);
      if (overlap == Overlap::None || (overlap == Overlap::Exact && other < first_output)) continue;
      refuse(describe(all[out]) + " overlaps " + describe(all[other]) +
             "; only an input with the same address and strides may be overwritten");
    }
  }
  return true;
}

void check_locations(const std::string& call, const std::vector<Argument>& arguments, int device,
                     const Locator& locate) {
  for (const Argument& argument : given(arguments)) {
    const std::optional<int> location = locate(argument.tensor->data);
    if (!location) throw BadParamError(call + ": " + describe(argument) + " points to host memory");
    if (*location != device) {
      throw BadParamError(call + ": " + describe(argument) + " is on GPU " + std::to_string(*location) +
                          ", but the call runs on GPU " + std::to_string(device));
    }
  }
}

void check_locations(const std::string& call, const std::vector<Argument>& arguments) {
  const int device = current_device();
  check_locations(call, arguments, device, [device](const void* address) -> std::optional<int> {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
    if (attributes.type == cudaMemoryTypeManaged) return device;
    if (attributes.type == cudaMemoryTypeDevice) return attributes.device;
    return std::nullopt;
  });
}

void check_workspace(const std::string& call, Workspace workspace, std::size_t needed,
                     const std::vector<Argument>& arguments) {
  if (needed == 0) return;
  if (!workspace.data || workspace.bytes < needed) {
    throw BadParamError(call + ": " + describe(arguments[0]) + " needs a workspace of " + std::to_string(needed) +
                        " bytes, but got " + std::to_string(workspace.data ? workspace.bytes : 0));
  }
  const auto halves = static_cast<std::int64_t>((needed + 1) / 2);
  const AnyTensor used{workspace.data.get(), DataType::Half, TensorDescriptor({halves})};
  if (address_of(used) % 16 != 0) throw BadParamError(call + ": the workspace is not aligned to 16 bytes");
  for (const Argument& argument : given(arguments)) {
    if (overlap_of(used, *argument.tensor) != Overlap::None) {
      throw BadParamError(call + ": the workspace overlaps " + describe(argument));
    }
  }
  check_locations(call, {{"the workspace", &used}});
}

}  // namespace dnncuda::csl
