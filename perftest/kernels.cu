// One kernel per operation and scope, so that no case pays for another's registers.
#include "perftest/loops.h"

namespace warpshmem::perf {
namespace {

template <Operation operation, Scope scope, int bound = most_threads(operation)>
__global__ void __launch_bounds__(bound) measured_kernel(const Work work) {
  run_loop<operation, scope>(work, own_group<scope>());
}

// A plain launch is enough: the kernels that wait for a peer have one block.
template <Operation operation, Scope scope>
void launch_in_scope([[maybe_unused]] const Case& measured, [[maybe_unused]] const Work& work) {
  [[maybe_unused]] const Grid grid = measured.grid;
  if constexpr (operation == Operation::moe) {
    launch_moe(grid, work);
  } else if constexpr (gives_smem(operation)) {
    launch_with_smem(measured, work);
  } else if constexpr (is_plain(operation)) {
    launch_plain(measured, work);
  } else if constexpr (has_scope(operation, scope)) {
    measured_kernel<operation, scope><<<grid.blocks, grid.threads, 0, work.stream>>>(work);
  }
}

}  // namespace

void launch_kernel(const Case& measured, const Work& work) {
  visit_operation(measured.operation, [&](auto constant) {
    constexpr Operation operation = decltype(constant)::value;
    visit_kernel_scope(measured.scope, [&](auto scope) {
      launch_in_scope<operation, decltype(scope)::value>(measured, work);
    });
  });
}

}  // namespace warpshmem::perf
