#include <cmath>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/lrn.hpp"
#include "layers/softmax.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;
using layers::Lrn;
using layers::Softmax;

Values import_softmax(LayerImport& layer) {
  const Softmax::Form form = layer.as<ocv::SoftmaxLayer>().logSoftMax ? Softmax::Form::Log : Softmax::Form::Plain;
  const int axis = layer.params().get<int>("axis", CV_VERSION_MINOR >= 9 ? -1 : 1);
  return {layer.add(Softmax(layer.axis_of(layer.input(), axis), form), {layer.input()})};
}

Values import_lrn(LayerImport& layer) {
  const auto& lrn = layer.as<ocv::LRNLayer>();
  const bool within = layer.params().get<cv::String>("norm_region", "ACROSS_CHANNELS") == "WITHIN_CHANNEL";
  const double window_size = std::pow(lrn.size, within ? 2 : 1);
  const csl::LrnDescriptor descriptor(csl::LrnWindow(lrn.size),
                                      csl::LrnAlpha(lrn.alpha * (lrn.normBySize ? 1 : window_size)),
                                      csl::LrnBeta(lrn.beta), csl::LrnK(lrn.bias));
  return {
      layer.add(Lrn(within ? Lrn::Region::WithinChannel : Lrn::Region::AcrossChannels, descriptor), {layer.input()})};
}

const bool kRegistered =
    register_rules({{"Softmax", import_softmax}, {"SoftMax", import_softmax}, {"LRN", import_lrn}});

}  // namespace
}  // namespace dnncuda::dnn
