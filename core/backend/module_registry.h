// The program's source files that hold device code (see warpshmem/state/module.h). They come and go
// as shared libraries load, at any time and on any thread.
#pragma once

#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

#include "core/backend/device_code.h"
#include "warpshmem/state/state.h"

namespace warpshmem {

class ModuleRegistry {
 public:
  void add(const warpshmem_module* module);
  void remove(const warpshmem_module* module);
  [[nodiscard]] bool has_device_code();

  /// Gives `state` to every module, now and as more arrive, until the result is dropped.
  [[nodiscard]] Undo serve(DeviceCode& code, const DeviceState& state);

  /// DeviceCode::set_state, with an error that names the files of both sides. It also serves
  /// modules that the program loads by itself.
  void give_state(DeviceCode& code, void* address, const DeviceState& state,
                  std::string_view origin);

  /// Whether any module has been given the state that is being served. It never waits.
  [[nodiscard]] bool serves_kernels() const { return serves_kernels_; }

  /// Under -rdc a file can register before the CUDA runtime knows its library. Each later file
  /// tries again. This is the last try, which the end of the link or a later call makes.
  void settle() {
    if (unsettled_.load(std::memory_order_relaxed)) settle_now();
  }

  /// For a module's `locate_state` alone, which we call while we hold the lock.
  [[nodiscard]] void* state_beside(CUfunc_st* kernel) { return code_->find_state(kernel); }

  /// The driver's handle for the kernel that the program's host code calls `symbol`.
  [[nodiscard]] CUfunc_st* find_kernel(const void* symbol);

 private:
  struct Entry {
    const warpshmem_module* module;
    bool filled;
  };

  /// Gives the CUDA runtime's error for the last module that it could not find, or 0.
  int fill_missing();
  void settle_now();

  std::mutex mutex_;
  std::vector<Entry> entries_;
  DeviceCode* code_ = nullptr;
  DeviceState state_;
  std::atomic<bool> unsettled_ = false;
  std::atomic<bool> serves_kernels_ = false;
};

}  // namespace warpshmem
