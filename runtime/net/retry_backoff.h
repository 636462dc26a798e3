// Pauses between tries of something that offers nothing to block on.
#pragma once

#include <algorithm>
#include <thread>

#include "runtime/base/deadline.h"

namespace warpshmem {

/// Each pause is a small share of the time waited so far, so short waits stay short and long ones
/// leave the processor to the PEs that are awaited.
class RetryBackoff {
 public:
  void pause() const {
    const Seconds waited = Deadline::Clock::now() - start_;
    std::this_thread::sleep_for(std::clamp(waited / 16, Seconds(20e-6), Seconds(10e-3)));
  }

 private:
  Deadline::Clock::time_point start_ = Deadline::Clock::now();
};

}  // namespace warpshmem
