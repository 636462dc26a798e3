// The thread that repeats a step: as fast as it can under load, and seldom when there is none.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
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

  /// A thread that wake() tells of its work can afford a longer sleep.
  ProgressThread(const char* name, Callbacks callbacks,
                 std::chrono::milliseconds longest_sleep = std::chrono::milliseconds(1));

  /// Has the thread poll as it does after work of its own.
  void wake();
  /// Waits until the thread has ended.
  void stop() { thread_ = {}; }

  /// Keeps the thread between two steps for as long as the lock is held. While it waits for a step
  /// to end, it calls `on_delay` again and again.
  [[nodiscard]] std::unique_lock<std::mutex> pause(const std::function<void()>& on_delay = {});

 private:
  void run(const std::stop_token& stop);
  void sleep(const std::stop_token& stop, std::chrono::steady_clock::duration span);

  Callbacks callbacks_;
  std::chrono::milliseconds longest_sleep_;
  std::atomic<bool> is_woken_ = false;
  std::atomic<bool> is_asleep_ = false;
  std::mutex sleep_mutex_;
  std::condition_variable_any alarm_;
  std::mutex mutex_;
  std::atomic<int> pausers_ = 0;
  std::jthread thread_;
};

}  // namespace warpshmem
