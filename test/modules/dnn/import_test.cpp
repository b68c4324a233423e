// Each import rule, and the passes, against OpenCV's CPU.
#include "test/modules/dnn/import_fixture.hpp"

namespace dnncuda::test {
namespace {

class Families : public NetTest, public testing::WithParamInterface<std::string> {};

TEST_P(Families, MatchTheCpu) {
  for (const int batch : {1, 5})
    expect_match([&] { return classifier(GetParam(), batch); }, {{batch, 3, kSide, kSide}});
}

INSTANTIATE_TEST_SUITE_P(Small, Families, testing::ValuesIn(classifier_families()),
                         [](const auto& info) { return info.param; });

TEST_F(Import, Activations) {
  for (const char* type : {"ReLU", "ReLU6", "Sigmoid", "Swish", "TanH", "Mish", "ELU", "Selu", "HardSigmoid",
                           "HardSwish", "Softplus", "BNLL", "AbsVal", "Exp", "Identity"}) {
    check_layer(type, {});
  }
  if (kOpenCvVersion >= 408) {
    for (const char* type : {"Gelu", "GeluApproximation"}) check_layer(type, {});
  }
  check_layer("ReLU", {{"negative_slope", 0.1}});
  check_layer("ReLU6", {{"min_value", -0.5}, {"max_value", 0.7}});
  check_layer("ELU", {{"alpha", 0.3}});
  check_layer("Exp", {{"base", 2.0}, {"scale", 0.5}, {"shift", 1.0}});
  check_layer("Power", {{"power", 2.0}, {"scale", 0.5}, {"shift", -1.0}});
  check_layer("Power", {{"scale", 3.0}, {"shift", 1.0}});
  check_layer("Dropout", {{"scale_train", 0}, {"dropout_ratio", 0.25}});
  check_layer("PReLU", {}, {uniform({1, 6})});
  check_layer("PReLU", {}, {cv::Mat(1, 6, CV_32F, cv::Scalar(0.2))});
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    return std::vector{b.node("Log", {b.node("Sigmoid", {x})}), b.node("Sqrt", {b.node("Exp", {x})})};
  });
}

TEST_F(Import, BatchNormAndScale) {
  const cv::Mat variance = uniform({1, 6}, 0.5, 2);
  check_layer("BatchNorm", {}, {uniform({1, 6}), variance, cv::Mat(1, 1, CV_32F, cv::Scalar(3))});
  check_layer("BatchNorm", {{"has_weight", 1}, {"eps", 0.1}}, {uniform({1, 6}), variance, uniform({1, 6})});
  check_layer("Scale", {{"bias_term", 1}}, {uniform({1, 6}), uniform({1, 6})});
  check_layer("Scale", {{"bias_term", 1}}, {uniform({1, 6})});
  check_layer("Scale", {{"axis", 2}}, {uniform({9, 10})});
  check_layer("Scale", {{"axis", 0}}, {}, {{2, 6, 9, 10}, {2, 6}});
  check_layer("Shift", {}, {uniform({2, 6})});
}

TEST_F(Import, Eltwise) {
  const Shapes three(3, {2, 6, 4, 5});
  for (const char* operation : {"sum", "prod", "max", "min"})
    check_layer("Eltwise", {{"operation", operation}}, {}, three);
  check_layer("Eltwise", {{"coeff", list<double>({1, -1, 0.5})}}, {}, three);
  check_layer("Eltwise", {{"operation", "prod"}}, {}, {{2, 6, 1, 1}, {2, 6, 4, 5}});
}

TEST_F(Import, ArithmeticWithConstants) {
  for (const char* type : {"Add", "Sub", "Mul", "Div"}) {
    SCOPED_TRACE(type);
    for (const Ints& shape : {Ints{1}, Ints{1, 8, 1, 1}, Ints{8, 1, 1}, Ints{1, 8, 9, 10}}) {
      OnnxBuilder b;
      const Tensor y = b.node(type, {b.conv(b.input({1, 3, 9, 10}), 8, 3), b.weights(shape, 0.5, 2)});
      expect_match([&] { return b.load({y}); }, {{1, 3, 9, 10}});
    }
  }
}

TEST_F(Import, ConvolutionWindows) {
  const Blobs filters{uniform({4, 6, 3, 3}), uniform({1, 4})};
  const std::vector<std::vector<Setting>> windows{{{"stride", 2}, {"pad_mode", "SAME"}},
                                                  {{"stride", 4}, {"pad_mode", "SAME"}},
                                                  {{"stride", 2}, {"pad_mode", "VALID"}, {"pad", 1}},
                                                  {{"dilation", 2}, {"pad", 2}},
                                                  {{"stride_h", 1}, {"stride_w", 3}, {"pad_h", 0}, {"pad_w", 2}}};
  for (std::vector<Setting> settings : windows) {
    settings.insert(settings.end(), {{"kernel_size", 3}, {"num_output", 4}});
    check_layer("Convolution", settings, filters);
  }
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    return std::vector{b.conv(x, 8, 3, 2, 1, {{"pads", Ints{0, 1, 2, 0}}}), b.conv(x, 16, 3, 1, 8)};
  });
}

TEST_F(Import, PoolingWindows) {
  for (const char* kind : {"max", "ave", "sum"}) {
    for (const int flag : {0, 1}) {
      check_layer("Pooling", {{"pool", kind}, {"kernel_size", 3}, {"stride", 2}, {"pad", 1}, {"ceil_mode", flag}});
      check_layer(
          "Pooling",
          {{"pool", kind}, {"kernel_size", 4}, {"stride", 3}, {"pad_mode", "SAME"}, {"ave_pool_padded_area", flag}});
    }
    check_layer("Pooling", {{"pool", kind}, {"global_pooling", 1}});
    check_layer("Pooling", {{"pool", kind}, {"global_pooling_h", 1}, {"kernel_w", 2}});
    check_layer("Pooling", {{"pool", kind}, {"kernel_size", 3}, {"pad", list<int>({0, 1, 2, 0})}});
  }
}

TEST_F(Import, MatrixProducts) {
  check_layer("InnerProduct", {{"num_output", 7}}, {uniform({7, 540}), uniform({1, 7})});
  check_layer("InnerProduct", {{"num_output", 7}, {"axis", 2}, {"bias_term", 0}}, {uniform({7, 90})});
  check_layer("InnerProduct", {}, {}, {{2, 3, 4, 5}, {2, 3, 5, 6}});
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    const Tensor rows = b.node("Flatten", {x}, {{"axis", 1}});
    return std::vector{b.node("MatMul", {rows, b.weights({720, 5}, -0.1, 0.1)})};
  });
  if (kOpenCvVersion < 409) return;  // Its importer drops these attributes.
  for (const Ints& bias : {Ints{1}, Ints{5}, Ints{720, 1}, Ints{720, 5}}) {
    check_onnx([&](OnnxBuilder& b, const Tensor& x) {
      const std::vector<Tensor> inputs{b.node("Flatten", {x}, {{"axis", 1}}), b.weights({2, 5}, -1, 1),
                                       b.weights(bias, -1, 1)};
      return std::vector{b.node("Gemm", inputs, {{"transA", 1}, {"alpha", 0.5F}, {"beta", 2.0F}})};
    });
  }
}

TEST_F(Import, GemmWithAComputedBias) {
  if (kOpenCvVersion < 409 || kOpenCvVersion >= 500)
    GTEST_SKIP() << "this OpenCV has no Gemm whose vectors are columns";
  // Against the formula: OpenCV's CPU reads past the end of such a bias.
  Net net = on_gpu(single_layer("Gemm", {{"have_bias", 1}, {"beta", 2.0}}, {}, 3));
  const Blobs inputs{uniform({3, 5}), uniform({5, 4}), uniform({4, 1})};
  check::set_inputs(net, inputs);
  EXPECT_TRUE(is_near(net.forward(), inputs[0] * inputs[1] + 2 * cv::repeat(inputs[2].t(), 3, 1)));
}

TEST_F(Import, SoftmaxAndLrn) {
  check_layer("Softmax", {});
  for (int axis = -1; axis < 3; ++axis) check_layer("Softmax", {{"axis", axis}, {"log_softmax", axis % 2}});
  for (const char* region : {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) {
    for (const int by_size : {0, 1}) {
      check_layer(
          "LRN",
          {{"norm_region", region}, {"norm_by_size", by_size}, {"local_size", 3}, {"alpha", 0.7}, {"bias", 2.0}});
    }
  }
}

TEST_F(Import, ShapesAndMoves) {
  check_layer("Flatten", {{"axis", 2}});
  check_layer("Reshape", {{"dim", list<int>({0, -1, 5})}});
  check_layer("Permute", {{"order", list<int>({0, 2, 3, 1})}});
  check_layer("Padding", {{"paddings", list<int>({0, 0, 1, 2, 0, 3})}, {"value", 2.5}});
  for (int axis = -1; axis < 3; ++axis) check_layer("Concat", {{"axis", axis}}, {}, {{2, 8, 4, 4}, {2, 8, 4, 4}});
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    const Tensor folded{b.node("Reshape", {x, b.integers({2, 16, 9, 5})}).name, 16};
    return std::vector{b.conv(folded, 8, 1), b.node("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}})};
  });
}

TEST_F(Import, FusionKeepsTheOrderOfSteps) {
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    const Tensor activated = b.batch_norm(b.node("Relu", {b.conv(x, 8, 3)}));
    const Tensor summed = b.batch_norm(b.node("Add", {b.conv(x, 8, 1), x}));
    const Tensor twice = b.node("Add", {b.node("Add", {b.conv(x, 8, 1), activated}), summed});
    return std::vector{b.node("Tanh", {b.node("Relu", {twice})})};
  });
}

TEST_F(Import, TensorsWithSeveralReadersSurvive) {
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    const Tensor gate = b.node("Sigmoid", {x});
    const Tensor y = b.conv(x, 8, 1);
    const Tensor joined = b.concat({y, b.node("Mul", {x, gate}), y, b.conv(x, 3, 1), b.conv(x, 5, 1)});
    return std::vector{b.conv(joined, 8, 3), b.node("Relu", {y}), b.node("Add", {gate, y}), b.node("Flatten", {x})};
  });
}

}  // namespace
}  // namespace dnncuda::test
