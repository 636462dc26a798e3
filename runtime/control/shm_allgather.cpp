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
struct alignas(128) BoardLine {
  std::uint64_t word;  ///< a tally, or the length of a note
  std::array<std::byte, 120> note;
};
static_assert(sizeof(BoardLine) == 128);
static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free);

BoardLine& note_line(void* memory, const Meeting& meeting, int seat) {
  return static_cast<BoardLine*>(
      memory)[2 * static_cast<std::size_t>(1 + seat) + meeting.number % 2];
}

/// Decides a meeting in one word: once it is full or called off, it stays so.
class Tally {
 public:
  Tally(void* memory, const Meeting& meeting)
      : word_(static_cast<BoardLine*>(memory)[meeting.number % 2].word),
        empty_(meeting.number << kCountBits),
        seats_(static_cast<std::uint64_t>(meeting.seats)) {}

  void count_in() const {
    change([](std::uint64_t count) { return count + 1; });
  }
  void call_off() const {
    change([](std::uint64_t /*count*/) { return kCalledOff; });
  }

  [[nodiscard]] bool is_open() const { return count() < seats_; }
  [[nodiscard]] bool is_full() const { return count() == seats_; }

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
    while (count_of(word) < seats_ &&
           !word_.compare_exchange_weak(word, empty_ | next(count_of(word)),
                                        std::memory_order_release, std::memory_order_relaxed)) {
    }
  }

  std::atomic_ref<std::uint64_t> word_;
  std::uint64_t empty_;
  std::uint64_t seats_;
};

}  // namespace

std::size_t MeetingBoard::bytes_for(int seats) {
  return 2 * static_cast<std::size_t>(1 + seats) * sizeof(BoardLine);
}

std::optional<std::vector<Bytes>> MeetingBoard::meet(const Meeting& meeting,
                                                     ByteView contribution) {
  // A forked child must not take its parent's seat.
  if (getpid() != process_) return std::nullopt;
  const Tally tally(memory_, meeting);
  const Bytes note = WireWriter().put_text(meeting.purpose).put_bytes(contribution).take();
  BoardLine& own = note_line(memory_, meeting, meeting.seat);
  if (note.size() > own.note.size()) {
    tally.call_off();
    return std::nullopt;
  }
  own.word = note.size();
  std::ranges::copy(note, own.note.begin());
  tally.count_in();
  if (!await_all(meeting)) return std::nullopt;

  std::vector<Bytes> all;
  all.reserve(static_cast<std::size_t>(meeting.seats));
  for (int seat = 0; seat < meeting.seats; ++seat) {
    const BoardLine& line = note_line(memory_, meeting, seat);
    WireReader reader(ByteView(line.note).first(line.word));
    // If any two purposes differ, every PE finds one that is not its own.
    if (reader.get_text() != meeting.purpose) return std::nullopt;
    const ByteView brought = reader.get_bytes();
    all.emplace_back(brought.begin(), brought.end());
  }
  return all;
}

bool MeetingBoard::await_all(const Meeting& meeting) {
  const Tally tally(memory_, meeting);
  if (meeting.number >= rests_until_ && tally.is_open()) {
    const Deadline deadline = Deadline::after(patience_);
    for (Backoff backoff; tally.is_open() && !deadline.passed();) backoff.pause();
    if (deadline.passed()) {
      rests_until_ = meeting.number + 1 + rest_;
      rest_ = std::min(2 * rest_ + 1, kLongestRest);
    } else if (tally.is_full()) {
      rest_ /= 2;
    }
  }
  tally.call_off();
  return tally.is_full();
}

}  // namespace warpshmem
