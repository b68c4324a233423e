#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace dnncuda::test {

/// An ONNX TensorProto. OpenCV's own reader drops the name, and before 5.0 refuses booleans and halves.
struct TensorFile {
  /// Throws if the file is no tensor of plain numbers.
  explicit TensorFile(const std::filesystem::path& path);

  std::string name;
  std::vector<std::int64_t> shape;
  bool is_float = false;
  std::vector<double> values;
};

}  // namespace dnncuda::test
