#include "modules/engine/lane.hpp"

#include <map>
#include <mutex>
#include <vector>

namespace dnncuda::engine {
namespace {

struct IdleLanes {
  std::mutex mutex;
  /// By the primary context's id. Those from before a reset of the device are never touched again.
  std::map<std::uint64_t, std::vector<Lane*>> lanes;
};

IdleLanes& idle() {
  static IdleLanes& only = *new IdleLanes;  // Never destroyed, so usable from other destructors at exit.
  return only;
}

Lane* take_idle(std::uint64_t id) {
  const std::scoped_lock lock(idle().mutex);
  std::vector<Lane*>& lanes = idle().lanes[id];
  if (lanes.empty()) return nullptr;
  Lane* lane = lanes.back();
  lanes.pop_back();
  return lane;
}

Lane* make_lane(int device, CUcontext primary) {
  CUcontext green = make_green_context(device);
  CUcontext recording = green != nullptr ? green : primary;
  const ContextGuard guard(recording);
  return new Lane{device, primary, recording, {}};
}

}  // namespace

std::shared_ptr<Lane> lease_lane(int device) {
  CUcontext primary = primary_context(device);
  const std::uint64_t id = id_of(primary);
  Lane* lane = take_idle(id);
  return {lane != nullptr ? lane : make_lane(device, primary), [id](Lane* done) {
            const std::scoped_lock lock(idle().mutex);
            idle().lanes[id].push_back(done);
          }};
}

}  // namespace dnncuda::engine
