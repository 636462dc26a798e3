// One-sided RMA between registered memory, with no copy and no work for the target's proxy.
#pragma once

#include <deque>

#include "transports/proxy/heap_map.h"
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

  DirectPath(Rails& rails, const HeapMap& heap, int pes);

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

 private:
  struct Transfer : Operation {
    std::size_t rail = 0;
    int pe = 0;
    std::function<void()> then;
  };

  Rails& rails_;
  const HeapMap& heap_;
  std::vector<std::uint8_t> turns_;  ///< for each PE
  std::deque<Transfer> transfers_;
  std::vector<Transfer*> free_;
};

}  // namespace warpshmem::proxy
