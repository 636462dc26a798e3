// Finds a host call that has lasted longer than its job allows.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/base/deadline.h"

namespace warpshmem {

class CallTimer {
  struct OpenCall {
    const char* name;
    Deadline deadline;
  };

 public:
  /// `expire` runs once at most, on the timer's thread, with the name of the late call.
  CallTimer(Seconds timeout, std::function<void(const char*)> expire);

  /// Times a call of any thread. `timer` may be null, and `name` is a literal.
  class Scope {
   public:
    Scope(CallTimer* timer, const char* name) : timer_(timer) {
      if (timer_ != nullptr) call_ = timer_->open(name);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (timer_ != nullptr) timer_->close(call_);
    }

   private:
    CallTimer* timer_;
    std::list<OpenCall>::iterator call_;
  };

 private:
  std::list<OpenCall>::iterator open(const char* name);
  void close(std::list<OpenCall>::iterator call);
  /// Null if there is none.
  [[nodiscard]] const char* late_call();

  Seconds timeout_;
  std::mutex mutex_;
  std::list<OpenCall> calls_;  ///< oldest first
  std::jthread thread_;
};

}  // namespace warpshmem
