#include "runtime/job/alarm_monitor.h"

#include "runtime/base/thread.h"
#include "runtime/job/ending.h"
#include "warpshmem/primitives/memory.h"

namespace warpshmem {

AlarmMonitor::AlarmMonitor(const AlarmWord* word, Control& control, const Network& network)
    : word_(word),
      control_(control),
      network_(network),
      thread_(start_thread("warpshmem-alarm", [this] { watch(); })) {}

AlarmMonitor::~AlarmMonitor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void AlarmMonitor::watch() {
  constexpr std::chrono::milliseconds kPeriod(20);
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kPeriod, [this] { return stopping_; })) {
    const AlarmWord word = load_relaxed(word_, sizeof *word_);
    const auto alarm = static_cast<Alarm>(word >> 32);
    const int detail = from_bits<int>(word);
    if (alarm == Alarm::none) continue;
    if (alarm == Alarm::global_exit) exit_globally(&control_, detail);
    const std::string message = "in a kernel: " + describe_fault(alarm, detail, network_);
    end_from_here(&control_, failure_here(&control_, Status::invalid_value, message), message);
  }
}

std::string describe_fault(Alarm alarm, int detail, const Network& network) {
  switch (alarm) {
    case Alarm::bad_pe:
      return concat("there is no PE ", detail, "; the job has PEs 0 to ",
                    network.routes().size() - 1);
    case Alarm::no_atomics:
      return concat("no transport carries atomics to PE ", detail, " (",
                    network.limits_towards(detail), ")");
    case Alarm::bad_signal_op:
      return concat("the signal operation ", detail,
                    " is neither NVSHMEM_SIGNAL_SET (9) nor NVSHMEM_SIGNAL_ADD (10)");
    case Alarm::bad_comparison:
      return concat("the comparison ", detail, " is none of NVSHMEM_CMP_* (0 to 5)");
    default:
      return concat("alarm ", static_cast<unsigned>(alarm));
  }
}

}  // namespace warpshmem
