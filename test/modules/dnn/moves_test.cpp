// The rules that move, pick or resample elements, against OpenCV's CPU.
#include "test/modules/dnn/import_fixture.hpp"

namespace dnncuda::test {
namespace {

class Moves : public Import {};

TEST_F(Moves, SlicesAndCrops) {
  check_layer("Slice", {{"begin", list<int>({0, 1, -7, 2})}, {"end", list<int>({2, 5, -1, 100})}});
  check_layer("Slice", {{"begin", list<int>({1, 2})}, {"size", list<int>({1, -1})}});
  check_layer(
      "Slice",
      {{"begin", list<int>({0, 1, 0, 3})}, {"end", list<int>({2, 6, 9, 10})}, {"steps", list<int>({1, 2, 4, 3})}});
  check_layer("Crop", {{"offset", list<int>({1, 3})}}, {}, {{2, 6, 9, 10}, {2, 6, 5, 4}});
  check_layer("Crop", {{"axis", 1}, {"offset", 2}}, {}, {{2, 6, 9, 10}, {2, 3, 5, 4}});
}

TEST_F(Moves, EveryOutputOfASplitAndOfMaxPooling) {
  const std::vector<std::pair<std::string, std::vector<Setting>>> layers{
      {"Slice", {{"axis", 2}, {"slice_point", list<int>({2, 3})}}},
      {"Slice", {{"num_split", 3}}},
      {"Pooling", {{"pool", "max"}, {"kernel_size", 3}, {"stride", 2}, {"pad", 1}}}};
  for (const auto& [type, settings] : layers) {
    std::array<Blobs, 2> outputs;
    for (const int gpu : {0, 1}) {
      Net net = single_layer(type, settings, {}, 1);
      if (gpu == 1) on_gpu(net);
      net.setInput(synthetic_blob({2, 6, 7, 5}, 0));
      net.forward(outputs.at(gpu), "layer");
    }
    ASSERT_EQ(outputs[1].size(), outputs[0].size());
    ASSERT_GE(outputs[0].size(), 2);
    for (std::size_t i = 0; i < outputs[0].size(); ++i) EXPECT_TRUE(is_near(outputs[1][i], outputs[0][i])) << type;
  }
}

TEST_F(Moves, Borders) {
  for (const char* mode : {"reflect", "edge"}) {
    check_layer("Padding", {{"paddings", list<int>({0, 0, 0, 0, 3, 1, 0, 4})}, {"type", mode}});
  }
  check_layer("Concat", {{"padding", 1}}, {}, {{2, 3, 7, 8}, {2, 2, 4, 5}});
}

TEST_F(Moves, Shuffles) {
  check_layer("ShuffleChannel", {{"group", 3}});
  for (const int batch : {1, 2}) check_layer("Reorg", {{"reorg_stride", 2}}, {}, {{batch, 8, 6, 4}});
  OnnxBuilder b;
  const Tensor x = b.conv(b.input({2, 3, 6, 4}), 12, 3);
  const std::vector outputs{b.node("DepthToSpace", {x}, {{"blocksize", 2}}),
                            b.node("DepthToSpace", {x}, {{"blocksize", 2}, {"mode", std::string("CRD")}}),
                            b.node("SpaceToDepth", {x}, {{"blocksize", 2}})};
  expect_match([&] { return b.load(outputs); }, {{2, 3, 6, 4}});
}

TEST_F(Moves, EveryWayToResize) {
  for (const char* mode : {"nearest", "bilinear", "opencv_linear"}) {
    for (const auto& [corners, centers] : {std::pair{0, 0}, {1, 0}, {0, 1}}) {
      for (const auto& [height, width] : {std::pair{18, 23}, {4, 5}, {1, 10}}) {
        check_layer("Resize", {{"interpolation", mode},
                               {"align_corners", corners},
                               {"half_pixel_centers", centers},
                               {"height", height},
                               {"width", width}});
      }
    }
  }
  check_layer("Resize", {{"interpolation", "nearest"}, {"zoom_factor", 3}});
  check_layer("Resize", {{"interpolation", "bilinear"}}, {}, {{2, 6, 9, 10}, {1, 1, 13, 7}});
  check_layer("Interp", {{"height", 17}, {"width", 12}});
  // On OpenCV 5 the layer promises one size, and then makes another.
  if (kOpenCvVersion < 500) check_layer("Interp", {{"zoom_factor", 2}});
}

TEST_F(Moves, ResizingKeepsItsPrecisionOnLongAxes) {
  check_layer("Resize", {{"interpolation", "opencv_linear"}, {"height", 3}, {"width", 7001}}, {}, {{1, 1, 2, 4099}});
}

TEST_F(Moves, GatherExpandAndTile) {
  if (kOpenCvVersion < 409) GTEST_SKIP() << "this OpenCV has none of these layers";
  check_onnx([](OnnxBuilder& b, const Tensor& x) {
    const Tensor column = b.node("Gather", {x, b.integers({4})}, {{"axis", 3}});
    return std::vector{b.node("Gather", {x, b.integers({5, -1, 0, 0})}, {{"axis", 1}}),
                       b.node("Gather", {x, b.integers({1, 4, 7})}, {{"axis", 2}}),
                       b.node("Expand", {column, b.integers({2, 8, 9, 3})}),
                       b.node("Tile", {x, b.integers({2, 3, 1, 1})})};
  });
}

TEST_F(Moves, IndexesNeverPassThroughAHalf) {
  // The largest element is the last of 5,001, which a half would take for 5,000 less some.
  cv::Mat input(std::vector<int>{1, 1, 1, 5002}, CV_32F, cv::Scalar(0));
  input.ptr<float>()[5001] = 1;
  Net net = single_layer("Convolution", {{"kernel_size", 1}, {"num_output", 1}, {"bias_term", 0}},
                         {cv::Mat(std::vector<int>{1, 1, 1, 1}, CV_32F, cv::Scalar(2))}, 1);
  LayerParams arg;
  arg.set("op", "max");
  arg.set("axis", 3);
  net.addLayerToPrev("where", "Arg", arg);
  LayerParams flat;
  net.addLayerToPrev("flat", "Flatten", flat);
  on_gpu(net, cv::dnn::DNN_TARGET_CUDA_FP16).setInput(input);
  EXPECT_EQ(cv::sum(net.forward())[0], 5001);
}

}  // namespace
}  // namespace dnncuda::test
