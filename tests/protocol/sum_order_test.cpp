// The bits of floating-point results, against the order that docs/collectives.md promises.
#include <cmath>
#include <map>

#include "core/collectives/requests.h"
#include "tests/protocol/layouts.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {
namespace {

using Values = std::vector<Bfloat16>;

/// Within each node in rank order and in float, and then the nodes by twos, or at first by three.
Bfloat16 promised_sum(const Machine& machine, const std::vector<Values>& terms, std::size_t index,
                      float divisor = 1) {
  std::vector<float> sums;
  std::map<int, std::size_t> place_of_node;
  for (std::size_t rank = 0; rank < terms.size(); ++rank) {
    const auto [place, is_new] =
        place_of_node.try_emplace(machine.layout().nodes[machine.members()[rank]], sums.size());
    if (is_new) sums.push_back(-0.0F);
    sums[place->second] += terms[rank][index].widen();
  }
  for (float& sum : sums) sum = Bfloat16::narrow(sum / divisor).widen();
  while (sums.size() > 1) {
    std::vector<float> above;
    for (std::size_t first = 0, size = 2 + sums.size() % 2; first < sums.size();
         first += std::exchange(size, 2)) {
      const float sum = sums[first] + sums[first + 1];
      above.push_back(Bfloat16::narrow(size == 3 ? sum + sums[first + 2] : sum).widen());
    }
    sums = above;
  }
  return Bfloat16::narrow(sums.front());
}

class SumOrder : public ::testing::TestWithParam<Layout> {
 protected:
  [[nodiscard]] std::size_t members() const { return machine.members().size(); }

  std::vector<Values> draw(std::size_t count, const std::function<float()>& value) const {
    std::vector<Values> terms(members(), Values(count));
    for (Values& own : terms) std::ranges::generate(own, [&] { return Bfloat16::narrow(value()); });
    return terms;
  }
  std::vector<Values> draw_normal(std::size_t count) {
    return draw(count, [&] { return std::normal_distribution<float>(0, 100)(random); });
  }

  /// Gives each member's result. An odd `skew` takes the buffers out of the heap.
  std::vector<Values> reduce(const std::vector<Values>& terms, Player player, ReduceOp op,
                             CallKind kind = CallKind::reduce, std::size_t skew = 0) {
    const std::size_t count = terms.front().size() / (scatters(kind) ? members() : 1);
    const std::size_t bytes = 2 * terms.front().size();
    std::vector<Values> results(members(), Values(count));
    std::vector<Image> ordinary(members(), Image(skew + 2 * bytes));
    machine.run([&](const Pe& pe) {
      char* const from = (skew % 2 == 1 ? ordinary[pe.rank].data() : pe.data) + skew;
      if (pe.is_first_thread()) std::memcpy(from, terms[pe.rank].data(), bytes);
      pe.collective({kind, kTeam, from + bytes, from, {count, 2}, {op, ElementType::bf16}}, player);
      if (pe.is_first_thread()) std::memcpy(results[pe.rank].data(), from + bytes, 2 * count);
    });
    return results;
  }

  void expect_promised(const std::vector<Values>& terms, const Values& result,
                       std::size_t first = 0, float divisor = 1) const {
    for (std::size_t i = 0; i < result.size(); i += 1 + result.size() / 500) {
      ASSERT_EQ(result[i].bits, promised_sum(machine, terms, first + i, divisor).bits)
          << "element " << i;
    }
  }

  Machine machine{GetParam()};
  Random random{7};
};

TEST_P(SumOrder, DependsOnNeitherSizeNorScopeNorBuffers) {
  for (const std::size_t count : {29, 3000, 70001}) {
    const std::vector<Values> terms = draw_normal(count);
    for (const auto& [player, skew] : {std::pair{Player::program_block, 0},
                                       {Player::program_thread, 6},
                                       {Player::cpu, 1},
                                       {Player::blocks, 0}}) {
      SCOPED_TRACE(concat(count, " elements, player ", static_cast<int>(player)));
      for (const Values& result : reduce(terms, player, ReduceOp::sum, CallKind::reduce, skew)) {
        expect_promised(terms, result);
      }
    }
  }
}

TEST_P(SumOrder, IsThatOfAReduceScatterAndOfAReduceToTheRoot) {
  const std::vector<Values> terms = draw_normal(members() * 1500);
  const std::vector<Values> slices =
      reduce(terms, Player::blocks, ReduceOp::sum, CallKind::reduce_scatter);
  for (std::size_t rank = 0; rank < members(); ++rank)
    expect_promised(terms, slices[rank], rank * 1500);
  expect_promised(terms,
                  reduce(terms, Player::cpu, ReduceOp::sum, CallKind::reduce_to_root).front());
}

TEST_P(SumOrder, AnAverageIsDividedBeforeItIsRounded) {
  for (const std::size_t count : {40, 40000}) {
    const std::vector<Values> terms = draw_normal(count);
    expect_promised(terms, reduce(terms, Player::blocks, ReduceOp::average).back(), 0,
                    static_cast<float>(members()));
  }
}

TEST_P(SumOrder, NegativeZerosKeepTheirSign) {
  for (const std::size_t count : {8, 200000}) {
    const std::vector<Values> terms(members(), Values(count, Bfloat16::narrow(-0.0F)));
    const Values result = reduce(terms, Player::blocks, ReduceOp::sum).back();
    EXPECT_TRUE(std::ranges::all_of(result, [](Bfloat16 sum) { return sum.bits == 0x8000; }));
  }
}

TEST_P(SumOrder, MinAndMaxGiveNanIfAnyMemberHasOne) {
  std::vector<Values> terms = draw_normal(2 * members());
  for (std::size_t rank = 0; rank < members(); ++rank) terms[rank][rank] = Bfloat16::narrow(NAN);
  for (const ReduceOp op : {ReduceOp::least, ReduceOp::greatest}) {
    for (const Player player : {Player::program_block, Player::cpu}) {
      for (const Values& result : reduce(terms, player, op)) {
        for (std::size_t i = 0; i < result.size(); ++i)
          EXPECT_EQ(std::isnan(result[i].widen()), i < members());
      }
    }
  }
}

TEST_P(SumOrder, RmsNormFollowsTheSameSum) {
  constexpr float kEpsilon = 0.25F;
  for (const auto& [rows, length] :
       {std::pair<std::size_t, std::uint32_t>{1, 5}, {3, 1027}, {70, 2048}}) {
    const std::size_t count = rows * length;
    const std::vector<Values> terms = draw_normal(count);
    const Values residual = draw_normal(count).front();
    const Values weight = draw_normal(length).front();
    std::vector<Values> results(members(), Values(count));
    std::vector<Values> residuals(members(), residual);
    machine.run([&](const Pe& pe) {
      const Collective call = {CallKind::reduce,
                               kTeam,
                               results[pe.rank].data(),
                               terms[pe.rank].data(),
                               {count, 2},
                               {ReduceOp::sum, ElementType::bf16},
                               0,
                               length};
      const RmsNorm norm = {reinterpret_cast<char*>(residuals[pe.rank].data()),
                            reinterpret_cast<const char*>(weight.data()), kEpsilon};
      pe.run(work_for(pe.routes.state(), call, pe.limits, norm), Player::one_block);
    });
    for (std::size_t row = 0; row < count; row += std::size_t{length} * (1 + rows / 4)) {
      double squares = 0;
      for (std::size_t i = row; i < row + length; ++i) {
        const Bfloat16 added =
            Bfloat16::narrow(promised_sum(machine, terms, i).widen() + residual[i].widen());
        ASSERT_EQ(residuals.back()[i].bits, added.bits) << "element " << i;
        squares += std::pow(added.widen(), 2);
      }
      for (std::size_t i = row; i < row + length; ++i) {
        const double exact = residuals.back()[i].widen() / std::sqrt(squares / length + kEpsilon) *
                             weight[i - row].widen();
        ASSERT_NEAR(results.back()[i].widen(), exact, std::abs(exact) / 250) << "element " << i;
        ASSERT_EQ(results.front()[i].bits, results.back()[i].bits);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, SumOrder, ::testing::ValuesIn(every_layout()),
                         ::testing::PrintToStringParamName());

// Rounding after each term would give 256, and adding in pairs 258.
TEST(SumWithinANode, IsRoundedOnceOverAnyRoute) {
  for (const std::vector<int>& domains : {std::vector{0, 0, 0, 0}, {0, 1, 2, 3}, {0, 0, 2, 2}}) {
    Machine({"OneNode", equal_nodes(1, 4), {1}, {}, domains}).run([](const Pe& pe) {
      auto* const value = reinterpret_cast<Bfloat16*>(pe.data);
      *value = Bfloat16::narrow(pe.rank == 0 ? 256 : 1);
      pe.collective(
          {CallKind::reduce, kTeam, value, value, {1, 2}, {ReduceOp::sum, ElementType::bf16}});
      EXPECT_EQ(value->widen(), 260);
    });
  }
}

}  // namespace
}  // namespace warpshmem::testing
