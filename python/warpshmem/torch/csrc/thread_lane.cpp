// The lane of the CPU backend, whose calls block. A thread takes the place of the stream.
#include <c10/util/ScopeExit.h>

#include <condition_variable>
#include <deque>
#include <shared_mutex>
#include <thread>

#include "lane.h"

namespace warpshmem::pytorch {
namespace {

/// Shared by the threads that run callbacks or free tensors.
std::shared_timed_mutex touching_python;

class ThreadWork final : public c10d::Work {
 public:
  explicit ThreadWork(const Operation& operation)
      : Work(-1, operation.type), results_(operation.results) {}

  Tensors result() override { return results_; }
  FuturePtr getFuture() override { return future_; }

  void complete(const std::exception_ptr& failure) {
    if (failure) {
      future_->setError(failure);
    } else {
      future_->markCompleted(results_);
    }
    finish(failure);
  }

 private:
  Tensors results_;
  FuturePtr future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
};

/// A future's callback may itself wait for an operation of the lane. So a thread gives up its place
/// as the runner before it completes a work, and another takes it if operations are waiting.
class OperationQueue : public std::enable_shared_from_this<OperationQueue> {
 public:
  explicit OperationQueue(LaneTeam team) : team_(std::move(team)) {}

  void run_here(const Operation& operation) {
    std::unique_lock lock = wait_until_idle();
    is_busy_ = true;
    lock.unlock();
    const auto done = c10::make_scope_exit([&] {
      lock.lock();
      is_busy_ = false;
      if (!entries_.empty() || waiters_ != 0) changed_.notify_all();
    });
    execute(operation);
  }

  WorkPtr push(Operation operation) {
    auto work = c10::make_intrusive<ThreadWork>(operation);
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::make_unique<Entry>(Entry{std::move(operation), work}));
    ensure_runner();
    changed_.notify_all();
    return work;
  }

  std::unique_lock<std::mutex> wait_until_idle() {
    std::unique_lock lock(mutex_);
    ++waiters_;
    changed_.wait(lock, [&] { return !is_busy_ && entries_.empty(); });
    --waiters_;
    return lock;
  }

  /// The runner ends once nothing is left.
  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

 private:
  struct Entry {
    Operation operation;
    c10::intrusive_ptr<ThreadWork> work;
  };

  void execute(const Operation& operation) const {
    const nvshmem_team_t team = team_.set->get(team_.index, operation.timeout);
    const auto watch = watch_thread(team_.set->label(), operation.name, operation.timeout);
    const auto ended = c10::make_scope_exit([&] { watch->has_ended = true; });
    operation.run({team, nullptr});
  }

  void ensure_runner() {
    if (has_runner_ || entries_.empty()) return;
    std::thread([self = shared_from_this()] { self->serve(); }).detach();
    has_runner_ = true;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    do {
      changed_.wait(lock, [&] { return entries_.empty() ? is_closed_ : !is_busy_; });
      if (entries_.empty()) return;
      serve_one(lock);
    } while (!std::exchange(has_runner_, true));
  }

  void serve_one(std::unique_lock<std::mutex>& lock) {
    std::unique_ptr<Entry> entry = std::move(entries_.front());
    entries_.pop_front();
    is_busy_ = true;
    lock.unlock();
    std::exception_ptr failure;
    try {
      execute(entry->operation);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    {
      const std::shared_lock touching(touching_python);
      lock.lock();
      is_busy_ = has_runner_ = false;
      ensure_runner();
      changed_.notify_all();
      lock.unlock();
      entry->work->complete(failure);
      entry.reset();
    }
    lock.lock();
  }

  LaneTeam team_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<Entry>> entries_;
  int waiters_ = 0;
  bool is_busy_ = false;
  bool has_runner_ = false;
  bool is_closed_ = false;
};

class ThreadLane final : public Lane {
 public:
  explicit ThreadLane(LaneTeam team) : queue_(std::make_shared<OperationQueue>(std::move(team))) {}
  ~ThreadLane() override { queue_->close(); }

  void run(const Operation& operation) override { queue_->run_here(operation); }
  WorkPtr start(Operation operation) override { return queue_->push(std::move(operation)); }
  void drain() override { queue_->wait_until_idle(); }

 private:
  std::shared_ptr<OperationQueue> queue_;
};

}  // namespace

std::unique_ptr<Lane> make_thread_lane(LaneTeam team) {
  return std::make_unique<ThreadLane>(std::move(team));
}

void settle_lane_threads() {
  const std::unique_lock alone(touching_python, std::chrono::seconds(5));
}

}  // namespace warpshmem::pytorch
