#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "test/support/classifiers.hpp"
#include "test/support/onnx_builder.hpp"
#include "test/support/process.hpp"

namespace dnncuda::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

/// The model's three classes are the mean red, green and blue.
class Classify : public ProcessTest {
 protected:
  void SetUp() override {
    ProcessTest::SetUp();
    OnnxBuilder b;
    const auto means = b.node("GlobalAveragePool", {b.input({1, 3, 4, 4})});
    write("model.onnx", b.serialize({b.node("Flatten", {means})}));
    write("one at a time.onnx", b.serialize({b.node("Reshape", {means, b.integers({1, -1})})}));
    write("labels.txt", "\xef\xbb\xbfred\r\ngrün\r\nblue\r\n\r\n");
  }

  static std::string ppm(char red, char green, char blue) { return std::string("P6 1 1 255\n") + red + green + blue; }

  Outcome classify(std::vector<std::string> arguments, const std::string& device = reference_as_gpu()) const {
    arguments.insert(arguments.begin(), {"--model", "model.onnx", "--labels", "labels.txt", "--size", "4", "--mean",
                                         "0", "--scale", "0.1"});
    return run({device}, "classify", arguments);
  }
};

TEST_F(Classify, PrintsLabelsProbabilitiesAndTheDevice) {
  write("é.ppm", ppm(10, 30, 20));
  const Outcome outcome = classify({"é.ppm"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::StartsWith("é.ppm\n   66.5%  grün\n   24.5%  blue\n    9.0%  red\n"
                                               "1 photo on reference executor (fp32, batch 1): "));
  EXPECT_THAT(classify({"é.ppm", "--bgr", "--mean", "0,30,0"}).out, HasSubstr("66.5%  red"));
}

TEST_F(Classify, SaysSoWhenItRunsOnTheCpu) {
  write("a.ppm", ppm(10, 30, 20));
  const Outcome outcome = classify({"a.ppm", "--fp16"}, no_gpu());
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("66.5%  grün"), HasSubstr("on CPU (fp32")));
  EXPECT_THAT(outcome.err, HasSubstr("no usable GPU"));
}

TEST_F(Classify, BatchesAFolderAndSkipsWhatItCannotRead) {
  for (int i = 10; i < 50; ++i)
    write("photos/" + std::to_string(i) + ".PPM", i % 3 == 0 ? ppm(99, 0, 0) : ppm(0, 0, 99));
  write("photos/20.jpg", "not a photo");
  write("photos/notes.txt", "not meant as one");
  for (const char* model : {"model.onnx", "one at a time.onnx"}) {
    const Outcome outcome = classify({"photos", "missing.png", "--batch", "16", "--model", model});
    EXPECT_EQ(outcome.status, 1);
    for (int i = 10; i < 50; ++i) {
      EXPECT_THAT(outcome.out, HasSubstr(std::to_string(i) + ".PPM\n  100.0%  " + (i % 3 == 0 ? "red" : "blue")));
    }
    EXPECT_THAT(outcome.out, ContainsRegex(model[0] == 'm' ? "40 photos .*batch 14" : "40 photos .*batch 1\\)"));
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("skipped photos/20.jpg"), HasSubstr("skipped missing.png"),
                                   HasSubstr("of 42 photos"), HasSubstr("skipped 2 of 42")));
  }
}

TEST_F(Classify, TakesGreyAndAlpha) {
  write("grey.pgm", "P5 1 1 255\nx");
  // A PNG of one pixel: fully transparent, over red.
  write("clear.png",
        std::string("\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x01\x00\x00\x00\x01"
                    "\x08\x06\x00\x00\x00\x1f\x15\xc4\x89\x00\x00\x00\x0d\x49\x44\x41\x54\x78\x9c\x63\xf8\xcf\xc0\xc0"
                    "\x00\x00\x04\x01\x01\x00\x47\x06\xca\xde\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82",
                    70));
  const Outcome outcome = classify({"grey.pgm", "clear.png"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("grey.pgm\n   33.3%"), HasSubstr("clear.png\n   33.3%")));
}

TEST_F(Classify, NamesBadInput) {
  write("a.ppm", ppm(1, 2, 3));
  write("two.txt", "a\nb\n");
  const std::vector<std::array<std::string, 3>> cases{{"--labels", "two.txt", "has 2 lines, but the model has 3"},
                                                      {"--model", "absent.onnx", "no file absent.onnx"},
                                                      {"--mean", "1,2", "one number or three"},
                                                      {"--size", "4x", "--size is \"4x\""},
                                                      {"--batch", "0", "--batch is \"0\""}};
  for (const auto& [option, value, cause] : cases) {
    const Outcome outcome = classify({"a.ppm", option, value});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

class Check : public ProcessTest {
  void SetUp() override {
    ProcessTest::SetUp();
    write("resnet.onnx", small_classifier("resnet"));
    OnnxBuilder b;
    write("odd \"one\".onnx", b.serialize({b.node("CumSum", {b.conv(b.input({1, 3, 0, 0}), 8, 1), b.integers({1})})}));
  }

 protected:
  /// The real one where the tests are told that there is one.
  const std::vector<std::string> gpu_{std::getenv("DNNCUDA_REQUIRE_GPU") != nullptr ? "DNNCUDA_REQUIRE_GPU=1"
                                                                                    : reference_as_gpu()};
};

TEST_F(Check, PlansWithoutAGpu) {
  const Outcome outcome = run({no_gpu()}, "dnncuda-check", {"resnet.onnx", "--plan", "--fp16"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(ContainsRegex("BatchNorm2? +GPU +fused into [^\n]*Conv"), HasSubstr("fp16, 1x3x32x32")));
}

TEST_F(Check, ReadsTheShapeOfADarknetModel) {
  if (CV_VERSION_MAJOR >= 5) GTEST_SKIP() << "this OpenCV has no Darknet importer";
  write("pool.cfg",
        "[net]\r\n# width=1\r\nwidth = 12\r\nheight=10\r\nchannels=3\r\n[maxpool]\r\nsize=2\r\nstride=2\r\n");
  EXPECT_THAT(run({no_gpu()}, "dnncuda-check", {"pool.cfg", "--plan"}).out, HasSubstr("1x3x10x12"));
}

TEST_F(Check, MeasuresTheError) {
  const Outcome outcome = run({reference_as_gpu()}, "dnncuda-check", {"resnet.onnx", "--json", "--fp16"});
  EXPECT_EQ(outcome.status, 0);
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["device"], "reference executor");
  EXPECT_THAT(json["error"].get<double>(), AllOf(testing::Gt(1e-5), testing::Lt(0.1)));
  EXPECT_GT(json["cpu_ms"].get<double>(), 0);
}

TEST_F(Check, ProfilesEachNode) {
  const Outcome outcome = run({reference_as_gpu()}, "dnncuda-check", {"resnet.onnx", "--tf32", "--profile", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json profile = nlohmann::json::parse(outcome.out)["profile"];
  double shares = 0;
  for (const nlohmann::json& node : profile) shares += node["share"].get<double>();
  EXPECT_NEAR(shares, 1, 1e-9);
  EXPECT_EQ(profile[0]["node"], "Convolution");
  EXPECT_EQ(profile[0]["bound"], "arithmetic");
  EXPECT_THAT(run({reference_as_gpu()}, "dnncuda-check", {"resnet.onnx", "--profile"}).out, HasSubstr("% memory"));
}

TEST_F(Check, FailsForALayerOnTheCpuOrForLackOfAGpu) {
  const Outcome layer =
      run({no_gpu()}, "dnncuda-check", {"odd \"one\".onnx", "--plan", "--shape", "1x3x8x8", "--json"});
  EXPECT_EQ(layer.status, 1);
  EXPECT_THAT(nlohmann::json::parse(layer.out)["layers"].dump(), HasSubstr("there is no GPU node for this type"));
  const Outcome device = run({no_gpu()}, "dnncuda-check", {"resnet.onnx"});
  EXPECT_EQ(device.status, 1);
  EXPECT_THAT(device.out, HasSubstr("no usable GPU"));
}

TEST_F(Check, NamesTheFirstLayerThatOverflowsHalves) {
  const auto overflow_with = [&](double first, double second) {
    OnnxBuilder b;
    OnnxBuilder::Tensor x = b.input({1, 8, 4, 4});
    for (const double size : {1., first, second, 1e-3}) {
      x = b.node("Conv", {x, b.weights({8, 8, 1, 1}, size / 2, size)}, {{"kernel_shape", OnnxBuilder::Ints{1, 1}}});
    }
    write("large.onnx", b.serialize({x}));
    const auto json = nlohmann::json::parse(run(gpu_, "dnncuda-check", {"large.onnx", "--fp16", "--json"}).out);
    EXPECT_EQ(json["ok"], !json.contains("overflow"));
    for (std::size_t i = 0; i < json["layers"].size() && json.contains("overflow"); ++i) {
      if (json["layers"][i]["name"] != json["overflow"]["layer"]) continue;
      return json["overflow"]["what"].get<std::string>() + " of " + std::to_string(i);
    }
    return std::string("none");
  };
  EXPECT_EQ(overflow_with(1, 1), "none");
  EXPECT_EQ(overflow_with(1e-3, 1e6), "weights of 2");
  EXPECT_EQ(overflow_with(30, 3e4), "activations of 2");
  EXPECT_EQ(overflow_with(6e4, 1e6), "activations of 1");
  EXPECT_THAT(run(gpu_, "dnncuda-check", {"large.onnx", "--fp16"}).out,
              ContainsRegex("First overflow: the activations of layer .* use DNN_TARGET_CUDA\nNOT OK"));
}

TEST_F(Check, JsonStaysValidWhateverThingsAreCalled) {
  const std::string odd = "\"\\\n\t\x01 é \xff\xc3";
  OnnxBuilder b;
  OnnxBuilder::Tensor x = b.node("Relu", {b.conv(b.input({1, 3, 4, 4}, odd), 8, 1)});
  std::string model = b.serialize({x});
  const std::string quoted = std::string("\"\xff\\\n\x01\x02\x03\x04\x05\x06").substr(0, x.name.size());
  for (std::size_t at = 0; (at = model.find(x.name, at)) != std::string::npos;)
    model.replace(at, x.name.size(), quoted);
  write(odd + ".onnx", model);
  const Outcome outcome = run({reference_as_gpu()}, "dnncuda-check", {odd + ".onnx", "--json", "--profile"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_THAT(json["model"].get<std::string>(), testing::StartsWith("\"\\\n\t\x01 é "));
  EXPECT_THAT(json["layers"].dump(), HasSubstr("\\\"\uFFFD"));
}

TEST_F(Check, NamesBadInput) {
  write("junk.onnx", "junk");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "name a model"},
      {{"junk.onnx"}, "cannot load junk.onnx"},
      {{"odd \"one\".onnx"}, "with --shape"},
      {{"resnet.onnx", "--shape", "1,3,32,32"}, "must look like"},
      {{"resnet.onnx", "--shape", "9999x3x99999x99999"}, "larger than any"},
      {{"resnet.onnx", "--doctor"}, "takes no model"},
      {{"resnet.onnx", "--shape", "1x5x32x32"}, "cannot take 1x5x32x32"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run({no_gpu()}, "dnncuda-check", arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace dnncuda::test
