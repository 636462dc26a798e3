// The all-reduce that a residual add and RMSNorm follow.
#pragma once

#include "tests/conformance/harness/trials.h"

namespace conformance {

/// The new residual must have the promised bits, and the result must be within rounding.
class RmsNormTrial : public Trial {
 public:
  struct Spec {
    size_t rows;
    size_t row_length;
    warpshmem_type_t type = WARPSHMEM_BFLOAT16;
    Buffers buffers = Buffers::symmetric;
    bool is_in_place = false;
    /// Trials with one seed take their rows from one endless batch, from `first_row` on.
    std::optional<uint64_t> seed = {};
    size_t first_row = 0;
  };

  RmsNormTrial(Trials& batch, const Spec& spec);

  void write_inputs(Image& image, uint64_t seed) override;
  [[nodiscard]] int call(OptionalStream stream) const override;
  void write_results(Image& expected, const Image& actual) override;

  /// What the call gave for one of its rows, once the batch has been verified.
  Bytes result_of_row(size_t row) const;

 private:
  size_t row_bytes() const { return spec_.row_length * info_of(spec_.type).width; }
  size_t bytes() const { return spec_.rows * row_bytes(); }
  /// Each part of the input has terms of its own.
  enum class Part : uint8_t { source, residual, weight };
  Terms terms(Part part) const;

  const Trials& batch_;
  Spec spec_;
  Slot destination_;
  Slot source_;
  Slot residual_;
  Slot weight_;
  uint64_t seed_ = 0;
  Bytes result_;
};

}  // namespace conformance
