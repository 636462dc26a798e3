// Atomics and signal updates: alone against a serial model, and with all PEs on one word.
#include <numeric>

#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

SCOPED_SUITE(Atomics, scopes_with(Op::atomic_add));
SCOPED_SUITE(Signals, scopes_with(Op::signal_op));
SCOPED_SUITE(PutWithSignal, scopes_with(Op::put_signal));

bool fetches(Op op) { return op >= Op::atomic_fetch_inc; }

uint64_t updated(const Call& call, uint64_t old) {
  const auto with = [&](Operator how) { return combine(call.element, how, old, call.value); };
  switch (call.op) {
    case Op::atomic_inc:
    case Op::atomic_fetch_inc:
      return combine(call.element, Operator::sum, old, 1);
    case Op::atomic_add:
    case Op::atomic_fetch_add:
      return with(Operator::sum);
    case Op::atomic_and:
    case Op::atomic_fetch_and:
      return with(Operator::bit_and);
    case Op::atomic_or:
    case Op::atomic_fetch_or:
      return with(Operator::bit_or);
    case Op::atomic_xor:
    case Op::atomic_fetch_xor:
      return with(Operator::bit_xor);
    case Op::atomic_compare_swap:
      return old == call.condition ? call.value : old;
    case Op::atomic_fetch:
      return old;
    default:
      return call.value;
  }
}

// On a GPU, the lanes of two warps. On the CPU backend calls are so quick that PEs overlap only
// if there are many.
size_t contenders(Scope scope) { return on_device(scope) ? 64 : 1; }
size_t calls_per_pe() { return platform::backend() == std::string("cpu") ? 2048 : 128; }

/// Runs `program` from many callers, and returns the sum of `score(result)` over all PEs' calls.
template <class Score>
uint64_t contend(Scope scope, const Program& program, Score score) {
  const Shape shape{on_device(scope) ? 32U : 0U};
  uint64_t sum = 0;
  for (const Program& done : run_together(scope, deal(program, contenders(scope)), shape)) {
    for (const Call& call : done) sum += score(call.result);
  }
  const std::vector<uint64_t> sums = gather({sum});
  return std::reduce(sums.begin(), sums.end());
}

TEST_P(Atomics, EveryNameUpdatesOneElementAndReturnsTheOldValue) {
  constexpr size_t kTries = 3;
  Layout layout;
  Program program;
  std::vector<size_t> offsets;
  std::vector<uint64_t> olds;
  for (const auto [op, element] : names(scope(), Op::atomic_inc, Op::atomic_fetch)) {
    for (size_t i = 0; i < kTries; ++i) {
      // All ones carries through every byte; the condition that fails differs in the top bit only.
      const size_t size = size_of(element);
      const uint64_t old = i == 0 ? from_integer(element, -1) : summand(element, random_bits());
      offsets.push_back(layout.add(spelling(scope(), op, element), size, i * size));
      olds.push_back(old);
      program.push_back({.op = op,
                         .element = element,
                         .condition = i == 1 ? old ^ uint64_t{1} << (8 * size - 1) : old,
                         .value = summand(element, random_bits()),
                         .pe = neighbour(static_cast<int>(i))});
    }
  }
  Buffer buffer(layout);
  Bytes image = Noise().bytes(me(), 0, buffer.size());
  for (size_t i = 0; i < program.size(); ++i) {
    program[i].dst = buffer.at(offsets[i]);
    store(image, offsets[i], olds[i], program[i].element);
  }
  buffer.reset(image);

  program = run(scope(), program);
  for (size_t i = 0; i < program.size(); ++i) {
    const Call& call = program[i];
    EXPECT_EQ(call.result, fetches(call.op) ? olds[i] : kVoid)
        << spelling(scope(), call.op, call.element);
    store(image, offsets[i], updated(call, olds[i]), call.element);
  }
  EXPECT_TRUE(buffer.holds(image));
}

TEST_P(Atomics, ActOnTheNamedPeOnly) {
  Buffer buffer(8);
  Bytes expected = buffer.reset_to_zero();
  Program program;
  for (int pe = 0; pe < pes(); ++pe) {
    const uint64_t value = pe + 1;
    program.push_back({.op = Op::atomic_add,
                       .element = Element::uint64_,
                       .dst = buffer.at(),
                       .value = value << 32 | me(),
                       .pe = pe});
    store(expected, 0, load(expected, 0) + (uint64_t(me() + 1) << 32 | pe));
  }
  run(scope(), program);
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(Atomics, ContendedAddsHandOutEachTicketOnce) {
  constexpr size_t kLargestExactHalf = 2048;
  Buffer buffer(8);
  for (const Element element :
       {Element::int_, Element::uint64_, Element::half_, Element::float_, Element::double_}) {
    SCOPED_TRACE(spelling(scope(), Op::atomic_fetch_add, element));
    const size_t calls = element == Element::half_ ? kLargestExactHalf / pes() / 2 : calls_per_pe();
    Bytes expected = buffer.reset_to_zero();
    const Call add{.op = Op::atomic_fetch_add,
                   .element = element,
                   .dst = buffer.at(),
                   .value = from_integer(element, 1)};
    const int tickets = static_cast<int>(calls) * pes();
    uint64_t each_once = 0;
    for (int i = 0; i < tickets; ++i) each_once += hash(from_integer(element, i));
    EXPECT_EQ(contend(scope(), Program(calls, add), hash), each_once);
    if (me() == 0) store(expected, 0, from_integer(element, tickets), element);
    EXPECT_TRUE(buffer.holds(expected));
  }
}

TEST_P(Atomics, ContendedUpdatesOfAdjacentWordsAreNeverLost) {
  const std::vector<Name> kinds = {
      {Op::atomic_add, Element::long_},   {Op::atomic_fetch_xor, Element::uint64_},
      {Op::atomic_xor, Element::uint32_}, {Op::atomic_add, Element::int_},
      {Op::atomic_inc, Element::uint_},   {Op::atomic_fetch_inc, Element::int32_}};
  constexpr size_t kOffsets[] = {0, 8, 16, 20, 24, 28};
  Buffer buffer(32);
  Bytes expected = buffer.reset(Noise());
  const Noise values;
  const int target = pes() - 1;
  Program program;
  for (int pe = 0; pe < pes(); ++pe) {
    if (pe != me() && me() != target) continue;
    for (size_t i = 0; i < 3 * calls_per_pe(); ++i) {
      const auto [op, element] = kinds[i % kinds.size()];
      const size_t offset = kOffsets[i % kinds.size()];
      const Call call{.op = op,
                      .element = element,
                      .dst = buffer.at(offset),
                      .value = truncated(element, values.word(pe, i)),
                      .pe = target};
      if (pe == me()) program.push_back(call);
      if (me() != target) continue;
      store(expected, offset, updated(call, load(expected, offset, element)), element);
    }
  }
  nvshmem_barrier_all();
  contend(scope(), program, hash);
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(Atomics, ContendedSwapsPassEachValueOnOnce) {
  Buffer buffer(8);
  buffer.reset_to_zero();
  Program program;
  for (size_t i = 0; i < calls_per_pe(); ++i) {
    program.push_back({.op = Op::atomic_swap,
                       .element = Element::uint64_,
                       .dst = buffer.at(),
                       .value = 1 + i * pes() + me()});
  }
  const uint64_t passed_on = contend(scope(), program, hash);
  uint64_t each_once = 0;
  for (size_t value = 0; value <= program.size() * pes(); ++value) each_once += hash(value);
  EXPECT_EQ(passed_on + hash(nvshmem_uint64_g(buffer.at<uint64_t>(), 0)), each_once);
}

TEST_P(Atomics, ContendedCompareSwapHasOneWinner) {
  const size_t locks = calls_per_pe() / 4;
  constexpr size_t kTriesPerLock = 4;
  Buffer buffer(locks * sizeof(int));
  buffer.reset_to_zero();
  Program program;
  for (size_t i = 0; i < locks * kTriesPerLock; ++i) {
    program.push_back({.op = Op::atomic_compare_swap,
                       .element = Element::int_,
                       .dst = buffer.at<int>() + i / kTriesPerLock,
                       .condition = 0,
                       .value = uint64_t(me()) + 1});
  }
  EXPECT_EQ(contend(scope(), program, [](uint64_t old) { return old == 0; }), locks);
}

TEST_P(Atomics, SignalFetchAndWaitReturnTheSignal) {
  Buffer buffer(8);
  const uint64_t value = load(buffer.reset(Noise()), 0);
  auto* const signal = buffer.at<uint64_t>();
  const Call wait{
      .op = Op::signal_wait_until, .signal = signal, .value = ~value, .how = NVSHMEM_CMP_NE};
  for (const Call& call : run(scope(), {{.op = Op::signal_fetch, .signal = signal}, wait})) {
    EXPECT_EQ(call.result, value);
  }
}

TEST_P(Signals, AreSetAndAddedToAsWholeWords) {
  Buffer buffer(16);
  Bytes expected = buffer.reset(Noise());
  const Noise values;
  const auto update = [&](int index, int how) {
    return Call{.op = Op::signal_op,
                .signal = buffer.at<uint64_t>() + index,
                .value = values.word(me(), index),
                .how = how,
                .pe = neighbour(1)};
  };
  run(scope(), {update(0, NVSHMEM_SIGNAL_SET), update(1, NVSHMEM_SIGNAL_ADD)});
  store(expected, 0, values.word(neighbour(-1), 0));
  store(expected, 8, values.word(neighbour(-1), 1) + load(expected, 8));
  EXPECT_TRUE(buffer.holds(expected));
}

// Programs clear a signal this way before they wait on it again.
TEST_P(Signals, APeSeesItsOwnSetAtOnce) {
  Buffer buffer(8);
  buffer.reset_to_zero();
  Program program;
  for (uint64_t value = 1; value <= 20; ++value) {
    program.insert(program.end(), {{.op = Op::signal_op,
                                    .signal = buffer.at<uint64_t>(),
                                    .value = value,
                                    .how = NVSHMEM_SIGNAL_SET,
                                    .pe = me()},
                                   {.op = Op::g,
                                    .element = Element::uint64_,
                                    .src = buffer.at(),
                                    .value = value,
                                    .pe = me()}});
  }
  for (const Call& call : run(scope(), program)) {
    if (call.op != Op::g) continue;
    EXPECT_EQ(call.result, call.value);
  }
}

// Each PE sets the high half of its own signal on PE 0, and adds to the low halves of the others'.
TEST_P(PutWithSignal, NoAddUndoesASet) {
  constexpr size_t kAddsPerSet = 4;
  Buffer buffer(8 * (pes() + 1));
  buffer.reset_to_zero();
  const auto signal = [&](Op op, int owner, int how, uint64_t value) {
    return Call{.op = op,
                .element = op == Op::signal_op ? Element::none : Element::mem,
                .dst = buffer.at(8 * pes()),
                .src = buffer.at(8 * pes()),
                .signal = buffer.at<uint64_t>() + owner,
                .value = value,
                .how = how};
  };
  const size_t rounds = calls_per_pe() / 16;
  Buffer seen(8 * (rounds + 1));
  seen.reset_to_zero();
  Program program;
  for (uint64_t round = 1; round <= rounds; ++round) {
    for (size_t i = 0; pes() > 1 && i < kAddsPerSet; ++i) {
      const int owner = neighbour(1 + static_cast<int>((round + i) % (pes() - 1)));
      program.push_back(signal(Op::signal_op, owner, NVSHMEM_SIGNAL_ADD, 1));
    }
    const Op set = round % 2 == 0 ? Op::signal_op : Op::put_signal;
    program.insert(program.end(), {signal(set, me(), NVSHMEM_SIGNAL_SET, round << 32),
                                   {.op = Op::quiet},
                                   {.op = Op::get,
                                    .element = Element::mem,
                                    .dst = seen.at<uint64_t>() + round,
                                    .src = buffer.at<uint64_t>() + me(),
                                    .count = 8}});
  }
  run(scope(), program);
  const Bytes values = seen.read();
  size_t undone = 0;
  for (uint64_t round = 1; round <= rounds; ++round) {
    undone += load(values, 8 * round) >> 32 != round ? 1 : 0;
  }
  EXPECT_EQ(undone, 0U);
}

TEST_P(PutWithSignal, ContendedAddsAreNeverLost) {
  constexpr uint64_t kStep = 0xFFFF'FFFF;
  Buffer buffer(8);
  Bytes expected = buffer.reset_to_zero();
  Program program;
  for (size_t i = 0; i < calls_per_pe(); ++i) {
    program.push_back({.op = i % 2 == 0 ? Op::signal_op : Op::put_signal_nbi,
                       .element = i % 2 == 0 ? Element::none : Element::mem,
                       .dst = buffer.at(8),
                       .src = buffer.at(16),
                       .signal = buffer.at<uint64_t>(),
                       .value = kStep,
                       .how = NVSHMEM_SIGNAL_ADD});
  }
  run_together(scope(), deal(program, 3));
  if (me() == 0) store(expected, 0, kStep * program.size() * pes());
  EXPECT_TRUE(buffer.holds(expected));
}

}  // namespace
}  // namespace conformance
