// The soak on the CPU backend. Host calls must take turns, so one thread plays all the actors.
#include <cstdlib>
#include <initializer_list>

#include "actor.h"
#include "collective_phase.h"

namespace soak {

bool open_device() { return setenv("WARPSHMEM_BACKEND", "cpu", 1) == 0; }

void count_actors(unsigned /*blocks*/, Job& job) {
  job.small.actors = 4;
  job.medium.actors = 2;
  job.large.actors = 1;
}

void* allocate_zeroed(size_t bytes) {
  void* const memory = std::aligned_alloc(kGap, bytes);
  return memory == nullptr ? nullptr : std::memset(memory, 0, bytes);
}

void release(void* memory) { std::free(memory); }
void copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void start_actors(const Job& job) {
  for (const Cast& cast : {job.small, job.medium, job.large}) {
    for (unsigned i = 0; i < cast.actors; ++i) Actor<Thread>(job, cast, i).play_round();
  }
}

void start_phase(const Job& job, const Phase& phase) {
  if (phase.scope != Scope::stream) return run_phase<Thread>(job, phase);
  prepare<Thread>(job, phase);
  verify<Thread>(job, phase, enqueue(job, phase, nullptr));
}

void finish() {}

}  // namespace soak
