// A PE on the CPU backend that runs the scenario named on its command line, and then prints "done".
#include <sys/mman.h>
#include <warpshmem.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <source_location>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: not as required\n", where.file_name(), where.line());
  nvshmem_global_exit(3);
}

int next() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
int previous() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

uint64_t* new_words(size_t count) { return static_cast<uint64_t*>(nvshmem_calloc(count, 8)); }

uint64_t stamp(int pe, size_t index) {
  return (uint64_t{1} + pe + (index << 8)) * 0x9e3779b97f4a7c15;
}

void in_threads(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t thread = 0; thread < count; ++thread) threads.emplace_back(work, thread);
}

void greeting() {
  uint64_t* const words = new_words(3);
  nvshmem_uint64_p(words, stamp(nvshmem_my_pe(), 0), next());
  nvshmem_uint64_atomic_set(words + 1, stamp(nvshmem_my_pe(), 1), next());
  nvshmem_barrier_all();
  require(words[0] == stamp(previous(), 0));
  require(nvshmem_uint64_atomic_fetch_inc(words + 1, next()) == stamp(nvshmem_my_pe(), 1));
}

/// Requests of one WQEBB and of three, from PE 0 to PE 1.
template <size_t kThreads, size_t kEach>
void stream() {
  uint64_t* const words = new_words(kThreads * kEach);
  in_threads(nvshmem_my_pe() == 0 ? kThreads : 0, [&](size_t thread) {
    for (size_t i = thread; i < kThreads * kEach; i += kThreads) {
      (i % 7 == 0 ? nvshmem_uint64_atomic_or : nvshmem_uint64_p)(words + i, stamp(0, i), 1);
    }
  });
  nvshmem_barrier_all();
  for (size_t i = 0; nvshmem_my_pe() == 1 && i < kThreads * kEach; ++i) {
    require(words[i] == stamp(0, i));
  }
}

/// Each thread has its own queue pair, and talks to its twin on the next PE in three ways.
void messages() {
  constexpr size_t kThreads = 4;
  constexpr size_t kWords = 64;
  struct Box {
    uint64_t flag, reply, out[kWords], in[kWords];
  };
  auto* const boxes = static_cast<Box*>(nvshmem_calloc(kThreads, sizeof(Box)));
  uint64_t* const count = new_words(1);
  constexpr uint64_t kRounds = 45;
  in_threads(kThreads, [&](size_t thread) {
    Box& box = boxes[thread];
    for (uint64_t round = 1; round <= kRounds; ++round) {
      std::ranges::fill(box.out, round);
      if (round % 3 == 0) {
        nvshmem_uint64_put_signal_nbi(box.in, box.out, kWords, &box.flag, 1, NVSHMEM_SIGNAL_ADD,
                                      next());
      } else {
        // A fence or a quiet covers what a thread that has since been joined has posted.
        std::jthread([&] { nvshmem_uint64_put_nbi(box.in, box.out, kWords, next()); }).join();
        round % 3 == 1 ? nvshmem_fence() : nvshmem_quiet();
        nvshmem_uint64_atomic_inc(&box.flag, next());
      }
      nvshmem_uint64_atomic_inc(count, 0);
      nvshmem_signal_wait_until(&box.flag, NVSHMEM_CMP_EQ, round);
      require(std::ranges::count(box.in, round) == kWords);
      nvshmemx_signal_op(&box.reply, round, NVSHMEM_SIGNAL_SET, previous());
      nvshmem_signal_wait_until(&box.reply, NVSHMEM_CMP_EQ, round);
    }
  });
  nvshmem_barrier_all();
  require(nvshmem_uint64_g(count, 0) == kThreads * kRounds * nvshmem_n_pes());
}

/// For a heap that grows by 2 MiB. The chunks end at other places in each source and destination.
void chunks() {
  constexpr size_t kChunk = 2 << 20;
  std::vector<void*> pieces(6);
  for (void*& piece : pieces) piece = nvshmem_malloc(kChunk);
  for (void* piece : pieces) nvshmem_free(piece);
  auto* const heap = static_cast<char*>(nvshmem_malloc(6 * kChunk));
  require(heap == pieces[0]);

  constexpr size_t kBytes = 2 * kChunk + 1001;
  const auto pattern = [](int pe, size_t round) {
    std::vector<char> bytes(kBytes);
    for (size_t i = 0; i < kBytes; ++i) bytes[i] = static_cast<char>(stamp(pe, i + round) >> 56);
    return bytes;
  };
  char* const near = heap + 12'345;
  char* const far = heap + 4 * kChunk - 2000;
  std::vector<char> outside(kBytes);
  size_t round = 0;
  for (char* const local : {near, outside.data()}) {
    const std::vector<char> mine = pattern(nvshmem_my_pe(), ++round);
    std::ranges::copy(mine, local);
    nvshmem_putmem(far, local, kBytes, next());
    std::fill_n(local, kBytes, 0);
    nvshmem_barrier_all();
    require(std::equal(far, far + kBytes, pattern(previous(), round).begin()));
    nvshmem_getmem(local, far, kBytes, next());
    require(std::ranges::equal(mine, std::span(local, kBytes)));
    nvshmem_barrier_all();
  }
}

/// More buffers than there are keys, of which the large ones would take thousands of bounce slots.
void registered() {
  constexpr size_t kLarge = (3 << 20) + 77;
  auto* const far = static_cast<char*>(nvshmem_malloc(kLarge));
  const auto there_and_back = [&](std::span<char> local, size_t seed) {
    for (size_t i = 0; i < local.size(); ++i)
      local[i] = static_cast<char>(stamp(0, i + seed) >> 56);
    const std::vector<char> sent(local.begin(), local.end());
    nvshmem_putmem(far, local.data(), local.size(), next());
    std::ranges::fill(local, 0);
    nvshmem_quiet();
    nvshmem_getmem_nbi(local.data(), far, local.size(), next());
    nvshmem_quiet();
    require(std::ranges::equal(local, sent));
  };
  std::vector<char> memory(kLarge + 3);
  for (size_t round = 0; round < 3; ++round) {
    require(nvshmemx_buffer_register(&memory[round], kLarge) == 0);
    there_and_back(std::span(memory).subspan(2 * round, kLarge - round), round);
    require(nvshmemx_buffer_unregister(&memory[round]) == 0);
  }
  for (size_t i = 0; i < 66; ++i) require(nvshmemx_buffer_register(&memory[300 * i], 300) == 0);
  for (const size_t i : {0, 62, 65}) there_and_back(std::span(memory).subspan(300 * i, 300), i);
  there_and_back(std::span(memory).subspan(150, 300), 0);
}

/// Most deferred puts are rung by a later one, and the last by the barrier.
void deferred() {
  constexpr size_t kPuts = 403;
  uint64_t* const words = new_words(2 * kPuts);
  for (size_t i = 0; i < kPuts; ++i) {
    words[kPuts + i] = stamp(nvshmem_my_pe(), i);
    warpshmem_qp_putmem_deferred(words + i, words + kPuts + i, 8, next(), 2);
  }
  nvshmem_barrier_all();
  for (size_t i = 0; i < kPuts; ++i) require(words[i] == stamp(previous(), i));
}

/// Threads share one channel. Each add must get out though the requests behind it are deferred.
void mixed_on_one_channel() {
  constexpr size_t kThreads = 4;
  uint64_t* const words = new_words(3 * kThreads);
  in_threads(kThreads, [&](size_t thread) {
    uint64_t* const own = words + 3 * thread;
    for (uint64_t round = 1; round <= 150; ++round) {
      warpshmem_qp_uint64_atomic_add(own, 1, next(), 2);
      warpshmem_qp_putmem_deferred(own + 1, own + 2, 8, next(), 2);
      nvshmem_uint64_wait_until(own, NVSHMEM_CMP_GE, round);
      if (round % 7 == thread) nvshmem_quiet();
    }
  });
  nvshmem_barrier_all();
}

/// PE 0 sends to the last PE, completes that in one of several ways, and has `raise` set the flag.
void vouch(bool may_fence, const std::function<void(uint64_t* flag, uint64_t round)>& raise,
           const std::function<void(uint64_t* flag, uint64_t round)>& relay = {}) {
  constexpr int kChannel = WARPSHMEM_FIRST_CHANNEL;
  constexpr int kEveryChannel = NVSHMEMX_QP_ALL;
  const int last = nvshmem_n_pes() - 1;
  uint64_t* const flag = new_words(4);
  uint64_t* const reply = flag + 1;
  uint64_t* const in = flag + 2;
  uint64_t* const out = flag + 3;
  for (uint64_t round = 1; round <= 45; ++round) {
    if (nvshmem_my_pe() == last) {
      nvshmem_uint64_wait_until(flag, NVSHMEM_CMP_EQ, round);
      require(__atomic_load_n(in, __ATOMIC_RELAXED) == round);
      nvshmem_uint64_p(reply, round, 0);
    } else if (nvshmem_my_pe() != 0) {
      relay(flag, round);
    } else {
      *out = round;
      const std::function<void()> sends[] = {
          [&] { nvshmemx_qp_uint64_put_nbi(in, out, 1, last, kChannel); },
          [&] { nvshmemx_qp_uint64_put(in, out, 1, last, kChannel); },
          [&] { warpshmem_qp_putmem_deferred(in, out, 8, last, kChannel); },
          [&] { warpshmem_qp_uint64_atomic_add(in, 1, last, kChannel); },
          [&] { nvshmem_uint64_atomic_fetch_inc(in, last); }};
      sends[round % 5]();
      if (round % 3 == 0) {
        nvshmemx_qp_quiet(last, round % 5 == 4 ? &kEveryChannel : &kChannel, 1);
      } else {
        may_fence&& round % 3 == 1 ? nvshmem_fence() : nvshmem_quiet();
      }
      raise(flag, round);
      nvshmem_uint64_wait_until(reply, NVSHMEM_CMP_EQ, round);
    }
  }
}

void flag_by_another_nic() {
  vouch(true, [](uint64_t* flag, uint64_t round) {
    nvshmemx_qp_uint64_p(flag, round, 1, WARPSHMEM_FIRST_CHANNEL + 1);
  });
}

/// For four PEs, two on each node. The last hears by P2P from its neighbour.
void flag_by_a_third_pe() {
  vouch(
      false, [](uint64_t* flag, uint64_t round) { nvshmem_uint64_p(flag, round, 2); },
      [](uint64_t* flag, uint64_t round) {
        if (nvshmem_my_pe() != 2) return;
        nvshmem_uint64_wait_until(flag, NVSHMEM_CMP_EQ, round);
        nvshmem_uint64_p(flag, round, 3);
      });
}

/// In turn each PE sets a signal of PE 0 in each way, while the others add to it.
void set_against_adds() {
  uint64_t* const signal = new_words(3);
  uint64_t* const done = signal + 1;
  uint64_t* const payload = signal + 2;
  uint64_t value = 0;
  for (int setter = 0; setter < nvshmem_n_pes(); ++setter) {
    while (nvshmem_my_pe() != setter &&
           nvshmem_uint64_test(done, NVSHMEM_CMP_GT, static_cast<uint64_t>(setter)) == 0) {
      nvshmemx_signal_op(signal, 1, NVSHMEM_SIGNAL_ADD, 0);
      nvshmem_quiet();
    }
    const std::function<void()> sets[] = {
        [&] { nvshmemx_signal_op(signal, value, NVSHMEM_SIGNAL_SET, 0); },
        [&] {
          nvshmem_uint64_put_signal(payload, &value, 1, signal, value, NVSHMEM_SIGNAL_SET, 0);
        },
        [&] {
          nvshmemx_qp_signal_op(signal, value, NVSHMEM_SIGNAL_SET, 0, WARPSHMEM_FIRST_CHANNEL + 1);
        },
        [&] { nvshmem_uint64_atomic_set(signal, value, 0); }};
    for (int round = 0; nvshmem_my_pe() == setter && round < 60; ++round) {
      value += uint64_t{1} << 32;
      sets[round % 4]();
      nvshmem_quiet();
      require(nvshmem_uint64_atomic_fetch(signal, 0) >> 32 == value >> 32);
    }
    for (int pe = 0; nvshmem_my_pe() == setter && pe < nvshmem_n_pes(); ++pe) {
      nvshmem_uint64_p(done, static_cast<uint64_t>(setter) + 1, pe);
    }
    nvshmem_barrier_all();
  }
}

/// Each add is read back at once: on a channel of the second NIC, or by P2P from a neighbour.
void get_after_fetch_add() {
  uint64_t* const word = new_words(1);
  for (uint64_t round = 0; round < 20; ++round) {
    require(nvshmem_uint64_atomic_fetch_add(word, 1, next()) == round);
    require(nvshmemx_qp_uint64_g(word, next(), WARPSHMEM_FIRST_CHANNEL + round % 2) == round + 1);
  }
}

/// A leader leaves a sync while its own flag is on its way.
void syncs() {
  for (int round = 0; round < 300; ++round) nvshmem_sync_all();
}

/// Of these 900 quiets, only those after a put have anything to flush.
void quiets() {
  uint64_t* const words = new_words(2);
  for (int round = 0; round < 300; ++round) {
    nvshmem_uint64_put_nbi(words, words + 1, 1, next());
    nvshmem_quiet();
    nvshmem_quiet();
    nvshmem_uint64_get_nbi(words + 1, words, 1, next());
    nvshmem_quiet();
  }
}

/// On each of three channels to every other PE, an add follows deferred puts with no fence.
void channels() {
  constexpr int kChannels = 3;
  constexpr size_t kPuts = 3;
  constexpr uint64_t kRounds = 12;
  struct Box {
    uint64_t count, in[kRounds][kPuts];
  };
  const int me = nvshmem_my_pe();
  auto* const boxes = static_cast<Box*>(nvshmem_calloc(kChannels * nvshmem_n_pes(), sizeof(Box)));
  uint64_t* const one = new_words(1);
  *one = 1;
  in_threads(kChannels, [&](size_t thread) {
    const int channel = WARPSHMEM_FIRST_CHANNEL + static_cast<int>(thread);
    Box& mine = boxes[me * kChannels + thread];
    for (uint64_t round = 0; round < kRounds; ++round) {
      for (uint64_t& word : mine.in[round]) {
        for (const int pe : {next(), previous()})
          warpshmem_qp_putmem_deferred(&word, one, 8, pe, channel);
      }
      for (const int pe : {next(), previous()})
        warpshmem_qp_uint64_atomic_add(&mine.count, 1, pe, channel);
      for (const int pe : {next(), previous()}) {
        Box& theirs = boxes[pe * kChannels + thread];
        nvshmem_uint64_wait_until(&theirs.count, NVSHMEM_CMP_GT, round);
        require(std::ranges::count(theirs.in[round], 1) == kPuts);
      }
    }
  });
}

/// For two NICs. PE 0 writes to all others by the first, makes one quiet, and tells them by the
/// second.
void all_peers() {
  uint64_t* const in = new_words(3);
  uint64_t* const flag = in + 1;
  uint64_t* const replies = in + 2;
  const int others = nvshmem_n_pes() - 1;
  for (uint64_t round = 1; round <= 30; ++round) {
    if (nvshmem_my_pe() != 0) {
      nvshmem_uint64_wait_until(flag, NVSHMEM_CMP_EQ, round);
      require(__atomic_load_n(in, __ATOMIC_RELAXED) == round);
      nvshmem_uint64_atomic_inc(replies, 0);
      continue;
    }
    for (int pe = 1; pe <= others; ++pe)
      nvshmemx_qp_uint64_p(in, round, pe, WARPSHMEM_FIRST_CHANNEL);
    nvshmem_quiet();
    for (int pe = 1; pe <= others; ++pe)
      nvshmemx_qp_uint64_p(flag, round, pe, WARPSHMEM_FIRST_CHANNEL + 1);
    nvshmem_uint64_wait_until(replies, NVSHMEM_CMP_EQ, others * round);
  }
}

/// Each request is complete before the next is posted.
void blocking() {
  uint64_t* const word = new_words(1);
  for (int round = 0; round < 500; ++round) nvshmem_uint64_atomic_fetch_inc(word, next());
}

/// A put across the border of two of its registrations. Only those two pages get memory.
void huge_buffer() {
  constexpr size_t kBytes = size_t{5} << 30;
  constexpr size_t kMoved = 4096;
  auto* const far = static_cast<char*>(nvshmem_malloc(kMoved));
  auto* const buffer = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  require(buffer != MAP_FAILED && nvshmemx_buffer_register(buffer, kBytes) == 0);
  char* const near =
      buffer - reinterpret_cast<uintptr_t>(buffer) % (2 << 20) + (size_t{4} << 30) - 100;
  std::fill_n(near, kMoved, 7);
  nvshmem_putmem(far, near, kMoved, next());
  nvshmem_barrier_all();
  require(std::count(far, far + kMoved, 7) == kMoved && nvshmemx_buffer_unregister(buffer) == 0);
}

void refused() {
  require(nvshmem_malloc(8 << 20) == nullptr);
  greeting();
}

/// No PE ever looks at a completion.
void ping_pong() {
  uint64_t* const flag = new_words(1);
  for (uint64_t round = 1; round <= 500; ++round) {
    nvshmemx_signal_op(flag, round, NVSHMEM_SIGNAL_SET, next());
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, round);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {{"greeting", greeting},
                                                       {"wraps", stream<1, 160'000>},
                                                       {"crowd", stream<6, 500>},
                                                       {"messages", messages},
                                                       {"chunks", chunks},
                                                       {"registered", registered},
                                                       {"refused", refused},
                                                       {"ping_pong", ping_pong},
                                                       {"deferred", deferred},
                                                       {"mixed", mixed_on_one_channel},
                                                       {"other_nic", flag_by_another_nic},
                                                       {"third_pe", flag_by_a_third_pe},
                                                       {"set_against_adds", set_against_adds},
                                                       {"get_after_fetch_add", get_after_fetch_add},
                                                       {"syncs", syncs},
                                                       {"channels", channels},
                                                       {"all_peers", all_peers},
                                                       {"blocking", blocking},
                                                       {"huge_buffer", huge_buffer},
                                                       {"quiets", quiets}};
  if (argc != 2) return 2;
  nvshmem_init();
  scenarios.at(argv[1])();
  nvshmem_finalize();
  std::puts("done");
}
