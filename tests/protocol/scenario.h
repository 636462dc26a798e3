// One collective call with its inputs, and the outputs that serial code gives for them.
#pragma once

#include <string>
#include <vector>

#include "tests/protocol/machine.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {

enum class Placement { aligned, unaligned, in_place };

class Scenario {
 public:
  /// Draws the root, the data and the misalignment. Reductions add unsigned integers.
  Scenario(Random& random, std::size_t members, Collective::Kind kind, Extent extent,
           Placement placement);

  /// Sets up the PE's memory, makes the call, and compares buffers and guard bytes at once, without
  /// waiting for any peer. With `shares`, the call takes the bulk path whatever its size.
  void play(const Pe& pe, unsigned shares = 0) const;
  /// The same, with `make_call` in place of the usual choice of an algorithm.
  void play(const Pe& pe, const std::function<void(const Collective&)>& make_call) const;

 private:
  void compute_result(std::size_t rank);

  Collective call_;
  std::size_t to_;
  std::size_t from_;
  std::vector<Image> before_;  // by rank
  std::vector<Image> after_;
};

}  // namespace warpshmem::testing
