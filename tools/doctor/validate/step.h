// One step of --validate, and what a PE finds in it. Kernels share these structs with the host.
#pragma once

#include "warpshmem/primitives/basics.h"

namespace warpshmem::doctor {

enum class Check : uint8_t {
  transfers,
  ordering,
  completion,
  atomics,
  contention,
  flood,
  latency,
};

/// A promise of the API. A wrong result is put down to one of them.
enum class Rule : uint8_t {
  // The ways in which a message can be ordered before its flag.
  signal_set,
  signal_add,
  fence_then_store,
  fence_then_atomic,
  quiet_then_other_channel,
  channel_quiet_then_other_channel,
  channel_add,

  transfer,
  strided,
  word,
  fence_between_stores,
  quiet_completes_puts,
  quiet_completes_puts_back,  ///< from the PE `to`
  quiet_completes_own_atomics,
  atomic,
  contention,
  flood,
};
constexpr unsigned kWaysToFlag = static_cast<unsigned>(Rule::transfer);

/// The words of one actor. They are 0 when a step begins.
struct alignas(128) ActorWords {
  uint64_t flags[kWaysToFlag];
  uint64_t acknowledged;
  uint64_t target;
  uint64_t own_target;
  uint64_t adds_of_peer;
};

struct Mismatch {
  Rule rule;
  uint32_t offset;
  uint64_t expected;
  uint64_t seen;
};

/// All of a PE's actors add to one.
struct StepResult {
  uint32_t wrong;
  uint32_t calls;
  Mismatch first;
  uint64_t nanoseconds;  ///< of a round trip
};

/// The part of the heap that actors use. Each has an equal share of every buffer.
struct Arena {
  static constexpr unsigned kMostActors = 64;
  static constexpr unsigned kBytes = 256 << 10;

  struct Words {
    ActorWords of[kMostActors];
    uint64_t contended;
    StepResult of_kernel;
  } words;
  alignas(128) unsigned char outgoing[kBytes];
  unsigned char incoming[kBytes];
  unsigned char returned[kBytes];
  unsigned char ballast[kBytes];  ///< only loads the route, and is never looked at
};

/// Each actor sends to its twin on PE `to`, and so hears from that on PE `from`.
struct Step {
  Check check;
  /// A step has two halves, with an out-of-band barrier between them. This is the second.
  bool inspects;
  bool has_atomics;      ///< towards `to`
  bool has_own_atomics;  ///< on the PE's own heap
  int me;
  int to;
  int from;
  uint32_t rounds;
  uint32_t number;  ///< of the step in the run; it seeds the data and the sizes
  Arena* arena;
  unsigned char* outside;  ///< Arena::kBytes of the backend's memory that are not in the heap
};

/// A step of Check::flood posts this many requests to one channel.
constexpr unsigned kFloodWords = 8192;

WARPSHMEM_INLINE uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

WARPSHMEM_INLINE unsigned char pattern_byte(uint64_t seed, size_t index) {
  return static_cast<unsigned char>((seed + index) * 0x9e3779b97f4a7c15 >> 56);
}

}  // namespace warpshmem::doctor
