#include "python/binding/gil_release.h"

#include <nanobind/nanobind.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <string_view>
#include <thread>

#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

constexpr std::chrono::milliseconds kTimeout{500};

/// Its thread level is NVSHMEM_THREAD_SERIALIZED.
std::mutex default_jobs_turn;

unsigned long watched_thread = 0;
/// Counts that thread's entries and exits, so it is odd during a call.
std::atomic<unsigned> call_edges = 0;
std::atomic<unsigned> call_edges_at_interrupt = 0;
sem_t interrupts;
void (*pythons_handler)(int) = nullptr;

void note_interrupt(int signal) {
  const int saved = errno;
  pythons_handler(signal);
  call_edges_at_interrupt = call_edges.load();
  sem_post(&interrupts);
  errno = saved;
}

/// A wait for other PEs cannot be undone, so there is no exception to raise. The others learn of
/// this PE's death, and end too.
[[noreturn]] void end_by_interrupt() {
  constexpr std::string_view kMessage =
      "warpshmem: interrupted while waiting for other PEs or the GPU; ending the job\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::signal(SIGINT, SIG_DFL);
  kill(getpid(), SIGINT);
  std::this_thread::sleep_for(kTimeout);
  _exit(128 + SIGINT);
}

void watch_interrupts() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  while (true) {
    if (sem_wait(&interrupts) != 0) continue;
    const unsigned then = call_edges_at_interrupt;
    if (then % 2 == 0) continue;
    std::this_thread::sleep_for(kTimeout);
    if (call_edges == then) end_by_interrupt();
  }
}

/// Marks the time that the watched thread spends in the library.
class CallScope {
 public:
  CallScope() { count(); }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { count(); }

 private:
  void count() const {
    if (is_watched_) ++call_edges;
  }

  bool is_watched_ = PyThread_get_thread_ident() == watched_thread;
};

}  // namespace

void raise_error(int code, std::string_view text) {
  const nb::object error = nb::module_::import_("warpshmem._errors")
                               .attr("error_for")(code, nb::bytes(text.data(), text.size()));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void raise_unless_success(int code) {
  if (code != NVSHMEMX_SUCCESS) raise_error(code, warpshmem_last_error());
}

void run_without_gil(void (*body)(void*), void* context, Turn turn) {
  int code = NVSHMEMX_SUCCESS;
  {
    const nb::gil_scoped_release released;
    const CallScope call_scope;
    std::unique_lock lock(default_jobs_turn, std::defer_lock);
    if (turn == Turn::on_default_job && warpshmem_job_selected() == WARPSHMEM_JOB_DEFAULT) {
      lock.lock();
    }
    warpshmem_try_begin();
    body(context);
    code = warpshmem_try_end();
  }
  raise_unless_success(code);
}

void end_blocked_calls_on_interrupt(unsigned long main_thread) {
  static pid_t watcher_process = 0;
  if (std::exchange(watcher_process, getpid()) != getpid()) {
    sem_init(&interrupts, 0, 0);
    std::thread(watch_interrupts).detach();
  }
  watched_thread = main_thread;
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  const bool is_plain_handler = (action.sa_flags & SA_SIGINFO) == 0 &&
                                action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!is_plain_handler || action.sa_handler == note_interrupt) return;
  // Once ours is set, another library's may chain to it, and then ours must not chain to that.
  if (pythons_handler != nullptr && action.sa_handler != pythons_handler) return;
  pythons_handler = std::exchange(action.sa_handler, note_interrupt);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace warpshmem::python
