#include <nvshmemx.h>

#include "tests/conformance/gpu/kernels.h"

namespace conformance {
namespace {

// Enough to take every thread slot, which few enough registers for each thread must allow.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr unsigned kBlocksOnAnSm = 2048 / kStressThreads;
#else
constexpr unsigned kBlocksOnAnSm = 1024 / kStressThreads;
#endif

class Timer {
 public:
  __device__ Timer() { start_ = clock64(); }
  __device__ bool has_time() const { return clock64() - start_ < kCycles; }

 private:
  static constexpr long long kCycles = 4'000'000'000;
  long long start_ = 0;
};

__device__ int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ int previous_pe() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

__global__ void ask_kernel(Answers* answers, nvshmem_team_t team, void* symmetric) {
  if (answers == nullptr) nvshmem_global_exit(1);
  answers->my_pe = nvshmem_my_pe();
  answers->n_pes = nvshmem_n_pes();
  answers->team_my_pe = nvshmem_team_my_pe(team);
  answers->team_n_pes = nvshmem_team_n_pes(team);
  answers->first_member = nvshmem_team_translate_pe(team, 0, NVSHMEM_TEAM_WORLD);
  answers->invalid_my_pe = nvshmem_team_my_pe(NVSHMEM_TEAM_INVALID);
  nvshmem_info_get_version(&answers->major, &answers->minor);
  int major = 0, minor = 0, patch = 0;
  nvshmemx_vendor_get_version_info(&major, &minor, &patch);
  answers->vendor_version = major * 10000 + minor * 100 + patch;
  nvshmem_info_get_name(answers->name);
  answers->next_pes_address = nvshmem_ptr(symmetric, next_pe());
  answers->bad_pes_address = nvshmem_ptr(symmetric, nvshmem_n_pes());
  answers->multicast_address = nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, symmetric);
}

// Every thread puts, one fences and signals. The reader's L1 cache holds the last round's words.
__global__ void stress_messages_kernel(Mailbox* mailboxes, uint64_t rounds, unsigned* stale) {
  Mailbox& box = mailboxes[blockIdx.x];
  for (uint64_t round = 1; round <= rounds; ++round) {
    nvshmem_uint64_p(&box.words[threadIdx.x], round, next_pe());
    __syncthreads();
    if (threadIdx.x == 0) {
      round % 2 == 0 ? nvshmem_fence() : nvshmem_quiet();
      nvshmem_uint64_p(&box.flag, round, next_pe());
      if (round % 4 < 2) {
        nvshmem_uint64_wait_until(&box.flag, NVSHMEM_CMP_EQ, round);
      } else {
        while (nvshmem_uint64_test(&box.flag, NVSHMEM_CMP_EQ, round) == 0) continue;
      }
    }
    __syncthreads();
    if (box.words[threadIdx.x] != round) atomicAdd(stale, 1);
    __syncthreads();
    if (threadIdx.x == 0) {
      nvshmemx_signal_op(&box.reply, 1, NVSHMEM_SIGNAL_ADD, previous_pe());
      nvshmem_signal_wait_until(&box.reply, NVSHMEM_CMP_GE, round);
    }
    __syncthreads();
  }
}

__global__ void poll_with_g_kernel(const int* word, int* seen) {
  int value = 0;
  for (const Timer timer; value == 0 && timer.has_time();) {
    value = nvshmem_int_g(word, next_pe());
  }
  *seen = value;
}

__global__ void occupy_kernel(uint64_t* flags, int* started, int* gave_up) {
  if (threadIdx.x == 0) {
    if (blockIdx.x == 0) *static_cast<volatile int*>(started) = 1;
    const Timer timer;
    while (nvshmem_uint64_test_all(flags, 2, nullptr, NVSHMEM_CMP_EQ, 1) == 0 &&
           atomicOr(gave_up, timer.has_time() ? 0 : 1) == 0) {
      __nanosleep(10'000);
    }
  }
  __syncthreads();
}

__global__ void linger_kernel(unsigned milliseconds) {
  for (unsigned i = 0; i < 10 * milliseconds; ++i) __nanosleep(100'000);
}

__global__ void fill_kernel(int* words, size_t count, int value) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) words[i] = value;
}

__device__ void await_or_give_up(uint64_t* flag, int* gave_up) {
  const Timer timer;
  while (nvshmem_uint64_test(flag, NVSHMEM_CMP_EQ, 1) == 0 &&
         atomicOr(gave_up, timer.has_time() ? 0 : 1) == 0) {
    __nanosleep(10'000);
  }
}

__global__ __launch_bounds__(kStressThreads,
                             kBlocksOnAnSm) void converse_kernel(Conversation* words, void* scratch,
                                                                 int* gave_up) {
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    await_or_give_up(&words->asked, gave_up);
    memcpy(scratch, words->question, sizeof words->question);
    nvshmem_putmem_signal_nbi(words->answer, scratch, sizeof words->answer, &words->answered, 1,
                              NVSHMEM_SIGNAL_SET, 1);
  }
  if (threadIdx.x == 0) await_or_give_up(&words->acknowledged, gave_up);
  __syncthreads();
}

__global__ void never_launched_before_kernel() {}

__global__ void sync_in_grid_kernel(unsigned* counters) {
  if (threadIdx.x == 0) {
    unsigned arrived = atomicAdd(&counters[0], 1) + 1;
    for (const Timer timer; arrived < gridDim.x && timer.has_time();) {
      arrived = atomicAdd(&counters[0], 0);
    }
    if (arrived == gridDim.x) atomicAdd(&counters[1], 1);
  }
  __syncthreads();
}

__global__ void sync_in_warpgroups_kernel(unsigned* inbox, unsigned rounds, nvshmem_team_t first,
                                          nvshmem_team_t second, unsigned* stale) {
  const unsigned warpgroup = threadIdx.x / kWarpgroupThreads;
  if (warpgroup == 0) return;
  for (unsigned round = 1; round <= rounds; ++round) {
    unsigned* const word = &inbox[round % 2 * blockDim.x + threadIdx.x];
    if (threadIdx.x / 32 == round % (blockDim.x / 32)) __nanosleep(20'000);
    nvshmem_uint_p(word, round, next_pe());
    nvshmemx_barrier_warpgroup(warpgroup == 1 ? first : second);
    if (*word != round) atomicAdd(stale, 1);
  }
}

__global__ void maxloc_kernel(double2* dst, const double2* src, size_t count, int* status) {
  const int result = nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, dst, src, count);
  if (threadIdx.x == 0) *status = result;
}

__device__ uint64_t sequence(int pe, size_t i) {
  return ((static_cast<uint64_t>(pe + 1) << 48) + i) * 0x9E3779B97F4A7C15;
}

__global__ void write_sequence_kernel(uint64_t* words, size_t count, int pe) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    words[i] = sequence(pe, i);
  }
}

__global__ void check_sequence_kernel(const uint64_t* words, size_t count, int pe,
                                      unsigned* wrong) {
  unsigned mine = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    mine += words[i] != sequence(pe, i);
  }
  atomicAdd(wrong, mine);
}

}  // namespace

#define PUBLISH(name) decltype(kernels::name) kernels::name = name##_kernel
PUBLISH(ask);
PUBLISH(stress_messages);
PUBLISH(poll_with_g);
PUBLISH(occupy);
PUBLISH(converse);
PUBLISH(linger);
PUBLISH(fill);
PUBLISH(never_launched_before);
PUBLISH(sync_in_grid);
PUBLISH(sync_in_warpgroups);
PUBLISH(maxloc);
PUBLISH(write_sequence);
PUBLISH(check_sequence);

}  // namespace conformance
