// The handles of created jobs, and the job that each thread's host calls act on.
#pragma once

#include <atomic>
#include <memory>

#include "core/api/created_job.h"
#include "warpshmem/api/jobs.h"

namespace warpshmem {

/// No handle is given twice, so a stale one is an error and never another job.
[[nodiscard]] warpshmem_job_t add_job(std::unique_ptr<CreatedJob> job);
/// Throws unless `handle` is in the table.
[[nodiscard]] std::shared_ptr<CreatedJob> find_job(warpshmem_job_t handle);
void remove_job(warpshmem_job_t handle);

struct JobSelection {
  warpshmem_job_t handle = WARPSHMEM_JOB_DEFAULT;
  std::shared_ptr<CreatedJob> job;  ///< null for the default job
};

/// The calling thread's.
[[nodiscard]] JobSelection& job_selection();

/// Spares a program that has only the default job the access to thread-local storage.
extern std::atomic<bool> has_selected_a_job;

[[nodiscard]] inline CreatedJob* selected_job() {
  return has_selected_a_job.load(std::memory_order_relaxed) ? job_selection().job.get() : nullptr;
}

void select_job(warpshmem_job_t handle);

}  // namespace warpshmem
