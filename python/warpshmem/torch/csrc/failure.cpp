#include "failure.h"

#include <Python.h>
#include <c10/util/ScopeExit.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "watchdog.h"

namespace warpshmem::pytorch {
namespace {

/// A caller records its work and then looks at `has_failed`, and the handler does the reverse. So
/// a call that the failure cuts short either raises or is counted.
std::atomic<bool> has_failed = false;
std::atomic<bool> has_unwatched_calls = false;
std::atomic<bool> had_running_calls = false;
std::atomic<bool> main_thread_knows = false;
thread_local bool is_ending_job = false;

std::mutex outliving_mutex;  ///< keeps the interpreter from ending under the handler
bool outlives_job = false;
std::string cause_of_failure;
/// Never destroyed, since it holds a Python object.
const std::function<int()>* python_interrupt = nullptr;

bool is_main_thread() { return gettid() == getpid(); }

int on_job_failure(const char* cause) {
  const std::lock_guard lock(outliving_mutex);
  if (!outlives_job) return 0;
  cause_of_failure = cause;
  has_failed = true;
  had_running_calls = has_unwatched_calls || may_have_running_streams();
  const auto pending = [](void* /*argument*/) { return is_ending_job ? 0 : (*python_interrupt)(); };
  return Py_AddPendingCall(pending, nullptr) == 0 ? 1 : 0;
}

void set_outliving(bool outlives) {
  const std::lock_guard lock(outliving_mutex);
  outlives_job = outlives;
}

}  // namespace

void start_job_to_outlive(const std::function<void()>& init) {
  forget_failure();
  set_outliving(true);
  warpshmem_set_failure_handler(on_job_failure);
  const auto only_this_job = c10::make_scope_exit([] { warpshmem_set_failure_handler(nullptr); });
  init();
}

void forget_failure() {
  has_failed = has_unwatched_calls = had_running_calls = main_thread_knows = false;
}

void end_job(const std::function<void()>& finalize) {
  is_ending_job = true;
  const auto ended = c10::make_scope_exit([] { is_ending_job = false; });
  finalize();
}

void set_interrupt(std::function<int()> interrupt) {
  python_interrupt = new std::function(std::move(interrupt));
}

void stop_outliving_job() { set_outliving(false); }

void note_unwatched_call() {
  has_unwatched_calls = true;
  require_no_failure();
}

bool has_job_failed() { return has_failed; }

void acknowledge_failure() {
  if (is_main_thread()) main_thread_knows = true;
}

void interrupt_if_results_are_undefined(bool has_other_calls) {
  if (!has_failed || !is_main_thread() || main_thread_knows) return;
  std::unique_lock lock(outliving_mutex);  // the handler may still be counting
  lock.unlock();
  if (had_running_calls || has_other_calls) require_no_failure();
}

void require_no_failure() {
  if (!has_failed) return;
  acknowledge_failure();
  const std::lock_guard lock(outliving_mutex);
  TORCH_CHECK_WITH(DistBackendError, false, "the job has failed: ", cause_of_failure);
}

}  // namespace warpshmem::pytorch
