#include "core/backend/module_registry.h"

#include <dlfcn.h>

#include "runtime/base/error.h"
#include "runtime/base/log.h"
#include "runtime/base/shared_library.h"

namespace warpshmem {
namespace {

constexpr int kOutOfMemory = 2;  // cudaErrorMemoryAllocation

}  // namespace

void ModuleRegistry::give_state(DeviceCode& code, void* address, const DeviceState& state,
                                std::string_view origin) {
  serves_kernels_ = true;
  try {
    code.set_state(address, state);
  } catch (const Error& error) {
    throw Error(error.status(), error.what(), " (the device code is in ", origin,
                ", and the library is ", own_file(), ")");
  }
}

void ModuleRegistry::add(const warpshmem_module* module) {
  const std::lock_guard lock(mutex_);
  entries_.push_back({module, false});
  if (code_ != nullptr) unsettled_ = fill_missing() != 0;
}

void ModuleRegistry::remove(const warpshmem_module* module) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.module == module; });
}

bool ModuleRegistry::has_device_code() {
  const std::lock_guard lock(mutex_);
  return !entries_.empty();
}

Undo ModuleRegistry::serve(DeviceCode& code, const DeviceState& state) {
  Undo service([this] {
    const std::lock_guard lock(mutex_);
    code_ = nullptr;
    serves_kernels_ = false;
    for (Entry& entry : entries_) entry.filled = false;
  });
  {
    const std::lock_guard lock(mutex_);
    code_ = &code;
    state_ = state;
  }
  settle_now();
  return service;
}

int ModuleRegistry::fill_missing() {
  int last_error = 0;
  code_->in_context([&] {
    for (Entry& entry : entries_) {
      if (entry.filled) continue;
      void* address = nullptr;
      const int error = entry.module->locate_state(&address);
      const std::string file =
          file_that_holds(reinterpret_cast<const void*>(entry.module->locate_state));
      // Any other cause also keeps the module's kernels from launching, so none runs blind.
      if (error == kOutOfMemory) {
        throw Error(Status::out_of_memory, "the GPU has no memory left to load the device code in ",
                    file);
      }
      if (error != 0) {
        last_error = error;
        continue;
      }
      give_state(*code_, address, state_, file);
      entry.filled = true;
    }
  });
  return last_error;
}

void ModuleRegistry::settle_now() {
  const std::lock_guard lock(mutex_);
  unsettled_ = false;
  if (code_ == nullptr) return;
  if (const int error = fill_missing(); error != 0) {
    log_warning("some device code of this program cannot be loaded (CUDA runtime error ", error,
                "), so its kernels cannot be launched; was it compiled for this GPU?");
  }
}

CUfunc_st* ModuleRegistry::find_kernel(const void* symbol) {
  using Locate = int (*)(const void*, CUfunc_st**);
  // The program's shared CUDA runtime may know a kernel whose file does not include our headers.
  const auto shared_runtime = reinterpret_cast<Locate>(dlsym(RTLD_DEFAULT, "cudaGetFuncBySymbol"));
  const std::lock_guard lock(mutex_);
  CUfunc_st* function = nullptr;
  code_->in_context([&] {
    const auto finds = [&](Locate locate) {
      return locate != nullptr && locate(symbol, &function) == 0;
    };
    for (const Entry& entry : entries_) {
      if (finds(entry.module->locate_kernel)) return;
    }
    if (!finds(shared_runtime)) {
      throw Error(Status::launch_failed, symbol, " is not a kernel of this program for this GPU");
    }
  });
  return function;
}

}  // namespace warpshmem
