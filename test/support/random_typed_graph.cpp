#include <algorithm>

#include "layers/ops/concat.hpp"
#include "layers/ops/indexed.hpp"
#include "layers/ops/pad.hpp"
#include "layers/ops/sampling.hpp"
#include "layers/ops/softmax.hpp"
#include "layers/ops/top_k.hpp"
#include "test/support/attention_graphs.hpp"
#include "test/support/quantized_graphs.hpp"

namespace dnncuda::test {
namespace {

using namespace layers;

/// All tensors are images. Each statement rolls at most once among the arguments of a call, whose order is open.
class Generator {
 public:
  explicit Generator(GraphBuilder& builder) : b_(builder) {}

  std::vector<ValueId> run() {
    const Dims shape{roll(1, 3), channel_count(), roll(3, 9), roll(3, 9)};
    ValueId x = b_.input(shape);
    for (std::int64_t steps = roll(3, 8); steps > 0; --steps) {
      earlier_.push_back(x);
      x = step(x);
      if (roll(0, 9) == 0) outputs_.push_back(x);
    }
    if (outputs_.empty() || outputs_.back() != x) outputs_.push_back(x);
    return outputs_;
  }

 private:
  std::int64_t roll(std::int64_t low, std::int64_t high) {
    return b_.random.integer(static_cast<int>(low), static_cast<int>(high));
  }
  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[roll(1, static_cast<std::int64_t>(values.size())) - 1];
  }
  std::int64_t channel_count() { return one_of({3, 6, 8, 16, 16, 24}); }
  int any_axis() { return static_cast<int>(roll(1, 3)); }

  /// A shape that broadcasts over x's.
  Dims part_of(ValueId x) {
    Dims shape = b_.shape(x);
    for (std::int64_t& size : shape) size = b_.random.coin() ? size : 1;
    return shape;
  }

  ValueId other_operand(ValueId x) {
    const auto has_shape = [&](ValueId other) { return b_.shape(other) == b_.shape(x); };
    const auto residual = std::find_if(earlier_.begin(), earlier_.end(), has_shape);
    if (residual != earlier_.end() && b_.random.coin()) return *residual;
    const Dims shape = part_of(x);
    return b_.random.coin() ? b_.input(shape, 0.5, 1.5) : b_.constant(shape, 0.5, 1.5);
  }

  ValueId elementwise(ValueId x) {
    for (std::int64_t steps = roll(1, 3); steps > 0; --steps) {
      const std::int64_t kind = roll(0, 5);
      if (kind == 0) x = b_.tanh_gelu(x);
      if (kind == 1) x = b_.apply(Function::Multiply, {x, b_.apply(Function::Sigmoid, {x})});
      if (kind == 2) x = b_.apply(one_of({Function::Tanh, Function::Mish, Function::Softplus, Function::Sin}), {x});
      if (kind == 3) x = b_.apply(Function::Multiply, {x, b_.channel_terms(x, 0.5, 1.5)});
      if (kind < 4) continue;
      const ValueId other = other_operand(x);
      x = b_.apply(one_of({Function::Add, Function::Add, Function::Max}), {other, x});
    }
    return x;
  }

  ValueId convolution(ValueId x) {
    const std::int64_t channels = b_.random.coin() ? b_.shape(x)[1] : channel_count();
    const bool depthwise = channels == b_.shape(x)[1] && roll(0, 2) == 0;
    x = b_.conv(x, channels, one_of({1, 3}), depthwise ? static_cast<int>(channels) : 1);
    return elementwise(b_.apply(Function::Add, {x, b_.channel_terms(x)}));
  }

  ValueId linear(ValueId x) {
    Dims last = b_.shape(x);
    std::rotate(last.begin() + 1, last.begin() + 2, last.end());
    x = b_.dense(b_.reshape(b_.permute(x, {0, 2, 3, 1}), {last[0] * last[1] * last[2], last[3]}), last[3]);
    x = b_.apply(Function::Add, {b_.reshape(x, last), b_.constant({last[3]})});
    return elementwise(b_.permute(b_.random.coin() ? b_.tanh_gelu(x) : x, {0, 3, 1, 2}));
  }

  ValueId normalization(ValueId x) {
    const std::int64_t kind = roll(0, 5);
    if (kind == 0) return b_.standardized(x, {any_axis()});
    if (kind == 1) return b_.standardized(x, {2, 3});
    if (kind == 2) return b_.rms_norm(x, any_axis());
    if (kind == 3) return b_.l2_norm(x, any_axis());
    if (kind == 4) return b_.graph.add(Softmax(any_axis(), Softmax::Form::Plain), {x});
    return b_.group_norm(x, b_.shape(x)[1] % 2 == 0 ? 2 : 1);
  }

  ValueId reduction(ValueId x) {
    const int axis = any_axis();
    const ValueId terms = b_.apply(Function::Abs, {x});
    const ValueId folded =
        elementwise(b_.reduce(one_of({Function::Mean, Function::Greatest, Function::Sum}), terms, {axis}));
    if (b_.random.coin()) outputs_.push_back(folded);
    return b_.apply(Function::Multiply, {x, b_.apply(Function::Sigmoid, {folded})});
  }

  /// An exact result of integer arithmetic, which wraps around in its type.
  ValueId integers(const Dims& shape) {
    const DataType type = one_of({DataType::Int8, DataType::UInt8, DataType::Int32, DataType::Int64, DataType::Int64});
    const csl::TypeTraits range = csl::traits_of(type);
    ValueId x = b_.input(b_.random.integers(shape, range.least, range.most), type);
    for (std::int64_t steps = roll(1, 3); steps > 0; --steps) {
      const ValueId other = b_.input(b_.random.integers(part_of(x), range.least / 4096, range.most / 4096 + 5), type);
      x = b_.apply(one_of({Function::Add, Function::Subtract, Function::Multiply, Function::Divide, Function::Modulo,
                           Function::Max}),
                   {x, other});
    }
    const std::int64_t kind = roll(0, 5);
    if (kind == 0)
      outputs_.push_back(b_.reduce(one_of({Function::Sum, Function::Least, Function::LastGreatestIndex}), x, {2}));
    if (kind == 1) outputs_.push_back(b_.graph.add(TopK(3, 1, TopK::Order::LargestFirst), {x}));
    if (kind == 2) outputs_.push_back(b_.graph.add(Concat(any_axis()), {x, x}));
    if (kind == 3)
      outputs_.push_back(
          b_.graph.add(Pad({0, 0, 1, 0}, {0, 1, 0, 2}, Constant::of({}, {7.0F})), {b_.permute(x, {0, 2, 3, 1})}));
    if (kind == 4)
      outputs_.push_back(
          b_.cast(b_.apply(Function::Abs, {x}), one_of({DataType::Int8, DataType::Int32, DataType::Bool})));
    return x;
  }

  ValueId masked(ValueId x) {
    const ValueId mask = b_.apply(Function::Less, b_.apply(Function::Modulo, integers(part_of(x)), 5), 3);
    if (b_.random.coin()) return b_.apply(Function::Add, {x, mask});
    return b_.apply(Function::Select, {mask, x, b_.scalar(0.5F)});
  }

  ValueId gathered(ValueId x) {
    const int axis = any_axis();
    const auto size = static_cast<float>(b_.shape(x)[axis]);
    const ValueId indexes = b_.apply(Function::Modulo, b_.cast(integers(b_.shape(x)), DataType::Int64), size);
    return b_.graph.add(Gather(axis), {x, indexes});
  }

  /// Each channel is a head.
  ValueId attention(ValueId x) {
    Dims shape = b_.shape(x);
    if (b_.random.coin()) shape[1] = 1;
    shape[2] = one_of({1, 6, 13, 70});
    const ValueId keys = b_.input(shape);
    shape[3] = one_of({3, 8});
    const ValueId values = b_.input(shape);
    const auto scoring = static_cast<Scoring>(roll(0, kScorings - 1));
    const ValueId y = attention_in_pieces(b_, b_.apply(Function::Tanh, {x}), keys, values, scoring);
    // Its rows are averages and may be nearly equal, so a normalization after it would amplify a half's rounding.
    return b_.apply(Function::Add, {y, b_.input(b_.shape(y))});
  }

  /// Odd channel counts, with activations that keep a zero and with others.
  ValueId inverted_residual(ValueId x) {
    const auto activated = [&](ValueId y) {
      y = b_.apply(Function::Add, {y, b_.channel_terms(y)});
      if (roll(0, 3) == 0) return b_.apply(Function::LeakyRelu, {y, b_.channel_terms(y)});
      return b_.apply(one_of({Function::Relu, Function::Swish, Function::HardSwish, Function::Softplus}), {y});
    };
    const std::int64_t channels = one_of({5, 12, 29, 58});
    const ValueId wide = activated(b_.conv(x, channels, one_of({1, 3})));
    ValueId y = b_.random.coin() ? b_.conv(wide, channels, 3, static_cast<int>(channels)) : b_.conv(wide, channels);
    y = activated(b_.random.coin() ? b_.apply(Function::Add, {y, wide}) : y);
    if (roll(0, 2) == 0) y = b_.pool(one_of({PoolingKind::Max, PoolingKind::Average}), y, 3, 1);
    if (roll(0, 4) == 0) outputs_.push_back(y);
    return b_.conv(y, channel_count(), one_of({1, 3}));
  }

  ValueId shuffle(ValueId x) {
    const Dims in = b_.shape(x);
    if (b_.random.coin()) return b_.conv(b_.channel_shuffle(x, convolution_to(x, in[1])), channel_count(), 1);
    const std::int64_t channels = channel_count();
    x = elementwise(b_.pixel_shuffle(b_.conv(x, 4 * channels, 1)));
    x = b_.graph.add(Concat(1), {b_.input(b_.shape(x)), x});
    return b_.pool(PoolingKind::Average, x, 2, 2);
  }

  ValueId convolution_to(ValueId x, std::int64_t channels) { return elementwise(b_.conv(x, channels, 1)); }

  /// As in YOLO: the pixels of several maps are joined, and decoded into an output.
  void detection_head(ValueId x) {
    const std::int64_t images = b_.shape(x)[0];
    const auto joined = [&](std::int64_t channels) {
      const auto flat = [&](ValueId y) { return b_.reshape(y, {images, channels, b_.shape(y)[2] * b_.shape(y)[3]}); };
      const ValueId fine = flat(b_.conv(x, channels, 1));
      return b_.graph.add(Concat(2), {fine, flat(b_.conv(b_.pool(PoolingKind::Max, x, 2, 2), channels, 1))});
    };
    const ValueId bins = joined(16);
    const std::int64_t count = b_.shape(bins)[2];
    const ValueId shares = b_.graph.add(Softmax(1, Softmax::Form::Plain),
                                        {b_.permute(b_.reshape(bins, {images, 2, 8, count}), {0, 2, 1, 3})});
    const ValueId sides = b_.reshape(b_.conv(shares, 1, 1), {images, 2, count});
    const ValueId boxes =
        b_.graph.add(Concat(1), {b_.apply(Function::Add, sides, 1), b_.apply(Function::Sin, {sides})});
    const ValueId scaled = b_.apply(Function::Multiply, {boxes, b_.constant(part_of(boxes))});
    outputs_.push_back(b_.graph.add(Concat(1), {scaled, b_.apply(Function::Sigmoid, {joined(channel_count())})}));
  }

  ValueId resampled(ValueId x) {
    const auto taps = [&](std::int64_t length, std::int64_t count) {
      const std::int64_t outputs = roll(3, 9);
      std::vector<float> table;
      while (static_cast<std::int64_t>(table.size()) < outputs * count * 2) {
        table.push_back(static_cast<float>(roll(0, length - 1)));
        table.push_back(one_of({1.0F, 0.5F}));
      }
      return Constant::of({outputs, count, 2}, table);
    };
    for (int i = 0; i < 2; ++i) {
      const std::int64_t count = roll(1, 2);
      const Constant rows = taps(b_.shape(x)[2], count);
      x = b_.graph.add(Resample(rows, taps(b_.shape(x)[3], count)), {x});
    }
    return x;
  }

  /// Adds quantized layers on an input of their own. Their arithmetic is exact, so ties round alike.
  ValueId quantized_branch(ValueId x) {
    const auto any_levels = [&] {
      const bool is_signed = b_.random.coin();
      const float zero = one_of({0.0F, 0.0F, 128.0F, 70.0F}) - (is_signed ? 128.0F : 0.0F);
      return Quantization{is_signed ? DataType::Int8 : DataType::UInt8, 1.0F / 64, zero};
    };
    const auto rounded = [&](ValueId y) { return test::rounded(b_, y, any_levels()); };
    Dims shape = b_.shape(x);
    shape[1] = 16;
    const ValueId first = quantized_input(b_, shape, {DataType::UInt8, 1.0F / 64, 0});
    ValueId y = quantized_conv(b_, first, 16, one_of({1, 3}));
    if (b_.random.coin()) {  // Split and joined again, as in YOLOv8.
      const ValueId wide = quantized_conv(b_, first, 32, 1);
      const int cut = one_of({16, 16, 8, 5});
      const ValueId head = b_.slice(wide, 1, 0, cut);
      const ValueId tail = rounded(b_.slice(wide, 1, cut - roll(0, 3) / 3, 32 - cut));
      const ValueId joined = b_.graph.add(layers::Concat(1), {b_.random.coin() ? head : rounded(head), tail, y});
      y = quantized_conv(b_, rounded(joined), 16, 1);
    }
    if (b_.random.coin()) y = quantized_swish(b_, y, any_levels());
    const Quantization levels = any_levels();
    y = test::rounded(b_, y, levels);
    for (int repeats = roll(0, 2); repeats > 0; --repeats) {
      const bool halves = roll(0, 2) == 0;
      y = halves ? b_.apply(Function::Multiply, y, 0.5F) : b_.permute(b_.permute(y, {0, 2, 3, 1}), {0, 3, 1, 2});
      y = test::rounded(b_, y, {levels.type, b_.random.coin() ? levels.scale : levels.scale / 2, levels.zero});
    }
    if (b_.random.coin()) y = b_.apply(Function::Add, {quantized_conv(b_, y, 16, 1), b_.random.coin() ? y : first});
    if (roll(0, 3) == 0) y = b_.pool(PoolingKind::Max, y, 3, 1);
    if (roll(0, 3) == 0) outputs_.push_back(quantized_self_attention(b_, roll(1, 20)));
    y = quantized_conv(b_, y, b_.shape(x)[1], one_of({1, 3}));
    if (b_.shape(y) == b_.shape(x)) return b_.apply(Function::Add, {x, y});
    outputs_.push_back(y);
    return x;
  }

  /// As torch's MultiheadAttention, with the batch and the rows swapped for a GEMM.
  ValueId transposed_linear(ValueId x) {
    const Dims in = b_.shape(x);
    const ValueId rows = b_.permute(b_.random.coin() ? b_.standardized(x, {3}) : x, {2, 0, 1, 3});
    ValueId y = b_.dense(b_.reshape(rows, {in[0] * in[1] * in[2], in[3]}), in[3]);
    if (b_.random.coin()) y = b_.apply(Function::Add, {y, b_.constant(part_of(y))});
    return b_.apply(Function::Add, {x, b_.permute(b_.reshape(y, b_.shape(rows)), {1, 2, 0, 3})});
  }

  ValueId step(ValueId x) {
    switch (roll(0, 19)) {
      case 18:
        return quantized_branch(x);
      case 19:
        return transposed_linear(x);
      case 14:
        return inverted_residual(x);
      case 15:
        return shuffle(x);
      case 16:
        detection_head(x);
        return x;
      case 17:
        return resampled(x);
      case 0:
      case 1:
      case 2:
        return convolution(x);
      case 3:
        return linear(x);
      case 4:
      case 5:
        return normalization(x);
      case 6:
        return reduction(x);
      case 7: {
        const ValueId before = elementwise(x);
        const PoolingKind kind = one_of({PoolingKind::Max, PoolingKind::Average});
        const int size = one_of({2, 3, 4});
        return elementwise(b_.pool(kind, before, size, b_.shape(x)[2] > 4 && b_.shape(x)[3] > 4 ? 2 : 1));
      }
      case 8:
        return masked(x);
      case 9:
        return gathered(x);
      case 10: {
        // Of an input, as the rounding is not continuous.
        const ValueId other = b_.input(b_.random.array(part_of(x), -1, 1, DataType::Float));
        return b_.apply(Function::Add, {x, b_.cast(other, one_of({DataType::Half, DataType::BFloat16}))});
      }
      case 11:
        return b_.permute(x, {0, 1, 3, 2});
      case 12:
        return attention(x);
      default:
        return elementwise(x);
    }
  }

  GraphBuilder& b_;
  std::vector<ValueId> earlier_;
  std::vector<ValueId> outputs_;
};

}  // namespace

std::vector<ValueId> random_typed_graph(GraphBuilder& b) { return Generator(b).run(); }

}  // namespace dnncuda::test
