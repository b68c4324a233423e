#include <algorithm>

#include "samples/model_shapes.hpp"
#include "test/fuzz/fuzzing.hpp"

void dnncuda::test::fuzz(const std::string& bytes) {
  const std::string file = file_with(bytes);
  for (const std::vector<int>& shape : {samples::onnx_input_shape(file, ""), samples::onnx_input_shape(file, "x"),
                                        samples::darknet_input_shape(file)}) {
    require(std::all_of(shape.begin(), shape.end(), [](int size) { return size >= 0; }));
  }
}
