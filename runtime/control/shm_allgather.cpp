#include "runtime/control/shm_allgather.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "warpshmem/primitives/waiting.h"

namespace warpshmem {
namespace {

constexpr std::uint64_t kLongestRest = 1024;

/// A tally is the meeting's number above the count of those who came, or above kCalledOff.
constexpr int kCountBits = 16;
constexpr std::uint64_t kCalledOff = (std::uint64_t{1} << kCountBits) - 1;
static_assert(kMaxPes < kCalledOff);

/// The board is two tallies, then two notes for each seat, a line each. Odd and even meetings use
/// different ones, since a PE may enter the next meeting while another still reads the last.
struct alignas(128) ShmLine {
  std::uint64_t word;  ///< a tally, or the length of a note
  std::array<std::byte, 120> note;
};
static_assert(sizeof(ShmLine) == 128);
static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free);

ShmLine& note_line(void* memory, const Allgather& call, int rank) {
  return static_cast<ShmLine*>(memory)[2 * static_cast<std::size_t>(1 + rank) + call.number % 2];
}

/// Decides a meeting in one word: once it is full or called off, it stays so.
class Tally {
 public:
  Tally(void* memory, const Allgather& call)
      : word_(static_cast<ShmLine*>(memory)[call.number % 2].word),
        empty_(call.number << kCountBits),
        group_size_(static_cast<std::uint64_t>(call.group_size)) {}

  void count_in() const {
    change([](std::uint64_t count) { return count + 1; });
  }
  void call_off() const {
    change([](std::uint64_t /*count*/) { return kCalledOff; });
  }

  [[nodiscard]] bool is_open() const { return count() < group_size_; }
  [[nodiscard]] bool is_full() const { return count() == group_size_; }

 private:
  [[nodiscard]] std::uint64_t count_of(std::uint64_t word) const {
    return (word & ~kCalledOff) == empty_ ? word & kCalledOff : 0;
  }

  /// Acquires the note of each PE that is counted, and all that it wrote before.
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
  // A forked child must not take its parent's seat.
  if (getpid() != process_) return std::nullopt;
  const Tally tally(memory_, call);
  const Bytes note = WireWriter().put_text(call.purpose).put_bytes(contribution).take();
  ShmLine& own = note_line(memory_, call, call.rank);
  if (note.size() > own.note.size()) {
    tally.call_off();
    return std::nullopt;
  }
  own.word = note.size();
  std::ranges::copy(note, own.note.begin());
  tally.count_in();
  if (!await_all(call)) return std::nullopt;

  std::vector<Bytes> all;
  all.reserve(static_cast<std::size_t>(call.group_size));
  for (int rank = 0; rank < call.group_size; ++rank) {
    const ShmLine& line = note_line(memory_, call, rank);
    WireReader reader(ByteView(line.note).first(line.word));
    // If any two purposes differ, every PE finds one that is not its own.
    if (reader.get_text() != call.purpose) return std::nullopt;
    const ByteView brought = reader.get_bytes();
    all.emplace_back(brought.begin(), brought.end());
  }
  return all;
}

bool ShmAllgather::await_all(const Allgather& call) {
  const Tally tally(memory_, call);
  if (call.number >= rests_until_ && tally.is_open()) {
    const Deadline deadline = Deadline::after(timeout_);
    for (Backoff backoff; tally.is_open() && !deadline.passed();) backoff.pause();
    if (deadline.passed()) {
      rests_until_ = call.number + 1 + rest_;
      rest_ = std::min(2 * rest_ + 1, kLongestRest);
    } else if (tally.is_full()) {
      rest_ /= 2;
    }
  }
  tally.call_off();
  return tally.is_full();
}

}  // namespace warpshmem
