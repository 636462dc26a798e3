// Proxies in one process, over real libfabric, that serve the heaps of slow GPUs. Threads play the
// kernels, with the code that kernels run.
#include "transports/proxy/service.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <future>
#include <numeric>
#include <ranges>

#include "runtime/heap/heap_mappings.h"
#include "tests/protocol/noise.h"
#include "tests/proxy/slow_gpu.h"
#include "tests/unit/expect_error.h"
#include "transports/progress_thread.h"
#include "transports/proxy/device_choice.h"
#include "warpshmem/api/caller.h"
#include "warpshmem/transport/router.h"

namespace warpshmem::proxy {
namespace {

using namespace testing;
using ::testing::HasSubstr;

constexpr int kPes = 3;
constexpr std::size_t kHeapBytes = std::size_t{4} << 20;
constexpr std::size_t kHalf = kHeapBytes / 2;
constexpr unsigned kSecondsForEachTest = 120;

DeviceInfo loopback() { return find_device({.provider = "tcp", .interface = "lo"}, Machine()); }

HeapPageTable whole_heap() {
  static HeapPages pages(kHeapBytes);
  if (!pages.table().is_committed(0, 1)) pages.mark({0, kHeapBytes}, PageUse::first);
  return pages.table();
}

struct Pe {
  Pe(int pe, std::uint32_t depth, Seconds timeout, std::size_t workers)
      : service({{loopback()}, workers},
                {pe, kPes, {heap.data(), false}, whole_heap(), &gpu, depth, "", timeout}) {
    EXPECT_EQ(service.expose({0, kHeapBytes}), Bytes(1)) << "tcp has no key for a GPU";
    state.heap = heap.data();
    state.heap_span = kHeapBytes;
    state.proxy = service.kernel_queues();
  }

  void start() {
    thread.emplace("proxy", ProgressThread::Callbacks{
                                [] {}, [this] { return service.step(); },
                                [this](const Error& error) { failure.set_value(error.what()); }});
  }

  [[nodiscard]] Proxy to(int pe) const { return {state, pe, false}; }
  std::uint64_t* word(std::size_t index) {
    return reinterpret_cast<std::uint64_t*>(heap.data()) + index;
  }
  void await(std::size_t index, std::uint64_t value) {
    for (Backoff backoff; load_acquire(word(index), 8) < value;) backoff.pause();
  }
  std::string await_failure() { return failure.get_future().get(); }

  Image heap = Image(kHeapBytes);
  SlowGpu gpu;
  Service service;
  DeviceState state;
  std::promise<std::string> failure;
  std::optional<ProgressThread> thread;
};

/// The parameter is the depth of the rings.
class Proxies : public ::testing::TestWithParam<std::uint32_t> {
 protected:
  void SetUp() override { alarm(kSecondsForEachTest); }
  void TearDown() override {
    for (Pe& each : pes_) each.thread.reset();
    alarm(0);
  }

  void connect(int running = kPes, Seconds timeout = Seconds(60),
               std::array<std::size_t, kPes> workers = {}) {
    for (int pe = 0; pe < kPes; ++pe) pes_.emplace_back(pe, GetParam(), timeout, workers.at(pe));
    for (Pe& each : pes_) {
      for (int pe = 0; pe < kPes; ++pe) each.service.add_peer(pe, pes_[pe].service.connect_info());
    }
    for (int pe = 0; pe < running; ++pe) pes_[pe].start();
  }

  std::deque<Pe> pes_;
};
INSTANTIATE_TEST_SUITE_P(, Proxies, ::testing::Values(8, 1024),
                         ::testing::PrintToStringParamName());

TEST_P(Proxies, ASignalFollowsItsPutAndAGetBringsTheDataBack) {
  connect();
  Pe& origin = pes_[0];
  char* const there = origin.heap.data() + 13;
  Random random(1);
  for (std::uint64_t round = 1; round <= 22; ++round) {
    const Image data = noise(random, (std::size_t{1} << (round - 2) % 21) + random() % 7);
    char* const source = origin.heap.data() + kHalf;
    std::ranges::copy(data, source);
    origin.to(1).put(Thread{}, there, source, data.size(), Completion::blocking);
    std::memset(source, 0, data.size());
    origin.to(1).atomic(Signal{origin.word(0), round % 2 == 0 ? round : 1,
                               round % 2 == 0 ? NVSHMEM_SIGNAL_SET : NVSHMEM_SIGNAL_ADD}
                            .after_puts());
    pes_[1].await(0, round);
    ASSERT_EQ(first_difference(data, pes_[1].heap.data() + 13), kSame) << data.size();

    origin.to(1).get(Thread{}, source, there, data.size(), Completion::at_quiet);
    Proxy::drain_all(origin.state.proxy);
    ASSERT_EQ(first_difference(data, source), kSame) << data.size();
  }
}

TEST_P(Proxies, LongFramesKeepTheirOrderOverWorkersOfAnyNumber) {
  constexpr std::size_t kBytes = std::size_t{700} << 10;
  connect(kPes, Seconds(60), {3, 2, 0});
  Pe& origin = pes_[0];
  char* const there = origin.heap.data() + 64;
  char* const source = origin.heap.data() + kHalf;
  Random random(2);
  for (std::uint64_t round = 1; round <= 6; ++round) {
    const int pe = 1 + static_cast<int>(round % 3 == 0);
    const Image data = noise(random, 2 * kBytes);
    std::ranges::copy(data, source);
    origin.to(pe).put(Thread{}, there, source, kBytes, Completion::at_quiet);
    Proxy::fence(origin.state.proxy);
    origin.to(pe).put(Thread{}, there, source + kBytes, kBytes, Completion::at_quiet);
    origin.to(pe).atomic(Signal{origin.word(0), round, NVSHMEM_SIGNAL_SET}.after_puts());
    pes_[pe].await(0, round);
    const Image second(data.begin() + kBytes, data.end());
    ASSERT_EQ(first_difference(second, pes_[pe].heap.data() + 64), kSame);
    Proxy::drain_all(origin.state.proxy);
    origin.to(pe).get(Thread{}, source, there, kBytes, Completion::blocking);
    ASSERT_EQ(first_difference(second, source), kSame);
  }
}

TEST_P(Proxies, TwoPeersMaySendMoreLongFramesThanTheTargetHasBuffers) {
  constexpr std::size_t kBytes = std::size_t{300} << 10;
  connect(kPes, Seconds(60), {2, 4, 2});
  Random random(7);
  const std::array<Image, 2> data = {noise(random, 6 * kBytes), noise(random, 6 * kBytes)};
  std::vector<std::jthread> senders;
  for (const std::size_t side : {0, 1}) {
    senders.emplace_back([&, side] {
      Pe& origin = pes_[2 * side];
      char* const place = &origin.heap[side * kHalf];
      std::ranges::copy(data.at(side), place);
      for (std::size_t put = 0; put < 60; ++put) {
        char* const row = place + put % 6 * kBytes;
        origin.to(1).put(Thread{}, row, row, kBytes, Completion::at_quiet);
      }
      Proxy::drain_all(origin.state.proxy);
    });
  }
  senders.clear();
  for (const std::size_t side : {0, 1})
    EXPECT_EQ(first_difference(data.at(side), &pes_[1].heap[side * kHalf]), kSame);
}

TEST_P(Proxies, ARegionsPutsWaitForItsEndOrAnotherRequestOrAWhile) {
  connect(0);
  Pe& origin = pes_[0];
  pes_[1].start();
  const auto sent_after = [&](int steps) {
    for (int step = 0; step < steps; ++step) origin.service.step();
    return origin.service.traffic().staged;
  };
  const auto put = [&](Completion completion) {
    origin.to(1).put(Thread{}, origin.word(0), origin.word(8), 8, completion);
  };
  const auto complete = [&] {
    const std::future<void> drain = std::async([&] { Proxy::drain_all(origin.state.proxy); });
    while (drain.wait_for(Seconds(0)) != std::future_status::ready) origin.service.step();
    return sent_after(0);
  };
  for (int ending = 0; ending < 3; ++ending) {
    const std::uint64_t before = sent_after(0);
    for (int i = 0; i < 3; ++i) {
      put(Completion::batched);
      EXPECT_EQ(sent_after(10), before);
    }
    if (ending == 0) Proxy::end_batches(origin.state.proxy);
    if (ending == 1) put(Completion::at_quiet);
    EXPECT_EQ(sent_after(1) > before, ending != 2);
    EXPECT_EQ(complete() - before, ending == 1 ? 32 : 24);
  }
}

TEST_P(Proxies, CopyTheLibrarysOwnGpuBufferButRefuseThePrograms) {
  connect(0);
  Pe& origin = pes_[0];
  Random random(6);
  const Image data = noise(random, 100'000);
  Image local = data;
  LocalBuffer buffer = {local.data(), local.size(), LocalBuffer::Memory::program_gpu};
  expect_error(Status::not_supported, "cannot reach GPU memory",
               [&] { origin.service.register_buffer(buffer); });
  buffer.memory = LocalBuffer::Memory::library_gpu;
  origin.service.register_buffer(buffer);
  for (Pe& each : pes_) each.start();
  origin.to(1).put(Thread{}, origin.word(0), local.data(), local.size(), Completion::blocking);
  EXPECT_EQ(origin.gpu.jobs(), 1);
  std::ranges::fill(local, 0);
  origin.to(1).get(Thread{}, local.data(), origin.word(0), local.size(), Completion::blocking);
  EXPECT_EQ(origin.gpu.jobs(), 2);
  EXPECT_EQ(first_difference(data, local.data()), kSame);
}

TEST_P(Proxies, AFenceCoversTheStoresOfOtherThreads) {
  connect();
  Pe& origin = pes_[0];
  for (std::uint64_t round = 1; round <= 20; ++round) {
    std::thread([&] {
      for (int i = 1; i <= 40; ++i) origin.to(2).store(origin.word(2 * i), round, 8);
    }).join();
    Proxy::fence(origin.state.proxy);
    origin.to(2).store(origin.word(0), round, 8);
    pes_[2].await(0, round);
    for (int i = 1; i <= 40; ++i) ASSERT_EQ(load_relaxed(pes_[2].word(2 * i), 8), round) << i;
  }
}

TEST_P(Proxies, ContendedAtomicsEachSeeADifferentValue) {
  constexpr std::size_t kThreads = std::size_t{2} * kPes;
  constexpr std::size_t kAdds = 150;
  connect();
  std::vector<std::uint64_t> seen(kThreads * kAdds);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Pe& origin = pes_[thread % kPes];
      for (std::size_t i = 0; i < kAdds; ++i) {
        seen[thread * kAdds + i] =
            origin.to(1).atomic(fetching<std::uint64_t>(AtomicOp::add, origin.word(5), 1));
      }
    });
  }
  threads.clear();
  std::vector<std::uint64_t> expected(seen.size());
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, expected);
}

// PE 2 is remote. The others map PE 1's heap, and set the signal just when its proxy has copied it
// out for PE 2's add.
TEST_P(Proxies, AnAddDoesNotUndoTheSetOfAMappedPeerOrOfTheOwner) {
  using HostCaller = Caller<HostThread, Router>;
  using Set = std::function<void(const HostCaller&, std::uint64_t* signal)>;
  constexpr std::uint64_t kValue = 1000;
  const Set sets[] = {
      [](const HostCaller& caller, std::uint64_t* signal) {
        caller.signal({signal, kValue, NVSHMEM_SIGNAL_SET}, {1});
      },
      [](const HostCaller& caller, std::uint64_t* signal) {
        caller.signal({signal, kValue, NVSHMEM_SIGNAL_SET, true}, {.pe = 1, .channel = 2});
      },
      [](const HostCaller& caller, std::uint64_t* signal) {
        caller.put_signal(signal + 1, signal + 2, {1, 8}, {signal, kValue, NVSHMEM_SIGNAL_SET}, {1},
                          Completion::blocking);
      },
      [](const HostCaller& caller, std::uint64_t* signal) {
        caller.atomic(updating(AtomicOp::swap, signal, kValue), {1});
      }};
  connect(0);
  const auto is_done = [](const Pe& pe) {
    return std::ranges::all_of(std::views::iota(0U, kRings), [&](unsigned ring) {
      return *Ring(pe.state.proxy, ring).completed() == pe.state.proxy.counters[ring].next_ticket;
    });
  };
  for (const int setter : {0, 1}) {
    std::array<PeerRoute, kPes> routes = {};
    routes[1] = {static_cast<std::int64_t>(address_bits(pes_[1].word(0)) -
                                           address_bits(pes_[setter].word(0))),
                 TransportId::p2p, TransportId::proxy};
    DeviceState state = pes_[setter].state;
    state.n_pes = kPes;
    state.routes = routes.data();
    for (const Set& set : sets) {
      *pes_[1].word(0) = 0;
      std::atomic<bool> has_returned = false;
      std::jthread thread;  // since the owner's set waits for the proxy that this one steps
      pes_[1].gpu.after_each_job = [&] {
        if (thread.joinable()) return;
        const std::uint64_t* const tickets = &state.proxy.counters[kMappedRing].next_ticket;
        const std::uint64_t posted = load_relaxed(tickets, 8);
        thread = std::jthread([&] {
          set({{}, Router(state)}, pes_[setter].word(0));
          has_returned = true;
        });
        while (!has_returned && load_relaxed(tickets, 8) == posted) std::this_thread::yield();
      };
      pes_[2].to(1).atomic(Signal{pes_[2].word(0), 1, NVSHMEM_SIGNAL_ADD}.as_atomic());
      while (!has_returned || !std::ranges::all_of(pes_, is_done)) {
        for (Pe& each : pes_) each.service.step();
      }
      EXPECT_EQ(*pes_[1].word(0), kValue) << "variant " << &set - sets << " on PE " << setter;
    }
  }
}

TEST_P(Proxies, AtomicsOnTheOwnHeapLeaveRoomForPeers) {
  connect(1);
  Pe& busy = pes_[1];
  pes_[0].to(1).store(pes_[0].word(0), 1, 8);
  // Every step has a frame to itself. A ring with no room is the only pause.
  while (load_acquire(busy.word(0), 8) == 0) {
    const Ring ring(busy.state.proxy, kMappedRing);
    if (busy.state.proxy.counters[kMappedRing].next_ticket - *ring.completed() < GetParam()) {
      Proxy(busy.state, 1, true).atomic(updating<std::uint64_t>(AtomicOp::add, busy.word(1), 1));
    }
    busy.service.step();
  }
  EXPECT_EQ(*busy.word(0), 1U);
}

TEST_P(Proxies, AnUnknownSendersFramesChangeNothing) {
  connect(0);
  Bytes forged(256);
  FrameWriter writer(forged);
  std::memset(writer.append({8, 8, RecordHeader::Kind::words}), 0xff, 8);
  const FrameHeader header = {.token = Token::random(),
                              .sequence = std::uint32_t{0} - 5,
                              .kind = FrameHeader::Kind::requests};
  std::memcpy(forged.data(), &header, sizeof header);
  Operation operation;
  bool is_sent = false;
  operation.done = [&](std::size_t /*bytes*/, int error) { is_sent = error == 0; };
  Endpoint unknown(loopback(), 1);
  unknown.add_peer(0, pes_[1].service.endpoint().address());
  for (Pe& each : pes_) each.start();

  // More than the target has buffers, so that it must be reusing them.
  for (std::size_t i = 0; i < 100; ++i, is_sent = false) {
    const auto message = ByteView(forged).first(i % 2 == 0 ? writer.size() : i);
    while (!unknown.send(0, message, nullptr, operation)) unknown.poll();
    while (!is_sent) unknown.poll();
  }
  pes_[0].to(1).store(pes_[0].word(0), 7, 8);
  Proxy::drain_all(pes_[0].state.proxy);
  EXPECT_EQ(pes_[0].to(1).load(pes_[0].word(0), 8), 7U);
  EXPECT_EQ(pes_[0].to(1).load(pes_[0].word(1), 8), 0U);
}

TEST(Staging, AGpuThatCannotFlushANicsWritesGetsNone) {
  Image heap(kHeapBytes);
  SlowGpu gpu;
  const auto reason = [&](bool heap_on_host) {
    const Service::Setup setup = {
        0, 1, {heap.data(), heap_on_host}, whole_heap(), &gpu, 8, "", Seconds(60)};
    return std::string(Service({{loopback()}}, setup).staging_reason());
  };
  EXPECT_THAT(reason(false), HasSubstr("the provider cannot reach GPU memory"));
  gpu.can_flush = false;
  EXPECT_THAT(reason(false), HasSubstr("this GPU cannot show a NIC's writes"));
  EXPECT_EQ(reason(true), "");
}

/// Two proxies with heaps in host memory, which take their provider for a NIC's. The test steps
/// them.
class NicWrites : public ::testing::Test {
 protected:
  static constexpr std::size_t kPutBytes = std::size_t{64} << 10;

  void SetUp() override {
    alarm(kSecondsForEachTest);
    origin_.add_peer(1, target_.connect_info());
    target_.add_peer(0, origin_.connect_info());
    ASSERT_NE(origin_.expose({0, kHeapBytes}), Bytes(1));
    origin_.attach(1, {0, kHeapBytes}, target_.expose({0, kHeapBytes}));
    state_.heap = here_.data();
    state_.heap_span = kHeapBytes;
    state_.proxy = origin_.host_queues();
    std::ranges::fill(here_, 7);
  }
  void TearDown() override { alarm(0); }

  void put(std::size_t offset, std::size_t bytes = kPutBytes, int channel = NVSHMEMX_QP_ANY) {
    Proxy(state_, 1, false, channel)
        .put(Thread{}, &here_[offset], here_.data(), bytes, Completion::at_quiet);
  }
  void signal(std::size_t offset = kHeapBytes - 8, int channel = NVSHMEMX_QP_ANY) {
    auto* const word = reinterpret_cast<std::uint64_t*>(&here_[offset]);
    Proxy(state_, 1, false, channel).atomic(Signal{word, 1, NVSHMEM_SIGNAL_ADD}.after_puts());
  }
  [[nodiscard]] bool is_quiet() const {
    for (unsigned index = 0; index < kRings; ++index) {
      if (*Ring(state_.proxy, index).completed() != state_.proxy.counters[index].next_ticket)
        return false;
    }
    return true;
  }

  /// The target's provider works, as a NIC would, but its proxy reads no frame.
  void run_nic_until_landed(std::size_t offset) {
    auto& nic = const_cast<Endpoint&>(target_.endpoint());
    for (int more = 2000; more > 0; more -= there_[offset + kPutBytes - 1] == 7 ? 1 : 0) {
      origin_.step();
      nic.poll();
    }
  }
  void run_until_quiet() {
    while (!is_quiet()) {
      origin_.step();
      target_.step();
    }
  }

  Image here_ = Image(kHeapBytes);
  Image there_ = Image(kHeapBytes);
  Service origin_{{{loopback()}},
                  {0, 2, {here_.data(), true}, whole_heap(), nullptr, 8, "", Seconds(60), true}};
  Service target_{{{loopback()}},
                  {1, 2, {there_.data(), true}, whole_heap(), nullptr, 8, "", Seconds(60), true}};
  DeviceState state_;
};

// The target stands still, so no frame is acknowledged.
TEST(Gathering, HoldsBackAFewRowsButNotAFramesWorth) {
  constexpr std::size_t kRow = 7 << 10;
  alarm(kSecondsForEachTest);
  Pe origin(0, 1024, Seconds(60), 0);
  Pe target(1, 8, Seconds(60), 0);
  origin.service.add_peer(1, target.service.connect_info());
  const auto sent_after = [&](int rows) {
    const std::uint64_t before = origin.service.traffic().staged;
    for (int row = 0; row < rows; ++row) {
      origin.to(1).put(Thread{}, origin.word(0), origin.word(0), kRow, Completion::at_quiet);
    }
    for (int step = 0; step < 20; ++step) origin.service.step();
    return (origin.service.traffic().staged - before) / kRow;
  };
  for (int frame = 0; frame < 3; ++frame) EXPECT_EQ(sent_after(1), 1U);
  EXPECT_EQ(sent_after(5), 0U);
  EXPECT_EQ(sent_after(55), 60U);
  alarm(0);
}

TEST_F(NicWrites, APutIsNotCompleteUntilItsTargetHasFlushed) {
  put(0);
  run_nic_until_landed(0);
  EXPECT_FALSE(is_quiet());
  run_until_quiet();
  EXPECT_EQ(origin_.traffic().direct, kPutBytes);
}

TEST_F(NicWrites, AWarpsRowGoesDirectUnlessTheWarpWaitsForIt) {
  const auto put_by_warp = [&](Completion completion) {
    for (unsigned lane = 0; lane < 32; ++lane) {
      Proxy(state_, 1, false).put({lane, 32}, &here_[kHalf], here_.data(), 1024, completion);
    }
    run_until_quiet();
    return std::pair(origin_.traffic().direct, origin_.traffic().staged);
  };
  using Moved = std::pair<std::uint64_t, std::uint64_t>;
  EXPECT_EQ(put_by_warp(Completion::at_quiet), Moved(1024, 0));
  EXPECT_EQ(there_[kHalf + 1023], 7);
  EXPECT_EQ(put_by_warp(Completion::blocking), Moved(1024, 1024));
}

TEST_F(NicWrites, APutAfterAFenceWaitsForTheFlushOfTheOneBefore) {
  put(0);
  Proxy::fence(state_.proxy);
  put(kHalf);
  run_nic_until_landed(0);
  EXPECT_EQ(origin_.traffic().direct, kPutBytes);
  run_until_quiet();
  EXPECT_EQ(there_[kHalf + kPutBytes - 1], 7);
}

TEST_F(NicWrites, LaterPutsFlowWhileASignalWaitsUnlessAFenceHoldsThemBack) {
  put(0, 8192);  // which connects
  run_until_quiet();
  for (const std::size_t slot : {1, 2}) {
    put(slot * kPutBytes, 1024);
    signal();
  }
  Proxy::fence(state_.proxy);
  put(kHalf, 1024);
  for (int steps = 0; steps < 100; ++steps) origin_.step();
  EXPECT_EQ(origin_.traffic().direct, 8192U + 2 * 1024);
  while (!is_quiet()) {
    origin_.step();
    target_.step();
    const std::size_t signals = static_cast<unsigned char>(there_[kHeapBytes - 8]);
    ASSERT_EQ(there_[signals * kPutBytes + 1023], 7);
    ASSERT_TRUE(there_[kHalf] == 0 || signals == 2);
  }
  EXPECT_EQ(there_[kHeapBytes - 8], 2);
  EXPECT_EQ(origin_.traffic().staged, 0U);
}

// The target stands still, so no direct write can end.
TEST_F(NicWrites, ASignalWaitsOnlyForThePutsOfItsChannelAndThoseThatNameNone) {
  constexpr int kAny = NVSHMEMX_QP_ANY;
  put(0, 8192);  // which connects
  run_until_quiet();
  for (const auto& [of_put, of_signal, waits] :
       {std::tuple{5, 6, false}, {5, 5, true}, {kAny, 6, true}, {5, kAny, true}}) {
    const std::uint64_t before = origin_.traffic().atomics;
    put(0, 1024, of_put);
    signal(kHalf, of_signal);
    for (int steps = 0; steps < 100; ++steps) origin_.step();
    EXPECT_EQ(origin_.traffic().atomics - before, waits ? 0U : 1U) << of_put << " " << of_signal;
    run_until_quiet();
  }
  EXPECT_EQ(there_[kHalf], 4);
}

TEST_F(NicWrites, StagedPutsAndOtherChannelsPassAWaitingSignalButLaterSignalsDoNot) {
  put(0, 8192);  // which connects
  run_until_quiet();
  put(kPutBytes, 1024, 5);
  signal(kHalf, 5);
  signal(kHalf, 5);
  put(2 * kPutBytes, 512, 6);
  signal(kHalf + 8, 6);
  signal(kHalf + 16);
  signal(kHalf + 8, 6);
  for (int steps = 0; steps < 100; ++steps) origin_.step();
  EXPECT_EQ(origin_.traffic().staged, 512U);
  EXPECT_EQ(origin_.traffic().atomics, 1U);
  while (!is_quiet()) {
    origin_.step();
    target_.step();
    ASSERT_TRUE(there_[kHalf] == 0 || there_[kPutBytes + 1023] == 7);
    ASSERT_TRUE(there_[kHalf + 8] == 0 || there_[2 * kPutBytes + 511] == 7);
    ASSERT_TRUE(there_[kHalf + 16] == 0 || there_[kHalf] == 2);
  }
  EXPECT_EQ(origin_.traffic().atomics, 5U);
}

TEST(Registration, ALargeSegmentGoesInPartsThatAPutCanCross) {
  constexpr std::size_t kBytes = std::size_t{5} << 30;
  constexpr std::size_t kSeam = std::size_t{4} << 30;
  constexpr std::size_t kPutBytes = std::size_t{1} << 20;
  alarm(kSecondsForEachTest);
  HeapPages pages(kBytes);
  pages.mark({0, kBytes}, PageUse::first);
  auto* const heaps = static_cast<char*>(mmap(nullptr, 2 * kBytes, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(heaps, MAP_FAILED);
  const Undo unmap([&] { munmap(heaps, 2 * kBytes); });
  Service origin({{loopback()}}, {0, 2, {heaps, true}, pages.table(), nullptr, 8, "", Seconds(60)});
  Service target({{loopback()}},
                 {1, 2, {heaps + kBytes, true}, pages.table(), nullptr, 8, "", Seconds(60)});
  origin.add_peer(1, target.connect_info());
  target.add_peer(0, origin.connect_info());
  EXPECT_EQ(origin.expose({0, kBytes}).size(), 3 * (1 + sizeof(RemoteKey)));
  origin.attach(1, {0, kBytes}, target.expose({0, kBytes}));

  DeviceState state;
  state.heap = heaps;
  state.proxy = origin.host_queues();
  Random random(3);
  const Image data = noise(random, kPutBytes);
  char* const source = heaps + kSeam / 2 - kPutBytes / 4;
  std::ranges::copy(data, source);
  Proxy(state, 1, false)
      .put(Thread{}, heaps + kSeam - kPutBytes / 2, source, kPutBytes, Completion::at_quiet);
  while (*Ring(state.proxy, 1).completed() == kFirstTicket) {
    origin.step();
    target.step();
  }
  EXPECT_EQ(first_difference(data, heaps + kBytes + kSeam - kPutBytes / 2), kSame);
  EXPECT_EQ(origin.traffic().direct, kPutBytes);
  alarm(0);
}

TEST_P(Proxies, ASilentPeerBecomesAnError) {
  connect(2, Seconds(0.3));
  pes_[0].to(2).store(pes_[0].word(0), 1, 8);
  EXPECT_THAT(pes_[0].await_failure(), HasSubstr("PE 2 has not answered for 0.3 s"));
}

TEST_P(Proxies, AKernelsBadAddressIsNamedBeforeItIsSent) {
  connect();
  pes_[0].to(1).put(Thread{}, &pes_[0].heap.back(), pes_[0].word(0), 2, Completion::at_quiet);
  EXPECT_THAT(pes_[0].await_failure(), HasSubstr("names on PE 1 are outside the symmetric heap"));
}

}  // namespace
}  // namespace warpshmem::proxy
