#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <opencv2/core/async.hpp>
#include <optional>
#include <string>
#include <vector>

#include "modules/dnn/import.hpp"
#include "modules/dnn/plugin/inputs.hpp"
#include "modules/dnn/plugin/messages.hpp"
#include "modules/dnn/plugin/worker.hpp"

namespace dnncuda::dnn {

/// What a forward asks for: of each named layer either the output that its name stands for, or all of them.
struct Request {
  enum class Outputs : std::uint8_t { Named, All };

  std::vector<cv::String> names;  ///< An empty one is the Net's default output.
  Outputs outputs;
};

/// A Net on one GPU: its inputs, and a plan for each recent combination of shapes, outputs and options.
class GpuNet {
 public:
  GpuNet(std::unique_ptr<engine::Backend> backend, FallbackNotices& notices);

  StagedInputs& inputs() { return inputs_; }

  /// Both throw NeedsCpu if the call is OpenCV's to answer.
  Results forward(const cv::dnn::Net& net, const Request& request, const engine::PlanOptions& options);
  cv::AsyncArray forward_async(const cv::dnn::Net& net, const cv::String& name, const engine::PlanOptions& options);

  /// Drops all that was read from the Net.
  void forget();

  /// The seconds of the last forward by layer name. Layers that were fused share a node, whose time goes to the first
  /// of them that `is_listed`, or else to the last such layer before them.
  std::map<std::string, double> layer_seconds(const std::function<bool(const std::string&)>& is_listed);
  const std::string& last_device() const { return last_device_; }

 private:
  struct InputKey {
    cv::dnn::MatShape shape;
    int depth;
    std::vector<float> values;  ///< If they decide a shape.

    bool operator==(const InputKey& other) const {
      return shape == other.shape && depth == other.depth && values == other.values;
    }
  };
  struct Key {
    std::vector<InputKey> inputs;
    std::vector<Wanted> wanted;
    engine::PlanOptions options;

    bool operator==(const Key& other) const {
      return inputs == other.inputs && wanted == other.wanted && options == other.options;
    }
  };
  struct Ready {
    Key key;
    Delivery delivery;
    std::vector<std::vector<int>> layers_of_nodes;
    std::string device;
    std::unique_ptr<engine::Executor> executor;
  };
  /// One forward, with all that it reads and writes.
  struct Job {
    Ready* ready;
    std::vector<StagedInput> inputs;
    std::vector<cv::Mat> outputs;

    Results run() const;
  };

  Job job_for(const cv::dnn::Net& net, const Request& request, const engine::PlanOptions& options);
  /// Reads the Net anew if it has changed, and then drops all plans.
  const CapturedNet& capture(const cv::dnn::Net& net, const Request& request);
  Ready& ready_for(const CapturedNet& captured, Key key);
  Ready prepare(const CapturedNet& captured, Key key);
  void drop_old_plans();

  std::unique_ptr<engine::Backend> backend_;
  FallbackNotices& notices_;
  StagedInputs inputs_;
  PinnedPool outputs_;
  std::optional<CapturedNet> captured_;
  std::vector<bool> decides_shapes_;  ///< For each input.
  std::list<Ready> plans_;            ///< The most recently used first.
  std::string last_device_;
  /// Last, so that it finishes first. While it has jobs, the plans and the backend's stream are its own.
  Worker worker_;
};

}  // namespace dnncuda::dnn
