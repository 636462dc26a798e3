#include "runtime/base/deadline.h"

#include <algorithm>
#include <atomic>

namespace warpshmem {
namespace {

constexpr Seconds kLongestSlice{0.1};
constexpr Seconds kSliceOfNever{3600};
/// The most that a gap between two looks counts for.
constexpr Seconds kLongestGap{0.3};
/// Looks that follow each other more closely are not recorded, so spinning threads share no store.
constexpr Seconds kShortestGap{0.01};

/// The steady clock, less the gaps. It takes no lock, so the child of a fork can use it.
Seconds running_time() {
  static std::atomic<double> skipped = 0;
  static std::atomic<double> last_look = 0;
  while (true) {
    double seen_skipped = skipped;
    const double now = Seconds(Deadline::Clock::now().time_since_epoch()).count() - seen_skipped;
    double last = last_look;
    const double excess = now - last - kLongestGap.count();
    if (excess > 0 && !skipped.compare_exchange_strong(seen_skipped, seen_skipped + excess)) {
      continue;
    }
    const double counted = now - std::max(excess, 0.0);
    if (counted - last > kShortestGap.count()) last_look.compare_exchange_strong(last, counted);
    return Seconds(counted);
  }
}

}  // namespace

Deadline Deadline::after(Seconds span) { return {running_time() + span, span}; }

bool Deadline::passed() const { return !is_never() && running_time() >= end_; }

Seconds Deadline::slice() const {
  return is_never() ? kSliceOfNever : std::clamp(end_ - running_time(), Seconds(0), kLongestSlice);
}

int Deadline::poll_timeout() const {
  if (is_never()) return -1;
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(slice()).count());
}

}  // namespace warpshmem
