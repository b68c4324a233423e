#include "dnncuda/csl/softmax.hpp"

#include "csl/softmax/plan.hpp"

namespace dnncuda::csl {
namespace softmax {

void run(const Context& context, const Problem& problem, const Plan& plan) {
  switch (plan.kernel) {
    case Kernel::Tile:
      return launch_tile(context, problem, plan);
    case Kernel::Rows:
      return launch_rows(context, problem, plan);
    case Kernel::LongRows:
    case Kernel::SplitRows:
      return launch_long_rows(context, problem, plan);
    case Kernel::Columns:
      return launch_columns(context, problem, plan);
    case Kernel::OddColumns:
      return launch_odd_columns(context, problem, plan);
    case Kernel::General:
      return launch_general(context, problem, plan);
  }
}

namespace {

void check_and_run(const char* call, const Context& context, const SoftmaxDescriptor& softmax, Argument out,
                   Argument in, Argument dy, Blend blend) {
  const bool has_elements = check_operands(call, {in, dy}, {out});
  resolve(softmax.axes, out.tensor->shape());
  if (!has_elements) return;
  check_locations(call, {in, dy, out});
  const Problem problem = make_problem(softmax, *out.tensor, *in.tensor, dy.tensor, blend);
  const Plan plan = choose_plan(problem, capabilities_for(context), context.workspace.bytes);
  check_workspace(call, context.workspace, plan.workspace_bytes, {in, dy, out});
  run(context, problem, plan);
}

}  // namespace
}  // namespace softmax

std::size_t softmax_workspace_bytes(const SoftmaxDescriptor& softmax, const Dims& shape) {
  const Axes axes = softmax::resolve(softmax.axes, shape);
  const std::int64_t size = element_count(shape);
  if (size == 0) return 0;
  std::int64_t length = 1;
  for (int axis = axes.first; axis <= axes.last; ++axis) length *= shape[axis];
  return softmax::most_workspace_bytes(size / length, length);
}

void detail::softmax_forward(const Context& context, const SoftmaxDescriptor& softmax, const AnyTensor& x,
                             const AnyTensor& y, Blend blend) {
  softmax::check_and_run("softmax_forward", context, softmax, {"y", &y}, {"x", &x}, {"dy", nullptr}, blend);
}

void detail::softmax_backward(const Context& context, const SoftmaxDescriptor& softmax, const AnyTensor& y,
                              const AnyTensor& dy, const AnyTensor& dx, Blend blend) {
  softmax::check_and_run("softmax_backward", context, softmax, {"dx", &dx}, {"y", &y}, {"dy", &dy}, blend);
}

}  // namespace dnncuda::csl
