// Lists of cases.
#pragma once

#include <cstddef>
#include <vector>

#include "perftest/case.h"

namespace warpshmem::perf {

/// Values for each dimension of a case. An empty list of operations or scopes means all of them,
/// and an empty list of grids one thread, one warp or one block of 256 threads.
struct Sweep {
  std::vector<Operation> operations = {};
  std::vector<Scope> scopes = {};
  std::vector<std::size_t> sizes = {8, 1 << 10, 64 << 10, 1 << 20};
  std::vector<Grid> grids = {};
  std::vector<int> windows = {1};
  std::vector<int> misalignments = {0};
};

/// Every combination that exists, once. An operation ignores the dimensions that it lacks.
[[nodiscard]] std::vector<Case> expand(const Sweep& sweep);

/// A short tour, for either backend.
[[nodiscard]] std::vector<Case> quick_suite();

/// The cases that scripts/compare holds against their targets, and their floors.
[[nodiscard]] std::vector<Case> targets_suite();

/// The cases that scripts/compare fabric runs over the proxy, for either backend.
[[nodiscard]] std::vector<Case> proxy_suite();

/// Scattered pages beside one put of as many bytes.
[[nodiscard]] std::vector<Case> windows_suite();

}  // namespace warpshmem::perf
