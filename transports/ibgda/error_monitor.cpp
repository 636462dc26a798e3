#include "transports/ibgda/error_monitor.h"

#include "runtime/base/log.h"
#include "runtime/base/thread.h"
#include "transports/ibgda/completion_entry.h"
#include "transports/transport.h"

namespace warpshmem::ibgda {
namespace {

constexpr Seconds kPeriod{0.1};
constexpr Seconds kCopyTime{0.001};

/// A stretch of a StatusPage.
struct StatusSnapshot {
  CompletionEntry completion;
  char gap[64];
  std::uint32_t records[2];
};
static_assert(offsetof(StatusSnapshot, records) + 4 * CompletionEntry::kFirstWord ==
              offsetof(StatusPage, records));

}  // namespace

ErrorMonitor::ErrorMonitor(std::vector<const QueueSet*> sets, Seconds timeout, Report report)
    : sets_(std::move(sets)), timeout_(timeout), report_(std::move(report)) {
  for (const QueueSet* set : sets_) {
    silences_[set].resize(set->size());
    if (!set->rings().is_on_gpu()) continue;
    gpu_ = set->initiator().gpu;
    copies_.emplace(set->size() * sizeof(StatusSnapshot), gpu_);
    queue_ = gpu_->make_queue();
  }
  thread_ = start_thread("warpshmem-nic", [this](const std::stop_token& stop) { run(stop); });
}

void ErrorMonitor::run(const std::stop_token& stop) {
  try {
    if (gpu_ != nullptr) gpu_->enter_thread();
    while (sleep_unless_stopped(stop, kPeriod)) {
      for (const QueueSet* set : sets_) look_at(*set, stop);
    }
  } catch (const Error& error) {
    // The GPU has failed or the process is ending, and the program hears of either by itself.
    log_info("the NIC's completions are no longer watched: ", error.what());
  }
}

bool ErrorMonitor::copy_from_gpu(const Rows& rows, const std::stop_token& stop) {
  queue_->copy({&rows, 1});
  for (const std::uint64_t copied = queue_->mark(); !queue_->reached(copied);) {
    if (!sleep_unless_stopped(stop, kCopyTime)) return false;
  }
  return true;
}

std::optional<int> ErrorMonitor::peer_at(const QueueSet& set, std::uint32_t pair,
                                         std::uint32_t index, const std::stop_token& stop) {
  if (!set.is_dc()) return set.peer_of(pair);
  const IbgdaQueues& queues = set.queues();
  const char* const wqebb =
      queues.rings + (std::size_t{pair} * queues.depth + index % queues.depth) * kWqebbBytes;
  if (set.rings().is_on_gpu()) {
    if (!copy_from_gpu({copies_->data(), wqebb, kWqebbBytes}, stop)) return std::nullopt;
    return set.peer_named_in(reinterpret_cast<const char*>(copies_->data()));
  }
  std::array<char, kWqebbBytes> copy = {};
  set.rings().read(copy.data(), wqebb, copy.size());
  return set.peer_named_in(copy.data());
}

void ErrorMonitor::look_at(const QueueSet& set, const std::stop_token& stop) {
  const auto entry = [&](std::uint32_t pair) {
    return CompletionEntry::place_in(set.queues().status[pair]);
  };
  const bool is_on_gpu = set.rings().is_on_gpu();
  if (is_on_gpu) {
    const Rows rows = {copies_->data(),        entry(0),
                       sizeof(StatusSnapshot), set.size(),
                       sizeof(StatusSnapshot), sizeof(StatusPage)};
    if (!copy_from_gpu(rows, stop)) return;
  }
  for (std::uint32_t pair = 0; pair < set.size(); ++pair) {
    StatusSnapshot seen = {};
    if (is_on_gpu) {
      seen = reinterpret_cast<const StatusSnapshot*>(copies_->data())[pair];
    } else {
      seen.completion.words[3] = load_acquire(entry(pair)[3]);
      seen.records[1] = load_relaxed(set.queues().status[pair].records[1]);
      if (seen.completion.tail().is_error()) {
        set.rings().read(&seen.completion, entry(pair), sizeof seen.completion);
      }
    }
    const CompletionTail tail = seen.completion.tail();
    if (tail.is_error()) {
      // A pair that has failed stops answering, and its own PE knows why.
      const bool is_echo = seen.completion.syndrome() == MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
      if (is_echo && !sleep_unless_stopped(stop, kGraceForOtherCause)) return;
      // A flushed WQE on a DC initiator may have another target than the one that failed.
      const bool hides_peer =
          set.is_dc() && seen.completion.syndrome() == MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
      return report_(set, pair,
                     hides_peer ? std::nullopt : peer_at(set, pair, tail.wqe_index(), stop),
                     seen.completion.cause());
    }

    // A NIC that has crashed writes no error. Looks are counted, since we may have been stopped.
    Silence& silence = silences_[&set][pair];
    const std::uint32_t done = tail.news_since(0, set.queues().address_wqebbs);
    const bool is_silent = tail.bits == silence.tail && record_for(done) != seen.records[1];
    silence = {tail.bits, is_silent ? silence.looks + 1 : 0};
    if (silence.looks * kPeriod > timeout_) {
      return report_(set, pair, peer_at(set, pair, done, stop),
                     concat("the NIC has completed nothing for ", timeout_.count(),
                            " s (WARPSHMEM_TIMEOUT); look for its errors in dmesg"));
    }
  }
}

}  // namespace warpshmem::ibgda
