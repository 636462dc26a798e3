// Broadcast, fcollect, alltoall, reduce and reducescatter.
#include <algorithm>
#include <cmath>

#include "tests/conformance/harness/collectives.h"

namespace conformance {
namespace {

SCOPED_SUITE(CollectiveCalls, scopes_with(Op::broadcast));
SCOPED_SUITE(CollectiveSync, scopes_with(Op::barrier));

// Algorithms change between 64 B and 32 KiB, by scope and team. typed_test.cpp has the larger
// sizes at which those of a stream change.
constexpr size_t kTiny = 24;
constexpr size_t kPastSmall = 2100;
constexpr size_t kPastMedium = 17000;

// Each PE's reference costs as much as the whole team's data, so a large job leaves out the sizes
// that would take it seconds. So does a single GPU thread.
bool affordable(Scope scope, size_t bytes) {
  return bytes * pes() * pes() <= (16 << 20) && bytes * pes() <= 2 * large_size(scope);
}

void skew_at_random(std::vector<Collective>& calls) {
  for (Collective& call : calls) {
    call.dst_skew = random_below(4);
    call.src_skew = random_below(4);
  }
}

void append(std::vector<Collective>& calls, const std::vector<Collective>& more) {
  calls.insert(calls.end(), more.begin(), more.end());
}

TEST_P(CollectiveCalls, EveryNameAgreesWithTheSerialReference) {
  std::vector<Collective> calls;
  for (const auto [op, element] : names(scope(), Op::broadcast, Op::prod_reducescatter)) {
    calls.push_back({.op = op, .element = element, .count = 19, .root = random_bits()});
  }
  skew_at_random(calls);
  EXPECT_TRUE(Collectives(scope(), world(), calls).check());
}

TEST_P(CollectiveCalls, EveryReductionAgreesAtABulkSizeToo) {
  if (pes() > 8) GTEST_SKIP() << "three PEs take part, however large the job";
  const Team team = split(world(), 0, 1, std::min(pes(), 3));
  std::vector<Collective> calls;
  for (const auto [op, element] : names(scope(), Op::and_reduce, Op::prod_reduce)) {
    calls.push_back({.op = op, .element = element, .count = kPastMedium / size_of(element) + 1});
  }
  EXPECT_TRUE(Collectives(scope(), team, calls).check());
  nvshmem_team_destroy(team.handle);
}

TEST_P(CollectiveCalls, TakeCountsOfZeroAndOne) {
  std::vector<Collective> calls;
  for (const size_t count : {0, 1, 0, 0, 1}) {
    for (Collective call : each_family(0)) {
      call.count = count;
      calls.push_back(call);
    }
  }
  EXPECT_TRUE(Collectives(scope(), world(), calls).check());
}

TEST_P(CollectiveCalls, BroadcastFromEveryRoot) {
  std::vector<Collective> calls;
  for (size_t root = 0; root < static_cast<size_t>(pes()); ++root) {
    calls.push_back({.op = Op::broadcast, .count = kTiny, .root = root});
    calls.push_back({.op = Op::broadcast, .count = kPastSmall, .root = root});
    if (pes() <= 8) calls.push_back({.op = Op::broadcast, .count = kPastMedium, .root = root});
  }
  EXPECT_TRUE(Collectives(scope(), world(), calls).check());
}

TEST_P(CollectiveCalls, BroadcastOnBothSidesOfEachLimitOfFetching) {
  const Team team = split(world(), 0, 1, std::min(pes(), 4));
  std::vector<Collective> calls;
  for (const size_t limit : {16 << 10, 32 << 10}) {
    for (const size_t bytes : {limit - 1, limit, limit + 1}) {
      calls.push_back({.op = Op::broadcast, .count = bytes, .root = random_below(pes())});
    }
  }
  EXPECT_TRUE(Collectives(scope(), team, calls).check());
  skew_at_random(calls);
  EXPECT_TRUE(Collectives(scope(), team, calls).check());
  nvshmem_team_destroy(team.handle);
}

TEST_P(CollectiveCalls, WorkOnBothSidesOfEachThreshold) {
  for (const size_t threshold : {64, 2048, 4096, 16384 / pes(), 16384}) {
    if (!affordable(scope(), threshold)) continue;
    std::vector<Collective> calls = each_family(threshold - 4);
    append(calls, each_family(threshold + 4));
    skew_at_random(calls);
    append(calls, each_family(threshold));
    EXPECT_TRUE(Collectives(scope(), world(), calls).check());
  }
}

TEST_P(CollectiveCalls, WorkForLargeBuffers) {
  for (const size_t skew : {0, 1}) {
    const size_t total = (pes() <= 8 ? large_size(scope()) : 256 << 10) / (1 + 3 * skew);
    std::vector<Collective> calls = each_family(total / pes() + 4 * skew);
    for (Collective& call : calls) {
      if (call.op == Op::broadcast || (call.op == Op::sum_reduce && pes() <= 4)) {
        call.count = total / size_of(call.element) + skew;
      }
      call.dst_skew = skew;
      call.src_skew = 2 * skew;
    }
    EXPECT_TRUE(Collectives(scope(), world(), calls).check());
  }
}

TEST_P(CollectiveCalls, TakeBuffersAlignedOnlyToTheirElements) {
  for (const size_t bytes : {kTiny, kPastSmall, kPastMedium}) {
    if (!affordable(scope(), 4 * bytes)) continue;
    std::vector<Collective> calls;
    for (const auto& [dst_skew, src_skew] : {std::pair{0, 1}, {3, 0}, {2, 2}, {1, 3}}) {
      for (Collective call : each_family(bytes)) {
        call.dst_skew = dst_skew;
        call.src_skew = src_skew;
        calls.push_back(call);
      }
    }
    EXPECT_TRUE(Collectives(scope(), world(), calls).check());
  }
}

TEST_P(CollectiveCalls, WorkInPlace) {
  for (const size_t bytes : {kTiny, kPastSmall, kPastMedium, large_size(scope()) / 16}) {
    if (!affordable(scope(), bytes)) continue;
    std::vector<Collective> calls;
    for (Collective call : each_family(bytes)) {
      call.dst_skew = random_below(2);
      call.placement = Placement::same_address;
      calls.push_back(call);
      call.placement = Placement::own_slice;
      if (call.op == Op::fcollect || call.op == Op::sum_reducescatter) calls.push_back(call);
    }
    EXPECT_TRUE(Collectives(scope(), world(), calls).check());
  }
}

TEST_P(CollectiveCalls, WorkOnTeamsOfOddSizes) {
  for (const int size : {1, 2, 3, 5, 7, 13, 33}) {
    if (size > pes()) break;
    const int stride = size == 1 ? 1 : (pes() - 1) / (size - 1);
    const Team team = split(world(), pes() - 1 - (size - 1) * stride, stride, size);
    std::vector<Collective> calls = each_family(kTiny);
    append(calls, each_family(kPastSmall));
    if (affordable(scope(), kPastMedium)) append(calls, each_family(kPastMedium));
    EXPECT_TRUE(Collectives(scope(), team, calls).check()) << "a team of " << size;
    nvshmem_team_destroy(team.handle);
  }
}

// Calls of all kinds in random order. One PE after another falls behind, so that the rest run
// ahead as far as the algorithms let them.
void check_with_a_slow_pe(Scope scope, Reuse reuse, int rounds) {
  std::vector<Collective> calls;
  for (int round = 0; round < (pes() <= 8 ? rounds : rounds / 4); ++round) {
    size_t bytes = round % 4 == 3 ? kPastSmall : 4 + random_below(64);
    if (round % 16 == 7 && affordable(scope, kPastMedium)) bytes = kPastMedium;
    const std::vector<Collective> families = each_family(bytes);
    calls.insert(calls.end(), 1 + random_below(3), families[random_below(families.size())]);
  }
  Collectives collectives(scope, world(), calls, reuse);
  collectives.prepare();
  Program program;
  for (const Call& call : collectives.program()) {
    if (call.op != Op::local_copy && random_below(6 * pes()) == static_cast<size_t>(me())) {
      program.push_back(pause(200));
    }
    program.push_back(call);
  }
  EXPECT_TRUE(collectives.verify(run(scope, program)));
}

TEST_P(CollectiveCalls, WorkBackToBackWithASlowPe) {
  check_with_a_slow_pe(scope(), Reuse::never, 60);
}

TEST_P(CollectiveCalls, AreDoneWithBothBuffersWhenTheyReturn) {
  check_with_a_slow_pe(scope(), Reuse::at_once, 30);
}

double unit_roundoff(Element element) {
  constexpr int kFractionBits[] = {10, 7, 23, 52};
  return std::ldexp(1, -kFractionBits[static_cast<int>(element)]);
}

/// Sums numbers whose sum must be rounded, once with each of a few PEs late.
void check_rounded_sum(Scope scope, Element element, size_t count) {
  const size_t size = size_of(element);
  Layout layout;
  const size_t src = layout.add("src", count * size);
  const size_t dst = layout.add("dst", count * size);
  Buffer buffer(layout);
  const Noise noise;
  const auto term = [&](int pe, size_t i) {
    return from_real(element, 1 + std::ldexp(static_cast<double>(noise.word(pe, i)), -64));
  };
  Bytes image(buffer.size());
  for (size_t i = 0; i < count; ++i) store(image, src + i * size, term(me(), i), element);

  Bytes first_sum(count * size);
  for (int late = 0; late < std::min(pes(), 3); ++late) {
    buffer.reset(image);
    run(scope, {pause(me() == late ? 200 : 0),
                {.op = Op::sum_reduce,
                 .element = element,
                 .team = NVSHMEM_TEAM_WORLD,
                 .dst = buffer.at(dst),
                 .src = buffer.at(src),
                 .count = count}});
    if (late == 0) nvshmem_getmem(first_sum.data(), buffer.at(dst), first_sum.size(), 0);
    Bytes expected = image;
    paste(expected, dst, first_sum);
    EXPECT_TRUE(buffer.holds(expected))
        << "against PE 0's first result, with PE " << late << " late";
    nvshmem_sync_all();
  }
  size_t inexact = 0;
  for (size_t i = 0; i < count; ++i) {
    double exact = 0;
    for (int pe = 0; pe < pes(); ++pe) exact += to_real(element, term(pe, i));
    const double error = std::abs(to_real(element, load(first_sum, i * size, element)) - exact);
    inexact += !(error <= exact * pes() * unit_roundoff(element));
  }
  EXPECT_EQ(inexact, 0U) << "sums differ by more than rounding";
}

TEST_P(CollectiveCalls, RoundAlikeOnAllPesAndInEveryRun) {
  for (const auto [op, element] : names(scope(), Op::sum_reduce, Op::sum_reduce)) {
    if (!is_real(element)) continue;
    SCOPED_TRACE(spelling(scope(), op, element));
    check_rounded_sum(scope(), element, 50);
    if (element == Element::float_) check_rounded_sum(scope(), element, kPastMedium / 4);
  }
}

// In each round another member comes late and puts to all, and all read right after `sync`.
void check_sync(Scope scope, const Team& team, Program sync) {
  constexpr size_t kRounds = 10;
  constexpr size_t kBytes = 96;
  Layout layout;
  const size_t messages = layout.add("the messages", kRounds * kBytes);
  const size_t inbox = layout.add("the inbox", kRounds * kBytes);
  const size_t log = layout.add("the inbox as read in each round", kRounds * kBytes);
  Buffer buffer(layout);
  const Noise noise;
  Bytes expected = buffer.reset(noise);
  sync.back().team = team.handle;

  Program program = {pause(0)};
  for (size_t round = 0; round < kRounds && team.rank() >= 0; ++round) {
    const int late = team.members[round * 7 % team.size()];
    const size_t slot = round * kBytes;
    if (late == me()) {
      program.push_back(pause(100));
      for (const int pe : team.members) {
        program.push_back({.op = Op::put_nbi,
                           .element = Element::mem,
                           .dst = buffer.at(inbox + slot),
                           .src = buffer.at(messages + slot),
                           .count = kBytes,
                           .pe = pe});
      }
    }
    program.insert(program.end(), sync.begin(), sync.end());
    program.push_back(local_copy(buffer.at(log + slot), buffer.at(inbox + slot), kBytes));
    for (const size_t copy : {inbox, log}) {
      paste(expected, copy + slot, noise.bytes(late, messages + slot, kBytes));
    }
  }
  for (const Call& call : run(scope, program)) {
    if (call.op == Op::barrier || call.op == Op::team_sync) {
      EXPECT_EQ(call.result, 0U);
    }
  }
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(CollectiveSync, BarrierAllCompletesPutsAndWaitsForEveryPe) {
  check_sync(scope(), world(), {{.op = Op::barrier_all}});
}

TEST_P(CollectiveSync, SyncAllWaitsForEveryPe) {
  check_sync(scope(), world(), {{.op = Op::quiet}, {.op = Op::sync_all}});
}

TEST_P(CollectiveSync, BarrierAndSyncInvolveOnlyTheirTeam) {
  const int start = pes() > 1 ? 1 : 0;
  const Team team = split(world(), start, 1, pes() - start);
  check_sync(scope(), team, {{.op = Op::barrier}});
  check_sync(scope(), team, {{.op = Op::quiet}, {.op = Op::team_sync}});
  nvshmem_team_destroy(team.handle);
}

}  // namespace
}  // namespace conformance
