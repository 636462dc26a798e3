// The library's kernels, shared by their source (kernels.cu) and their launcher (kernel_set.h).
#pragma once

#include "core/backend/bounce_pipeline.h"
#include "core/collectives/work.h"
#include "warpshmem/operations/wait.h"
#include "warpshmem/state/state.h"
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
