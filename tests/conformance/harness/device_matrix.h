// Which device names get code. Each is inlined whole, so all of them together take half an hour
// to compile. The others still pass through the compiler's front end.
#pragma once

#include "tests/conformance/harness/call.h"

namespace conformance {

/// The element with which tests explore an operation's sizes and alignments, in every scope.
HOST_DEVICE constexpr Element usual_element(Op op) {
  if (within(op, Op::iput, Op::iget)) return Element::int_;
  if (within(op, Op::put, Op::alltoall)) return Element::mem;
  if (within(op, Op::and_reduce, Op::prod_reducescatter)) return Element::float_;
  return Element::uint64_;
}

/// Every family in every scope, and a diagonal on which each type and operator occurs. A build
/// that no GPU will run can make do with a sample.
HOST_DEVICE constexpr bool in_device_matrix(Scope scope, Op op, Element element) {
  const int type = static_cast<int>(element);
  const int index = static_cast<int>(op);
  const bool usual = element == usual_element(op);
  const bool turn = type % 3 == static_cast<int>(scope);
#ifdef CONFORMANCE_SAMPLE
  if (!usual || index % 3 != static_cast<int>(scope)) return false;
#endif
  if (within(op, Op::put, Op::iget)) return usual || (turn && type % 8 == index);
  if (within(op, Op::broadcast, Op::alltoall)) return usual || (turn && type == index);
  if (within(op, Op::and_reduce, Op::prod_reducescatter)) {
    // The tests of rounding and of NaN need these.
    if (op == Op::sum_reduce && element <= Element::bfloat16_) return true;
    if (op == Op::min_reduce && element == Element::half_) return scope == Scope::block;
    if (op == Op::max_reduce && usual) return scope == Scope::warp;
    if (usual) return op == Op::sum_reduce || op == Op::sum_reducescatter;
    const int reduction = index - static_cast<int>(Op::and_reduce);
    const bool has_bitwise = element >= Element::uchar_;
    return turn && reduction == (has_bitwise ? type % 14 : 3 + (type + 2) % 4);
  }
  if (within(op, Op::wait_until, Op::test_some_vector)) {
    return usual || op == Op::wait_until || op == Op::test || type % 7 == index % 7;
  }
  return true;
}

/// The same for the names that take a channel, which differ from the others by one argument.
HOST_DEVICE constexpr bool in_channel_matrix(Scope scope, Op op, Element element) {
  const bool turn = static_cast<int>(op) % 3 == static_cast<int>(scope);
#ifdef CONFORMANCE_SAMPLE
  if (!turn || op > Op::put_signal_nbi) return false;
#endif
  if (op > Op::put_signal_nbi) return element == Element::none || element == Element::uint64_;
  return op == Op::put_nbi ? element == Element::mem : turn && element == Element::float_;
}

}  // namespace conformance
