// Turns the NIC's error completions into messages. Posters cannot: one that waits for its peer's
// answer never looks at a completion.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "transports/ibgda/queue_set.h"

namespace warpshmem::ibgda {

/// The last 16 bytes of a completion entry.
struct Completion {
  static constexpr std::size_t kFirstWord = 12;

  std::uint32_t words[4];

  [[nodiscard]] CompletionTail tail() const { return {words[3]}; }
  /// For one that is an error.
  [[nodiscard]] std::string cause() const;
};

class ErrorWatch {
 public:
  /// Gets the pair that has failed and its completion, on the watch's thread.
  using Report = std::function<void(const QueueSet&, std::uint32_t pair, const Completion&)>;

  /// The sets outlive it.
  ErrorWatch(std::vector<const QueueSet*> sets, Report report);
  ErrorWatch(const ErrorWatch&) = delete;
  ErrorWatch& operator=(const ErrorWatch&) = delete;
  ~ErrorWatch();

 private:
  void run();
  void look_at(const QueueSet& set);
  /// False if the watch is to end.
  bool rest(Seconds span);

  std::vector<const QueueSet*> sets_;
  Report report_;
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
