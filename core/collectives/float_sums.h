// The inner loops of large sums of float, half and bfloat16.
#pragma once

#include <type_traits>

#include "core/collectives/any_collective.h"
#include "warpshmem/collectives/combine.h"

namespace warpshmem {

/// There are more than half of `Terms` sources. A thread loads `Depth` vectors from each before it
/// adds any. It adds zeros for absent ones, since ptxas would put a load off into a branch that
/// alone uses it.
template <unsigned Terms, unsigned Depth, class Group, class Fan, class Sum>
WARPSHMEM_INLINE void sum_vectors(const Group& group, const Fan& fan, Span span, const Sum& sum) {
  const unsigned pitch = group.size() * unsigned{sizeof(Vector)};
  const size_t end = span.offset + span.bytes;
  WARPSHMEM_NO_UNROLL
  for (size_t offset = span.offset + group.rank() * sizeof(Vector); offset < end;
       offset += Depth * pitch) {
    const auto left = static_cast<unsigned>(smaller<size_t>(end - offset, Depth * pitch));
    const auto holds = [&](unsigned i) { return i == 0 || i * pitch < left; };
    Vector terms[Terms][Depth];
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Terms; ++k) {
      const bool is_source = k <= Terms / 2 || k < fan.sources;
      const char* const from = is_source ? fan.from(k) + offset : nullptr;
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        terms[k][i] = is_source && holds(i) ? PlainAccess::load(from + i * pitch)
                                            : Vector{Sum::kNegativeZeros, Sum::kNegativeZeros};
      }
    }
    Vector results[Depth];
    WARPSHMEM_UNROLL
    for (unsigned i = 0; i < Depth; ++i) {
      auto total = sum.start(terms[0][i]);
      WARPSHMEM_UNROLL
      for (unsigned k = 1; k < Terms; ++k) sum.add(total, terms[k][i]);
      results[i] = sum.finish(total);
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned target = 0; target < fan.targets; ++target) {
      char* const to = fan.to(target) + offset;
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < Depth; ++i) {
        if (holds(i)) PlainAccess::store(to + i * pitch, results[i]);
      }
    }
  }
}

/// Takes the place of combine.h's, for a tabled fan. A thread keeps as many loads in flight for a
/// team of two as for one of eight. A short range takes a shallow loop, since a kernel starts with
/// cold instruction caches.
template <class Group, class Fan>
WARPSHMEM_INLINE void reduce_range(const Group& group, const Fan& fan, size_t bytes, size_t width,
                                   const FloatSums& sums) {
  constexpr size_t kShortTraffic = 64 << 10;  // tuned with `scripts/compare collectives` on an H200
  sums.visit([&](const auto& sum) {
    // NOLINTNEXTLINE(cppcoreguidelines-slicing): the divisor takes the place of the factor
    const Dividing<typename std::decay_t<decltype(sum)>::Sum> exact = {sum, sums.any.divisor};
    Span body = {0, bytes};
    if (!fan.is_alike || bytes % sizeof(Vector) != 0) {
      body = reduce_edges(group, fan, bytes, width, exact);
    }
    if (fan.sources == 1 || fan.sources > 8 || sums.divides()) {
      return reduce_aligned<ReduceLoads<Group, decltype(exact)>>(group, fan, body, exact);
    }
    if (fan.sources > 4) return sum_vectors<8, 1>(group, fan, body, sum);
    const bool is_short = bytes * fan.sources <= kShortTraffic;
    if (fan.sources > 2 && is_short) return sum_vectors<4, 1>(group, fan, body, sum);
    if (fan.sources > 2) return sum_vectors<4, 2>(group, fan, body, sum);
    if (is_short) return sum_vectors<2, 2>(group, fan, body, sum);
    sum_vectors<2, 4>(group, fan, body, sum);
  });
}

}  // namespace warpshmem
