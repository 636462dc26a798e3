// Programs that reset their GPU, or capture a graph while the library's threads are at work.
#include <cuda_runtime.h>

#include <thread>

#include "tests/job/scenario.h"

namespace scenario {
namespace {

/// Long enough for each of the library's threads to wake several times.
constexpr double kSeveralLooks = 0.6;

void reset_after_a_barrier() {
  nvshmem_barrier_all();
  require(cudaDeviceReset() == cudaSuccess);
  sleep_for(kSeveralLooks);
}

void reset_then_finalize() {
  start();
  exercise_heap();
  long* const word = new_word();
  reset_after_a_barrier();
  // The new context gets the old one's handle, and may get its addresses.
  long* own = nullptr;
  require(cudaMalloc(&own, 1 << 30) == cudaSuccess);
  nvshmem_free(word);
  nvshmem_finalize();
  write(own, 7);
  require(read(own) == 7);
  require(cudaFree(own) == cudaSuccess);
}

void reset_then_exit() {
  start();
  exercise_heap();
  reset_after_a_barrier();
}

void reset_then_call() {
  start();
  reset_after_a_barrier();
  nvshmem_barrier_all();
}

/// Captures a graph for as long as `meanwhile` takes.
template <class Action>
void require_capture_survives(long* word, Action meanwhile) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  require(cudaStreamCreate(&stream) == cudaSuccess);
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  require(cudaMemsetAsync(word, 0, sizeof *word, stream) == cudaSuccess);
  meanwhile();
  require(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
}

/// The peer's put keeps a proxy busy, and the host's own calls come from another thread.
void long_capture() {
  start();
  long* const word = new_word();
  require_capture_survives(word, [&] {
    std::thread([&] {
      nvshmem_long_p(word, 7, next());
      nvshmem_barrier_all();
    }).join();
    sleep_for(kSeveralLooks);
  });
  require(read(word) == 7);
  nvshmem_finalize();
}

/// PE 1 is in an allocation while PE 0 waits for the barrier that its kernel will make.
void capture_beside_a_suspected_deadlock() {
  start();
  long* const word = new_word();
  if (me() == 0) {
    nvshmem_barrier_all();
    nvshmem_malloc(8);
  } else {
    platform::launch_late_barrier(NVSHMEM_TEAM_WORLD, 6);
    require_capture_survives(word, [] { std::thread([] { nvshmem_malloc(8); }).join(); });
  }
  nvshmem_finalize();
}

[[maybe_unused]] const bool is_added = [] {
  table().insert({{"reset_then_finalize", reset_then_finalize},
                  {"reset_then_exit", reset_then_exit},
                  {"reset_then_call", reset_then_call},
                  {"long_capture", long_capture},
                  {"capture_beside_a_suspected_deadlock", capture_beside_a_suspected_deadlock}});
  return true;
}();

}  // namespace
}  // namespace scenario
