// The registers by which posters tell the NICs of new requests, directly or through a CPU thread.
#pragma once

#include <map>
#include <memory>

#include "transports/ibgda/nic.h"
#include "transports/progress_thread.h"

namespace warpshmem::ibgda {

/// Pair `index` is on the NIC `index % nics.size()`.
class Doorbells {
 public:
  /// `handler` is the value of NVSHMEM_IBGDA_NIC_HANDLER.
  Doorbells(std::span<const Nic> nics, std::size_t pairs, Initiator initiator,
            std::string_view handler);

  [[nodiscard]] std::uint32_t page_of(std::size_t pair) const { return register_of(pair).page_id; }
  /// Where posters store a pair's doorbell.
  [[nodiscard]] std::uint64_t* target_of(std::size_t pair) const;

  /// A relay writes the records that the NIC reads, so they are in its host memory.
  [[nodiscard]] bool are_relayed() const { return relay_.has_value(); }
  [[nodiscard]] const NicBuffer& relay_memory() const { return *relay_; }
  [[nodiscard]] std::size_t relay_records(std::size_t pair) const;

  /// Runs the relay, if there is one, until the result is dropped.
  [[nodiscard]] std::unique_ptr<ProgressThread> start_relay(std::function<void(const Error&)> fail);

 private:
  [[nodiscard]] const mlx5dv_devx_uar& register_of(std::size_t pair) const;
  void map_for_kernels(KernelAccess& kernels);
  bool relay_news();

  std::size_t pairs_;
  std::optional<PciAddress> near_;
  std::vector<std::vector<Uar>> registers_;          // by NIC
  std::map<void*, GpuAccess::Allocation> mappings_;  // by page
  std::optional<NicBuffer> relay_;                   // a word for each pair, and then its records
  std::vector<std::uint64_t> relayed_;
};

}  // namespace warpshmem::ibgda
