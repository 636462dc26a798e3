// put, get, p, g and their strided, non-blocking and signalling variants.
#include "tests/conformance/harness/copies.h"

namespace conformance {
namespace {

SCOPED_SUITE(Copying, scopes_with(Op::put));
SCOPED_SUITE(Scalars, scopes_with(Op::p));

constexpr Op kContiguous[] = {Op::put,     Op::put_nbi,    Op::get,
                              Op::get_nbi, Op::put_signal, Op::put_signal_nbi};

TEST_P(Copying, EveryNameMovesItsElementsAndNothingElse) {
  std::vector<Copy> copies;
  for (const auto [op, element] : names(scope(), Op::put, Op::iget)) {
    for (const size_t count : {0, 1, 67}) copies.push_back(random_copy(op, element, count));
  }
  EXPECT_TRUE(Copies(scope(), copies).check());
}

TEST_P(Copying, WorksAtEveryPairOfAlignments) {
  std::vector<Copy> copies;
  for (size_t pair = 0; pair < 256; ++pair) {
    for (const Op op : {Op::put_nbi, Op::get_nbi}) {
      for (const size_t least : {1, 16, 600}) {
        copies.push_back({.op = op,
                          .count = least + random_below(3 * least + 12),
                          .dst_skew = pair / 16,
                          .src_skew = pair % 16});
      }
    }
  }
  EXPECT_TRUE(Copies(scope(), copies).check());
}

TEST_P(Copying, WorksAtEveryShortLength) {
  std::vector<Copy> copies;
  for (size_t length = 0; length <= 130; ++length) {
    for (const Op op : {Op::put, Op::get, Op::put_signal}) {
      copies.push_back({.op = op, .count = length});
      copies.push_back(random_copy(op, Element::mem, length));
    }
  }
  EXPECT_TRUE(Copies(scope(), copies).check());
}

TEST_P(Copying, WorksAroundPowersOfTwo) {
  std::vector<Copy> copies;
  for (size_t power = 256; power <= large_size(scope()) / 16; power *= 2) {
    for (const size_t length : {power - 1, power, power + 1, power + 16}) {
      const Op op = kContiguous[random_below(std::size(kContiguous))];
      copies.push_back({.op = op, .count = length});
      copies.push_back(random_copy(op, Element::mem, length));
    }
  }
  EXPECT_TRUE(Copies(scope(), copies).check());
}

TEST_P(Copying, WorksInWordsAroundEachGroupsLimitOfAShortCopy) {
  std::vector<Copy> copies;
  for (size_t power = 512; power <= 32768; power *= 2) {
    for (const size_t length : {power - 4, power, power + 4, power / 2 * 3}) {
      for (const Op op : {Op::put, Op::get, Op::put_signal}) {
        copies.push_back({.op = op, .count = length, .src_skew = 4});
      }
    }
  }
  EXPECT_TRUE(Copies(scope(), copies).check());
}

TEST_P(Copying, WorksForLargeBuffers) {
  const size_t bytes = large_size(scope());
  EXPECT_TRUE(Copies(scope(), {{.op = Op::put_signal, .count = bytes},
                               {.op = Op::put, .count = bytes / 2 + 5, .src_skew = 1},
                               {.op = Op::get, .count = bytes / 2 + 3, .dst_skew = 4},
                               random_copy(Op::iput, Element::int_, bytes / 64),
                               random_copy(Op::iget, Element::int_, bytes / 64)})
                  .check());
}

TEST_P(Copying, TakesLocalBuffersFromOutsideTheHeap) {
  for (const Memory memory : {Memory::device, Memory::pinned, Memory::pageable}) {
    if (memory == Memory::pageable && on_device(scope())) continue;
    std::vector<Copy> copies;
    for (const size_t count : {1, 100, 5000}) {
      for (const Op op : kContiguous) copies.push_back(random_copy(op, Element::mem, count));
      for (const Op op : {Op::iput, Op::iget}) {
        copies.push_back(random_copy(op, Element::int_, count / 8 + 1));
      }
    }
    EXPECT_TRUE(Copies(scope(), copies, memory).check()) << "memory " << static_cast<int>(memory);
  }
}

// Over a network, a stream carries these in several pieces, and the longest through its slots
// twice.
TEST_P(Copying, TakesLargeLocalBuffersFromOutsideTheHeap) {
  const size_t bytes = large_size(scope());
  const size_t longest = scope() == Scope::stream ? 3 * bytes : bytes / 2;
  EXPECT_TRUE(Copies(scope(),
                     {{.op = Op::put_signal, .count = longest + 5, .src_skew = 1},
                      {.op = Op::get, .count = longest + 3, .dst_skew = 4},
                      {.op = Op::put_nbi, .count = bytes / 16 + 1},
                      {.op = Op::get_nbi, .count = bytes / 16 + 1}},
                     Memory::device)
                  .check());
}

TEST_P(Scalars, PWritesOneElementOfEveryType) {
  const std::vector<Name> all = names(scope(), Op::p, Op::p);
  Layout layout;
  std::vector<size_t> offsets;
  offsets.reserve(all.size());
  for (const auto [op, element] : all) {
    offsets.push_back(layout.add(spelling(scope(), op, element), size_of(element),
                                 random_below(8) * size_of(element)));
  }
  Buffer buffer(layout);
  Bytes expected = buffer.reset(Noise());
  const Noise values;
  Program program;
  for (size_t i = 0; i < all.size(); ++i) {
    const Element element = all[i].element;
    program.push_back({.op = Op::p,
                       .element = element,
                       .dst = buffer.at(offsets[i]),
                       .value = values.word(me(), i),
                       .pe = neighbour(1)});
    store(expected, offsets[i], values.word(neighbour(-1), i), element);
  }
  run(scope(), program);
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(Scalars, GReadsOneElementOfEveryType) {
  Buffer buffer(256);
  const Noise noise;
  buffer.reset(noise);
  Program program;
  for (const auto [op, element] : names(scope(), Op::g, Op::g)) {
    for (const int pe : {me(), neighbour(1)}) {
      const void* source = buffer.at(random_below(32) * size_of(element));
      program.push_back({.op = op, .element = element, .src = source, .pe = pe});
    }
  }
  for (const Call& call : run(scope(), program)) {
    const size_t offset = static_cast<const uint8_t*>(call.src) - buffer.at();
    EXPECT_EQ(call.result, load(noise.bytes(call.pe, offset, 8), 0, call.element))
        << spelling(scope(), call.op, call.element);
  }
}

}  // namespace
}  // namespace conformance
