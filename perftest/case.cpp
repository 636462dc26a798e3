#include "perftest/case.h"

#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

/// Never rounds, so that different sizes have different names.
std::string exact_size(std::size_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB"};
  std::size_t unit = 0;
  for (; bytes % 1024 == 0 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return concat(bytes, kUnits[unit]);
}

}  // namespace

std::string Case::name() const {
  std::string text(info(operation).name);
  if (is_startup(operation)) return text;
  text += concat("/", kScopeNames[static_cast<std::size_t>(scope)]);
  if (runs_in_kernel(scope)) text += concat("/", grid.blocks, "x", grid.threads);
  if (bytes != 0) text += concat("/", exact_size(bytes));
  if (window != 1) text += concat("x", window);
  if (misalignment != 0) text += concat("+", misalignment);
  return text;
}

std::size_t Case::groups() const {
  const auto blocks = static_cast<std::size_t>(grid.blocks);
  if (scope == Scope::thread) return blocks * grid.threads;
  if (scope == Scope::warp) return blocks * (grid.threads / kWarpThreads);
  return scope == Scope::block ? blocks : 1;
}

}  // namespace warpshmem::perf
