// The residual add and RMSNorm that follow an all-reduce, on the rows of one stripe. The sum and
// the new residual are each rounded to the type, as they would be by separate kernels. A row's
// squares are added in an order that depends only on its length.
#pragma once

#include <cmath>

#include "core/collectives/work.h"
#include "warpshmem/copy/partial.h"

namespace warpshmem {

constexpr unsigned kRunBytes = 32 * sizeof(Vector);
constexpr unsigned kMostRuns = RmsNorm::kLongestRow * sizeof(float) / kRunBytes;

/// With `IsWhole`, every row is made of whole, aligned vectors.
template <class Float, bool IsWhole>
class RowNormalizer {
 public:
  WARPSHMEM_INLINE RowNormalizer(const CollectiveWork& work, Span span)
      : norm_(work.norm),
        result_(work.call.to() + span.offset),
        residual_(work.norm.residual + span.offset),
        row_bytes_(no_hoist(work.call.row_length) * static_cast<unsigned>(sizeof(Float))),
        bytes_(span.bytes) {}

#ifdef __CUDA_ARCH__
  /// A warp takes a run of 32 vectors at a time. The block's warps, a power of two, form crews that
  /// each take a row. If a warp has one run, that stays in its registers.
  __device__ __forceinline__ void run(const LibraryBlock& block, float (&sums)[kMostRuns]) const {
    const unsigned lane = block.rank() % 32;
    const unsigned warp = block.rank() / 32;
    const unsigned warps = block.size() / 32;
    const unsigned runs = (row_bytes_ + kRunBytes - 1) / kRunBytes;
    const unsigned crew_bits = 32 - __clz(static_cast<int>(smaller(runs, warps) - 1));
    const unsigned first_warp = warp >> crew_bits << crew_bits;
    const auto total_of = [](float value) {
      for (unsigned apart = 16; apart != 0; apart /= 2) value += __shfl_xor_sync(~0U, value, apart);
      return value;
    };
    WARPSHMEM_NO_UNROLL
    for (size_t batch = 0; batch < bytes_; batch += (warps >> crew_bits) * row_bytes_) {
      const size_t row = batch + (warp >> crew_bits) * row_bytes_;
      const auto for_each_run = [&](auto visit) {
        WARPSHMEM_NO_UNROLL
        for (unsigned run = warp - first_warp; run < runs && row < bytes_; run += warps) {
          visit(run, run * kRunBytes + lane * unsigned{sizeof(Vector)});
        }
      };
      Vector residual = {};
      Vector weight = {};
      block.sync();
      for_each_run([&](unsigned run, unsigned offset) {
        float squares = 0;
        if (offset < row_bytes_) {
          weight = load(norm_.weight, offset);
          residual = add_residual(row, offset, squares);
        }
        sums[first_warp + run] = total_of(squares);
      });
      block.sync();
      float squares = 0;
      WARPSHMEM_NO_UNROLL
      for (unsigned run = lane; run < runs; run += 32) squares += sums[first_warp + run];
      squares = total_of(squares);
      for_each_run([&](unsigned /*run*/, unsigned offset) {
        if (offset >= row_bytes_) return;
        if (runs > warps) {
          residual = load(residual_ + row, offset);
          weight = load(norm_.weight, offset);
        }
        scale(row, offset, residual, weight, squares);
      });
    }
  }
#else
  template <class Group>
  void run(const Group& group) const {
    group.sync();
    for (size_t row = size_t{group.rank()} * row_bytes_; row < bytes_;
         row += size_t{group.size()} * row_bytes_) {
      float squares = 0;
      for_each_vector(Thread{}, row_bytes_, [&](unsigned offset) {
        float own = 0;
        add_residual(row, offset, own);
        squares += own;
      });
      for_each_vector(Thread{}, row_bytes_, [&](unsigned offset) {
        scale(row, offset, load(residual_ + row, offset), load(norm_.weight, offset), squares);
      });
    }
  }
#endif

 private:
  using Arithmetic = FloatReducer<Float>;

  [[nodiscard]] WARPSHMEM_INLINE Vector load(const char* row, unsigned offset) const {
    return load_vector<IsWhole>(row + offset, offset, row_bytes_);
  }

  WARPSHMEM_INLINE Vector add_residual(size_t row, unsigned offset, float& squares) const {
    const Vector sum = load(result_ + row, offset);
    auto total = Arithmetic::start(load(residual_ + row, offset));
    Arithmetic{{ReduceOp::sum}}.add(total, sum);
    const Vector rounded = Arithmetic::finish(total);
    store_vector<IsWhole>(residual_ + row + offset, rounded, offset, row_bytes_);
    total = Arithmetic::start(rounded);
    WARPSHMEM_UNROLL
    for (const float value : total.values) squares += value * value;
    return rounded;
  }

  WARPSHMEM_INLINE void scale(size_t row, unsigned offset, Vector residual, Vector weight,
                              float squares) const {
    const auto length = static_cast<float>(row_bytes_) / sizeof(Float);
#ifdef __CUDA_ARCH__
    const float factor = rsqrtf(squares / length + norm_.epsilon);
#else
    const float factor = 1 / std::sqrt(squares / length + norm_.epsilon);
#endif
    auto total = Arithmetic::start(residual);
    WARPSHMEM_UNROLL
    for (float& value : total.values) value *= factor;
    Arithmetic{{ReduceOp::product}}.add(total, weight);
    store_vector<IsWhole>(result_ + row + offset, Arithmetic::finish(total), offset, row_bytes_);
  }

  const RmsNorm& norm_;
  char* result_;
  char* residual_;
  unsigned row_bytes_;
  size_t bytes_;
};

/// The destination's rows in `span` hold the sums, or will once the group has synchronised.
template <bool IsWhole, class Group>
WARPSHMEM_INLINE void normalize_rows(const Group& group, const CollectiveWork& work, Span span) {
#ifdef __CUDA_ARCH__
  __shared__ float sums[kMostRuns];
  const auto run = [&](const auto& rows) { rows.run(group, sums); };
#else
  const auto run = [&](const auto& rows) { rows.run(group); };
#endif
  const ElementType type = work.call.reduction.type;
  if (type == ElementType::bf16) return run(RowNormalizer<Bfloat16, IsWhole>(work, span));
  if (type == ElementType::f16) return run(RowNormalizer<Half, IsWhole>(work, span));
  run(RowNormalizer<float, IsWhole>(work, span));
}

}  // namespace warpshmem
