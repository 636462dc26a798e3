#include "transports/host_pages.h"

#include <sys/mman.h>

namespace warpshmem {

HostPages::HostPages(std::size_t bytes, GpuAccess* gpu) : size_(bytes) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw system_failure(concat("getting ", format_bytes(bytes), " for a transport"));
  }
  data_ = static_cast<std::byte*>(start);
  mapping_ = Undo([start, bytes] { munmap(start, bytes); });
  // After a fork, a page that a NIC writes must not be swapped for a copy.
  madvise(start, bytes, MADV_DONTFORK);
  // The kernel pins each page that a provider copies from, every time.
  madvise(start, bytes, MADV_HUGEPAGE);
  if (gpu != nullptr) pinning_ = gpu->pin(start, bytes);
}

}  // namespace warpshmem
