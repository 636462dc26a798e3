// The host and stream entry points of every call in warpshmem/api/calls.h.
#include <type_traits>

#include "core/api/host_caller.h"
#include "nvshmem_host.h"
#include "warpshmem/api/version.h"
#include "warpshmem/copy/tma_copy.h"

#define WARPSHMEM_DEFINE_ON(on_stream, R, name, parameters, ...)                           \
  R name parameters {                                                                      \
    [[maybe_unused]] const warpshmem::HostCaller caller(warpshmem::on_selected_job(#name), \
                                                        on_stream, !std::is_void_v<R>);    \
    return __VA_ARGS__;                                                                    \
  }
#define WARPSHMEM_THREAD_SCOPE(...) WARPSHMEM_DEFINE_ON(std::nullopt, __VA_ARGS__)
#define WARPSHMEM_STREAM_SCOPE(...) WARPSHMEM_DEFINE_ON(stream, __VA_ARGS__)
#define WARPSHMEM_GROUP_SCOPE(...)

WARPSHMEM_ALL_CALLS
