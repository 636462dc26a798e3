#include "core/monitor/call_timer.h"

#include "runtime/base/thread.h"

namespace warpshmem {
namespace {

constexpr Seconds kCallTimerPeriod{0.02};

}  // namespace

CallTimer::CallTimer(Seconds timeout, std::function<void(const char*)> expire)
    : timeout_(timeout),
      thread_(start_thread("warpshmem-timer",
                           [this, expire = std::move(expire)](const std::stop_token& stop) {
                             while (sleep_unless_stopped(stop, kCallTimerPeriod)) {
                               if (const char* name = late_call()) return expire(name);
                             }
                           })) {}

std::list<CallTimer::OpenCall>::iterator CallTimer::open(const char* name) {
  const std::lock_guard lock(mutex_);
  return calls_.insert(calls_.end(), {name, Deadline::after(timeout_)});
}

void CallTimer::close(std::list<OpenCall>::iterator call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
}

const char* CallTimer::late_call() {
  const std::lock_guard lock(mutex_);
  return !calls_.empty() && calls_.front().deadline.passed() ? calls_.front().name : nullptr;
}

}  // namespace warpshmem
