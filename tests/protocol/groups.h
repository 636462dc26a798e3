// Groups of CPU threads with a GPU's lane count, so that they index memory as a block does.
#pragma once

#include <pthread.h>

namespace warpshmem::testing {

/// One rank of a group. With no barrier, the group is one thread or its ranks are played in turn.
class ThreadGroup {
 public:
  static constexpr unsigned kLanes = 32;

  ThreadGroup() = default;
  /// Not a std::barrier, whose shared pool of waiters would order unrelated groups in TSan's eyes.
  ThreadGroup(unsigned rank, unsigned size, pthread_barrier_t* barrier = nullptr)
      : rank_(rank), size_(size), barrier_(barrier) {}

  [[nodiscard]] unsigned rank() const { return rank_; }
  [[nodiscard]] unsigned size() const { return size_; }
  void sync() const {
    if (barrier_ != nullptr) pthread_barrier_wait(barrier_);
  }

 private:
  unsigned rank_ = 0;
  unsigned size_ = 1;
  pthread_barrier_t* barrier_ = nullptr;
};

}  // namespace warpshmem::testing
