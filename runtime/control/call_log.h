// The collective calls that this PE's host has made on one team. The caller writes it, and the
// DeadlockDetector reads it.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace warpshmem {

inline constexpr const char* kSameOrderRule =
    "All PEs of a team must make its collective calls in the same order. Allocation, free and "
    "finalize are collective over all PEs. Look for a branch or an early return that only some "
    "take.";

/// A team's calls are of two sorts, which are numbered apart from 0: allgathers, which go over the
/// control connections, and collectives, which go through the heap.
struct TeamCall {
  bool is_allgather = false;
  std::uint64_t number = 0;
  std::string name;

  bool operator==(const TeamCall&) const = default;
};

/// A team takes one call at a time, so there is one writer.
class CallLog {
 public:
  class OpenAllgather {
   public:
    OpenAllgather(CallLog& call_log, std::string_view purpose) : call_log_(call_log) {
      const std::lock_guard lock(call_log.mutex_);
      number_ = call_log.allgathers_++;
      call_log.purpose_ = purpose;
    }
    OpenAllgather(const OpenAllgather&) = delete;
    OpenAllgather& operator=(const OpenAllgather&) = delete;
    ~OpenAllgather() {
      const std::lock_guard lock(call_log_.mutex_);
      call_log_.purpose_.reset();
    }

    [[nodiscard]] std::uint64_t number() const { return number_; }

   private:
    CallLog& call_log_;
    std::uint64_t number_ = 0;
  };

  /// Costs three stores and no lock. `name` must be a literal. A call that only queues its work
  /// does not `wait`, and is counted without ever being open.
  class OpenCollective {
   public:
    OpenCollective(CallLog& call_log, const char* name, bool waits)
        : call_log_(call_log), end_(call_log.turn_.load(std::memory_order_relaxed) + 2) {
      // These releases pair with the acquires in open_call().
      call_log.name_.store(name, std::memory_order_release);
      call_log.turn_.store(waits ? end_ - 1 : end_, std::memory_order_release);
    }
    OpenCollective(const OpenCollective&) = delete;
    OpenCollective& operator=(const OpenCollective&) = delete;
    ~OpenCollective() { call_log_.turn_.store(end_, std::memory_order_release); }

   private:
    CallLog& call_log_;
    std::uint64_t end_;
  };

  /// How many calls of that sort have begun.
  [[nodiscard]] std::uint64_t begun(bool allgathers) const {
    if (!allgathers) return (turn_.load(std::memory_order_acquire) + 1) / 2;
    const std::lock_guard lock(mutex_);
    return allgathers_;
  }

  [[nodiscard]] std::optional<TeamCall> open_call() const {
    const std::uint64_t turn = turn_.load(std::memory_order_acquire);
    if (turn % 2 == 1) {
      const char* const name = name_.load(std::memory_order_acquire);
      // The name may be that of the next call.
      if (turn_.load(std::memory_order_acquire) != turn) return std::nullopt;
      return TeamCall{false, turn / 2, name};
    }
    const std::lock_guard lock(mutex_);
    if (!purpose_) return std::nullopt;
    return TeamCall{true, allgathers_ - 1, std::string(*purpose_)};
  }

 private:
  std::atomic<std::uint64_t> turn_ = 0;  ///< twice the collectives begun, less 1 while one is open
  std::atomic<const char*> name_ = nullptr;

  mutable std::mutex mutex_;
  std::uint64_t allgathers_ = 0;
  std::optional<std::string_view> purpose_;
};

}  // namespace warpshmem
