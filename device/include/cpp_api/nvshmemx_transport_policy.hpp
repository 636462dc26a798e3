// Device calls whose template arguments name the transport. Each gives 0 or an NVSHMEMX_ERROR_*
// code. nvshmemx.h includes this if NVSHMEMX_ENABLE_TRANSPORT_POLICY is defined.
#pragma once

#include "../nvshmem.h"

namespace nvshmemx {

// NOLINTBEGIN(readability-identifier-naming): NVSHMEM's names
namespace addressing {
struct Pointer {};
struct CFT {};
struct Auto {};
}  // namespace addressing

namespace transport_policy {
struct Auto {};
struct SM {};
struct TMA {};
struct CE {};
struct Network {};
}  // namespace transport_policy

enum class threadgroup { thread, warp, block };

namespace memory_space {
enum class source { shared, global, generic };
enum class dest { shared, global, generic };
}  // namespace memory_space
// NOLINTEND(readability-identifier-naming)

}  // namespace nvshmemx

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY) && \
    !defined(NVSHMEM_DEVICE_DECLARATIONS_ONLY)

// The host pass of a compilation only needs the signatures.
#ifdef __CUDA_ARCH__
WARPSHMEM_BEGIN_INLINED
#include "../warpshmem/api/policy_caller.h"
WARPSHMEM_END_INLINED

namespace warpshmem {

template <class Addressing, class Transport>
struct PolicyOf {
  static_assert(sizeof(Addressing) == 0, "no transport has this addressing and this policy");
};
#define WARPSHMEM_POLICY(Addressing, Transport, policy)                                      \
  template <>                                                                                \
  struct PolicyOf<nvshmemx::addressing::Addressing, nvshmemx::transport_policy::Transport> { \
    static constexpr Policy value = Policy::policy;                                          \
  };
WARPSHMEM_POLICY(Auto, Auto, any)
WARPSHMEM_POLICY(Auto, SM, any)
WARPSHMEM_POLICY(Pointer, Auto, any)
WARPSHMEM_POLICY(CFT, Auto, any)
WARPSHMEM_POLICY(Pointer, SM, mapped)
WARPSHMEM_POLICY(Pointer, TMA, tma)
WARPSHMEM_POLICY(Auto, TMA, tma)
WARPSHMEM_POLICY(Auto, Network, network)
WARPSHMEM_POLICY(CFT, TMA, endpoints)
#undef WARPSHMEM_POLICY

template <nvshmemx::threadgroup>
struct GroupOf {
  using type = Thread;
};
template <>
struct GroupOf<nvshmemx::threadgroup::warp> {
  using type = Warp;
};
template <>
struct GroupOf<nvshmemx::threadgroup::block> {
  using type = Block;
};

}  // namespace warpshmem

// The policy's own checks give codes, so WARPSHMEM_CHECKED adds none.
#define WARPSHMEM_POLICY_BODY(needs_stages, ...)                                             \
  constexpr warpshmem::Policy kPolicy = warpshmem::PolicyOf<A, P>::value;                    \
  constexpr bool kIsBlock = S == nvshmemx::threadgroup::block;                               \
  static_assert(kPolicy != warpshmem::Policy::tma || kIsBlock || !(needs_stages),            \
                "only a block can have the TMA get, or put from global memory");             \
  using Caller = warpshmem::Caller<typename warpshmem::GroupOf<S>::type, warpshmem::Router>; \
  const Caller caller({}, warpshmem::Router(warpshmem_module_state));                        \
  return warpshmem::PolicyCaller<Caller, kPolicy>(caller, kIsBlock).__VA_ARGS__;
#else
#define WARPSHMEM_POLICY_BODY(...) return NVSHMEMX_SUCCESS;
#endif

// clang-format off
#define WARPSHMEM_POLICY_PARAMETERS class A, class P, nvshmemx::threadgroup S
#define WARPSHMEM_SPACE(end, space) nvshmemx::memory_space::end::space

#define WARPSHMEM_POLICY_PUT(name, parameters, ...)                                                \
  template <class T, WARPSHMEM_POLICY_PARAMETERS,                                                  \
            nvshmemx::memory_space::source From = WARPSHMEM_SPACE(source, generic),                \
            nvshmemx::memory_space::dest To = WARPSHMEM_SPACE(dest, global)>                       \
  __device__ __forceinline__ int nvshmemx_##name parameters {                                      \
    static_assert(To == WARPSHMEM_SPACE(dest, global), "a put's destination is global memory");    \
    WARPSHMEM_POLICY_BODY(From == WARPSHMEM_SPACE(source, global), transfer(__VA_ARGS__))          \
  }

#define WARPSHMEM_POLICY_TRANSFERS(suffix, completion)                                             \
  WARPSHMEM_POLICY_PUT(put##suffix, (T* dest, const T* source, size_t nelems, int pe),             \
    {true, dest, source, nelems * sizeof(T), pe}, warpshmem::Completion::completion)               \
  WARPSHMEM_POLICY_PUT(put_signal##suffix,                                                         \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op,     \
     int pe),                                                                                      \
    {true, dest, source, nelems * sizeof(T), pe, true, {sig_addr, signal, sig_op}},                \
    warpshmem::Completion::completion)                                                             \
  template <class T, WARPSHMEM_POLICY_PARAMETERS,                                                  \
            nvshmemx::memory_space::source From = WARPSHMEM_SPACE(source, global),                 \
            nvshmemx::memory_space::dest To = WARPSHMEM_SPACE(dest, generic)>                      \
  __device__ __forceinline__ int nvshmemx_get##suffix(T* dest, const T* source, size_t nelems,     \
                                                      int pe) {                                    \
    static_assert(From == WARPSHMEM_SPACE(source, global), "a get's source is global memory");     \
    WARPSHMEM_POLICY_BODY(true, transfer({false, source, dest, nelems * sizeof(T), pe},            \
                                         warpshmem::Completion::completion))                       \
  }

#define WARPSHMEM_POLICY_CALL(name, parameters, ...)                                               \
  template <WARPSHMEM_POLICY_PARAMETERS>                                                           \
  __device__ __forceinline__ int nvshmemx_##name parameters {                                      \
    WARPSHMEM_POLICY_BODY(false, __VA_ARGS__)                                                      \
  }

WARPSHMEM_POLICY_TRANSFERS(, blocking)
WARPSHMEM_POLICY_TRANSFERS(_nbi, at_quiet)
WARPSHMEM_POLICY_CALL(signal_op, (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe),
  signal({sig_addr, signal, sig_op}, pe))
WARPSHMEM_POLICY_CALL(quiet, (), quiet())
WARPSHMEM_POLICY_CALL(fence, (), fence())
WARPSHMEM_POLICY_CALL(flush, (), flush())

/// The code that a put would give. Nothing is moved.
template <WARPSHMEM_POLICY_PARAMETERS,
          nvshmemx::memory_space::source = WARPSHMEM_SPACE(source, generic)>
__device__ __forceinline__ int nvshmemx_rma_capability(const void* remote, const void* local,
                                                       size_t bytes, int pe) {
  WARPSHMEM_POLICY_BODY(false, capability({true, remote, local, bytes, pe}))
}

/// The same for a get.
template <WARPSHMEM_POLICY_PARAMETERS, nvshmemx::memory_space::dest>
__device__ __forceinline__ int nvshmemx_rma_capability(const void* remote, const void* local,
                                                       size_t bytes, int pe) {
  WARPSHMEM_POLICY_BODY(false, capability({false, remote, local, bytes, pe}))
}
// clang-format on

#endif
