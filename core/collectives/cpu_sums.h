// The CPU backend's large sums and averages of floating-point numbers. They give the bits that
// FloatReducer gives, from loops over single elements, which the compiler can vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "core/collectives/any_collective.h"
#include "warpshmem/collectives/combine.h"

namespace warpshmem {

/// It goes by runs that stay in the first cache. Addresses may have any alignment.
template <class Float, class Wide, class Fan>
void sum_on_cpu(const Fan& fan, size_t bytes, unsigned divisor) {
  constexpr size_t kRun = 256;
  constexpr bool kIsNarrow = sizeof(Float) < sizeof(Wide);
  const auto element = [](const char* elements, size_t i) -> Wide {
    Float value;
    std::memcpy(&value, elements + i * sizeof value, sizeof value);
    if constexpr (kIsNarrow) {
      return value.widen();
    } else {
      return value;
    }
  };
  for (size_t offset = 0; offset < bytes; offset += kRun * sizeof(Float)) {
    const size_t count = std::min((bytes - offset) / sizeof(Float), kRun);
    std::array<Wide, kRun> totals;
    // Two streams from memory overlap their misses.
    const char* const first = fan.from(0) + offset;
    const char* const second = fan.from(1) + offset;
    for (size_t i = 0; i < count; ++i) totals[i] = element(first, i) + element(second, i);
    for (unsigned source = 2; source < fan.sources; ++source) {
      const char* const terms = fan.from(source) + offset;
      for (size_t i = 0; i < count; ++i) totals[i] += element(terms, i);
    }
    if (divisor != 1) {
      for (size_t i = 0; i < count; ++i) totals[i] /= static_cast<Wide>(divisor);
    }
    const void* results = totals.data();
    std::array<Float, kRun> rounded;
    if constexpr (kIsNarrow) {
      for (size_t i = 0; i < count; ++i) rounded[i] = Float::narrow(totals[i]);
      results = rounded.data();
    }
    for (unsigned target = 0; target < fan.targets; ++target) {
      std::memcpy(fan.to(target) + offset, results, count * sizeof(Float));
    }
  }
}

/// Takes the place of combine.h's for the thread of the CPU backend.
template <class Fan>
void reduce_range(const HostThread& thread, const Fan& fan, size_t bytes, size_t width,
                  const AnyReducer& reducer) {
  const auto [op, type] = reducer.reduction;
  const unsigned divisor = reducer.divisor;
  if (op == ReduceOp::sum && fan.sources > 1) {
    if (type == ElementType::f16) return sum_on_cpu<Half, float>(fan, bytes, divisor);
    if (type == ElementType::bf16) return sum_on_cpu<Bfloat16, float>(fan, bytes, divisor);
    if (type == ElementType::f32) return sum_on_cpu<float, float>(fan, bytes, divisor);
    if (type == ElementType::f64) return sum_on_cpu<double, double>(fan, bytes, divisor);
  }
  reduce_range<HostThread, Fan, AnyReducer>(thread, fan, bytes, width, reducer);
}

}  // namespace warpshmem
