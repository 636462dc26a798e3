// The symmetric heap, and buffers that the program registers.
#include "core/api/boundary.h"
#include "core/api/file_calls.h"
#include "nvshmem_host.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

namespace {

/// A CollectiveError reaches every PE and leaves the heap whole, so it gives null. Anything else,
/// such as unequal sizes, leaves no way to go on.
template <class Action>
void* or_null(const ApiCall& call, Action action) {
  return or_abort(call, [&](Job& job) -> void* {
    SymmetricHeap& heap = job.started().heap();
    const std::unique_lock claimed = heap.claim();
    job.settle_modules();
    try {
      return action(heap);
    } catch (const CollectiveError&) {
      report_current_error(call);
      return nullptr;
    }
  });
}

void* allocate(const ApiCall& call, std::size_t bytes, std::size_t alignment, bool zeroed) {
  if (bytes == 0) return nullptr;
  return or_null(call, [&](SymmetricHeap& heap) {
    return heap.allocate({call.name, bytes, alignment, zeroed});
  });
}

}  // namespace

void* nvshmem_malloc(size_t size) {
  return allocate(on_selected_job(__func__), size, SymmetricHeap::kDefaultAlignment, false);
}

void* nvshmem_calloc(size_t count, size_t size) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return allocate(on_selected_job(__func__), bytes, SymmetricHeap::kDefaultAlignment, true);
}

void* nvshmem_align(size_t alignment, size_t size) {
  return allocate(on_selected_job(__func__), size, alignment, false);
}

void nvshmem_free(void* address) {
  if (address == nullptr) return;
  or_abort(on_selected_job(__func__), [&](Job& job) {
    SymmetricHeap& heap = job.started().heap();
    const std::unique_lock claimed = heap.claim();
    await_file_transfers(address, heap.size_of(address));
    heap.free(address);
  });
}

void* nvshmemx_buffer_register_symmetric(void* buffer, size_t size, int /*flags*/) {
  return or_null(on_selected_job(__func__),
                 [&](SymmetricHeap& heap) { return heap.register_buffer(buffer, size, nullptr); });
}

void* nvshmemx_buffer_register_symmetric_at_preferred_address(void* buffer, size_t size,
                                                              void* preferred, int /*flags*/) {
  return or_null(on_selected_job(__func__), [&](SymmetricHeap& heap) {
    return heap.register_buffer(buffer, size, preferred);
  });
}

int nvshmemx_buffer_unregister_symmetric(void* address, size_t size) {
  await_file_transfers(address, size);
  return or_code(on_selected_job(__func__), [&](Job& job) {
    SymmetricHeap& heap = job.started().heap();
    const std::unique_lock claimed = heap.claim();
    heap.unregister_buffer(address, size);
  });
}

int nvshmemx_buffer_register(void* buffer, size_t size) {
  return or_code(on_selected_job(__func__),
                 [&](Job& job) { job.started().local_buffers().add(buffer, size); });
}

int nvshmemx_buffer_unregister(void* buffer) {
  return or_code(on_selected_job(__func__),
                 [&](Job& job) { job.started().local_buffers().remove(buffer); });
}

void nvshmemx_buffer_unregister_all() {
  const ApiCall call = on_selected_job(__func__);
  if (call.resources() == nullptr) return;
  or_abort(call, [](Job& job) { job.started().local_buffers().clear(); });
}
