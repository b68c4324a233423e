// Trained detectors on real photos. Neither is part of the repository: DNNCUDA_TEST_DATA names a folder with models/
// and images/. The photos show animals, so the face detectors run at thresholds low enough to find something.
#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <opencv2/imgproc.hpp>
#include <opencv2/objdetect.hpp>
#ifdef DNNCUDA_WITH_IMGCODECS
#include <opencv2/imgcodecs.hpp>
#endif

#include "test/modules/dnn/net_fixture.hpp"
#include "test/networks/detections.hpp"
#include "test/networks/opencv_version.hpp"
#include "test/support/ppm.hpp"

namespace dnncuda::test {
namespace {

namespace fs = std::filesystem;

fs::path data_folder() {
  if (const char* folder = std::getenv("DNNCUDA_TEST_DATA")) return folder;
#ifdef DNNCUDA_TEST_DATA
  return DNNCUDA_TEST_DATA;
#else
  return {};
#endif
}

cv::Mat read_photo(const std::string& name) {
  const fs::path stem = data_folder() / "images" / name;
  cv::Mat photo;
  if (fs::exists(stem.string() + ".ppm")) cv::cvtColor(read_ppm(stem.string() + ".ppm"), photo, cv::COLOR_RGB2BGR);
#ifdef DNNCUDA_WITH_IMGCODECS
  if (photo.empty() && fs::exists(stem.string() + ".jpg")) photo = cv::imread(stem.string() + ".jpg");
#endif
  return photo;
}

Blobs forward(Net& net, const cv::Mat& blob, const std::vector<cv::String>& names) {
  net.setInput(blob);
  Blobs outputs;
  net.forward(outputs, names);
  return outputs;
}

Detections at_least(float score, Detections all) {
  all.erase(std::remove_if(all.begin(), all.end(), [&](const Detection& one) { return one.score < score; }), all.end());
  return all;
}

/// The parameter is the target.
class TrainedModels : public NetTest, public testing::WithParamInterface<int> {
 protected:
  struct Photo {
    std::string name;
    cv::Mat pixels;
  };
  using Prepare = std::function<cv::Mat(const cv::Mat& photo)>;
  /// Runs the Net, and gives every box whatever its score.
  using Detect = std::function<Detections(Net& net, const cv::Mat& blob)>;

  void SetUp() override {
    if (data_folder().empty() || !fs::is_directory(data_folder() / "models")) {
      GTEST_SKIP() << "there are no models in " << data_folder() << "; set DNNCUDA_TEST_DATA";
    }
    for (const char* name : {"cat", "eagle", "dog", "horses"}) {
      photos_.push_back({name, read_photo(name)});
      if (photos_.back().pixels.empty()) GTEST_SKIP() << "cannot read " << name << " in " << data_folder() / "images";
    }
    NetTest::SetUp();
  }

  static std::string model(const std::string& name) { return data_folder() / "models" / name; }

  static Net on_cpu(Net net) {
    // Some of OpenCV's own fusions are wrong. The new engine would drop its graph at this call.
    if (!is_on_new_engine(net)) net.enableFusion(false);
    return net;
  }

  static void expect_wholly_on_gpu(const Net& net) {
    EXPECT_THAT(last_device(net), testing::Not(testing::HasSubstr("CPU")));
  }

  static void expect_same_boxes(Net& gpu, Net& cpu, const cv::Mat& blob, const Detect& detect, float least_score) {
    EXPECT_TRUE(is_selected_from(at_least(least_score, detect(gpu, blob)), detect(cpu, blob), {least_score},
                                 tolerance_of(GetParam())));
    expect_wholly_on_gpu(gpu);
  }

  void expect_same_boxes_in_photos(Net& gpu, Net& cpu, const Prepare& prepare, const Detect& detect,
                                   float least_score) const {
    for (const Photo& photo : photos_) {
      SCOPED_TRACE(photo.name);
      expect_same_boxes(gpu, cpu, prepare(photo.pixels), detect, least_score);
    }
  }

  /// Judges every value of every output, not only those of the boxes that score well.
  void expect_same_outputs(Net& gpu, Net& cpu, const Prepare& prepare) const {
    EXPECT_LE(check::network_error(gpu, cpu, {prepare(photos_[0].pixels)}, {prepare(photos_[1].pixels)}),
              GetParam() == cv::dnn::DNN_TARGET_CUDA ? check::kMostFloatError : check::kMostHalfError);
  }

  std::vector<Photo> photos_;
};

class YoloFastest : public TrainedModels {
 protected:
  /// The Region layer zeroes scores under 0.2, so the CPU has no candidates below that.
  static constexpr float kLeastScore = 0.23F;

  void SetUp() override {
    if (kOpenCvVersion >= 500) GTEST_SKIP() << "OpenCV 5 has no Darknet importer";
    TrainedModels::SetUp();
  }

  static Net load() {
    return cv::dnn::readNet(model("yolo-fastest/yolo-fastest-1.1.weights"), model("yolo-fastest/yolo-fastest-1.1.cfg"));
  }

  static Detections region_rows(Net& net, const cv::Mat& blob) {
    Detections found;
    for (const cv::Mat& rows : forward(net, blob, net.getUnconnectedOutLayersNames())) {
      for (int i = 0; i < rows.rows; ++i) {
        const auto* row = rows.ptr<float>(i);
        for (int label = 0; label < rows.cols - 5; ++label) {
          if (row[5 + label] != 0) found.push_back({label, row[5 + label], box_around(row)});
        }
      }
    }
    return found;
  }

  static Detections detect(cv::dnn::DetectionModel& detector, const cv::Mat& photo, float score, float overlap) {
    std::vector<int> labels;
    std::vector<float> scores;
    std::vector<cv::Rect> boxes;
    detector.detect(photo, labels, scores, boxes, score, overlap);
    Detections found(labels.size());
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = {labels[i], scores[i], boxes[i]};
    return found;
  }

  void expect_detection_model_matches(const Selection& selection) const {
    const Net net = load();
    cv::dnn::DetectionModel gpu(net);
    gpu.setPreferableBackend(cv::dnn::DNN_BACKEND_CUDA);
    gpu.setPreferableTarget(static_cast<cv::dnn::Target>(GetParam()));
    gpu.setNmsAcrossClasses(selection.across_classes);
    cv::dnn::DetectionModel cpu(on_cpu(load()));
    for (cv::dnn::DetectionModel* detector : {&gpu, &cpu}) detector->setInputParams(1 / 255.0, {320, 320}, {}, true);
    Tolerance tolerance = tolerance_of(GetParam());
    tolerance.rounding = 2;  // Both the centre and the size are cut to whole pixels.
    for (const Photo& photo : photos_) {
      const Detections candidates = detect(cpu, photo.pixels, 0.1F, 0);  // An overlap of 0 turns suppression off.
      EXPECT_TRUE(is_selected_from(detect(gpu, photo.pixels, selection.least_score, selection.most_overlap), candidates,
                                   selection, tolerance))
          << photo.name;
    }
    expect_wholly_on_gpu(net);
  }
};

TEST_P(YoloFastest, ThroughNet) {
  Net gpu = on_gpu(load(), GetParam());
  Net cpu = on_cpu(load());
  const auto prepare = [](const cv::Mat& photo) {
    return cv::dnn::blobFromImage(photo, 1 / 255.0, {320, 320}, {}, true);
  };
  expect_same_boxes_in_photos(gpu, cpu, prepare, region_rows, kLeastScore);
}

TEST_P(YoloFastest, ThroughDetectionModel) { expect_detection_model_matches({kLeastScore, 0.4F, false}); }

TEST_P(YoloFastest, ThroughDetectionModelAcrossClasses) { expect_detection_model_matches({kLeastScore, 0.4F, true}); }

class UltraFace : public TrainedModels {
 protected:
  static constexpr int kWidth = 320;
  static constexpr int kHeight = 240;

  /// The model gives each box as offsets from a square prior, in the manner of SSD.
  static Detections faces(Net& net, const cv::Mat& blob) {
    const Blobs outputs = forward(net, blob, {"scores", "boxes"});
    const std::array<std::vector<float>, 4> sides{{{10, 16, 24}, {32, 48}, {64, 96}, {128, 192, 256}}};
    Detections found;
    for (int level = 0; level < 4; ++level) {
      const int stride = 8 << level;
      const int columns = (kWidth + stride - 1) / stride;
      const int rows = (kHeight + stride - 1) / stride;
      for (int cell = 0; cell < rows * columns; ++cell) {
        const cv::Point place(cell % columns, cell / columns);
        for (const float side : sides[level]) {
          const auto prior = static_cast<int>(found.size());
          const auto* offset = outputs[1].ptr<float>(0, prior);
          const std::array<float, 4> box{(place.x + 0.5F) * kWidth / columns + 0.1F * offset[0] * side,
                                         (place.y + 0.5F) * kHeight / rows + 0.1F * offset[1] * side,
                                         side * std::exp(0.2F * offset[2]), side * std::exp(0.2F * offset[3])};
          found.push_back({0, outputs[0].at<float>(0, prior, 1), box_around(box.data())});
        }
      }
    }
    EXPECT_EQ(found.size() * 4, outputs[1].total());
    return found;
  }

  void expect_matches(const std::function<Net()>& load) const {
    Net gpu = on_gpu(load(), GetParam());
    Net cpu = on_cpu(load());
    const auto prepare = [](const cv::Mat& photo) {
      return cv::dnn::blobFromImage(photo, 1 / 128.0, {kWidth, kHeight}, cv::Scalar::all(127), true);
    };
    expect_same_boxes_in_photos(gpu, cpu, prepare, faces, 0.1F);
    expect_same_outputs(gpu, cpu, prepare);
  }
};

TEST_P(UltraFace, AsCaffe) {
  if (kOpenCvVersion >= 500) GTEST_SKIP() << "OpenCV 5 has no Caffe importer";
  expect_matches(
      [] { return cv::dnn::readNet(model("ultraface/RFB-320.caffemodel"), model("ultraface/RFB-320.prototxt")); });
}

TEST_P(UltraFace, AsOnnx) {
  expect_matches([] { return cv::dnn::readNet(model("ultraface/version-RFB-320_simplified.onnx")); });
}

class YuNet : public TrainedModels {
 protected:
  static constexpr int kInputSide = 320;
  static constexpr float kLeastScore = 0.1F;

  static std::string file() { return model("yunet/yunet_n_320_320.onnx"); }

  static Detections faces(Net& net, const cv::Mat& blob) {
    // The new engine gives all outputs or none, so the landmarks are asked for too.
    const Blobs outputs = forward(net, blob,
                                  {"cls_8", "obj_8", "bbox_8", "cls_16", "obj_16", "bbox_16", "cls_32", "obj_32",
                                   "bbox_32", "kps_8", "kps_16", "kps_32"});
    Detections found;
    for (int level = 0; level < 3; ++level) {
      const int stride = 8 << level;
      const int columns = kInputSide / stride;
      const cv::Mat* own = &outputs[3L * level];
      for (int cell = 0; cell < columns * columns; ++cell) {
        const cv::Point place(cell % columns, cell / columns);
        const auto* offset = own[2].ptr<float>(0, cell);
        const std::array<float, 4> box{(place.x + offset[0]) * stride, (place.y + offset[1]) * stride,
                                       std::exp(offset[2]) * stride, std::exp(offset[3]) * stride};
        found.push_back({0, std::sqrt(own[0].ptr<float>()[cell] * own[1].ptr<float>()[cell]), box_around(box.data())});
      }
    }
    return found;
  }

  /// In whole pixels, as the detector measures overlaps.
  static Detections faces_by(cv::FaceDetectorYN& detector, const cv::Mat& photo) {
    cv::Mat pixels;
    cv::resize(photo, pixels, detector.getInputSize());
    cv::Mat rows;
    detector.detect(pixels, rows);
    Detections found(rows.rows);
    for (int i = 0; i < rows.rows; ++i) {
      const auto* row = rows.ptr<float>(i);
      found[i] = {0, row[14], {std::trunc(row[0]), std::trunc(row[1]), std::trunc(row[2]), std::trunc(row[3])}};
    }
    return found;
  }
};

TEST_P(YuNet, ThroughNet) {
  Net gpu = on_gpu(cv::dnn::readNet(file()), GetParam());
  Net cpu = on_cpu(cv::dnn::readNet(file()));
  const auto prepare = [](const cv::Mat& photo) { return cv::dnn::blobFromImage(photo, 1, {kInputSide, kInputSide}); };
  expect_same_boxes_in_photos(gpu, cpu, prepare, faces, kLeastScore);
  expect_same_outputs(gpu, cpu, prepare);
}

// The detector hides its Net, so only the fixture's DNNCUDA_REQUIRE_GPU shows that it stays off the CPU.
TEST_P(YuNet, ThroughFaceDetectorYN) {
  if (kOpenCvVersion < 408) GTEST_SKIP() << "before OpenCV 4.8 the class takes only an older model, with other outputs";
  if (kOpenCvVersion >= 500 && !is_on_new_engine(cv::dnn::readNet(file()))) {
    GTEST_SKIP() << "on the classic engine of OpenCV 5 the class throws: it redefines the model's input shape";
  }
  constexpr int kMostBoxes = 5000;
  const Selection selection{kLeastScore, 0.3F};
  const cv::Size size(kInputSide, kInputSide);
  const auto gpu = cv::FaceDetectorYN::create(file(), "", size, selection.least_score, selection.most_overlap,
                                              kMostBoxes, cv::dnn::DNN_BACKEND_CUDA, GetParam());
  const auto cpu = cv::FaceDetectorYN::create(file(), "", size, selection.least_score / 2, 1, kMostBoxes);
  Tolerance tolerance = tolerance_of(GetParam());
  tolerance.rounding = 2;  // Both the corner and the size are cut to whole pixels.
  for (const Photo& photo : photos_) {
    EXPECT_TRUE(is_selected_from(faces_by(*gpu, photo.pixels), faces_by(*cpu, photo.pixels), selection, tolerance))
        << photo.name;
  }
}

class Mtcnn : public TrainedModels {
 protected:
  static Net load() { return cv::dnn::readNet(model("mtcnn/det1.caffemodel"), model("mtcnn/det1.prototxt")); }

  static cv::Mat blob_of(const cv::Mat& photo, cv::Size size) {
    return cv::dnn::blobFromImage(photo, 1 / 128.0, size, cv::Scalar::all(127.5), true);
  }

  /// Each cell judges a window of 12 pixels, and moves its edges.
  static Detections faces(Net& net, const cv::Mat& blob) {
    const Blobs outputs = forward(net, blob, {"prob1", "conv4-2"});
    const int columns = outputs[0].size[3];
    Detections found(static_cast<std::size_t>(outputs[0].size[2]) * columns);
    for (int cell = 0; cell < static_cast<int>(found.size()); ++cell) {
      const cv::Point corner(cell % columns * 2, cell / columns * 2);
      const auto shift = [&](int edge) { return 12 * outputs[1].ptr<float>(0, edge)[cell]; };
      const std::array<float, 4> box{corner.x + shift(0), corner.y + shift(1), corner.x + 12 + shift(2),
                                     corner.y + 12 + shift(3)};
      found[cell] = {0, outputs[0].ptr<float>(0, 1)[cell], box_of_corners(box.data())};
    }
    return found;
  }
};

TEST_P(Mtcnn, RunsAnImagePyramidOnOneNet) {
  if (kOpenCvVersion >= 500) GTEST_SKIP() << "OpenCV 5 has no Caffe importer";
  const std::array<cv::Size, 6> pyramid{{{240, 180}, {171, 128}, {121, 91}, {86, 65}, {61, 46}, {44, 33}}};
  Net gpu = on_gpu(load(), GetParam());
  // Each frame meets all sizes again. The CPU gets a fresh Net for each: OpenCV 4.13 is wrong after a change of shape.
  for (const Photo& photo : photos_) {
    for (const cv::Size& size : pyramid) {
      SCOPED_TRACE(testing::Message() << photo.name << " at " << size);
      Net cpu = on_cpu(load());
      expect_same_boxes(gpu, cpu, blob_of(photo.pixels, size), faces, 0.3F);
    }
  }
  for (const cv::Size& size : pyramid) {
    Net cpu = on_cpu(load());
    expect_same_outputs(gpu, cpu, [&](const cv::Mat& photo) { return blob_of(photo, size); });
  }
}

const auto kTargets = testing::Values(int{cv::dnn::DNN_TARGET_CUDA}, int{cv::dnn::DNN_TARGET_CUDA_FP16});

std::string target_name(const testing::TestParamInfo<int>& target) {
  return target.param == cv::dnn::DNN_TARGET_CUDA ? "fp32" : "fp16";
}

INSTANTIATE_TEST_SUITE_P(Trained, YoloFastest, kTargets, target_name);
INSTANTIATE_TEST_SUITE_P(Trained, UltraFace, kTargets, target_name);
INSTANTIATE_TEST_SUITE_P(Trained, YuNet, kTargets, target_name);
INSTANTIATE_TEST_SUITE_P(Trained, Mtcnn, kTargets, target_name);

}  // namespace
}  // namespace dnncuda::test
