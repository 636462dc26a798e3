// Fails the job when an operation outlasts its timeout, since none can be cancelled alone.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "library.h"

namespace warpshmem::pytorch {

/// Names whoever runs an operation, as in "rank 1 of group 0".
using Label = std::shared_ptr<const std::string>;

struct Watch {
  Label label;
  const char* operation;
  Timeout timeout;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  warpshmem_stream_mark* mark = nullptr;
  std::atomic<bool> has_ended = false;
};

/// Watches what a host thread does, until that sets `has_ended`.
std::shared_ptr<Watch> watch_thread(Label label, const char* operation, Timeout timeout);

/// Watches the work that is now on `stream`, which is not being captured. The watchdog sets
/// `has_ended` soon after its end. It raises the job's failure, which may have cut that work short.
std::shared_ptr<Watch> watch_stream(Label label, const char* operation, Timeout timeout,
                                    cudaStream_t stream);

/// False only if the work of every watched stream has ended. It takes 0.1 s at most.
[[nodiscard]] bool may_have_running_streams();

/// After this, the watchdog calls the library only for new watches, so the job may end.
void drop_watches();

}  // namespace warpshmem::pytorch
