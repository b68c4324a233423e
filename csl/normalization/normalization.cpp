#include <string>

#include "csl/normalization/plan.hpp"
#include "dnncuda/csl/memory.hpp"

namespace dnncuda::csl {
namespace normalization {
namespace {

const AnyTensor* if_given(const std::optional<AnyTensor>& tensor) { return tensor ? &*tensor : nullptr; }

void launch_kernel(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  switch (plan.kernel) {
    case Kernel::Planes:
      return launch_planes(context, call, plan, blend);
    case Kernel::Pixels:
      return launch_pixels(context, call, plan, blend);
    case Kernel::Strips:
      return launch_strips(context, call, plan, blend);
    case Kernel::Tiles:
      return launch_tiles(context, call, plan, blend);
    case Kernel::General:
      return launch_general(context, call, plan, blend);
  }
}

}  // namespace

const char* name_of(const Call& call) {
  if (call.across == Across::Channels) return call.dy ? "lrn_backward" : "lrn_forward";
  return call.dy ? "divisive_normalization_backward" : "divisive_normalization_forward";
}

std::vector<Argument> arguments_of(const Call& call) {
  return {{"x", &call.x},
          {"means", if_given(call.means)},
          {"dy", if_given(call.dy)},
          {call.dy ? "dx" : "y", &call.out},
          {"dmeans", if_given(call.dmeans)}};
}

std::vector<AnyTensor> overwritten_by(const Call& call) {
  const auto is_input = [&](const AnyTensor& output) {
    const auto is_there = [&](const std::optional<AnyTensor>& input) { return input && input->data == output.data; };
    return call.x.data == output.data || is_there(call.means) || is_there(call.dy);
  };
  std::vector<AnyTensor> outputs;
  if (is_input(call.out)) outputs.push_back(call.out);
  if (call.dmeans && is_input(*call.dmeans)) outputs.push_back(*call.dmeans);
  return outputs;
}

Call redirected(Call call, const void* from, void* to) {
  if (call.x.data == from) call.x.data = to;
  if (call.means && call.means->data == from) call.means->data = to;
  if (call.dy && call.dy->data == from) call.dy->data = to;
  return call;
}

bool check_call(const Call& call) {
  const std::string name = name_of(call);
  const int least_rank = call.across == Across::Channels ? 3 : 4;
  if (call.x.descriptor.rank() < least_rank || call.x.descriptor.rank() > 5) {
    throw BadParamError(name + ": x (" + to_string(call.x.shape()) + ") must have " + std::to_string(least_rank) +
                        " to 5 axes");
  }
  const std::vector<Argument> all = arguments_of(call);
  if (!check_operands(name, {all[0], all[1], all[2]}, {all[3], all[4]})) return false;
  if (call.dmeans && call.dmeans->data == call.x.data) {
    throw BadParamError(name + ": dmeans (" + to_string(call.x.shape()) + ") cannot overwrite x");
  }
  return true;
}

void run(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  if (!plan.copies_inputs) return launch_kernel(context, call, plan, blend);
  const std::size_t bytes = call.x.descriptor.size() * size_of(call.x.type);
  DevicePtr<std::byte> room = context.workspace.data;
  Call apart = call;
  for (const AnyTensor& tensor : overwritten_by(call)) {
    copy(context.stream, room, DevicePtr(static_cast<const std::byte*>(tensor.data)), bytes);
    apart = redirected(apart, tensor.data, room.get());
    room = room + round_up<std::ptrdiff_t>(bytes, kVectorBytes);
  }
  launch_kernel(context, apart, plan, blend);
}

}  // namespace normalization

void detail::normalize(const Context& context, const NormalizationCall& call, Blend blend) {
  using namespace normalization;
  if (!check_call(call)) return;
  check_locations(name_of(call), arguments_of(call));
  const Plan plan = choose_plan(call, capabilities_for(context));
  check_workspace(name_of(call), context.workspace, plan.workspace_bytes, arguments_of(call));
  run(context, call, plan, blend);
}

std::size_t detail::workspace_bytes(const Context& context, const NormalizationCall& call) {
  if (!normalization::check_call(call)) return 0;
  return normalization::choose_plan(call, capabilities_for(context)).workspace_bytes;
}

}  // namespace dnncuda::csl
