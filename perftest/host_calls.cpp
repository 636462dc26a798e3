// The host and stream scopes.
#include <stdexcept>

#include "perftest/loops.h"

namespace warpshmem::perf {
namespace {

constexpr bool host_has([[maybe_unused]] Operation operation) {
#ifdef WARPSHMEM_VERSION
  return true;
#else
  return operation != Operation::atomic_add && operation != Operation::fetch_add &&
         operation != Operation::compare_swap && operation != Operation::ping_pong &&
         operation != Operation::put_signal && !is_on_files(operation);
#endif
}

void malloc_free_loop(const Work& work) {
  for (int i = 0; i < work.iterations; ++i) {
    void* const block = nvshmem_malloc(work.bytes);
    if (block == nullptr) throw std::runtime_error("nvshmem_malloc returned NULL");
    nvshmem_free(block);
  }
}

}  // namespace

bool library_has(Operation operation, Scope scope) {
#ifndef WARPSHMEM_VERSION
  if (gives_smem(operation) || is_on_windows(operation)) return false;
#endif
  return has_scope(operation, scope) && (scope != Scope::host || host_has(operation));
}

void issue_from_host(const Case& measured, const Work& work) {
  visit_operation(measured.operation, [&](auto constant) {
    constexpr Operation operation = decltype(constant)::value;
    if constexpr (operation == Operation::malloc_free) {
      malloc_free_loop(work);
    } else if constexpr (!is_startup(operation) && !is_on_files(operation) &&
                         !is_on_windows(operation) && has_scope(operation, Scope::host) &&
                         host_has(operation)) {
      if (measured.scope == Scope::host) run_loop<operation, Scope::host>(work, {});
    }
    if constexpr (has_scope(operation, Scope::stream) && !is_on_windows(operation)) {
      if (measured.scope == Scope::stream) run_loop<operation, Scope::stream>(work, {});
    }
  });
}

}  // namespace warpshmem::perf
