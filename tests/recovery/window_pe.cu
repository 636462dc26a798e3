// Windows on a GPU. Each PE sends pages to the next, from each kind of memory, by each kind of
// caller. Then the job shrinks, and the same memory serves the new one.
#include "warpshmem_device_window.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "warpshmem/api/embedding.h"

namespace {

constexpr size_t kPages = 300;  // more than one launch carries
constexpr size_t kPageWords = 1025;
constexpr size_t kPageBytes = kPageWords * sizeof(uint64_t);
constexpr size_t kCacheBytes = kPages * kPageBytes;
/// A window has the pages that it receives, those that it sends, and a signal.
constexpr size_t kSignal = 2 * kCacheBytes;
constexpr size_t kWindowBytes = kSignal + sizeof(uint64_t);

enum Caller { host, stream, graph, blocks, warps, threads, callers };

using Words = std::vector<uint64_t>;

void require(bool holds, const char* what) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "%s went wrong: %s; CUDA says: %s\n", what,
                                 warpshmem_last_error(), cudaGetErrorString(cudaGetLastError())));
  std::_Exit(1);
}

/// Each of the grid's groups of `Width` threads moves one page.
template <class Scope, unsigned Width>
__global__ void move_pages(const __grid_constant__ warpshmem::DeviceWindow window, bool puts,
                           char* local, const int32_t* indices, int peer) {
  const size_t page = (blockIdx.x * blockDim.x + threadIdx.x) / Width;
  if (page >= kPages) return;
  const warpshmem_pages_t one = {kPageBytes, 1, indices + page, nullptr, sizeof(int32_t)};
  if (puts) {
    window.put_pages<Scope>(0, local + page * kPageBytes, kPageBytes, one, peer);
  } else {
    window.get<Scope>(indices[page] * kPageBytes, local + page * kPageBytes, kPageBytes, peer);
  }
}

__global__ void add_one(const __grid_constant__ warpshmem::DeviceWindow window, int peer) {
  window.signal(kSignal, 1, NVSHMEM_SIGNAL_ADD, peer);
}

void copy(void* to, const void* from, size_t bytes) {
  require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault) == cudaSuccess, "a copy");
}

template <class T>
T* on_gpu(size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes) == cudaSuccess, "cudaMalloc");
  return static_cast<T*>(memory);
}

Words words_at(const void* memory) {
  Words words(kPages * kPageWords);
  copy(words.data(), memory, kCacheBytes);
  return words;
}

class Trial {
 public:
  Trial() {
    require(cudaStreamCreate(&stream_) == cudaSuccess, "making a stream");
    std::iota(indices_.begin(), indices_.end(), 0);
    std::shuffle(indices_.begin(), indices_.end(), std::mt19937(1));
    copy(gpu_indices_, indices_.data(), kPages * sizeof(int32_t));
  }

  /// The window is left registered.
  warpshmem_window_t run(const char* kind, char* memory) {
    const uint64_t zero = 0;
    copy(memory + kSignal, &zero, sizeof zero);
    require(warpshmem_window_register(memory, kWindowBytes, &window_) == 0, "registering");
    require(handle_.open(window_) == 0, "opening a handle");
    peer_ = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
    uint64_t signals = 0;
    Words on_host(kPages * kPageWords);
    for (int caller = host; caller < callers; ++caller) {
      for (char* local :
           {memory + kCacheBytes, outside_, reinterpret_cast<char*>(on_host.data())}) {
        cudaPointerAttributes place = {};
        cudaPointerGetAttributes(&place, local);
        if (place.type == cudaMemoryTypeUnregistered && caller >= graph) continue;
        exchange(static_cast<Caller>(caller), memory, local, ++signals);
      }
    }
    std::printf("PE %d: %llu exchanges with a window on %s went by %s\n", nvshmem_my_pe(),
                static_cast<unsigned long long>(signals), kind,
                warpshmem_window_route(window_, peer_));
    return window_;
  }

 private:
  [[nodiscard]] Words pattern(int pe) const {
    Words words(kPages * kPageWords);
    std::iota(words.begin(), words.end(), round_ << 40 | static_cast<uint64_t>(pe) << 32);
    return words;
  }

  void move(Caller caller, bool puts, char* local) {
    const warpshmem_pages_t pages = {kPageBytes, kPages,
                                     round_ % 2 == 0 ? gpu_indices_ : indices_.data(), nullptr,
                                     sizeof(int32_t)};
    int code = 0;
    if (caller == host) {
      code = puts ? warpshmem_window_put_pages(window_, 0, local, kCacheBytes, &pages, peer_)
                  : warpshmem_window_get_pages(window_, 0, local, kCacheBytes, &pages, peer_);
    } else if (caller <= graph) {
      code = puts ? warpshmem_window_put_pages_on_stream(window_, 0, local, kCacheBytes, &pages,
                                                         peer_, stream_)
                  : warpshmem_window_get_pages_on_stream(window_, 0, local, kCacheBytes, &pages,
                                                         peer_, stream_);
    } else {
      const auto kernel = caller == blocks  ? move_pages<warpshmem::BlockScope, 64>
                          : caller == warps ? move_pages<warpshmem::WarpScope, 32>
                                            : move_pages<warpshmem::ThreadScope, 1>;
      kernel<<<kPages, 64, 0, stream_>>>(handle_, puts, local, gpu_indices_, peer_);
    }
    require(code == 0, "moving pages");
  }

  void send(Caller caller, char* local) {
    if (caller == graph) cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal);
    move(caller, true, local);
    if (caller == host) {
      require(warpshmem_window_signal(window_, kSignal, 1, NVSHMEM_SIGNAL_ADD, peer_) == 0,
              "a signal");
    } else if (caller <= graph) {
      require(warpshmem_window_signal_on_stream(window_, kSignal, 1, NVSHMEM_SIGNAL_ADD, peer_,
                                                stream_) == 0,
              "a stream's signal");
    } else {
      add_one<<<1, 1, 0, stream_>>>(handle_, peer_);
    }
    if (caller != graph) return;
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t runnable = nullptr;
    require(cudaStreamEndCapture(stream_, &captured) == cudaSuccess &&
                cudaGraphInstantiate(&runnable, captured, 0) == cudaSuccess &&
                cudaGraphLaunch(runnable, stream_) == cudaSuccess,
            "a graph");
  }

  void exchange(Caller caller, char* memory, char* local, uint64_t signals) {
    ++round_;
    const Words sent = pattern(nvshmem_my_pe());
    copy(local, sent.data(), kCacheBytes);
    require(nvshmem_barrier(NVSHMEM_TEAM_WORLD) == 0, "a barrier");
    send(caller, local);
    const bool stream_waits =
        caller == stream &&
        warpshmem_window_route(window_, nvshmem_my_pe()) == std::string_view("self");
    const int code = stream_waits
                         ? warpshmem_window_wait_until_on_stream(window_, kSignal, NVSHMEM_CMP_EQ,
                                                                 signals, stream_)
                         : warpshmem_window_wait_until(window_, kSignal, NVSHMEM_CMP_EQ, signals);
    require(code == 0 && warpshmem_wait_for_stream(stream_) == 0, "waiting");
    const Words theirs = pattern((nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes());
    const Words received = words_at(memory);
    for (size_t i = 0; i < kPages; ++i) {
      require(std::equal(&theirs[i * kPageWords], &theirs[i * kPageWords] + kPageWords,
                         &received[static_cast<size_t>(indices_[i]) * kPageWords]),
              "the pages that were put");
    }
    copy(local, Words(sent.size()).data(), kCacheBytes);
    move(caller, false, local);
    require(warpshmem_wait_for_stream(stream_) == 0 && words_at(local) == sent, "a get");
  }

  cudaStream_t stream_ = nullptr;
  std::vector<int32_t> indices_ = std::vector<int32_t>(kPages);
  int32_t* gpu_indices_ = on_gpu<int32_t>(kPages * sizeof(int32_t));
  char* outside_ = on_gpu<char>(kCacheBytes);
  warpshmem_window_t window_ = WARPSHMEM_WINDOW_INVALID;
  warpshmem::DeviceWindow handle_;
  int peer_ = 0;
  uint64_t round_ = 0;
};

/// An index that only the kernel can see must fail the job, and leave the GPU fit for the next.
void fail_by_bad_index(warpshmem_job_t job, warpshmem_window_t window, char* memory) {
  const int32_t index = 2 * kPages;
  int32_t* const list = on_gpu<int32_t>(sizeof index);
  copy(list, &index, sizeof index);
  const warpshmem_pages_t pages = {kPageBytes, 1, list, nullptr, sizeof index};
  nvshmem_barrier_all();
  const int code = nvshmem_my_pe() == 0
                       ? warpshmem_window_put_pages(window, 0, memory, kCacheBytes, &pages, 1)
                       : warpshmem_window_wait_until(window, kSignal, NVSHMEM_CMP_EQ, 0);
  require(code == WARPSHMEM_ERROR_JOB_FAILED && warpshmem_job_status(job) == code, "a bad index");
}

}  // namespace

int main() {
  // The proxy's copies of a window would wait for a first launch, and that for our kernels.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  if (cudaSetDevice(0) != cudaSuccess) return std::puts("skipped: there is no GPU") < 0 ? 1 : 0;
  const warpshmem_job_options_t options = {0, 20};
  warpshmem_job_t job = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_create(nullptr, 0, 0, &options, &job) == 0, "creating the job");
  require(warpshmem_job_select(job) == 0 && nvshmem_n_pes() > 1, "having two PEs");
  Trial trial;
  void* pooled = nullptr;
  require(cudaMallocAsync(&pooled, kWindowBytes, nullptr) == cudaSuccess, "cudaMallocAsync");
  std::vector<uint64_t> plain(kWindowBytes / sizeof(uint64_t));
  const std::pair<const char*, void*> kinds[] = {
      {"the heap", nvshmem_malloc(kWindowBytes)}, {"a pool", pooled}, {"the host", plain.data()}};
  for (const auto& [kind, memory] : kinds) {
    require(warpshmem_window_deregister(trial.run(kind, static_cast<char*>(memory))) == 0,
            "deregistering");
  }
  char* const cache = on_gpu<char>(kWindowBytes + 512) + 512;
  const warpshmem_window_t window = trial.run("cudaMalloc", cache);
  const Words before = words_at(cache);
  fail_by_bad_index(job, window, cache);
  warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_shrink(job, 0, &shrunk) == 0 && warpshmem_job_close(job) == 0, "shrinking");
  require(warpshmem_job_select(shrunk) == 0 && words_at(cache) == before, "keeping the contents");
  trial.run("the same memory after a shrink", cache);
  require(warpshmem_job_close(shrunk) == 0, "closing");
  std::puts("passed");
}
