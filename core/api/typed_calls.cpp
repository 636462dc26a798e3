// The host and stream entry points of every call in warpshmem/api/calls.h.
#include <type_traits>

#include "core/api/host_caller.h"
#include "nvshmem_host.h"
#include "warpshmem/api/version.h"
#include "warpshmem/copy/tma_copy.h"

#define WARPSHMEM_DEFINE_ON(queue, R, name, parameters, ...)                               \
  R name parameters {                                                                      \
    [[maybe_unused]] const warpshmem::HostCaller caller(#name, queue, !std::is_void_v<R>); \
    return __VA_ARGS__;                                                                    \
  }
#define WARPSHMEM_THREAD_FORM(...) WARPSHMEM_DEFINE_ON(std::nullopt, __VA_ARGS__)
#define WARPSHMEM_STREAM_FORM(...) WARPSHMEM_DEFINE_ON(stream, __VA_ARGS__)
#define WARPSHMEM_GROUP_FORM(...)

WARPSHMEM_ALL_CALLS
