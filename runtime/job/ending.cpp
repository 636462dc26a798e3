#include "runtime/job/ending.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <iostream>

#include "runtime/base/log.h"
#include "runtime/base/thread.h"
#include "runtime/bootstrap/bootstrap.h"

namespace warpshmem {
namespace {

bool is_first_to_end() {
  static std::atomic_flag ending;
  return !ending.test_and_set();
}

/// Exit handlers do not run: other threads and kernels still use what they would destroy.
[[noreturn]] void flush_and_exit(int status) {
  try {
    // Another thread may hold a stream's lock for good.
    start_thread("warpshmem-exit", [status] {
      sleep(3);
      _exit(status);
    }).detach();
    std::cout.flush();
    static_cast<void>(std::fflush(stdout));
    static_cast<void>(std::fflush(nullptr));
    if (status == 0) release_launcher();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the exit matters more
  }
  _exit(status);
}

std::string name_this_pe(const Control* control) {
  return concat("PE ", control == nullptr ? 0 : control->rank(), " on ", host_name());
}

}  // namespace

Ending failure_here(const Control* control, Status status, std::string_view cause) {
  return {Ending::Kind::failure, 1, status, concat(name_this_pe(control), " failed: ", cause)};
}

void end_from_here(Control* control, const Ending& ending, std::string_view message) {
  if (!is_first_to_end()) {
    while (true) pause();
  }
  if (!message.empty()) log(LogLevel::error, message);
  if (control != nullptr) control->end_job(ending);
  flush_and_exit(ending.exit_status);
}

void exit_globally(Control* control, int status) {
  const std::string cause =
      concat(name_this_pe(control), " called nvshmem_global_exit(", status, ")");
  end_from_here(control, {Ending::Kind::global_exit, status, Status::success, cause}, {});
}

void follow_ending(const Ending& ending) {
  if (!is_first_to_end()) return;
  log(ending.kind == Ending::Kind::failure ? LogLevel::error : LogLevel::info, ending.cause);
  flush_and_exit(ending.exit_status);
}

}  // namespace warpshmem
