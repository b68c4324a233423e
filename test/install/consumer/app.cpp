// Prints the class of a photo. Knows nothing of the plugin.
#include <iostream>
#include <opencv2/dnn.hpp>
#include <opencv2/imgcodecs.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  cv::dnn::ClassificationModel model(argv[1]);
  model.setPreferableBackend(cv::dnn::DNN_BACKEND_CUDA).setPreferableTarget(cv::dnn::DNN_TARGET_CUDA_FP16);
  model.setInputParams(1 / 57.6, {224, 224}, {124, 116, 104}, true, true);
  std::cout << model.classify(cv::imread(argv[2])).first << '\n';
}
