#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "modules/dnn/import.hpp"
#include "modules/dnn/plugin/inputs.hpp"
#include "modules/dnn/plugin/messages.hpp"

namespace dnncuda::dnn {

/// What a forward asks for: of each named layer either the output that its name stands for, or all of them.
struct Request {
  enum class Outputs : std::uint8_t { Named, All };

  std::vector<cv::String> names;  ///< An empty one is the Net's last layer.
  Outputs outputs;
};

/// A Net on one GPU: its inputs, and a plan for each recent combination of shapes, outputs and target.
class GpuNet {
 public:
  explicit GpuNet(std::unique_ptr<engine::Backend> backend);

  StagedInputs& inputs() { return inputs_; }
  /// The outputs for each name.
  std::vector<std::vector<cv::Mat>> forward(const cv::dnn::Net& net, const Request& request, csl::DataType target,
                                            FallbackNotices& notices);
  const std::string& last_device() const { return last_device_; }

 private:
  struct Key {
    Shapes inputs;
    std::vector<Pin> pins;
    Request::Outputs outputs;
    csl::DataType target;

    bool operator==(const Key& other) const {
      return inputs == other.inputs && pins == other.pins && outputs == other.outputs && target == other.target;
    }
  };
  struct Ready {
    Key key;
    std::vector<Shapes> output_shapes;  ///< For each name.
    std::map<std::size_t, HostOutput> host_outputs;
    std::string device;
    std::unique_ptr<engine::Executor> executor;
  };

  /// Reads the Net anew if it has changed, and then drops all plans.
  const CapturedNet& capture(const cv::dnn::Net& net);
  Ready& ready_for(const CapturedNet& captured, Key key, FallbackNotices& notices);
  Ready prepare(const CapturedNet& captured, Key key, FallbackNotices& notices);

  std::unique_ptr<engine::Backend> backend_;
  StagedInputs inputs_;
  PinnedPool outputs_;
  std::optional<CapturedNet> captured_;
  std::list<Ready> plans_;  ///< The most recently used first.
  std::string last_device_;
};

}  // namespace dnncuda::dnn
