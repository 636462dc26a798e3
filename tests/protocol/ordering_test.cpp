// Litmus tests: plain data handed from one PE to another. On one node TSan judges them, and between
// nodes the fake network does. With PROTOCOL_TEST_WITHOUT_RELEASE set, each must race.
#include <gtest/gtest.h>

#include <cstdlib>

#include "tests/protocol/machine.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {
namespace {

using Kind = Collective::Kind;

constexpr std::uint64_t kRounds = 20;
constexpr int kWriter = 0;
constexpr int kReader = 1;

/// Too large for any small collective.
constexpr std::size_t kPayloadBytes = 36 << 10;
constexpr Extent kPayload = {kPayloadBytes, 1};
static_assert(kPayloadBytes > 8 * one_shot_bytes(Scope::block));

struct Mailbox {
  char outgoing[kPayloadBytes];
  char incoming[kPayloadBytes];
  std::uint64_t flag;
  std::uint64_t acknowledged;
};

Mailbox& mailbox(const Pe& pe) { return *reinterpret_cast<Mailbox*>(pe.data); }

/// One thread writes what the whole group, or another PE, then reads.
void write_payload(const Pe& pe, std::uint64_t round) {
  if (pe.is_last_thread())
    std::memset(mailbox(pe).outgoing, static_cast<int>(round), kPayloadBytes);
}

void expect_payload(const char* bytes, std::uint64_t round, std::size_t length = kPayloadBytes) {
  EXPECT_EQ(first_difference(Image(length, static_cast<char>(round)), bytes), kSame)
      << "in round " << round;
}

void put_payload(const Pe& pe, Completion completion) {
  pe.as_group().put(mailbox(pe).incoming, mailbox(pe).outgoing, kPayload, {kReader}, completion);
}

void await(const Pe& pe, const std::uint64_t& word, std::uint64_t value) {
  pe.as_thread().wait(condition_on(true, WaitCondition::Goal::value, &word, NVSHMEM_CMP_EQ, value));
}

class Ordering : public ::testing::TestWithParam<Layout> {
 protected:
  using Round = std::function<void(const Pe&, std::uint64_t round)>;

  void each_round(const Round& play) {
    machine_.run([&](const Pe& pe) {
      for (std::uint64_t round = 1; round <= kRounds; ++round) play(pe, round);
    });
  }

  /// `publish` sends the payload and makes the reader's flag equal the round.
  void pass_messages(const Round& publish) {
    each_round([&](const Pe& pe, std::uint64_t round) {
      Mailbox& box = mailbox(pe);
      if (pe.id == kWriter) {
        write_payload(pe, round);
        publish(pe, round);
        await(pe, box.acknowledged, round);
        pe.group.sync();
      } else if (pe.id == kReader && pe.is_first_thread()) {
        await(pe, box.flag, round);
        expect_payload(box.incoming, round);
        pe.as_thread().store(&box.acknowledged, round, 8, {kWriter});
      }
    });
  }

 private:
  Machine machine_{GetParam(), std::getenv("PROTOCOL_TEST_WITHOUT_RELEASE") == nullptr
                                   ? Release::kept
                                   : Release::removed};
};

TEST_P(Ordering, FenceKeepsAFlagBehindAPut) {
  pass_messages([](const Pe& pe, std::uint64_t round) {
    put_payload(pe, Completion::at_quiet);
    if (!pe.is_first_thread()) return;
    pe.as_thread().fence();
    pe.as_thread().store(&mailbox(pe).flag, round, 8, {kReader});
  });
}

TEST_P(Ordering, QuietByAnyThreadCompletesTheGroupsPut) {
  pass_messages([](const Pe& pe, std::uint64_t round) {
    put_payload(pe, Completion::at_quiet);
    if (!pe.is_last_thread()) return;
    pe.as_thread().quiet();
    pe.as_thread().store(&mailbox(pe).flag, round, 8, {kReader});
  });
}

TEST_P(Ordering, SetSignalFollowsItsPut) {
  pass_messages([](const Pe& pe, std::uint64_t round) {
    Mailbox& box = mailbox(pe);
    pe.as_group().put_signal(box.incoming, box.outgoing, kPayload,
                             {&box.flag, round, NVSHMEM_SIGNAL_SET}, {kReader},
                             Completion::at_quiet);
  });
}

TEST_P(Ordering, AddSignalFollowsItsPut) {
  pass_messages([](const Pe& pe, std::uint64_t /*round*/) {
    Mailbox& box = mailbox(pe);
    pe.as_group().put_signal(box.incoming, box.outgoing, kPayload,
                             {&box.flag, 1, NVSHMEM_SIGNAL_ADD}, {kReader}, Completion::blocking);
    write_payload(pe, 0);  // a blocking put has freed its source
  });
}

TEST_P(Ordering, BarrierCompletesEarlierPuts) {
  each_round([](const Pe& pe, std::uint64_t round) {
    if (pe.id == kWriter) {
      write_payload(pe, round);
      put_payload(pe, Completion::at_quiet);
    }
    pe.collective({Kind::barrier, kTeam});
    if (pe.id == kReader) expect_payload(mailbox(pe).incoming, round);
    pe.collective({Kind::barrier, kTeam});
  });
}

TEST_P(Ordering, SyncShowsEarlierLocalStores) {
  each_round([](const Pe& pe, std::uint64_t round) {
    Mailbox& box = mailbox(pe);
    if (pe.id == kWriter) write_payload(pe, round);
    pe.collective({Kind::sync, kTeam});
    if (pe.id == kReader) {
      pe.as_group().get(box.incoming, box.outgoing, kPayload, {kWriter}, Completion::blocking);
      expect_payload(box.incoming, round);
    }
    pe.collective({Kind::sync, kTeam});
  });
}

// A PE can leave one sync and send for the next while its flag for the first is on its way.
TEST_P(Ordering, ASyncsFlagMayLandAfterTheNextOnes) {
  each_round([](const Pe& pe, std::uint64_t /*round*/) {
    for (int sync = 0; sync < 10; ++sync) pe.collective({Kind::sync, kTeam});
  });
}

TEST_P(Ordering, BulkBroadcastHandsOverBothBuffers) {
  each_round([](const Pe& pe, std::uint64_t round) {
    Mailbox& box = mailbox(pe);
    if (pe.rank == 0) write_payload(pe, round);
    pe.collective({Kind::broadcast, kTeam, box.incoming, box.outgoing, kPayload});
    expect_payload(box.incoming, round);
  });
}

TEST_P(Ordering, FetchedBroadcastHandsOverBothBuffers) {
  each_round([](const Pe& pe, std::uint64_t round) {
    constexpr std::size_t kBytes = 8 * one_shot_bytes(Scope::block);
    Mailbox& box = mailbox(pe);
    if (pe.rank == 0) write_payload(pe, round);
    pe.collective({Kind::broadcast, kTeam, box.incoming, box.outgoing, {kBytes, 1}});
    expect_payload(box.incoming, round, kBytes);
  });
}

TEST_P(Ordering, BulkReduceHandsOverBothBuffers) {
  each_round([](const Pe& pe, std::uint64_t round) {
    Mailbox& box = mailbox(pe);
    write_payload(pe, round);
    pe.collective({Kind::reduce, kTeam, box.incoming, box.outgoing, kPayload, {ReduceOp::bit_and}});
    expect_payload(box.incoming, round);
  });
}

INSTANTIATE_TEST_SUITE_P(
    On, Ordering,
    ::testing::Values(Layout{"OneNode", {0, 0}, {3, 2}}, Layout{"CrowdedNode", equal_nodes(1, 17)},
                      Layout{"TwoNodes", {0, 1}, {3, 2}},
                      Layout{"ThreeNodes", {0, 1, 0, 1, 2}, {2, 1}, {2, 3, 0, 1, 4}}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace warpshmem::testing
