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
constexpr std::chrono::microseconds kPausePoll(20);

}  // namespace

ProgressThread::ProgressThread(const char* name, Callbacks callbacks,
                               std::chrono::milliseconds longest_sleep)
    : callbacks_(std::move(callbacks)),
      longest_sleep_(longest_sleep),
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

void ProgressThread::wake() {
  is_woken_ = true;
  if (!is_asleep_) return;
  const std::lock_guard lock(sleep_mutex_);
  alarm_.notify_one();
}

void ProgressThread::sleep(const std::stop_token& stop, Clock::duration span) {
  std::unique_lock lock(sleep_mutex_);
  is_asleep_ = true;
  alarm_.wait_for(lock, stop, span, [&] { return is_woken_.load(); });
  is_asleep_ = false;
}

void ProgressThread::run(const std::stop_token& stop) {
  callbacks_.begin();
  Clock::time_point last_work = Clock::now();
  while (!stop.stop_requested()) {
    // A mutex is not fair, and this thread would take it again at once.
    while (pausers_ != 0) std::this_thread::yield();
    if (is_woken_ && is_woken_.exchange(false)) last_work = Clock::now();
    if (const std::lock_guard lock(mutex_); callbacks_.step()) {
      last_work = Clock::now();
      continue;
    }
    const Clock::duration idle = Clock::now() - last_work;
    if (idle < kSpinTime) {
      std::this_thread::yield();
    } else {
      sleep(stop, std::min<Clock::duration>(idle / kIdleTimePerSleep, longest_sleep_));
    }
  }
}

}  // namespace warpshmem
