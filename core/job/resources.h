// What the second stage of init makes: all that needs a GPU to have been chosen.
#pragma once

#include <memory>
#include <optional>

#include "core/memory/local_buffers.h"
#include "core/memory/symmetric_heap.h"
#include "core/monitor/device_error_monitor.h"
#include "core/monitor/watchdog.h"
#include "core/routing/peer_info.h"
#include "core/team/team_maker.h"

namespace warpshmem {

class Resources {
 public:
  /// Collective, in phases with a vote after each. The arguments outlive the object.
  Resources(const Settings& settings, Control& control, OobGroup& world, const PeerInfo& peers,
            TeamTable& teams);
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  /// If set, the job uses its heap's memory through what this gives.
  static inline std::unique_ptr<HeapMemory> (*wrap_memory)(std::unique_ptr<HeapMemory>) = nullptr;

  /// Drops everything that refers to a peer's heap, so that the peers can free theirs.
  void disconnect();

  /// NVSHMEM_STATUS_IS_INITIALIZED, or one of the two that say how PEs share our GPU.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] const DeviceState& state() const { return state_; }
  [[nodiscard]] Backend& backend() { return *backend_; }
  [[nodiscard]] const Network& network() const { return *network_; }
  [[nodiscard]] SymmetricHeap& heap() { return *heap_; }
  [[nodiscard]] TeamMaker& team_maker() { return *team_maker_; }
  [[nodiscard]] LocalBuffers& local_buffers() { return *local_buffers_; }

 private:
  HeapLayout open_processors(const Settings& settings, OobGroup& world, const PeerInfo& peers);
  void assess_sharing(int my_pe, const PeerInfo& peers);
  Undo open_heap(const Settings& settings, Control& control, OobGroup& world, const PeerInfo& peers,
                 const HeapLayout& layout);
  void start(const Settings& settings, Control& control, OobGroup& world, TeamTable& teams,
             const HeapLayout& layout);
  void publish_state(const Settings& settings, const HeapLayout& layout);
  void leave_after_collective_error(OobGroup& world) noexcept;
  void abandon() noexcept;

  // In the order of their making, since each uses those before it.
  int status_ = NVSHMEM_STATUS_IS_INITIALIZED;
  DeviceState state_;
  std::vector<Processor> processors_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<HeapMemory> memory_;
  Undo first_segment_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<SymmetricHeap> heap_;
  std::unique_ptr<TeamMaker> team_maker_;
  std::unique_ptr<LocalBuffers> local_buffers_;
  std::unique_ptr<DeviceErrorMonitor> monitor_;
  std::unique_ptr<Watchdog> watchdog_;
  Undo modules_;
};

}  // namespace warpshmem
