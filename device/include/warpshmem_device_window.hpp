// The handle by which a kernel acts on a window. docs/windows.md explains it.
//
// Include this before any other header of the library, so that the file's waits end at an abort.
#pragma once

#include "warpshmem_device_job.hpp"

#include "warpshmem/api/window_caller.h"
#include "warpshmem/api/windows.h"

WARPSHMEM_BEGIN_INLINED
namespace warpshmem {

// The threads that make a call together. The host's pass over a kernel needs only the names.
#ifdef __CUDA_ARCH__
struct ThreadScope {
  using Group = Thread;
};
struct WarpScope {
  using Group = Warp;
};
struct BlockScope {
  using Group = Block;
};
#else
struct ThreadScope {
  using Group = HostThread;
};
struct WarpScope {};
struct BlockScope {};
#endif

/// Its members are the calls of warpshmem/api/windows.h. All threads of a `Scope` make a call
/// together, with the same arguments. A bad argument, or a window that is gone, fails the job.
///
/// A kernel declares the parameter `const __grid_constant__`, or else copies it to its stack.
class DeviceWindow {
 public:
#ifndef __CUDACC_RTC__
  /// On the host, for a window of the selected job. It gives 0 or an error code. Kernels may hold
  /// the handle until that job is closed.
  [[nodiscard]] int open(warpshmem_window_t window) {
    return warpshmem_window_device_state(window, &state_);
  }
#endif

  [[nodiscard]] WARPSHMEM_INLINE size_t size(int pe) const { return target(pe).part().bytes; }

  template <class Scope = ThreadScope>
  WARPSHMEM_INLINE void put(size_t offset, const void* source, size_t bytes, int pe) const {
    move<Scope>({true, pe, offset, bytes_at(source), bytes, bytes});
  }
  template <class Scope = ThreadScope>
  WARPSHMEM_INLINE void get(size_t offset, void* dest, size_t bytes, int pe) const {
    move<Scope>({false, pe, offset, bytes_at(dest), bytes, bytes});
  }
  template <class Scope = ThreadScope>
  WARPSHMEM_INLINE void put_pages(size_t offset, const void* source, size_t bytes,
                                  const warpshmem_pages_t& pages, int pe) const {
    move<Scope>(with_pages({true, pe, offset, bytes_at(source), bytes, 0}, pages));
  }
  template <class Scope = ThreadScope>
  WARPSHMEM_INLINE void get_pages(size_t offset, void* dest, size_t bytes,
                                  const warpshmem_pages_t& pages, int pe) const {
    move<Scope>(with_pages({false, pe, offset, bytes_at(dest), bytes, 0}, pages));
  }

  /// One thread calls it. It follows the puts of every scope that the thread has been in.
  WARPSHMEM_INLINE void signal(size_t offset, uint64_t value, int sig_op, int pe) const {
    target(pe).signal({pe, sig_op, offset, value});
  }

  /// Gives the value that it has seen. It also returns when the job fails.
  WARPSHMEM_INLINE uint64_t wait_until(size_t offset, int cmp, uint64_t value) const {
    const uint64_t* const word = target(state_.job.my_pe).own_word(offset);
    return Caller<Thread, Router>({}, Router(state_.job))
        .wait(condition_on(true, WaitCondition::Goal::value, word, cmp, value));
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE WindowTarget target(int pe) const {
    return {state_.job, state_.handle, pe};
  }
  static WARPSHMEM_INLINE char* bytes_at(const void* buffer) {
    return static_cast<char*>(const_cast<void*>(buffer));
  }

  [[nodiscard]] WARPSHMEM_INLINE PageTransfer with_pages(PageTransfer transfer,
                                                         const warpshmem_pages_t& pages) const {
    if (!set_pages(transfer, pages)) Router(state_.job).raise(DeviceError::bad_index_width, 0);
    return transfer;
  }

  template <class Scope>
  WARPSHMEM_INLINE void move([[maybe_unused]] const PageTransfer& pages) const {
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)
    const typename Scope::Group group = {};
    if (pages.is_empty()) return group.sync();
    WindowTransfer(state_.job, state_.handle, pages).run(group);
#endif
  }

  WindowState state_;
};

}  // namespace warpshmem
WARPSHMEM_END_INLINED
