// Threads of the runtime.
#pragma once

#include <functional>
#include <future>
#include <thread>

#include "runtime/base/deadline.h"

namespace warpshmem {

/// Starts a named thread with every signal blocked, so that the program's handlers never run on it.
[[nodiscard]] std::thread start_thread(const char* name, std::function<void()> body);

/// Waits for a future, and tells whether its result came in time.
template <class Future>
[[nodiscard]] bool is_ready_by(const Future& future, Deadline deadline) {
  return deadline.wait(
      [&](Seconds slice) { return future.wait_for(slice) == std::future_status::ready; });
}

}  // namespace warpshmem
