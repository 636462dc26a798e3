// Sends, receives and uneven alltoalls on made-up machines.
#include <gmock/gmock.h>

#include "core/collectives/requests.h"
#include "tests/protocol/layouts.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

ListedMessage message(Image& bytes, int peer, bool is_sent) {
  return {bytes.data(), bytes.size(), static_cast<std::uint16_t>(peer), ElementType::u8, is_sent};
}

void run_group(const Pe& pe, const std::vector<ListedMessage>& list, Player player = Player::cpu) {
  for (const MessageWork& work :
       work_for_list(work_for(pe.routes.state(), {CallKind::send, kTeam}, pe.limits), list)) {
    pe.run(work, player);
  }
}

/// Its rows have three 2-byte elements.
struct UnevenAlltoall {
  static constexpr std::size_t kRowBytes = 6;

  struct Side {
    std::vector<std::int64_t> counts;
    std::vector<std::int64_t> offsets;
    Image bytes;

    [[nodiscard]] SliceTable table(bool is_packed) const {
      return {counts.data(), is_packed ? nullptr : offsets.data(), bytes.size() / kRowBytes};
    }
  };

  UnevenAlltoall(Random& random, std::size_t members, bool packs)
      : is_packed(packs), sent(members), received(members) {
    const auto append = [&](Side& side, std::size_t rows) {
      const std::size_t gap = is_packed ? 0 : random() % 3;
      side.offsets.push_back(static_cast<std::int64_t>(side.bytes.size() / kRowBytes + gap));
      side.counts.push_back(static_cast<std::int64_t>(rows));
      const Image more = noise(random, (gap + rows) * kRowBytes);
      side.bytes.insert(side.bytes.end(), more.begin(), more.end());
    };
    for (std::size_t pair = 0; pair < members * members; ++pair) {
      const std::size_t rows =
          random() % 3 == 0 ? 0 : random() % (random() % members == 0 ? 20000 : 50);
      append(sent[pair / members], rows);
      append(received[pair % members], rows);
    }
    for (std::size_t to = 0; to < members; ++to) {
      Image& image = expected.emplace_back(received[to].bytes);
      for (std::size_t from = 0; from < members; ++from) {
        std::copy_n(sent[from].bytes.data() + sent[from].offsets[to] * kRowBytes,
                    sent[from].counts[to] * kRowBytes,
                    image.data() + received[to].offsets[from] * kRowBytes);
      }
    }
  }

  void play(const Pe& pe, Player player) {
    const Collective call = {CallKind::alltoallv,
                             kTeam,
                             received[pe.rank].bytes.data(),
                             sent[pe.rank].bytes.data(),
                             {0, 2},
                             {{}, ElementType::u16},
                             0,
                             3};
    pe.run(work_for_slices(work_for(pe.routes.state(), call, pe.limits),
                           sent[pe.rank].table(is_packed), received[pe.rank].table(is_packed)),
           player);
  }

  bool is_packed;
  std::vector<Side> sent;
  std::vector<Side> received;
  std::vector<Image> expected;
};

class PairsOfMembers : public ::testing::TestWithParam<Layout> {
 protected:
  [[nodiscard]] std::size_t members() const { return machine.members().size(); }

  Machine machine{GetParam()};
  Random random{3};
};

TEST_P(PairsOfMembers, GroupsOfAnyLengthDeliverEachPairsMessagesInOrder) {
  for (const Player player : kLibraryPlayers) {
    const std::size_t count = player == Player::cpu ? 3 * MessageWork::kMostListed : 40;
    std::vector<Image> sent(count);
    std::vector<Image> received(count);
    std::vector<std::vector<ListedMessage>> lists(members());
    for (std::size_t i = 0; i < count; ++i) {
      sent[i] = noise(random, i % 7 == 0 ? 0 : random() % (i % 20 == 1 ? 200000 : 100));
      received[i].resize(sent[i].size());
      const auto from = static_cast<int>(i % 2 == 0 ? 0 : random() % members());
      const auto to = static_cast<int>(random() % members());
      lists[from].push_back(message(sent[i], to, true));
      lists[to].push_back(message(received[i], from, false));
    }
    machine.run([&](const Pe& pe) { run_group(pe, lists[pe.rank], player); });
    EXPECT_TRUE(received == sent) << "player " << static_cast<int>(player);
  }
}

TEST_P(PairsOfMembers, OneSidesGroupMatchesTheOthersSingleCalls) {
  const int last = static_cast<int>(members()) - 1;
  if (last == 0) GTEST_SKIP() << "it needs two members";
  Image there = noise(random, 300000);
  Image back = noise(random, 200000);
  Image got_there(there.size());
  Image got_back(back.size());
  machine.run([&](const Pe& pe) {
    if (pe.rank == 0) run_group(pe, {message(there, last, true), message(got_back, last, false)});
    if (pe.rank != last) return;
    run_group(pe, {message(back, 0, true)});
    run_group(pe, {message(got_there, 0, false)});
  });
  EXPECT_TRUE(got_there == there && got_back == back);
}

TEST_P(PairsOfMembers, AnUnevenAlltoallMatchesSerialCode) {
  for (const Player player : kLibraryPlayers) {
    UnevenAlltoall call(random, members(), player != Player::blocks);
    machine.run([&](const Pe& pe) { call.play(pe, player); });
    for (std::size_t rank = 0; rank < members(); ++rank) {
      EXPECT_TRUE(call.received[rank].bytes == call.expected[rank]) << "rank " << rank;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, PairsOfMembers, ::testing::ValuesIn(every_layout()),
                         ::testing::PrintToStringParamName());

TEST(SmallTeams, LetBothMembersSendAShortMessageBeforeEitherReceives) {
  Machine({"Split", {0, 1}}).run([](const Pe& pe) {
    Image out(100, static_cast<char>(pe.rank));
    Image in(100);
    run_group(pe, {message(out, 1 - pe.rank, true)});
    run_group(pe, {message(in, 1 - pe.rank, false)});
    EXPECT_EQ(in, Image(100, static_cast<char>(1 - pe.rank)));
  });
}

TEST(BadMessages, AReceiveOfAnotherLengthNamesBoth) {
  for (const std::size_t length : {0, 99, 500000}) {
    const auto report = Machine({"Split", {0, 1}}).run_to_error([&](const Pe& pe) {
      Image bytes(pe.rank == 0 ? length : 100);
      run_group(pe, {message(bytes, 1 - pe.rank, pe.rank == 0)});
    });
    EXPECT_THAT(report,
                Optional(HasSubstr(concat(
                    "disagree on the count: PE 0 sends a message of ", length,
                    " uint8 from the host or a stream, but PE 1 expects a message of 100 uint8"))));
  }
}

TEST(BadMessages, ASliceOutsideItsBufferEndsTheJob) {
  for (const auto& [count, offset] :
       {std::pair<std::int64_t, std::int64_t>{-1, 0}, {1, -1}, {1 << 20, 0}, {1, INT64_MAX}}) {
    Random random(1);
    UnevenAlltoall call(random, 2, false);
    call.sent[0].counts[1] = count;
    call.sent[0].offsets[1] = offset;
    EXPECT_EQ(
        Machine({"Flat", {0, 0}}).run_to_error([&](const Pe& pe) { call.play(pe, Player::cpu); }),
        concat("device error ", static_cast<int>(DeviceError::bad_slice), ", 1"));
  }
}

}  // namespace
}  // namespace warpshmem::testing
