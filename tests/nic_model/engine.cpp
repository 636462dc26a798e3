#include "engine.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "gpu_copier.h"

namespace warpshmem::nic_model {
namespace {

using namespace std::chrono_literals;

/// Nothing wakes the thread for a doorbell, so it polls: ever more rarely as idleness lasts.
constexpr Clock::duration kYieldingTime = 100us;
constexpr Clock::duration kLongestNap = 1ms;
constexpr int kIdleTimePerNap = 8;

void run(Model& model) {
  const Station& station = model.fabric.station;
  Clock::time_point last_busy = Clock::now();
  Clock::time_point next_audit = last_busy;
  for (;;) {
    const std::uint32_t wakes = station.wakes();
    std::unique_lock lock = model.lock_after_callers();
    bool busy = fetch_wqes(model);
    busy |= issue_wqes(model);
    busy |= serve_requests(model);
    busy |= take_replies(model);
    busy |= complete_wqes(model);
    const Clock::time_point now = Clock::now();
    if (now >= next_audit) {
      audit_records(model);
      audit_peers(model);
      next_audit = now + kAuditPeriod;
    }
    const bool has_qps = !model.qps.empty();
    lock.unlock();

    if (busy) last_busy = now;
    const Clock::duration idle = now - last_busy;
    if (!has_qps) {
      station.sleep(wakes, 1s);
    } else if (idle < kYieldingTime) {
      sched_yield();
    } else {
      station.sleep(wakes, std::min(idle / kIdleTimePerNap, kLongestNap));
    }
  }
}

void* thread_main(void* argument) {
  Model& model = *static_cast<Model*>(argument);
  prctl(PR_SET_NAME, "nic-model");
  prctl(PR_SET_TIMERSLACK, 1000);
  try {
    run(model);
  } catch (const GpuGone& gone) {
    // The program has its own account of a GPU fault to give, so it lives on.
    if (gone.result != cuda::kDeinitialized)
      note("gpu", "CUDA error %d stops the NIC", gone.result);
    model.fabric.station.go_dark();
  }
  return nullptr;
}

}  // namespace

void start_engine(Model& model) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, thread_main, &model);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) broken("setting", "starting the NIC's thread: %s", std::strerror(error));
  pthread_detach(thread);
}

}  // namespace warpshmem::nic_model
