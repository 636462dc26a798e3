// The bits of floating-point results, which depend only on the team and on who shares a node.
#include "tests/conformance/harness/collective_trial.h"

namespace conformance {
namespace {

SCOPED_SUITE(RealReductions, scopes_with(Op::sum_reduce));

constexpr warpshmem_type_t kNamedReals[] = {WARPSHMEM_FLOAT16, WARPSHMEM_BFLOAT16,
                                            WARPSHMEM_FLOAT32, WARPSHMEM_FLOAT64};

bool has_code(Scope scope, Op op, warpshmem_type_t type) {
  return !on_device(scope) || in_device_matrix(scope, op, element_of(type));
}

std::vector<size_t> sizes_in(Scope scope) {
  if (!on_device(scope)) return sizes_of_each_algorithm();
  return {40, 1500, scope == Scope::thread ? size_t{5000} : 70'000};
}

TEST_P(RealReductions, SumsHaveThePromisedBitsAtEverySize) {
  Trials trials;
  for (const warpshmem_type_t type : kNamedReals) {
    for (const auto& [kind, op] : {std::pair{Kind::allreduce, Op::sum_reduce},
                                   {Kind::reduce_scatter, Op::sum_reducescatter}}) {
      if (!has_code(scope(), op, type)) continue;
      for (const size_t bytes : sizes_in(scope())) {
        const Buffers buffers = kAllBuffers[random_below(on_device(scope()) ? 2 : 3)];
        trials.add<CollectiveTrial>({kind, type, count_for(kind, type, bytes), buffers});
      }
    }
  }
  EXPECT_TRUE(trials.check_by_names(scope()));
}

// For 256 + 1 + 1 + 1, rounding after each term would give 256, and adding in pairs 258.
TEST_P(RealReductions, ANodesSumIsRoundedOnce) {
  const Team team = split(world(), 0, 1, std::min(pes(), 4));
  Trials trials(team);
  for (const size_t count : {1, 3000}) {
    trials.add<CollectiveTrial>({.kind = Kind::allreduce,
                                 .type = WARPSHMEM_BFLOAT16,
                                 .count = count,
                                 .values = Values::one_large});
  }
  EXPECT_TRUE(trials.check_by_names(scope()));
  nvshmem_team_destroy(team.handle);
}

TEST(TheReference, RoundsANodesSumOnceAndThenAddsNodesByTwos) {
  const auto sum_on = [](const std::vector<int>& nodes) {
    const TypeInfo& type = info_of(WARPSHMEM_BFLOAT16);
    const Terms terms = {WARPSHMEM_BFLOAT16, WARPSHMEM_SUM, Values::one_large, 0, nodes};
    return decode(type, load_scalar(type, terms.reduced(1).data(), 0));
  };
  EXPECT_EQ(sum_on({0, 0, 0, 0}), 260);
  EXPECT_EQ(sum_on({0, 1, 2, 3}), 258);
  EXPECT_EQ(sum_on({0, 1, 2}), 258);
  EXPECT_EQ(sum_on({0, 0, 1}), 256);
}

TEST_P(RealReductions, MinAndMaxGiveNanIfAnyMemberHasOne) {
  Trials trials;
  for (const warpshmem_type_t type : kNamedReals) {
    for (const auto& [how, op] :
         {std::pair{WARPSHMEM_MIN, Op::min_reduce}, {WARPSHMEM_MAX, Op::max_reduce}}) {
      if (!has_code(scope(), op, type)) continue;
      for (const size_t count : {static_cast<size_t>(pes()) + 1, size_t{5000}}) {
        trials.add<CollectiveTrial>(
            {Kind::allreduce, type, count, Buffers::symmetric, how, Values::with_nans});
      }
    }
  }
  EXPECT_TRUE(trials.check_by_names(scope()));
}

TEST(Float8, MinAndMaxGiveNanIfAnyMemberHasOne) {
  Trials trials;
  for (const warpshmem_type_t type : {WARPSHMEM_FLOAT8_E4M3, WARPSHMEM_FLOAT8_E5M2}) {
    for (const warpshmem_op_t op : {WARPSHMEM_MIN, WARPSHMEM_MAX}) {
      for (const Kind kind : kReducingKinds) {
        trials.add<CollectiveTrial>({kind, type, 100, Buffers::mixed, op, Values::with_nans});
      }
    }
  }
  EXPECT_TRUE(trials.check(Scope::stream));
}

}  // namespace
}  // namespace conformance
