#include "tests/conformance/harness/rms_norm_trial.h"

#include <cmath>

namespace conformance {
namespace {

/// Large enough to show if it is left out.
constexpr float kEpsilon = 0.25F;

std::vector<double> decode_period(const TypeInfo& type, const Bytes& period) {
  std::vector<double> values(Terms::kPeriod);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = decode(type, load_scalar(type, period.data(), i));
  }
  return values;
}

}  // namespace

RmsNormTrial::RmsNormTrial(Trials& batch, const Spec& spec) : batch_(batch), spec_(spec) {
  const std::string name = "allreduce_rmsnorm(" + std::to_string(spec.rows) + " rows of " +
                           std::to_string(spec.row_length) + " " + info_of(spec.type).name + ")";
  const auto take = [&](const char* role, size_t size) {
    return batch.take(role + name, size, info_of(spec.type).width, spec.buffers);
  };
  destination_ = take("dest of ", bytes());
  source_ = spec.is_in_place ? destination_ : take("source of ", bytes());
  residual_ = take("residual of ", bytes());
  weight_ = take("weight of ", row_bytes());
}

Terms RmsNormTrial::terms(Part part) const {
  return {spec_.type, WARPSHMEM_SUM, Values::random, hash(seed_ + static_cast<uint64_t>(part)),
          batch_.nodes()};
}

void RmsNormTrial::write_inputs(Image& image, uint64_t seed) {
  seed_ = hash(spec_.seed.value_or(seed));
  const size_t first = spec_.first_row * row_bytes();
  repeat(image.at(source_), bytes(),
         terms(Part::source).of_member(batch_.team().rank(), Terms::kPeriod), first);
  repeat(image.at(residual_), bytes(), terms(Part::residual).of_member(0, Terms::kPeriod), first);
  repeat(image.at(weight_), row_bytes(), terms(Part::weight).of_member(0, Terms::kPeriod));
}

int RmsNormTrial::call(OptionalStream stream) const {
  return CALL_TYPED(stream, allreduce_rmsnorm, batch_.team().handle, batch_.address(destination_),
                    batch_.address(residual_), batch_.address(source_), batch_.address(weight_),
                    spec_.rows, spec_.row_length, spec_.type, kEpsilon);
}

void RmsNormTrial::write_results(Image& expected, const Image& actual) {
  constexpr size_t kPeriod = Terms::kPeriod;
  const TypeInfo& type = info_of(spec_.type);
  const size_t length = spec_.row_length;
  const std::vector<double> sums = decode_period(type, terms(Part::source).reduced(kPeriod));
  const std::vector<double> weights =
      decode_period(type, terms(Part::weight).of_member(0, kPeriod));
  Bytes residual = terms(Part::residual).of_member(0, kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) {
    const double sum = decode(type, load_scalar(type, residual.data(), i)) + sums[i];
    store_scalar(type, residual.data(), i, encode(type, static_cast<float>(sum)));
  }
  repeat(expected.at(residual_), bytes(), residual, spec_.first_row * row_bytes());

  // Half a unit of the type's last place, and what float loses over the squares and the root.
  const double tolerance = std::ldexp(1, -type.fraction_bits - 1) +
                           std::ldexp(16 + static_cast<double>(length) / 8, -24);
  const double least_subnormal = decode(type, 1);
  const std::vector<double> added = decode_period(type, residual);
  result_.assign(actual.at(destination_), actual.at(destination_) + bytes());
  uint8_t* const result = expected.at(destination_);
  for (size_t row = 0; row < spec_.rows; ++row) {
    const auto value = [&](size_t i) {
      return added[((spec_.first_row + row) * length + i) % kPeriod];
    };
    double squares = 0;
    for (size_t i = 0; i < length; ++i) squares += value(i) * value(i);
    const double factor = 1 / std::sqrt(squares / static_cast<double>(length) + kEpsilon);
    for (size_t i = 0; i < length; ++i) {
      const double exact = value(i) * factor * weights[i % kPeriod];
      const uint64_t seen = load_scalar(type, result_.data(), row * length + i);
      const bool is_near =
          std::abs(decode(type, seen) - exact) <= std::abs(exact) * tolerance + least_subnormal;
      store_scalar(type, result, row * length + i, is_near ? seen : encode(type, exact));
    }
  }
}

Bytes RmsNormTrial::result_of_row(size_t row) const {
  const auto bits = std::span(result_).subspan(row * row_bytes(), row_bytes());
  return {bits.begin(), bits.end()};
}

}  // namespace conformance
