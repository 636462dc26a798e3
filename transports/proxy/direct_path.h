// One-sided RMA between registered memory, with no copy and no work for the target's proxy.
//
// A NIC's write can complete while its data is still in the target's NIC. A flush record pushes it
// out of the first NIC, through which frames arrive (see requester.h). On any other, a read of the
// write's last byte does that, and the write counts as done only after it.
#pragma once

#include <deque>

#include "transports/host_pages.h"
#include "transports/proxy/buffer_map.h"
#include "transports/proxy/rails.h"

namespace warpshmem::proxy {

class DirectPath {
 public:
  /// The first part of a transfer that one operation can take.
  struct Piece {
    std::size_t rail;
    int pe;
    std::span<std::byte> local;
    void* descriptor;
    RemoteKey remote;
  };

  DirectPath(Rails& rails, const HeapMap& heap, const BufferMap& buffers, int pes);

  /// None if either end is not registered where it would have to be.
  [[nodiscard]] std::optional<Piece> plan(int pe, std::uint64_t offset, Location local,
                                          std::size_t bytes) const {
    return plan_on(rails_.for_transfer(pe, turns_[static_cast<std::size_t>(pe)]), pe, offset, local,
                   bytes);
  }
  [[nodiscard]] std::optional<Piece> plan_on(std::size_t rail, int pe, std::uint64_t offset,
                                             Location local, std::size_t bytes) const;

  /// False if there is no room now. Otherwise `done` runs from a later poll of the rails.
  [[nodiscard]] bool start(const Piece& piece, bool writes, std::function<void()> done);
  /// Starts the reads that follow writes. Tells whether it started any.
  bool work();

 private:
  struct Transfer : Operation {
    Piece piece = {};
    bool needs_read = false;
    std::function<void()> then;
  };

  [[nodiscard]] bool post(Transfer& transfer, bool writes);
  void on_completion(Transfer& transfer, int error);

  Rails& rails_;
  const HeapMap& heap_;
  const BufferMap& buffers_;
  std::vector<std::uint8_t> turns_;  ///< for each PE
  HostPages sink_{4096, nullptr};    ///< for those reads
  std::vector<Region> sink_regions_;
  std::vector<Transfer*> to_read_;
  std::deque<Transfer> transfers_;
  std::vector<Transfer*> free_;
};

}  // namespace warpshmem::proxy
