#include "test/support/gpu.hpp"

#include <algorithm>

#include "csl/core/status.hpp"
#include "test/support/skip.hpp"

namespace dnncuda::test {
namespace {

constexpr std::byte kPoison{0xff};

std::size_t band_of(TestTensor::Guards guards) { return guards == TestTensor::Guards::Bands ? 1024 : 0; }

}  // namespace

void GpuTest::SetUp() {
  try {
    csl::capabilities_of(csl::current_device());
  } catch (const csl::Error& error) {
    skip_for_lack_of_gpu(error.what());
  }
}

const csl::Stream& stream() {
  static const csl::Stream shared;
  return shared;
}

csl::Context context_with(std::size_t workspace_bytes) {
  static csl::DeviceBuffer<std::byte> workspace;
  if (workspace.size() != workspace_bytes) {
    stream().synchronize();
    workspace = csl::DeviceBuffer<std::byte>(workspace_bytes);
  }
  return {stream(), {workspace.data(), workspace_bytes}};
}

TestTensor::TestTensor(DataType type, const TensorDescriptor& descriptor, int offset, Guards guards)
    : start_(band_of(guards) + static_cast<std::size_t>(offset) * csl::size_of(type)),
      memory_(start_ + descriptor.extent() * csl::size_of(type) + band_of(guards)),
      tensor_{memory_.data().get() + start_, type, descriptor} {
  poison();
}

csl::AnyTensor TestTensor::on_host(std::vector<std::byte>& bytes) const {
  return {bytes.data() + start_, tensor_.type, tensor_.descriptor};
}

void TestTensor::poison() {
  if (memory_.size() > 0) csl::check(cudaMemsetAsync(memory_.data().get(), 0xff, memory_.size(), stream()), "memset");
}

void TestTensor::write(const Array& values) {
  std::vector<std::byte> bytes(memory_.size(), kPoison);
  reference::write(on_host(bytes), values);
  csl::copy(stream(), memory_.data(), bytes.data(), bytes.size());
  stream().synchronize();
}

Array TestTensor::read() const {
  std::vector<std::byte> bytes(memory_.size());
  csl::copy(stream(), bytes.data(), memory_.data(), bytes.size());
  stream().synchronize();
  Array values = reference::read(on_host(bytes));
  const int size = csl::size_of(tensor_.type);
  reference::for_each_offset(tensor_.descriptor, [&](std::int64_t /*index*/, std::int64_t offset) {
    std::fill_n(&bytes[start_ + offset * size], size, kPoison);
  });
  EXPECT_EQ(bytes.size() - std::count(bytes.begin(), bytes.end(), kPoison), 0) << "bytes outside the tensor changed";
  return values;
}

}  // namespace dnncuda::test
