// For ONNX this takes a walk over a few protobuf fields; a protobuf library would clash with the one inside OpenCV.
#include "samples/model_shapes.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <regex>

namespace dnncuda::samples {
namespace {

std::uint64_t read_varint(std::istream& in) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const int byte = in.get();
    value |= static_cast<std::uint64_t>(byte & 127) << shift;
    if (byte < 128) break;
  }
  return value;
}

/// Follows the field numbers of `path` into the message of `size` bytes that starts here. `visit` gets the value of
/// each number at its end, or the size of each string or message, with the stream at that one's start.
void visit_fields(std::istream& in, std::uint64_t size, const std::vector<std::uint64_t>& path,
                  const std::function<void(std::uint64_t)>& visit) {
  enum WireType : std::uint8_t { kNumber = 0, kSized = 2 };
  const std::streamoff start = in.tellg();
  const auto used = [&] { return static_cast<std::uint64_t>(in.tellg() - start); };
  while (in && used() < size) {
    const std::uint64_t key = read_varint(in);
    if (key % 8 != kNumber && key % 8 != kSized) return;  // The messages on the way have no other.
    const std::uint64_t value = read_varint(in);
    const std::uint64_t length = key % 8 == kSized ? value : 0;
    if (!in || used() > size || length > size - used()) return;
    const std::streamoff next = in.tellg() + static_cast<std::streamoff>(length);
    if (key / 8 == path[0] && path.size() == 1) visit(value);
    if (key / 8 == path[0] && path.size() > 1) visit_fields(in, length, {path.begin() + 1, path.end()}, visit);
    in.seekg(next);
  }
}

}  // namespace

/// The field numbers are those of onnx.proto.
std::vector<int> onnx_input_shape(const std::string& model, const std::string& wanted) {
  std::ifstream in(model, std::ios::binary);
  std::vector<int> shape;
  visit_fields(in, std::filesystem::file_size(model), {7, 11}, [&](std::uint64_t input_size) {
    const std::streampos input = in.tellg();
    std::string name;
    visit_fields(in, input_size, {1}, [&](std::uint64_t length) {
      name.resize(std::min<std::uint64_t>(length, input_size));
      in.read(name.data(), static_cast<std::streamsize>(name.size()));
    });
    if (wanted.empty() ? !shape.empty() : name != wanted) return;
    visit_fields(in.seekg(input), input_size, {2, 1, 2, 1}, [&](std::uint64_t axis_size) {
      shape.push_back(0);
      visit_fields(in, axis_size, {1}, [&](std::uint64_t size) { shape.back() = std::max(static_cast<int>(size), 0); });
    });
  });
  return shape;
}

/// They stand in the first section, so the first of each name counts.
std::vector<int> darknet_input_shape(const std::string& config) {
  std::map<std::string, int> sizes;
  std::ifstream in(config);
  const std::regex setting(R"(\s*(channels|height|width)\s*=\s*(\d{1,9})\s*(#.*\s*)?)");
  std::smatch parts;
  for (std::string line; std::getline(in, line);) {
    if (std::regex_match(line, parts, setting)) sizes.emplace(parts[1], std::stoi(parts[2]));
  }
  return {1, sizes["channels"], sizes["height"], sizes["width"]};
}

}  // namespace dnncuda::samples
