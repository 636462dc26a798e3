// What IBGDA's device code costs by itself. The kernels make the public calls on queues that no NIC
// serves: a sink kernel completes each request as soon as it has been rung, and moves no data.
#include <nvshmemx.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "warpshmem/transport/ibgda_memory.h"

namespace warpshmem::ibgda {
namespace {

constexpr int kPeer = 1;
constexpr uint32_t kDepth = 1024;
constexpr size_t kHeapBytes = size_t{1} << Chunk::kPageShift;
constexpr int kRepeats = 5;
constexpr long long kTimeoutCycles = 20'000'000'000;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ? 77 : 1);
}

struct Tally {
  unsigned long long wqebbs;
  unsigned malformed;
  unsigned stop;
};

/// A warp for each of the peer's pairs. Like a NIC it follows the record, and it looks at the WQE
/// that it reports. It traps at its timeout, which frees posters that are stuck.
__global__ void sink(IbgdaQueues queues, Tally* tally) {
  const uint32_t pair = kPeer * queues.pairs_per_pe + blockIdx.x;
  StatusPage& status = queues.status[pair];
  const char* const ring = queues.rings + size_t{pair} * kDepth * kWqebbBytes;
  const long long start = clock64();
  uint32_t done = 0;
  for (bool is_last = false; !is_last;) {
    is_last = load_acquire(tally->stop) != 0;
    if (clock64() - start > kTimeoutCycles) __trap();
    for (int look = 0; look < 64; ++look) {
      const uint32_t news = (big_endian(load_acquire(status.records[1])) - done) & 0xffff;
      if (news == 0) continue;
      done += news;
      const Vector control = load_pair_relaxed(ring + (done - 1) % kDepth * kWqebbBytes);
      const uint32_t index = big_endian(static_cast<uint32_t>(control.low)) >> 8;
      if (index != ((done - 1) & 0xffff) || control.high == 0 || news > kDepth) {
        atomicAdd(&tally->malformed, 1);
      }
      store_relaxed(&status.completion[15], big_endian(index << 16), 4);
    }
  }
  atomicAdd(&tally->wqebbs, done);
}

/// Threads store far apart, and each store is a request of its own.
__global__ void scalar_puts(int* heap, int count) {
  int* const word = heap + (blockIdx.x * blockDim.x + threadIdx.x) * 16 % (kHeapBytes / 4);
  for (int i = 0; i < count; ++i) nvshmem_int_p(word, i, kPeer);
  __syncthreads();
  if (threadIdx.x == 0) nvshmem_quiet();
}

__global__ void buffer_puts(int* heap, int count) {
  for (int i = 0; i < count; ++i) nvshmem_int_put_nbi(heap, heap + 1024, 1024, kPeer);
  nvshmem_quiet();
}

__device__ unsigned long long nanoseconds_to_ring;

__device__ uint64_t nanoseconds() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

/// One warp's thread puts, and another's times how soon it can read the doorbell.
template <bool kScalar>
__global__ void timed_puts(int* heap, int count) {
  const IbgdaQueues& queues = warpshmem_module_state.ibgda;
  const uint64_t* const doorbell = queues.pairs[kPeer * queues.pairs_per_pe].doorbell;
  __shared__ uint64_t start;
  uint64_t total = 0;
  for (int i = 0; i < count; ++i) {
    const uint64_t before = load_relaxed(doorbell, 8);
    uint64_t end = 0;
    __syncthreads_or(before == 1);  // which cannot be reached before the load has ended
    if (threadIdx.x == 0) {
      start = nanoseconds();
      kScalar ? nvshmem_int_p(heap, i, kPeer) : nvshmem_int_put_nbi(heap, heap + 1024, 1024, kPeer);
    } else if (threadIdx.x == 32) {
      while (load_relaxed(doorbell, 8) == before) continue;
      end = nanoseconds();
    }
    __syncthreads();
    total += end - start;
  }
  if (threadIdx.x == 0) nvshmem_quiet();
  if (threadIdx.x == 32) nanoseconds_to_ring = total;
}

__global__ void puts_and_quiets(int* heap, int count) {
  for (int i = 0; i < count; ++i) {
    nvshmem_int_p(heap, i, kPeer);
    nvshmem_quiet();
  }
}

__global__ void quiets(int* /*heap*/, int count) {
  for (int i = 0; i < count; ++i) nvshmem_quiet();
}

struct Case {
  void (*kernel)(int*, int);
  int count;
  uint32_t pes = 2;
  uint32_t pairs_per_pe = 2;
  unsigned blocks = 1;
  unsigned threads = 1;
  bool rings_over_pcie = false;
  bool times_itself = false;  ///< one thread posts, and the kernel takes the time
};

/// The state of PE 0 in a job of `pes`, laid out as the library does.
class Stage {
 public:
  explicit Stage(const Case& measured) {
    const uint32_t pairs = measured.pes * measured.pairs_per_pe;
    IbgdaQueues& queues = state_.ibgda;
    queues.pairs_per_pe = measured.pairs_per_pe;
    queues.rails = 1;
    queues.depth = kDepth;
    while ((pairs - 1) >> queues.activity_shift >= Activity::kBits) ++queues.activity_shift;
    queues.rings = make<char>(size_t{pairs} * kDepth * kWqebbBytes);
    queues.status = make<StatusPage>(pairs);
    check(cudaMemset2D(queues.status, sizeof(StatusPage), 0xff, kWqebbBytes, pairs));
    queues.activity = make<Activity>(1);
    queues.chunks = upload<uint64_t>({Chunk::entry(make<uint32_t>(measured.pes + 1), 1)});

    check(cudaMallocHost(&pinned_, pairs * kWqebbBytes));
    uint64_t* const doorbells = measured.rings_over_pcie ? pinned_ : make<uint64_t>(8 * pairs);
    std::vector<QueuePair> host_pairs(pairs);
    for (uint32_t pair = 0; pair < pairs; ++pair) host_pairs[pair].doorbell = doorbells + 8 * pair;
    queues.pairs = upload(host_pairs);

    state_.my_pe = 0;
    state_.n_pes = static_cast<int>(measured.pes);
    state_.routes =
        upload(std::vector(measured.pes, PeerRoute{0, TransportId::ibgda, TransportId::ibgda}));
    state_.heap = make<char>(kHeapBytes);
    state_.heap_span = kHeapBytes;
    check(cudaMemcpyToSymbol(warpshmem_module_state, &state_, sizeof state_));
  }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() {
    for (void* memory : owned_) cudaFree(memory);
    cudaFreeHost(pinned_);
  }

  [[nodiscard]] const DeviceState& state() const { return state_; }

  template <class T>
  T* make(size_t count) {
    check(cudaMalloc(&owned_.emplace_back(), count * sizeof(T)));
    check(cudaMemset(owned_.back(), 0, count * sizeof(T)));
    return static_cast<T*>(owned_.back());
  }

 private:
  template <class T>
  T* upload(const std::vector<T>& values) {
    T* const copy = make<T>(values.size());
    check(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
    return copy;
  }

  DeviceState state_;
  std::vector<void*> owned_;
  uint64_t* pinned_ = nullptr;
};

/// The median time of one call of one thread, in microseconds.
double measure(const Case& measured) {
  Stage stage(measured);
  Tally* const tally = stage.make<Tally>(1);
  cudaFuncAttributes unused;
  check(cudaFuncGetAttributes(&unused, measured.kernel));  // a later load would wait for the sink
  cudaStream_t posting = nullptr;
  cudaStream_t sinking = nullptr;
  cudaEvent_t events[2];
  for (cudaStream_t* stream : {&posting, &sinking}) {
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
  }
  for (cudaEvent_t& event : events) check(cudaEventCreate(&event));
  check(cudaDeviceSynchronize());

  sink<<<measured.pairs_per_pe, 1, 0, sinking>>>(stage.state().ibgda, tally);
  std::vector<float> milliseconds(kRepeats + 1);
  for (float& time : milliseconds) {
    check(cudaEventRecord(events[0], posting));
    measured.kernel<<<measured.blocks, measured.threads, 0, posting>>>(
        reinterpret_cast<int*>(stage.state().heap), measured.count);
    check(cudaEventRecord(events[1], posting));
    check(cudaEventSynchronize(events[1]));
    check(cudaEventElapsedTime(&time, events[0], events[1]));
    if (!measured.times_itself) continue;
    unsigned long long to_ring = 0;
    check(cudaMemcpyFromSymbolAsync(&to_ring, nanoseconds_to_ring, sizeof to_ring, 0,
                                    cudaMemcpyDeviceToHost, posting));
    check(cudaStreamSynchronize(posting));
    time = static_cast<float>(to_ring) / 1e6F;
  }
  Tally seen = {0, 0, 1};
  check(cudaMemcpyAsync(&tally->stop, &seen.stop, sizeof seen.stop, cudaMemcpyDefault, posting));
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(&seen, tally, sizeof seen, cudaMemcpyDefault));
  for (cudaEvent_t event : events) check(cudaEventDestroy(event));
  for (cudaStream_t stream : {posting, sinking}) check(cudaStreamDestroy(stream));

  const unsigned long long calls =
      1ULL * measured.count * (measured.times_itself ? 1 : measured.blocks * measured.threads);
  const unsigned long long posted = measured.kernel == quiets ? 0 : calls * milliseconds.size();
  // A quiet adds up to two reads to each pair.
  const unsigned long long quiets_made =
      measured.kernel == puts_and_quiets ? measured.count : measured.blocks;
  const unsigned long long reads = quiets_made * 2 * measured.pairs_per_pe * milliseconds.size();
  if (seen.wqebbs < posted || seen.wqebbs > posted + smaller(reads, 2 * posted) ||
      seen.malformed != 0) {
    std::fprintf(stderr, "the sink saw %llu of %llu requests, %u of them malformed\n", seen.wqebbs,
                 posted, seen.malformed);
    std::exit(1);
  }
  std::sort(milliseconds.begin() + 1, milliseconds.end());  // the first run warms up
  return milliseconds[1 + kRepeats / 2] * 1000.0 / measured.count;
}

void measure_all() {
  cudaDeviceProp card;
  check(cudaGetDeviceProperties(&card, 0));
  std::printf("%s; no NIC: a kernel completes the requests. Medians of %d runs.\n", card.name,
              kRepeats);
  std::printf("from the call until the doorbell is seen: int_p %.2f us, put_nbi %.2f us\n",
              measure({timed_puts<true>, 5000, 2, 2, 1, 64, false, true}),
              measure({timed_puts<false>, 5000, 2, 2, 1, 64, false, true}));
  for (const bool over_pcie : {false, true}) {
    std::printf("call after call, doorbell in %s memory: int_p %.2f us, put_nbi %.2f us\n",
                over_pcie ? "host" : "GPU", measure({scalar_puts, 5000, 2, 2, 1, 1, over_pcie}),
                measure({buffer_puts, 5000, 2, 2, 1, 1, over_pcie}));
  }
  for (const uint32_t pairs_per_pe : {1, 2, 4, 8, 16, 64}) {
    const Case crowd = {scalar_puts, 50, 2, pairs_per_pe, 128, 256};
    std::printf("128 blocks of 256 threads, %2u queue pairs: %6.1f M int_p a second\n",
                pairs_per_pe, crowd.blocks * crowd.threads / measure(crowd));
  }
  for (const uint32_t pes : {2, 256, 1024, 4096}) {
    std::printf("%4u queue pairs: int_p then quiet %.2f us, quiet alone %.2f us\n", 2 * pes,
                measure({puts_and_quiets, 2000, pes}), measure({quiets, 5000, pes}));
  }
}

}  // namespace
}  // namespace warpshmem::ibgda

int main() { warpshmem::ibgda::measure_all(); }
