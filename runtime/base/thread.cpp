#include "runtime/base/thread.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <system_error>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/undo.h"

namespace warpshmem {

std::jthread start_thread(const char* name, std::function<void(const std::stop_token&)> body) {
  // A thread inherits the signal mask of its maker.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const Undo unblock([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  try {
    std::jthread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    throw Error(Status::internal, "starting the thread ", name, ": ", error.code().message(),
                "; raise `ulimit -u`, or the container's limit on processes");
  }
}

std::jthread start_thread(const char* name, std::function<void()> body) {
  return start_thread(name, [body = std::move(body)](const std::stop_token& /*stop*/) { body(); });
}

std::jthread start_periodic(const char* name, Seconds period, std::function<void()> action) {
  return start_thread(name, [period, action = std::move(action)](const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, period)) action();
  });
}

bool sleep_unless_stopped(const std::stop_token& stop, Seconds span) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  return !wake.wait_for(lock, stop, span, [&] { return stop.stop_requested(); });
}

}  // namespace warpshmem
