#include "test/networks/random_graph.hpp"

#include <algorithm>
#include <cmath>

#include "test/networks/growing_graph.hpp"
#include "test/networks/opencv_version.hpp"
#include "test/networks/seeded_values.hpp"

namespace dnncuda::test {
namespace {

using Attributes = std::vector<OnnxBuilder::Attribute>;
using Ints = OnnxBuilder::Ints;
using Tensor = OnnxBuilder::Tensor;

/// Adds nodes that read the image. If it does not suit, the step adds nothing and returns false.
using Step = bool (*)(GrowingGraph&, const Image&);

Ints with_size(Ints shape, int axis, std::int64_t size) {
  shape[axis] = size;
  return shape;
}

Ints with_plane(const Ints& shape, std::int64_t height, std::int64_t width) {
  return {shape[0], shape[1], height, width};
}

/// Channels as often as height and width together.
int any_axis(GrowingGraph& g) { return g.one_of({1, 1, 2, 3}); }

Image same_shape_as(GrowingGraph& g, const Image& x) {
  return g.read(g.another_image(x, [&](const Image& other) { return other.shape == x.shape; }));
}

Image convolved(GrowingGraph& g, const Image& x, std::int64_t channels) {
  const int size = g.one_of({1, 1, 3});
  return g.offer(g.onnx().conv(g.read(x), channels, size), with_size(x.shape, 1, channels));
}

Tensor any_activation(GrowingGraph& g, const Tensor& x) {
  OnnxBuilder& b = g.onnx();
  const auto type = g.one_of<std::string>({"Relu",     "Relu",     "Relu", "LeakyRelu", "Clip", "PRelu", "Swish",
                                           "Swish",    "Mish",     "Gelu", "Sigmoid",   "Tanh", "Elu",   "HardSigmoid",
                                           "Softplus", "Softsign", "Abs",  "Neg",       "Selu", "Sin"});
  if (type == "LeakyRelu") return b.node(type, {x}, {{"alpha", 0.1F}});
  if (type == "Clip") return b.clip(x, g.one_of({0.0F, -1.0F}), 2);
  if (type == "PRelu") return b.prelu(x);
  if (type == "Swish") return b.swish(x);
  if (type == "Mish") return b.node("Mul", {x, b.node("Tanh", {b.node("Softplus", {x})})});
  if (type == "Gelu") {
    const Tensor erf = b.node("Erf", {b.node("Div", {x, b.scalar(std::sqrt(2.0F))})});
    return b.node("Mul", {b.node("Mul", {x, b.node("Add", {erf, b.scalar(1)})}), b.scalar(0.5F)});
  }
  return b.node(type, {x});
}

Image activated(GrowingGraph& g, const Image& x) {
  return g.offer(any_activation(g, g.read(x)), x.shape, Role::kActivation);
}

Image normalized(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  g.read(x);
  // OpenCV 5.0 folds a batch norm into a convolution even across an activation, unless something stands between.
  const bool shielded = kOpenCvVersion >= 500 && x.role != Role::kPlain;
  return g.offer(b.batch_norm(shielded ? b.node("Max", {x, b.scalar(-100)}) : Tensor(x)), x.shape);
}

bool activation(GrowingGraph& g, const Image& x) {
  activated(g, x);
  return true;
}

/// Swish, with a gate that others may read too.
bool open_swish(GrowingGraph& g, const Image& x) {
  const Image gate = g.read(g.offer(g.onnx().node("Sigmoid", {g.read(x)}), x.shape, Role::kGate));
  g.offer(g.one_in(2) ? g.onnx().node("Mul", {x, gate}) : g.onnx().node("Mul", {gate, x}), x.shape, Role::kActivation);
  return true;
}

bool batch_norm(GrowingGraph& g, const Image& x) {
  normalized(g, x);
  return true;
}

bool convolution(GrowingGraph& g, const Image& x) {
  std::int64_t groups = g.one_of<std::int64_t>({1, 1, 1, 2, x.channels});
  if (x.channels % groups != 0) groups = 1;
  const std::int64_t channels =
      groups == 1 ? g.channel_count() : groups * (groups == 2 ? g.between(2, 4) : g.one_of({1, 1, 2}));
  const Ints kernel = g.one_of<Ints>({{1, 1}, {1, 1}, {3, 3}, {3, 3}, {3, 3}, {2, 2}, {1, 3}, {5, 1}});
  const int stride = g.one_of({1, 1, 1, 2});
  const int dilation = g.one_of({1, 1, 1, 2});
  const bool padded = !g.one_in(4);
  Ints pads(4);
  Ints shape = with_size(x.shape, 1, channels);
  for (const int i : {0, 1}) {
    const std::int64_t reach = (kernel[i] - 1) * dilation;
    pads[i] = padded ? reach / 2 : 0;
    pads[i + 2] = padded ? reach - reach / 2 : 0;
    shape[i + 2] = (shape[i + 2] + pads[i] + pads[i + 2] - reach - 1) / stride + 1;
  }
  if (!g.fits(shape)) return false;

  OnnxBuilder& b = g.onnx();
  const std::int64_t depth = x.channels / groups;
  const double bound = weight_bound(depth * product(kernel));
  std::vector<Tensor> inputs{g.read(x), b.weights({channels, depth, kernel[0], kernel[1]}, -bound, bound)};
  if (!g.one_in(4)) inputs.push_back(b.weights({channels}, -0.2, 0.2));
  const Attributes attributes{{"kernel_shape", kernel},
                              {"strides", Ints(2, stride)},
                              {"dilations", Ints(2, dilation)},
                              {"pads", pads},
                              {"group", static_cast<int>(groups)}};
  g.offer(b.node("Conv", inputs, attributes), shape);
  return true;
}

/// A convolution and what backends fuse into it, in any order. Each link of the chain may gain other readers.
bool fusable_chain(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  Image y = convolved(g, x, x.channels);
  for (int links = g.between(1, 3); links > 0; --links) {
    g.read(y);
    const int kind = g.between(1, 3);
    if (kind == 3) {
      const Image residual = g.one_in(2) ? x : same_shape_as(g, x);
      y = g.offer(g.one_in(2) ? b.node("Add", {y, residual}) : b.node("Add", {residual, y}), x.shape);
    } else {
      y = kind == 1 ? normalized(g, y) : activated(g, y);
    }
  }
  return true;
}

bool deconvolution(GrowingGraph& g, const Image& x) {
  const int stride = g.one_of({1, 2, 2});
  const int size = stride == 1 ? 3 : g.between(2, 4);
  const Ints shape{x.shape[0], g.channel_count(), x.shape[2] * stride, x.shape[3] * stride};
  if (!g.fits(shape)) return false;
  g.offer(g.onnx().deconv(g.read(x), shape[1], size, stride), shape);
  return true;
}

bool pooling(GrowingGraph& g, const Image& x) {
  const char* type = g.one_of({"MaxPool", "AveragePool"});
  const int size = g.between(2, 3);
  const int stride = g.between(1, 2);
  const int pad = size == 3 ? g.between(0, 1) : 0;
  const int ceil_mode = pad == 0 ? g.between(0, 1) : 0;
  const auto pooled = [&](std::int64_t side) {
    return (side + 2L * pad - size + ceil_mode * (stride - 1)) / stride + 1;
  };
  const Ints shape = with_plane(x.shape, pooled(x.shape[2]), pooled(x.shape[3]));
  if (!g.fits(shape)) return false;
  g.offer(g.onnx().pool(type, g.read(x), size, stride, pad, ceil_mode), shape);
  return true;
}

bool padding(GrowingGraph& g, const Image& x) {
  const auto mode = g.one_of<std::string>({"constant", "constant", "reflect"});
  Ints pads(8);
  Ints shape = x.shape;
  for (int axis = mode == "constant" && g.one_in(3) ? 1 : 2; axis < 4; ++axis) {
    pads[axis] = g.between(0, 2);
    pads[axis + 4] = g.between(0, 2);
    shape[axis] += pads[axis] + pads[axis + 4];
  }
  if (!g.fits(shape)) return false;
  g.offer(g.onnx().pad(g.read(x), mode, pads), shape);
  return true;
}

bool resizing(GrowingGraph& g, const Image& x) {
  const bool shrinks = x.shape[2] % 2 == 0 && x.shape[3] % 2 == 0 && g.one_in(2);
  const Ints shape = shrinks ? with_plane(x.shape, x.shape[2] / 2, x.shape[3] / 2)
                             : with_plane(x.shape, x.shape[2] * 2, x.shape[3] * 2);
  if (!g.fits(shape)) return false;
  const bool linear = g.one_in(2);
  const char* coordinates = linear ? g.one_of({"half_pixel", "align_corners", "asymmetric"}) : "asymmetric";
  g.offer(g.onnx().resize(g.read(x), shrinks ? 0.5F : 2.0F, linear ? "linear" : "nearest", coordinates), shape);
  return true;
}

bool binary(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  const Tensor other = g.one_in(8) ? g.add_input(x.shape) : same_shape_as(g, x);
  const auto type = g.one_of<std::string>({"Add", "Add", "Add", "Sub", "Mul", "Max", "Min", "Sum"});
  // The other may hold the same values, which must not cancel, or be squared again and again.
  std::vector<Tensor> inputs{g.read(x), type == "Sub" || type == "Mul" ? b.node("Cos", {other}) : other};
  if (type == "Sum") inputs.push_back(same_shape_as(g, x));
  g.offer(b.node(type, inputs), x.shape);
  return true;
}

bool constant_broadcast(GrowingGraph& g, const Image& x) {
  const Ints channel{x.channels, 1, 1};
  const Ints shape =
      g.one_of<Ints>({{}, channel, {1, x.channels, 1, 1}, {x.shape[3]}, {x.shape[2], 1}, with_size(x.shape, 0, 1)});
  const char* type = g.one_of({"Add", "Sub", "Mul", "Div"});
  const bool constant_first = g.one_in(3) && type != std::string("Div");
  const Tensor constant = g.onnx().weights(kBroadcastsFreely || shape.empty() ? shape : channel, 0.5, 1.5);
  g.read(x);
  g.offer(constant_first ? g.onnx().node(type, {constant, x}) : g.onnx().node(type, {x, constant}), x.shape);
  return true;
}

/// The reduction is broadcast back, as alone it would be too small an output to judge.
/// The importer of OpenCV 4.6 throws on a gate of one channel.
bool takes_gate(const Image& x) { return kBroadcastsFreely || x.channels > 1; }

bool reduction(GrowingGraph& g, const Image& x) {
  if (!takes_gate(x)) return false;
  OnnxBuilder& b = g.onnx();
  const Ints axes = g.one_of<Ints>({{1}, {2}, {3}, {2, 3}, {2, 3}});
  const auto type =
      g.one_of<std::string>({"ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceL2"});
  Tensor reduced = b.reduce(type, g.read(x), kBroadcastsFreely ? axes : Ints{2, 3});
  if (type == "ReduceSum" || type == "ReduceL2") reduced = b.node("Mul", {reduced, b.scalar(0.02F)});
  const bool adds = g.one_in(2) && (kBroadcastsFreely || x.shape[0] == 1);
  g.offer(adds ? b.node("Add", {x, reduced}) : b.node("Mul", {x, b.node("Sigmoid", {reduced})}), x.shape);
  return true;
}

bool squeeze_excite(GrowingGraph& g, const Image& x) {
  if (!takes_gate(x)) return false;
  OnnxBuilder& b = g.onnx();
  const Tensor squeezed = b.node("Relu", {b.conv(b.node("GlobalAveragePool", {g.read(x)}), g.between(2, 8), 1)});
  const char* type = g.one_of({"Sigmoid", "HardSigmoid"});
  const Tensor gate = b.node(type, {b.conv(squeezed, x.channels, 1)});
  g.offer(g.one_in(2) ? b.node("Mul", {x, gate}) : b.node("Mul", {gate, x}), x.shape);
  return true;
}

bool softmax(GrowingGraph& g, const Image& x) {
  const int axis = any_axis(g);
  if (x.shape[axis] < 3) return false;
  const Image shares = g.offer(g.onnx().node("Softmax", {g.read(x)}, {{"axis", axis}}), x.shape);
  g.offer(g.onnx().node("Add", {g.read(shares), x}), x.shape);
  return true;
}

// A large epsilon keeps a flat stretch of x from magnifying its rounding.
constexpr float kEpsilon = 0.1F;

bool instance_norm(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  const std::vector<Tensor> inputs{g.read(x), b.weights({x.channels}, 0.5, 1.5), b.weights({x.channels}, -0.3, 0.3)};
  g.offer(b.node("InstanceNormalization", inputs, {{"epsilon", kEpsilon}}), x.shape);
  return true;
}

/// Over the channels, as in ConvNeXt.
bool layer_norm(GrowingGraph& g, const Image& x) {
  if (kNewestOpset < 17 || x.channels < 3) return false;
  OnnxBuilder& b = g.onnx();
  const std::vector<Tensor> inputs{b.transpose(g.read(x), {0, 2, 3, 1}), b.weights({x.channels}, 0.5, 1.5),
                                   b.weights({x.channels}, -0.3, 0.3)};
  const Tensor normal = b.node("LayerNormalization", inputs, {{"axis", -1}, {"epsilon", kEpsilon}});
  g.offer(b.transpose(normal, {0, 3, 1, 2}), x.shape);
  return true;
}

/// Mixes the channels of each pixel, as a transformer's linear layer does.
bool linear(GrowingGraph& g, const Image& x) {
  const Ints shape = with_size(x.shape, 1, g.channel_count());
  if (!g.fits(shape)) return false;
  OnnxBuilder& b = g.onnx();
  const double bound = weight_bound(x.channels);
  const Tensor tokens = b.transpose(b.reshape(g.read(x), {shape[0], x.channels, shape[2] * shape[3]}), {0, 2, 1});
  Tensor mixed = b.node("MatMul", {tokens, b.weights({x.channels, shape[1]}, -bound, bound)});
  if (g.one_in(2)) mixed = b.node("Add", {mixed, b.weights({shape[1]}, -0.2, 0.2)});
  g.offer(b.reshape(b.transpose(mixed, {0, 2, 1}), shape), shape);
  return true;
}

/// Each channel is a head, and each row a token.
bool attention(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  const Tensor keys = b.transpose(b.node("Tanh", {same_shape_as(g, x)}), {0, 1, 3, 2});
  const Tensor scores = b.node("Mul", {b.node("MatMul", {g.read(x), keys}), b.scalar(0.25F)});
  g.offer(b.node("MatMul", {b.node("Softmax", {scores}, {{"axis", 3}}), x}), x.shape);
  return true;
}

/// As transformers have it, with heads of a depth that the fused kernel takes.
bool headed_attention(GrowingGraph& g, const Image& x) {
  OnnxBuilder& b = g.onnx();
  const std::int64_t count = x.shape[2] * x.shape[3];
  const std::int64_t heads = g.between(1, 2);
  const auto depth = g.one_of<std::int64_t>({32, 64});
  if (count > 128) return false;
  const auto projected = [&](const Tensor& tokens, std::int64_t from, std::int64_t to) {
    return b.node("MatMul", {tokens, b.weights({from, to}, -weight_bound(from), weight_bound(from))});
  };
  const Tensor tokens = b.transpose(b.reshape(g.read(x), {x.shape[0], x.channels, count}), {0, 2, 1});
  const auto part = [&](const Tensor& from, const Ints& order) {
    return b.transpose(b.reshape(projected(from, x.channels, heads * depth), {x.shape[0], count, heads, depth}), order);
  };
  const Tensor queries = part(tokens, {0, 2, 1, 3});
  const Tensor keys = part(b.node("Tanh", {tokens}), {0, 2, 3, 1});
  const Tensor scores = b.node("Mul", {b.node("MatMul", {queries, keys}), b.scalar(0.125F)});
  const Tensor shares = b.node("Softmax", {scores}, {{"axis", 3}});
  const Tensor mixed = b.transpose(b.node("MatMul", {shares, part(tokens, {0, 2, 1, 3})}), {0, 2, 1, 3});
  Tensor result = projected(b.reshape(mixed, {x.shape[0], count, heads * depth}), heads * depth, x.channels);
  if (g.one_in(2)) result = b.node("Add", {result, tokens});
  g.offer(b.reshape(b.transpose(result, {0, 2, 1}), x.shape), x.shape);
  return true;
}

bool concatenation(GrowingGraph& g, const Image& x) {
  const int axis = any_axis(g);
  const auto joins = [&](const Image& other) { return with_size(other.shape, axis, x.shape[axis]) == x.shape; };
  std::vector<Image> parts{x};
  Ints shape = x.shape;
  for (int more = g.between(1, 3); more > 0; --more) {
    const Image part = g.one_in(6) ? x : g.another_image(x, joins);
    if (!g.fits(with_size(shape, axis, shape[axis] + part.shape[axis]))) continue;
    shape[axis] += part.shape[axis];
    parts.insert(g.one_in(2) ? parts.begin() : parts.end(), part);
  }
  if (parts.size() == 1) return false;
  for (const Image& part : parts) g.read(part);
  g.offer(g.onnx().concat({parts.begin(), parts.end()}, axis), shape);
  return true;
}

bool slicing(GrowingGraph& g, const Image& x) {
  const int axis = any_axis(g);
  const int begin = g.between(0, x.shape[axis] / 2);
  const int end = g.between(begin + 1, x.shape[axis]);
  const int step = g.one_of({1, 1, 1, 2});
  const Ints shape = with_size(x.shape, axis, (end - begin + step - 1) / step);
  if (!g.fits(shape)) return false;
  g.offer(g.onnx().slice(g.read(x), axis, begin, end, step), shape);
  return true;
}

/// Cuts x in two by a Split or by Slices. The result is empty if a part would be too small.
std::vector<Image> cut(GrowingGraph& g, const Image& x, int axis) {
  const std::int64_t size = x.shape[axis];
  const std::int64_t first = g.one_in(2) ? size / 2 : g.between(1, size);
  const Ints head = with_size(x.shape, axis, first);
  const Ints tail = with_size(x.shape, axis, size - first);
  if (!g.fits(head) || !g.fits(tail)) return {};
  OnnxBuilder& b = g.onnx();
  g.read(x);
  const std::vector<Tensor> parts = g.one_in(3) ? std::vector{b.slice(x, axis, 0, first), b.slice(x, axis, first, size)}
                                                : b.split(x, axis, {first, size - first});
  return {g.offer(parts[0], head), g.offer(parts[1], tail)};
}

bool splitting(GrowingGraph& g, const Image& x) { return !cut(g, x, any_axis(g)).empty(); }

/// The parts of x and something made of one, joined again, as in YOLO's C2f and in ShuffleNet.
bool cut_and_join(GrowingGraph& g, const Image& x) {
  const int axis = any_axis(g);
  std::vector<Image> parts = cut(g, x, axis);
  if (parts.empty()) return false;
  if (g.one_in(2)) std::swap(parts[0], parts[1]);
  Ints shape = with_size(x.shape, axis, x.shape[axis] + parts[1].shape[axis]);
  const int kind = g.between(1, 4);
  if (kind <= 2 && g.fits(shape)) {
    parts.push_back(kind == 1 ? parts[1] : convolved(g, parts[1], parts[1].channels));
  } else {
    shape = x.shape;
    if (kind == 3) parts[1] = activated(g, parts[1]);
  }
  for (const Image& part : parts) g.read(part);
  g.offer(g.onnx().concat({parts.begin(), parts.end()}, axis), shape);
  return true;
}

/// What a reshape or transpose gives is often convolved, which wants another layout than the move does.
void offer_moved(GrowingGraph& g, const Tensor& moved, const Ints& shape) {
  const Image image = g.offer(moved, shape);
  const int channels = g.channel_count();
  if (g.one_in(2) && g.fits(with_size(shape, 1, channels))) convolved(g, image, channels);
}

bool reshaping(GrowingGraph& g, const Image& x) {
  const int from = g.between(1, 3);
  const int to = g.between(1, 3);
  const std::int64_t factor = g.one_of<std::int64_t>({2, 2, 3});
  Ints shape = x.shape;
  if (shape[from] % factor == 0) {
    shape[from] /= factor;
    shape[to] *= factor;
  } else {
    std::swap(shape[from], shape[to]);
  }
  if (!g.fits(shape)) return false;
  offer_moved(g, g.onnx().reshape(g.read(x), shape), shape);
  return true;
}

bool transposing(GrowingGraph& g, const Image& x) {
  const Ints order = g.one_of<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}, {0, 1, 3, 2}, {0, 2, 1, 3}, {0, 3, 2, 1}});
  const Ints shape{x.shape[0], x.shape[order[1]], x.shape[order[2]], x.shape[order[3]]};
  if (!g.fits(shape)) return false;
  offer_moved(g, g.onnx().transpose(g.read(x), order), shape);
  return true;
}

bool channel_shuffle(GrowingGraph& g, const Image& x) {
  if (x.channels % 2 != 0) return false;
  OnnxBuilder& b = g.onnx();
  const Tensor groups = b.reshape(g.read(x), {x.shape[0], 2, x.channels / 2, x.shape[2], x.shape[3]});
  offer_moved(g, b.reshape(b.transpose(groups, {0, 2, 1, 3, 4}), x.shape), x.shape);
  return true;
}

bool depth_to_space(GrowingGraph& g, const Image& x) {
  const Ints shape{x.shape[0], x.channels / 4, x.shape[2] * 2, x.shape[3] * 2};
  if (x.channels % 4 != 0 || !g.fits(shape)) return false;
  const Attributes attributes{{"blocksize", 2}, {"mode", g.one_of<std::string>({"DCR", "CRD"})}};
  offer_moved(g, g.onnx().node("DepthToSpace", {g.read(x)}, attributes), shape);
  return true;
}

/// A step that stands here more than once is taken more often.
Step any_step(GrowingGraph& g) {
  return g.one_of<Step>(
      {convolution,   convolution,   convolution,     convolution,    fusable_chain,      fusable_chain, fusable_chain,
       activation,    activation,    open_swish,      batch_norm,     deconvolution,      pooling,       pooling,
       padding,       resizing,      binary,          binary,         constant_broadcast, reduction,     squeeze_excite,
       softmax,       instance_norm, layer_norm,      linear,         attention,          concatenation, concatenation,
       concatenation, slicing,       slicing,         splitting,      cut_and_join,       cut_and_join,  cut_and_join,
       reshaping,     transposing,   channel_shuffle, depth_to_space, headed_attention});
}

}  // namespace

RandomGraph random_graph(int seed, int steps) {
  GrowingGraph g(seed);
  g.add_input({g.between(1, 3), g.channel_count(), g.between(4, 10), g.between(4, 10)});
  for (int taken = 0; taken < steps;) {
    const Step step = any_step(g);
    if (step(g, g.any_image())) ++taken;
  }
  return g.finish();
}

}  // namespace dnncuda::test
