// The pipeline by which streams carry ordinary memory, with threads for its warps, and the table of
// buffers that need none.
#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "core/backend/bounce_pipeline.h"
#include "tests/protocol/noise.h"
#include "tests/unit/expect_error.h"
#include "transports/buffer_table_writer.h"
#include "transports/transport.h"

namespace warpshmem::testing {
namespace {

/// A network that reaches only the bounce buffer, and lets other threads run before it copies.
struct BounceOnlyLink {
  const BounceBuffer& buffer;

  void put(Thread /*group*/, void* to, const void* from, size_t bytes,
           Completion completion) const {
    carry(to, from, from, bytes, completion);
  }
  void get(Thread /*group*/, void* to, const void* from, size_t bytes,
           Completion completion) const {
    carry(to, from, to, bytes, completion);
  }
  void carry(void* to, const void* from, const void* local, size_t bytes,
             Completion completion) const {
    EXPECT_LE(address_bits(local) - address_bits(&buffer), sizeof buffer - bytes);
    EXPECT_EQ(completion, Completion::blocking);
    std::this_thread::yield();
    std::memcpy(to, from, bytes);
  }
};

TEST(BouncePipeline, CarriesAPutAndAGetOfAnyLengthAtOnce) {
  constexpr size_t kRound = BounceBuffer::kSlots * BounceBuffer::kPayloadBytes;
  alarm(120);
  const auto buffer = std::make_unique<BounceBuffer>();
  Random random(1);
  const Image source = noise(random, kRound + 5000);
  for (const size_t bytes :
       {size_t{1}, BounceBuffer::kLeastPiece + 1, size_t{1} << 20, kRound + 4097}) {
    std::array<Image, 2> results = {Image(bytes + 2), Image(bytes + 2)};
    char* const from = const_cast<char*>(source.data()) + 3;
    std::vector<std::jthread> warps;
    for (unsigned slot = 0; slot < BounceBuffer::kSlots; ++slot) {
      for (const LinkTransfer& transfer : {LinkTransfer{&results[0][1], from, bytes, true},
                                           LinkTransfer{from + 1, &results[1][1], bytes, false}}) {
        warps.emplace_back([&, transfer, slot] {
          move_through_slot(HostThread{}, BounceOnlyLink{*buffer}, transfer, *buffer, slot,
                            nullptr);
        });
      }
    }
    warps.clear();
    for (const size_t i : {0, 1}) {
      Image expected(bytes + 2);
      std::copy_n(from + i, bytes, &expected[1]);
      EXPECT_EQ(first_difference(expected, results.at(i).data()), kSame) << bytes << " " << i;
    }
  }
  alarm(0);
}

TEST(BufferTable, FindsWholeRangesWhileTheyAreRegisteredAndReusesItsEntries) {
  std::array<char, 1000> memory = {};
  const auto buffer = [&](size_t index) {
    return LocalBuffer{&memory.at(10 * index + 1), 10, LocalBuffer::Memory::host};
  };
  BufferTable table = {};
  BufferTableWriter writer(table);
  for (size_t i = 0; i < BufferTable::kMostEntries; ++i) writer.add(buffer(i), i);
  expect_error(Status::out_of_memory, "keys are in use", [&] { writer.add(buffer(70), 70); });
  EXPECT_EQ(table.find(&memory[51], 10)->shift, 5U);
  EXPECT_EQ(table.find(&memory[60], 1)->shift, 5U);
  EXPECT_EQ(table.find(&memory[60], 2), nullptr);
  EXPECT_EQ(table.find(memory.data(), 2), nullptr);
  writer.remove(buffer(5));
  writer.add(buffer(70), 70);
  EXPECT_EQ(table.find(&memory[51], 10), nullptr);
  EXPECT_EQ(table.find(&memory[701], 10)->shift, 70U);
  for (size_t i = 0; i <= 70; ++i) writer.remove(buffer(i));
  EXPECT_EQ(table.count, 0U);
}

TEST(BufferParts, CoverALargeBufferAndStartAtItsWindowsSeams) {
  constexpr size_t kPart = size_t{2} << 30;
  auto* const start = reinterpret_cast<char*>(7 * kHeapPage + 100);
  const std::vector<LocalBuffer> parts =
      registrations_of(LocalBuffer{start, 2 * kPart, LocalBuffer::Memory::host});
  ASSERT_EQ(parts.size(), 3U);
  EXPECT_EQ(std::pair(address_bits(parts[0].start), parts[0].bytes),
            std::pair(7 * kHeapPage + 100, kPart - 100));
  EXPECT_EQ(std::pair(address_bits(parts[1].start), parts[1].bytes),
            std::pair(7 * kHeapPage + kPart, kPart));
  EXPECT_EQ(std::pair(address_bits(parts[2].start), parts[2].bytes),
            std::pair(7 * kHeapPage + 2 * kPart, size_t{100}));
}

}  // namespace
}  // namespace warpshmem::testing
