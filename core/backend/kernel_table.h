// The library's kernels, shared by their source (kernels.cu) and their launcher (kernel_set.h).
#pragma once

#include "core/backend/bounce_pipeline.h"
#include "core/collectives/work.h"
#include "warpshmem/operations/wait.h"
#include "warpshmem/state/window.h"
#include "warpshmem/transport/ibgda_wqe.h"

namespace warpshmem {

/// The threads of each block of a kernel that moves much data.
constexpr unsigned kBulkThreads = 512;
constexpr unsigned kWarpThreads = 32;

struct CopyWork {
  void* to;
  const void* from;
  size_t bytes;
};

/// A put or a get that goes by the proxy or IBGDA.
struct RequestWork {
  void* remote;
  void* local;
  size_t bytes;
  Target target;
  bool puts;
  bool local_on_host;  ///< the proxy is to copy it, since a kernel may not be able to
  Completion completion;
  Signal signal;  ///< follows a put, unless its address is null
};

/// The same for a long one whose local buffer is outside the heap, by a warp for each slot.
struct BouncedWork {
  RequestWork request;
  BounceBuffer* buffer;
};
static_assert(BounceBuffer::kSlots * kWarpThreads <= kBulkThreads);

/// A request of IBGDA's self-test.
struct PostWork {
  ibgda::Wqe wqe;
  uint32_t endpoint;
};

struct StoreWork {
  void* to;
  uint64_t bits;
  unsigned width;
  Target target;
};

struct StridedWork {
  Strided strided;
  Target target;
  bool puts;
};

struct AtomicWork {
  Atomic atomic;
  Target target;
  uint64_t* result;  ///< in pinned memory, or null
};

struct QuietWork {};

/// A put or a get of a window.
struct PagesWork {
  static constexpr unsigned kMostCarried = 256;

  WindowHandle window;
  PageTransfer pages;
  BounceBuffer* buffer;  ///< or null
  /// Indices from host memory travel with the launch, in place of the lists of `pages`.
  bool carries_window_pages;
  bool carries_local_pages;
  int32_t window_pages[kMostCarried];
  int32_t local_pages[kMostCarried];

  [[nodiscard]] WARPSHMEM_INLINE PageTransfer transfer() const {
    PageTransfer whole = pages;
    if (carries_window_pages) whole.window_pages = {window_pages, sizeof(int32_t)};
    if (carries_local_pages) whole.local_pages = {local_pages, sizeof(int32_t)};
    return whole;
  }
};

/// What a warp copies of a mapped window at a time.
constexpr size_t kPagePiece = size_t{4} << 10;

struct WindowSignalWork {
  WindowHandle window;
  WindowSignal signal;
  bool completes;  ///< before the kernel ends
};

}  // namespace warpshmem

/// X(name, the type of its work). Each kernel takes its work and then the DeviceState, by value,
/// so that what a short kernel reads of them lies in few cache lines.
#define WARPSHMEM_KERNELS(X) \
  X(copy, CopyWork)          \
  X(request, RequestWork)    \
  X(bounced, BouncedWork)    \
  X(post, PostWork)          \
  X(store, StoreWork)        \
  X(strided, StridedWork)    \
  X(atomic, AtomicWork)      \
  X(wait, WaitCondition)     \
  X(quiet, QuietWork)

/// The same for window_kernels.cu.
#define WARPSHMEM_WINDOW_KERNELS(X) X(pages, PagesWork) X(part_signal, WindowSignalWork)

/// The same for collective_kernels.cu, which also has two kernels for each X(name, the type of the
/// call) of a flat team: one by the LL protocol, and one for large calls.
#define WARPSHMEM_COLLECTIVE_KERNELS(X) \
  X(sync, CollectiveWork) X(sweep, CollectiveWork) X(messages, MessageWork)
#define WARPSHMEM_FLAT_CALLS(X)                                 \
  X(any, AnyCollective)                                         \
  X(reduce, CommonCollective<CallKind::reduce>)                 \
  X(reduce_scatter, CommonCollective<CallKind::reduce_scatter>) \
  X(fcollect, CommonCollective<CallKind::fcollect>)             \
  X(alltoall, CommonCollective<CallKind::alltoall>)
