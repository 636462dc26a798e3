// Turns the NIC's error completions, and its silence, into messages. Threads that post cannot: one
// that waits for its peer's answer never looks at a completion.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "transports/ibgda/queue_set.h"

namespace warpshmem::ibgda {

class ErrorMonitor {
 public:
  /// Gets the pair that has failed and the cause, on the monitor's thread.
  using Report = std::function<void(const QueueSet&, std::uint32_t pair, const std::string&)>;

  /// The sets outlive it.
  ErrorMonitor(std::vector<const QueueSet*> sets, Seconds timeout, Report report);
  ErrorMonitor(const ErrorMonitor&) = delete;
  ErrorMonitor& operator=(const ErrorMonitor&) = delete;
  ~ErrorMonitor();

 private:
  /// For how many looks a pair with requests has had the same completion.
  struct Silence {
    std::uint32_t tail = 0;
    std::uint32_t looks = 0;
  };

  void run();
  void look_at(const QueueSet& set);
  /// False if the monitor is to end.
  bool rest(Seconds span);

  std::vector<const QueueSet*> sets_;
  Seconds timeout_;
  Report report_;
  std::map<const QueueSet*, std::vector<Silence>> silences_;
  // For the one set that may have its completions in GPU memory.
  GpuAccess* gpu_ = nullptr;
  std::optional<HostPages> copies_;
  std::unique_ptr<CopyQueue> queue_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace warpshmem::ibgda
