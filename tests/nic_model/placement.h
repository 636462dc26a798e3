// How what arrives at a NIC reaches memory, as late and as far out of order as hardware may.
//
// Adaptive routing lets any packet of a write straggle, and the NIC places packets as they come. It
// acknowledges a write once it has all packets, while its stores are still crossing the PCI bus.
// Those of one NIC stay in order, and its reads do not pass them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "objects.h"

namespace warpshmem::nic_model {

class Placement {
 public:
  /// Stores to a region that has gone from `regions` are dropped.
  Placement(Dma& dma, const std::map<std::uint32_t, Region*>& regions)
      : dma_(dma), regions_(regions) {}

  /// Takes consecutive packets of a write, and tells when the QP will have all its packets so far
  /// from `requester`. A DC target keeps no order between its initiators.
  Clock::time_point write(const Qp& qp, std::uint32_t requester, std::uint32_t rkey, Place to,
                          std::span<const std::byte> bytes);
  /// The store with which an atomic ends.
  void write_back(const Qp& qp, std::uint32_t rkey, Place to, std::span<const std::byte> bytes);

  /// What a read or an atomic waits for: its requester's earlier packets, and its NIC's stores.
  void land_before_read(const Qp& qp, std::uint32_t requester);
  /// What a reply's data or a CQE waits for.
  void land_stores_of(const Nic& nic);
  /// Tells whether anything was due.
  bool land_due();

  /// Changes whenever a part of a write reaches memory.
  [[nodiscard]] std::uint64_t writes_landed() const { return writes_landed_; }

 private:
  struct Store {
    const Nic* nic;
    std::uint64_t connection;  ///< the numbers of both ends
    std::uint32_t rkey;
    Place to;
    bool is_write;
    Clock::time_point due = {};
    std::vector<std::byte> bytes = {};
  };

  void post(Store store, std::span<const std::byte> bytes);
  void land(const Store& store, std::span<const std::byte> bytes);
  template <class Choice>
  bool take_stragglers(Choice is_chosen);

  Dma& dma_;
  const std::map<std::uint32_t, Region*>& regions_;
  std::vector<Store> stragglers_;
  std::map<const Nic*, std::deque<Store>> on_bus_;
  std::uint64_t writes_landed_ = 0;
};

}  // namespace warpshmem::nic_model
