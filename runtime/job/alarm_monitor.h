// Watches the word by which device code ends the job (Router::raise).
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/job/network.h"

namespace warpshmem {

class AlarmMonitor {
 public:
  AlarmMonitor(const AlarmWord* word, Control& control, const Network& network);
  AlarmMonitor(const AlarmMonitor&) = delete;
  AlarmMonitor& operator=(const AlarmMonitor&) = delete;
  ~AlarmMonitor();

 private:
  void watch();

  const AlarmWord* word_;
  Control& control_;
  const Network& network_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

/// What went wrong, for an alarm that is a fault. Host calls use the same words.
[[nodiscard]] std::string describe_fault(Alarm alarm, int detail, const Network& network);

}  // namespace warpshmem
