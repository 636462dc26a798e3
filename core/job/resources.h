// What the second stage of init makes: all that needs a GPU to have been chosen.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "core/backend/module_registry.h"
#include "core/memory/local_buffers.h"
#include "core/memory/symmetric_heap.h"
#include "core/memory/windows.h"
#include "core/monitor/device_error_monitor.h"
#include "core/monitor/watchdog.h"
#include "core/routing/peer_info.h"
#include "core/team/team_maker.h"

namespace warpshmem {

class Resources {
 public:
  /// What the job has by then. All of it outlives the Resources.
  struct Context {
    const Settings& settings;
    Control& control;
    OobGroup& world;
    const PeerInfo& peers;
    TeamTable& teams;
    ModuleRegistry* modules;  ///< or null
    std::function<void(const Abort&)> abort;
    bool has_abort_flag;
  };

  /// Collective, in phases. The PEs agree on the status of each.
  explicit Resources(Context job);
  ~Resources();

  /// Drops everything that refers to a peer's heap, so that the peers can free theirs.
  void disconnect();

  /// Gives the number of the first of `count` new channels.
  unsigned make_channels(unsigned count) { return channels_made_.fetch_add(count); }

  /// As Transport::halt(). It comes before any call can learn of an abort.
  void halt_network();

  /// Raises the abort flag. Any thread may.
  void abort_waits() { store_after_fence(&device_->reports()->is_aborted, 1, 4); }

  /// NVSHMEM_STATUS_IS_INITIALIZED, or one of the two that say how PEs share our GPU.
  [[nodiscard]] int status() const { return status_; }
  /// The kernels' state, and one whose tables and queues a host thread can use.
  [[nodiscard]] const DeviceState& state() const { return state_; }
  [[nodiscard]] const DeviceState& host_state() const { return host_state_; }
  [[nodiscard]] Operations& operations() { return *operations_; }
  [[nodiscard]] const std::shared_ptr<HeapMappings>& mappings() const { return mappings_; }
  [[nodiscard]] Device& device() { return *device_; }
  [[nodiscard]] const Network& network() const { return *network_; }
  /// Why no NVLink domain joins the job's nodes; empty if one does, or the job has one node.
  [[nodiscard]] const std::string& why_no_nvlink() const { return why_no_nvlink_; }
  [[nodiscard]] const Multicast& multicast() const { return *multicast_; }
  [[nodiscard]] SymmetricHeap& heap() { return *heap_; }
  [[nodiscard]] TeamMaker& team_maker() { return *team_maker_; }
  [[nodiscard]] LocalBuffers& local_buffers() { return *local_buffers_; }
  [[nodiscard]] Windows& windows() { return *windows_; }

 private:
  HeapLayout open_processors();
  [[nodiscard]] bool is_one_node() const;
  [[nodiscard]] int team_handles() const;
  [[nodiscard]] std::size_t team_bytes() const;
  void assess_sharing();
  [[nodiscard]] GpuLink link_to(int pe) const;
  Undo open_heap(const HeapLayout& layout);
  void start(const HeapLayout& layout);
  void open_local_buffers();
  void open_windows();
  void publish_state(const HeapLayout& layout);
  void leave_after_collective_error() noexcept;
  void abandon() noexcept;

  // In the order of their making, since each uses those before it.
  Context job_;
  int status_ = NVSHMEM_STATUS_IS_INITIALIZED;
  AbortFlag host_abort_flag_ = {};
  std::atomic<unsigned> channels_made_ = 0;
  DeviceState state_;
  DeviceState host_state_;
  std::vector<Processor> processors_;
  std::vector<Place> places_ = job_.peers.places;  ///< with their NVLink domains
  std::string why_no_nvlink_;
  std::unique_ptr<Device> device_;
  Operations* operations_ = nullptr;
  std::shared_ptr<HeapMappings> mappings_;
  std::mutex network_mutex_;  ///< keeps an abort away from a network that is being destroyed
  std::unique_ptr<Network> network_;
  std::unique_ptr<Multicast> multicast_;
  std::unique_ptr<SymmetricHeap> heap_;
  std::unique_ptr<TeamMaker> team_maker_;
  std::unique_ptr<LocalBuffers> local_buffers_;
  std::unique_ptr<Windows> windows_;  ///< it has a network too
  std::jthread monitor_;
  std::unique_ptr<Watchdog> watchdog_;
  Undo modules_;
};

}  // namespace warpshmem
