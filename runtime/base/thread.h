// Threads of the runtime.
#pragma once

#include <functional>
#include <future>
#include <thread>

#include "runtime/base/deadline.h"

namespace warpshmem {

/// Starts a named thread with every signal blocked, so that the program's handlers never run on it.
/// Dropping the result asks the thread to stop, and waits for its end.
[[nodiscard]] std::jthread start_thread(const char* name,
                                        std::function<void(const std::stop_token&)> body);
[[nodiscard]] std::jthread start_thread(const char* name, std::function<void()> body);

/// A thread that does `action` at intervals, until the result is dropped.
[[nodiscard]] std::jthread start_periodic(const char* name, Seconds period,
                                          std::function<void()> action);

/// Sleeps for `span`. Gives false as soon as the thread is asked to stop.
[[nodiscard]] bool sleep_unless_stopped(const std::stop_token& stop, Seconds span);

/// Waits for a future, and tells whether its result came in time.
template <class Future>
[[nodiscard]] bool is_ready_by(const Future& future, Deadline deadline) {
  return deadline.wait(
      [&](Seconds slice) { return future.wait_for(slice) == std::future_status::ready; });
}

}  // namespace warpshmem
