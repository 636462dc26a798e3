// The waiter's half of the watchdog.
#pragma once

#include "../primitives/spin.h"
#include "../state/state.h"

namespace warpshmem {

/// Times one wait. With the watchdog off it costs a test of a constant, and reads no clock.
class WaitTimer {
 public:
  explicit WARPSHMEM_INLINE WaitTimer(const DeviceState& state) : state_(state) {}

  /// To be called after each poll that fails. Reports `describe()` once, when the wait is overdue.
  template <class Describe>
  WARPSHMEM_INLINE void note(const void* word, Describe describe) {
    if (state_.watchdog_ticks == 0 || since_ == kReported) return;
    const uint32_t now = clock_ticks() | 1;
    if (since_ == kNotBegun) since_ = now;
    if (now - since_ <= state_.watchdog_ticks) return;
    since_ = kReported;
    state_.reports->waits[address_bits(word) / 4 % Reports::kWaits].write(
        [&](StuckWait& wait) { wait = describe(); });
  }

 private:
  // Times are made odd, so that one register holds these too.
  static constexpr uint32_t kNotBegun = 0;
  static constexpr uint32_t kReported = 2;

  const DeviceState& state_;
  uint32_t since_ = kNotBegun;
};

}  // namespace warpshmem
