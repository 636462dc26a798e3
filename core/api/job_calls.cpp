// The entry points of warpshmem/api/jobs.h.
#include <bit>
#include <cmath>

#include "core/api/boundary.h"
#include "core/api/file_calls.h"
#include "core/api/host_checks.h"
#include "runtime/bootstrap/bootstrap.h"

namespace warpshmem {
namespace {

/// These calls name their job, so the state of the selected one does not concern them.
ApiCall on_no_job(const char* name) { return {name, nullptr}; }

std::optional<Seconds> checked_timeout(double seconds) {
  if (!std::isfinite(seconds) || seconds < 0) {
    throw Error(Status::invalid_value, "the timeout is ", seconds,
                ", but must be a number of seconds, or 0 for the default");
  }
  return seconds == 0 ? std::nullopt : std::optional(Seconds(seconds));
}

CreatedJob::Join join_for(const nvshmemx_uniqueid_t* id, int rank, int size) {
  if (id == nullptr) return join_by_launcher;
  return [=](const Settings& settings) {
    return join_by_unique_id(settings, std::bit_cast<UniqueId>(id->internal), rank, size);
  };
}

}  // namespace
}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int warpshmem_job_create(const nvshmemx_uniqueid_t* id, int rank, int size,
                         const warpshmem_job_options_t* options, warpshmem_job_t* job) {
  return or_code(on_no_job(__func__), [&] {
    required(job, "job") = WARPSHMEM_JOB_INVALID;
    CreatedJob::Options chosen;
    if (options != nullptr) chosen = {options->device, checked_timeout(options->timeout)};
    *job = add_job(CreatedJob::create(join_for(id, rank, size), chosen));
  });
}

int warpshmem_job_select(warpshmem_job_t job) {
  return or_code(on_no_job(__func__), [&] { select_job(job); });
}

warpshmem_job_t warpshmem_job_selected() { return job_selection().handle; }

int warpshmem_job_status(warpshmem_job_t job) {
  return or_code(on_no_job(__func__), [&] { find_job(job)->require_running(); });
}

int warpshmem_job_abort(warpshmem_job_t job) {
  return or_code(on_no_job(__func__), [&] { find_job(job)->abort("warpshmem_job_abort"); });
}

int warpshmem_job_shrink(warpshmem_job_t job, double timeout, warpshmem_job_t* shrunk) {
  return or_code(on_no_job(__func__), [&] {
    required(shrunk, "shrunk") = WARPSHMEM_JOB_INVALID;
    *shrunk = add_job(find_job(job)->shrink(checked_timeout(timeout)));
  });
}

int warpshmem_job_parent_pe(warpshmem_job_t job, int pe) {
  int parent_pe = -1;
  or_code(on_no_job(__func__), [&] {
    const std::shared_ptr<CreatedJob> found = find_job(job);
    const std::vector<int>& pes = found->parent_pes();
    if (pe >= 0 && pe < std::ssize(pes)) parent_pe = pes[static_cast<std::size_t>(pe)];
  });
  return parent_pe;
}

int warpshmem_job_device_state(warpshmem_job_t job, void* state) {
  return or_code(on_no_job(__func__), [&] {
    DeviceState& filled = required(static_cast<DeviceState*>(state), "state");
    require_own_layout(filled);
    const auto found = job == WARPSHMEM_JOB_DEFAULT ? nullptr : find_job(job);
    if (found != nullptr) found->require_running();
    Job* const owner = found != nullptr ? &found->job() : default_job().get();
    if (owner == nullptr) throw default_job().absence();
    Resources& resources = owner->started();
    const bool has_kernels = resources.device().device_code() != nullptr;
    filled = has_kernels ? resources.state() : resources.host_state();
  });
}

int warpshmem_job_close(warpshmem_job_t job) {
  return or_code(on_no_job(__func__), [&] {
    const std::shared_ptr<CreatedJob> found = find_job(job);
    if (const Resources* resources = found->job().resources()) {
      await_file_transfers(resources->state().heap, resources->state().heap_span);
    }
    found->close();
    remove_job(job);
  });
}
