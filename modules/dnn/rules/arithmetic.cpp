#include <cmath>
#include <map>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/affine.hpp"
#include "layers/binary.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;
using layers::Affine;
using layers::BinaryKind;
using layers::Epilogue;

/// A constant as one number for each channel of `shape`, if that is how it broadcasts. Otherwise empty.
std::vector<float> per_channel(const std::optional<layers::Constant>& constant, const Dims& shape) {
  if (!constant || shape.size() < 2 || constant->shape.size() > shape.size()) return {};
  const float* values = constant->data.get();
  const std::int64_t count = csl::element_count(constant->shape);
  std::vector<float> terms(shape[1], values[0]);
  if (count == 1) return terms;
  Dims aligned = constant->shape;
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  if (count != shape[1] || aligned[1] != count) return {};
  terms.assign(values, values + count);
  return terms;
}

/// x `kind` constant as an epilogue, if it is one.
std::optional<Epilogue> as_channel_terms(BinaryKind kind, std::vector<float> terms) {
  if (terms.empty()) return std::nullopt;
  for (float& term : terms) {
    if (kind == BinaryKind::Subtract) term = -term;
    if (kind == BinaryKind::Divide) term = 1 / term;
    if (!std::isfinite(term)) return std::nullopt;  // Folded into weights, it would turn infinities into NaN.
  }
  if (kind == BinaryKind::Add || kind == BinaryKind::Subtract) return Epilogue{{}, terms};
  if (kind == BinaryKind::Multiply || kind == BinaryKind::Divide) return Epilogue{terms};
  return std::nullopt;
}

ValueId combine_all(LayerImport& layer, BinaryKind kind, const Values& terms) {
  ValueId result = terms.at(0);
  for (std::size_t i = 1; i < terms.size(); ++i) result = add_arithmetic(layer, kind, result, terms[i]);
  return result;
}

std::string operation_of(const LayerImport& layer) {
  return cv::toLowerCase(layer.params().get<cv::String>("operation", "sum"));
}

BinaryKind kind_of(const std::string& operation) {
  const std::map<std::string, BinaryKind> kinds{{"sum", BinaryKind::Add},       {"add", BinaryKind::Add},
                                                {"mean", BinaryKind::Add},      {"sub", BinaryKind::Subtract},
                                                {"prod", BinaryKind::Multiply}, {"mul", BinaryKind::Multiply},
                                                {"div", BinaryKind::Divide},    {"max", BinaryKind::Max},
                                                {"min", BinaryKind::Min},       {"pow", BinaryKind::Pow}};
  const auto found = kinds.find(operation);
  if (found == kinds.end()) decline("there is no GPU node for the operation \"" + operation + "\"");
  return found->second;
}

Values import_eltwise(LayerImport& layer) {
  layer.as<ocv::EltwiseLayer>();
  Values terms = layer.inputs();
  const Dims output = layer.output_shape();
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Dims shape = layer.shape(terms[i]);
    if (shape.size() != output.size() || shape[1] != output[1]) decline("its inputs differ in rank or in channels");
    if (layer.params().has("coeff")) {
      terms[i] = add_scaling(layer, terms[i], layer.params().get("coeff").get<float>(static_cast<int>(i)));
    }
  }
  return {combine_all(layer, kind_of(operation_of(layer)), terms)};
}

#if CV_VERSION_MINOR >= 7
Values import_nary(LayerImport& layer) {
  layer.as<ocv::NaryEltwiseLayer>();
  const std::string operation = operation_of(layer);
  const ValueId result = combine_all(layer, kind_of(operation), layer.inputs());
  return {operation == "mean" ? add_scaling(layer, result, 1 / static_cast<float>(layer.inputs().size())) : result};
}
#endif

/// The shape in which `count` factors broadcast over `shape`: they cover the shortest run of axes from `axis` on.
Dims factor_shape(const Dims& shape, int axis, std::int64_t count) {
  Dims factors(shape.size(), 1);
  for (std::size_t i = axis; i < shape.size() && csl::element_count(factors) != count; ++i) factors[i] = shape[i];
  if (csl::element_count(factors) != count) decline("its factors cover no run of axes");
  return factors;
}

Values import_scale(LayerImport& layer) {
  const auto& scale = layer.as<ocv::ScaleLayer>();
  if (layer.params().get<cv::String>("mode", "scale") != "scale") decline("it compares instead of scaling");
  const std::vector<cv::Mat>& blobs = layer.blobs();
  if (layer.inputs().size() != (blobs.empty() ? 2U : 1U)) decline("it has both weights and a second input");
  ValueId result = layer.inputs()[0];
  const auto apply = [&](BinaryKind kind, std::size_t blob) {
    const std::int64_t count = blobs.empty() ? csl::element_count(layer.shape(layer.inputs()[1]))
                                             : static_cast<std::int64_t>(blobs[blob].total());
    const Dims shape = factor_shape(layer.shape(result), count == 1 ? 0 : layer.axis_of(result, scale.axis), count);
    result = add_arithmetic(
        layer, kind, result,
        blobs.empty() ? layer.reshape(layer.inputs()[1], shape) : layer.add_constant(blobs[blob], shape));
  };
  if (blobs.size() == 2 || !scale.hasBias) apply(BinaryKind::Multiply, 0);
  if (scale.hasBias) apply(BinaryKind::Add, blobs.size() - 1);
  return {result};
}

Values import_batch_norm(LayerImport& layer) {
  const auto& norm = layer.as<ocv::BatchNormLayer>();
  const std::vector<cv::Mat>& blobs = layer.blobs();
  // Caffe stores sums, with their count in a third blob.
  double average = 1;
  if (!norm.hasWeights && !norm.hasBias && blobs.size() > 2 && layer.params().get<bool>("use_global_stats", true)) {
    const double count = to_floats(blobs[2]).at(0);
    average = count == 0 ? 0 : 1 / count;
  }
  const std::vector<float> mean = to_floats(blobs.at(0));
  const auto terms = [&](bool present, std::size_t blob, float otherwise) {
    std::vector<float> values = present ? to_floats(blobs.at(blob)) : std::vector<float>(mean.size(), otherwise);
    if (values.size() != mean.size()) decline("its statistics differ in length");
    return values;
  };
  const std::vector<float> variance = terms(true, 1, 0);
  Epilogue line{terms(norm.hasWeights, blobs.size() - (norm.hasBias ? 2 : 1), 1),
                terms(norm.hasBias, blobs.size() - 1, 0)};
  for (std::size_t c = 0; c < mean.size(); ++c) {
    const double factor = line.scale[c] / std::sqrt(variance[c] * average + norm.epsilon);
    line.scale[c] = static_cast<float>(factor);
    line.shift[c] = static_cast<float>(line.shift[c] - factor * mean[c] * average);
  }
  return {layer.add(Affine(line), {layer.input()})};
}

const bool kRegistered = register_rules({
    {"Eltwise", import_eltwise},
    {"Scale", import_scale},
    {"Shift", import_scale},
    {"BatchNorm", import_batch_norm},
#if CV_VERSION_MINOR >= 7
    {"NaryEltwise", import_nary},
#endif
});

}  // namespace

ValueId add_scaling(LayerImport& layer, ValueId value, float factor) {
  if (factor == 1) return value;
  return add_arithmetic(layer, BinaryKind::Multiply, value,
                        layer.add_constant(cv::Mat(1, 1, CV_32F, cv::Scalar(factor)), {1}));
}

ValueId add_arithmetic(LayerImport& layer, BinaryKind kind, ValueId a, ValueId b) {
  if ((kind == BinaryKind::Add || kind == BinaryKind::Multiply) && layer.constant(a)) std::swap(a, b);
  if (const std::optional<Epilogue> line = as_channel_terms(kind, per_channel(layer.constant(b), layer.shape(a)))) {
    return layer.add(Affine(*line), {a});
  }
  if (kind == BinaryKind::Add && layer.shape(a) == layer.shape(b)) return layer.add(Affine({{}, {}, true}), {a, b});
  return layer.add(layers::Binary(kind), {a, b});
}

}  // namespace dnncuda::dnn
