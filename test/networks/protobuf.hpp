// Encodes the fields of protobuf messages. A protobuf library would clash with the one inside OpenCV.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dnncuda::test::protobuf {

inline std::string varint(std::uint64_t value) {
  std::string encoded;
  for (; value >= 128; value >>= 7) encoded += static_cast<char>(value | 128);
  return encoded + static_cast<char>(value);
}

inline std::string number(int field, std::int64_t value) { return varint(field << 3) + varint(value); }

inline std::string numbers(int field, const std::vector<std::int64_t>& values) {
  std::string encoded;
  for (const std::int64_t value : values) encoded += number(field, value);
  return encoded;
}

inline std::string real(int field, float value) {
  return varint(field << 3 | 5) + std::string(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// A string or a message.
inline std::string bytes(int field, const std::string& value) {
  return varint(field << 3 | 2) + varint(value.size()) + value;
}

/// The values as they lie in memory, which for floats is also a packed repeated field.
template <class Value>
std::string raw(int field, const std::vector<Value>& values) {
  return bytes(field, std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)));
}

}  // namespace dnncuda::test::protobuf
