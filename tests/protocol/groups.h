// Groups of CPU threads with a GPU's lane count, so that they index memory as a block does.
#pragma once

#include <pthread.h>

#include <atomic>

#include "warpshmem/collectives/call.h"

namespace warpshmem::testing {

/// What the threads of a group share.
struct GroupBarrier {
  /// Not a std::barrier, whose shared pool of waiters would order unrelated groups in TSan's eyes.
  pthread_barrier_t barrier;
  std::atomic<unsigned> votes = 0;
};

/// One rank of a group. With no barrier, the group is one thread or its ranks are played in turn.
/// To collectives it is a block of the library's.
class ThreadGroup {
 public:
  static constexpr unsigned kLanes = 32;

  ThreadGroup() = default;
  ThreadGroup(unsigned rank, unsigned size, GroupBarrier* shared = nullptr)
      : rank_(rank), size_(size), shared_(shared) {}

  [[nodiscard]] unsigned rank() const { return rank_; }
  [[nodiscard]] unsigned size() const { return size_; }
  void sync() const {
    if (shared_ != nullptr) pthread_barrier_wait(&shared_->barrier);
  }
  [[nodiscard]] bool any(bool holds) const {
    if (shared_ == nullptr) return holds;
    const unsigned before = shared_->votes;
    sync();
    if (holds) ++shared_->votes;
    sync();
    const bool has_vote = shared_->votes != before;
    sync();
    return has_vote;
  }

 private:
  unsigned rank_ = 0;
  unsigned size_ = 1;
  GroupBarrier* shared_ = nullptr;
};

/// The same threads as a block of a program's kernel.
struct ProgramBlock : ThreadGroup {};

}  // namespace warpshmem::testing

template <>
inline constexpr warpshmem::Scope warpshmem::kScope<warpshmem::testing::ProgramBlock> =
    warpshmem::Scope::block;
