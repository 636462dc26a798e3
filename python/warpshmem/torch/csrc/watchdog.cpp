#include "watchdog.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "failure.h"

namespace warpshmem::pytorch {
namespace {

constexpr Timeout kWatchdogPeriod{100};

class Watchdog {
 public:
  /// Never destroyed, since its thread runs until the process ends.
  static Watchdog& get() {
    static auto* const watchdog = new Watchdog;
    return *watchdog;
  }

  void add(std::shared_ptr<Watch> watch) {
    const std::lock_guard lock(inbox_mutex_);
    if (watch->mark != nullptr) ++running_streams_;
    inbox_.push_back(std::move(watch));
    if (!std::exchange(has_thread_, true)) std::thread([this] { run(); }).detach();
  }

  void drop_all() {
    const std::lock_guard lock(mutex_);
    take_inbox();
    for (const auto& watch : watches_) warpshmem_release_mark(watch->mark);
    watches_.clear();
    running_streams_ = 0;
  }

  bool may_have_running_streams() {
    std::unique_lock lock(inbox_mutex_);
    if (running_streams_ == 0) return false;
    is_asked_ = true;
    changed_.notify_all();
    return !changed_.wait_for(lock, kWatchdogPeriod, [&] { return running_streams_ == 0; });
  }

 private:
  [[noreturn]] void run() {
    pthread_setname_np(pthread_self(), "warpshmem-torch");
    while (true) {
      rest();
      const std::lock_guard lock(mutex_);
      take_inbox();
      std::erase_if(watches_, [this](const auto& watch) { return is_over(*watch); });
    }
  }

  void rest() {
    std::unique_lock lock(inbox_mutex_);
    changed_.notify_all();
    changed_.wait_for(lock, kWatchdogPeriod, [&] { return std::exchange(is_asked_, false); });
  }

  void take_inbox() {
    const std::lock_guard lock(inbox_mutex_);
    watches_.insert(watches_.end(), std::move_iterator(inbox_.begin()),
                    std::move_iterator(inbox_.end()));
    inbox_.clear();
  }

  bool is_over(Watch& watch) {
    if (watch.mark != nullptr) {
      warpshmem_try_begin();
      const bool is_reached = warpshmem_mark_is_reached(watch.mark) != 0;
      // A fault of the GPU ends all its work, and the program's next CUDA call reports it.
      if (warpshmem_try_end() != NVSHMEMX_SUCCESS || is_reached) {
        warpshmem_release_mark(std::exchange(watch.mark, nullptr));
        watch.has_ended = true;
        --running_streams_;
      }
    }
    if (watch.has_ended) return true;
    const auto age = std::chrono::steady_clock::now() - watch.start;
    if (std::chrono::duration_cast<Timeout>(age) > watch.timeout) fail_job(watch);
    return false;
  }

  static void fail_job(const Watch& watch) {
    const std::string cause =
        c10::str(*watch.label, ": ", watch.operation, " has not ended within its timeout of ",
                 std::chrono::duration<double>(watch.timeout).count(),
                 " s. Look for a rank that skips the call or is slow to reach it, or "
                 "pass a longer timeout=");
    warpshmem_fail_job(cause.c_str());
  }

  std::mutex mutex_;  ///< comes before the inbox's, which is all that a caller waits for
  std::vector<std::shared_ptr<Watch>> watches_;
  std::mutex inbox_mutex_;
  std::vector<std::shared_ptr<Watch>> inbox_;
  bool has_thread_ = false;
  bool is_asked_ = false;
  std::condition_variable changed_;
  std::atomic<int> running_streams_ = 0;
};

std::shared_ptr<Watch> make_watch(Label label, const char* operation, Timeout timeout) {
  auto watch = std::make_shared<Watch>();
  watch->label = std::move(label);
  watch->operation = operation;
  watch->timeout = timeout;
  return watch;
}

}  // namespace

std::shared_ptr<Watch> watch_thread(Label label, const char* operation, Timeout timeout) {
  auto watch = make_watch(std::move(label), operation, timeout);
  Watchdog::get().add(watch);
  return watch;
}

std::shared_ptr<Watch> watch_stream(Label label, const char* operation, Timeout timeout,
                                    cudaStream_t stream) {
  auto watch = make_watch(std::move(label), operation, timeout);
  call([&] { watch->mark = warpshmem_mark_stream(stream); });
  // The CPU backend has no streams, and its call has ended by now.
  if (watch->mark != nullptr) Watchdog::get().add(watch);
  require_no_failure();
  return watch;
}

bool may_have_running_streams() { return Watchdog::get().may_have_running_streams(); }

void drop_watches() { Watchdog::get().drop_all(); }

}  // namespace warpshmem::pytorch
