// Every name in host and stream scope.
#include <chrono>
#include <thread>

#include "tests/conformance/harness/dispatch.h"
#include "tests/conformance/harness/platform.h"

namespace conformance {

#define HOST_CASE(op, element, T, prefix, stem, arguments) \
  case key(Op::op, Element::element): {                    \
    RETURN_RESULT(T, prefix##_##stem arguments);           \
  }

static uint64_t perform_on_channel(const Call& call) {
  if (call.defers) return (warpshmem_qp_putmem_deferred ARGS_DEFERRED, kVoid);
  switch (key(call.op, call.element)) {
    CHANNEL_NAMES_UP_TO_GROUP(HOST_CASE)
    CHANNEL_NAMES_UP_TO_THREAD(HOST_CASE)
    default:
      return kNoSuchName;
  }
}

uint64_t perform_on_host(const Call& call) {
  if (call.channel != kNoChannel) return perform_on_channel(call);
  switch (key(call.op, call.element)) {
    ALL_NAMES(HOST_CASE)
    case key(Op::local_copy, Element::none):
      platform::copy(call.dst, call.src, call.count);
      return kVoid;
    case key(Op::pause, Element::none):
      std::this_thread::sleep_for(std::chrono::microseconds(call.count));
      return kVoid;
    default:
      return kNoSuchName;
  }
}

#define AND_STREAM(...) (__VA_ARGS__ __VA_OPT__(, ) stream)
#define STREAM_CASE(op, element, T, prefix, stem, arguments)            \
  case key(Op::op, Element::element): {                                 \
    RETURN_RESULT(T, nvshmemx_##stem##_on_stream AND_STREAM arguments); \
  }

uint64_t perform_on_stream(const Call& call, cudaStream_t stream) {
  switch (key(call.op, call.element)) {
    NAMES_UP_TO_GROUP(STREAM_CASE)
    NAMES_UP_TO_STREAM(STREAM_CASE)
    case key(Op::local_copy, Element::none):
      platform::copy_on_stream(call.dst, call.src, call.count, stream);
      return kVoid;
    case key(Op::pause, Element::none):
      platform::pause_on_stream(call.count, stream);
      return kVoid;
    default:
      return kNoSuchName;
  }
}

}  // namespace conformance
