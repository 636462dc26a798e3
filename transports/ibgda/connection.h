// An RC queue pair or a DC initiator with its own collapsed completion queue, as the NIC's firmware
// knows them.
#pragma once

#include <algorithm>
#include <bit>

#include "transports/ibgda/command.h"
#include "transports/ibgda/nic.h"
#include "warpshmem/transport/ibgda_wqe.h"

namespace warpshmem::ibgda {

/// A place in memory that Nic::register_queues has registered.
struct UmemPlace {
  std::uint32_t umem;
  std::uint64_t offset;
};

/// The depth of a ring of at least `wqebbs`. Rings lie side by side, and each must start at a
/// multiple of 1/64 of the NIC's page, which may have to be the kernel's.
constexpr std::uint32_t ring_depth(std::uint32_t wqebbs, std::uint32_t page_bytes) {
  return std::max(std::bit_ceil(wqebbs), page_bytes / 64 / kWqebbBytes);
}

class Connection {
 public:
  struct Layout {
    bool is_dc;
    std::uint32_t place_on_nic;  ///< which spreads pairs over the ports of a bond
    std::uint32_t depth;
    std::uint32_t register_page;
    UmemPlace ring;
    UmemPlace records;
    UmemPlace completion;
    UmemPlace completion_records;
  };

  /// The records are zero, and the completion entry says that it was never written. A DC initiator
  /// is ready to send at once.
  Connection(const Nic& nic, const Layout& layout);

  [[nodiscard]] std::uint32_t number() const { return pair_.number; }

  /// Makes an RC pair ready to send and receive. Nobody may post until both ends have done so.
  void connect(const Path& path, std::uint32_t remote_number);

 private:
  /// Takes it from reset to ready to send. The commands have the fields that depend on its type.
  void start(Command& initial, Command& receiving, std::uint8_t mtu, std::uint8_t log_requests);
  void start_initiator();
  void describe_path(Command& command, const Path& path, std::uint32_t remote_number) const;

  const Nic* nic_;
  std::uint32_t place_on_nic_;
  Command::Made completions_;
  Command::Made pair_;
};

}  // namespace warpshmem::ibgda
