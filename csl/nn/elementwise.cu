#include <algorithm>

#include "csl/kernel/indexing.cuh"
#include "csl/kernel/launch.cuh"
#include "csl/kernel/pack.cuh"
#include "csl/nn/activation.cuh"
#include "csl/nn/elementwise.hpp"

namespace dnncuda::csl::nn {
namespace {

constexpr int kThreads = 256;

// The general kernel: types and strides are values, so one kernel serves every mix of them.

enum class Access : std::uint8_t { Absent, Vector, Strided };

struct Source {
  const void* data;
  std::int64_t step;  ///< Between the elements of one thread.
  Access access;
  bool half;
  float otherwise;  ///< The value of an absent operand.
};

template <int N>
__device__ __forceinline__ void read(const Source& source, std::int64_t offset, float (&values)[N]) {
  const auto as = [&](auto element) {
    using T = decltype(element);
    constexpr int kPart = N < kVectorOf<T> ? N : kVectorOf<T>;
    const T* from = static_cast<const T*>(source.data) + offset;
    if (source.access == Access::Vector) {
#pragma unroll
      for (int first = 0; first < N; first += kPart) {
        const auto pack = Pack<T, kPart>::load(from + first);
#pragma unroll
        for (int i = 0; i < kPart; ++i) values[first + i] = pack[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = static_cast<float>(from[i * source.step]);
    }
  };
  if (source.access == Access::Absent) {
#pragma unroll
    for (float& value : values) value = source.otherwise;
  } else if (source.half) {
    as(Half{});
  } else {
    as(float{});
  }
}

struct AffineFunction {
  static constexpr int kInputs = 4;

  template <int N>
  __device__ __forceinline__ void operator()(float (&in)[kInputs][N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) in[0][i] = in[0][i] * in[1][i] + in[2][i] + in[3][i];
  }
};

static __device__ __noinline__ float power(float base, float exponent) { return powf(base, exponent); }

struct BinaryFunction {
  static constexpr int kInputs = 2;
  BinaryKind kind;

  template <int N>
  __device__ __forceinline__ void operator()(float (&in)[kInputs][N]) const {
    const auto each = [&](auto function) {
#pragma unroll
      for (int i = 0; i < N; ++i) in[0][i] = function(in[0][i], in[1][i]);
    };
    switch (kind) {
      case BinaryKind::Add:
        return each([](float a, float b) { return a + b; });
      case BinaryKind::Subtract:
        return each([](float a, float b) { return a - b; });
      case BinaryKind::Multiply:
        return each([](float a, float b) { return a * b; });
      case BinaryKind::Divide:
        return each([](float a, float b) { return a / b; });
      case BinaryKind::Max:
        return each([](float a, float b) { return a < b ? b : a; });
      case BinaryKind::Min:
        return each([](float a, float b) { return b < a ? b : a; });
      case BinaryKind::Pow:
        return each([](float a, float b) { return power(a, b); });
      case BinaryKind::Prelu:
        return each([](float a, float b) { return a < 0 ? a * b : a; });
    }
  }
};

template <class Function>
struct MapParams {
  LoopNest<Function::kInputs + 1> loops;
  Function function;
  Activation activation;
  void* out;
  bool half;
  Source in[Function::kInputs];
};

template <class Function, int N>
__global__ void __launch_bounds__(kThreads) map_strided(const __grid_constant__ MapParams<Function> p) {
  const std::int64_t index = flat_thread_index();
  std::int64_t offsets[Function::kInputs + 1] = {};
  p.loops.advance(index, offsets);
  await_previous_kernel();
  if (index >= p.loops.count()) return;

  float values[Function::kInputs][N];
#pragma unroll
  for (int i = 0; i < Function::kInputs; ++i) read(p.in[i], offsets[i + 1], values[i]);
  p.function(values);
  apply(p.activation, values[0]);
  if (p.half) {
    Pack<Half, N>::from(values[0]).store(static_cast<Half*>(p.out) + offsets[0]);
  } else if constexpr (N <= kVectorOf<float>) {
    Pack<float, N>::from(values[0]).store(static_cast<float*>(p.out) + offsets[0]);
  }
}

TensorDescriptor broadcast_to(const TensorDescriptor& input, const Dims& shape) {
  const int added = static_cast<int>(shape.size()) - input.rank();
  Dims strides(shape.size(), 0);
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (added < 0 || (input.shape()[axis] != 1 && input.shape()[axis] != shape[axis + added])) {
      throw BadParamError("shape " + to_string(input.shape()) + " does not broadcast to " + to_string(shape));
    }
    if (input.shape()[axis] != 1) strides[axis + added] = input.strides()[axis];
  }
  return {shape, strides};
}

struct Input {
  std::optional<AnyTensor> tensor;
  float otherwise = 0;
};

/// Operand 0 is y. An absent input has strides of 0.
std::vector<Loop> loops_over(const AnyTensor& y, const std::vector<Input>& inputs) {
  std::vector<TensorDescriptor> descriptors{y.descriptor};
  for (const Input& input : inputs) {
    descriptors.push_back(broadcast_to(input.tensor ? input.tensor->descriptor : TensorDescriptor(Dims{}), y.shape()));
  }
  std::vector<const TensorDescriptor*> operands;
  operands.reserve(descriptors.size());
  for (const TensorDescriptor& descriptor : descriptors) operands.push_back(&descriptor);
  return merge_axes(operands, axes_inside(0, y.descriptor.rank() - 1));
}

bool takes_vectors(const AnyTensor& tensor, int operand, const std::vector<Loop>& loops, int vector) {
  const int part = std::min(vector, kVectorBytes / size_of(tensor.type));
  const auto aligned = [&](const Loop& loop) { return loop.stride[operand] % part == 0; };
  return loops[0].stride[operand] == 1 && loops[0].size % vector == 0 &&
         is_aligned(tensor.data, part * size_of(tensor.type)) && std::all_of(loops.begin() + 1, loops.end(), aligned);
}

template <class Function>
void map(const Context& context, Function function, Activation activation, const AnyTensor& y,
         const std::vector<Input>& inputs) {
  if (y.descriptor.size() == 0) return;
  const std::vector<Loop> loops = loops_over(y, inputs);
  const int widest = kVectorBytes / size_of(y.type);
  const int vector = takes_vectors(y, 0, loops, widest) ? widest : 1;
  std::vector<Loop> steps = loops;
  steps[0].size /= vector;
  for (std::int64_t& stride : steps[0].stride) stride *= vector;

  MapParams<Function> params{LoopNest<Function::kInputs + 1>(steps), function, activation, y.data,
                             y.type == DataType::Half};
  for (int i = 0; i < Function::kInputs; ++i) {
    const std::optional<AnyTensor>& x = inputs[i].tensor;
    params.in[i] = {nullptr, 0, Access::Absent, false, inputs[i].otherwise};
    if (!x) continue;
    const Access access = takes_vectors(*x, i + 1, loops, vector) ? Access::Vector : Access::Strided;
    params.in[i] = {x->data, loops[0].stride[i + 1], access, x->type == DataType::Half, 0};
  }
  with_constant<1, 4, 8>(vector, [&](auto n) {
    launch(context, {ceil_div<std::int64_t>(params.loops.count(), kThreads), kThreads}, map_strided<Function, n()>,
           params);
  });
}

// The kernel for what follows a convolution: rows of channels, with a scale and a shift for each channel.

template <class T>
struct RowParams {
  T* y;
  const T* x;
  const T* residual;
  const float* scale;
  const float* shift;
  std::int64_t pitch[3];
  std::int64_t rows;
  std::int64_t row_step;
  Divisor vectors;
  Activation activation;
};

template <class T, int RowsPerThread>
__global__ void __launch_bounds__(kThreads) affine_rows(const RowParams<T> p) {
  constexpr int kN = kVectorOf<T>;
  using Vector = Pack<T, kN>;
  std::int64_t first = flat_thread_index();
  const std::int64_t channel = p.vectors.take(first) * kN;
  await_previous_kernel();
  if (first >= p.row_step) return;

  Vector x[RowsPerThread];
  Vector residual[RowsPerThread];
#pragma unroll
  for (int k = 0; k < RowsPerThread; ++k) {
    const std::int64_t row = first + k * p.row_step;
    x[k] = row < p.rows ? Vector::load(p.x + row * p.pitch[1] + channel) : Vector::zeros();
    residual[k] = row < p.rows && p.residual ? Vector::load(p.residual + row * p.pitch[2] + channel) : Vector::zeros();
  }
  float scale[kN];
  float shift[kN];
  read({p.scale, 1, p.scale ? Access::Vector : Access::Absent, false, 1}, channel, scale);
  read({p.shift, 1, p.shift ? Access::Vector : Access::Absent, false, 0}, channel, shift);
#pragma unroll
  for (int k = 0; k < RowsPerThread; ++k) {
    const std::int64_t row = first + k * p.row_step;
    float values[kN];
#pragma unroll
    for (int i = 0; i < kN; ++i) values[i] = x[k][i] * scale[i] + shift[i] + residual[k][i];
    apply(p.activation, values);
    if (row < p.rows) Vector::from(values).store(p.y + row * p.pitch[0] + channel);
  }
}

/// Returns false, having done nothing, unless the operands suit affine_rows.
bool try_affine_rows(const Context& context, const AnyTensor& y, const std::vector<Input>& inputs,
                     Activation activation) {
  std::vector<Loop> loops = loops_over(y, inputs);
  const int vector = kVectorBytes / size_of(y.type);
  if (y.descriptor.size() == 0 || loops.size() > 2 || !takes_vectors(y, 0, loops, vector)) return false;
  const Loop rows = loops.size() > 1 ? loops[1] : Loop{};
  void* data[4] = {};
  for (int i = 0; i < 4; ++i) {
    const std::optional<AnyTensor>& x = inputs[i].tensor;
    if (!x) continue;
    const bool per_channel = i == 1 || i == 2;
    if (x->type != (per_channel ? DataType::Float : y.type) || (per_channel && rows.stride[i + 1] != 0) ||
        !takes_vectors(*x, i + 1, loops, vector)) {
      return false;
    }
    data[i] = x->data;
  }

  // Several rows to a thread keep more loads in flight, once there is work for every thread.
  const std::int64_t vectors = loops[0].size / vector;
  const bool large = vectors * rows.size >= std::int64_t{4096} * capabilities_for(context).multiprocessors;
  with_tuned_type(y.type, [&](auto element) {
    with_constant<1, 4>(large && rows.size >= 4 ? 4 : 1, [&](auto rows_per_thread) {
      using T = decltype(element);
      const RowParams<T> params{static_cast<T*>(y.data),
                                static_cast<const T*>(data[0]),
                                static_cast<const T*>(data[3]),
                                static_cast<const float*>(data[1]),
                                static_cast<const float*>(data[2]),
                                {rows.stride[0], rows.stride[1], rows.stride[4]},
                                rows.size,
                                ceil_div<std::int64_t>(rows.size, rows_per_thread()),
                                Divisor(vectors),
                                activation};
      launch(context, {ceil_div<std::int64_t>(params.row_step * vectors, kThreads), kThreads},
             affine_rows<T, rows_per_thread()>, params);
    });
  });
  return true;
}

}  // namespace

void affine(const Context& context, const AnyTensor& y, const AnyTensor& x, const Affine& terms) {
  const std::vector<Input> inputs{{x}, {terms.scale, 1}, {terms.shift}, {terms.residual}};
  if (!try_affine_rows(context, y, inputs, terms.activation)) {
    map(context, AffineFunction{}, terms.activation, y, inputs);
  }
}

void binary(const Context& context, BinaryKind kind, const AnyTensor& y, const AnyTensor& a, const AnyTensor& b,
            Activation activation) {
  map(context, BinaryFunction{kind}, activation, y, {{a}, {b}});
}

void fill(const Context& context, const AnyTensor& y, float value) {
  map(context, BinaryFunction{BinaryKind::Add}, {}, y, {{std::nullopt, value}, {}});
}

}  // namespace dnncuda::csl::nn
