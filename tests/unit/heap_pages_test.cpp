// The table of valid heap ranges.
#include <gtest/gtest.h>

#include <random>

#include "runtime/heap/heap_mappings.h"

namespace warpshmem {
namespace {

TEST(HeapPages, TheProgramMayCoverOneRangeAndTheProxyAnyCommittedPages) {
  HeapPages pages(40 * kHeapPage);
  const HeapPageTable& table = pages.table();
  pages.mark({0, 2 * kHeapPage}, PageUse::library);
  pages.mark({2 * kHeapPage, 13 * kHeapPage}, PageUse::first);
  pages.mark({15 * kHeapPage, 3 * kHeapPage}, PageUse::next);
  pages.mark({18 * kHeapPage, kHeapPage}, PageUse::first);

  EXPECT_TRUE(table.serves_program(2 * kHeapPage, 16 * kHeapPage));
  EXPECT_FALSE(table.serves_program(2 * kHeapPage - 1, 2)) << "from the library's pages";
  EXPECT_FALSE(table.serves_program(18 * kHeapPage - 1, 2)) << "into another range";
  EXPECT_TRUE(table.is_committed(0, 19 * kHeapPage));
  EXPECT_FALSE(table.is_committed(0, 19 * kHeapPage + 1));
  EXPECT_FALSE(table.is_committed(19 * kHeapPage, 0));
  EXPECT_FALSE(table.is_committed(40 * kHeapPage, 1));
  EXPECT_FALSE(table.is_committed(8, UINT64_MAX)) << "a range that wraps";

  pages.mark({18 * kHeapPage, kHeapPage}, PageUse::none);
  EXPECT_FALSE(table.is_committed(18 * kHeapPage, 1));
  EXPECT_TRUE(table.serves_program(18 * kHeapPage - 1, 1));
}

TEST(HeapPages, MarksAtRandomLeaveTheOtherPagesAsTheyWere) {
  constexpr std::size_t kPages = 70;
  HeapPages pages(kPages * kHeapPage);
  std::vector<PageUse> model(kPages, PageUse::none);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 200; ++round) {
    const std::size_t marked = random() % kPages;
    model[marked] = static_cast<PageUse>(random() % 4);
    pages.mark({marked * kHeapPage, kHeapPage}, model[marked]);
    for (std::size_t page = 0; page < kPages; ++page) {
      ASSERT_EQ(pages.table().is_committed(page * kHeapPage, kHeapPage),
                model[page] != PageUse::none);
      ASSERT_EQ(pages.table().serves_program(page * kHeapPage, kHeapPage),
                model[page] >= PageUse::first);
    }
  }
}

}  // namespace
}  // namespace warpshmem
