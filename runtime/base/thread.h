// Threads of the runtime.
#pragma once

#include <functional>
#include <thread>

namespace warpshmem {

/// Starts a named thread with every signal blocked, so that the program's handlers never run on it.
[[nodiscard]] std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace warpshmem
