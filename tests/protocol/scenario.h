// One collective call with its inputs, and the outputs that serial code gives for them.
#pragma once

#include <vector>

#include "tests/protocol/machine.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {

enum class Placement : std::uint8_t {
  aligned,
  unaligned,  ///< but alike on all members
  in_place,   ///< both buffers start together
  own_slice,  ///< in place as NCCL means it, where the call has that form
  assorted,   ///< each member draws one of those, at an offset of its own
  anywhere,   ///< the same, and some members' buffers are outside the heap
};

class Scenario {
 public:
  /// Draws the root, the data and the places. Reductions add unsigned integers.
  Scenario(Random& random, std::size_t members, CallKind kind, Extent extent, Placement placement);

  /// Sets up the PE's memory, makes the call, and compares buffers and guard bytes at once, without
  /// waiting for any peer.
  void play(const Pe& pe, Player player = Player::program_block) const;

 private:
  struct Memory {
    std::size_t to;
    std::size_t from;
    bool is_symmetric;
    Image before;
    Image after;
    mutable Image ordinary;
  };

  [[nodiscard]] Memory draw_memory(Random& random, std::size_t rank, std::size_t members,
                                   Placement placement) const;
  void compute_result(std::size_t rank);

  Collective call_;
  std::vector<Memory> memories_;  // by rank
};

}  // namespace warpshmem::testing
