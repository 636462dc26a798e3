#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tests/job/scenario.h"

namespace scenario {
namespace {

/// Runs `Body` between init and finalize.
template <void (*Body)()>
void in_job() {
  start();
  Body();
  nvshmem_finalize();
}

bool is_aligned(const void* address, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

void alignment() {
  for (const std::size_t bytes : {1, 513, 8}) require(is_aligned(nvshmem_malloc(bytes), 512));
  for (const std::size_t boundary : {std::size_t{8}, std::size_t{4096}, 2 * kMiB}) {
    void* memory = nvshmem_align(boundary, 24);
    require(is_aligned(memory, boundary) && is_aligned(nvshmem_ptr(memory, next()), boundary));
    exercise(memory, 24);
  }
  require(nvshmem_align(48, 8) == nullptr && nvshmem_align(0, 8) == nullptr);
}

void zeroing() {
  std::vector<char> bytes(3 * 33'333, 'x');
  void* dirty = nvshmem_malloc(bytes.size());
  platform::copy(dirty, bytes.data(), bytes.size());
  nvshmem_free(dirty);
  void* clean = nvshmem_calloc(3, 33'333);
  require(clean == dirty);
  // With no barrier: calloc returns only once every PE's allocation is zero.
  platform::copy(bytes.data(), nvshmem_ptr(clean, next()), bytes.size());
  require(std::ranges::count(bytes, 0) == std::ssize(bytes));
  require(nvshmem_calloc(SIZE_MAX / 2 + 2, 2) == nullptr);
}

void nothing_is_not_collective() {
  if (me() == 0) {
    require(nvshmem_malloc(0) == nullptr && nvshmem_align(64, 0) == nullptr);
    require(nvshmem_calloc(0, 8) == nullptr && nvshmem_calloc(8, 0) == nullptr);
    nvshmem_free(nullptr);
  }
  exercise_heap();
}

void pointers() {
  long* memory = static_cast<long*>(nvshmem_calloc(100, sizeof(long)));
  long on_stack = 0;
  require(nvshmem_ptr(memory + 7, me()) == memory + 7);
  require(nvshmem_ptr(memory, -1) == nullptr && nvshmem_ptr(memory, nvshmem_n_pes()) == nullptr);
  require(nvshmem_ptr(&on_stack, next()) == nullptr && nvshmem_ptr(nullptr, next()) == nullptr);
  write(static_cast<long*>(nvshmem_ptr(memory + 7, next())), 100 + me());
  nvshmem_barrier_all();
  require(read(memory + 7) == 100 + previous());
}

void growth() {
  long* oldest = new_word();
  void* const seen_by_previous = nvshmem_ptr(oldest, next());
  write(oldest, 100 + me());
  std::vector<std::pair<void*, std::size_t>> allocations;
  for (const std::size_t bytes : {3 * kMiB, 7 * kMiB + 8, 40 * kMiB, std::size_t{64}, 70 * kMiB}) {
    allocations.emplace_back(nvshmem_malloc(bytes), bytes);
  }
  for (const auto& [memory, bytes] : allocations) exercise(memory, bytes);
  require(nvshmem_ptr(oldest, next()) == seen_by_previous);
  require(nvshmem_long_g(oldest, next()) == 100 + next());
}

/// The heap must be limited to 256 MiB.
void limit() {
  for (int round = 0; round < 3; ++round) {
    void* most = nvshmem_malloc(200 * kMiB);
    require(nvshmem_malloc(100 * kMiB) == nullptr);
    exercise(most, 200 * kMiB);
    nvshmem_free(most);
  }
  require(nvshmem_malloc(SIZE_MAX) == nullptr);
  exercise_heap();
}

/// The PEs share one memory, which has room for one such allocation but not for two.
void memory_for_one_pe_only() {
  require(nvshmem_malloc(platform::memory_size() / 10 * 6) == nullptr);
  exercise_heap(64 * kMiB);
}

/// Takes all the heap that is granted, and touches almost none of it.
void untouched_heaps() {
  std::size_t granted = 0;
  void* largest = nullptr;
  for (std::size_t bytes = platform::memory_size() / 16; bytes >= 8 * kMiB; bytes /= 2) {
    while (void* memory = nvshmem_malloc(bytes)) {
      if (largest == nullptr) largest = memory;
      granted += bytes;
    }
  }
  require(granted >= 64 * kMiB && granted <= platform::memory_size() / nvshmem_n_pes());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  require(static_cast<std::size_t>(usage.ru_maxrss) << 10 < granted / 2);
  nvshmem_free(largest);
  exercise_heap(8 * kMiB);
}

/// The heap must grow by 2 MiB at a time. Teams of different members take turns on each page.
void many_segments() {
  exercise_heap();
  const long descriptors = holdings().descriptors;
  for (int round = 0; round < 24; ++round) {
    exercise(nvshmem_malloc(2 * kMiB), 2 * kMiB);
    for (const int first : {0, 1}) {
      nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
      require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, first, 1, 2, nullptr, 0, &team) == 0);
      if (team != NVSHMEM_TEAM_INVALID) require(nvshmem_barrier(team) == 0);
    }
  }
  require(holdings().descriptors <= descriptors);
}

void rdma_capable() {
  if (!platform::supports_rdma()) return say("this GPU has no GPUDirect RDMA");
  for (const std::size_t bytes : {kMiB, 64 * kMiB}) {
    const auto* const memory = static_cast<char*>(nvshmem_malloc(bytes));
    require(platform::is_rdma_capable(memory) && platform::is_rdma_capable(memory + bytes - 1));
  }
}

template <int Resource, rlim_t Limit>
void pe_1_starves() {
  long* older = new_word();
  rlimit before{};
  getrlimit(Resource, &before);
  const rlimit tight = {Limit, before.rlim_max};
  if (me() == 1) setrlimit(Resource, &tight);
  require(nvshmem_malloc(64 * kMiB) == nullptr);
  setrlimit(Resource, &before);
  exercise(older, sizeof *older);
  exercise_heap(64 * kMiB);
}

void unequal_sizes() { nvshmem_malloc(me() == 1 ? 8192 : 4096); }

void different_calls() {
  long* word = new_word();
  me() == 1 ? nvshmem_free(word) : void(nvshmem_malloc(8));
}

void different_frees() {
  long* first = new_word();
  long* second = new_word();
  nvshmem_free(me() == 1 ? second : first);
}

void double_free() {
  long* word = new_word();
  nvshmem_free(word);
  nvshmem_free(word);
}

/// PE 1 alone makes the mistake.
template <void (*Mistake)(long*)>
void by_pe_1() {
  long* word = new_word();
  if (me() == 1) Mistake(word);
}

void put_to_pe_77(long* word) { nvshmem_long_p(word, 1, 77); }

void get_from_the_stack(long* word) {
  const long on_stack = 0;
  nvshmem_getmem(word, &on_stack, sizeof on_stack, 0);
}

void put_past_the_end(long* word) { nvshmem_putmem(word, word, 4096 * kMiB, 0); }

}  // namespace

Table heap_scenarios() {
  return {
      {"alignment", in_job<alignment>},
      {"zeroing", in_job<zeroing>},
      {"nothing_is_not_collective", in_job<nothing_is_not_collective>},
      {"pointers", in_job<pointers>},
      {"growth", in_job<growth>},
      {"limit", in_job<limit>},
      {"memory_for_one_pe_only", in_job<memory_for_one_pe_only>},
      {"untouched_heaps", in_job<untouched_heaps>},
      {"many_segments", in_job<many_segments>},
      {"rdma_capable", in_job<rdma_capable>},
      {"pe_1_lacks_memory", in_job<pe_1_starves<RLIMIT_FSIZE, 16 * kMiB>>},
      {"pe_1_lacks_descriptors", in_job<pe_1_starves<RLIMIT_NOFILE, 8>>},
      {"unequal_sizes", in_job<unequal_sizes>},
      {"different_calls", in_job<different_calls>},
      {"different_frees", in_job<different_frees>},
      {"double_free", in_job<double_free>},
      {"bad_pe", in_job<by_pe_1<put_to_pe_77>>},
      {"bad_address", in_job<by_pe_1<get_from_the_stack>>},
      {"bad_length", in_job<by_pe_1<put_past_the_end>>},
  };
}

}  // namespace scenario
