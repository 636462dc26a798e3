#include "runtime/heap/host_mapper.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/topology/host.h"
#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

Mapper::Reservation HostMapper::reserve(std::size_t bytes) {
  const std::size_t padded = bytes + kSlotAlignment;
  void* range = mmap(nullptr, padded, PROT_NONE, kReserved, -1, 0);
  if (range == MAP_FAILED) {
    const Error cause = system_failure(concat("reserving ", format_bytes(bytes), " of addresses"));
    throw Error(cause.status(), cause.what(), "; lower WARPSHMEM_MAX_HEAP_SIZE");
  }
  return {static_cast<char*>(range) + (0 - address_bits(range)) % kSlotAlignment,
          Undo([range, padded] { munmap(range, padded); })};
}

FileDescriptor HostMapper::create(std::size_t bytes) {
  // The kernel would grant any size and kill a process later, so the limits are applied here.
  if (const std::size_t available = host_memory_available(); bytes > available / node_pes_) {
    throw Error(Status::out_of_memory, "cannot get ", format_bytes(bytes),
                " of host memory for each of ", node_pes_, " PEs; ", format_bytes(available),
                " is free");
  }
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw Error(Status::out_of_memory, "cannot get ", format_bytes(bytes),
                " of shared memory; `ulimit -f` allows ", format_bytes(limit.rlim_cur), ", and ",
                format_bytes(host_memory_available()), " is free");
  }
  FileDescriptor memory(memfd_create("warpshmem-heap", MFD_CLOEXEC));
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    throw system_failure(concat("making ", format_bytes(bytes), " of shared memory"));
  }
  return memory;
}

Undo HostMapper::map(char* address, std::size_t bytes, const FileDescriptor& memory) {
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(), 0) ==
      MAP_FAILED) {
    throw system_failure(concat("mapping ", format_bytes(bytes), " of shared memory"));
  }
  return Undo([address, bytes] {
    // NOLINTNEXTLINE(bugprone-unused-return-value): at worst the memory goes with the reservation
    static_cast<void>(mmap(address, bytes, PROT_NONE, kReserved | MAP_FIXED, -1, 0));
  });
}

}  // namespace warpshmem
