#include "cuda_hooks.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "cuda_driver.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

using Lookup = void* (*)(void*, const char*);
using HostRegister = cuda::Result (*)(void*, std::size_t, unsigned);
using ExportRange = cuda::Result (*)(void*, std::uint64_t, std::size_t, int, unsigned long long);

std::atomic<HostRegister> real_host_register;
std::atomic<ExportRange> real_export_range;
std::mutex exports_mutex;

/// The inode tells a descriptor from an earlier one of the same number.
using FileIdentity = std::pair<int, ino_t>;

FileIdentity identify(int fd) {
  struct stat status = {};
  fstat(fd, &status);
  return {fd, status.st_ino};
}

std::map<FileIdentity, ExportedRange>& exports() {
  static auto* const all = new std::map<FileIdentity, ExportedRange>;
  return *all;
}

cuda::Result export_range(void* handle, std::uint64_t address, std::size_t bytes, int type,
                          unsigned long long flags) {
  const cuda::Result result = real_export_range.load()(handle, address, bytes, type, flags);
  if (result == 0) {
    const std::lock_guard lock(exports_mutex);
    exports()[identify(*static_cast<int*>(handle))] = {address, bytes};
  }
  return result;
}

bool is_uar(std::uintptr_t address) {
  std::FILE* maps = std::fopen("/proc/self/maps", "re");
  if (maps == nullptr) return false;
  bool found = false;
  for (char line[512]; !found && std::fgets(line, sizeof line, maps) != nullptr;) {
    if (std::strstr(line, kUarFileName) == nullptr) continue;
    char* dash = nullptr;
    const std::uintptr_t start = std::strtoul(line, &dash, 16);
    found = start <= address && address < std::strtoul(dash + 1, nullptr, 16);
  }
  std::fclose(maps);
  return found;
}

cuda::Result host_register(void* memory, std::size_t bytes, unsigned flags) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  if (settings().gpu_doorbell != GpuDoorbell::driver && is_uar(address)) {
    // A real UAR has no pages to pin.
    if ((flags & cuda::kIoMemory) == 0) return cuda::kInvalidValue;
    if (settings().gpu_doorbell == GpuDoorbell::refuse) return cuda::kNotPermitted;
    // libmlx5 maps it for writing only.
    const std::uintptr_t page = getpagesize();
    mprotect(reinterpret_cast<void*>(address / page * page), page, PROT_READ | PROT_WRITE);
    flags &= ~cuda::kIoMemory;
  }
  return real_host_register.load()(memory, bytes, flags);
}

/// Sanitizers call dlsym before anything else works, so this uses no guarded static.
[[gnu::noinline]] Lookup real_dlsym() {
  static constinit std::atomic<Lookup> real = nullptr;
  if (real == nullptr) real = reinterpret_cast<Lookup>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
  return real;
}

[[gnu::noinline]] void* look_up_in_library(void* library, const char* name) {
  void* const found = real_dlsym()(library, name);
  if (found != nullptr && std::strcmp(name, "cuMemHostRegister_v2") == 0) {
    real_host_register = reinterpret_cast<HostRegister>(found);
    return reinterpret_cast<void*>(&host_register);
  }
  if (found != nullptr && std::strcmp(name, "cuMemGetHandleForAddressRange") == 0) {
    real_export_range = reinterpret_cast<ExportRange>(found);
    return reinterpret_cast<void*>(&export_range);
  }
  return found;
}

}  // namespace

std::optional<ExportedRange> exported_range(int fd) {
  const std::lock_guard lock(exports_mutex);
  const auto known = exports().find(identify(fd));
  if (known == exports().end()) return std::nullopt;
  return known->second;
}

}  // namespace warpshmem::nic_model

// The two pseudo-handles are relative to the caller, which glibc finds by its return address. So
// theirs must be a tail call; Preload.KeepsTheMeaningOfRtldNext checks that it is.
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
  using namespace warpshmem::nic_model;
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) return look_up_in_library(handle, name);
  return reinterpret_cast<void* (*)(void*, const char*) noexcept>(real_dlsym())(handle, name);
}
