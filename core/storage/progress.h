// How far a transfer is, and whether it should stop.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

namespace warpshmem::storage {

class Progress {
 public:
  /// Takes the bytes done and their total, and gives true to cancel.
  using Watcher = std::function<bool(std::uint64_t, std::uint64_t)>;
  static constexpr std::chrono::milliseconds kPeriod{100};

  explicit Progress(Watcher watcher = {}) : watcher_(std::move(watcher)) {}

  [[nodiscard]] std::uint64_t done() const { return done_; }
  void add(std::uint64_t bytes) { done_ += bytes; }
  void restart(std::uint64_t total) {
    total_ = total;
    done_ = 0;
  }

  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }
  void cancel() { is_cancelled_ = true; }

  /// Calls the watcher if it is due. Only for the thread that leads the transfer.
  void notify() {
    if (!watcher_ || is_cancelled() || Clock::now() - notified_ < kPeriod) return;
    notified_ = Clock::now();
    if (watcher_(done_, total_)) cancel();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Watcher watcher_;
  Clock::time_point notified_ = Clock::now();
  std::uint64_t total_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace warpshmem::storage
