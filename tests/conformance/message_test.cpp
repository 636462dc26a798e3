// Sends, receives, their groups, and the alltoall with uneven counts.
#include "tests/conformance/harness/message_trials.h"

namespace conformance {
namespace {

SCOPED_SUITE(Messages, (std::vector{Scope::host, Scope::stream}));

using Counts = AlltoallvTrial::Counts;

TEST_P(Messages, ArriveFromSingleSendsAtAnySizeAndInAnyMemory) {
  Trials trials;
  for (const Buffers buffers : kAllBuffers) {
    trials.add<MessagesTrial>(
        {{{1, 0}, {1, 1}, {2, 999, WARPSHMEM_COMPLEX128}, {1, 70'000}}, buffers, false});
  }
  trials.add<MessagesTrial>({{{1, size_of_several_pieces()}}, Buffers::ordinary, false});
  EXPECT_TRUE(trials.check(scope()));
}

// The messages exceed the scratch memory, so no send can end before its receive has begun.
TEST_P(Messages, OfAGroupMakeProgressTogether) {
  const size_t bytes = size_of_several_pieces() / 2;
  Trials trials;
  trials.add<MessagesTrial>(
      {{{1, bytes}, {static_cast<size_t>(pes()) - 1, bytes}}, Buffers::ordinary});
  EXPECT_TRUE(trials.check(scope()));
}

// One kernel takes 128 sends and receives, so this group needs several.
TEST_P(Messages, BetweenTwoMembersMatchInTheOrderOfALongGroup) {
  const std::vector<warpshmem_type_t> types = all_types();
  MessagesTrial::Spec group;
  for (size_t i = 0; i < 150; ++i) {
    const size_t count = i % 50 == 7 ? 9000 : random_below(4) * 10;
    group.messages.push_back({random_bits(), count, types[i % types.size()]});
  }
  Trials trials;
  trials.add<MessagesTrial>(group);
  EXPECT_TRUE(trials.check(scope()));
}

TEST_P(Messages, ReachTheSenderItself) {
  Trials trials;
  for (const Buffers buffers : kAllBuffers) {
    trials.add<MessagesTrial>({{{0, 3}, {0, 0}, {0, 50'000, WARPSHMEM_FLOAT16}}, buffers});
  }
  EXPECT_TRUE(trials.check(scope()));
}

TEST_P(Messages, InvolveOnlyTheirTwoMembers) {
  Buffer buffer(64, Memory::device);
  const Noise noise;
  Bytes expected = buffer.reset(noise);
  const OptionalStream stream = stream_of(scope());
  const int last = pes() - 1;
  if (me() == 0 && last != 0) {
    EXPECT_EQ(CALL_TYPED(stream, send, NVSHMEM_TEAM_WORLD, buffer.at(), 8, WARPSHMEM_INT64, last),
              0);
  } else if (me() == last && last != 0) {
    EXPECT_EQ(CALL_TYPED(stream, recv, NVSHMEM_TEAM_WORLD, buffer.at(), 8, WARPSHMEM_INT64, 0), 0);
    paste(expected, 0, noise.bytes(0, 0, 64));
  } else {
    EXPECT_EQ(CALL_TYPED(stream, send_recv, NVSHMEM_TEAM_WORLD, nullptr, 0, nullptr, 0), 0);
  }
  platform::finish_stream(platform::usual_stream());
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(Messages, OfAnAlltoallvFollowCountsOnTheHostOrOnTheBackend) {
  const size_t large_rows = 1 + sizes_of_each_algorithm().back() / pes() / 1000;
  Trials trials;
  for (const Counts counts : {Counts::on_host, Counts::on_backend}) {
    for (const bool has_offsets : {false, true}) {
      trials.add<AlltoallvTrial>({3, 1, WARPSHMEM_UINT8, counts, has_offsets});
      trials.add<AlltoallvTrial>(
          {40, 7, WARPSHMEM_FLOAT64, counts, has_offsets, Buffers::symmetric});
      trials.add<AlltoallvTrial>({large_rows, 500, WARPSHMEM_BFLOAT16, counts, has_offsets});
    }
  }
  EXPECT_TRUE(trials.check(scope()));
  EXPECT_TRUE(trials.check(scope())) << "with new counts on the backend";
}

}  // namespace
}  // namespace conformance
