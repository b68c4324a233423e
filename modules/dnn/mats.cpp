#include "modules/dnn/mats.hpp"

#include <utility>

namespace dnncuda::dnn {
namespace {

/// Only releases: a Mat that is given another size gets its new memory from OpenCV.
class SharedMemoryAllocator : public cv::MatAllocator {
 public:
  cv::UMatData* allocate(int dims, const int* sizes, int type, void* data, std::size_t* step, cv::AccessFlag flags,
                         cv::UMatUsageFlags usage) const override {
    return cv::Mat::getStdAllocator()->allocate(dims, sizes, type, data, step, flags, usage);
  }
  bool allocate(cv::UMatData* data, cv::AccessFlag /*flags*/, cv::UMatUsageFlags /*usage*/) const override {
    return data != nullptr;
  }
  void deallocate(cv::UMatData* data) const override {
    delete static_cast<std::shared_ptr<void>*>(data->userdata);
    delete data;
  }
};

const cv::MatAllocator* allocator() {
  static const auto* const instance = new SharedMemoryAllocator;  // Never destroyed: a static Mat may outlive it.
  return instance;
}

cv::Mat dense_floats(const cv::Mat& mat) {
  // A Mat over the user's own memory does not keep that alive.
  if (mat.depth() == CV_32F && mat.isContinuous() && mat.u != nullptr) return mat;
  cv::Mat converted;
  mat.convertTo(converted, CV_32F);
  return converted;
}

}  // namespace

layers::Constant to_constant(const cv::Mat& mat, const csl::Dims& shape) {
  if (static_cast<std::int64_t>(mat.total()) * mat.channels() != csl::element_count(shape)) {
    throw csl::BadParamError("weights of " + csl::to_string(to_dims(shape_of(mat))) + " do not fill " +
                             csl::to_string(shape));
  }
  const auto owner = std::make_shared<const cv::Mat>(dense_floats(mat));
  return {shape, {owner, owner->ptr<float>()}};
}

std::vector<float> to_floats(const cv::Mat& mat) {
  const cv::Mat floats = dense_floats(mat);
  return {floats.ptr<float>(), floats.ptr<float>() + floats.total() * floats.channels()};
}

cv::Mat mat_owning(const cv::dnn::MatShape& shape, std::shared_ptr<void> memory) {
  cv::Mat mat(shape, CV_32F, memory.get());
  auto owner = std::make_unique<std::shared_ptr<void>>(std::move(memory));
  mat.u = new cv::UMatData(allocator());
  mat.u->data = mat.u->origdata = mat.data;
  mat.u->size = mat.total() * sizeof(float);
  mat.u->userdata = owner.release();
  mat.u->refcount = 1;
  return mat;
}

void* owned_memory(const cv::Mat& mat) {
  return mat.u != nullptr && mat.u->currAllocator == allocator() ? mat.u->origdata : nullptr;
}

}  // namespace dnncuda::dnn
