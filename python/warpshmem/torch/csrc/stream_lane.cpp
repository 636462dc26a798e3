// The lane of a GPU. Streams, events and the lifetime of tensors are as in PyTorch's NCCL backend.
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <list>
#include <optional>
#include <thread>

#include "failure.h"
#include "lane.h"

namespace warpshmem::pytorch {
namespace {

/// Keeps the allocator from reusing an operation's tensors until a stream has waited for it, or it
/// has ended.
class Stash {
 public:
  /// A captured operation has no watch.
  Stash(Tensors tensors, std::shared_ptr<Watch> watch)
      : tensors_(std::move(tensors)), watch_(std::move(watch)) {}

  void release() {
    if (!is_released_.exchange(true)) tensors_.clear();
  }
  [[nodiscard]] bool is_needed(bool is_capturing) const {
    return !is_released_ && (watch_ ? !watch_->has_ended : is_capturing);
  }

 private:
  Tensors tensors_;
  std::shared_ptr<Watch> watch_;
  std::atomic<bool> is_released_ = false;
};

class StreamWork final : public c10d::Work {
 public:
  /// The operation is the last on `stream`, which is current.
  StreamWork(Operation& operation, c10::Stream stream, std::shared_ptr<Stash> stash)
      : Work(-1, operation.type),
        name_(operation.name),
        device_(stream.device()),
        results_(std::move(operation.results)),
        stash_(std::move(stash)),
        future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                         std::vector{device_})) {
    end_.record(stream);
    // Such a future is complete once its work is queued, and orders streams by events of its own.
    future_->markCompleted(results_);
  }

  bool isCompleted() override { return end_.query(); }
  Tensors result() override { return results_; }
  FuturePtr getFuture() override { return future_; }
  void blockCurrentStream() override { synchronize(); }

  void synchronize() override {
    end_.block(current_stream(device_));
    stash_->release();
    Work::synchronize();
  }

  bool wait(Timeout timeout) override {
    synchronize();
    if (timeout != kNoTimeout) {
      const auto deadline = std::chrono::steady_clock::now() + timeout;
      while (!end_.query()) {
        TORCH_CHECK_WITH(DistBackendError, std::chrono::steady_clock::now() < deadline, name_,
                         " has not ended within ", timeout.count(), " ms");
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    } else if (opType_ == c10d::OpType::BARRIER) {
      end_.synchronize();
    }
    require_no_failure();
    return true;
  }

 private:
  const char* name_;
  c10::Device device_;
  Tensors results_;
  std::shared_ptr<Stash> stash_;
  FuturePtr future_;
  c10::Event end_{c10::kCUDA};
};

class StreamLane final : public Lane {
 public:
  StreamLane(LaneTeam team, c10::Device device, bool has_high_priority)
      : team_(std::move(team)), device_(device), has_high_priority_(has_high_priority) {}

  // The library orders a team's calls whatever their streams, so this needs no event.
  void run(const Operation& operation) override {
    const c10::DeviceGuard on_device(device_);
    const c10::Stream stream = current_stream(device_);
    const bool is_capturing = is_captured(handle_of(stream));
    {
      Stashes unneeded;
      const std::lock_guard lock(mutex_);
      take_unneeded(unneeded, is_capturing);
      launch(operation, stream, is_capturing);
    }
    if (operation.type != c10d::OpType::BARRIER) return;
    stream.synchronize();
    require_no_failure();
  }

  WorkPtr start(Operation operation) override {
    const c10::Stream caller = current_stream(device_);
    const bool is_capturing = is_captured(handle_of(caller));
    Stashes unneeded;
    const std::lock_guard lock(mutex_);
    take_unneeded(unneeded, is_capturing);
    if (!stream_) {
      stream_ = c10::impl::VirtualGuardImpl(c10::kCUDA)
                    .getStreamFromGlobalPool(device_, has_high_priority_);
    }
    const c10::StreamGuard on_stream(*stream_);
    fork_.record(caller);
    fork_.block(*stream_);
    std::shared_ptr<Watch> watch;
    try {
      watch = launch(operation, *stream_, is_capturing);
    } catch (const c10::DistBackendError&) {
      // Its kernel may be queued, and nothing will keep its tensors.
      if (has_job_failed() && !is_capturing) stream_->synchronize();
      throw;
    }
    Tensors used = std::move(operation.inputs);
    used.insert(used.end(), operation.results.begin(), operation.results.end());
    stashes_.push_back(std::make_shared<Stash>(std::move(used), std::move(watch)));
    return c10::make_intrusive<StreamWork>(operation, *stream_, stashes_.back());
  }

  void drain() override {
    Stashes unneeded;
    const std::lock_guard lock(mutex_);
    if (stream_) stream_->synchronize();
    unneeded.swap(stashes_);
  }

 private:
  /// Freeing a tensor may take the GIL, so these die outside the lock.
  using Stashes = std::list<std::shared_ptr<Stash>>;

  void take_unneeded(Stashes& unneeded, bool is_capturing) {
    while (!stashes_.empty() && !stashes_.front()->is_needed(is_capturing)) {
      unneeded.splice(unneeded.end(), stashes_, stashes_.begin());
    }
  }

  std::shared_ptr<Watch> launch(const Operation& operation, c10::Stream stream,
                                bool is_capturing) const {
    TeamSet& teams = *team_.set;
    TORCH_CHECK_WITH(DistBackendError, !is_capturing || teams.is_made(), *teams.label(),
                     ": this first call must connect the ranks, which cannot be done while a graph "
                     "is captured; make the call once before the capture");
    operation.run({teams.get(team_.index, operation.timeout), handle_of(stream)});
    if (!is_capturing)
      return watch_stream(teams.label(), operation.name, operation.timeout, handle_of(stream));
    note_unwatched_call();
    return nullptr;
  }

  LaneTeam team_;
  c10::Device device_;
  bool has_high_priority_;
  std::mutex mutex_;  ///< a team takes one call at a time
  std::optional<c10::Stream> stream_;
  c10::Event fork_{c10::kCUDA};
  Stashes stashes_;
};

}  // namespace

std::unique_ptr<Lane> make_stream_lane(LaneTeam team, c10::Device device, bool has_high_priority) {
  return std::make_unique<StreamLane>(std::move(team), device, has_high_priority);
}

}  // namespace warpshmem::pytorch
