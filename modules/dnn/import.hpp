// From a captured Net to the engine's graph, for one set of input shapes and wanted outputs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "modules/dnn/capture.hpp"
#include "modules/dnn/cpu_layer.hpp"
#include "modules/engine/plan.hpp"

namespace dnncuda::dnn {

struct Placement {
  enum class Where : std::uint8_t {
    Gpu,
    Cpu,
    Constant,  ///< Computed once, when the plan is made.
  };

  int id;
  std::string name;
  std::string type;
  Where where;
  std::string note;  ///< Why it is on the CPU, or what it was fused into.
};

/// An output that a layer on the CPU writes.
struct HostOutput {
  std::shared_ptr<CpuLayer> layer;
  int output;
};

struct PlannedNet {
  engine::Plan plan;
  std::vector<Placement> placements;               ///< Of the layers that the outputs depend on.
  std::map<std::size_t, HostOutput> host_outputs;  ///< By index among the outputs.
};

/// `shapes` comes from CapturedNet::infer_shapes. Needs no GPU.
PlannedNet plan_net(const CapturedNet& net, const std::vector<Shapes>& shapes, const std::vector<Pin>& outputs,
                    csl::DataType target);

/// Why no part of the Net can run on the GPU, or empty.
std::string whole_net_obstacle(const cv::dnn::Net& net);

}  // namespace dnncuda::dnn
