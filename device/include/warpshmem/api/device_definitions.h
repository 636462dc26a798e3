// The device definitions of the calls in calls.h. Only the device pass of a compilation sees them;
// in the host pass the same names are the library's entry points.
#pragma once

#ifdef WARPSHMEM_CHECKED
#include "checked_caller.h"
#else
#include "caller.h"
#endif
#include "../state/module.h"
#include "../transport/router.h"
#include "calls.h"
#include "version.h"

#define WARPSHMEM_CALLS_ARE_DEFINED

namespace warpshmem {

#ifdef WARPSHMEM_CHECKED
template <class Group>
struct CheckedModuleCaller : CheckedCaller<Group, Router> {
  explicit WARPSHMEM_INLINE CheckedModuleCaller(const char* name)
      : CheckedCaller<Group, Router>({}, Router(warpshmem_module_state), name) {}
};
#define WARPSHMEM_CALLER(Group, name) warpshmem::CheckedModuleCaller<warpshmem::Group> caller(#name)
#else
template <class Group>
struct ModuleCaller : Caller<Group, Router> {
  WARPSHMEM_INLINE ModuleCaller() : Caller<Group, Router>({}, Router(warpshmem_module_state)) {}
};
#define WARPSHMEM_CALLER(Group, name) warpshmem::ModuleCaller<warpshmem::Group> caller
#endif

}  // namespace warpshmem

#define WARPSHMEM_THREAD_SCOPE(R, name, parameters, ...)  \
  __host__ __device__ __forceinline__ R name parameters { \
    const WARPSHMEM_CALLER(Thread, name);                 \
    return __VA_ARGS__;                                   \
  }
#define WARPSHMEM_GROUP_SCOPE(Group, R, name, parameters, ...) \
  __device__ __forceinline__ R name parameters {               \
    const WARPSHMEM_CALLER(Group, name);                       \
    return __VA_ARGS__;                                        \
  }
#ifdef __CUDACC_RTC__
#define WARPSHMEM_STREAM_SCOPE(...)
#else
#define WARPSHMEM_STREAM_SCOPE(R, name, parameters, ...) R name parameters;
#endif

extern "C" {
WARPSHMEM_ALL_CALLS
}

#undef WARPSHMEM_THREAD_SCOPE
#undef WARPSHMEM_GROUP_SCOPE
#undef WARPSHMEM_STREAM_SCOPE
