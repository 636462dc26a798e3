// A proxy's endpoints. Rail n talks to each peer's rail n, and operations have no order between
// rails. The first carries all short frames, and the proxy's thread runs it. The others are either
// further NICs, which take their turn at RMA, or workers on the same device, which take all RMA and
// all long frames.
#pragma once

#include "transports/proxy/worker.h"

namespace warpshmem::proxy {

class Rails {
 public:
  struct Plan {
    std::vector<DeviceInfo> devices;
    std::size_t workers = 0;  ///< only with a single device
    std::function<void()> begin_worker = [] {};
  };

  Rails(const Plan& plan, int pes, ShmShare shm_share);
  Rails(const Rails&) = delete;
  Rails& operator=(const Rails&) = delete;
  ~Rails() { close(); }

  [[nodiscard]] std::size_t size() const { return endpoints_.size(); }
  [[nodiscard]] Endpoint& first() { return endpoints_.front(); }
  [[nodiscard]] const Endpoint& first() const { return endpoints_.front(); }
  /// As in "efa on rdmap0s6, rdmap1s6", or "tcp on eth0 with 2 workers".
  [[nodiscard]] std::string description() const;
  [[nodiscard]] std::vector<std::string> nics() const;
  [[nodiscard]] bool has_worker(std::size_t rail) const { return rail != 0 && !workers_.empty(); }
  /// How many of the first rails receive frames.
  [[nodiscard]] std::size_t for_frames() const { return 1 + workers_.size(); }

  [[nodiscard]] Bytes addresses();
  void add_peer(int pe, ByteView addresses);
  /// How many rails both we and `pe` have.
  [[nodiscard]] std::size_t shared_with(int pe) const {
    return shared_[static_cast<std::size_t>(pe)];
  }
  [[nodiscard]] std::size_t workers_shared_with(int pe) const {
    return workers_.empty() ? 0 : shared_with(pe) - 1;
  }
  /// The rail for the `turn`th transfer or frame to `pe`.
  [[nodiscard]] std::size_t for_transfer(int pe, std::size_t turn) const;
  [[nodiscard]] std::size_t for_frame(int pe, std::size_t turn, std::size_t bytes) const;

  /// Gives what `make(endpoint)` gives for each rail. Regions must also go under pause_workers().
  template <class Make>
  [[nodiscard]] std::vector<Region> register_with_all(Make make) {
    const auto paused = pause_workers();
    std::vector<Region> regions;
    regions.reserve(size());
    for (Endpoint& endpoint : endpoints_) regions.push_back(make(endpoint));
    return regions;
  }
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> pause_workers();

  /// `start` is as Worker::Start. False if the rail has no room now.
  template <class Start>
  [[nodiscard]] bool post(std::size_t rail, Operation& operation, Start start) {
    if (!has_worker(rail)) return start(endpoints_[rail], operation);
    workers_[rail - 1].post(operation, std::move(start));
    return true;
  }
  /// As Endpoint's, for all rails.
  bool poll();
  [[nodiscard]] Error link_failure(std::size_t rail, int pe, int error) const;
  void close();

  void wake_workers();

 private:
  std::deque<Endpoint> endpoints_;
  std::vector<std::uint8_t> shared_;
  std::deque<Worker> workers_;
};

}  // namespace warpshmem::proxy
