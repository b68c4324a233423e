#include "test/conformance/tensor_file.hpp"

#include <cmath>
#include <cstring>
#include <fstream>
#include <stdexcept>

namespace dnncuda::test {
namespace {

// The numbers are those of onnx.proto.
enum Field : std::uint8_t { kDims = 1, kDataType = 2, kFloatData = 4, kName = 8, kRawData = 9 };
enum Type : std::uint8_t { kFloat = 1, kUint8, kInt8, kUint16, kInt16, kInt32, kInt64, kBool = 9, kHalf, kDouble };

std::uint64_t read_varint(std::istream& in) {
  std::uint64_t value = 0;
  for (int shift = 0, byte = 128; byte >= 128 && shift < 64; shift += 7) {
    byte = in.get();
    value |= static_cast<std::uint64_t>(byte & 127) << shift;
  }
  return value;
}

template <class T>
std::vector<double> numbers_in(const std::string& bytes) {
  std::vector<T> numbers(bytes.size() / sizeof(T));
  std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(T));
  return {numbers.begin(), numbers.end()};
}

double half_of(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const unsigned fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : NAN;
  return bits >> 15 != 0 ? -size : size;
}

std::vector<double> values_in(const std::string& bytes, std::uint64_t type) {
  if (type == kFloat) return numbers_in<float>(bytes);
  if (type == kDouble) return numbers_in<double>(bytes);
  if (type == kInt32) return numbers_in<std::int32_t>(bytes);
  if (type == kInt64) return numbers_in<std::int64_t>(bytes);
  if (type == kUint8 || type == kBool) return numbers_in<std::uint8_t>(bytes);
  if (type != kUint16 && type != kHalf) throw std::runtime_error("its type is " + std::to_string(type));
  std::vector<double> values = numbers_in<std::uint16_t>(bytes);
  for (double& value : values) value = type == kHalf ? half_of(static_cast<unsigned>(value)) : value;
  return values;
}

}  // namespace

TensorFile::TensorFile(const std::filesystem::path& path) {
  std::ifstream in(path, std::ios::binary);
  std::uint64_t type = 0;
  std::string data;
  while (in.peek() != std::ifstream::traits_type::eof()) {
    const std::uint64_t key = read_varint(in);
    const std::uint64_t number = read_varint(in);
    if ((key % 8 != 0 && key % 8 != 2) || (key % 8 == 2 && number > file_size(path))) break;
    std::string bytes(key % 8 == 2 ? number : 0, '\0');
    in.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    if (key / 8 == kDims) shape.push_back(static_cast<std::int64_t>(number));
    if (key / 8 == kDataType) type = number;
    if (key / 8 == kName) name = bytes;
    if (key / 8 == kRawData || key / 8 == kFloatData) data = bytes;
  }
  is_float = type == kFloat;
  values = values_in(data, type);
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  if (values.size() != count) throw std::runtime_error(path.string() + " does not hold its values in one piece");
}

}  // namespace dnncuda::test
