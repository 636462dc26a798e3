// Many collectives in one program, and the serial reference for them.
#pragma once

#include "tests/conformance/harness/suite.h"

namespace conformance {

/// A team as the test expects it to be. The library is not asked who its members are.
struct Team {
  nvshmem_team_t handle = NVSHMEM_TEAM_INVALID;
  std::vector<int> members;  ///< world ranks, in team order

  int size() const { return static_cast<int>(members.size()); }
  int rank() const;  ///< this PE's, or -1
};

Team world();

/// Splits `parent` as `nvshmem_team_split_strided` does, and expects success.
Team split(const Team& parent, int start, int stride, int size);

enum class Placement : uint8_t {
  apart,
  same_address,  ///< dst == src
  own_slice,     ///< the smaller buffer is this PE's slice of the larger
};

struct Collective {
  Op op;  ///< from Op::broadcast to Op::prod_reducescatter
  Element element = usual_element(op);
  size_t count = 0;
  size_t dst_skew = 0;  ///< elements past a 16-byte boundary
  size_t src_skew = 0;
  size_t root = 0;  ///< modulo the team's size
  Placement placement = Placement::apart;
};

/// One of each family, with `bytes` bytes, in whole elements, for each PE. Roots are random.
std::vector<Collective> each_family(size_t bytes);

/// Whether a program, right after each call, saves the result and overwrites both buffers.
enum class Reuse : uint8_t { never, at_once };

/// The members of a team make the same calls, each on slots of its own. All PEs construct and
/// prepare the object; they may name different teams, or one that they are not in.
class Collectives {
 public:
  Collectives(Scope scope, Team team, const std::vector<Collective>& calls,
              Reuse reuse = Reuse::never);

  /// Fills the buffer with new random data.
  void prepare();
  Program program() const;

  /// `done` is the program with its results.
  testing::AssertionResult verify(const Program& done) const;

  /// All three steps.
  testing::AssertionResult check(Shape shape = {});

 private:
  struct Placed : Collective {
    size_t dst_slot;
    size_t src_slot;
    size_t saved;
    size_t junk;

    size_t slice() const { return count * size_of(element); }
    size_t dst(int rank) const;
    size_t src(int rank) const;
  };
  Layout place(const std::vector<Collective>& calls);
  uint64_t operand(const Placed& call, int pe, size_t index) const;
  Bytes reduced(const Placed& call) const;
  Bytes result_of(const Placed& call) const;

  Scope scope_;
  Team team_;
  Reuse reuse_;
  std::vector<Placed> placed_;
  Buffer buffer_;
  Noise noise_;
  Bytes before_;
};

}  // namespace conformance
