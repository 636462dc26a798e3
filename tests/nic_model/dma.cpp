#include "dma.h"

#include <cstring>

#include "gpu_copier.h"

namespace warpshmem::nic_model {
namespace {

template <class Word>
bool copy_word(void* to, const void* from, std::size_t bytes) {
  const auto both = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if (bytes != sizeof(Word) || both % sizeof(Word) != 0) return false;
  const Word word = __atomic_load_n(static_cast<const Word*>(from), __ATOMIC_RELAXED);
  __atomic_store_n(static_cast<Word*>(to), word, __ATOMIC_RELAXED);
  return true;
}

/// memcpy stores a short word twice, which could set a flag again that its reader has cleared.
void copy(void* to, const void* from, std::size_t bytes) {
  // The fences pair with the program's acquire of a flag or CQE, and its release of a record.
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
  if (!copy_word<std::uint64_t>(to, from, bytes) && !copy_word<std::uint32_t>(to, from, bytes) &&
      !copy_word<std::uint16_t>(to, from, bytes) && !copy_word<std::uint8_t>(to, from, bytes)) {
    std::memcpy(to, from, bytes);
  }
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

}  // namespace

void Dma::read(void* to, Place from, std::size_t bytes) {
  if (bytes == 0) return;
  if (from.gpu == nullptr) return copy(to, reinterpret_cast<const void*>(from.address), bytes);
  switch_to(from.gpu);
  from.gpu->read(to, from.address, bytes);
}

void Dma::write(Place to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  switch_to(to.gpu);
  if (to.gpu == nullptr) return copy(reinterpret_cast<void*>(to.address), from, bytes);
  to.gpu->write(to.address, from, bytes);
}

void Dma::finish() { switch_to(nullptr); }

void Dma::switch_to(GpuCopier* copier) {
  GpuCopier* const previous = busy_;
  busy_ = copier;
  if (previous != nullptr && previous != copier) previous->finish();
}

}  // namespace warpshmem::nic_model
