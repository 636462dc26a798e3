// Turns the NIC's error completions, and its silence, into messages. Threads that post cannot: one
// that waits for its peer's answer never looks at a completion.
#pragma once

#include <map>
#include <thread>

#include "transports/ibgda/queue_set.h"

namespace warpshmem::ibgda {

class ErrorMonitor {
 public:
  /// Gets the pair that has failed, the peer if that is known, and the cause, on the monitor's
  /// thread.
  using Report = std::function<void(const QueueSet&, std::uint32_t pair, std::optional<int> pe,
                                    const std::string&)>;

  /// The sets outlive it.
  ErrorMonitor(std::vector<const QueueSet*> sets, Seconds timeout, Report report);
  ErrorMonitor(ErrorMonitor&&) = delete;  // its thread holds `this`

 private:
  /// For how many looks a pair with requests has had the same completion.
  struct Silence {
    std::uint32_t tail = 0;
    std::uint32_t looks = 0;
  };

  void run(const std::stop_token& stop);
  void look_at(const QueueSet& set, const std::stop_token& stop);
  /// False if the monitor was stopped first.
  [[nodiscard]] bool copy_from_gpu(const Rows& rows, const std::stop_token& stop);
  /// The target of the WQE at `index`, which the NIC has not completed with success.
  [[nodiscard]] std::optional<int> peer_at(const QueueSet& set, std::uint32_t pair,
                                           std::uint32_t index, const std::stop_token& stop);

  std::vector<const QueueSet*> sets_;
  Seconds timeout_;
  Report report_;
  std::map<const QueueSet*, std::vector<Silence>> silences_;
  // For the one set that may have its completions in GPU memory.
  GpuAccess* gpu_ = nullptr;
  std::optional<HostPages> copies_;
  std::unique_ptr<CopyQueue> queue_;

  std::jthread thread_;
};

}  // namespace warpshmem::ibgda
