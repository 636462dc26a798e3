// The collectives of warpshmem.h, which take any memory, and the type and operator as arguments.
#include <algorithm>

#include "tests/conformance/harness/collective_trial.h"
#include "tests/conformance/harness/message_trials.h"
#include "tests/conformance/harness/rms_norm_trial.h"

namespace conformance {
namespace {

SCOPED_SUITE(TypedCalls, (std::vector{Scope::host, Scope::stream}));
SCOPED_SUITE(NamedCalls, scopes_with(Op::broadcast));

warpshmem_type_t any_type() { return all_types()[random_below(all_types().size())]; }

/// Of any type, and with any operator that the type has.
CollectiveTrial::Spec any_call(Kind kind, size_t bytes, Buffers buffers) {
  const warpshmem_type_t type = any_type();
  std::vector<warpshmem_op_t> ops = all_ops();
  std::erase_if(ops, [&](warpshmem_op_t op) { return !has_reduction(type, op); });
  return {kind, type, count_for(kind, type, bytes), buffers, ops[random_below(ops.size())]};
}

/// Of a type that the executors have in every scope.
CollectiveTrial::Spec usual_call(Kind kind, size_t bytes, Buffers buffers) {
  const warpshmem_type_t type = is_reduction(kind) ? WARPSHMEM_FLOAT32 : WARPSHMEM_UINT8;
  return {kind, type, count_for(kind, type, bytes), buffers};
}

TEST_P(TypedCalls, TakeEachKindOfBufferAtTheSizesOfEachAlgorithm) {
  for (const size_t bytes : sizes_of_each_algorithm()) {
    Trials trials;
    for (const Kind kind : kAllKinds) {
      for (const Buffers buffers : kAllBuffers) {
        trials.add<CollectiveTrial>(usual_call(kind, bytes, buffers));
      }
    }
    EXPECT_TRUE(trials.check(scope()));
  }
}

TEST_P(TypedCalls, ReduceEveryTypeWithEveryOperatorThatItHas) {
  const std::vector<size_t> sizes = sizes_of_each_algorithm();
  Trials trials;
  size_t turn = 0;
  for (const warpshmem_type_t type : all_types()) {
    for (const warpshmem_op_t op : all_ops()) {
      if (!has_reduction(type, op)) continue;
      trials.add<CollectiveTrial>({Kind::allreduce, type, 37, Buffers::mixed, op});
      const Kind kind = kReducingKinds[turn % 3];
      const size_t bytes = sizes[turn++ % 11 == 0 ? sizes.size() - 1 : 1];
      trials.add<CollectiveTrial>(
          {kind, type, count_for(kind, type, bytes), kAllBuffers[turn % 4], op});
    }
  }
  EXPECT_TRUE(trials.check(scope()));
}

TEST_P(TypedCalls, MoveAnyBitsOfEveryTypeUnchanged) {
  Trials trials;
  for (const warpshmem_type_t type : all_types()) {
    for (const Kind kind : kAllKinds) {
      if (is_reduction(kind)) continue;
      const size_t count = count_for(kind, type, random_below(2) == 0 ? 1000 : 20'000);
      trials.add<CollectiveTrial>({kind, type, count, Buffers::mixed});
    }
  }
  EXPECT_TRUE(trials.check(scope()));
}

TEST_P(TypedCalls, TakeCountsOfZeroAndOneAndEveryRoot) {
  Trials trials;
  for (size_t root = 0; root < static_cast<size_t>(pes()); ++root) {
    for (const Kind kind : kAllKinds) {
      for (const size_t count : {0, 1}) {
        CollectiveTrial::Spec call = any_call(kind, 0, Buffers::mixed);
        call.count = count;
        call.root = root;
        trials.add<CollectiveTrial>(call);
      }
    }
  }
  EXPECT_TRUE(trials.check(scope()));
}

TEST_P(TypedCalls, WorkInPlaceInTheFirstSliceAndInTheCallersOwn) {
  for (const size_t bytes : sizes_of_each_algorithm()) {
    Trials trials;
    for (const Kind kind : kAllKinds) {
      const bool has_small_buffer = kind == Kind::reduce_scatter || kind == Kind::allgather ||
                                    kind == Kind::gather || kind == Kind::scatter;
      for (const Buffers buffers : {Buffers::symmetric, Buffers::ordinary}) {
        CollectiveTrial::Spec call = usual_call(kind, bytes, buffers);
        call.placement = Placement::same_address;
        trials.add<CollectiveTrial>(call);
        call.placement = Placement::own_slice;
        if (has_small_buffer) trials.add<CollectiveTrial>(call);
      }
    }
    EXPECT_TRUE(trials.check(scope()));
  }
}

TEST(TypedCallsOnAStream, TakeOrdinaryBuffersThatNeedSeveralPieces) {
  for (const Kind kind : kAllKinds) {
    Trials trials;
    CollectiveTrial::Spec call = usual_call(kind, size_of_several_pieces(), Buffers::ordinary);
    call.placement = random_below(2) == 0 ? Placement::same_address : Placement::own_slice;
    call.is_apart_on_odd_pes = true;
    trials.add<CollectiveTrial>(call);
    EXPECT_TRUE(trials.check(Scope::stream));
  }
}

void add_any_trial(Trials& trials) {
  const std::vector<size_t> sizes = sizes_of_each_algorithm();
  const size_t bytes = 1 + random_below(sizes[random_below(sizes.size())]);
  const Buffers buffers = kAllBuffers[random_below(4)];
  const size_t choice = random_below(std::size(kAllKinds) + 3);
  if (choice < std::size(kAllKinds)) {
    CollectiveTrial::Spec call = any_call(kAllKinds[choice], bytes, buffers);
    call.placement = static_cast<Placement>(random_below(3));
    call.is_apart_on_odd_pes = random_below(2) == 0;
    trials.add<CollectiveTrial>(call);
  } else if (choice == std::size(kAllKinds)) {
    trials.add<MessagesTrial>(
        {{{random_bits(), bytes}, {random_bits(), 5, any_type()}}, buffers, random_below(2) == 0});
  } else if (choice == std::size(kAllKinds) + 1) {
    trials.add<AlltoallvTrial>({1 + bytes / pes() / 64, 1 + random_below(8), any_type(),
                                static_cast<AlltoallvTrial::Counts>(random_below(2)),
                                random_below(2) == 0, buffers});
  } else {
    trials.add<RmsNormTrial>(
        {1 + bytes / 4000, 1 + random_below(1000), WARPSHMEM_BFLOAT16, buffers});
  }
}

TEST_P(TypedCalls, FollowEachOtherInAnyOrderOnSplitTeams) {
  for (const int stride : {1, 2, 3}) {
    // The first team leaves a PE out, and the others divide the PEs among them.
    const int start = stride == 1 ? std::min(1, pes() - 1) : me() % stride;
    const Team team = split(world(), start, stride, (pes() - 1 - start) / stride + 1);
    Trials trials(team);
    for (int i = 0; i < 24; ++i) add_any_trial(trials);
    EXPECT_TRUE(trials.check(scope())) << "with a stride of " << stride;
    nvshmem_team_destroy(team.handle);
  }
}

TEST_P(NamedCalls, TakeBuffersAtDifferentHeapOffsetsOnEachMember) {
  Trials trials;
  for (const size_t count : {3000, 40001}) {
    for (const Kind kind : kNamedKinds) {
      CollectiveTrial::Spec call = usual_call(kind, 0, Buffers::shifted);
      call.count = kind == Kind::allreduce || kind == Kind::broadcast ? count : count / pes();
      trials.add<CollectiveTrial>(call);
    }
  }
  EXPECT_TRUE(trials.check_by_names(scope()));
}

TEST_P(TypedCalls, TakeAnyMemoryUnderNvshmemsNamesToo) {
  const std::vector<size_t> sizes = sizes_of_each_algorithm();
  Trials trials;
  for (const Kind kind : kNamedKinds) {
    for (const size_t bytes : {sizes.front(), sizes.back()}) {
      for (const Buffers buffers : {Buffers::ordinary, Buffers::mixed}) {
        trials.add<CollectiveTrial>(usual_call(kind, bytes, buffers));
      }
    }
  }
  EXPECT_TRUE(trials.check_by_names(scope()));
}

}  // namespace
}  // namespace conformance
