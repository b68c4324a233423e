#include <numeric>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/binary.hpp"
#include "layers/inner_product.hpp"
#include "layers/matmul.hpp"
#include "layers/permute.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;
using layers::InnerProduct;

/// Swaps the last two axes, if the layer has this flag set.
ValueId transposed_if(LayerImport& layer, const char* flag, ValueId value) {
  if (!layer.params().get<bool>(flag, false)) return value;
  std::vector<int> order(layer.shape(value).size());
  if (order.size() < 2) decline("it transposes a vector");
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), *(order.end() - 2));
  return layer.add(layers::Permute(order), {value});
}

/// Treats all axes of x before the features as rows.
ValueId times_weights(LayerImport& layer, ValueId x, InnerProduct op) {
  const std::int64_t features = op.weights.shape[1 - op.output_axis()];
  return layer.add(std::move(op), {layer.reshape(x, {csl::element_count(layer.shape(x)) / features, features})});
}

Values import_inner_product(LayerImport& layer) {
  layer.as<ocv::InnerProductLayer>();
  const std::vector<cv::Mat>& blobs = layer.blobs();
  if (blobs.empty()) {
    if (layer.inputs().size() != 2) decline("it has neither weights nor two inputs");
    if (CV_VERSION_MINOR < 7) return {layer.add(layers::MatMul(), layer.inputs())};
    return {layer.add(layers::MatMul(), {transposed_if(layer, "transA", layer.inputs()[0]),
                                         transposed_if(layer, "transB", layer.inputs()[1])})};
  }
  const Dims output = layer.output_shape();
  const Dims weights{output.back(),
                     csl::element_count(layer.shape(layer.input())) * output.back() / csl::element_count(output)};
  InnerProduct op(to_constant(blobs[0], weights), InnerProduct::Order::OutputsByInputs);
  if (layer.params().get<bool>("bias_term", true)) op.epilogue.shift = to_floats(blobs.at(1));
  return {layer.reshape(times_weights(layer, layer.input(), std::move(op)), output)};
}

#if CV_VERSION_MINOR >= 9
/// alpha * a * b, where b is the first blob or else the second input. A constant matrix leaves the result of rank 2.
ValueId scaled_product(LayerImport& layer, bool constant_b) {
  const ValueId a = transposed_if(layer, "transA", layer.inputs().at(0));
  const ValueId b =
      constant_b ? layer.add_constant(layer.blobs().at(0), to_dims(shape_of(layer.blobs()[0]))) : layer.inputs().at(1);
  const std::optional<layers::Constant> weights = layer.constant(b);
  const auto order = layer.params().get<bool>("transB", false) ? InnerProduct::Order::OutputsByInputs
                                                               : InnerProduct::Order::InputsByOutputs;
  const ValueId product = weights && weights->shape.size() == 2
                              ? times_weights(layer, a, InnerProduct(*weights, order))
                              : layer.add(layers::MatMul(), {a, transposed_if(layer, "transB", b)});
  return add_scaling(layer, product, layer.params().get<float>("alpha", 1));
}

/// Adds beta * c. OpenCV keeps a vector as a column, with its true rank in a parameter.
ValueId plus_bias(LayerImport& layer, ValueId product, bool constant_c) {
  const float beta = layer.params().get<float>("beta", 1);
  Dims shape = constant_c ? to_dims(shape_of(layer.blobs().back())) : layer.shape(layer.inputs().back());
  int rank = layer.params().get<int>("real_ndims_C", -1);
  if (rank < 0) {
    // A computed bias has no such parameter. A column as long as a row of the product is a vector.
    const Dims whole = layer.shape(product);
    rank = shape == Dims{whole.back(), 1} ? 1 : 2;
    if (rank == 1 && whole.back() > 1 && whole.back() == *(whole.end() - 2))
      decline("its bias may be a row or a column");
  }
  if (rank <= 1) shape = {csl::element_count(shape)};
  const ValueId bias = constant_c ? layer.add_constant(layer.blobs().back() * beta, shape)
                                  : add_scaling(layer, layer.reshape(layer.inputs().back(), shape), beta);
  return add_arithmetic(layer, layers::BinaryKind::Add, product, bias);
}

Values import_gemm(LayerImport& layer) {
  layer.as<ocv::GemmLayer>();
  const cv::dnn::LayerParams& params = layer.params();
  const ValueId product = layer.reshape(scaled_product(layer, params.get<bool>("constB", false)), layer.output_shape());
  if (!params.get<bool>("have_bias", false)) return {product};
  return {plus_bias(layer, product, params.get<bool>("constC", false))};
}

Values import_matmul(LayerImport& layer) {
  layer.as<ocv::MatMulLayer>();
  const bool constant = !layer.blobs().empty();
  const ValueId product = layer.reshape(scaled_product(layer, constant), layer.output_shape());
  if (layer.inputs().size() + layer.blobs().size() < 3) return {product};
  if (layer.params().get<float>("beta", 1) != 1) decline("it scales its bias");
  return {plus_bias(layer, product, constant)};
}
#endif

const bool kRegistered = register_rules({
    {"InnerProduct", import_inner_product},
#if CV_VERSION_MINOR >= 9
    {"Gemm", import_gemm},
    {"MatMul", import_matmul},
#endif
});

}  // namespace
}  // namespace dnncuda::dnn
