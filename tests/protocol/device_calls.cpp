// Pe::collective: the templates of a program's kernels, on CPU threads.
#include "core/collectives/requests.h"
#include "tests/protocol/machine.h"

namespace warpshmem::testing {
namespace {

/// A kernel's reducer is a constant. One for all types keeps this file quick to compile.
template <CallKind Known>
struct DeviceCall : CollectiveOf<Known> {
  [[nodiscard]] AnyReducer reducer(bool /*is_first*/ = true, bool /*is_last*/ = true) const {
    return {this->reduction, 1};
  }
};

template <class Group>
int call_as(const Group& group, const TestRouter& routes, const Collective& call) {
  const Caller<Group, TestRouter> caller(group, routes);
  switch (call.kind) {
    case CallKind::sync:
      return caller.collective(CollectiveOf<CallKind::sync>{call});
    case CallKind::barrier:
      return caller.collective(CollectiveOf<CallKind::barrier>{call});
    case CallKind::broadcast:
      return caller.collective(CollectiveOf<CallKind::broadcast>{call});
    case CallKind::fcollect:
      return caller.collective(CollectiveOf<CallKind::fcollect>{call});
    case CallKind::alltoall:
      return caller.collective(CollectiveOf<CallKind::alltoall>{call});
    case CallKind::reduce:
      return caller.collective(DeviceCall<CallKind::reduce>{{call}});
    case CallKind::reduce_scatter:
      return caller.collective(DeviceCall<CallKind::reduce_scatter>{{call}});
    default:
      return NVSHMEMX_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

int Pe::collective(const Collective& call, Player player) const {
  if (player == Player::program_block) return call_as(ProgramBlock{group}, routes, call);
  if (player == Player::program_thread) {
    group.sync();
    const int status = is_first_thread() ? call_as(Thread{}, routes, call) : NVSHMEMX_SUCCESS;
    group.sync();
    return status;
  }
  const CollectiveWork work = work_for(routes.state(), call, limits);
  work.plan.algorithm == Algorithm::messages ? run(work_for_slices(work), player)
                                             : run(work, player);
  return NVSHMEMX_SUCCESS;
}

}  // namespace warpshmem::testing
