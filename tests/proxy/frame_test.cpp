// The messages between proxies, as a target sees them: well formed, flawed and mutated at random.
#include "transports/proxy/frame.h"

#include <cstdlib>

#include "runtime/heap/heap_mappings.h"
#include "tests/protocol/noise.h"
#include "tests/proxy/slow_gpu.h"
#include "tests/unit/expect_error.h"
#include "transports/proxy/responder.h"
#include "transports/proxy/write_set.h"
#include "warpshmem/transport/proxy_request.h"

namespace warpshmem::proxy {
namespace {

using namespace testing;
using Kind = RecordHeader::Kind;

constexpr std::size_t kFramedHeapBytes = 4096;

/// A frame of requests, with the records that `fill` appends.
Bytes frame_of(const std::function<void(FrameWriter&)>& fill) {
  Bytes buffer(std::size_t{1} << 16);
  FrameWriter writer(buffer);
  fill(writer);
  const FrameHeader header = {.token = {}, .kind = FrameHeader::Kind::requests};
  std::memcpy(buffer.data(), &header, sizeof header);
  return {buffer.begin(), buffer.begin() + static_cast<std::ptrdiff_t>(writer.size())};
}

Bytes frame_of(RecordHeader record, std::uint64_t first_word = 0) {
  return frame_of([&](FrameWriter& writer) {
    std::memcpy(writer.append(record), &first_word, sizeof first_word);
  });
}

/// A heap between two guards, with a hole in it.
class Target {
 public:
  static constexpr Segment kHole = {1024, 1024};

  explicit Target(GpuAccess* gpu = nullptr)
      : map_({heap(), gpu == nullptr}, pages_.table()),
        mover_(gpu),
        responder_(map_, mover_, gpu, 2, 1 << 30) {
    pages_.mark({0, kHole.offset}, PageUse::library);
    pages_.mark({kHole.end(), 1024}, PageUse::first);
    pages_.mark({kHole.end() + 1024, kFramedHeapBytes - kHole.end() - 1024}, PageUse::first);
  }

  void expect_nic_writes() { responder_.expect_nic_writes(); }
  /// Opens `memory` as a window, and gives the offset of its start.
  std::uint64_t open(const LocalBuffer& memory) {
    const Segment window = map_.windows().reserve(kHeapPage).value_or(Segment{});
    const Segment part = {window.offset + address_bits(memory.start) % 4096, memory.bytes};
    static_cast<void>(map_.windows().add({window, part}, memory, {}));
    return part.offset;
  }
  void close(std::uint64_t offset) { map_.windows().remove({offset / kHeapPage * kHeapPage, 0}); }
  char* heap() { return memory_.data() + kFramedHeapBytes; }

  /// Hands a frame over, and gives the mark that tells when it has taken effect.
  const Mark& take(int pe, Bytes frame) {
    auto& [kept, done] = frames_.emplace_back(std::move(frame), Mark::never());
    responder_.take(pe, FrameReader(kept), done);
    return done;
  }
  void await(const Mark& done) {
    for (int polls = 0; !done.reached(); ++polls) {
      ASSERT_LT(polls, 1'000'000);
      responder_.work();
    }
  }
  void execute(ByteView frame) {
    await(take(0, {frame.begin(), frame.end()}));
    frames_.pop_back();
  }

  bool guards_are_intact() {
    const Image zeros(kFramedHeapBytes);
    return first_difference(zeros, memory_.data()) == kSame &&
           first_difference(zeros, heap() + kFramedHeapBytes) == kSame &&
           first_difference(Image(kHole.bytes), heap() + kHole.offset) == kSame;
  }

 private:
  Image memory_ = Image(3 * kFramedHeapBytes);
  HeapPages pages_{kFramedHeapBytes, kHole.bytes};
  HeapMap map_;
  std::deque<std::pair<Bytes, Mark>> frames_;
  Mover mover_;
  Responder responder_;
};

TEST(Frames, OnlyTheJobsTokenAndPesAreAccepted) {
  const Token token = Token::random();
  const Bytes frame = to_wire(FrameHeader{.token = token, .sender = 2});
  EXPECT_TRUE(authenticate(frame, token, 3));
  EXPECT_FALSE(authenticate(frame, token, 2));
  EXPECT_FALSE(authenticate(frame, {{token.words[0], token.words[1] ^ 1}}, 3));
  EXPECT_FALSE(authenticate(ByteView(frame).first(frame.size() - 1), token, 3));
}

TEST(Frames, EachFlawIsNamed) {
  const auto expect_flaw = [](const std::string& words, const Bytes& frame) {
    expect_error(Status::internal, words, [&] { Target().execute(frame); });
  };
  expect_flaw("unknown opcode", frame_of({0, 8, Kind{9}}));
  expect_flaw("requests and replies mixed", frame_of({0, 8, Kind::reply}));
  expect_flaw("empty record", frame_of({0, 0, Kind::write}));
  expect_flaw("flush with a payload", frame_of({0, 8, Kind::flush}));
  expect_flaw("read without its length", frame_of({0, 16, Kind::read}));
  expect_flaw("without its operands", frame_of({0, 8, Kind::atomic, 0, AtomicOp::add, 8}));
  expect_flaw("unknown atomic", frame_of({0, 16, Kind::atomic, 0, AtomicOp{99}, 8}));
  expect_flaw("unknown width", frame_of({0, 16, Kind::fetch, 0, AtomicOp::add, 16}));
  expect_flaw("not aligned", frame_of({4, 16, Kind::fetch, 0, AtomicOp::add, 8}));
  Bytes frame = frame_of({0, 64, Kind::write});
  frame.pop_back();
  expect_flaw("longer than the message", frame);
  frame.resize(sizeof(FrameHeader) + 15);
  expect_flaw("cut short", frame);
}

TEST(Frames, AFlushShowsANicsWritesToKernelsAndWaitsForTheGpu) {
  SlowGpu gpu;
  Target target(&gpu);
  target.expect_nic_writes();
  target.execute(frame_of({0, 0, Kind::flush}));
  EXPECT_EQ(gpu.nic_flushes, 1);
  EXPECT_EQ(gpu.jobs(), 1) << "the copy that follows the NIC's writes over the bus";
}

TEST(Frames, RangesMayCrossSegmentsButNotLeaveThem) {
  Target inside;
  inside.execute(frame_of({3068, 8, Kind::write}, 0x0807060504030201));
  EXPECT_EQ(inside.heap()[3075], 8);
  for (const Bytes& frame :
       {frame_of({1020, 8, Kind::write}), frame_of({kFramedHeapBytes - 7, 8, Kind::words}),
        frame_of({~std::uint64_t{3}, 8, Kind::write}),
        frame_of({8, 8, Kind::read}, ~std::uint64_t{0}),
        frame_of({kFramedHeapBytes, 16, Kind::atomic, 0, AtomicOp::add, 8}, 1)}) {
    Target target;
    expect_error(Status::invalid_value, "outside our symmetric heap",
                 [&] { target.execute(frame); });
    EXPECT_TRUE(target.guards_are_intact());
  }
}

// ASan watches the reads. FUZZ_ROUNDS makes it longer.
TEST(Frames, MutatedOnesAreRefusedOrStayInTheHeap) {
  const Bytes valid = frame_of([](FrameWriter& writer) {
    std::memset(writer.append({900, 100, Kind::write}), 1, 100);
    std::memset(writer.append({2050, 21, Kind::words, 1}), 2, 21);
    std::memset(writer.append({4088, 16, Kind::fetch, 0, AtomicOp::add, 8}), 3, 16);
    writer.append({3000, 8, Kind::read})[0] = std::byte{200};
    std::memset(writer.append({1020, 16, Kind::atomic, 1, AtomicOp::swap, 4}), 4, 16);
  });
  const char* const wanted = std::getenv("FUZZ_ROUNDS");
  const long rounds = wanted == nullptr ? 20'000 : std::strtol(wanted, nullptr, 10);
  Random random(1);
  std::optional<Target> target(std::in_place);
  long refused = 0;
  for (long round = 0; round < rounds; ++round) {
    const auto length = random() % 4 == 0 ? random() % valid.size() + 1 : valid.size();
    Bytes frame(valid.begin(), valid.begin() + static_cast<std::ptrdiff_t>(length));
    for (auto changes = random() % 4 + 1; changes > 0; --changes) {
      std::byte& victim = frame[random() % frame.size()];
      victim = random() % 2 == 0 ? std::byte(random()) : victim ^ std::byte(1 << random() % 8);
    }
    bool is_refused = false;
    try {
      target->execute(frame);
    } catch (const Error&) {
      is_refused = true;
    }
    ASSERT_TRUE(target->guards_are_intact()) << "round " << round;
    if (is_refused) target.emplace();
    refused += is_refused ? 1 : 0;
  }
  EXPECT_GT(refused, rounds / 10);
  EXPECT_LT(refused, rounds * 9 / 10);
}

TEST(Frames, AFenceOnAnAtomicKeepsLaterWritesBehindEarlierAtomics) {
  SlowGpu gpu;
  Target target(&gpu);
  char counter_at_flag = 0;
  gpu.after_each_job = [&] {
    if (target.heap()[64] == 0) counter_at_flag = target.heap()[0];
  };
  target.execute(frame_of([](FrameWriter& writer) {
    writer.append({0, 16, Kind::atomic, 0, AtomicOp::add, 8})[0] = std::byte{1};
    writer.append({0, 16, Kind::atomic, 1, AtomicOp::add, 8})[0] = std::byte{1};
    writer.append({64, 8, Kind::words})[0] = std::byte{1};
  }));
  EXPECT_GE(counter_at_flag, 1);
  EXPECT_EQ(target.heap()[0], 2);
}

void append_atomic(FrameWriter& writer, std::uint64_t offset, AtomicOp op, std::uint64_t operand,
                   std::uint8_t width = 8) {
  const Vector words = {operand, 0};
  std::memcpy(writer.append({offset, sizeof words, Kind::atomic, 0, op, width}), &words,
              sizeof words);
}

TEST(GpuAtomics, HoldUpOnlyWritesAfterAFenceOrToTheirWords) {
  for (const auto& [write, waits] : {std::pair{RecordHeader{64, 8, Kind::words}, false},
                                     {{64, 8, Kind::words, 1}, true},
                                     {{4, 4, Kind::words}, true}}) {
    SlowGpu gpu;
    Target target(&gpu);
    const Mark& add = target.take(0, frame_of([&, &write = write](FrameWriter& writer) {
                                    append_atomic(writer, 0, AtomicOp::add, 1);
                                    std::memset(writer.append(write), 9, write.bytes);
                                  }));
    // Without work(), the add cannot end.
    for (const Mark& other = target.take(1, frame_of({128, 8, Kind::words}, 5));
         !other.reached();) {
    }
    EXPECT_EQ(target.heap()[128], 5);
    EXPECT_EQ(target.heap()[write.offset], waits ? 0 : 9);
    EXPECT_FALSE(add.reached());
    target.await(add);
    EXPECT_EQ(target.heap()[0], 1);
    EXPECT_EQ(target.heap()[write.offset], 9);
  }
}

TEST(Frames, ReachOnlyTheBytesOfAWindowThatIsStillOpen) {
  for (const int start : {-1, 9, 16, 0}) {
    std::uint64_t words[4] = {};
    const LocalBuffer memory = {reinterpret_cast<char*>(&words[1]), 16, LocalBuffer::Memory::host};
    Target target;
    const std::uint64_t offset = target.open(memory);
    target.execute(frame_of({offset + 8, 8, Kind::write}, 5));
    if (start == 0) {
      target.close(offset);
      target.open(memory);
    }
    expect_error(Status::invalid_value, "outside our window", [&] {
      target.execute(frame_of({offset + static_cast<std::uint64_t>(start), 8, Kind::write}, ~0ULL));
    });
    EXPECT_THAT(words, ::testing::ElementsAre(0, 0, 5, 0));
  }
}

TEST(GpuAtomics, HoldUpALaterAtomicOnAWindowInHostMemory) {
  SlowGpu gpu;
  Target target(&gpu);
  std::uint64_t word = 0;
  const std::uint64_t offset =
      target.open({reinterpret_cast<char*>(&word), sizeof word, LocalBuffer::Memory::host});
  const auto add_to = [&](std::uint64_t place) -> const Mark& {
    return target.take(
        0, frame_of([&](FrameWriter& writer) { append_atomic(writer, place, AtomicOp::add, 1); }));
  };
  const Mark& first = add_to(0);
  const Mark& second = add_to(offset);
  EXPECT_EQ(word, 0U);
  EXPECT_FALSE(first.reached());
  target.await(second);
  EXPECT_EQ(target.heap()[0], 1);
  EXPECT_EQ(word, 1U);
}

TEST(GpuAtomics, OfAFrameShareOneCopyIfTheirWordsAreEvenlySpaced) {
  constexpr int kWords = 100;
  SlowGpu gpu;
  Target target(&gpu);
  target.execute(frame_of([](FrameWriter& writer) {
    for (std::uint64_t i = kWords; i-- > 0;) append_atomic(writer, 8 * i, AtomicOp::add, i + 1);
  }));
  EXPECT_EQ(gpu.jobs(), 1 + kWords);
  for (std::size_t i = 0; i < kWords; ++i) EXPECT_EQ(target.heap()[8 * i], i + 1);
}

TEST(GpuAtomics, OfMixedWidthsAmongWritesGiveWhatHostMemoryDoes) {
  Random random(4);
  for (int round = 0; round < 100; ++round) {
    SlowGpu gpu;
    Target on_gpu(&gpu);
    Target on_host;
    const Mark* last = nullptr;
    for (int frames = 0; frames < 4; ++frames) {
      const Bytes frame = frame_of([&](FrameWriter& writer) {
        for (auto left = random() % 20 + 1; left > 0; --left) {
          const auto width = static_cast<std::uint8_t>(4 << random() % 2);
          const std::uint64_t offset = random() % 48 / width * width;
          const AtomicOp op =
              std::array{AtomicOp::add, AtomicOp::swap, AtomicOp::bit_xor}.at(random() % 3);
          if (random() % 5 != 0) {
            append_atomic(writer, offset, op, random() % 3, width);
          } else {
            std::memset(writer.append({offset, width, Kind::words}), round, width);
          }
        }
      });
      on_host.execute(frame);
      last = &on_gpu.take(0, frame);
      if (random() % 3 == 0) on_gpu.await(*last);
    }
    on_gpu.await(*last);
    ASSERT_EQ(first_difference(Image(on_host.heap(), on_host.heap() + 64), on_gpu.heap()), kSame)
        << "round " << round;
  }
}

TEST(WriteSet, GivesWhatTheWritesWouldInTheirOrder) {
  Random random(2);
  SlowGpu gpu;
  WriteSet writes;
  for (int round = 0; round < 300; ++round) {
    Target target(round % 2 == 0 ? &gpu : nullptr);
    Image expected(kFramedHeapBytes);
    for (auto left = random() % 60 + 1; left > 0; --left) {
      const Image data = noise(random, random() % 3 == 0 ? random() % 40 + 1 : 4);
      const std::size_t offset = random() % 240 * 4 + round % 3;
      writes.add(offset, data.data(), data.size());
      std::ranges::copy(data, &expected[offset]);
    }
    const std::size_t bound = writes.bound();
    const Bytes frame = frame_of([&](FrameWriter& writer) { writes.move_to(writer, false); });
    EXPECT_LE(frame.size(), sizeof(FrameHeader) + bound);
    target.execute(frame);
    ASSERT_EQ(first_difference(expected, target.heap()), kSame) << "round " << round;
  }
}

TEST(WriteSet, NeighboursCostTheGpuOneJobAndStridedWordsFew) {
  for (const auto& [stride, most_jobs] : {std::pair{1, 1}, {2, 17}}) {
    WriteSet writes;
    for (int i = 119; i >= 0; --i) writes.add(i * stride * sizeof i, &i, sizeof i);
    SlowGpu gpu;
    Target target(&gpu);
    target.execute(frame_of([&](FrameWriter& writer) { writes.move_to(writer, false); }));
    EXPECT_LE(gpu.jobs(), most_jobs);
    for (int i = 0; i < 120; ++i) EXPECT_EQ(target.heap()[i * stride * sizeof i], i);
  }
}

TEST(Batches, TakeAFramesScatteredRowsAsOneJob) {
  SlowGpu gpu;
  Target target(&gpu);
  const auto place = [](std::uint64_t row) { return row * 11 % 17 * 60; };
  target.execute(frame_of([&](FrameWriter& writer) {
    for (int row = 0; row < 17; ++row) {
      std::memset(writer.append({place(row), 50, Kind::write}), row + 1, 50);
    }
  }));
  EXPECT_EQ(gpu.jobs(), 1);
  for (int row = 0; row < 17; ++row) EXPECT_EQ(target.heap()[place(row) + 49], row + 1);
}

TEST(Batches, KeepOverlappingWritesAndReadsInTheirOrder) {
  Random random(5);
  for (int round = 0; round < 300; ++round) {
    SlowGpu gpu;
    Mover mover(&gpu);
    Image memory(round % 2 == 0 ? 256 : 4096);
    Image expected = memory;
    std::deque<std::pair<Image, Image>> buffers;  // and what each must hold in the end
    for (auto left = random() % 30 + 1; left > 0; --left) {
      const Image data = noise(random, random() % 2 == 0 ? 16 : random() % 40 + 1);
      auto& [buffer, result] = buffers.emplace_back(data, data);
      auto* const bytes = reinterpret_cast<std::byte*>(buffer.data());
      const std::size_t offset = random() % (memory.size() - data.size());
      if (random() % 6 == 0) {
        mover.read(bytes, {&memory[offset], false}, data.size());
        std::copy_n(&expected[offset], data.size(), result.begin());
      } else {
        mover.write({&memory[offset], false}, bytes, data.size());
        std::ranges::copy(data, &expected[offset]);
      }
    }
    const Mark done = mover.mark();
    for (int polls = 0; !done.reached(); ++polls) ASSERT_LT(polls, 1000);
    ASSERT_EQ(first_difference(expected, memory.data()), kSame) << "round " << round;
    for (const auto& [buffer, result] : buffers) ASSERT_EQ(buffer, result) << "round " << round;
  }
}

TEST(Requests, SurvivePackingAndShowALapOnlyOnceWhole) {
  Random random(3);
  for (int round = 0; round < 2000; ++round) {
    const Request sent = {Request::Kind(random() % 6),
                          static_cast<int>(random() % 32768),
                          random() >> 1,
                          static_cast<unsigned>(random() % (kPayloadBytes + 1)),
                          {random(), random()},
                          random() % 2 == 0,
                          AtomicOp(random() % 8),
                          random() % 2 == 0,
                          random() % 2 == 0,
                          static_cast<std::uint8_t>(random() % kChannelNumbers)};
    const std::uint64_t lap = round % 2;
    PackedRequest packed = PackedRequest::pack(sent, lap);
    const auto fields = [](const Request& r) {
      return std::tuple(r.kind, r.pe, r.offset, r.bytes, r.words.low, r.words.high, r.awaited, r.op,
                        r.local_on_host, r.is_batched, r.channel);
    };
    ASSERT_EQ(fields(packed.unpack()), fields(sent));
    ASSERT_TRUE(packed.is_of(lap));
    Vector& half = packed.halves[round / 2 % 2];
    (round / 4 % 2 == 0 ? half.low : half.high) ^= 1;
    ASSERT_FALSE(packed.is_of(0) || packed.is_of(1));
  }
}

}  // namespace
}  // namespace warpshmem::proxy
