#include <nvshmem.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "tests/job/platform.h"

namespace platform {

bool is_usable() { return true; }

void select_device() {}

void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

std::size_t memory_in_use() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

std::size_t memory_size() { return sysconf(_SC_PHYS_PAGES) * getpagesize(); }

// The C library reserves 64 MiB for each further thread that allocates at one time.
std::size_t memory_wobble() { return std::size_t{160} << 20; }

bool supports_rdma() { std::abort(); }

bool is_rdma_capable(const void* /*address*/) { std::abort(); }

void pose_as_another_layout() { std::abort(); }

void launch_late_barrier(int /*team*/, double /*seconds*/) { std::abort(); }

void put(long* destination, long value, int pe) { nvshmem_long_p(destination, value, pe); }

void wait_until_set(long* word) { nvshmem_long_wait_until(word, NVSHMEM_CMP_NE, 0); }

void global_exit(int status) { nvshmem_global_exit(status); }

}  // namespace platform
