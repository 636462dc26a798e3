#include "runtime/bootstrap/process_exit.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <future>
#include <iostream>

#include "runtime/base/log.h"
#include "runtime/base/thread.h"
#include "runtime/bootstrap/bootstrap.h"

namespace warpshmem {
namespace {

/// How long a PE waits for the reporter of a shared error, whom a launcher would kill at its exit.
constexpr Seconds kGraceForReporter{1};
/// The same once the job has been left, as after a failed init, where that wait cannot end early.
constexpr Seconds kBlindGraceForReporter{0.2};
/// How long an abort waits for the program's streams, whose locks may never be released.
constexpr Seconds kGraceForOwnOutput{2};
/// The others' time to flush at a global exit, before a status that has the launcher kill them.
constexpr Seconds kGraceForOthersOutput{0.2};
/// A dying PE loses its connections before its launcher hears of it, and a launcher blames the
/// first PE that it hears of. So those who report a death stay this long.
constexpr Seconds kGraceForDyingPe{0.2};

std::atomic<bool> is_exiting = false;

[[noreturn]] void stand_by() {
  while (true) pause();
}

void flush_output() {
  std::cout.flush();
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fflush(nullptr));
}

/// The first PE that exits at the news can get this one killed, so our output goes first.
void tell_the_others(Control& control, const Abort& abort) {
  try {
    const auto flush = std::make_shared<std::packaged_task<void()>>(flush_output);
    const std::future<void> flushed = flush->get_future();
    start_thread("warpshmem-flush", [flush] { (*flush)(); }).detach();
    flushed.wait_for(kGraceForOwnOutput);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the news matters more
  }
  control.broadcast_abort(abort);
}

/// Exit handlers do not run: other threads and kernels still use what they would destroy.
///
/// A PE that leaves without a word to the launcher gets the others killed. That suits a failure. At
/// a global exit all leave by themselves, and hydra would report its own kill as the job's status.
[[noreturn]] void flush_and_exit(int status, FailureKind kind) {
  try {
    // Another thread may hold a stream's lock for good.
    start_thread("warpshmem-exit", [status] {
      sleep(3);
      _exit(status);
    }).detach();
    flush_output();
    const bool is_global = kind == FailureKind::global_exit;
    if (status == 0 || is_global) release_launcher();
    if (status != 0 && is_global) std::this_thread::sleep_for(kGraceForOthersOutput);
    if (kind == FailureKind::pe_died) std::this_thread::sleep_for(kGraceForDyingPe);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the exit matters more
  }
  _exit(status);
}

/// A launcher kills the other PEs when this one exits, so a shared error's reporter goes first.
void await_reporter(Control* control, const Error& error) {
  if (control == nullptr) {
    if (error.is_reported_by_other_than(log_pe()))
      std::this_thread::sleep_for(kBlindGraceForReporter);
    return;
  }
  const Deadline grace = Deadline::after(kGraceForReporter);
  while (!error.is_reported_by(control->rank()) && !control->has_ended() && !grace.passed()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

void exit_on_abort(Control* control, const Abort& abort) {
  if (is_exiting.exchange(true)) stand_by();
  if (abort.report) {
    log_error(*abort.report);
    await_reporter(control, *abort.report);
  } else {
    log_info(abort.cause);
  }
  if (control != nullptr && !control->has_ended()) tell_the_others(*control, abort);
  flush_and_exit(abort.exit_status, abort.kind);
}

void stand_by_if_exiting() {
  if (is_exiting) stand_by();
}

}  // namespace warpshmem
