// A thread that does one thing at intervals, for as long as the object lives.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "runtime/base/deadline.h"
#include "runtime/base/thread.h"

namespace warpshmem {

class Periodic {
 public:
  Periodic(const char* name, Seconds period, std::function<void()> action)
      : thread_(start_thread(name, [this, period, action = std::move(action)] {
          std::unique_lock lock(mutex_);
          while (!wake_.wait_for(lock, period, [this] { return stopping_; })) action();
        })) {}
  Periodic(const Periodic&) = delete;
  Periodic& operator=(const Periodic&) = delete;

  ~Periodic() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace warpshmem
