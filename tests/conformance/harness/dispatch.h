// What the executors share to turn a `Call` into a typed call.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstring>

#include "tests/conformance/harness/call.h"

namespace conformance {

HOST_DEVICE constexpr int key(Op op, Element element) {
  return static_cast<int>(op) * (static_cast<int>(Element::none) + 1) + static_cast<int>(element);
}

template <class T>
struct Arguments {
  const Call& call;

  HOST_DEVICE T* dst() const { return static_cast<T*>(call.dst); }
  HOST_DEVICE const T* src() const { return static_cast<const T*>(call.src); }
  HOST_DEVICE T* values() const { return const_cast<T*>(src()); }
  HOST_DEVICE T value() const { return from_bits(call.value); }
  HOST_DEVICE T condition() const { return from_bits(call.condition); }

  HOST_DEVICE static T from_bits(uint64_t bits) {
    T typed;
    memcpy(static_cast<void*>(&typed), &bits, sizeof typed);
    return typed;
  }
};

/// `(f(), Result{}).bits` is what `f` returns, or kVoid: a void operand takes the built-in comma.
struct Result {
  uint64_t bits = kVoid;
};

template <class T>
HOST_DEVICE Result operator,(T returned, Result result) {
  result.bits = 0;
  memcpy(&result.bits, &returned, sizeof returned);
  return result;
}

#define RETURN_RESULT(T, invocation)           \
  [[maybe_unused]] const Arguments<T> a{call}; \
  return (invocation, Result{}).bits

}  // namespace conformance
