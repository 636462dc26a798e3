// Windows, from the host and by a kernel's handle on CPU threads.
#include "warpshmem_device_window.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <random>

#include "tests/recovery/thread_pes.h"

namespace warpshmem::testing {
namespace {

using ::testing::HasSubstr;
using Buffer = std::vector<unsigned char>;

Buffer noise(std::size_t bytes, unsigned seed) {
  Buffer buffer(bytes);
  std::ranges::generate(buffer, std::minstd_rand(seed + 1));
  return buffer;
}

warpshmem_window_t window_on(void* memory, std::size_t bytes) {
  warpshmem_window_t window = WARPSHMEM_WINDOW_INVALID;
  EXPECT_EQ(warpshmem_window_register(memory, bytes, &window), 0) << warpshmem_last_error();
  return window;
}

void expect_refusal(int code, const char* words) {
  EXPECT_EQ(code, NVSHMEMX_ERROR_INVALID_VALUE) << words;
  EXPECT_THAT(warpshmem_last_error(), HasSubstr(words));
}

/// PE 0 has no memory in the window, and the others have unequal parts at odd addresses.
void move_between_unequal_parts(int pe) {
  constexpr std::size_t kGuard = 13;
  const auto size_on = [](int of) { return static_cast<std::size_t>(of) * 70001; };
  Buffer memory = noise(size_on(pe) + 2 * kGuard, static_cast<unsigned>(pe));
  Buffer expected = memory;
  const auto open = [&] { return window_on(pe == 0 ? nullptr : &memory[kGuard], size_on(pe)); };
  warpshmem_window_t window = open();
  for (int peer = 0; peer < 3; ++peer) {
    std::size_t bytes = 1;
    EXPECT_EQ(warpshmem_window_size(window, peer, &bytes), 0);
    EXPECT_EQ(bytes, size_on(peer));
    Buffer seen = noise(bytes + 2 * kGuard, static_cast<unsigned>(peer));
    const Buffer whole = seen;
    std::fill_n(&seen[kGuard], bytes, 0);
    EXPECT_EQ(warpshmem_window_get(window, 0, &seen[kGuard], bytes, peer), 0);
    EXPECT_EQ(seen, whole);
  }
  // TSan would not see a barrier, since each PE maps the others' heaps at addresses of its own.
  EXPECT_EQ(warpshmem_window_deregister(window), 0);
  window = open();
  // Each PE writes a range of its own, and the last range ends with the part.
  const std::size_t lengths[] = {1, 300, 40000};
  for (int writer = 0; writer < 3; ++writer) {
    const Buffer data = noise(lengths[writer], static_cast<unsigned>(10 + writer));
    for (int peer = 1; peer < 3; ++peer) {
      const std::size_t offset =
          writer == 2 ? size_on(peer) - data.size() : writer * std::size_t{7};
      if (peer == pe) std::ranges::copy(data, &expected[kGuard + offset]);
      if (writer != pe) continue;
      EXPECT_EQ(warpshmem_window_put(window, offset, data.data(), data.size(), peer), 0);
    }
  }
  EXPECT_EQ(warpshmem_window_deregister(window), 0);
  EXPECT_EQ(memory, expected);
}

/// Pages go from PE 0's part to PE 1's, which a signal then tells, and come back by a get.
template <class Index>
void move_scattered_pages(int pe, std::size_t page, bool in_heap) {
  constexpr std::size_t kPages = 12;
  constexpr std::size_t kFirst = 8;  // after the signal
  const std::size_t bytes = kFirst + kPages * page;
  Buffer ordinary(bytes);
  auto* const memory =
      in_heap ? static_cast<unsigned char*>(nvshmem_calloc(bytes, 1)) : ordinary.data();
  const Buffer sent = noise(kPages * page, 3);
  if (pe == 0) std::ranges::copy(sent, memory + kFirst);
  const warpshmem_window_t window = window_on(memory, bytes);
  const Index there[] = {11, 0, 5, 6, 2};
  const Index here[] = {3, 11, 0, 1, 3};
  Buffer expected(kPages * page);
  Buffer gathered;
  for (std::size_t i = 0; i < std::size(there); ++i) {
    const unsigned char* const source = &sent[static_cast<std::size_t>(here[i]) * page];
    std::copy_n(source, page, &expected[static_cast<std::size_t>(there[i]) * page]);
    gathered.insert(gathered.end(), source, source + page);
  }
  warpshmem_pages_t pages = {page, std::size(there), there, here, sizeof(Index)};
  if (pe == 0) {
    EXPECT_EQ(warpshmem_window_put_pages(window, kFirst, memory + kFirst, sent.size(), &pages, 1),
              0);
    EXPECT_EQ(warpshmem_window_signal(window, 0, 7, NVSHMEM_SIGNAL_SET, 1), 0);
    Buffer back(gathered.size());
    pages.local_indices = nullptr;
    EXPECT_EQ(warpshmem_window_get_pages_on_stream(window, kFirst, back.data(), back.size(), &pages,
                                                   1, nullptr),
              0);
    EXPECT_EQ(back, gathered);
  } else if (pe == 1) {
    EXPECT_EQ(warpshmem_window_wait_until(window, 0, NVSHMEM_CMP_EQ, 7), 0);
    EXPECT_EQ(Buffer(memory + kFirst, memory + bytes), expected);
  }
  EXPECT_EQ(warpshmem_window_deregister(window), 0);
  if (in_heap) nvshmem_free(memory);
}

/// The owner's adds and the others' must not undo each other, whatever their routes.
void count_by_signals(int pe) {
  constexpr std::uint64_t kAdds = 20;
  std::uint64_t words[4] = {};
  const warpshmem_window_t window = window_on(words, sizeof words);
  DeviceWindow handle;
  EXPECT_EQ(handle.open(window), 0);
  EXPECT_EQ(handle.size(1), sizeof words);
  const auto own = static_cast<std::uint64_t>(pe) + 1;
  const std::int64_t place = pe + 1;
  handle.put_pages(0, &own, sizeof own, {sizeof own, 1, &place, nullptr, sizeof place}, 2);
  for (std::uint64_t add = 0; add < kAdds; ++add) handle.signal(0, 1, NVSHMEM_SIGNAL_ADD, 2);
  if (pe == 2) {
    EXPECT_EQ(handle.wait_until(0, NVSHMEM_CMP_GE, 3 * kAdds), 3 * kAdds);
    EXPECT_THAT(words, ::testing::ElementsAre(3 * kAdds, 1, 2, 3));
  }
  std::uint64_t back = 0;
  handle.get(own * sizeof own, &back, sizeof back, 2);
  EXPECT_EQ(back, own);
  EXPECT_EQ(warpshmem_window_deregister(window), 0);
}

void refuse_bad_arguments(int pe) {
  warpshmem_window_t window = 1;
  void* const hole = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect_refusal(warpshmem_window_register(nullptr, pe == 1 ? 8 : 0, &window), "are no buffer");
  EXPECT_EQ(window, WARPSHMEM_WINDOW_INVALID);
  expect_refusal(warpshmem_window_register(hole, std::size_t{1} << 46, &window), "not all alloc");
  munmap(hole, 4096);

  std::uint64_t words[8] = {};
  window = window_on(words, sizeof words);
  const std::uint64_t ones[4] = {1, 1, 1, 1};
  const int peer = (pe + 1) % 3;
  expect_refusal(warpshmem_window_put(window, 33, ones, 32, peer), "run past the window");
  expect_refusal(warpshmem_window_put(window, SIZE_MAX, ones, 2, peer), "run past the window");
  expect_refusal(warpshmem_window_put(window, 0, nullptr, 8, peer), "buffer is null");
  expect_refusal(warpshmem_window_put(window, 0, ones, 8, 3), "there is no PE 3");
  expect_refusal(warpshmem_window_put(window + 1000, 0, ones, 8, peer), "there is no window");
  expect_refusal(warpshmem_window_signal(window, 4, 1, NVSHMEM_SIGNAL_SET, peer), "not aligned");
  expect_refusal(warpshmem_window_signal(window, 64, 1, NVSHMEM_SIGNAL_SET, peer), "run past");
  expect_refusal(warpshmem_window_signal(window, 0, 1, 0, peer), "NVSHMEM_SIGNAL_SET");
  expect_refusal(warpshmem_window_wait_until(window, 0, 9, 0), "NVSHMEM_CMP_");
  const auto put_pages = [&](warpshmem_pages_t pages) {
    return warpshmem_window_put_pages(window, 0, ones, sizeof ones, &pages, peer);
  };
  const std::int32_t past[] = {0, 4};
  const std::int32_t negative[] = {0, -1};
  expect_refusal(put_pages({16, 2, past, nullptr, 4}), "entry 1 of the list names page 4");
  expect_refusal(put_pages({16, 2, negative, nullptr, 4}), "names page -1");
  expect_refusal(put_pages({8, 2, nullptr, past, 4}), "the local buffer has 4 pages");
  expect_refusal(put_pages({16, 3, nullptr, nullptr, 0}), "the local buffer has 2 pages");
  expect_refusal(put_pages({16, 2, past, nullptr, 2}), "must be 4 or 8");
  EXPECT_EQ(warpshmem_window_deregister(window), 0);
  expect_refusal(warpshmem_window_put(window, 0, ones, 8, peer), "deregistered");
  expect_refusal(warpshmem_window_deregister(window), "deregistered");
  EXPECT_THAT(words, ::testing::Each(0));
}

// One job serves them all, since starting its networks is most of the test's time.
TEST(Windows, MatchAReferenceAndRefuseWhatIsOutOfBounds) {
  in_job(3, [](warpshmem_job_t job, int pe) {
    move_between_unequal_parts(pe);
    move_scattered_pages<std::int32_t>(pe, 100, false);
    move_scattered_pages<std::int64_t>(pe, 32 << 10, false);
    move_scattered_pages<std::int32_t>(pe, 4096, true);
    count_by_signals(pe);
    refuse_bad_arguments(pe);
    EXPECT_EQ(warpshmem_job_status(job), 0) << warpshmem_last_error();
  });
}

// Networks register 2 GiB at a time. Only the test with the label `full` runs this.
TEST(LargeWindows, DISABLED_TakeATransferAcrossTwoRegistrations) {
  in_job(2, [](warpshmem_job_t /*job*/, int pe) {
    constexpr std::size_t kBorder = std::size_t{2} << 30;
    constexpr std::size_t kAround = std::size_t{3} << 20;
    const std::size_t bytes = kBorder + kAround + static_cast<std::size_t>(pe) * kBorder;
    void* const mapping = mmap(nullptr, bytes + 5, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    auto* const memory = static_cast<unsigned char*>(mapping) + 5;
    const Buffer sent = noise(2 * kAround, 1);
    if (pe == 0) std::ranges::copy(sent, memory + kBorder - kAround);
    const warpshmem_window_t window = window_on(memory, bytes);
    const std::size_t offset = 2 * kBorder - kAround;
    if (pe == 0) {
      EXPECT_EQ(warpshmem_window_put(window, offset, memory + kBorder - kAround, sent.size(), 1),
                0);
    }
    EXPECT_EQ(warpshmem_window_deregister(window), 0);
    EXPECT_TRUE(pe == 0 || std::equal(sent.begin(), sent.end(), memory + offset));
    munmap(mapping, bytes + 5);
  });
}

/// Runs `mistake(handle)` on PE 0. The job must fail with `words`, and nothing may land.
void expect_failure(const char* words, const std::function<void(DeviceWindow&)>& mistake,
                    bool is_stale = false) {
  in_job(2, [&](warpshmem_job_t job, int pe) {
    std::uint64_t memory[4] = {};
    warpshmem_window_t window = window_on(memory, sizeof memory / 2);
    DeviceWindow handle;
    EXPECT_EQ(handle.open(window), 0);
    if (is_stale) {
      EXPECT_EQ(warpshmem_window_deregister(window), 0);
      window = window_on(memory, sizeof memory / 2);
    }
    nvshmem_barrier_all();
    if (pe == 0) {
      EXPECT_THROW(mistake(handle), WaitAborted);
    } else {
      warpshmem_window_wait_until(window, 0, NVSHMEM_CMP_NE, 0);
    }
    EXPECT_EQ(warpshmem_job_status(job), WARPSHMEM_ERROR_JOB_FAILED);
    EXPECT_THAT(warpshmem_last_error(), HasSubstr(words));
    EXPECT_EQ(warpshmem_window_deregister(window), 0);
    EXPECT_THAT(memory, ::testing::Each(0));
  });
}

constexpr std::uint64_t kOne = 1;

TEST(Windows, AStaleHandleReachesNothingThoughItsTableServesAnother) {
  expect_failure("deregistered", [](DeviceWindow& stale) { stale.put(0, &kOne, 8, 1); }, true);
}

TEST(Windows, AKernelsPageOutsideTheWindowFailsTheJob) {
  const std::int32_t index = 2;
  expect_failure("that the window does not have on PE 1", [&](DeviceWindow& handle) {
    handle.put_pages(0, &kOne, 8, {8, 1, &index, nullptr, 4}, 1);
  });
}

TEST(Windows, KeepTheirContentsThroughAShrinkAndShutOutTheOldJob) {
  std::barrier shrunk_by_all(2);
  in_job(2, [&](warpshmem_job_t job, int pe) {
    std::uint64_t words[2] = {};
    const warpshmem_window_t old = window_on(words, sizeof words);
    const auto own = static_cast<std::uint64_t>(pe) + 10;
    EXPECT_EQ(warpshmem_window_put(old, 0, &own, 8, 1 - pe), 0);
    nvshmem_barrier_all();
    shrunk_by_all.arrive_and_wait();
    warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
    EXPECT_EQ(warpshmem_job_shrink(job, 0, &shrunk), 0);
    EXPECT_EQ(warpshmem_window_put(old, 0, &own, 8, pe), WARPSHMEM_ERROR_JOB_FAILED);
    EXPECT_EQ(warpshmem_job_select(shrunk), 0);
    expect_refusal(warpshmem_window_put(old, 0, &own, 8, pe), "another job");
    const warpshmem_window_t window = window_on(words, sizeof words);
    EXPECT_EQ(warpshmem_job_select(job), 0);
    EXPECT_EQ(warpshmem_window_deregister(old), 0);
    EXPECT_EQ(warpshmem_job_select(shrunk), 0);
    std::uint64_t back = 0;
    EXPECT_EQ(warpshmem_window_get(window, 0, &back, 8, 1 - pe), 0);
    EXPECT_EQ(back, own);
    EXPECT_EQ(warpshmem_window_put(window, 8, &own, 8, 1 - pe), 0);
    EXPECT_EQ(warpshmem_job_close(shrunk), 0);  // with its window
    EXPECT_THAT(words, ::testing::Each(21 - own));
  });
}

}  // namespace
}  // namespace warpshmem::testing
