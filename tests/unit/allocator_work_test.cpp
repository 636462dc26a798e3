// How the allocator's work grows with the number of allocations. This program has a copy of the
// allocator that the compiler has made to report each basic block that it runs.
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "runtime/heap/offset_allocator.h"

namespace {

std::size_t steps = 0;

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): -fsanitize-coverage=trace-pc calls it
extern "C" void __sanitizer_cov_trace_pc() { ++steps; }

namespace warpshmem::testing {
namespace {

constexpr std::size_t kQuantum = 512;

using Pattern = void (*)(OffsetAllocator&, std::size_t count);

std::size_t steps_for_each(Pattern pattern, std::size_t count) {
  OffsetAllocator allocator(kQuantum);
  allocator.add(0, std::size_t{1} << 40);
  steps = 0;
  pattern(allocator, count);
  return steps / count;
}

/// With 16 times the allocations, a logarithm grows by half and a search through all of them
/// sixteenfold.
void expect_logarithmic(Pattern pattern) {
  const std::size_t among_few = steps_for_each(pattern, 256);
  EXPECT_GT(among_few, 0);
  EXPECT_LT(steps_for_each(pattern, 4096), 2 * among_few);
}

TEST(AllocatorWork, IsLogarithmicWhereEachAllocationLeavesAGapThatFitsNoOther) {
  expect_logarithmic([](OffsetAllocator& allocator, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) ASSERT_TRUE(allocator.allocate(8, 4096));
  });
}

/// Each hole is large enough and has an aligned offset, but too near its end.
TEST(AllocatorWork, IsLogarithmicAmongHolesThatAlmostFit) {
  expect_logarithmic([](OffsetAllocator& allocator, std::size_t count) {
    std::vector<std::size_t> holes;
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_TRUE(allocator.allocate(kQuantum, 1));
      holes.push_back(allocator.allocate(15 * kQuantum, 1).value());
    }
    for (const std::size_t hole : holes) allocator.free(hole);
    for (std::size_t i = 0; i < count; ++i) {
      allocator.free(allocator.allocate(9 * kQuantum, 8 * kQuantum).value());
    }
  });
}

TEST(AllocatorWork, IsLogarithmicForAnyMixOfSizesAlignmentsAndFrees) {
  expect_logarithmic([](OffsetAllocator& allocator, std::size_t count) {
    std::mt19937 random(1);
    std::vector<std::size_t> live;
    while (live.size() < count) {
      const std::size_t bytes = 1 + random() % (std::size_t{1} << random() % 16);
      live.push_back(allocator.allocate(bytes, std::size_t{1} << random() % 22).value());
      if (random() % 3 != 0) continue;
      std::swap(live[random() % live.size()], live.back());
      allocator.free(live.back());
      live.pop_back();
    }
    for (const std::size_t offset : live) allocator.free(offset);
  });
}

}  // namespace
}  // namespace warpshmem::testing
