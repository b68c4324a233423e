// A thread takes an element or, where there are reductions, a block takes a row.
#include <algorithm>

#include "csl/core/strided.cuh"
#include "csl/device/reducers.cuh"
#include "csl/elementwise/evaluate.hpp"

namespace dnncuda::csl::nn {
namespace {

constexpr int kMostSteps = Expression::kMostInstructions + 16;
constexpr int kMostTensors = Expression::kMostInputs + 4;

struct Step {
  Function function;
  DataType type;
  bool of_floats;  ///< Whether its operands are.
  std::int8_t operands[3];
  Integer number;
};

struct Program {
  int steps;
  int output;
  int rank;
  int first_reduced;
  int reduced;
  bool fills_rows;
  Integer rows;
  Integer row_length;
  Divisor size[Loops::kMost];
  Elements tensor[kMostTensors];
  Integer stride[kMostTensors][Loops::kMost];
  Step step[kMostSteps];
};

union Register {
  float real;
  Integer whole;
};

__device__ __forceinline__ Register in_register(float value) {
  Register result{};
  result.real = value;
  return result;
}
__device__ __forceinline__ Register in_register(Integer value) {
  Register result{};
  result.whole = value;
  return result;
}

__device__ __forceinline__ Register wrapped(DataType /*type*/, float value) { return in_register(value); }
__device__ __forceinline__ Register wrapped(DataType type, Integer value) {
  if (type == DataType::Bool) value = value != 0 ? 1 : 0;
  if (type == DataType::Int8) value = static_cast<std::int8_t>(value);  // NOLINT(bugprone-signed-char-misuse)
  if (type == DataType::UInt8) value = static_cast<std::uint8_t>(value);
  if (type == DataType::Int32) value = static_cast<std::int32_t>(value);
  return in_register(value);
}

__device__ Register cast(const Step& step, Register x) {
  const float real = step.of_floats ? x.real : static_cast<float>(x.whole);
  if (step.type == DataType::Float) return in_register(real);
  if (step.type == DataType::Half) return in_register(rounded_to<Half>(real));
  if (step.type == DataType::BFloat16) return in_register(rounded_to<BFloat16>(real));
  if (!step.of_floats) return wrapped(step.type, x.whole);
  if (step.type == DataType::Bool) return in_register(Integer{real != 0 ? 1 : 0});
  return in_register(saturated(real, traits_of(step.type).least, traits_of(step.type).most));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DNNCUDA_CASE(name, ...) \
  case Function::name:          \
    return wrapped(step.type, of::name(a, b, c));

__device__ Register apply(const Step& step, float a, float b, float c) {
  switch (step.function) {
    DNNCUDA_ARITHMETIC_FUNCTIONS(DNNCUDA_CASE)
    DNNCUDA_PREDICATES(DNNCUDA_CASE)
    DNNCUDA_FLOAT_FUNCTIONS(DNNCUDA_CASE)
    DNNCUDA_LONG_FUNCTIONS(DNNCUDA_CASE)
    default:
      return {};
  }
}

__device__ Register apply(const Step& step, Integer a, Integer b, Integer c) {
  switch (step.function) {
    DNNCUDA_ARITHMETIC_FUNCTIONS(DNNCUDA_CASE)
    DNNCUDA_PREDICATES(DNNCUDA_CASE)
    default:
      return {};
  }
}
// NOLINTEND(bugprone-macro-parentheses)

class Machine {
 public:
  __device__ Machine(const Program& program, Integer row) : p_(program) {
    for (int axis = 0; axis < p_.rank; ++axis) at_[axis] = is_reduced(axis) ? 0 : p_.size[axis].take(row);
  }

  /// Runs the steps before `end` for one element of the row. Reductions keep the results that they have.
  __device__ __noinline__ void run(Integer element, int end) {
    for (int axis = p_.first_reduced; is_reduced(axis); ++axis) at_[axis] = p_.size[axis].take(element);
    for (int i = 0; i < end; ++i) {
      if (!is_reduction(p_.step[i].function)) registers_[i] = value_of(p_.step[i]);
    }
  }

  __device__ void store() const {
    const Elements& y = p_.tensor[p_.output];
    const Register result = registers_[p_.steps - 1];
    y.floating ? y.set(offset_of(p_.output), result.real) : y.set_integer(offset_of(p_.output), result.whole);
  }

  /// The whole block calls it.
  __device__ void reduce(int index) {
    const bool of_floats = p_.step[index].of_floats;
    // NOLINTBEGIN(bugprone-macro-parentheses)
#define DNNCUDA_REDUCE(name, ...) \
  case Function::name:            \
    return of_floats ? fold<reducers::name, float>(index) : fold<reducers::name, Integer>(index);
    switch (p_.step[index].function) {
      DNNCUDA_REDUCTIONS(DNNCUDA_REDUCE)
      default:
        return;
    }
    // NOLINTEND(bugprone-macro-parentheses)
  }

 private:
  __device__ bool is_reduced(int axis) const {
    return axis >= p_.first_reduced && axis < p_.first_reduced + p_.reduced;
  }

  __device__ Integer offset_of(int tensor) const {
    Integer offset = 0;
    for (int axis = 0; axis < p_.rank; ++axis) offset += at_[axis] * p_.stride[tensor][axis];
    return offset;
  }

  __device__ Register value_of(const Step& step) const {
    if (step.function == Function::Literal) return in_register(step.number);
    if (step.function == Function::Input) {
      const Elements& x = p_.tensor[step.number];
      const Integer offset = offset_of(static_cast<int>(step.number));
      return x.floating ? in_register(x[offset]) : in_register(x.integer(offset));
    }
    const Register a = registers_[step.operands[0]];
    const Register b = registers_[step.operands[1]];
    const Register c = registers_[step.operands[2]];
    if (step.function == Function::Cast) return cast(step, a);
    if (step.function == Function::Select) return (step.of_floats ? a.real != 0 : a.whole != 0) ? b : c;
    return step.of_floats ? apply(step, a.real, b.real, c.real) : apply(step, a.whole, b.whole, c.whole);
  }

  template <template <class> class Reducer, class T>
  __device__ void fold(int index) {
    const Step& step = p_.step[index];
    Reducer<T> own;
    own.clear();
    for (Integer element = threadIdx.x; element < p_.row_length; element += blockDim.x) {
      run(element, index);
      const Register term = registers_[step.operands[0]];
      own.add(std::is_same_v<T, float> ? static_cast<T>(term.real) : static_cast<T>(term.whole), element);
    }
    auto* all = reinterpret_cast<Reducer<T>*>(dynamic_shared_memory());
    for (unsigned distance = blockDim.x; distance >= 1; distance /= 2) {
      if (threadIdx.x < distance && distance < blockDim.x) own.merge(all[threadIdx.x + distance]);
      if (threadIdx.x < distance) all[threadIdx.x] = own;
      __syncthreads();
    }
    registers_[index] = wrapped(step.type, all[0].result(1 / static_cast<float>(p_.row_length)));
    __syncthreads();
  }

  const Program& p_;
  Integer at_[Loops::kMost];
  Register registers_[kMostSteps];
};

__global__ void __launch_bounds__(kThreads) interpret_elements(const __grid_constant__ Program p) {
  Machine machine(p, flat_thread_index());
  await_previous_kernel();
  if (flat_thread_index() >= p.rows) return;
  machine.run(0, p.steps);
  machine.store();
}

__global__ void __launch_bounds__(kThreads) interpret_rows(const __grid_constant__ Program p) {
  Machine machine(p, blockIdx.x);
  await_previous_kernel();
  for (int i = 0; i < p.steps; ++i) machine.reduce(i);
  for (Integer element = threadIdx.x; element < (p.fills_rows ? p.row_length : 1); element += blockDim.x) {
    machine.run(element, p.steps);
    machine.store();
  }
}

}  // namespace

void interpret(const Context& context, const Evaluation& evaluation) {
  const Expression& expression = evaluation.expression;
  const Loops& loops = evaluation.loops;
  const auto tensors = static_cast<int>(evaluation.tensors.size());
  if (expression.size() > kMostSteps || tensors > kMostTensors) throw NotSupportedError("an expression is too long");
  Program program{expression.result() + 1,
                  tensors - 1,
                  loops.rank(),
                  loops.along_rows ? 0 : loops.rank() - loops.reduced,
                  loops.reduced,
                  evaluation.fills_rows(),
                  loops.rows,
                  loops.row_length};
  for (int axis = 0; axis < loops.rank(); ++axis) program.size[axis] = Divisor(loops.sizes[axis]);
  for (int i = 0; i < tensors; ++i) {
    program.tensor[i] = Elements(evaluation.tensors[i]);
    std::copy(loops.strides[i].begin(), loops.strides[i].end(), program.stride[i]);
  }
  for (int i = 0; i < program.steps; ++i) {
    const Instruction& given = expression[i];
    if (given.table) throw NotSupportedError("a table needs NVRTC");
    const int first = std::max(given.operands[0], 0);
    program.step[i] = {given.function, given.type, is_floating(expression[first].type), {}, given.number};
    std::transform(given.operands.begin(), given.operands.end(), program.step[i].operands,
                   [&](int operand) { return static_cast<std::int8_t>(operand < 0 ? first : operand); });
  }
  if (loops.reduced == 0) return launch(context, one_thread_each(loops.rows), interpret_elements, program);
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(next_power_of_two(loops.row_length / 4), kWarp, kThreads));
  launch(context, {loops.rows, threads, 1, threads * kVectorBytes}, interpret_rows, program);
}

}  // namespace dnncuda::csl::nn
