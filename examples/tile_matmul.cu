// A tensor-parallel matrix product C = A B. Each PE holds a slice of the inner dimension, so C is
// the sum of the PEs' products. A block sums each tile across the PEs as soon as it has computed
// it, so the sums travel while other blocks are still multiplying.
//   warpshmem-run -n 2 tile_matmul
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cpp_api/nvshmemx_tile_api.hpp>
#include <cstdio>
#include <vector>

constexpr int kRows = 500;  // not a multiple of a tile, so the last tiles are clipped
constexpr int kColumns = 360;
constexpr int kInner = 64;  // of each PE
constexpr int kTile = 32;
constexpr int kBlocks = 8;

/// A team runs one collective at a time, so each block has its own.
struct Teams {
  nvshmem_team_t of_block[kBlocks];
};

__host__ __device__ float a_at(int row, int k) { return static_cast<float>((row + 2 * k) % 7 - 3); }
__host__ __device__ float b_at(int k, int column) {
  return static_cast<float>((3 * k + column) % 5 - 2);
}

__global__ void __launch_bounds__(kTile* kTile) multiply(float* c, Teams teams) {
  __shared__ float a[kTile][kTile];
  __shared__ float b[kTile][kTile];
  constexpr auto kAlgorithm = nvshmemx::NVLS_TWO_SHOT_PUSH_NBI;
  constexpr int kAcross = (kColumns + kTile - 1) / kTile;
  constexpr int kTiles = (kRows + kTile - 1) / kTile * kAcross;
  const nvshmem_team_t team = teams.of_block[blockIdx.x];
  const auto layout =
      nvshmemx::make_layout(nvshmemx::make_shape(ConstInt<kTile>{}, ConstInt<kTile>{}),
                            nvshmemx::make_stride(ConstInt<kColumns>{}, ConstInt<1>{}));
  const auto bound = nvshmemx::make_shape(int{kRows}, int{kColumns});
  const int x = threadIdx.x;
  const int y = threadIdx.y;

  for (int number = blockIdx.x; number < kTiles; number += kBlocks) {
    const int row = number / kAcross * kTile;
    const int column = number % kAcross * kTile;
    float sum = 0;
    for (int step = 0; step < kInner; step += kTile) {
      const int first = nvshmem_my_pe() * kInner + step;
      a[y][x] = a_at(row + y, first + x);
      b[y][x] = b_at(first + y, column + x);
      __syncthreads();
      for (int k = 0; k < kTile; ++k) sum += a[y][k] * b[k][x];
      __syncthreads();
    }
    float* const corner = c + row * kColumns + column;
    if (row + y < kRows && column + x < kColumns) corner[y * kColumns + x] = sum;

    // The result arrives by the wait below, so the block goes straight on to its next tile.
    const nvshmemx::Tensor tile(corner, layout);
    nvshmemx::tile_sum_reduce_block<decltype(tile), decltype(tile), decltype(bound), kAlgorithm>(
        team, tile, tile, nvshmemx::make_shape(row, column), bound, number % nvshmem_n_pes(), 0);
  }
  nvshmemx::tile_collective_wait_block<kAlgorithm>(team, 0);
}

void check(int status, const char* action) {
  if (status == 0) return;
  std::fprintf(stderr, "%s failed with code %d\n", action, status);
  nvshmem_global_exit(1);
}

int main() {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus), "counting the GPUs");
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus), "choosing a GPU");
  const int pes = nvshmem_n_pes();

  std::vector<float> result(kRows * kColumns);
  auto* c = static_cast<float*>(nvshmem_calloc(result.size(), sizeof(float)));
  Teams teams;
  for (nvshmem_team_t& team : teams.of_block) {
    check(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes, nullptr, 0, &team),
          "making a team");
  }
  void* arguments[] = {&c, &teams};
  check(nvshmemx_collective_launch(reinterpret_cast<const void*>(multiply), kBlocks,
                                   dim3(kTile, kTile), arguments, 0, nullptr),
        "the launch");
  check(cudaMemcpy(result.data(), c, result.size() * sizeof(float), cudaMemcpyDeviceToHost),
        "the kernel");

  bool right = true;
  for (int i = 0; i < kRows * kColumns; ++i) {
    float expected = 0;
    for (int k = 0; k < pes * kInner; ++k)
      expected += a_at(i / kColumns, k) * b_at(k, i % kColumns);
    right = right && result[i] == expected;
  }
  std::printf("PE %d has the whole product: %s\n", nvshmem_my_pe(), right ? "ok" : "WRONG");

  for (const nvshmem_team_t team : teams.of_block) nvshmem_team_destroy(team);
  nvshmem_free(c);
  nvshmem_finalize();
  return right ? 0 : 1;
}
