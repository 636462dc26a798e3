// What the host and the kernels of a soak share: its memory, its tally and its random numbers.
#pragma once

#include <warpshmem.h>

#include <cstdint>

#ifdef __CUDACC__
#define SOAK_ANYWHERE __host__ __device__ inline
#else
#define SOAK_ANYWHERE inline
#endif

namespace soak {

// clang-format off
#define SOAK_KINDS(X)                                                                              \
  X(put) X(put_nbi) X(iput) X(qp_put) X(qp_put_deferred) X(get) X(get_nbi) X(iget) X(qp_get)       \
  X(p) X(qp_p) X(add) X(inc) X(set) X(bit_and) X(bit_or) X(bit_xor) X(float_add) X(qp_add)         \
  X(fetch_add) X(fetch_inc) X(swap) X(compare_swap) X(fetch_and) X(fetch_or) X(fetch_xor)          \
  X(float_fetch_add) X(fetch) X(g)                                                                 \
  X(put_signal) X(put_signal_nbi) X(qp_put_signal) X(signal_op) X(qp_signal_op) X(signal_wait)     \
  X(wait_until) X(fence) X(quiet) X(qp_fence) X(qp_quiet)                                          \
  X(sync) X(barrier) X(broadcast) X(fcollect) X(alltoall) X(reduce) X(reducescatter)          \
  X(reduce_to_root) X(gather) X(scatter) X(alltoallv) X(send_recv) X(rmsnorm)
// clang-format on

/// The order matters: `between` and `Dice::among` take ranges of it.
#define SOAK_ENUMERATOR(name) name,
enum class Kind { SOAK_KINDS(SOAK_ENUMERATOR) count };
constexpr int kKinds = static_cast<int>(Kind::count);

SOAK_ANYWHERE bool between(Kind kind, Kind first, Kind last) {
  return first <= kind && kind <= last;
}

enum class Scope { thread, warp, block, stream, count };
constexpr int kScopes = static_cast<int>(Scope::count);

/// Collectives that move data cost nvcc the most, so threads and warps get only some of them.
SOAK_ANYWHERE constexpr bool kernels_have(Kind kind, Scope scope) {
  if (kind <= Kind::barrier || scope >= Scope::block) return true;
  return scope == Scope::warp ? kind == Kind::broadcast || kind == Kind::reduce
                              : kind == Kind::fcollect;
}

enum class Fault { none, lost_puts, no_ordering };

constexpr int kMostPes = 8;
constexpr unsigned kCellsPerPe = 3;
/// Follows every buffer, and no call may touch it.
constexpr unsigned kGap = 64;
constexpr unsigned char kPoison = 0xa5;
constexpr unsigned kMostCollectiveBytes = 16 << 10;
/// For each member. It takes a stream's call to many blocks, and past the LL protocol.
constexpr unsigned kMostStreamBytes = 320 << 10;
constexpr unsigned kCollectiveBufferBytes = kMostPes * kMostStreamBytes + 2 * kGap;
constexpr unsigned kNoiseStarts = 64 << 10;
constexpr unsigned kNoiseBytes = 2 * kNoiseStarts + kCollectiveBufferBytes;

SOAK_ANYWHERE uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

class Dice {
 public:
  SOAK_ANYWHERE Dice(uint64_t seed, uint64_t round, uint64_t who)
      : state_(scramble(scramble(scramble(seed) + round) + who)) {}

  SOAK_ANYWHERE uint64_t bits() { return scramble(state_ += 0x9e3779b97f4a7c15); }
  SOAK_ANYWHERE unsigned below(unsigned end) {
    return static_cast<unsigned>((bits() >> 32) * end >> 32);
  }
  SOAK_ANYWHERE bool one_in(unsigned cases) { return below(cases) == 0; }
  /// At most `most`, with every order of magnitude about as likely.
  SOAK_ANYWHERE unsigned up_to(unsigned most) {
    unsigned halvings = 1;
    while (most >> halvings > 4) ++halvings;
    return below((most >> below(halvings)) + 1);
  }
  SOAK_ANYWHERE Kind among(Kind first, Kind last) {
    const auto start = static_cast<unsigned>(first);
    return static_cast<Kind>(start + below(static_cast<unsigned>(last) - start + 1));
  }

 private:
  uint64_t state_;
};

struct Mismatch {
  unsigned round, step;
  int actor;  ///< -1 in a collective
  Scope scope;
  Kind kind;
  int pe;
  unsigned byte;
  uint64_t expected, seen;
};

/// Only sums, so that those of the PEs add up word by word.
struct Tally {
  uint64_t calls[kKinds], scopes[kScopes];
  uint64_t wrong, late;
  uint64_t added, tickets, ticket_hashes;  ///< what went to the contended words, and came back
};

/// A PE has one in its heap and one outside. The areas of the actors follow it.
struct alignas(kGap) Common {
  unsigned char noise[kNoiseBytes];  ///< all payloads are cut from it; the same on every PE
  unsigned char source[kCollectiveBufferBytes], destination[kCollectiveBufferBytes];
  uint64_t next_ticket, total;  ///< contended
  Tally tally;
  Mismatch first;
};

/// Actors of one size. An actor's area is a head of kGap bytes, then buffers of one cell each.
struct Cast {
  enum Buffer : unsigned { mailbox, scratch, landing, first_cell };

  unsigned first_actor, actors, cell_bytes;
  size_t offset;

  [[nodiscard]] SOAK_ANYWHERE size_t start_of(unsigned buffer) const {
    return kGap + size_t{buffer} * (cell_bytes + kGap);
  }
  [[nodiscard]] SOAK_ANYWHERE size_t area_bytes(int pes) const {
    return start_of(first_cell + pes * kCellsPerPe);
  }
};

struct Job {
  Common *heap, *local;
  Cast small, medium, large;  ///< on a GPU: threads, warps and blocks
  int me, pes;
  uint64_t seed;
  Fault fault;
  unsigned round, steps;
};

/// A collective phase: a sync, then one collective. Members agree on all but `rank`, `next_pe` and
/// the places of the buffers.
struct Phase {
  unsigned step;
  Kind kind;
  Scope scope;
  nvshmem_team_t team;
  int rank, size, root, next_pe;
  unsigned bytes, noise_start, source_offset, destination_offset;
  // Only a stream's phases have the rest.
  bool is_typed;  ///< the call is that of warpshmem.h, even if NVSHMEM has one
  bool has_ordinary_source, has_ordinary_destination;
  unsigned row_length;  ///< of RMSNorm
};

// The backend: cpu.cpp or gpu.cu.

/// False if the machine lacks the device. It comes before init.
bool open_device();
/// How many small, medium and large actors a PE has.
void count_actors(unsigned blocks, Job& job);
void* allocate_zeroed(size_t bytes);
void release(void* memory);
void copy(void* to, const void* from, size_t bytes);
/// These two may run side by side until `finish`.
void start_actors(const Job& job);
void start_phase(const Job& job, const Phase& phase);
void finish();

}  // namespace soak
