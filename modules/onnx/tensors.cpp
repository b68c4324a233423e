#include "modules/onnx/tensors.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>

#include "csl/core/types.hpp"
#include "modules/onnx/message.hpp"

namespace dnncuda::onnx {
namespace {

/// Of TensorProto.
enum Field : std::uint8_t {
  kDims = 1,
  kType = 2,
  kFloats = 4,
  kInt32s = 5,
  kInt64s = 7,
  kName = 8,
  kRaw = 9,
  kDoubles = 10,
  kUInt64s = 11,
  kExternal = 13,
  kLocation = 14
};

struct Traits {
  const char* name;
  int bits;
  DataType held;
  bool is_signed = true;
};

const Traits* find_traits(Element element) {
  static const auto& table = *new std::map<Element, Traits>{
      {Element::Float, {"float", 32, DataType::Float}},          {Element::Half, {"float16", 16, DataType::Float}},
      {Element::BFloat16, {"bfloat16", 16, DataType::Float}},    {Element::Double, {"double", 64, DataType::Float}},
      {Element::Bool, {"bool", 8, DataType::Bool, false}},       {Element::Int4, {"int4", 4, DataType::Int8}},
      {Element::UInt4, {"uint4", 4, DataType::UInt8, false}},    {Element::Int8, {"int8", 8, DataType::Int8}},
      {Element::UInt8, {"uint8", 8, DataType::UInt8, false}},    {Element::Int16, {"int16", 16, DataType::Int32}},
      {Element::UInt16, {"uint16", 16, DataType::Int32, false}}, {Element::Int32, {"int32", 32, DataType::Int32}},
      {Element::UInt32, {"uint32", 32, DataType::Int64, false}}, {Element::Int64, {"int64", 64, DataType::Int64}},
  };
  const auto found = table.find(element);
  return found == table.end() ? nullptr : &found->second;
}

const Traits& traits_of(Element element) {
  if (const Traits* traits = find_traits(element)) return *traits;
  throw Unsupported("we have no tensors of " + name_of(element));
}

std::size_t stored_bytes(const StoredTensor& tensor) {
  return (csl::element_count(tensor.shape) * traits_of(tensor.element).bits + 7) / 8;
}

std::size_t size_in(std::string_view text) {
  std::size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) throw BadModel("its offset or length is not a size");
  return size;
}

Bytes external_data(const Message& proto, std::size_t needed, const OpenExternal& open) {
  std::map<std::string_view, std::string_view> keys{{"offset", "0"}};
  for (const std::string_view entry : proto.all(kExternal)) keys[Message(entry).text(1)] = Message(entry).text(2);
  const std::string location(keys["location"]);
  const std::filesystem::path path = std::filesystem::path(location).lexically_normal();
  if (path.empty() || path.is_absolute() || *path.begin() == ".." || location.find('\0') != std::string::npos)
    throw BadModel("the path of its data, \"" + path.string() + "\", is not inside the model's folder");
  Bytes file = open(path.string());
  const std::size_t offset = size_in(keys["offset"]);
  const std::size_t length = keys.count("length") != 0 ? size_in(keys["length"]) : needed;
  if (offset > file.view.size() || length > file.view.size() - offset)
    throw BadModel("its data lies beyond the end of " + path.string() + ", which may be truncated");
  file.view = file.view.substr(offset, length);
  return file;
}

template <class T>
T load(const char* bytes, std::int64_t index) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
  return value;
}

float from_bits(std::uint32_t bits) { return load<float>(reinterpret_cast<const char*>(&bits), 0); }

float from_half(std::uint16_t bits) {
  const std::uint32_t moved = (bits & 0x7fffU) << 13;
  const float size = (bits & 0x7c00) == 0x7c00 ? from_bits(moved | 0x7f800000) : from_bits(moved) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -size : size;
}

/// The elements that a proto lists, as the bytes that raw_data would hold.
std::string raw_from_list(const StoredTensor& tensor) {
  const Message proto(tensor.bytes.view);
  const auto low_bytes = [](const auto& numbers, std::size_t each) {
    std::string raw(numbers.size() * each, '\0');
    for (std::size_t i = 0; i < numbers.size(); ++i) std::memcpy(&raw[i * each], &numbers[i], each);
    return raw;
  };
  const std::size_t each = (traits_of(tensor.element).bits + 7) / 8;
  if (tensor.element == Element::Float) return low_bytes(proto.floats(kFloats), each);
  if (tensor.element == Element::Double) return low_bytes(proto.doubles(kDoubles), each);
  if (tensor.element == Element::Int64) return low_bytes(proto.integers(kInt64s), each);
  return low_bytes(proto.integers(tensor.element == Element::UInt32 ? kUInt64s : kInt32s), each);
}

Constant converted(const StoredTensor& tensor, const char* raw) {
  const Traits& traits = traits_of(tensor.element);
  const Writable out(tensor.shape, traits.held);
  const std::int64_t count = out.constant.size();
  const auto floats = [&](const auto& element) {
    for (std::int64_t i = 0; i < count; ++i) out.floats()[i] = element(i);
  };
  if (tensor.element == Element::Half) {
    floats([&](std::int64_t i) { return from_half(load<std::uint16_t>(raw, i)); });
  } else if (tensor.element == Element::BFloat16) {
    floats([&](std::int64_t i) { return from_bits(std::uint32_t{load<std::uint16_t>(raw, i)} << 16); });
  } else if (tensor.element == Element::Double) {
    floats([&](std::int64_t i) { return static_cast<float>(load<double>(raw, i)); });
  } else if (traits.bits == 8 * csl::size_of(traits.held) && tensor.element != Element::Bool) {
    std::copy_n(raw, bytes_of(tensor.shape, traits.held), static_cast<char*>(out.data));
  } else {
    const std::int64_t period = std::int64_t{1} << traits.bits;
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t value = 0;
      std::memcpy(&value, raw + i * traits.bits / 8, (traits.bits + 7) / 8);
      value = (value >> (i * traits.bits % 8)) % period;
      out.set_integer(i, traits.is_signed && value >= period / 2 ? value - period : value);
    }
  }
  return out.constant;
}

}  // namespace

std::string name_of(Element element) {
  constexpr int kString = 8;
  if (const Traits* traits = find_traits(element)) return traits->name;
  if (element == Element::Undefined) return "a sparse, optional or other kind";
  if (element == Element::UInt64) return "uint64";
  const int number = static_cast<int>(element);
  return number == kString ? "strings" : "ONNX's element type " + std::to_string(number);
}

Element element_numbered(std::int64_t number) {
  return number < 0 || number > UINT8_MAX ? Element::Undefined : static_cast<Element>(number);
}

Element element_of(DataType type) {
  for (const Element element : {Element::Bool, Element::Int8, Element::UInt8, Element::Int32, Element::Int64}) {
    if (held_as(element) == type) return element;
  }
  return Element::Float;
}

bool is_held(Element element) { return find_traits(element) != nullptr; }

DataType held_as(Element element) { return traits_of(element).held; }

std::pair<std::int64_t, std::int64_t> bounds_of(Element element) {
  const Traits& traits = traits_of(element);
  if (element == Element::Bool) return {0, 1};
  const std::int64_t most = INT64_MAX >> (64 - traits.bits);
  if (traits.is_signed) return {-most - 1, most};
  return {0, 2 * most + 1};
}

void check_shape(const Dims& shape) {
  if (shape.size() > kMostRank) throw BadModel("a tensor has more than " + std::to_string(kMostRank) + " axes");
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) throw BadModel("the shape " + csl::to_string(shape) + " has a negative size");
    if (size > kMostElements / count) throw BadModel("the shape " + csl::to_string(shape) + " has over 2^40 elements");
    count *= std::max<std::int64_t>(size, 1);
  }
}

StoredTensor read_tensor(const Bytes& proto, const OpenExternal& open) {
  const Message message(proto.view);
  StoredTensor tensor{element_numbered(message.integer(kType)), message.integers(kDims), proto};
  try {
    check_shape(tensor.shape);
    const std::size_t needed = is_held(tensor.element) ? stored_bytes(tensor) : 0;
    if (message.integer(kLocation) == 1) {
      tensor.bytes = external_data(message, needed, open);
    } else if (const std::optional<std::string_view> raw = message.find(kRaw); raw && !raw->empty()) {
      tensor.bytes.view = *raw;
    } else {
      tensor.is_raw = false;
    }
    // A listed element takes at least a byte, and at most 8 when it is raw.
    const std::size_t given = tensor.bytes.view.size();
    const bool is_full_size = tensor.is_raw || tensor.element == Element::Float || tensor.element == Element::Double;
    if (is_held(tensor.element) && given < (is_full_size ? needed : needed / 8))
      throw BadModel("its data does not fit its shape, " + csl::to_string(tensor.shape));
  } catch (const BadModel& error) {
    throw BadModel("tensor \"" + std::string(message.text(kName)) + "\": " + error.what());
  }
  if (tensor.is_raw && is_held(tensor.element) && tensor.bytes.view.size() > stored_bytes(tensor)) {
    throw Irregular("tensor \"" + std::string(message.text(kName)) + "\": its data does not fit its shape, " +
                    csl::to_string(tensor.shape));
  }
  return tensor;
}

Constant to_constant(const StoredTensor& tensor) {
  const Traits& traits = traits_of(tensor.element);
  if (tensor.is_raw) {
    const char* raw = tensor.bytes.view.data();
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(raw) % csl::size_of(traits.held) == 0;
    const bool is_as_held = tensor.element == element_of(traits.held) && tensor.element != Element::Bool;
    if (is_aligned && is_as_held) return {tensor.shape, {tensor.bytes.owner, raw}, traits.held};
    return converted(tensor, raw);
  }
  try {
    const std::string raw = raw_from_list(tensor);
    if (raw.size() == stored_bytes(tensor)) return converted(tensor, raw.data());
  } catch (const protozero::exception&) {
    throw BadModel("the list of a tensor's elements is damaged");
  }
  throw BadModel("the data of a tensor does not fit its shape, " + csl::to_string(tensor.shape));
}

Writable::Writable(const Dims& shape, DataType type)
    : constant{shape, {}, type}, data(::operator new(bytes_of(shape, type))) {
  constant.data.reset(data, [](void* memory) { ::operator delete(memory); });
}

void Writable::set_integer(std::int64_t index, std::int64_t value) const {
  if (constant.type == DataType::Bool) value = value != 0 ? 1 : 0;
  const int size = csl::size_of(constant.type);
  if (size == 1) {
    static_cast<std::uint8_t*>(data)[index] = static_cast<std::uint8_t>(value);
  } else if (size == 4) {
    static_cast<std::int32_t*>(data)[index] = static_cast<std::int32_t>(value);
  } else {
    static_cast<std::int64_t*>(data)[index] = value;
  }
}

std::size_t bytes_of(const Dims& shape, DataType type) { return csl::element_count(shape) * csl::size_of(type); }

Constant integers_of(const Dims& shape, const Dims& values, DataType type) {
  const Writable out(shape, type);
  for (std::int64_t i = 0; i < out.constant.size(); ++i) {
    csl::is_floating(type) ? void(out.floats()[i] = static_cast<float>(values.at(i)))
                           : out.set_integer(i, values.at(i));
  }
  return out.constant;
}

bool are_equal(const Constant& a, const Constant& b) {
  return a.shape == b.shape && a.type == b.type &&
         (a.data == b.data || a.size() == 0 || std::memcmp(a.data.get(), b.data.get(), bytes_of(a.shape, a.type)) == 0);
}

}  // namespace dnncuda::onnx
