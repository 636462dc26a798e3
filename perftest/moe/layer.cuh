// The host's side of an Exchange: its memory, random batches for it, and a serial reference.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>
#include <vector>

#include "exchange.cuh"

namespace moe {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Batch {
  std::vector<__nv_bfloat16> input;
  std::vector<int> experts;
  std::vector<float> weights;
};

/// Making and ending one are collective.
class Layer {
 public:
  Layer(int tokens, int hidden, int local_experts) {
    x_ = {};
    x_.tokens = tokens;
    x_.packs = hidden / Pack::kValues;
    x_.local_experts = local_experts;
    x_.me = nvshmem_my_pe();
    x_.pes = nvshmem_n_pes();
    if (x_.all_experts() > kMostExperts) throw std::runtime_error("the job has too many experts");
    const size_t experts = x_.all_experts();
    const size_t choices = size_t{kTopK} * tokens;
    allocate(x_.input, size_t{1} * tokens * x_.packs);
    allocate(x_.inboxes, experts * tokens * x_.packs);
    allocate(x_.origins, experts * tokens);
    allocate(x_.counts, experts);
    allocate(x_.answers, choices * x_.packs);
    allocate(x_.answered, x_.pes);
    allocate(x_.experts, choices);
    allocate(x_.weights, choices);
    allocate(x_.output, size_t{1} * tokens * x_.packs);
    allocate(x_.sent, experts);
    allocate(x_.finished_blocks, 1);
    allocate(x_.round, 1);
  }
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  ~Layer() {
    // nvshmem_free waits for the other PEs, which know nothing of this one's failure.
    if (std::uncaught_exceptions() == 0)
      std::for_each(blocks_.begin(), blocks_.end(), nvshmem_free);
  }

  [[nodiscard]] const Exchange& exchange() const { return x_; }

  /// Each token draws its experts by `popularity`, and has fewer than kTopK if too few have any.
  Batch load_random_batch(unsigned seed, const std::vector<double>& popularity) const {
    std::mt19937 random(seed * x_.pes + x_.me);
    std::uniform_real_distribution<float> value(-1, 1);
    Batch batch;
    batch.input.resize(size_t{Pack::kValues} * x_.tokens * x_.packs);
    for (__nv_bfloat16& each : batch.input) each = __float2bfloat16(value(random));
    for (int token = 0; token < x_.tokens; ++token) {
      std::vector<double> left = popularity;
      for (int k = 0; k < kTopK; ++k) {
        int expert = kNoExpert;
        if (*std::max_element(left.begin(), left.end()) > 0) {
          expert = std::discrete_distribution<int>(left.begin(), left.end())(random);
          left[expert] = 0;
        }
        batch.experts.push_back(expert);
        batch.weights.push_back(value(random));
      }
    }
    upload(x_.input, batch.input);
    upload(x_.experts, batch.experts);
    upload(x_.weights, batch.weights);
    check(cudaDeviceSynchronize());
    return batch;
  }

  /// Whether the output is, bit for bit, what one CPU gets with `answer(expert, value)`.
  template <class Answer>
  [[nodiscard]] bool has_output_for(const Batch& batch, Answer answer) const {
    std::vector<__nv_bfloat16> output(batch.input.size());
    check(cudaMemcpy(output.data(), x_.output, x_.tokens * x_.row_bytes(), cudaMemcpyDefault));
    for (size_t i = 0; i < output.size(); ++i) {
      const size_t first = i / (size_t{Pack::kValues} * x_.packs) * kTopK;
      float sum = 0;
      for (size_t choice = first; choice < first + kTopK; ++choice) {
        if (batch.experts[choice] == kNoExpert) continue;
        const float value = __bfloat162float(answer(batch.experts[choice], batch.input[i]));
        sum = std::fma(batch.weights[choice], value, sum);
      }
      if (__bfloat162float(output[i]) != __bfloat162float(__float2bfloat16(sum))) return false;
    }
    return true;
  }

 private:
  template <class T>
  void allocate(T*& array, size_t count) {
    array = static_cast<T*>(blocks_.emplace_back(nvshmem_calloc(count, sizeof(T))));
    if (array == nullptr) throw std::runtime_error("the symmetric heap is too small");
  }
  template <class T>
  static void upload(void* to, const std::vector<T>& from) {
    check(cudaMemcpy(to, from.data(), from.size() * sizeof(T), cudaMemcpyDefault));
  }

  Exchange x_;
  std::vector<void*> blocks_;
};

}  // namespace moe
