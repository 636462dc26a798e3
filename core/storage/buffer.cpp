#include "core/storage/buffer.h"

#include <cstdint>
#include <cstring>

#include "runtime/base/error.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "core/storage/gpu_buffer.h"
#endif

namespace warpshmem::storage {

void Copier::begin(int /*half*/, void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

std::unique_ptr<Copier> Buffer::make_copier() const { return std::make_unique<Copier>(); }

std::unique_ptr<Buffer> buffer_at(const void* address, std::size_t bytes,
                                  [[maybe_unused]] CUstream_st* stream) {
  if (address == nullptr && bytes != 0) throw Error(Status::invalid_value, "the buffer is null");
  if (bytes > PTRDIFF_MAX) {
    throw Error(Status::invalid_value, bytes, " bytes is more than any memory holds");
  }
  void* const memory = const_cast<void*>(address);
#ifdef WARPSHMEM_WITH_CUDA
  if (bytes != 0) {
    if (auto known = cuda_buffer_at(memory, bytes, stream)) return known;
  }
#endif
  return std::make_unique<Buffer>(memory);
}

}  // namespace warpshmem::storage
