// A point in time at which a wait gives up.
#pragma once

#include <algorithm>
#include <chrono>
#include <climits>

namespace warpshmem {

using Seconds = std::chrono::duration<double>;

class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] static Deadline after(Seconds span) {
    return {Clock::now() + std::chrono::duration_cast<Clock::duration>(span), span};
  }
  [[nodiscard]] static Deadline never() { return {Clock::time_point::max(), Seconds::max()}; }

  [[nodiscard]] bool is_never() const { return end_ == Clock::time_point::max(); }
  [[nodiscard]] bool passed() const { return Clock::now() >= end_; }
  [[nodiscard]] Clock::time_point end() const { return end_; }
  /// How long the wait was allowed to take, for messages.
  [[nodiscard]] Seconds span() const { return span_; }

  /// The time left, as poll(2) takes it.
  [[nodiscard]] int poll_timeout() const {
    if (is_never()) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end_ - Clock::now()).count();
    return static_cast<int>(std::clamp<decltype(+left)>(left, 0, INT_MAX));
  }

 private:
  Deadline(Clock::time_point end, Seconds span) : end_(end), span_(span) {}

  Clock::time_point end_;
  Seconds span_;
};

}  // namespace warpshmem
