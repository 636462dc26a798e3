// The entry points of warpshmem/api/embedding.h.
#include "core/api/embedding.h"

#include <optional>

#include "core/api/boundary.h"
#include "core/api/embedding_memory.h"
#include "core/api/host_caller.h"
#include "core/backend/device_code.h"
#include "warpshmem/api/embedding.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "runtime/cuda/gpu.h"
#endif

struct warpshmem_heap_hold {
  std::shared_ptr<warpshmem::HeldMappings> mappings;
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

/// Has a value while the thread is trying.
thread_local std::optional<Status> returned_status;

/// That of the newest job.
HoldableMemory* holdable_memory = nullptr;

// At load, since whoever takes a hold may not be the one who called init.
__attribute__((constructor)) void make_heaps_holdable() {
  Resources::wrap_memory = [](std::unique_ptr<HeapMemory> memory) -> std::unique_ptr<HeapMemory> {
    auto wrapped = std::make_unique<HoldableMemory>(std::move(memory));
    holdable_memory = wrapped.get();
    return wrapped;
  };
}

#ifdef WARPSHMEM_WITH_CUDA

/// Runs `action` in the PE's CUDA context, if it has one.
void on_gpu(const std::function<void()>& action) {
  Resources* resources = Process::instance().resources();
  DeviceCode* code = resources == nullptr ? nullptr : resources->backend().device_code();
  if (code != nullptr) code->in_context(action);
}

/// -1 stands for the one that is selected.
int gpu_for(int rank_on_node) {
  if (Gpu::is_selected()) return -1;
  int gpus = 0;
  check(driver().cuDeviceGetCount(&gpus), "counting GPUs");
  return rank_on_node % larger(gpus, 1);
}

int own_gpu() {
  int ordinal = -1;
  on_gpu([&] { ordinal = Gpu::current().device(); });
  return ordinal;
}

void wait_for_device() {
  on_gpu([] { check(driver().cuCtxSynchronize(), "waiting for the GPU"); });
}

#else

int gpu_for(int /*rank_on_node*/) { return -1; }
int own_gpu() { return -1; }
void wait_for_device() {}

#endif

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

bool returns_errors() noexcept { return returned_status.has_value(); }

bool record_returned_error(Status status) noexcept {
  if (returned_status) returned_status = status;
  return returns_errors();
}

}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

void warpshmem_try_begin() { returned_status = Status::success; }

int warpshmem_try_end() {
  return static_cast<int>(std::exchange(returned_status, std::nullopt).value_or(Status::success));
}

int warpshmem_finish_init() {
  return or_code(__func__, [] {
    Job& job = Process::instance().job();
    if (job.resources() != nullptr) return;
    job.start_if_ready(gpu_for(job.teams().at(NVSHMEMX_TEAM_NODE).members->rank()));
  });
}

int warpshmem_device() { return or_end_job(__func__, own_gpu); }

int warpshmem_wait_for_device() { return or_code(__func__, wait_for_device); }

void warpshmem_atomic_on_stream(int op, void* dest, size_t width, uint64_t operand,
                                uint64_t expected, uint64_t* before, int pe, cudaStream_t stream) {
  const Atomic atomic = or_end_job(__func__, [&] {
    return checked_atomic(op, dest, width, operand, expected, before != nullptr);
  });
  // A caller that is trying comes here after a failed check too.
  const bool is_valid = atomic.width != 0;
  const std::uint64_t bits =
      is_valid ? HostCaller(__func__, stream, false).atomic(atomic, {pe}) : 0;
  if (before != nullptr) *before = bits;
}

warpshmem_heap_hold* warpshmem_hold_heap() {
  if (Process::instance().resources() == nullptr) return nullptr;
  return or_end_job(__func__, [] { return new warpshmem_heap_hold{holdable_memory->hold()}; });
}

void warpshmem_release_heap(warpshmem_heap_hold* hold) { delete hold; }
