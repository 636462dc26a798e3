#include "transports/progress_thread.h"

#include <algorithm>
#include <chrono>

#include "runtime/base/thread.h"

namespace warpshmem {
namespace {

using Clock = std::chrono::steady_clock;

// A GPU cannot wake a thread, so an idle one polls. It sleeps for a small part of the time that it
// has been idle, which bounds the delay relative to the program's own pause.
constexpr std::chrono::milliseconds kSpinTime(5);
constexpr int kIdleTimePerSleep = 64;
constexpr std::chrono::milliseconds kLongestSleep(1);
constexpr std::chrono::microseconds kPausePoll(20);

}  // namespace

ProgressThread::ProgressThread(const char* name, Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      thread_(start_thread(name, [this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (const Error& error) {
          callbacks_.fail(error);
        } catch (const std::exception& error) {
          callbacks_.fail(Error(Status::internal, error.what()));
        }
      })) {}

std::unique_lock<std::mutex> ProgressThread::pause(const std::function<void()>& on_delay) {
  ++pausers_;
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock()) {
    if (on_delay) on_delay();
    std::this_thread::sleep_for(kPausePoll);
  }
  --pausers_;
  return lock;
}

void ProgressThread::run(const std::stop_token& stop) {
  callbacks_.begin();
  Clock::time_point last_work = Clock::now();
  while (!stop.stop_requested()) {
    // A mutex is not fair, and this thread would take it again at once.
    while (pausers_ != 0) std::this_thread::yield();
    if (const std::lock_guard lock(mutex_); callbacks_.step()) {
      last_work = Clock::now();
      continue;
    }
    const Clock::duration idle = Clock::now() - last_work;
    if (idle < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(
          std::min<Clock::duration>(idle / kIdleTimePerSleep, kLongestSleep));
    }
  }
}

}  // namespace warpshmem
