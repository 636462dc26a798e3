#include "runtime/control/shm_allgather.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "warpshmem/primitives/waiting.h"

namespace warpshmem {
namespace {

constexpr std::uint64_t kMostSkipped = 1024;

/// A counter is the allgather's number above the count of PEs that entered it, or above kCancelled.
constexpr int kCountBits = 16;
constexpr std::uint64_t kCancelled = (std::uint64_t{1} << kCountBits) - 1;
static_assert(kMaxPes < kCancelled);

/// The memory is two counters, then two payloads for each rank, a line each. Odd and even
/// allgathers use different ones, since a PE may enter the next while another still reads the last.
struct alignas(128) ShmLine {
  std::uint64_t word;  ///< a counter, or the length of a payload
  std::array<std::byte, 120> payload;
};
static_assert(sizeof(ShmLine) == 128);
static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free);

ShmLine& payload_line(void* memory, const Allgather& call, int rank) {
  return static_cast<ShmLine*>(memory)[2 * static_cast<std::size_t>(1 + rank) + call.number % 2];
}

/// Decides an allgather in one word: once it is full or cancelled, it stays so.
class ShmCounter {
 public:
  ShmCounter(void* memory, const Allgather& call)
      : word_(static_cast<ShmLine*>(memory)[call.number % 2].word),
        empty_(call.number << kCountBits),
        group_size_(static_cast<std::uint64_t>(call.group_size)) {}

  void count_in() const {
    change([](std::uint64_t count) { return count + 1; });
  }
  void cancel() const {
    change([](std::uint64_t /*count*/) { return kCancelled; });
  }

  [[nodiscard]] bool is_open() const { return count() < group_size_; }
  [[nodiscard]] bool is_full() const { return count() == group_size_; }

 private:
  [[nodiscard]] std::uint64_t count_of(std::uint64_t word) const {
    return (word & ~kCancelled) == empty_ ? word & kCancelled : 0;
  }

  /// Acquires the payload of each PE that is counted, and all that it wrote before.
  [[nodiscard]] std::uint64_t count() const {
    return count_of(word_.load(std::memory_order_acquire));
  }

  /// The release pairs with the acquire in count().
  void change(std::uint64_t (*next)(std::uint64_t)) const {
    std::uint64_t word = word_.load(std::memory_order_relaxed);
    while (count_of(word) < group_size_ &&
           !word_.compare_exchange_weak(word, empty_ | next(count_of(word)),
                                        std::memory_order_release, std::memory_order_relaxed)) {
    }
  }

  std::atomic_ref<std::uint64_t> word_;
  std::uint64_t empty_;
  std::uint64_t group_size_;
};

}  // namespace

std::size_t ShmAllgather::bytes_for(int group_size) {
  return 2 * static_cast<std::size_t>(1 + group_size) * sizeof(ShmLine);
}

std::optional<std::vector<Bytes>> ShmAllgather::allgather(const Allgather& call,
                                                          ByteView contribution) {
  // A forked child must not take its parent's rank.
  if (getpid() != process_) return std::nullopt;
  const ShmCounter counter(memory_, call);
  const Bytes payload = WireWriter().put_text(call.purpose).put_bytes(contribution).take();
  ShmLine& own = payload_line(memory_, call, call.rank);
  if (payload.size() > own.payload.size()) {
    counter.cancel();
    return std::nullopt;
  }
  own.word = payload.size();
  std::ranges::copy(payload, own.payload.begin());
  counter.count_in();
  if (!await_all(call)) return std::nullopt;

  std::vector<Bytes> all;
  all.reserve(static_cast<std::size_t>(call.group_size));
  for (int rank = 0; rank < call.group_size; ++rank) {
    const ShmLine& line = payload_line(memory_, call, rank);
    WireReader reader(ByteView(line.payload).first(line.word));
    // If any two purposes differ, every PE finds one that is not its own.
    if (reader.get_text() != call.purpose) return std::nullopt;
    const ByteView contributed = reader.get_bytes();
    all.emplace_back(contributed.begin(), contributed.end());
  }
  return all;
}

bool ShmAllgather::await_all(const Allgather& call) {
  const ShmCounter counter(memory_, call);
  if (call.number >= skips_until_ && counter.is_open()) {
    const Deadline deadline = Deadline::after(timeout_);
    for (Backoff backoff; counter.is_open() && !deadline.passed();) backoff.pause();
    if (deadline.passed()) {
      skips_until_ = call.number + 1 + skips_;
      skips_ = std::min(2 * skips_ + 1, kMostSkipped);
    } else if (counter.is_full()) {
      skips_ /= 2;
    }
  }
  counter.cancel();
  return counter.is_full();
}

}  // namespace warpshmem
