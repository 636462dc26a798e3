#include "core/api/host_caller.h"

#include <algorithm>

#include "core/api/host_checks.h"
#include "core/api/team_caller.h"
#include "runtime/bootstrap/process_exit.h"
#include "warpshmem/transport/router.h"

namespace warpshmem {

template <class Action>
auto HostCaller::on_heap(Action action) const noexcept {
  return or_abort(call_, [&](Job& job) {
    Resources* const resources = job.resources();
    if (resources == nullptr) {
      throw Error(Status::invalid_value,
                  "there is no symmetric heap before the first nvshmem_malloc");
    }
    return action(resources->operations(), checks_for(*resources));
  });
}

Team* HostCaller::find_team(int handle) const noexcept {
  if (call_.created != nullptr) return call_.job->teams().find(handle);  // also once it has failed
  return or_abort(call_, [&](Job& job) { return job.teams().find(handle); });
}

Completion HostCaller::in_region(Operations& operations, Completion completion) const {
  const bool is_batched =
      completion == Completion::at_quiet && !on_stream_ && call_.is_batching(operations);
  return is_batched ? Completion::batched : completion;
}

void HostCaller::put(void* to, const void* from, Extent extent, Target target,
                     Completion completion) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    operations.put(on_stream_, to, from, check.transfer(to, from, extent, target), target,
                   in_region(operations, completion));
  });
}

void HostCaller::get(void* to, const void* from, Extent extent, Target target,
                     Completion completion) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    operations.get(on_stream_, to, from, check.transfer(from, to, extent, target), target,
                   in_region(operations, completion));
  });
}

void HostCaller::put_signal(void* to, const void* from, Extent extent, const Signal& signal,
                            Target target, Completion completion) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    check.signal(signal, target);
    operations.put_signal(on_stream_, to, from, check.transfer(to, from, extent, target), signal,
                          target, completion);
  });
}

void HostCaller::put_strided(const Strided& strided, Target target) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    check.strided(strided.destination, strided.destination_stride, strided.source, strided.extent,
                  target);
    if (strided.extent.count != 0) operations.put_strided(on_stream_, strided, target);
  });
}

void HostCaller::get_strided(const Strided& strided, Target target) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    check.strided(strided.source, strided.source_stride, strided.destination, strided.extent,
                  target);
    if (strided.extent.count != 0) operations.get_strided(on_stream_, strided, target);
  });
}

void HostCaller::store(void* to, std::uint64_t bits, unsigned width, Target target) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    check.word(to, width, target);
    operations.store(on_stream_, to, bits, width, target);
  });
}

std::uint64_t HostCaller::load(const void* from, unsigned width, Target target) const noexcept {
  return on_heap([&](Operations& operations, const HostChecks& check) {
    check.word(from, width, target);
    return operations.load(on_stream_, from, width, target);
  });
}

std::uint64_t HostCaller::atomic(const Atomic& atomic, Target target) const noexcept {
  return on_heap([&](Operations& operations, const HostChecks& check) {
    check.atomic(atomic, target);
    return operations.atomic(on_stream_, atomic, target);
  });
}

void HostCaller::signal(const Signal& signal, Target target) const noexcept {
  on_heap([&](Operations& operations, const HostChecks& check) {
    check.signal(signal, target);
    operations.atomic(on_stream_, signal.as_atomic(), target);
  });
}

std::uint64_t HostCaller::wait(const WaitCondition& condition) const noexcept {
  return on_heap([&](Operations& operations, const HostChecks& check) {
    check.wait(condition);
    return operations.wait(on_stream_, condition);
  });
}

// Between the stages of init there is nothing to order or complete.
void HostCaller::fence() const noexcept {
  or_abort(call_, [](Job& job) {
    if (Resources* resources = job.resources()) resources->operations().fence();
  });
}

void HostCaller::quiet() const noexcept {
  or_abort(call_, [&](Job& job) {
    if (job.resources() == nullptr) return;
    Operations& operations = job.resources()->operations();
    if (call_.is_batching(operations)) operations.send_held_requests();
    operations.quiet(on_stream_);
  });
}

int HostCaller::is_in_region(std::uint32_t hints, int* is_active) const noexcept {
  return or_code(call_, [&](Job& job) {
    Resources* const resources = job.resources();
    const HostRegion region =
        resources == nullptr ? HostRegion() : call_.region(resources->operations());
    required(is_active, "active") = region.has_hints(hints) ? 1 : 0;
  });
}

int HostCaller::collective(const Collective& call) const noexcept {
  const auto run = [&](Job& job) {
    TeamCaller(job, call_.name, on_stream_, call.team).collective(call);
  };
  if (has_result_) return or_code(call_, run);
  or_abort(call_, run);
  return NVSHMEMX_SUCCESS;
}

// A PE keeps its number after finalize.
int HostCaller::my_pe() const noexcept {
  if (call_.created != nullptr) return call_.job->control().rank();
  return or_abort(call_, [] { return default_job().identity().pe; });
}

int HostCaller::n_pes() const noexcept {
  if (call_.created != nullptr) return call_.job->control().size();
  return or_abort(call_, [] { return default_job().identity().pes; });
}

int HostCaller::channel_count() const noexcept {
  return or_abort(call_, [](Job& job) { return job.started().state().channels; });
}

int HostCaller::team_rank(int team) const noexcept {
  const Team* found = find_team(team);
  return found == nullptr ? -1 : found->members->rank();
}

int HostCaller::team_size(int team) const noexcept {
  const Team* found = find_team(team);
  return found == nullptr ? -1 : static_cast<int>(found->pes().size());
}

int HostCaller::translate(int from_team, int rank, int to_team) const noexcept {
  const Team* to = find_team(to_team);
  if (to == nullptr || rank < 0 || rank >= team_size(from_team)) return -1;
  const auto found =
      std::ranges::find(to->pes(), find_team(from_team)->pes()[static_cast<std::size_t>(rank)]);
  return found == to->pes().end() ? -1 : static_cast<int>(found - to->pes().begin());
}

void* HostCaller::peer_pointer(const void* address, int pe) const noexcept {
  const Resources* const resources = call_.resources();
  if (resources == nullptr) return nullptr;
  const DeviceState& state = resources->host_state();
  const auto* const last_byte = reinterpret_cast<const void*>(address_bits(address) - 1);
  // The end of a range counts too.
  if (!state.heap_holds(address, 1) && !state.heap_holds(last_byte, 1)) return nullptr;
  std::ptrdiff_t distance = 0;
  return Router(state).find_mapping(pe, distance) ? P2p(distance).address_of(address) : nullptr;
}

void* HostCaller::multicast_pointer(int team, const void* address) const noexcept {
  const Resources* const resources = call_.resources();
  const Team* const found = resources == nullptr ? nullptr : find_team(team);
  if (found == nullptr || !found->limits.is_whole_domain) return nullptr;
  return resources->multicast().range().address_for(address, resources->state().heap);
}

void HostCaller::global_exit(int status) const noexcept {
  if (call_.job == nullptr) exit_on_abort(nullptr, Abort::for_global_exit(status, 0));
  const Abort exit = Abort::for_global_exit(status, call_.job->control().rank());
  call_.job->abort(exit);
  exit_on_abort(nullptr, exit);  // a created job's handler returns
}

}  // namespace warpshmem
