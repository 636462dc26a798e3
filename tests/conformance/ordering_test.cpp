// When data may be read and buffers reused: fence, quiet, flush and signals. In a warp or block all
// threads put and one thread fences, so these also show that a fence covers other threads' puts.
#include <chrono>
#include <functional>
#include <thread>

#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

SCOPED_SUITE(MessagePassing, scopes_with(Op::put));
SCOPED_SUITE(Completion, scopes_with(Op::put));

/// Turns a put with all signal arguments set into the calls that send it and then raise the flag.
using Publisher = std::function<Program(const Call& message)>;

Call as(Op op, Call call) {
  call.op = op;
  if (op == Op::signal_op) call.element = Element::none;
  if (op == Op::p || op == Op::atomic_add) {
    call.element = Element::uint64_;
    call.dst = call.signal;
    if (op == Op::atomic_add) call.value = 1;
  }
  return call;
}

// In each round every PE sends a new message to the same inbox of the next, reads its own inbox as
// soon as the flag is up, and lets the sender go on.
void pass_messages(Scope scope, size_t bytes, const Publisher& publish) {
  constexpr size_t kRounds = 60;
  Layout layout;
  const size_t flag = layout.add("the flag", 8);
  const size_t reply = layout.add("the reply", 8);
  const size_t inbox = layout.add("the inbox", bytes);
  const size_t messages = layout.add("the messages", kRounds * bytes);
  const size_t log = layout.add("the inbox as read in each round", kRounds * bytes);
  Buffer buffer(layout);
  const Noise noise;
  Bytes image = noise.bytes(me(), 0, buffer.size());
  for (const size_t word : {flag, reply}) store(image, word, 0);
  buffer.reset(image);

  Program program;
  for (uint64_t round = 1; round <= kRounds; ++round) {
    const auto on = [&](size_t word, Op op, int how) {
      return Call{.op = op, .signal = buffer.at<uint64_t>(word), .value = round, .how = how};
    };
    Call message = on(flag, Op::put, NVSHMEM_SIGNAL_SET);
    message.element = Element::mem;
    message.dst = buffer.at(inbox);
    message.src = buffer.at(messages + (round - 1) * bytes);
    message.count = bytes;
    message.pe = neighbour(1);
    for (const Call& call : publish(message)) program.push_back(call);

    Call answer = on(reply, Op::signal_op, NVSHMEM_SIGNAL_SET);
    answer.pe = neighbour(-1);
    program.insert(program.end(),
                   {on(flag, Op::signal_wait_until, NVSHMEM_CMP_EQ),
                    local_copy(buffer.at(log + (round - 1) * bytes), buffer.at(inbox), bytes),
                    {.op = Op::quiet},
                    answer,
                    on(reply, Op::signal_wait_until, NVSHMEM_CMP_GE)});
  }
  run(scope, program);

  const Bytes received = noise.bytes(neighbour(-1), messages, kRounds * bytes);
  for (const size_t word : {flag, reply}) store(image, word, kRounds);
  paste(image, inbox, std::span(received).last(bytes));
  paste(image, log, received);
  EXPECT_TRUE(buffer.holds(image)) << "messages of " << bytes << " bytes";
}

void pass_messages(Scope scope, const Publisher& publish) {
  pass_messages(scope, 24, publish);
  pass_messages(scope, large_size(scope) / 100, publish);
}

TEST_P(MessagePassing, ASignalVouchesForItsPut) {
  pass_messages(scope(), [](const Call& put) { return Program{as(Op::put_signal, put)}; });
}

TEST_P(MessagePassing, AnAddedSignalVouchesForItsNonBlockingPut) {
  pass_messages(scope(), [](Call put) {
    put.how = NVSHMEM_SIGNAL_ADD;
    put.value = 1;
    return Program{as(Op::put_signal_nbi, put)};
  });
}

TEST_P(MessagePassing, QuietOrdersAPutBeforeAFlag) {
  pass_messages(scope(), [](const Call& put) {
    return Program{as(Op::put_nbi, put), {.op = Op::quiet}, as(Op::p, put)};
  });
}

// The flag goes to the PE after the reader, which passes it back, perhaps by another transport.
TEST_P(MessagePassing, QuietOrdersAPutBeforeAFlagThatAThirdPePassesOn) {
  Buffer relay(8);
  pass_messages(scope(), [&](const Call& put) {
    if (put.value == 1) relay.reset_to_zero();
    Call ahead = put;
    ahead.signal = relay.at<uint64_t>();
    ahead.pe = neighbour(2);
    Call back = put;
    back.pe = neighbour(-1);
    const Call wait = {.op = Op::signal_wait_until,
                       .signal = ahead.signal,
                       .value = put.value,
                       .how = NVSHMEM_CMP_GE};
    return Program{as(put.value % 2 == 0 ? Op::put : Op::put_nbi, put),
                   {.op = Op::quiet},
                   as(Op::p, ahead),
                   wait,
                   as(Op::p, back)};
  });
}

TEST_P(MessagePassing, OfTwoStoresToAWordTheOneAfterAFenceStays) {
  constexpr size_t kWords = 100;
  const Op order = scope() == Scope::stream ? Op::quiet : Op::fence;
  Buffer buffer(8 * kWords);
  Bytes expected = buffer.reset_to_zero();
  Program program;
  for (size_t i = 0; i < kWords; ++i) {
    Call word = {.signal = buffer.at<uint64_t>() + i,
                 .value = 1,
                 .how = NVSHMEM_SIGNAL_SET,
                 .pe = neighbour(1)};
    program.insert(program.end(), {as(i % 3 == 1 ? Op::signal_op : Op::p, word), {.op = order}});
    word.value = 2;
    program.push_back(as(i % 3 == 2 ? Op::signal_op : Op::p, word));
    store(expected, 8 * i, word.value);
  }
  run(scope(), program);
  EXPECT_TRUE(buffer.holds(expected));
}

TEST_P(MessagePassing, FenceOrdersAPutBeforeASignalOrAnAtomic) {
  if (scope() == Scope::stream) GTEST_SKIP() << "fence has no stream scope";
  pass_messages(scope(), [](const Call& put) {
    const Op raise = put.value % 2 == 0 ? Op::signal_op : Op::atomic_add;
    return Program{as(Op::put_nbi, put), {.op = Op::fence}, as(raise, put)};
  });
}

// Makes `op` and then `follower`, and at once overwrites a put's source or saves a get's result.
void use_local_buffer_after(Scope scope, Op op, const Program& follower) {
  const size_t bytes = large_size(scope) / 8;
  Layout layout;
  const size_t signal = layout.add("the signal", 8);
  const size_t src = layout.add("src", bytes);
  const size_t dst = layout.add("dst", bytes);
  const size_t spare = layout.add("the spare slot", bytes);
  Buffer buffer(layout);
  const Noise noise;
  Bytes image = buffer.reset(noise);

  Program program = {{.op = op,
                      .element = Element::mem,
                      .dst = buffer.at(dst),
                      .src = buffer.at(src),
                      .count = bytes,
                      .signal = buffer.at<uint64_t>(signal),
                      .how = NVSHMEM_SIGNAL_ADD,
                      .pe = neighbour(1)}};
  program.insert(program.end(), follower.begin(), follower.end());
  program.push_back(is_get(op) ? local_copy(buffer.at(spare), buffer.at(dst), bytes)
                               : local_copy(buffer.at(src), buffer.at(spare), bytes));
  run(scope, program);

  const Bytes moved = noise.bytes(neighbour(is_get(op) ? 1 : -1), src, bytes);
  paste(image, dst, moved);
  paste(image, is_get(op) ? spare : src, is_get(op) ? moved : noise.bytes(me(), spare, bytes));
  EXPECT_TRUE(buffer.holds(image)) << spelling(scope, op, Element::mem);
}

TEST_P(Completion, ABlockingCallIsDoneWithItsLocalBuffer) {
  for (const Op op : {Op::put, Op::put_signal, Op::get}) use_local_buffer_after(scope(), op, {});
}

TEST_P(Completion, QuietFinishesNonBlockingCalls) {
  for (const Op op : {Op::put_nbi, Op::put_signal_nbi, Op::get_nbi}) {
    use_local_buffer_after(scope(), op, {{.op = Op::quiet}});
  }
}

TEST_P(Completion, FlushFreesTheSourceOfANonBlockingPut) {
  use_local_buffer_after(scope(), Op::put_nbi, {{.op = Op::flush}});
}

TEST(Polling, HostGSeesAPeersLaterWrite) {
  Buffer buffer(sizeof(int));
  buffer.reset_to_zero();
  EXPECT_EQ(nvshmem_int_g(buffer.at<int>(), neighbour(1)), 0);
  nvshmem_sync_all();
  const int mine = me() + 1;
  platform::copy(buffer.at(), &mine, sizeof mine);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  int seen = 0;
  while (seen == 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
    seen = nvshmem_int_g(buffer.at<int>(), neighbour(1));
  }
  EXPECT_EQ(seen, neighbour(1) + 1);
}

}  // namespace
}  // namespace conformance
