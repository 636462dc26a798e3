// The bookkeeping of memory: heap offsets and registered buffers.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "core/memory/local_buffers.h"
#include "runtime/heap/offset_allocator.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

constexpr std::size_t kQuantum = 16;

/// Best fit over one flag for each quantum.
class ModelAllocator {
 public:
  explicit ModelAllocator(std::size_t bytes) : is_free_(bytes / kQuantum) {}

  void mark(std::size_t offset, std::size_t bytes, bool is_free) {
    std::fill_n(&is_free_[offset / kQuantum], divide_up(bytes, kQuantum), is_free);
  }

  [[nodiscard]] std::size_t free_until(std::size_t end) const {
    while (end != 0 && is_free(end - kQuantum)) end -= kQuantum;
    return end;
  }

  [[nodiscard]] bool is_free(std::size_t offset) const {
    return offset / kQuantum < is_free_.size() && is_free_[offset / kQuantum] != 0;
  }

  [[nodiscard]] std::optional<std::size_t> best_fit(std::size_t bytes,
                                                    std::size_t alignment) const {
    std::optional<std::size_t> best;
    std::size_t best_room = SIZE_MAX;
    for (std::size_t end = kQuantum; end <= is_free_.size() * kQuantum; end += kQuantum) {
      if (is_free(end)) continue;
      const std::size_t start = round_up(free_until(end), alignment);
      if (start + bytes > end || end - start >= best_room) continue;
      best = start;
      best_room = end - start;
    }
    return best;
  }

 private:
  std::vector<char> is_free_;
};

void compare_with_model(unsigned seed) {
  constexpr std::size_t kSegment = 1024;
  std::array<std::size_t, 8> segments = {0, 1, 2, 3, 4, 5, 6, 7};
  constexpr std::size_t kStepsPerSegment = 100;
  std::mt19937 random(seed);
  std::shuffle(segments.begin(), segments.end(), random);
  OffsetAllocator allocator(kQuantum);
  ModelAllocator model(segments.size() * kSegment);
  std::vector<std::pair<std::size_t, std::size_t>> live;

  for (std::size_t step = 0; step < segments.size() * kStepsPerSegment; ++step) {
    if (step % kStepsPerSegment == 0) {
      allocator.add(segments[step / kStepsPerSegment] * kSegment, kSegment);
      model.mark(segments[step / kStepsPerSegment] * kSegment, kSegment, true);
    } else if (live.empty() || random() % 5 < 3) {
      const std::size_t bytes = 1 + random() % (random() % 8 == 0 ? 2000 : 200);
      const std::size_t alignment = std::size_t{1} << random() % 10;
      const auto offset = allocator.allocate(bytes, alignment);
      ASSERT_EQ(offset, model.best_fit(bytes, alignment)) << "step " << step;
      if (!offset) continue;
      model.mark(*offset, bytes, false);
      live.emplace_back(*offset, round_up(bytes, kQuantum));
    } else {
      std::swap(live[random() % live.size()], live.back());
      const auto [offset, bytes] = live.back();
      live.pop_back();
      ASSERT_EQ(allocator.size_at(offset), bytes);
      allocator.free(offset);
      ASSERT_EQ(allocator.size_at(offset), std::nullopt);
      model.mark(offset, bytes, true);
    }
    const std::size_t end = random() % (segments.size() + 1) * kSegment;
    ASSERT_EQ(allocator.free_until(end), model.is_free(end) ? end : model.free_until(end));
  }
  for (const auto& [offset, bytes] : live) allocator.free(offset);
  EXPECT_EQ(allocator.allocate(segments.size() * kSegment, 1), 0);
}

TEST(OffsetAllocator, AgreesWithASimpleModelAndJoinsAllThatIsFreed) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    compare_with_model(seed);
  }
}

TEST(OffsetAllocator, RefusesImpossibleRequestsAndLosesNothing) {
  OffsetAllocator allocator(kQuantum);
  allocator.add(64, 256);
  for (const std::size_t bytes :
       {std::size_t{0}, std::size_t{257}, SIZE_MAX - kQuantum, SIZE_MAX}) {
    EXPECT_EQ(allocator.allocate(bytes, 1), std::nullopt) << bytes;
  }
  EXPECT_EQ(allocator.allocate(1, std::size_t{1} << 63), std::nullopt);
  EXPECT_EQ(allocator.allocate(256, 64), 64);
  EXPECT_EQ(allocator.size_at(64 + kQuantum), std::nullopt);
}

/// Counts the buffers that kernels can use.
class FakeDeviceCode final : public DeviceCode {
 public:
  Undo make_accessible(void* /*buffer*/, std::size_t /*bytes*/) override {
    if (refuses) throw Error(Status::out_of_memory, "cannot pin");
    ++accessible;
    return Undo([this] { --accessible; });
  }
  void in_context(const std::function<void()>& action) override { action(); }
  void* find_state(CUmodule /*module*/) override { return nullptr; }
  void* find_state(CUlibrary /*library*/) override { return nullptr; }
  void* find_state(CUfunc_st* /*kernel*/) override { return nullptr; }
  void set_state(void* /*address*/, const DeviceState& /*state*/) override {}
  int resident_blocks(const Launch& /*launch*/) override { return 0; }
  void launch_resident(const Launch& /*launch*/) override {}

  int accessible = 0;
  bool refuses = false;
};

class RegisteredBuffers : public ::testing::Test {
 protected:
  std::array<char, 12> memory = {};
  FakeDeviceCode code;
  std::set<const char*> keyed;
  /// A buffer of one byte gets no key.
  LocalBuffers buffers{&code,
                       {[this](void* start, std::size_t bytes) -> std::optional<LocalBuffer> {
                          if (bytes == 1) return {};
                          keyed.insert(static_cast<char*>(start));
                          return LocalBuffer{static_cast<char*>(start), bytes,
                                             LocalBuffer::Memory::host};
                        },
                        [this](const LocalBuffer& buffer) {
                          EXPECT_GT(code.accessible, 0);
                          EXPECT_EQ(keyed.erase(buffer.start), 1U);
                        }}};
};

TEST_F(RegisteredBuffers, MayTouchButNotOverlap) {
  buffers.add(&memory[4], 4);
  for (std::size_t start = 0; start < memory.size(); ++start) {
    for (std::size_t end = start + 1; end <= memory.size(); ++end) {
      const auto add = [&] { buffers.add(&memory[start], end - start); };
      if (start < 8 && end > 4) {
        expect_error(Status::invalid_value, "overlap", add);
      } else {
        add();
        buffers.remove(&memory[start]);
      }
    }
  }
  EXPECT_EQ(code.accessible, 1);
}

TEST_F(RegisteredBuffers, NullEmptyAndWrappingRangesAreRefused) {
  expect_error(Status::invalid_value, "no buffer", [&] { buffers.add(nullptr, 1); });
  expect_error(Status::invalid_value, "no buffer", [&] { buffers.add(memory.data(), 0); });
  expect_error(Status::invalid_value, "no buffer", [&] { buffers.add(memory.data(), SIZE_MAX); });
}

TEST_F(RegisteredBuffers, AreRemovedByTheirStartAndOnlyOnce) {
  buffers.add(memory.data(), 4);
  expect_error(Status::invalid_value, "not the start", [&] { buffers.remove(&memory[1]); });
  buffers.remove(memory.data());
  expect_error(Status::invalid_value, "not the start", [&] { buffers.remove(memory.data()); });
}

TEST_F(RegisteredBuffers, AreAccessibleAndKeyedExactlyWhileRegistered) {
  code.refuses = true;
  expect_error(Status::out_of_memory, "cannot pin", [&] { buffers.add(memory.data(), 4); });
  code.refuses = false;
  buffers.add(memory.data(), 4);
  buffers.add(&memory[4], 4);
  EXPECT_EQ(code.accessible, 2);
  EXPECT_EQ(keyed.size(), 2U);
  buffers.clear();
  EXPECT_TRUE(keyed.empty());
  EXPECT_EQ(code.accessible, 0);
}

}  // namespace
}  // namespace warpshmem::testing
