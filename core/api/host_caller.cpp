#include "core/api/host_caller.h"

#include <algorithm>

#include "core/api/argument_checks.h"
#include "core/api/boundary.h"
#include "core/backend/module_registry.h"

namespace warpshmem {
namespace {

/// Gives `action(engine, checks)` for a call that takes a symmetric address.
template <class Action>
auto on_heap(const char* call, Action action) noexcept {
  return or_end_job(call, [&] {
    Resources* resources = Process::instance().job().resources();
    if (resources == nullptr) {
      throw Error(Status::invalid_value,
                  "there is no symmetric heap before the first nvshmem_malloc");
    }
    return action(resources->backend(), ArgumentChecks(*resources));
  });
}

Team* find_team(const char* call, int handle) noexcept {
  return or_end_job(call, [&] { return Process::instance().job().teams().find(handle); });
}

/// A barrier on one PE may meet a sync on another.
CallSignature signature_of(const Collective& call) {
  if (!call.moves_data()) return {};
  const bool has_root = call.kind == Collective::Kind::broadcast;
  return {call.bytes(), {static_cast<std::uint32_t>(call.kind), has_root ? call.root : -1}};
}

}  // namespace

void HostCaller::put(void* to, const void* from, Extent extent, Target target,
                     Completion completion) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    backend.put(on_stream_, to, from, check.transfer(to, from, extent, target), target, completion);
  });
}

void HostCaller::get(void* to, const void* from, Extent extent, Target target,
                     Completion completion) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    backend.get(on_stream_, to, from, check.transfer(from, to, extent, target), target, completion);
  });
}

void HostCaller::put_signal(void* to, const void* from, Extent extent, const Signal& signal,
                            Target target, Completion completion) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.signal(signal, target);
    backend.put_signal(on_stream_, to, from, check.transfer(to, from, extent, target), signal,
                       target, completion);
  });
}

void HostCaller::put_strided(const Strided& strided, Target target) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.strided(strided.destination, strided.destination_stride, strided.source, strided.extent,
                  target);
    if (strided.extent.count != 0) backend.put_strided(on_stream_, strided, target);
  });
}

void HostCaller::get_strided(const Strided& strided, Target target) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.strided(strided.source, strided.source_stride, strided.destination, strided.extent,
                  target);
    if (strided.extent.count != 0) backend.get_strided(on_stream_, strided, target);
  });
}

void HostCaller::store(void* to, std::uint64_t bits, unsigned width, Target target) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.word(to, width, target);
    backend.store(on_stream_, to, bits, width, target);
  });
}

std::uint64_t HostCaller::load(const void* from, unsigned width, Target target) const noexcept {
  return on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.word(from, width, target);
    return backend.load(on_stream_, from, width, target);
  });
}

std::uint64_t HostCaller::atomic(const Atomic& atomic, Target target) const noexcept {
  return on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.atomic(atomic, target);
    return backend.atomic(on_stream_, atomic, target);
  });
}

void HostCaller::signal(const Signal& signal, Target target) const noexcept {
  on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.signal(signal, target);
    backend.atomic(on_stream_, signal.as_atomic(), target);
  });
}

std::uint64_t HostCaller::wait(const WaitCondition& condition) const noexcept {
  return on_heap(call_, [&](Backend& backend, const ArgumentChecks& check) {
    check.wait(condition);
    return backend.wait(on_stream_, condition);
  });
}

// Between the stages of init there is nothing to order or complete.
void HostCaller::fence() const noexcept {
  or_end_job(call_, [] {
    if (Resources* resources = Process::instance().job().resources()) resources->backend().fence();
  });
}

void HostCaller::quiet() const noexcept {
  or_end_job(call_, [&] {
    if (Resources* resources = Process::instance().job().resources())
      resources->backend().quiet(on_stream_);
  });
}

int HostCaller::collective(const Collective& call) const noexcept {
  const auto run = [&] {
    Resources& resources = Process::instance().started();
    if (!on_stream_) ModuleRegistry::instance().settle();
    const Team& team = Process::instance().job().teams().at(call.team);
    ArgumentChecks(resources).collective(call, team.shape);
    if (call.moves_data() && call.bytes() == 0) return;
    // Without device code there are no streams, and a stream call waits like any other.
    const bool waits = !on_stream_ || resources.backend().device_code() == nullptr;
    const CallLog::OpenCollective open(team.members->call_log(), call_, signature_of(call), waits);
    resources.backend().collective(on_stream_, call, team.shape);
  };
  if (has_result_) return or_code(call_, run);
  or_end_job(call_, run);
  return NVSHMEMX_SUCCESS;
}

int HostCaller::my_pe() const noexcept {
  return or_end_job(call_, [] { return Process::instance().identity().pe; });
}

int HostCaller::n_pes() const noexcept {
  return or_end_job(call_, [] { return Process::instance().identity().pes; });
}

int HostCaller::channel_count() const noexcept {
  return or_end_job(call_, [] { return Process::instance().started().state().channels; });
}

int HostCaller::team_rank(int team) const noexcept {
  const Team* found = find_team(call_, team);
  return found == nullptr ? -1 : found->members->rank();
}

int HostCaller::team_size(int team) const noexcept {
  const Team* found = find_team(call_, team);
  return found == nullptr ? -1 : static_cast<int>(found->pes().size());
}

int HostCaller::translate(int from_team, int rank, int to_team) const noexcept {
  const Team* to = find_team(call_, to_team);
  if (to == nullptr || rank < 0 || rank >= team_size(from_team)) return -1;
  const auto found = std::ranges::find(
      to->pes(), find_team(call_, from_team)->pes()[static_cast<std::size_t>(rank)]);
  return found == to->pes().end() ? -1 : static_cast<int>(found - to->pes().begin());
}

void* HostCaller::peer_pointer(const void* address, int pe) noexcept {
  Resources* resources = Process::instance().resources();
  if (resources == nullptr || pe < 0 || pe >= resources->state().n_pes) return nullptr;
  const PeerRoute& route = resources->network().routes()[static_cast<std::size_t>(pe)];
  if (route.data != TransportId::p2p || !resources->heap().contains(address, 0)) return nullptr;
  return advance(const_cast<void*>(address), route.heap_distance);
}

void HostCaller::global_exit(int status) noexcept { Process::instance().exit_globally(status); }

}  // namespace warpshmem
