// Copies by groups, at every alignment.
#include "warpshmem/copy/copy.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <span>

#include "tests/protocol/machine.h"
#include "tests/protocol/noise.h"
#include "warpshmem/collectives/combine.h"
#include "warpshmem/copy/strided_copy.h"

namespace warpshmem::testing {
namespace {

constexpr std::size_t kMarginBytes = 32;
constexpr char kGuard = 0x5a;
static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= sizeof(Vector));

/// Counts the loads that leave the source, which ASan sees only past its end, or that are
/// misaligned, which only a GPU refuses.
struct CheckedAccess : PlainAccess {
  static inline std::span<const char> source;
  static inline std::size_t bad_loads = 0;

  static void check(const void* address, std::size_t width) {
    const std::size_t offset = address_bits(address) - address_bits(source.data());
    const bool is_inside = offset <= source.size() && width <= source.size() - offset;
    if (!is_inside || address_bits(address) % width != 0) ++bad_loads;
  }
  static std::uint64_t load(const void* address, unsigned width) {
    check(address, width);
    return PlainAccess::load(address, width);
  }
  static Vector load(const void* address) {
    check(address, sizeof(Vector));
    return PlainAccess::load(address);
  }
};

/// `bytes` of `pool` that start `skew` bytes past a vector and end where their allocation does.
class Source {
 public:
  Source(const Image& pool, std::size_t skew, std::size_t bytes)
      : memory_(pool.begin(), pool.begin() + static_cast<std::ptrdiff_t>(skew + bytes)),
        skew_(skew) {}
  [[nodiscard]] std::span<const char> bytes() const { return std::span(memory_).subspan(skew_); }

 private:
  Image memory_;
  std::size_t skew_;
};

/// Guard bytes around the room for `payload`, `skew` bytes past a vector.
class Destination {
 public:
  Destination(std::size_t skew, std::span<const char> payload)
      : offset_(kMarginBytes + skew),
        memory_(offset_ + payload.size() + kMarginBytes, kGuard),
        expected_(memory_) {
    std::copy(payload.begin(), payload.end(), &expected_[offset_]);
  }
  [[nodiscard]] char* start() { return &memory_[offset_]; }
  [[nodiscard]] std::ptrdiff_t difference() const {
    return first_difference(expected_, memory_.data());
  }

 private:
  std::size_t offset_;
  Image memory_;
  Image expected_;
};

class GroupCopy : public ::testing::TestWithParam<unsigned> {
 protected:
  /// Enough for a third pass of the group over the buffer.
  static std::size_t most_bytes() { return std::max(GetParam(), 32U) * std::size_t{300}; }

  /// Chooses between the two kinds of copy as a put does.
  template <unsigned Loads>
  static void copy_as(const ThreadGroup& group, char* to, const char* from, std::size_t bytes,
                      bool may_be_short) {
    if (may_be_short && is_short_awaited_copy(group, to, from, bytes)) {
      return short_copy<CheckedAccess>(group, to, from, bytes);
    }
    copy<CheckedAccess>(FewLoads<ThreadGroup, Loads>{group}, to, from, bytes);
  }

  template <unsigned Loads = kLoadsInFlight<ThreadGroup>>
  void check_every_alignment(const std::function<std::size_t()>& next_length,
                             bool may_be_short = false) {
    for (std::size_t skews = 0; skews < 16 * 16; ++skews) {
      const std::size_t bytes = next_length();
      const Source from(pool_, skews / 16, bytes);
      Destination to(skews % 16, from.bytes());
      CheckedAccess::source = from.bytes();
      CheckedAccess::bad_loads = 0;
      for (unsigned rank = 0; rank < GetParam(); ++rank) {
        copy_as<Loads>({rank, GetParam()}, to.start(), from.bytes().data(), bytes, may_be_short);
      }
      ASSERT_TRUE(to.difference() == kSame && CheckedAccess::bad_loads == 0)
          << bytes << " bytes from skew " << skews / 16 << " to skew " << skews % 16 << ": "
          << CheckedAccess::bad_loads << " bad loads, first difference at " << to.difference();
    }
  }

  Random random{GetParam()};

 private:
  Image pool_ = noise(random, most_bytes() + sizeof(Vector));
};

TEST_P(GroupCopy, MovesExactlyTheBytesOfEachShortLength) {
  const std::size_t step = GetParam() > 100 ? 13 : 1;
  for (std::size_t bytes = 0; bytes <= 80 && !HasFailure(); bytes += step) {
    check_every_alignment([&] { return bytes; });
  }
}

TEST_P(GroupCopy, MovesExactlyTheBytesOfRandomLengths) {
  check_every_alignment([&] { return random() % 1100; });
  check_every_alignment([&] { return random() % most_bytes(); });
}

TEST_P(GroupCopy, MovesTheSameAroundTheLimitOfAShortCopyOfEachWidth) {
  check_every_alignment([&] { return random() % (2 * kAlwaysShortBytes + 6); }, true);
  for (std::size_t width = 1; width <= sizeof(Vector); width *= 2) {
    const std::size_t words = std::size_t{kShortCopyWords} * GetParam();
    for (const std::size_t count :
         {words / 2, words - 1, words, words + 1, 2 * words - 1, 2 * words, 2 * words + 1}) {
      check_every_alignment([&] { return count * width; }, true);
    }
  }
}

TEST_P(GroupCopy, MovesTheSameWithFewLoadsInFlight) {
  check_every_alignment<1>([&] { return random() % 1100; });
  check_every_alignment<3>([&] { return random() % 4000; });
}

INSTANTIATE_TEST_SUITE_P(Threads, GroupCopy, ::testing::Values(1, 7, 32, 33, 96, 1000),
                         ::testing::PrintToStringParamName());

// The source is read-only, since a store to it would race with the loads of other threads.
TEST_P(GroupCopy, ToSeveralTargetsLeavesAnUnalignedSourceThatIsOneOfThemUnwritten) {
  constexpr std::size_t kBytes = 3000;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const memory = static_cast<char*>(
      mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(memory, MAP_FAILED);
  std::ranges::copy(noise(random, page), memory);
  ASSERT_EQ(mprotect(memory, page, PROT_READ), 0);
  char* const source = memory + 6;
  Destination to(0, {source, kBytes});
  const auto fan = fan_of(
      1, [&](unsigned /*only*/) { return source; }, 2,
      [&](unsigned i) { return i == 0 ? source : to.start(); }, false);
  for (unsigned rank = 0; rank < GetParam(); ++rank) {
    copy_range(ThreadGroup(rank, GetParam()), fan, kBytes);
  }
  EXPECT_EQ(to.difference(), kSame);
  munmap(memory, page);
}

TEST(LoneThreadCopy, MovesExactlyTheBytesOfEachLengthAtEachAlignment) {
  Random random(2);
  const Image pool = noise(random, 256);
  for (std::size_t bytes = 0; bytes <= 200; ++bytes) {
    for (std::size_t skews = 0; skews < 16 * 16; ++skews) {
      const Source from(pool, skews / 16, bytes);
      Destination to(skews % 16, from.bytes());
      CheckedAccess::source = from.bytes();
      CheckedAccess::bad_loads = 0;
      copy<CheckedAccess>(Thread{}, to.start(), from.bytes().data(), bytes);
      ASSERT_TRUE(to.difference() == kSame && CheckedAccess::bad_loads == 0)
          << bytes << " bytes from skew " << skews / 16 << " to skew " << skews % 16;
    }
  }
}

TEST(StridedRuns, MoveEachElementOnceAroundTheLengthsOfTheirBatches) {
  constexpr std::size_t kToStride = 3;
  constexpr std::size_t kFromStride = 2;
  Random random(3);
  for (const unsigned threads : {1, 4, 5}) {
    for (const std::size_t width : {2, 16}) {
      for (std::size_t count = 0; count <= 38 * threads; ++count) {
        const Image from = noise(random, count * kFromStride * width + 1);
        Image to = noise(random, count * kToStride * width + 1);
        Image expected = to;
        for (std::size_t i = 0; i < count; ++i) {
          std::memcpy(&expected[i * kToStride * width], &from[i * kFromStride * width], width);
        }
        const StridedWords words({to.data(), from.data(), kToStride, kFromStride, {count, width}});
        std::size_t stores = 0;
        for (unsigned rank = 0; rank < threads; ++rank) {
          copy_strided<true>(
              ThreadGroup(rank, threads), words,
              [](const void* address, unsigned bytes) { return PlainAccess::load(address, bytes); },
              [&](void* address, std::uint64_t bits, unsigned bytes) {
                ++stores;
                PlainAccess::store(address, bits, bytes);
              });
        }
        ASSERT_TRUE(to == expected && stores == words.count())
            << count << " x " << width << " bytes by " << threads << " threads";
      }
    }
  }
}

TEST(PartialVectors, LoadPadsWithZerosAndStoreWritesNothingMore) {
  Random random(1);
  for (std::size_t skew = 0; skew < 16; ++skew) {
    for (unsigned bytes = 1; bytes <= 16; ++bytes) {
      SCOPED_TRACE(::testing::Message() << bytes << " bytes at skew " << skew);
      const Source from(noise(random, 32), skew, bytes);
      Image padded(from.bytes().begin(), from.bytes().end());
      padded.resize(sizeof(Vector));
      const Vector loaded = load_partial(from.bytes().data(), bytes);
      EXPECT_EQ(first_difference(padded, reinterpret_cast<const char*>(&loaded)), kSame);

      const Vector full = {random(), random()};
      Destination to(skew, {reinterpret_cast<const char*>(&full), bytes});
      store_partial(to.start(), full, bytes);
      EXPECT_EQ(to.difference(), kSame);
    }
  }
}

/// PE 0 moves random strided runs between its memory and PE 1's.
class StridedCopy : public ::testing::TestWithParam<Layout> {
 protected:
  static constexpr std::size_t kRoom = 32 << 10;

  void check(bool puts, std::size_t width) {
    const Extent extent = {random_() % 4 == 0 ? random_() % 2 : random_() % 400, width};
    const auto to_stride = static_cast<std::ptrdiff_t>(1 + random_() % 4);
    const auto from_stride = static_cast<std::ptrdiff_t>(1 + random_() % 4);
    const std::size_t start = random_() % 4 * std::min<std::size_t>(width, 8);
    const Image source = noise(random_, kRoom);
    Image expected = noise(random_, kRoom);
    char* const written = machine_.data(puts ? 1 : 0);
    std::ranges::copy(source, machine_.data(puts ? 0 : 1));
    std::ranges::copy(expected, written);
    for (std::size_t i = 0; i < extent.count; ++i) {
      std::memcpy(&expected[start + i * to_stride * width],
                  &source[start + i * from_stride * width], width);
    }
    machine_.run([&](const Pe& pe) {
      if (pe.id != 0) return;
      const Strided strided = {pe.data + start, pe.data + start, to_stride, from_stride, extent};
      puts ? pe.as_group().put_strided(strided, {1}) : pe.as_group().get_strided(strided, {1});
      pe.as_thread().quiet();
    });
    EXPECT_EQ(first_difference(expected, written), kSame)
        << extent.count << " x " << width << " bytes, strides " << from_stride << " to "
        << to_stride;
  }

 private:
  Machine machine_{GetParam()};
  Random random_{5};
};

TEST_P(StridedCopy, PutTouchesOnlyItsElements) {
  for (unsigned trial = 0; trial < 15; ++trial) check(true, std::size_t{1} << trial % 5);
}

TEST_P(StridedCopy, GetTouchesOnlyItsElements) {
  for (unsigned trial = 0; trial < 15; ++trial) check(false, std::size_t{1} << trial % 5);
}

INSTANTIATE_TEST_SUITE_P(On, StridedCopy,
                         ::testing::Values(Layout{"OneThread", {0, 0}},
                                           Layout{"MoreThanAWarp", {0, 0}, {33, 1}},
                                           Layout{"TwoNodes", {0, 1}, {3, 1}}),
                         ::testing::PrintToStringParamName());

void expect_parts_tile(Span whole, unsigned parts) {
  SCOPED_TRACE(::testing::Message() << whole.bytes << " bytes in " << parts << " parts");
  const std::size_t grain = whole.bytes >> 38 == 0 ? 128 : std::size_t{1} << 32;
  std::size_t done = 0;
  for (unsigned index = 0; index < parts; ++index) {
    const Span part = whole.part(index, parts);
    ASSERT_EQ(part.offset, whole.offset + done);
    ASSERT_TRUE(part.bytes == 0 || done % 128 == 0);
    ASSERT_LE(part.bytes, whole.bytes / parts + grain);
    done += part.bytes;
  }
  EXPECT_EQ(done, whole.bytes);
}

TEST(SpanParts, TileTheSpanNearlyEquallyAtMultiplesOf128Bytes) {
  Random random(2);
  for (unsigned power = 0; power <= 48; ++power) {
    const std::size_t size = std::size_t{1} << power;
    for (const std::size_t bytes : {size - 1, size, size + 1, size + random() % size}) {
      for (const unsigned parts : {1U, 2U, 3U, 16U, 132U}) {
        expect_parts_tile({random() % 1000, bytes}, parts);
      }
    }
  }
  expect_parts_tile({0, (std::size_t{1} << 38) - 1}, NVSHMEMX_PE_ANY);
}

}  // namespace
}  // namespace warpshmem::testing
