// The threads that make one call together. Algorithms are written once, over a group type with
//   rank(), size()   the caller's place among the threads
//   sync()           a barrier among them that also orders their memory accesses
//   any(holds)       the same barrier, which tells whether it holds for any
//   kLanes           how many neighbouring ranks should touch neighbouring addresses
#pragma once

#include "basics.h"

namespace warpshmem {

struct Thread {
  static constexpr unsigned kLanes = 1;
  [[nodiscard]] static WARPSHMEM_INLINE unsigned rank() { return 0; }
  [[nodiscard]] static WARPSHMEM_INLINE unsigned size() { return 1; }
  static WARPSHMEM_INLINE void sync() {}
  [[nodiscard]] static WARPSHMEM_INLINE bool any(bool holds) { return holds; }
};

/// One CPU thread, which leaves contiguous copies to the C library.
struct HostThread : Thread {};

/// The caller's place in a group, for code that neither synchronises the group nor needs its type,
/// and so is compiled once for all. Every group converts to it.
class GroupPlace {
 public:
  template <class Group>
  // NOLINTNEXTLINE(google-explicit-constructor)
  WARPSHMEM_INLINE GroupPlace(const Group& group) : rank_(group.rank()), size_(group.size()) {}

  WARPSHMEM_INLINE GroupPlace(unsigned rank, unsigned size) : rank_(rank), size_(size) {}

  [[nodiscard]] WARPSHMEM_INLINE unsigned rank() const { return rank_; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned size() const { return size_; }

 private:
  unsigned rank_;
  unsigned size_;
};

/// A number for the caller's block, or on a CPU for its thread, that differs from its neighbours'.
/// The first block has 0.
WARPSHMEM_INLINE uint32_t worker_number() {
#ifdef __CUDA_ARCH__
  return no_hoist(blockIdx.x + blockIdx.y + blockIdx.z);
#else
  static uint32_t threads = 0;
  static thread_local const uint32_t number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
  return number;
#endif
}

struct GridPlace {
  uint32_t block[3];
  uint32_t thread[3];
};

/// Zeros on a CPU.
WARPSHMEM_INLINE GridPlace grid_place() {
#ifdef __CUDA_ARCH__
  return {{blockIdx.x, blockIdx.y, blockIdx.z}, {threadIdx.x, threadIdx.y, threadIdx.z}};
#else
  return {};
#endif
}

/// The part of a group that posts one message to a network together.
template <class Group>
struct PosterOf {
  using type = Thread;
};

/// Calls `fill(memory, fillers)`, in which the `fillers` share the work, and then `use(memory,
/// whether any fill gave true)`. Each CPU thread has memory of its own.
template <class T, class Group, class Fill, class Use>
WARPSHMEM_INLINE void with_common_memory([[maybe_unused]] const Group& group, Fill fill, Use use) {
#ifdef __CUDA_ARCH__
  // Each warp has its own, so that none waits for another.
  __shared__ T memory[32];
  T& own = memory[group.rank() / 32];
  __syncwarp();
  const bool holds = fill(own, GroupPlace(threadIdx.x % 32, 32));
  __syncwarp();
  use(own, __any_sync(~0U, holds) != 0);
#else
  T memory;
  const bool holds = fill(memory, Thread{});
  use(memory, holds);
#endif
}

#ifdef __CUDA_ARCH__

/// Ranks and sizes go through no_hoist(). The compiler would otherwise work out each thread's
/// addresses for every path of a call ahead of a program's loop, and keep them all in registers.
struct Block {
  static constexpr unsigned kLanes = 32;
  [[nodiscard]] static WARPSHMEM_INLINE unsigned rank() {
    return no_hoist(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
  }
  [[nodiscard]] static WARPSHMEM_INLINE unsigned size() {
    return no_hoist(blockDim.x * blockDim.y * blockDim.z);
  }
  static WARPSHMEM_INLINE void sync() { __syncthreads(); }
  [[nodiscard]] static WARPSHMEM_INLINE bool any(bool holds) {
    return __syncthreads_or(holds) != 0;
  }
};

/// An aligned run of a block's threads; the last one may be short.
template <unsigned Threads>
struct BlockPart {
  static constexpr unsigned kLanes = 32;
  [[nodiscard]] static WARPSHMEM_INLINE unsigned rank() { return Block::rank() % Threads; }
  [[nodiscard]] static WARPSHMEM_INLINE unsigned size() {
    return smaller(Threads, Block::size() - Block::rank() / Threads * Threads);
  }
};

struct Warp : BlockPart<32> {
  static WARPSHMEM_INLINE void sync() { __syncwarp(); }
  [[nodiscard]] static WARPSHMEM_INLINE bool any(bool holds) {
    sync();
    return __any_sync(~0U, holds) != 0;
  }
};

/// A block of the library's own kernels: one-dimensional, and of whole warps.
struct LibraryBlock : Block {
  [[nodiscard]] static WARPSHMEM_INLINE unsigned rank() { return threadIdx.x; }
  [[nodiscard]] static WARPSHMEM_INLINE unsigned size() { return blockDim.x; }
};
template <>
struct PosterOf<LibraryBlock> {
  using type = Warp;
};

/// Warp group g uses hardware barrier 15 - g, away from the low numbers that programs take.
struct WarpGroup : BlockPart<128> {
  static WARPSHMEM_INLINE void sync() {
    asm volatile("barrier.sync %0, %1;" ::"r"(15 - Block::rank() / 128),
                 "r"((size() + 31) / 32 * 32)
                 : "memory");
  }
  [[nodiscard]] static WARPSHMEM_INLINE bool any(bool holds) {
    uint32_t word = holds ? 1 : 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; barrier.red.or.pred p, %1, %2, p; selp.u32 %0, 1, "
        "0, p; }"
        : "+r"(word)
        : "r"(15 - Block::rank() / 128), "r"((size() + 31) / 32 * 32)
        : "memory");
    return word != 0;
  }
};

#endif

}  // namespace warpshmem
