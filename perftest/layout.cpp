#include "perftest/layout.h"

#include "perftest/work.h"

namespace warpshmem::perf {
namespace {

using Kind = Pattern::Kind;

/// The counters that a lone thread goes round, after `calls` calls have reached them.
Layout lone_counters(std::uint64_t calls) {
  constexpr std::size_t kCounterBytes = sizeof(std::uint64_t);
  const Pattern untouched = Pattern::repeated(kCounterStart);
  Layout layout = {{}, {kLoneCounters * kLoneCounterPitch, untouched}, {}};
  for (std::size_t i = 0; i < kLoneCounters; ++i) {
    const std::uint64_t visits = calls / kLoneCounters + (i < calls % kLoneCounters ? 1 : 0);
    layout.expected.push_back({kCounterBytes, Pattern::repeated(kCounterStart + visits)});
    layout.expected.push_back({kLoneCounterPitch - kCounterBytes, untouched});
  }
  return layout;
}

Layout point_to_point(const Case& measured, Position position, std::uint64_t iterations) {
  using enum Operation;
  const Operation operation = measured.operation;
  const bool strided = operation == iput || operation == iget || operation == random_p;
  const bool fetches = operation == fetch_add || operation == compare_swap;
  const bool counts = fetches || operation == atomic_add;
  const bool receives = position.me == (pulls(operation) ? 0 : position.peer_of_first) ||
                        (operation == ping_pong && position.me == 0);
  if (fetches && measured.groups() == 1) return lone_counters(receives ? iterations : 0);
  const int sender = position.me == 0 ? position.peer_of_first : 0;

  const std::size_t bytes =
      measured.calls_per_iteration() * measured.bytes * (strided ? kStride : 1);
  const auto misalignment = static_cast<std::size_t>(measured.misalignment);
  const Pattern before = Pattern::repeated(counts ? kCounterStart : kPoison);
  const Pattern after = counts
                            ? Pattern::repeated(kCounterStart + iterations)
                            : Pattern{strided ? Kind::strided : Kind::data, sender, misalignment};
  return {{misalignment + bytes, {Kind::data, position.me}},
          {bytes, before},
          {{bytes, receives ? after : before}}};
}

Layout collective(const Case& measured, Position position) {
  using enum Operation;
  const Operation operation = measured.operation;
  const bool sums = operation == reduce || operation == reducescatter;
  const bool scatters = operation == alltoall || operation == reducescatter;
  const int pieces = operation == alltoall || operation == fcollect ? position.pes : 1;

  const std::size_t bytes = measured.bytes;
  const Kind kind = sums ? Kind::sum : Kind::data;
  Layout layout = {{scatters ? position.pes * bytes : bytes, {kind, position.me}},
                   {pieces * bytes, Pattern::repeated(kPoison)},
                   {}};
  for (int pe = 0; pe < pieces; ++pe) {
    layout.expected.push_back(
        {bytes, {kind, pe, scatters ? position.me * bytes : 0, sums ? position.pes : 1}});
  }
  return layout;
}

}  // namespace

Layout layout_of(const Case& measured, Position position, std::uint64_t iterations) {
  if (measured.bytes == 0 || measured.operation == Operation::malloc_free) return {};
  if (info(measured.operation).callers != Callers::all) {
    return point_to_point(measured, position, iterations);
  }
  if (measured.scope != Scope::memcpy) return collective(measured, position);
  const Segment own = {floor_copy_bytes(measured, position.pes), {Kind::data, position.me}};
  return {own, {own.bytes, Pattern::repeated(kPoison)}, {own}};
}

std::size_t floor_copy_bytes(const Case& measured, int pes) {
  if (measured.operation == Operation::alltoall) return pes * measured.bytes;
  if (measured.operation == Operation::fcollect) return (1 + pes) * measured.bytes / 2;
  return measured.calls_per_iteration() * measured.bytes;
}

}  // namespace warpshmem::perf
