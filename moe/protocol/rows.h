// The loops over a token's values. A warp takes a *span* of a row at a time.
//
// The protocol is written over a worker type W, which is a thread of a kernel or of the CPU:
//   kLanes                             of a warp: 32, or 1
//   block(), blocks(), thread(), threads()
//   sync_block(), any(holds)           barriers of the block; the second tells if it holds for any
//   sync_warp(), from_lane(value, x)   the second gives the value of lane (own xor x)
//   add(word, n), set_bits(word, n)    atomics on the block's shared memory
//   count_bits(word)
#pragma once

#include "moe/protocol/state.h"
#include "warpshmem/primitives/float8.h"

namespace warpshmem::moe {

constexpr int kMostWarps = 16;
/// A lane makes this many loads before it uses one.
constexpr int kLoads = 8;
constexpr int kSpanBytes = 32 * kLoads * sizeof(Vector);

template <class W>
WARPSHMEM_INLINE int lane_of(const W& w) {
  return w.thread() % W::kLanes;
}
template <class W>
WARPSHMEM_INLINE int warp_of(const W& w) {
  return w.thread() / W::kLanes;
}
WARPSHMEM_INLINE int spans_in(size_t bytes) {
  return static_cast<int>(divide_up(bytes, kSpanBytes));
}

/// Calls `visit(row, span)` in one warp of the grid for each pair. Neighbouring pairs go to
/// different blocks, so that a small batch uses every SM.
template <class W, class Visit>
WARPSHMEM_INLINE void for_each_span(const W& w, int rows, int spans, Visit visit) {
  const int warps = w.blocks() * (w.threads() / W::kLanes);
  for (int i = warp_of(w) * w.blocks() + w.block(); i < rows * spans; i += warps) {
    visit(i / spans, i % spans);
  }
}

template <class Word>
WARPSHMEM_INLINE Word load_word(const char* from) {
  if constexpr (sizeof(Word) == sizeof(Vector)) {
    return PlainAccess::load(from);
  } else {
    return PlainAccess::load(from, sizeof(Word));
  }
}
WARPSHMEM_INLINE void store_word(char* to, Vector word) { PlainAccess::store(to, word); }
WARPSHMEM_INLINE void store_word(char* to, uint64_t word) { PlainAccess::store(to, word, 8); }

template <class Word, class W>
WARPSHMEM_INLINE void copy_words(const W& w, char* const* targets, int count, const char* from,
                                 int begin, int end) {
  constexpr int kStride = W::kLanes * sizeof(Word);
  for (int at = begin + lane_of(w) * sizeof(Word); at < end; at += kLoads * kStride) {
    Word words[kLoads] = {};
    WARPSHMEM_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (at + i * kStride < end) words[i] = load_word<Word>(from + at + i * kStride);
    }
    for (int target = 0; target < count; ++target) {
      char* const to = targets[target];
      if (to == nullptr) continue;
      WARPSHMEM_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        if (at + i * kStride < end) store_word(to + at + i * kStride, words[i]);
      }
    }
  }
}

/// Reads a span once, and writes it to each of the rows that is not null.
template <class W>
WARPSHMEM_INLINE void copy_span(const W& w, char* const* targets, int count, const char* from,
                                size_t row_bytes, int span) {
  const int begin = span * kSpanBytes;
  const int end = smaller(begin + kSpanBytes, static_cast<int>(row_bytes));
  if (row_bytes % sizeof(Vector) == 0)
    return copy_words<Vector>(w, targets, count, from, begin, end);
  copy_words<uint64_t>(w, targets, count, from, begin, end);
}

struct Floats {
  float values[kVectorValues];
};

template <class Narrow>
WARPSHMEM_INLINE Floats widen(Vector vector) {
  Floats wide;
  WARPSHMEM_UNROLL
  for (int i = 0; i < kVectorValues; i += 2) {
    const uint64_t half = i < 4 ? vector.low : vector.high;
    const FloatPair pair = Narrow::widen_pair(static_cast<uint32_t>(half >> (i % 4 * 16)));
    wide.values[i] = pair.low;
    wide.values[i + 1] = pair.high;
  }
  return wide;
}

template <class Narrow>
WARPSHMEM_INLINE Vector narrow(const Floats& wide) {
  const float* const v = wide.values;
  return {Narrow::narrow_pair({v[0], v[1]}) | uint64_t{Narrow::narrow_pair({v[2], v[3]})} << 32,
          Narrow::narrow_pair({v[4], v[5]}) | uint64_t{Narrow::narrow_pair({v[6], v[7]})} << 32};
}

/// A NaN does not count, so it spoils only itself.
WARPSHMEM_INLINE float peak_of(const Floats& wide, float peak) {
  WARPSHMEM_UNROLL
  for (const float value : wide.values) peak = larger(peak, larger(value, -value));
  return peak;
}

struct Scale {
  float scale;
  float inverse;
};

WARPSHMEM_INLINE Scale scale_for(float peak, bool is_power_of_2) {
  constexpr float kLargestFp8 = 448;
  const float scale = peak / kLargestFp8;
  if (!is_power_of_2) return {scale, kLargestFp8 / peak};
  const uint32_t exponent = smaller((reinterpret<uint32_t>(scale) + 0x7fffff) >> 23, 253U);
  return {reinterpret<float>(exponent << 23), reinterpret<float>((254 - exponent) << 23)};
}

/// As copy_span, but each target gets FP8 values, and after those of the whole row their scales.
template <class W>
WARPSHMEM_INLINE void quantize_span(const W& w, const Context& c, char* const* targets,
                                    const char* from, int span, bool is_power_of_2) {
  constexpr int kSpanVectors = kSpanBytes / sizeof(Vector);
  constexpr int kScaleVectors = kValuesPerScale / kVectorValues;
  constexpr float kLeastPeak = 1e-4F;
  // Enough for all the values of a scale to be in the warp at once.
  constexpr int kHeld = W::kLanes == 1 ? kScaleVectors : 4;
  const int end = smaller((span + 1) * kSpanVectors, c.hidden / kVectorValues);
  const auto floats = [&](Vector v) { return c.is_half ? widen<Half>(v) : widen<Bfloat16>(v); };
  for (int first = span * kSpanVectors; first < end; first += kHeld * W::kLanes) {
    Vector held[kHeld] = {};
    WARPSHMEM_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      const int v = first + i * W::kLanes + lane_of(w);
      if (v < end) held[i] = PlainAccess::load(from + v * sizeof(Vector));
    }
    float peak = kLeastPeak;
    if constexpr (W::kLanes == 1) {
      for (const Vector vector : held) peak = peak_of(floats(vector), peak);
    }
    WARPSHMEM_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      const int v = first + i * W::kLanes + lane_of(w);
      const Floats wide = floats(held[i]);
      if constexpr (W::kLanes != 1) {
        peak = peak_of(wide, kLeastPeak);
        WARPSHMEM_UNROLL
        for (int x = 1; x < kScaleVectors; x *= 2) peak = larger(peak, w.from_lane(peak, x));
      }
      if (v >= end) continue;
      const Scale scale = scale_for(peak, is_power_of_2);
      uint64_t bytes = 0;
      WARPSHMEM_UNROLL
      for (int j = 0; j < kVectorValues; ++j) {
        bytes |= uint64_t{Float8E4M3::narrow(wide.values[j] * scale.inverse).bits} << (8 * j);
      }
      for (int k = 0; k < c.top_k; ++k) {
        if (targets[k] == nullptr) continue;
        store_word(targets[k] + v * sizeof bytes, bytes);
        if (v % kScaleVectors != 0) continue;
        reinterpret_cast<float*>(targets[k] + c.hidden)[v / kScaleVectors] = scale.scale;
      }
    }
  }
}

/// The terms of one token's sum, by choice. A choice has a row, a node's float sum, or neither.
struct Terms {
  const char* rows[kMostChoices];
  const char* float_sums[kMostChoices];
  const float* extras[kMostChoices];
  float weights[kMostChoices];
};

/// Each vector of a sum takes up to kLoads loads, so its spans are shorter than those of a copy.
constexpr int kSumSpanVectors = 128;

WARPSHMEM_INLINE void add_float_sums(Floats& sum, const Terms& terms, int top_k, int vector) {
  constexpr int kAtOnce = kLoads / 2;
  for (int first = 0; first < top_k; first += kAtOnce) {
    Vector halves[kAtOnce][2] = {};
    WARPSHMEM_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const char* const from = terms.float_sums[first + i];
      if (from == nullptr) continue;
      halves[i][0] = PlainAccess::load(from + vector * sizeof(Floats));
      halves[i][1] = PlainAccess::load(from + vector * sizeof(Floats) + sizeof(Vector));
    }
    WARPSHMEM_UNROLL
    for (const auto& pair : halves) {
      const auto term = reinterpret<Floats>(pair);
      WARPSHMEM_UNROLL
      for (int j = 0; j < kVectorValues; ++j) sum.values[j] = sum_of(sum.values[j], term.values[j]);
    }
  }
}

/// Adds the rows in the order of the choices, and then the float sums in theirs. Each product and
/// each addition is rounded to float, so a GPU and a CPU give the same bits.
template <class Narrow, class W>
WARPSHMEM_INLINE void sum_span(const W& w, const Context& c, const Terms& terms, int span,
                               bool has_float_sums, char* to, bool is_to_float) {
  const int end = smaller((span + 1) * kSumSpanVectors, c.hidden / kVectorValues);
  for (int v = span * kSumSpanVectors + lane_of(w); v < end; v += W::kLanes) {
    Floats sum = {};
    for (int first = 0; first < c.top_k; first += kLoads) {
      // A choice with no row adds 0 times 0.
      Vector loaded[kLoads] = {};
      WARPSHMEM_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        const char* const row = terms.rows[first + i];
        if (row != nullptr) loaded[i] = PlainAccess::load(row + v * sizeof(Vector));
      }
      WARPSHMEM_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        const Floats term = widen<Narrow>(loaded[i]);
        const float weight = terms.weights[first + i];
        WARPSHMEM_UNROLL
        for (int j = 0; j < kVectorValues; ++j) {
          sum.values[j] = sum_of(sum.values[j], product_of(weight, term.values[j]));
        }
      }
    }
    if (has_float_sums) add_float_sums(sum, terms, c.top_k, v);
    if (is_to_float) {
      struct Halves {
        Vector low, high;
      };
      const auto halves = reinterpret<Halves>(sum);
      store_word(to + v * sizeof(Floats), halves.low);
      store_word(to + v * sizeof(Floats) + sizeof(Vector), halves.high);
    } else {
      store_word(to + v * sizeof(Vector), narrow<Narrow>(sum));
    }
  }
}

}  // namespace warpshmem::moe
