// All that one PE's proxy does, as a step that a thread repeats. One thread at a time may use it.
#pragma once

#include "transports/proxy/link_monitor.h"
#include "transports/proxy/requester.h"
#include "transports/proxy/responder.h"
#include "transports/proxy/rma_trial.h"

namespace warpshmem::proxy {

/// Hands the requests that have been posted to `requester`. Tells whether there were any.
bool take_requests(std::span<RingReader> rings, Requester& requester);

/// As FrameLink::Listener::on_frame(). `inbound` is the mover that the other two write with.
void deliver(int pe, ByteView frame, Mark& done, Requester& requester, Responder& responder,
             Mover& inbound);

class Service final : private Messenger::Listener {
 public:
  struct Setup {
    int my_pe;
    int pes;
    Location heap;
    HeapPageTable pages;
    GpuAccess* gpu;  ///< null on the CPU backend
    std::uint32_t ring_depth;
    std::string staging_reason;  ///< empty if transfers may go direct
    Seconds timeout;
    bool nic_writes = false;  ///< whether a NIC does the provider's RMA, and not the target's CPU
    /// As Control::ping_all(). With none, the peers count as running.
    std::function<std::uint64_t()> ping_all = {};
    ShmShare shm_share = ShmShare::all;
    bool uses_dma_buf = true;  ///< to register GPU memory; if not, its address serves
  };

  Service(const Rails::Plan& rails, const Setup& setup);
  ~Service() override { halt(); }

  /// Stops all operations in flight. No step may follow, and nothing may be registered.
  void halt() { rails_.close(); }

  [[nodiscard]] const Endpoint& endpoint() const { return rails_.first(); }
  [[nodiscard]] std::string description() const { return rails_.description(); }
  [[nodiscard]] std::vector<std::string> nics() const { return rails_.nics(); }
  [[nodiscard]] const ProxyQueues& host_queues() const { return host_rings_.queues(); }
  /// On the CPU backend, the host's.
  [[nodiscard]] const ProxyQueues& kernel_queues() const;
  /// Why large transfers are staged; empty if they go direct.
  [[nodiscard]] const std::string& staging_reason() const { return staging_reason_; }
  [[nodiscard]] Requester::Traffic traffic() const { return requester_.traffic(); }

  /// What a peer needs to talk to us. It is a secret of the job.
  [[nodiscard]] Bytes connect_info();
  void add_peer(int pe, ByteView connect_info);

  /// Once every peer has made an operation towards us.
  void remove_file() { rails_.first().remove_file(); }

  /// Opens a segment to peers, and gives the keys for direct access, as far as there are any.
  [[nodiscard]] Bytes expose(Segment segment);
  void attach(int pe, Segment segment, ByteView keys);
  void withdraw(Segment segment);

  /// Lets requests name the buffer. Throws if it is the program's GPU memory and RMA cannot reach
  /// it.
  void register_buffer(const LocalBuffer& buffer);
  /// No request may still name it.
  void unregister_buffer(const LocalBuffer& buffer);

  // As Transport's.
  [[nodiscard]] std::optional<Segment> reserve_window(std::size_t bytes) {
    return heap_.windows().reserve(bytes);
  }
  [[nodiscard]] WindowKeys expose_window(WindowPlace place, const LocalBuffer& memory);
  void attach_window(int pe, WindowPlace place, ByteView keys);
  void withdraw_window(Segment window);

  /// Begins the trial on the start of a segment that has been attached. Null if transfers to `pe`
  /// do not go direct.
  [[nodiscard]] const RmaTrial* try_rma(int pe, Segment segment);

  /// Does what can be done now, and tells whether that was anything. After it has thrown, the
  /// service can only be destroyed.
  bool step();

 private:
  void on_frame(int pe, ByteView frame, Mark& done) override;
  void on_landed(int pe, std::uint32_t sequence) override { requester_.on_landed(pe, sequence); }
  [[nodiscard]] std::vector<Region> register_part(Segment part);
  [[nodiscard]] WindowMap::Regions register_window(const LocalBuffer& memory);
  [[nodiscard]] std::optional<GpuMemory> gpu_memory(char* start, std::size_t bytes,
                                                    bool on_host) const;
  void check_timeouts();

  Setup setup_;
  Rails rails_;
  std::string staging_reason_;
  bool has_registered_ = false;
  bool has_staged_peer_ = false;
  HeapMap heap_;
  BufferMap buffers_;
  RingSet host_rings_;
  std::optional<RingSet> kernel_rings_;
  std::vector<RingReader> readers_;
  Messenger messenger_;
  DirectPath direct_;
  Responder responder_;
  /// Made here, so that a lack of memory is not taken for a fault of RMA.
  HostPages trial_copies_{2 * RmaTrial::kTrialBytes, setup_.gpu};
  std::optional<RmaTrial> trial_;
  // After the buffers, so that their copies end before those go.
  Mover inbound_;
  Mover outbound_;
  Requester requester_;
  LinkMonitor link_monitor_;
  Clock::time_point last_check_ = Clock::now();
};

}  // namespace warpshmem::proxy
