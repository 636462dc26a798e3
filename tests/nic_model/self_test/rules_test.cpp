// Each rule fires on a program that breaks it.
#include <unistd.h>

#include "child.h"
#include "devx_rig.h"

namespace warpshmem::testing {
namespace {

struct WrongField {
  const char* rule;
  const char* words;
  unsigned opcode;
  unsigned offset;
  unsigned width;
  std::uint64_t value;
  int nic = 0;
};

/// Gives the NIC's thread time to end the process.
void linger() { sleep(10); }

void expect_misuse(const char* rule, const char* words, void (*misuse)(DevxRig&),
                   const char* settings = "") {
  expect_broken(
      rule, words,
      [=] {
        DevxRig rig;
        misuse(rig.loop_back());
        linger();
      },
      settings);
}

TEST(Rules, WrongCommandFields) {
  const WrongField cases[] = {
      {"command", "cq_umem_valid", 0x400, 0x2e0, 1, 0},
      {"command", "c_eqn", 0x400, 0x80 + 0xb8, 8, 0},
      {"command", "outside umem", 0x400, 0x280, 64, DevxRig::kBytes},
      {"command", "not marked invalid", 0x400, 0x280, 64, 0},
      {"command", "has no PD", 0x500, kQpc + 0x28, 24, 0},
      {"command", "sets bit 0x45", 0x500, 0x45, 1, 1},
      {"command", "shares memory", 0x500, kQpc + 0x500, 64, DevxRig::kRecordOffset + 8},
      {"command", "port 0", 0x502, kPath + 0x128, 8, 0},
      {"command", "udp_sport", 0x503, kPath + 0x110, 16, 7, 1},
      {"path", "LID", 0x503, kPath + 0x30, 16, 0},
      {"path", "MTU", 0x503, kQpc + 0x40, 3, 0},
      {"path", "MAC", 0x503, kPath + 0x130, 48, 0, 1},
      {"path", "cannot reach", 0x503, kPath + 0x48, 8, 6, 1},
      {"path", "is empty", 0x503, kPath + 0x48, 8, 4, 1},
      {"path", "down", 0, 0, 0, 0, 2},
      {"path", "GRH", 0, 0, 0, 0, 3},
      {"path", "PSN", 0x504, kQpc + 0x3c8, 24, 1},
      {"path", "read depth", 0x504, kQpc + 0x388, 3, 4},
      {"atomic", "does not allow", 0x502, kQpc + 0x492, 1, 0},
      {"atomic", "atomic_mode 1", 0x502, kQpc + 0x48c, 4, 1},
  };
  for (const WrongField& wrong : cases) {
    expect_broken(wrong.rule, wrong.words, [&] {
      DevxRig rig({.nic = wrong.nic, .tamper = [&](unsigned opcode, FirmwareCommand& command) {
                     if (opcode == wrong.opcode)
                       command.set(wrong.offset, wrong.width, wrong.value);
                   }});
      rig.loop_back().run(0x815, rig.remote(1) + Words(4) + rig.local(0, 4));
    });
  }
}

TEST(Rules, WrongWqeBytes) {
  struct Flip {
    const char* rule;
    const char* words;
    std::size_t byte;
    std::uint8_t bits;
  };
  const Flip cases[] = {
      {"wqe", "modifier", 0, 1},          {"wqe", "wrong index", 2, 1},
      {"wqe", "unknown opcode", 3, 0x40}, {"wqe", "another QP", 6, 1},
      {"wqe", "too few", 7, 7},           {"doorbell", "beyond the record", 7, 1},
      {"wqe", "reserved", 9, 1},          {"wqe", "flags", 11, 0x10},
      {"rkey", "outside", 17, 1},         {"atomic", "misaligned", 23, 4},
      {"rkey", "not a live", 24, 0x80},   {"wqe", "2 GiB", 51, 8},
      {"lkey", "not a live", 52, 0x80},   {"lkey", "outside", 57, 1},
  };
  for (const Flip& flip : cases) {
    expect_broken(flip.rule, flip.words, [&] {
      DevxRig rig;
      rig.loop_back().write(0x12, rig.remote(1) + Words(4) + rig.local(0));
      rig.memory[flip.byte] ^= flip.bits;
      rig.ring();
      linger();
    });
  }
}

TEST(Rules, KeysNeedThePdAndTheRight) {
  expect_misuse("rkey", "another PD", [](DevxRig& rig) {
    rig.region = ibv_reg_mr(ibv_alloc_pd(rig.context), rig.memory, DevxRig::kBytes, 0xf);
    rig.run(0x08, rig.remote(0) + Words{0x8000'0004, 0, 0, 0});
  });
  expect_misuse("rkey", "lacks the access", [](DevxRig& rig) {
    rig.region = ibv_reg_mr(rig.pd, rig.memory, DevxRig::kBytes, IBV_ACCESS_LOCAL_WRITE);
    rig.run(0x08, rig.remote(0) + rig.local(1));
  });
}

TEST(Rules, States) {
  expect_misuse("state", "RST2INIT", [](DevxRig& rig) { rig.loop_back(); });
  expect_broken("state", "before it is ready", [] {
    DevxRig rig;
    rig.connect(rig.qpn, 2).run(0, {});
  });
  expect_broken("state", "not ready to receive", [] {
    DevxRig rig;
    const DevxRig peer;
    rig.connect(peer.qpn).run(0x08, peer.remote(0) + rig.local(0));
  });
}

TEST(Rules, Doorbells) {
  expect_misuse("doorbell", "was rung for index 1", [](DevxRig& rig) {
    rig.write(0, {});
    rig.ring_only();
  });
  expect_misuse(
      "doorbell", "no doorbell followed",
      [](DevxRig& rig) {
        rig.write(0, {});
        rig.set_record();
      },
      "TIMEOUT_MS=100");
  expect_misuse("doorbell", "went back", [](DevxRig& rig) {
    rig.run(0, {});
    rig.next_index = 0;
    rig.ring();
  });
  expect_misuse("doorbell", "names no QP", [](DevxRig& rig) {
    ++rig.qpn;
    rig.ring();
  });
}

TEST(Rules, Overruns) {
  expect_misuse("ring-overrun", "17 WQEBBs", [](DevxRig& rig) {
    for (int i = 0; i < 17; ++i) rig.write(0, {});
    rig.ring();
  });
  expect_broken("cq-overrun", "entry 4", [] {
    DevxRig rig({.collapsed = false});
    rig.loop_back();
    for (int i = 0; i < 5; ++i) rig.write(0, {});
    rig.ring();
    linger();
  });
}

TEST(Rules, AWqeBelongsToTheNicUntilItsCqe) {
  expect_misuse("wqe-changed", "byte 40 of WQEBB 0", [](DevxRig& rig) {
    rig.word(1) = 1;
    rig.write(0x08, rig.remote(0) + rig.local(1), 0);
    rig.ring();
    for (int i = 0; i < 10'000 && __atomic_load_n(&rig.word(0), __ATOMIC_ACQUIRE) == 0; ++i)
      usleep(1000);
    rig.memory[40] ^= 1;
    rig.run(0, {});
  });
}

TEST(Rules, Teardown) {
  expect_misuse("destroy-order", "CQ", [](DevxRig& rig) { mlx5dv_devx_obj_destroy(rig.cq); });
  expect_misuse("destroy-order", "umem", [](DevxRig& rig) { mlx5dv_devx_umem_dereg(rig.umem); });
  const auto leak = [] { EXPECT_NE(ibv_alloc_pd(DevxRig().context), nullptr); };
  expect_broken("leak", "1 PD", leak);
  expect_clean("LEAKS=ignore", leak);
}

TEST(Rules, ABadSettingIsNamed) {
  expect_broken("setting", "NIC_MODEL_FAIL_CALL", [] { open_nic(0); }, "FAIL_CALL=typo");
}

}  // namespace
}  // namespace warpshmem::testing
