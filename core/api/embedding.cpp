// The entry points of warpshmem/api/embedding.h.
#include "warpshmem/api/embedding.h"
#include "core/api/boundary.h"
#include "core/api/gpu_choice.h"
#include "core/api/host_caller.h"
#include "core/backend/device_code.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "runtime/cuda/gpu.h"
#endif

struct warpshmem_heap_hold {
  std::shared_ptr<warpshmem::HeapMappings> mappings;
};

namespace warpshmem {
namespace {

static_assert(WARPSHMEM_ATOMIC_READ == static_cast<int>(AtomicOp::read) &&
              WARPSHMEM_ATOMIC_SWAP == static_cast<int>(AtomicOp::swap) &&
              WARPSHMEM_ATOMIC_COMPARE_SWAP == static_cast<int>(AtomicOp::compare_swap) &&
              WARPSHMEM_ATOMIC_ADD == static_cast<int>(AtomicOp::add) &&
              WARPSHMEM_ATOMIC_ADD_FLOAT == static_cast<int>(AtomicOp::add_float) &&
              WARPSHMEM_ATOMIC_AND == static_cast<int>(AtomicOp::bit_and) &&
              WARPSHMEM_ATOMIC_OR == static_cast<int>(AtomicOp::bit_or) &&
              WARPSHMEM_ATOMIC_XOR == static_cast<int>(AtomicOp::bit_xor));

void wait_for_device([[maybe_unused]] Resources* resources) {
#ifdef WARPSHMEM_WITH_CUDA
  DeviceCode* code = resources == nullptr ? nullptr : resources->device().device_code();
  if (code == nullptr) return;
  code->in_context([] { check(driver().cuCtxSynchronize(), "waiting for the GPU"); });
#endif
}

Atomic checked_atomic(int op, void* dest, std::size_t width, std::uint64_t operand,
                      std::uint64_t expected, bool fetches) {
  if (op < WARPSHMEM_ATOMIC_READ || op > WARPSHMEM_ATOMIC_XOR) {
    throw Error(Status::invalid_value, "the operator ", op, " is no WARPSHMEM_ATOMIC_* value");
  }
  if (width != 4 && width != 8 && (width != 2 || op != WARPSHMEM_ATOMIC_ADD_FLOAT)) {
    throw Error(Status::invalid_value, "this atomic cannot act on a word of ", width, " bytes");
  }
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * width);
  const bool only_fetches = op == WARPSHMEM_ATOMIC_READ || op == WARPSHMEM_ATOMIC_COMPARE_SWAP;
  return {.address = dest,
          .operand = operand & mask,
          .expected = expected & mask,
          .op = static_cast<AtomicOp>(op),
          .width = static_cast<std::uint8_t>(width),
          .fetches = fetches || only_fetches};
}

}  // namespace

}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

void warpshmem_set_failure_handler(int (*handler)(const char*)) {
  default_job().set_failure_handler(handler);
}

void warpshmem_fail_job(const char* cause) {
  if (Job* const job = default_job().get()) job->abort(Error(Status::internal, cause));
}

int warpshmem_finish_init() {
  return or_code(on_default_job(__func__), [](Job& job) { start_on_any_gpu(job); });
}

int warpshmem_device() {
  const ApiCall call = on_selected_job(__func__);
  return or_abort(call, [&] { return own_gpu(call.resources()); });
}

int warpshmem_wait_for_device() {
  const ApiCall call = on_selected_job(__func__);
  return wait_or_code(call, [&] { wait_for_device(call.resources()); });
}

void warpshmem_atomic_on_stream(int op, void* dest, size_t width, uint64_t operand,
                                uint64_t expected, uint64_t* before, int pe, cudaStream_t stream) {
  const ApiCall call = on_selected_job(__func__);
  const Atomic atomic = or_abort(
      call, [&] { return checked_atomic(op, dest, width, operand, expected, before != nullptr); });
  // In errors-return mode a caller comes here after a failed check too.
  const bool is_valid = atomic.width != 0;
  const std::uint64_t bits = is_valid ? HostCaller(call, stream, false).atomic(atomic, {pe}) : 0;
  if (before != nullptr) *before = bits;
}

warpshmem_heap_hold* warpshmem_hold_heap() {
  const ApiCall call = on_selected_job(__func__);
  if (call.resources() == nullptr) return nullptr;
  return or_abort(call, [&] { return new warpshmem_heap_hold{call.resources()->mappings()}; });
}

void warpshmem_release_heap(warpshmem_heap_hold* hold) { delete hold; }
