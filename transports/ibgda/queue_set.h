// The queue pairs of one initiator, kernels or host threads, towards every PE.
#pragma once

#include "transports/ibgda/connection.h"
#include "transports/ibgda/doorbells.h"
#include "transports/ibgda/key_table.h"
#include "transports/transport.h"
#include "warpshmem/transport/ibgda_memory.h"

namespace warpshmem::ibgda {

class QueueSet {
 public:
  struct Plan {
    Initiator initiator;
    std::span<const Nic> nics;  ///< the rails; they outlive the set
    std::size_t pes;
    std::uint32_t pairs_per_pe;  ///< a multiple of the rails
    std::uint32_t depth;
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

  [[nodiscard]] std::uint32_t size() const {
    return static_cast<std::uint32_t>(plan_.pes) * plan_.pairs_per_pe;
  }
  [[nodiscard]] int peer_of(std::uint32_t pair) const {
    return static_cast<int>(pair / plan_.pairs_per_pe);
  }
  [[nodiscard]] const Nic& nic_of(std::uint32_t pair) const { return plan_.nics[rail_of(pair)]; }
  [[nodiscard]] std::size_t rail_of(std::uint32_t pair) const { return pair % plan_.nics.size(); }

  /// The numbers of our pairs, for each peer's connect().
  [[nodiscard]] Bytes connect_info() const;
  /// `paths` has one for each rail, and so have the keys of the start of the peer's heap.
  void connect(int my_pe, int pe, std::span<const Path> paths, const Keys& heap_start,
               ByteView peer_info);

  // For the self-test and the error monitor.
  [[nodiscard]] const NicBuffer& rings() const { return rings_->buffer; }
  [[nodiscard]] const NicBuffer& staging() const { return staging_->buffer; }
  [[nodiscard]] std::uint32_t staging_key(std::uint32_t pair) const;
  /// As one of the posters would. The ring must have room.
  void post(std::uint32_t pair, const Wqe& wqe) const;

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
  /// A sweep looks at all pairs of a bit, so the last bit's are padded with ones that stay empty.
  [[nodiscard]] std::size_t padded_size() const {
    return round_up(size(), std::size_t{1} << queues_.activity_shift);
  }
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
  std::optional<NicBuffer> bookkeeping_;  // what only the posters touch
  std::unique_ptr<ProgressThread> relay_;
};

/// As Transport::busy_queues().
[[nodiscard]] std::vector<std::string> describe_busy_pairs(const DeviceState& state,
                                                           const WordReader& read);

}  // namespace warpshmem::ibgda
