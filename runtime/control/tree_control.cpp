#include "runtime/control/tree_control.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/file_descriptor.h"
#include "runtime/base/thread.h"
#include "runtime/control/slow_start.h"

namespace warpshmem {
namespace {

/// How long a peer's control thread may take to answer or to read, once something has gone wrong.
constexpr Seconds kGrace{5};

/// A caller drives the node on its own thread, so an allgather hands off only its reply.
class Driver {
 public:
  explicit Driver(TreeNode node) : node_(std::move(node)) {
    if (node_.self().size == 1) return;
    wakeup_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!wakeup_) throw system_failure("eventfd");
    thread_ = start_thread("warpshmem-ctl", [this] { run(); });
  }

  ~Driver() {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      wake_all();
    }
    // The abort handler may call exit(), whose handlers may destroy this object.
    if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
  }

  /// The encoded reply.
  Bytes allgather(const AllgatherRequest& request, Deadline deadline) {
    std::unique_lock lock(mutex_);
    std::optional<Bytes> reply;
    const auto decided = [&] {
      if (!reply) reply = node_.take_reply(request.key);
      return reply || node_.is_over();
    };
    node_.submit(request);
    const std::string& name = node_.self().name;
    // Only init sets deadlines. Later, a long wait is the program's own affair.
    const Deadline warning_time = Deadline::after(kSlowStartThreshold);
    if (!deadline.is_never() && warning_time.is_before(deadline) &&
        !wait(lock, warning_time, decided)) {
      node_.report({request.key, request.pe, name, deadline.span().count(), false});
    }
    if (!wait(lock, deadline, decided)) {
      node_.report({request.key, request.pe, name, deadline.span().count()});
      if (!wait(lock, Deadline::after(kGrace), decided)) {
        node_.end({FailureKind::timeout, request.pe,
                   concat(name, " waited ", deadline.span().count(), " s in ", request.purpose,
                          ", and cannot learn who is missing: ", node_.parent_name(),
                          " or a PE beyond it does not answer")});
        wake_all();
      }
    }
    if (reply) return std::move(*reply);
    throw explain_end(std::move(lock));
  }

  void broadcast_abort(const Abort& abort) {
    std::unique_lock lock(mutex_);
    if (!node_.is_over()) ended_here_ = true;
    node_.end(abort);
    wait(lock, Deadline::after(kGrace), [&] { return node_.flushed(); });
  }

  bool has_ended() {
    const std::lock_guard lock(mutex_);
    return node_.is_over();
  }

  std::optional<Abort> first_abort() {
    const std::lock_guard lock(mutex_);
    return node_.first_abort();
  }

  std::uint64_t ping_all() {
    const std::lock_guard lock(mutex_);
    const std::uint64_t rounds = node_.ping_all();
    if (node_.needs_new_watch()) wake_all();
    return rounds;
  }

  void on_abort(std::function<void(const Abort&)> handler) {
    const std::lock_guard lock(mutex_);
    const auto done = std::make_shared<std::promise<void>>();
    handled_ = done->get_future();
    handler_ = [done, inner = std::move(handler)](const Abort& abort) {
      inner(abort);
      done->set_value();
    };
    changed_.notify_all();
  }

  void leave() {
    std::unique_lock lock(mutex_);
    node_.leave();
    // The last reply may still be on its way to a slow child; only that child's death ends this.
    const Deadline deadline = node_.has_left() ? Deadline::never() : Deadline::after(kGrace);
    wait(lock, deadline, [&] { return node_.flushed(); });
  }

 private:
  /// The handler goes first: it knows the whole abort, such as the status of a global exit, where
  /// an allgather's caller sees only an error.
  Error explain_end(std::unique_lock<std::mutex> lock) {
    const std::optional<Abort> abort = node_.first_abort();
    if (!abort) return Error(Status::internal, "this PE has left the job");
    if (handled_.valid() && !ended_here_ && thread_.get_id() != std::this_thread::get_id()) {
      const std::shared_future<void> handled = handled_;
      lock.unlock();
      handled.wait();
    }
    return abort->as_error();
  }

  void wake_all() {
    if (wakeup_) eventfd_write(wakeup_.get(), 1);
    changed_.notify_all();
  }

  /// Tells the other threads what the caller has just done to the node, then waits for `done`.
  bool wait(std::unique_lock<std::mutex>& lock, Deadline deadline,
            const std::function<bool()>& done) {
    if (node_.needs_new_watch()) wake_all();
    return deadline.wait([&](Seconds slice) { return changed_.wait_for(lock, slice, done); });
  }

  void serve_once(std::unique_lock<std::mutex>& lock, Deadline deadline) {
    std::vector<pollfd> watched = node_.watch();
    if (node_.next_check().is_before(deadline)) deadline = node_.next_check();
    watched.push_back({wakeup_.get(), POLLIN, 0});
    lock.unlock();
    // Waking a caller only now spares it a wait for the mutex.
    if (std::exchange(has_news_, false)) changed_.notify_all();
    const int error = poll(watched.data(), watched.size(), deadline.poll_timeout()) < 0 ? errno : 0;
    eventfd_t wakeups = 0;
    if (watched.back().revents != 0) eventfd_read(wakeup_.get(), &wakeups);
    watched.pop_back();
    lock.lock();
    if (error != 0 && error != EINTR) throw system_failure("poll", error);
    node_.serve(watched);
    has_news_ = node_.has_reply() || node_.is_over();
  }

  void run() {
    std::unique_lock lock(mutex_);
    try {
      while (!stopping_ && !node_.is_over()) serve_once(lock, Deadline::never());
      const Deadline limit = node_.has_left() ? Deadline::never() : Deadline::after(kGrace);
      while (!stopping_ && !node_.flushed() && !limit.passed()) serve_once(lock, limit);
    } catch (const std::exception& error) {
      node_.end({FailureKind::error, node_.self().rank,
                 concat(node_.self().name, " failed: ", error.what())});
    }
    changed_.notify_all();
    const std::optional<Abort> abort = node_.first_abort();
    if (!abort || ended_here_) return;
    changed_.wait(lock, [&] { return stopping_ || handler_; });
    if (stopping_) return;
    const auto handler = std::move(handler_);
    lock.unlock();
    handler(*abort);  // `this` may be gone afterwards
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  TreeNode node_;
  std::function<void(const Abort&)> handler_;
  std::shared_future<void> handled_;  ///< ready once the handler has returned
  bool ended_here_ = false;
  bool stopping_ = false;
  bool has_news_ = false;  ///< the control thread's own
  FileDescriptor wakeup_;  ///< interrupts the control thread's poll
  std::jthread thread_;    ///< last, so that it ends before the rest goes
};

/// Checks the arguments, and keeps a forked child away from the Driver, whose thread it lacks and
/// whose mutex it may have inherited locked.
class TreeControl final : public Control {
 public:
  explicit TreeControl(TreeNode node)
      : rank_(node.self().rank),
        size_(node.self().size),
        driver_(std::make_unique<Driver>(std::move(node))) {}
  ~TreeControl() override {
    if (forked()) std::ignore = driver_.release();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  std::vector<Bytes> allgather(const Allgather& call, ByteView contribution,
                               Deadline deadline) override {
    if (forked()) throw Error(Status::not_supported, "a forked child of a PE is not in the job");
    if (call.rank < 0 || call.rank >= call.group_size || call.group_size > size_) {
      throw Error(Status::invalid_value, "a job of ", size_, " PEs has no member ", call.rank,
                  " of ", call.group_size);
    }
    if (contribution.size() > kMaxContribution) {
      throw Error(Status::invalid_value, "a contribution of ", contribution.size(),
                  " bytes exceeds the limit of ", kMaxContribution);
    }
    const AllgatherRequest request{{call.context_id, call.number},
                                   rank_,
                                   call.group_size,
                                   call.rank,
                                   call.purpose,
                                   {contribution.begin(), contribution.end()},
                                   call.is_alltoall};
    AllgatherReply reply = decode_reply(driver_->allgather(request, deadline));
    if (!reply.disagreement.empty()) throw Error(Status::symmetry, reply.disagreement);
    return std::move(reply.contributions);
  }

  void broadcast_abort(const Abort& abort) override {
    if (!forked()) driver_->broadcast_abort(abort);
  }
  bool has_ended() override { return forked() || driver_->has_ended(); }
  std::optional<Abort> first_abort() override {
    return forked() ? std::nullopt : driver_->first_abort();
  }
  std::uint64_t ping_all() override { return forked() ? 0 : driver_->ping_all(); }
  void on_abort(std::function<void(const Abort&)> handler) override {
    if (!forked()) driver_->on_abort(std::move(handler));
  }
  void leave() override {
    if (!forked()) driver_->leave();
  }

 private:
  [[nodiscard]] bool forked() const { return getpid() != process_; }

  int rank_;
  int size_;
  pid_t process_ = getpid();
  std::unique_ptr<Driver> driver_;
};

}  // namespace

std::unique_ptr<Control> make_tree_control(TreeNode node) {
  return std::make_unique<TreeControl>(std::move(node));
}

}  // namespace warpshmem
