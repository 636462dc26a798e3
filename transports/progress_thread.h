// The thread that repeats a step: as fast as it can under load, and seldom when there is none.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "runtime/base/error.h"

namespace warpshmem {

class ProgressThread {
 public:
  struct Callbacks {
    std::function<void()> begin;
    /// Tells whether it did anything.
    std::function<bool()> step;
    /// Gets what `begin` or `step` threw, after which the thread ends.
    std::function<void(const Error&)> fail;
  };

  ProgressThread(const char* name, Callbacks callbacks);

  /// Keeps the thread between two steps for as long as the lock is held. While it waits for a step
  /// to end, it calls `on_delay` again and again.
  [[nodiscard]] std::unique_lock<std::mutex> pause(const std::function<void()>& on_delay = {});

 private:
  void run(const std::stop_token& stop);

  Callbacks callbacks_;
  std::mutex mutex_;
  std::atomic<int> pausers_ = 0;
  std::jthread thread_;
};

}  // namespace warpshmem
