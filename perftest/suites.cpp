#include "perftest/suites.h"

#include <set>
#include <stdexcept>
#include <string>

#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

using enum Operation;
using enum Scope;

constexpr std::size_t KiB = 1024;
constexpr std::size_t MiB = 1024 * KiB;
constexpr std::size_t kMoeRow = info(Operation::moe).element_bytes;
constexpr Grid kOneThread = {1, 1};
constexpr Grid kOneBlock = {1, 256};
constexpr std::size_t kMostCombinations = 1'000'000;

/// `wanted` without the dimensions that its operation and scope lack, in whole elements.
Case normalised(Case wanted) {
  const OperationInfo& operation = info(wanted.operation);
  const auto has = [&](unsigned dimension) { return (operation.dimensions & dimension) != 0; };
  const std::size_t element = operation.element_bytes;
  wanted.bytes = has(kSized) ? (wanted.bytes + element - 1) / element * element : element;
  if (!has(kWindowed)) wanted.window = 1;
  if (!has(kMisalignable)) wanted.misalignment = 0;

  const bool has_grid = wanted.grid.blocks != 0;
  if (!runs_in_kernel(wanted.scope)) {
    wanted.grid = {};
  } else if (wanted.scope == block && !has(kGridded)) {
    wanted.grid = {1, has_grid ? wanted.grid.threads : kOneBlock.threads};
  } else if (!has_grid || !has(kGridded)) {
    wanted.grid = wanted.scope == block  ? kOneBlock
                  : wanted.scope == warp ? Grid{1, kWarpThreads}
                                         : kOneThread;
  }
  return wanted;
}

template <class Enum>
std::vector<Enum> or_all(std::vector<Enum> chosen, std::size_t count) {
  if (!chosen.empty()) return chosen;
  for (std::size_t i = 0; i < count; ++i) chosen.push_back(static_cast<Enum>(i));
  return chosen;
}

/// The combinations of size, grid, window and misalignment.
std::vector<Case> shapes_of(const Sweep& sweep, std::size_t variants) {
  const std::vector<Grid> grids = sweep.grids.empty() ? std::vector{Grid{}} : sweep.grids;
  std::vector<Case> shapes;
  for (const Grid grid : grids) {
    for (const int window : sweep.windows) {
      for (const int misalignment : sweep.misalignments) {
        for (const std::size_t bytes : sweep.sizes) {
          shapes.push_back({put, host, bytes, grid, window, misalignment});
        }
        if (shapes.size() * variants > kMostCombinations) {
          throw std::invalid_argument(
              concat("the sweep has more than ", kMostCombinations, " combinations"));
        }
      }
    }
  }
  return shapes;
}

}  // namespace

std::vector<Case> expand(const Sweep& sweep) {
  const std::vector<Operation> operations = or_all(sweep.operations, kOperations.size());
  const std::vector<Scope> scopes = or_all(sweep.scopes, kScopeNames.size());
  const std::vector<Case> shapes = shapes_of(sweep, operations.size() * scopes.size());
  std::vector<Case> cases;
  std::set<std::string> names;
  for (const Operation operation : operations) {
    for (const Scope scope : scopes) {
      if (!has_scope(operation, scope)) continue;
      for (Case shape : shapes) {
        shape.operation = operation;
        shape.scope = scope;
        shape = normalised(shape);
        if (names.insert(shape.name()).second) cases.push_back(shape);
      }
    }
  }
  return cases;
}

std::vector<Case> quick_suite() {
  return {
      {put, host, 8},
      {put, host, MiB},
      {get, host, MiB},
      {p, host, 4, {}, 256},
      {fetch_add, host, 8},
      {ping_pong, host, 8},
      {barrier, host},
      {alltoall, host, KiB},
      {reduce, host, KiB},
      {p, thread, 4, kOneThread},
      {p, thread, 4, {4, 1024}, 256},
      {fetch_add, thread, 8, kOneThread},
      {ping_pong, thread, 8, kOneThread},
      {put, warp, 7 * KiB, {16, 256}, 64},
      {put, block, 4 * MiB, {16, 512}},
      {get, block, 4 * MiB, {16, 512}},
      {put, stream, 64 * MiB},
      {barrier, block, 0, kOneBlock},
      {reduce, block, 64 * KiB, kOneBlock},
      {alltoall, stream, MiB},
  };
}

std::vector<Case> targets_suite() {
  return {
      {init, host},
      {gpu_memory, host},
      {malloc_free, host, 4 * KiB},

      {put, block, 8 * MiB, kOneBlock},
      {get, block, 8 * MiB, kOneBlock},
      {put, block, 16 * MiB, {4, 1024}},
      {get, block, 16 * MiB, {4, 1024}},
      {put, block, 16 * MiB, {16, 512}},
      {get, block, 16 * MiB, {16, 512}},
      {put, block, 16 * MiB, {16, 512}, 1, 1},
      {put, warp, 7 * KiB, {16, 256}, 256},
      {tma_put, thread, 8 * MiB, kOneThread},
      {tma_get, thread, 8 * MiB, kOneThread},
      {plain_put, block, 8 * MiB, kOneBlock},
      {plain_get, block, 8 * MiB, kOneBlock},
      {put, block, MiB, {256, 1024}},
      {put, stream, 256 * MiB},
      {put, Scope::memcpy, 256 * MiB},
      {p, thread, 4, {4, 1024}, 1024},
      {fetch_add, thread, 8, kOneThread},
      {p, thread, 4, kOneThread},
      {ping_pong, thread, 8, kOneThread},
      {ping_pong, thread, KiB, kOneThread},

      {barrier, block, 0, kOneBlock},
      {barrier, stream},
      {reduce, block, 32, kOneBlock},
      {reduce, block, 64 * KiB, kOneBlock},
      {reduce, stream, KiB},
      {alltoall, stream, KiB},
      {fcollect, stream, KiB},
      {reduce, stream, 16 * MiB},
      {reduce, Scope::memcpy, 16 * MiB},
      {alltoall, stream, 16 * MiB},
      {alltoall, Scope::memcpy, 16 * MiB},
      {fcollect, stream, 16 * MiB},
      {fcollect, Scope::memcpy, 16 * MiB},

      {Operation::moe, warp, kMoeRow, {16, 256}},
      {Operation::moe, warp, kMoeRow, {16, 512}},
      {Operation::moe, warp, kMoeRow, {16, 1024}},
  };
}

std::vector<Case> windows_suite() {
  std::vector<Case> cases;
  for (const Scope scope : {host, stream}) {
    cases.insert(cases.end(), {{put, scope, 16 * MiB},
                               {heap_window_put, scope, 16 * MiB},
                               {heap_window_pages, scope, 32 * KiB, {}, 512},
                               {window_put, scope, 16 * MiB},
                               {window_pages, scope, 32 * KiB, {}, 512}});
  }
  return cases;
}

std::vector<Case> proxy_suite() {
  return {
      {ping_pong, thread, 8, kOneThread},
      {put, block, 64 * MiB, kOneBlock},
      {get, block, 64 * MiB, kOneBlock},
      {random_put, warp, 7 * KiB, {16, 256}, 64},
      {random_p, thread, 8, {4, 1024}, 8},
      {put_signal, warp, 64 * KiB, {16, 256}, 8},
      {put, stream, 64 * MiB},
      {ordinary_put, stream, 64 * MiB},
      {get, stream, 64 * MiB},
      {ordinary_get, stream, 64 * MiB},
      {p, thread, 4, {4, 1024}, 64},
      {iput, thread, 8, {4, 1024}, 8},
      {p, thread, 4, kOneThread},
      {fetch_add, thread, 8, kOneThread},
      {barrier, block, 0, kOneBlock},
      {Operation::moe, warp, kMoeRow, {16, 256}},
      {ping_pong, host, 8},
      {put, host, 64 * MiB},
      {get, host, 64 * MiB},
      {ordinary_put, host, 64 * MiB},
      {ordinary_get, host, 64 * MiB},
      {random_put, host, 7 * KiB, {}, 2048},
      {put_signal, host, 64 * KiB, {}, 256},
  };
}

}  // namespace warpshmem::perf
