// One rank's calls on an exchange: the checks of their arguments, and the kernels that each takes.
#pragma once

#include <deque>
#include <optional>

#include "moe/plan.h"
#include "moe/processor.h"

namespace warpshmem::moe {

/// Exchange documents the calls.
class Engine {
 public:
  /// The plan's addresses and PEs have been filled in, and its buffer holds zeros.
  Engine(const Plan& plan, std::unique_ptr<Processor> processor);

  void dispatch(const Dispatch& batch, const Arrivals& arrivals, cudaStream_t stream = nullptr);
  void combine(const Combine& batch, cudaStream_t stream = nullptr);
  void send_dispatch(const Dispatch& batch, cudaStream_t stream = nullptr);
  void receive_dispatch(const Arrivals& arrivals, cudaStream_t stream = nullptr);
  void send_combine(const Combine& batch, cudaStream_t stream = nullptr);
  void receive_combine(cudaStream_t stream = nullptr);
  [[nodiscard]] Counts wait_for_counts(cudaStream_t stream = nullptr);

  void check();
  [[nodiscard]] std::vector<int> masked_ranks() const;
  [[nodiscard]] std::size_t most_rows(Layout layout) const;
  [[nodiscard]] std::size_t heap_bytes() const { return heap_bytes_; }
  [[nodiscard]] const Context& context() const { return context_; }

 private:
  struct Sent {
    Step step;
    std::optional<Counts> counts;  ///< once the host has waited for them
  };

  void admit(bool is_split);
  [[nodiscard]] Step checked(const Dispatch& batch) const;
  [[nodiscard]] Step checked(const Combine& batch) const;
  void check_handle(const Handle& handle) const;
  void check_arrivals(const Sent& sent, const Arrivals& arrivals) const;
  [[nodiscard]] Sent& oldest(bool is_combine);

  void run(Kernel kernel, const Step& step) { processor_->run(kernel, context_, step); }
  void control(Step step, int actions);
  void join(Step step, int then);
  void finish();

  Context context_;
  std::size_t heap_bytes_;
  std::unique_ptr<Processor> processor_;
  std::deque<Sent> in_flight_;
};

}  // namespace warpshmem::moe
