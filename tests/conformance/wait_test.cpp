// The fourteen waits and tests, for one variable and for sets.
#include <algorithm>
#include <set>

#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

SCOPED_SUITE(Waits, scopes_with(Op::wait_until));
SCOPED_SUITE(Any, scopes_with(Op::test_any));

constexpr size_t kLargestSet = 37;
constexpr int kComparisons = 6;

enum class Quantifier : uint8_t { one, all, any, some };

struct Kind {
  bool waits;
  bool vector;
  Quantifier quantifier;
};

Kind kind_of(Op op) {
  const bool waits = op < Op::test;
  const int index = static_cast<int>(op) - static_cast<int>(waits ? Op::wait_until : Op::test);
  return {waits, index > 3, Quantifier(index > 3 ? index - 3 : index)};
}

bool compares(Element element, uint64_t seen, int how, uint64_t wanted) {
  if (how == NVSHMEM_CMP_EQ || how == NVSHMEM_CMP_NE) {
    return (seen == wanted) == (how == NVSHMEM_CMP_EQ);
  }
  if (how == NVSHMEM_CMP_LT || how == NVSHMEM_CMP_GE) {
    return less(element, seen, wanted) == (how == NVSHMEM_CMP_LT);
  }
  return less(element, wanted, seen) == (how == NVSHMEM_CMP_GT);
}

/// Values that a comparison of the wrong sign or width confuses.
uint64_t edge_value(Element element) {
  const uint64_t top = uint64_t{1} << (8 * size_of(element) - 1);
  const uint64_t edges[] = {0, 1, top - 1, top, top + 1, truncated(element, ~uint64_t{0})};
  return edges[random_below(std::size(edges))];
}

/// One call on random variables, and what the serial model knows about it.
struct Question {
  Call call;
  Kind kind;
  std::vector<uint64_t> variables = {};
  std::vector<uint64_t> operands = {};
  std::vector<int> status = {};  ///< empty for a null pointer
  std::set<size_t> satisfied = {};
  size_t included = 0;

  Question(Name name, int how, size_t count)
      : call{.op = name.op, .element = name.element, .count = count, .how = how},
        kind(kind_of(name.op)) {
    call.value = edge_value(name.element);
    const bool masked = kind.quantifier != Quantifier::one && random_below(3) != 0;
    for (size_t i = 0; i < count; ++i) {
      variables.push_back(edge_value(name.element));
      operands.push_back(kind.vector ? edge_value(name.element) : call.value);
      const bool holds = compares(name.element, variables[i], how, operands[i]);
      // Any status but 0 excludes. `all` would seldom be true if failures were not masked more
      // often.
      const bool hide = random_below(3) == 0 || (kind.quantifier == Quantifier::all && !holds);
      if (masked) status.push_back(hide ? 1 << random_below(20) : 0);
      if (masked && hide) continue;
      ++included;
      if (holds) satisfied.insert(i);
    }
  }

  bool is_true() const {
    return kind.quantifier <= Quantifier::all ? satisfied.size() == included : !satisfied.empty();
  }
  bool returns() const { return !kind.waits || included == 0 || is_true(); }

  /// `indices` is where a `some` call wrote.
  bool accepts(uint64_t result, const size_t* indices) const {
    if (kind.quantifier <= Quantifier::all) return result == (kind.waits ? kVoid : is_true());
    if (kind.quantifier == Quantifier::any) {
      return is_true() ? satisfied.contains(result) : result == SIZE_MAX;
    }
    return result == satisfied.size() && std::set(indices, indices + result) == satisfied;
  }
};

/// What a call reads and writes outside the heap.
struct Locals {
  uint64_t operands[kLargestSet];
  size_t indices[kLargestSet];
  int status[kLargestSet];
};

Memory local_memory(Scope scope) {
  return scope == Scope::host ? Memory::pageable : Memory::pinned;
}

std::vector<Question> random_questions(Scope scope) {
  std::vector<Question> questions;
  for (const Name name : names(scope, Op::wait_until, Op::test_some_vector)) {
    const bool single = kind_of(name.op).quantifier == Quantifier::one;
    const auto ask = [&](int how, size_t count) {
      do {
        questions.emplace_back(name, how, count);
        if (questions.back().returns()) return;
        questions.pop_back();
      } while (true);
    };
    for (int how = 0; how < kComparisons; ++how) {
      ask(how, 1);
      ask(how, single ? 1 : 2 + random_below(how % 2 == 0 ? 3 : kLargestSet - 1));
      if (single || how == 0) ask(how, single ? 1 : 0);
    }
  }
  return questions;
}

TEST_P(Waits, EveryNameAgreesWithTheSerialModel) {
  constexpr size_t kSlot = kLargestSet * sizeof(uint64_t);
  const std::vector<Question> questions = random_questions(scope());
  Buffer variables(questions.size() * kSlot);
  const Buffer scratch(questions.size() * sizeof(Locals), local_memory(scope()));
  Bytes image = Noise().bytes(me(), 0, variables.size());
  Program program;
  for (const Question& question : questions) {
    const size_t slot = program.size() * kSlot;
    Locals& locals = scratch.at<Locals>()[program.size()];
    Call& call = program.emplace_back(question.call);
    Bytes operands(kSlot);
    for (size_t i = 0; i < call.count; ++i) {
      store(image, slot + i * size_of(call.element), question.variables[i], call.element);
      store(operands, i * size_of(call.element), question.operands[i], call.element);
    }
    std::ranges::copy(operands, reinterpret_cast<uint8_t*>(locals.operands));
    std::ranges::copy(question.status, locals.status);
    std::ranges::fill(locals.indices, SIZE_MAX);
    call.dst = variables.at(slot);
    call.src = locals.operands;
    call.indices = locals.indices;
    call.status = question.status.empty() ? nullptr : locals.status;
  }
  variables.reset(image);

  program = run(scope(), program);
  for (size_t i = 0; i < program.size(); ++i) {
    const Call& call = program[i];
    EXPECT_TRUE(questions[i].accepts(call.result, call.indices))
        << spelling(scope(), call.op, call.element) << " with comparison " << call.how
        << " returned " << call.result << "; of " << call.count << " variables "
        << questions[i].included << " count and " << questions[i].satisfied.size() << " hold";
  }
  EXPECT_TRUE(variables.holds(image));
}

// The left PE makes two variables negative, late and one at a time. A third, masked out, is
// negative from the start for `any` and `some`, and never for `all`.
TEST_P(Waits, BlockUntilAPeerSatisfiesThem) {
  constexpr size_t kSlot = 3 * sizeof(uint64_t);
  Buffer buffer(2 * kSlot);
  const Buffer scratch(sizeof(Locals), local_memory(scope()));
  Locals& locals = *scratch.at<Locals>() = {.operands = {}, .indices = {}, .status = {0, 0, 1}};
  for (const auto [op, element] : names(scope(), Op::wait_until, Op::wait_until_some_vector)) {
    const uint64_t minus_one = from_integer(element, -1);
    if (!less(element, minus_one, 0) && element != Element::uint64_) continue;
    if (op != Op::wait_until && element != Element::uint64_) continue;
    const size_t size = size_of(element);
    const bool needs_both = kind_of(op).quantifier == Quantifier::all;
    Bytes image(buffer.size());
    if (!needs_both) store(image, 2 * size, minus_one, element);
    buffer.reset(image);

    const auto write = [&](size_t index) {
      return Call{.op = Op::p,
                  .element = element,
                  .dst = buffer.at(index * size),
                  .value = minus_one,
                  .pe = neighbour(1)};
    };
    const Program writer = {pause(300), write(0), {.op = Op::quiet}, pause(300), write(1)};
    Program program = {{.op = op,
                        .element = element,
                        .dst = buffer.at(),
                        .src = locals.operands,
                        .count = 3,
                        .indices = locals.indices,
                        .status = locals.status,
                        .how = element == Element::uint64_ ? NVSHMEM_CMP_GT : NVSHMEM_CMP_LT},
                       local_copy(buffer.at(kSlot), buffer.at(), kSlot)};
    program.insert(me() % 2 == 0 ? program.begin() : program.end(), writer.begin(), writer.end());
    run(scope(), program);

    const Bytes seen = buffer.read();
    EXPECT_EQ(load(seen, kSlot + (needs_both ? size : 0), element), minus_one)
        << spelling(scope(), op, element) << " returned early";
  }
}

TEST_P(Any, ReturnsEverySatisfiedIndexInTime) {
  Buffer buffer(8 * sizeof(uint64_t));
  buffer.reset_to_zero();
  for (const Op op : {Op::test_any, Op::test_any_vector, Op::wait_until_any}) {
    for (const size_t count : {5, 8}) {
      const Buffer zeros(count * sizeof(uint64_t), local_memory(scope()));
      std::fill_n(zeros.at<uint64_t>(), count, 0);
      const Call any{.op = op,
                     .element = Element::uint64_,
                     .dst = buffer.at(),
                     .src = zeros.at(),
                     .count = count,
                     .how = NVSHMEM_CMP_EQ};
      std::set<uint64_t> seen;
      for (const Call& call : run(scope(), Program(300, any))) seen.insert(call.result);
      EXPECT_EQ(seen.size(), count) << spelling(scope(), op, any.element);
      EXPECT_EQ(*seen.rbegin(), count - 1);
    }
  }
}

}  // namespace
}  // namespace conformance
