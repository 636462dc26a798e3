// The torch.distributed backend: one object for each process group.
//
// A group's collectives share one team and one lane. Sends have a team and a lane for each pair and
// direction, so they wait neither for each other nor for collectives, and a send in a batch matches
// a receive outside one.
#pragma once

#include <map>
#include <optional>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "lane.h"

namespace warpshmem::pytorch {

/// What the package does around destroy_process_group. They are set once.
struct ShutdownHooks {
  std::function<void()> before_each;
  std::function<void()> after_last;
};
void set_shutdown_hooks(ShutdownHooks hooks);

class Backend final : public c10d::Backend {
 public:
  struct Config {
    c10::intrusive_ptr<c10d::Store> store;
    std::string name;
    std::vector<std::uint64_t> global_ranks;
    int rank;
    Timeout timeout;
    bool has_high_priority;
    bool connects_now;  ///< or at the first collective, so that an unused group takes no team
  };

  /// The job must be running. Only shutdown() gives its teams back: the destructor may run in a
  /// garbage collection, and makes no collective call.
  explicit Backend(Config config);

  // backend.cpp
  const std::string getBackendName() const override { return "warpshmem"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(Timeout timeout) override { timeout_ = timeout; }
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return collectives_begun_; }
  c10d::ErrorType getError() override;
  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;
  void shutdown() override;
  void abort() override;

  // messages.cpp
  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override { batch_.emplace(); }
  WorkPtr endCoalescing() override;
  WorkPtr send(Tensors& tensors, int peer, int tag) override;
  WorkPtr recv(Tensors& tensors, int peer, int tag) override;

  // reductions.cpp
  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return allreduce(tensors, options);  // which refuses them as every other call does
  }
  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override;
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkPtr reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;

  // moves.cpp
  WorkPtr barrier(const c10d::BarrierOptions& options) override;
  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkPtr allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;
  WorkPtr gather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(modernize-use-override): PyTorch 2.11 has no such function
  WorkPtr gather_into_tensor(at::Tensor& output, at::Tensor& input,
                             const c10d::GatherOptions& options);
  WorkPtr scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                  const c10d::ScatterOptions& options) override;
  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input,
                        std::vector<std::int64_t>& output_splits,
                        std::vector<std::int64_t>& input_splits,
                        const c10d::AllToAllOptions& options) override;
  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;

 private:
  struct Pair {
    std::shared_ptr<TeamSet> teams;  ///< the first carries what the lower rank sends
    std::unique_ptr<Lane> out;
    std::unique_ptr<Lane> in;
  };
  struct Message {
    at::Tensor tensor;
    int peer;
    bool is_sent;
  };
  struct Batch {
    std::vector<Message> messages;
    std::vector<WorkPtr> collectives;
  };

  /// As with NCCL, there is a work only for an asynchronous call.
  template <class CallOptions>
  WorkPtr submit(Operation operation, const CallOptions& options) {
    return submit(std::move(operation), options.asyncOp, options.timeout);
  }
  WorkPtr submit(Operation operation, bool is_async, Timeout timeout);

  [[nodiscard]] std::unique_ptr<Lane> make_lane(LaneTeam team, bool has_high_priority) const;
  Pair& pair_with(int peer);
  WorkPtr post(Message message);
  WorkPtr start_message(const Message& message);
  void copy_to_self(const std::vector<Message>& messages) const;

  void require_open() const;
  int checked_rank(std::int64_t rank, const char* role) const;
  void require_usable(const at::Tensor& tensor) const;
  void require_contiguous(const at::Tensor& tensor) const;
  /// The one tensor of a list.
  const at::Tensor& only(const Tensors& tensors) const;
  /// A list has a tensor for each rank, with the dtype of `like`.
  void require_list(const Tensors& list, const at::Tensor& like) const;
  const Tensors& only_list(const std::vector<Tensors>& lists, const at::Tensor& like) const;
  /// Both are contiguous, and `whole` has room for a `part` from each rank.
  void require_slices(const at::Tensor& whole, const at::Tensor& part) const;
  void require_slices(const Tensors& wholes, const Tensors& parts) const;

  Config config_;
  c10::Device device_;
  std::atomic<Timeout> timeout_;
  std::shared_ptr<TeamSet> team_;
  std::unique_ptr<Lane> lane_;
  std::mutex pairs_mutex_;
  std::map<int, Pair> pairs_;  ///< by peer
  std::optional<Batch> batch_;
  std::atomic<std::uint64_t> collectives_begun_ = 0;
  std::atomic<bool> is_closed_ = false;
};

inline bool have_one_size(const Tensors& tensors) {
  return std::ranges::all_of(
      tensors, [&](const at::Tensor& each) { return each.numel() == tensors.front().numel(); });
}

}  // namespace warpshmem::pytorch
