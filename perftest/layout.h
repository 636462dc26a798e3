// The buffers of a case on one PE, and what they must hold afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "perftest/case.h"
#include "perftest/pattern.h"

namespace warpshmem::perf {

struct Segment {
  std::size_t bytes;
  Pattern pattern;
};

struct Layout {
  Segment source;       ///< with the misalignment at its start
  Segment destination;  ///< before the first iteration
  /// The destination after the iterations, piece by piece. It is empty if the case moves no data.
  std::vector<Segment> expected;
};

struct Position {
  int me;
  int pes;
  int peer_of_first;
};

[[nodiscard]] Layout layout_of(const Case& measured, Position position, std::uint64_t iterations);

/// What one PE copies per iteration in the memcpy scope. For a collective, that causes the least
/// read and write traffic that the collective can: each source read once, each result written once.
[[nodiscard]] std::size_t floor_copy_bytes(const Case& measured, int pes);

}  // namespace warpshmem::perf
