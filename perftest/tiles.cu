// Times tile calls beside the contiguous block calls that move or reduce the same bytes. Every PE
// works at once, towards the next one. It checks each tile call's result.
//   warpshmem-run -n 2 warpshmem-tiles
#include <nvshmem.h>
#include <nvshmemx.h>

#include <algorithm>
#include <cpp_api/nvshmemx_tile_api.hpp>
#include <cstdio>
#include <vector>

namespace {

constexpr int kBlocks = 16;
constexpr int kRounds = 50;
constexpr int kTrials = 7;
constexpr int kMostTileBytes = 4 << 20;
/// A tile is the left half of its block's matrix.
constexpr size_t kFloatsOfBlock = 2 * kMostTileBytes / sizeof(float);

enum class Op { put, get, sum };

struct Work {
  float* to;
  float* from;
  int rows;
  int columns;
  nvshmem_team_t teams[kBlocks];
};

template <Op Which, bool IsTile>
__global__ void __launch_bounds__(1024, 1) repeat(const __grid_constant__ Work work) {
  const auto layout = nvshmemx::make_layout(nvshmemx::make_shape(work.rows, work.columns),
                                            nvshmemx::make_stride(2 * work.columns, ConstInt<1>{}));
  const nvshmemx::Tensor to(work.to + blockIdx.x * kFloatsOfBlock, layout);
  const nvshmemx::Tensor from(work.from + blockIdx.x * kFloatsOfBlock, layout);
  using Tensor = decltype(to);
  using All = nvshmemx::shape<>;
  const size_t count = static_cast<size_t>(work.rows) * work.columns;
  const int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
  const nvshmem_team_t team = work.teams[blockIdx.x];
  for (int round = 0; round < kRounds; ++round) {
    if constexpr (Which == Op::put && IsTile) {
      nvshmemx::tile_put_block<Tensor, Tensor, All, nvshmemx::REMOTE_PUSH_NBI>(from, to, {}, {},
                                                                               next, 0);
    } else if constexpr (Which == Op::put) {
      nvshmemx_float_put_nbi_block(to.data(), from.data(), count, next);
    } else if constexpr (Which == Op::get && IsTile) {
      nvshmemx::tile_get_block<Tensor, Tensor, All, nvshmemx::REMOTE_PULL_NBI>(from, to, {}, {},
                                                                               next, 0);
    } else if constexpr (Which == Op::get) {
      nvshmemx_float_get_nbi_block(to.data(), from.data(), count, next);
    } else if constexpr (IsTile) {
      nvshmemx::tile_sum_reduce_block<Tensor, Tensor, All, nvshmemx::NVLS_ONE_SHOT_PULL_NBI>(
          team, from, to, {}, {}, 0);
    } else {
      nvshmemx_float_sum_reduce_block(team, to.data(), from.data(), count);
    }
  }
  nvshmemx_quiet_block();
}

void check(int status, const char* action) {
  if (status == 0) return;
  std::fprintf(stderr, "%s failed with code %d\n", action, status);
  nvshmem_global_exit(1);
}

float source_value(size_t index) { return static_cast<float>(index % 1021 + 1); }

/// GB/s of this PE's tiles, in the median trial.
template <Op Which, bool IsTile>
double rate_of(const Work& work, int threads) {
  cudaEvent_t events[2];
  for (cudaEvent_t& event : events) check(cudaEventCreate(&event), "making an event");
  std::vector<float> times(kTrials);
  for (float& milliseconds : times) {
    nvshmemx_barrier_all_on_stream(nullptr);
    check(cudaEventRecord(events[0]), "recording");
    repeat<Which, IsTile><<<kBlocks, threads>>>(work);
    check(cudaGetLastError(), "the launch");
    check(cudaEventRecord(events[1]), "recording");
    check(cudaEventSynchronize(events[1]), "the kernel");
    check(cudaEventElapsedTime(&milliseconds, events[0], events[1]), "timing");
  }
  for (cudaEvent_t event : events) check(cudaEventDestroy(event), "destroying an event");
  nvshmem_barrier_all();
  std::sort(times.begin(), times.end());
  return 4e-6 * work.rows * work.columns * kBlocks * kRounds / times[kTrials / 2];
}

/// Looks at the last block's matrix.
bool has_only_tile(const Work& work, float factor) {
  std::vector<float> found(2 * static_cast<size_t>(work.rows) * work.columns);
  const size_t start = (kBlocks - 1) * kFloatsOfBlock;
  check(cudaMemcpy(found.data(), work.to + start, 4 * found.size(), cudaMemcpyDeviceToHost),
        "reading the result");
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] != (i / work.columns % 2 == 0 ? factor * source_value(start + i) : 0))
      return false;
  }
  return true;
}

template <Op Which>
void compare(const char* name, const Work& work, int threads) {
  check(cudaMemset(work.to, 0, kBlocks * kFloatsOfBlock * sizeof(float)), "clearing");
  nvshmem_barrier_all();
  const double tiled = rate_of<Which, true>(work, threads);
  const float factor = Which == Op::sum ? static_cast<float>(nvshmem_n_pes()) : 1;
  check(has_only_tile(work, factor) ? 0 : 1, "comparing the result");
  nvshmem_barrier_all();
  const double plain = rate_of<Which, false>(work, threads);
  const double target = Which == Op::sum ? 0.8 : 0.9;
  if (nvshmem_my_pe() != 0) return;
  std::printf("%-4s %7d %7d %7d %10.1f %10.1f %5.0f%% %s\n", name, threads, work.rows,
              4 * work.columns, tiled, plain, 100 * tiled / plain,
              tiled >= target * plain ? "met" : "MISSED");
}

}  // namespace

int main() {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus), "counting the GPUs");
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus), "choosing a GPU");
  std::vector<float> values(kBlocks * kFloatsOfBlock);
  for (size_t i = 0; i < values.size(); ++i) values[i] = source_value(i);
  Work work = {};
  work.to = static_cast<float*>(nvshmem_calloc(values.size(), sizeof(float)));
  work.from = static_cast<float*>(nvshmem_calloc(values.size(), sizeof(float)));
  check(cudaMemcpy(work.from, values.data(), 4 * values.size(), cudaMemcpyHostToDevice), "filling");
  for (nvshmem_team_t& team : work.teams) {
    check(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, nvshmem_n_pes(), nullptr, 0, &team),
          "making a team");
  }
  if (nvshmem_my_pe() == 0) {
    std::printf("%d PEs, %d blocks each. Targets: 90%% for put and get, 80%% for sum.\n",
                nvshmem_n_pes(), kBlocks);
    std::puts("call threads    rows   row B  tile GB/s plain GB/s  ratio");
  }
  for (const int threads : {256, 1024}) {
    for (const int bytes : {64 << 10, 512 << 10, kMostTileBytes}) {
      for (const int row_bytes : {256, 1040, 16 << 10}) {
        work.rows = bytes / row_bytes;
        work.columns = row_bytes / 4;
        compare<Op::put>("put", work, threads);
        compare<Op::get>("get", work, threads);
        compare<Op::sum>("sum", work, threads);
      }
    }
  }
  nvshmem_finalize();
}
