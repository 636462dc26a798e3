// What the model does for a correct program. The NICs are ib, roce, ib+down and ib-grh.
#include <dlfcn.h>
#include <endian.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <numeric>

#include "child.h"
#include "devx_rig.h"

namespace warpshmem::testing {
namespace {

ibv_wc_status complete(VerbsPair& pair, const VerbsRequest& request) {
  pair.post(request);
  return pair.poll().value().status;
}

void use_verbs(int nic) {
  VerbsPair pair(nic);
  auto* words = reinterpret_cast<std::uint64_t*>(pair.memory());
  constexpr std::uint32_t kMegabyte = 1 << 20;
  std::iota(words, words + kMegabyte / 8, 100);
  std::uint8_t* copy = pair.memory() + kMegabyte + 1;
  std::uint8_t* second_copy = copy + kMegabyte;
  EXPECT_EQ(complete(pair, {.local = words, .remote = copy, .bytes = kMegabyte}), 0);
  EXPECT_EQ(complete(pair, {IBV_WR_RDMA_READ, IBV_SEND_SIGNALED, second_copy, copy, kMegabyte}), 0);
  EXPECT_EQ(std::memcmp(words, second_copy, kMegabyte), 0);
  EXPECT_EQ(complete(pair, {}), 0);
  EXPECT_EQ(
      complete(pair, {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_SEND_SIGNALED, words, words + 1, 8, 5}), 0);
  EXPECT_EQ(words[0], 101);
  EXPECT_EQ(
      complete(pair, {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_SEND_SIGNALED, words, words + 1, 8, 106, 9}),
      0);
  EXPECT_EQ(words[0], 106);
  EXPECT_EQ(words[1], 9);
}

/// Every opcode that verbs cannot send, and a transfer of many packets.
void use_devx(DevxRig& rig) {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  rig.word(1) = 0x7777'7777'ffff'fff0;
  EXPECT_EQ(rig.run(0x815, rig.remote(1) + Words{0x11, 0, 0, 0} + rig.local(0, 4)), 0);
  EXPECT_EQ(rig.word(0), htobe32(0xffff'fff0));
  EXPECT_EQ(rig.word(1), 0x7777'7777'0000'0001);
  EXPECT_EQ(rig.run(0x915, rig.remote(1) + wide(0x1'0000'0003) + wide(kAll) + rig.local(0)), 0);
  EXPECT_EQ(rig.word(0), 0x7777'7777'0000'0001);
  EXPECT_EQ(rig.word(1), 0x7777'7776'0000'0002);
  EXPECT_EQ(rig.run(0x814, rig.remote(1) + Words{0xabcd, 2, 0xff00, 0xf} + rig.local(0, 4)), 0);
  EXPECT_EQ(rig.run(0x814, rig.remote(1) + Words{0, 3, ~0U, 0xf} + rig.local(0, 4)), 0);
  EXPECT_EQ(rig.word(1), 0x7777'7776'0000'ab02);
  EXPECT_EQ(rig.run(0x914, rig.remote(1) + wide(5) + wide(0) + wide(kAll) + wide(0) + rig.local(0)),
            0);
  EXPECT_EQ(rig.word(1), 5);
  EXPECT_EQ(rig.run(0x00, {}), 0);
  EXPECT_EQ(rig.run(0x23, rig.local(0)), 0);
  constexpr std::uint32_t kWords = 150'000;
  std::iota(&rig.word(0), &rig.word(kWords), 1);
  rig.write(0x10, rig.remote(0) + rig.local(kWords, 8 * kWords), 0);
  rig.write(0x08, rig.remote(2 * kWords) + rig.local(kWords, 8 * kWords), 0x48);
  rig.ring();
  EXPECT_EQ(rig.wait(), 0);
  EXPECT_EQ(std::memcmp(&rig.word(0), &rig.word(2 * kWords), 8 * kWords), 0);
}

template <class Function>
Function* fake_cuda(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(FAKE_CUDA, RTLD_NOW), name));
}

RigOptions on_fake_gpu(bool dmabuf) {
  RigOptions options{.cpu_view = new std::uint8_t[DevxRig::kBytes]()};
  options.nic_view = fake_cuda<std::uint64_t(void*, std::size_t)>("fake_cuda_map")(options.cpu_view,
                                                                                   DevxRig::kBytes);
  if (dmabuf) {
    fake_cuda<int(int*, std::uint64_t, std::size_t, int, unsigned long long)>(
        "cuMemGetHandleForAddressRange")(&options.dmabuf, options.nic_view, DevxRig::kBytes, 1, 0);
  }
  return options;
}

TEST(Verbs, MovesDataOnEachKindOfPort) {
  for (const int nic : {0, 1, 3}) expect_clean("HOSTILITY=50", [=] { use_verbs(nic); });
}

TEST(Verbs, InlineWritesSurviveTheWrapsOfRingAndIndex) {
  expect_clean("HOSTILITY=0", [] {
    VerbsPair pair;
    std::uint32_t source[50] = {};
    for (std::uint32_t lap = 0; lap < 1200; ++lap) {
      for (int i = 0; i < 16; ++i) {
        source[20] = lap;
        pair.post({.flags = IBV_SEND_INLINE | (i == 15 ? unsigned{IBV_SEND_SIGNALED} : 0U),
                   .local = source,
                   .remote = pair.memory(),
                   .bytes = i == 0 ? 100U : 200U,
                   .id = lap});
      }
      ASSERT_EQ(pair.poll().value().wr_id, lap);
      ASSERT_EQ(std::memcmp(source, pair.memory(), sizeof source), 0);
    }
  });
}

TEST(Verbs, ThePairReturnsTheWqeThatLibmlx5Wrote) {
  expect_clean("", [] {
    VerbsPair pair;
    const auto wqe = pair.post({.local = pair.memory(), .remote = pair.memory() + 64, .bytes = 5});
    ASSERT_EQ(wqe.size(), 48);
    EXPECT_EQ(wqe[3], 0x08);
    EXPECT_EQ(wqe[35], 5);
    EXPECT_EQ(pair.poll().value().qp_num, pair.qpn());
  });
}

TEST(Devx, ExecutesEachOpcodeOnInfinibandAndRoce) {
  for (const int nic : {0, 1})
    expect_clean("HOSTILITY=50", [=] { use_devx(DevxRig({.nic = nic}).loop_back()); });
}

TEST(Devx, TakesAMappableFileAsADmabuf) {
  expect_clean("", [] {
    RigOptions options{.nic_view = 0x7000, .dmabuf = memfd_create("buffer", 0)};
    ASSERT_EQ(ftruncate(options.dmabuf, DevxRig::kBytes), 0);
    options.cpu_view = static_cast<std::uint8_t*>(
        mmap(nullptr, DevxRig::kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, options.dmabuf, 0));
    use_devx(DevxRig(options).loop_back());
  });
}

TEST(Devx, RepliesInTheOrderThatTheCapabilityNames) {
  for (const std::string order : {"host", "big", "lying"}) {
    expect_clean("ATOMIC_REPLY=" + order, [&] {
      DevxRig rig;
      FirmwareCommand query;
      FirmwareCommand reply;
      query.set(0, 16, 0x100).set(0x30, 16, 3 << 1 | 1);
      ASSERT_EQ(mlx5dv_devx_general_cmd(rig.context, &query, 16, &reply, sizeof reply), 0);
      EXPECT_EQ(reply.get(0x80 + 0x40, 2), order != "big");
      rig.word(1) = 1;
      EXPECT_EQ(rig.loop_back().run(0x12, rig.remote(1) + wide(1) + wide(0) + rig.local(0)), 0);
      EXPECT_EQ(rig.word(0), order == "host" ? 1 : htobe64(1));
    });
  }
}

TEST(Devx, ReachesAnotherProcessUntilItEnds) {
  expect_clean("", [] {
    int to_peer[2];
    int from_peer[2];
    ASSERT_EQ(pipe(to_peer) | pipe(from_peer), 0);
    const bool is_peer = fork() == 0;
    alarm(20);
    const auto exchange = [&](Words words) {
      EXPECT_GT(write(is_peer ? from_peer[1] : to_peer[1], words.data(), 4 * words.size()), 0);
      EXPECT_GT(read(is_peer ? to_peer[0] : from_peer[0], words.data(), 4 * words.size()), 0);
      return words;
    };
    DevxRig rig;
    rig.word(0) = is_peer ? 42 : 0;
    const Words target = exchange(rig.connect(exchange({rig.qpn})[0]).remote(0));
    if (!is_peer) rig.run(0x10, target + rig.local(1));
    exchange({0});
    if (is_peer) _exit(0);
    EXPECT_EQ(rig.word(1), 42);
    wait(nullptr);
    EXPECT_EQ(rig.run(0x10, target + rig.local(1)), 0x15);
  });
}

TEST(Hostility, OnlyAFenceKeepsAWriteBehindARead) {
  expect_clean("HOSTILITY=50 DELAY_US=300", [] {
    DevxRig rig;
    rig.loop_back();
    int overtaken[2] = {};
    for (int round = 1; round <= 200; ++round) {
      rig.word(2) = round;
      rig.write(0x10, rig.remote(0) + rig.local(1), 0);
      rig.write(0x08, rig.remote(0) + rig.local(2), round % 2 == 1 ? 0x88 : 0x08);
      rig.ring();
      ASSERT_EQ(rig.wait(), 0);
      overtaken[round % 2] += rig.word(1) == rig.word(2);
    }
    EXPECT_GT(overtaken[0], 0);
    EXPECT_EQ(overtaken[1], 0);
  });
}

TEST(Hostility, AWritePassesAWriteButNoReadOrAtomicDoes) {
  expect_clean("HOSTILITY=50 DELAY_US=300", [] {
    DevxRig rig;
    rig.loop_back();
    int swapped = 0;
    for (std::uint64_t round = 1; round <= 100; ++round) {
      rig.word(1) = 2 * round;
      rig.word(2) = 2 * round + 1;
      rig.write(0x08, rig.remote(0) + rig.local(1), 0);
      rig.write(0x08, rig.remote(0) + rig.local(2), 0);
      const Words no_addend = round % 2 == 0 ? Words{} : wide(0) + wide(0);
      ASSERT_EQ(rig.run(round % 2 == 0 ? 0x10 : 0x12, rig.remote(0) + no_addend + rig.local(3)), 0);
      ASSERT_EQ(rig.word(3), rig.word(0));
      ASSERT_EQ(rig.word(0) / 2, round);
      swapped += rig.word(0) == rig.word(1);
    }
    EXPECT_GT(swapped, 0);
  });
}

TEST(Hostility, TheEndOfAWriteLandsBeforeItsStart) {
  expect_clean("HOSTILITY=100 DELAY_US=20000 BUS_US=0", [] {
    constexpr std::uint32_t kWords = 2 * 4096 / 8;
    DevxRig rig;
    rig.loop_back();
    const auto seen = [&](std::size_t index) { return std::atomic_ref(rig.word(index)).load(); };
    bool was_early = false;
    for (std::uint64_t round = 1; round <= 200 && !was_early; ++round) {
      std::fill_n(&rig.word(kWords), kWords, round);
      rig.write(0x08, rig.remote(0) + rig.local(kWords, 8 * kWords));
      rig.ring();
      while (seen(kWords - 1) != round) sched_yield();
      usleep(1000);  // any copy that was under way has ended
      was_early = seen(0) != round;
      ASSERT_EQ(rig.wait(), 0);
      ASSERT_EQ(std::memcmp(&rig.word(0), &rig.word(kWords), 8 * kWords), 0);
    }
    EXPECT_TRUE(was_early);
  });
}

TEST(Faults, AnErrorShowsWithoutASignalAndFlushesTheRest) {
  expect_clean("ERROR_AT=2:0x13", [] {
    VerbsPair pair;
    EXPECT_EQ(complete(pair, {}), IBV_WC_SUCCESS);
    EXPECT_EQ(complete(pair, {.flags = 0}), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(complete(pair, {}), IBV_WC_WR_FLUSH_ERR);
  });
}

TEST(Faults, AWriteIsDroppedAndThenTheNicGoesMute) {
  expect_clean("DROP_AT=1 MUTE_AT=2", [] {
    VerbsPair pair;
    pair.memory()[0] = 1;
    EXPECT_EQ(complete(pair, {.local = pair.memory(), .remote = pair.memory() + 1, .bytes = 1}), 0);
    EXPECT_EQ(pair.memory()[1], 0);
    pair.post({});
    EXPECT_FALSE(pair.poll(0.1));
  });
}

TEST(Faults, EachReportedCallCanFail) {
  const std::string report = ::testing::TempDir() + "nic-model-report-" + std::to_string(getpid());
  expect_clean("REPORT=" + report, [] { DevxRig({.nic = 1}).loop_back(); });
  std::string line;
  std::getline(std::ifstream(report), line);
  unlink(report.c_str());
  EXPECT_EQ(line, "calls=13 failed=0 wqes=0 doorbells=0 bytes=0 qps=1 leaks=0 pinned=8388608");
  const auto fails = [] { EXPECT_THROW(DevxRig({.nic = 1}).loop_back(), std::runtime_error); };
  for (int call = 1; call <= 13; ++call) expect_clean("FAIL_CALL=" + std::to_string(call), fails);
  for (const char* setting :
       {"FAIL_CALL=init2rtr", "FAIL_CALL=reg_mr:1", "DEVX=0", "UARS=0", "UAR_TYPES=nc"}) {
    expect_clean(setting, fails);
  }
}

TEST(Gpu, MemoryIsReachedByCopiesAlone) {
  for (const bool dmabuf : {false, true}) {
    expect_clean("", [=] { use_devx(DevxRig(on_fake_gpu(dmabuf)).loop_back()); });
    expect_clean(dmabuf ? "DMABUF=0" : "PEERMEM=0",
                 [=] { EXPECT_THROW(DevxRig{on_fake_gpu(dmabuf)}, std::runtime_error); });
  }
}

TEST(Gpu, MappingAUarFollowsTheSetting) {
  for (const auto& mode : {std::pair("pin", 0), std::pair("refuse", 800), std::pair("driver", 1)}) {
    expect_clean(std::string("GPU_DOORBELL=") + mode.first, [&] {
      const DevxRig rig;
      auto* host_register = fake_cuda<int(void*, std::size_t, unsigned)>("cuMemHostRegister_v2");
      EXPECT_EQ(host_register(rig.uar->reg_addr, 8, 7), mode.second);
      EXPECT_EQ(host_register(rig.memory, 8, 3), 0);
    });
  }
}

TEST(Preload, KeepsTheMeaningOfRtldNext) {
  Dl_info info = {};
  ASSERT_NE(dladdr(dlsym(RTLD_NEXT, "fstat64"), &info), 0);
  EXPECT_NE(std::strstr(info.dli_fname, "libnic_model"), nullptr) << info.dli_fname;
}

}  // namespace
}  // namespace warpshmem::testing
