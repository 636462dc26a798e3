// The queue pairs of one initiator, kernels or host threads, towards every PE: an RC pair for each
// endpoint, or DC initiators that the endpoints share (see ibgda_queue.h).
#pragma once

#include "transports/ibgda/connection.h"
#include "transports/ibgda/doorbells.h"
#include "transports/ibgda/key_table.h"
#include "transports/ibgda/queue_counts.h"
#include "transports/transport.h"
#include "warpshmem/transport/ibgda_memory.h"

namespace warpshmem::ibgda {

class QueueSet {
 public:
  struct Plan {
    Initiator initiator;
    std::span<const Nic> nics;  ///< the rails; they outlive the set
    std::size_t pes;
    QueueCounts counts;
    std::string handler;
    std::size_t heap_span;
    bool heap_in_host_memory;
    std::function<void(const Error&)> fail;
  };

  explicit QueueSet(Plan plan);

  [[nodiscard]] const IbgdaQueues& queues() const { return queues_; }
  [[nodiscard]] Initiator initiator() const { return plan_.initiator; }
  [[nodiscard]] KeyTable& keys() { return keys_; }
  [[nodiscard]] std::string description() const;

  [[nodiscard]] bool is_dc() const { return plan_.counts.is_dc(); }
  [[nodiscard]] std::uint32_t endpoints() const {
    return static_cast<std::uint32_t>(plan_.pes) * plan_.counts.pairs_per_pe;
  }
  /// The number of pairs.
  [[nodiscard]] std::uint32_t size() const {
    return is_dc() ? plan_.counts.dc_initiators : endpoints();
  }
  [[nodiscard]] std::uint32_t pair_of(std::uint32_t endpoint) const {
    return endpoint & queues_.pair_mask;
  }
  [[nodiscard]] int peer_of(std::uint32_t endpoint) const {
    return static_cast<int>(endpoint / plan_.counts.pairs_per_pe);
  }
  /// The PE whose address vector is in the first WQEBB of a DC WQE.
  [[nodiscard]] std::optional<int> peer_named_in(const char* wqebb) const;
  // An endpoint and its pair have the same rail, so these take either.
  [[nodiscard]] const Nic& nic_of(std::uint32_t pair) const { return plan_.nics[rail_of(pair)]; }
  [[nodiscard]] std::size_t rail_of(std::uint32_t pair) const { return pair % plan_.nics.size(); }

  /// Adds the numbers of our RC pairs to `pe`, which its connect_rc() takes.
  void write_numbers(int pe, WireWriter& to) const;
  /// `paths` has one for each rail, and so have the keys of the start of the peer's heap.
  void connect_rc(int pe, std::span<const Path> paths, const Keys& heap_start, WireReader& numbers);
  /// `targets` has, for each rail, the address vectors of the peer's DC targets.
  void connect_dc(int pe, std::span<const std::vector<mlx5_wqe_av>> targets,
                  const Keys& heap_start);
  /// For when all that was posted is known to have landed, so that the next quiet flushes none of
  /// it.
  void forget_activity() const;

  // For the self-test and the error monitor.
  [[nodiscard]] const NicBuffer& rings() const { return rings_->buffer; }
  [[nodiscard]] const NicBuffer& staging() const { return staging_->buffer; }
  [[nodiscard]] std::uint32_t staging_key(std::uint32_t pair) const;
  /// As one of the posters would. The ring must have room.
  void post(std::uint32_t endpoint, const Wqe& wqe) const;

 private:
  /// Memory with its registration on each rail.
  template <class Registration>
  struct Shared {
    NicBuffer buffer;
    std::vector<Registration> on_rail;
  };

  template <class Registration, class Register>
  std::unique_ptr<Shared<Registration>> share(std::size_t bytes, const char* what,
                                              Register register_on) const;
  /// A sweep looks at all endpoints of a bit, so the last bit's are padded with ones that stay
  /// idle.
  [[nodiscard]] std::size_t padded_endpoints() const {
    return round_up(endpoints(), std::size_t{1} << queues_.activity_shift);
  }
  [[nodiscard]] std::size_t padded_size() const { return is_dc() ? size() : padded_endpoints(); }
  /// A PE's endpoints take its DcAddresses in turn, and those take the rails in turn.
  [[nodiscard]] std::uint32_t addresses_per_pe() const {
    return std::min(plan_.counts.pairs_per_pe, plan_.counts.rails * plan_.counts.dc_targets);
  }
  /// From the Activity to the DcAddress at `index`.
  [[nodiscard]] std::size_t distance_to_address(std::size_t index) const;
  void make_rings();
  void make_connections();
  void make_bookkeeping();

  // In the order of their making. The NIC lets go of memory before that is freed.
  Plan plan_;
  IbgdaQueues queues_;
  KeyTable keys_;
  Doorbells doorbells_;
  std::unique_ptr<Shared<Umem>> rings_;  // a StatusPage for each pair, and then their rings
  std::unique_ptr<Shared<MemoryRegion>> staging_;
  std::vector<Umem> relay_records_;
  std::vector<Connection> connections_;
  std::vector<DcAddress> addresses_;      // a copy of the posters'
  std::optional<NicBuffer> bookkeeping_;  // what only the posters touch
  std::unique_ptr<ProgressThread> relay_;
};

/// As Transport::busy_queues().
[[nodiscard]] std::vector<std::string> describe_busy_pairs(const DeviceState& state,
                                                           const WordReader& read);

}  // namespace warpshmem::ibgda
