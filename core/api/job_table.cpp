#include "core/api/job_table.h"

#include <unistd.h>

#include <map>
#include <mutex>

namespace warpshmem {
namespace {

struct JobTable {
  struct Entry {
    std::shared_ptr<CreatedJob> job;
    pid_t owner;  ///< a forked child inherits the job, but is no PE
  };

  std::mutex mutex;
  std::map<warpshmem_job_t, Entry> jobs;
  warpshmem_job_t last_handle = WARPSHMEM_JOB_DEFAULT;
};

// Never destroyed: the threads of a job that is left open run while the process ends.
JobTable& job_table() {
  static auto* const table = new JobTable;
  return *table;
}

const JobTable::Entry& entry_of(const JobTable& table, warpshmem_job_t handle) {
  if (const auto found = table.jobs.find(handle); found != table.jobs.end()) return found->second;
  if (handle == WARPSHMEM_JOB_DEFAULT) {
    throw Error(Status::invalid_value,
                "this call takes a job of warpshmem_job_create, and not the default job");
  }
  throw Error(Status::invalid_value, handle <= table.last_handle
                                         ? "the job has been closed"
                                         : concat(handle, " is not the handle of a job"));
}

}  // namespace

std::atomic<bool> has_selected_a_job = false;

warpshmem_job_t add_job(std::unique_ptr<CreatedJob> job) {
  JobTable& table = job_table();
  const std::lock_guard lock(table.mutex);
  table.jobs.emplace(++table.last_handle, JobTable::Entry{std::move(job), getpid()});
  return table.last_handle;
}

std::shared_ptr<CreatedJob> find_job(warpshmem_job_t handle) {
  JobTable& table = job_table();
  const std::lock_guard lock(table.mutex);
  const JobTable::Entry& entry = entry_of(table, handle);
  if (entry.owner == getpid()) return entry.job;
  throw Error(Status::not_supported, "a forked child of a PE is not in the job");
}

void remove_job(warpshmem_job_t handle) {
  JobTable& table = job_table();
  const std::lock_guard lock(table.mutex);
  table.jobs.erase(handle);
}

JobSelection& job_selection() {
  thread_local JobSelection selection;
  return selection;
}

// A program may select before each call, so this makes no system call, as find_job() does.
void select_job(warpshmem_job_t handle) {
  std::shared_ptr<CreatedJob> job;
  if (handle != WARPSHMEM_JOB_DEFAULT) {
    JobTable& table = job_table();
    const std::lock_guard lock(table.mutex);
    job = entry_of(table, handle).job;
    has_selected_a_job.store(true, std::memory_order_relaxed);
  }
  job_selection() = {handle, std::move(job)};
}

}  // namespace warpshmem
