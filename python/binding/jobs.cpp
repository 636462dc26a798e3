#include "python/binding/jobs.h"

#include <nanobind/stl/vector.h>

#include <cstring>

#include "python/binding/gil_release.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

warpshmem_job_t create_job(const nvshmemx_uniqueid_t* id, int rank, int size,
                           const warpshmem_job_options_t& options) {
  warpshmem_job_t job = WARPSHMEM_JOB_INVALID;
  call([&] { warpshmem_job_create(id, rank, size, &options, &job); }, Turn::not_needed);
  return job;
}

void def_on_job(nb::module_& module, const char* name, int (*function)(warpshmem_job_t)) {
  module.def(name,
             [function](warpshmem_job_t job) { call([&] { function(job); }, Turn::not_needed); });
}

}  // namespace

nvshmemx_uniqueid_t unique_id_from(const nb::bytes& bytes) {
  nvshmemx_uniqueid_t id;
  if (bytes.size() != sizeof id) {
    throw nb::value_error("unique_id must be the 128 bytes that warpshmem.unique_id() gave");
  }
  std::memcpy(&id, bytes.c_str(), sizeof id);
  return id;
}

void bind_jobs(nb::module_& module) {
  module.def("job_by_launcher", [](int device, double timeout) {
    return create_job(nullptr, 0, 0, {device, timeout});
  });
  module.def("job_by_id",
             [](const nb::bytes& bytes, int rank, int size, int device, double timeout) {
               const nvshmemx_uniqueid_t id = unique_id_from(bytes);
               return create_job(&id, rank, size, {device, timeout});
             });
  // It comes around every call and never waits, so it keeps the GIL.
  module.def("job_select", [](warpshmem_job_t job) {
    warpshmem_try_begin();
    warpshmem_job_select(job);
    raise_unless_success(warpshmem_try_end());
  });
  def_on_job(module, "job_status", warpshmem_job_status);
  def_on_job(module, "job_abort", warpshmem_job_abort);
  def_on_job(module, "job_close", warpshmem_job_close);
  module.def("job_shrink", [](warpshmem_job_t job, double timeout) {
    warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
    call([&] { warpshmem_job_shrink(job, timeout, &shrunk); }, Turn::not_needed);
    return shrunk;
  });
  module.def("last_failed_pes", [] {
    std::vector<int> pes(static_cast<std::size_t>(warpshmem_last_failed_pes(nullptr, 0)));
    warpshmem_last_failed_pes(pes.data(), static_cast<int>(pes.size()));
    return pes;
  });
  module.def("job_parent_pe", warpshmem_job_parent_pe);
}

}  // namespace warpshmem::python
