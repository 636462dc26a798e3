// What can be measured: operations, scopes, and the case that joins them with a size and a shape.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace warpshmem::perf {

/// Who issues the calls. `memcpy` is the floor: cudaMemcpyAsync in place of the library.
enum class Scope { host, stream, thread, warp, block, memcpy };

inline constexpr std::array<std::string_view, 6> kScopeNames = {"host", "stream", "thread",
                                                                "warp", "block",  "memcpy"};

enum class Operation {
  init,
  gpu_memory,
  malloc_free,
  put,
  get,
  iput,
  iget,
  tma_put,
  tma_get,
  plain_put,
  plain_get,
  ordinary_put,
  ordinary_get,
  random_put,
  random_p,
  put_signal,
  p,
  g,
  atomic_add,
  fetch_add,
  compare_swap,
  ping_pong,
  barrier,
  sync,
  broadcast,
  fcollect,
  alltoall,
  reduce,
  reducescatter,
  moe,
  window_put,
  window_pages,
  heap_window_put,
  heap_window_pages,
  file_read,
  file_save,
  file_team_read,
};

constexpr unsigned bit(Scope scope) { return 1U << static_cast<unsigned>(scope); }

inline constexpr unsigned kHost = bit(Scope::host);
inline constexpr unsigned kScalarScopes = kHost | bit(Scope::thread);
inline constexpr unsigned kKernelScopes = bit(Scope::thread) | bit(Scope::warp) | bit(Scope::block);
inline constexpr unsigned kLibraryScopes = kHost | bit(Scope::stream) | kKernelScopes;
inline constexpr unsigned kAllScopes = kLibraryScopes | bit(Scope::memcpy);

/// The dimensions of a Case that an operation has.
inline constexpr unsigned kSized = 1, kGridded = 2, kWindowed = 4, kMisalignable = 8;
inline constexpr unsigned kStrided = kSized | kGridded | kWindowed;
inline constexpr unsigned kContiguous = kStrided | kMisalignable;

/// Which PEs make the calls: PE 0, PE 0 and its peer, or every PE.
enum class Callers { first, pair, all };

struct OperationInfo {
  std::string_view name;
  unsigned scopes;
  unsigned dimensions;
  std::size_t element_bytes;
  Callers callers;
};

/// The batch of `moe` on each PE. A call moves one token's row of bfloat16.
inline constexpr int kMoeTokens = 128, kMoeHidden = 7168, kMoeChoices = 8;

/// In the order of Operation.
inline constexpr std::array<OperationInfo, 37> kOperations = {{
    {"init", kHost, 0, 0, Callers::all},
    {"gpu-memory", kHost, 0, 0, Callers::all},
    {"malloc-free", kHost, kSized, 1, Callers::all},
    {"put", kAllScopes, kContiguous, 1, Callers::first},
    {"get", kLibraryScopes, kContiguous, 1, Callers::first},
    {"iput", kLibraryScopes, kStrided, 8, Callers::first},
    {"iget", kLibraryScopes, kStrided, 8, Callers::first},
    {"tma-put", kKernelScopes, kContiguous, 1, Callers::first},
    {"tma-get", kKernelScopes, kContiguous, 1, Callers::first},
    {"plain-put", kKernelScopes, kStrided, 16, Callers::first},
    {"plain-get", kKernelScopes, kStrided, 16, Callers::first},
    {"ordinary-put", kHost | bit(Scope::stream), kContiguous, 1, Callers::first},
    {"ordinary-get", kHost | bit(Scope::stream), kContiguous, 1, Callers::first},
    {"random-put", kHost | bit(Scope::warp), kContiguous, 1, Callers::first},
    {"random-p", kScalarScopes, kGridded | kWindowed, 8, Callers::first},
    {"put-signal", kHost | bit(Scope::warp), kContiguous, 1, Callers::first},
    {"p", kScalarScopes, kGridded | kWindowed, 4, Callers::first},
    {"g", kScalarScopes, kGridded | kWindowed, 4, Callers::first},
    {"atomic-add", kScalarScopes, kGridded | kWindowed, 8, Callers::first},
    {"fetch-add", kScalarScopes, kGridded, 8, Callers::first},
    {"compare-swap", kScalarScopes, kGridded, 8, Callers::first},
    {"ping-pong", kLibraryScopes, kSized | kMisalignable, 1, Callers::pair},
    {"barrier", kLibraryScopes, 0, 0, Callers::all},
    {"sync", kLibraryScopes, 0, 0, Callers::all},
    {"broadcast", kLibraryScopes, kSized, 4, Callers::all},
    {"fcollect", kAllScopes, kSized, 4, Callers::all},
    {"alltoall", kAllScopes, kSized, 4, Callers::all},
    {"reduce", kAllScopes, kSized, 4, Callers::all},
    {"reducescatter", kLibraryScopes, kSized, 4, Callers::all},
    {"moe", bit(Scope::warp), kGridded, 2 * kMoeHidden, Callers::all},
    {"window-put", kHost | bit(Scope::stream), kSized, 1, Callers::first},
    {"window-pages", kHost | bit(Scope::stream), kSized | kWindowed, 1, Callers::first},
    {"heap-window-put", kHost | bit(Scope::stream), kSized, 1, Callers::first},
    {"heap-window-pages", kHost | bit(Scope::stream), kSized | kWindowed, 1, Callers::first},
    {"file-read", kHost, kSized, 1, Callers::first},
    {"file-save", kHost, kSized, 1, Callers::first},
    {"file-team-read", kHost, kSized, 1, Callers::all},
}};

constexpr const OperationInfo& info(Operation operation) {
  return kOperations[static_cast<std::size_t>(operation)];
}

constexpr bool has_scope(Operation operation, Scope scope) {
  return (info(operation).scopes & bit(scope)) != 0;
}

constexpr bool runs_in_kernel(Scope scope) { return (kKernelScopes & bit(scope)) != 0; }

constexpr bool gives_smem(Operation operation) {
  return operation == Operation::tma_put || operation == Operation::tma_get;
}

constexpr bool is_plain(Operation operation) {
  return operation == Operation::plain_put || operation == Operation::plain_get;
}

constexpr bool pulls(Operation operation) {
  return operation == Operation::get || operation == Operation::iget ||
         operation == Operation::tma_get || operation == Operation::plain_get ||
         operation == Operation::ordinary_get || operation == Operation::g;
}

/// These two are observed once, while the job starts, and have no loop.
constexpr bool is_startup(Operation operation) {
  return operation == Operation::init || operation == Operation::gpu_memory;
}

constexpr bool is_on_windows(Operation operation) {
  return operation >= Operation::window_put && operation <= Operation::heap_window_pages;
}

constexpr bool is_on_files(Operation operation) { return operation >= Operation::file_read; }

inline constexpr int kWarpThreads = 32;
inline constexpr int kMostBlockThreads = 1024;

/// The launch bound of an operation's kernels. 1024 threads leave each 64 registers, which only the
/// operations with a grid need to put up with.
constexpr int most_threads(Operation operation) {
  return (info(operation).dimensions & kGridded) != 0 ? kMostBlockThreads : kMostBlockThreads / 2;
}

/// iput, iget and random-p move every kStride-th 64-bit element, on both sides.
inline constexpr std::size_t kStride = 2;

struct Grid {
  int blocks = 0;
  int threads = 0;
};

struct Case {
  Operation operation = Operation::put;
  Scope scope = Scope::host;
  std::size_t bytes = 0;  ///< the count that one call is given
  Grid grid = {};         ///< zero outside kernels
  int window = 1;         ///< calls per group between two quiets, each on a slot of its own
  int misalignment = 0;   ///< of the source, in bytes

  /// Such as "put/warp/16x256/7KiBx256+1": operation, scope, grid, size, window, misalignment.
  [[nodiscard]] std::string name() const;
  /// How many threads, warps or blocks make calls.
  [[nodiscard]] std::size_t groups() const;
  [[nodiscard]] std::size_t calls_per_iteration() const {
    return operation == Operation::moe ? 2 * kMoeTokens * kMoeChoices : groups() * window;
  }
  /// Whether it is a floor that copies to or from the address that nvshmem_ptr gives.
  [[nodiscard]] bool needs_mapping() const {
    return is_plain(operation) || (operation == Operation::put && scope == Scope::memcpy);
  }
};

}  // namespace warpshmem::perf
