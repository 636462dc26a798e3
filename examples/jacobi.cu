// A 2-D Jacobi solver. Each PE owns a band of rows, and the kernel itself trades the edge rows with
// its neighbours: no barrier and no host call comes between two steps. The result must equal that
// of one PE solving the whole grid.
//   warpshmem-run -n 4 jacobi
#include <nvshmem.h>
#include <nvshmemx.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <utility>
#include <vector>

constexpr int kRows = 1000;  // without the fixed row above and below
constexpr size_t kColumns = 1024;
constexpr int kSteps = 100;
constexpr int kNobody = -1;

// In a band's buffer, rows 1 to `rows` are its own. Rows 0 and rows + 1 are halos.
struct Band {
  int first_row;
  int rows;
  int pe_above;
  int rows_above;
  int pe_below;
};

Band band_of(int pe, int pes) {
  const auto start = [&](int p) { return p * kRows / pes; };
  return {start(pe), start(pe + 1) - start(pe), pe > 0 ? pe - 1 : kNobody,
          start(pe) - start(pe - 1), pe + 1 < pes ? pe + 1 : kNobody};
}

// How many halo rows have arrived.
struct Signals {
  uint64_t from_above;
  uint64_t from_below;
};

// One block per row. A neighbour's signal also says that it has read the halo which this step will
// overwrite. Blocks wait only for a neighbour's earlier step, so they need not be resident at once.
__global__ void relax(float* next, const float* current, Band band, Signals* signals, int step) {
  const int row = static_cast<int>(blockIdx.x) + 1;
  const bool top = row == 1 && band.pe_above != kNobody;
  const bool bottom = row == band.rows && band.pe_below != kNobody;
  if (threadIdx.x == 0) {
    if (top) nvshmem_signal_wait_until(&signals->from_above, NVSHMEM_CMP_GE, step);
    if (bottom) nvshmem_signal_wait_until(&signals->from_below, NVSHMEM_CMP_GE, step);
    if (top || bottom) nvshmem_fence();  // this step's signal must not overtake the last one's row
  }
  __syncthreads();

  const float* above = current + (row - 1) * kColumns;
  const float* here = above + kColumns;
  const float* below = here + kColumns;
  float* result = next + row * kColumns;
  for (size_t x = threadIdx.x + 1; x < kColumns - 1; x += blockDim.x) {
    result[x] = 0.25F * (above[x] + below[x] + here[x - 1] + here[x + 1]);
  }
  __syncthreads();

  if (top) {
    nvshmemx_float_put_signal_block(next + (band.rows_above + 1) * kColumns, result, kColumns,
                                    &signals->from_below, 1, NVSHMEM_SIGNAL_ADD, band.pe_above);
  }
  if (bottom) {
    nvshmemx_float_put_signal_block(next, result, kColumns, &signals->from_above, 1,
                                    NVSHMEM_SIGNAL_ADD, band.pe_below);
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  nvshmem_global_exit(1);
}

// Gives the band's own rows after the last step. Every PE calls it with the same `most_rows`.
std::vector<float> solve(Band band, int most_rows) {
  std::vector<float> values((most_rows + 2) * kColumns);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((band.first_row * kColumns + i) * 7919 % 1009);
  }
  const size_t bytes = values.size() * sizeof(float);
  auto* current = static_cast<float*>(nvshmem_malloc(bytes));
  auto* next = static_cast<float*>(nvshmem_malloc(bytes));
  auto* signals = static_cast<Signals*>(nvshmem_calloc(1, sizeof(Signals)));
  check(cudaMemcpy(current, values.data(), bytes, cudaMemcpyHostToDevice));
  check(cudaMemcpy(next, values.data(), bytes, cudaMemcpyHostToDevice));
  nvshmemx_barrier_all_on_stream(nullptr);

  for (int step = 0; step < kSteps; ++step) {
    relax<<<band.rows, 256>>>(next, current, band, signals, step);
    std::swap(current, next);
  }
  check(cudaGetLastError());
  nvshmemx_barrier_all_on_stream(nullptr);

  values.resize(band.rows * kColumns);
  check(cudaMemcpy(values.data(), current + kColumns, values.size() * sizeof(float),
                   cudaMemcpyDeviceToHost));
  nvshmem_free(signals);
  nvshmem_free(next);
  nvshmem_free(current);
  return values;
}

int main() {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  if (pes > kRows) {
    std::fprintf(stderr, "jacobi takes at most %d PEs, one for each row\n", kRows);
    nvshmem_global_exit(2);
  }

  const Band band = band_of(me, pes);
  const std::vector<float> part = solve(band, (kRows + pes - 1) / pes);
  const std::vector<float> whole = solve(band_of(0, 1), kRows);
  const bool right = std::equal(part.begin(), part.end(), &whole[band.first_row * kColumns]);
  std::printf("PE %d solved rows %d to %d: %s\n", me, band.first_row,
              band.first_row + band.rows - 1, right ? "ok" : "WRONG");

  nvshmem_finalize();
  return right ? 0 : 1;
}
