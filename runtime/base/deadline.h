// The time that a wait may take.
#pragma once

#include <chrono>

namespace warpshmem {

using Seconds = std::chrono::duration<double>;

/// It runs only while this process does. A job that is stopped and continued, as by Ctrl-Z or a
/// batch system, would otherwise find on waking that its peers are late.
///
/// A stop shows as a gap between two looks at any deadline of the process. So whoever waits must
/// block for no longer than slice() at a time, as wait() and poll_timeout() do.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] static Deadline after(Seconds span);
  [[nodiscard]] static Deadline never() { return {Seconds::max(), Seconds::max()}; }

  [[nodiscard]] bool is_never() const { return end_ == Seconds::max(); }
  [[nodiscard]] bool passed() const;
  [[nodiscard]] bool is_before(const Deadline& other) const { return end_ < other.end_; }
  /// How long the wait was allowed to take, for messages.
  [[nodiscard]] Seconds span() const { return span_; }

  /// How long to block before the next look.
  [[nodiscard]] Seconds slice() const;
  /// The same, as poll(2) takes it. A poll that times out does not mean that the time is up.
  [[nodiscard]] int poll_timeout() const;

  /// Repeats `wait_for(slice())` until that gives true. False if the deadline passes first.
  template <class WaitFor>
  [[nodiscard]] bool wait(WaitFor wait_for) const {
    while (!wait_for(slice())) {
      if (passed()) return false;
    }
    return true;
  }

 private:
  Deadline(Seconds end, Seconds span) : end_(end), span_(span) {}

  Seconds end_;
  Seconds span_;
};

}  // namespace warpshmem
