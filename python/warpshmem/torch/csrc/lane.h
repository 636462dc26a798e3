// A lane runs one team's operations in order: on a CUDA stream, or on the CPU backend in a thread.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include <functional>
#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "team_set.h"

namespace warpshmem::pytorch {

using Tensors = std::vector<at::Tensor>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using FuturePtr = c10::intrusive_ptr<c10::ivalue::Future>;

/// Where an operation runs. The stream is then PyTorch's current one, so temporary tensors need no
/// care.
struct Place {
  nvshmem_team_t team;
  cudaStream_t stream;
};

struct Operation {
  const char* name;
  c10d::OpType type;
  Tensors results;
  Tensors inputs;  ///< the other tensors that it uses
  std::function<void(Place)> body;
  Timeout timeout = {};

  void run(Place place) const {
    // As with NCCL, autograd does not see the writes.
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    body(place);
  }
};

struct LaneTeam {
  std::shared_ptr<TeamSet> set;
  std::size_t index;
};

/// Any thread may call. The destructor waits for nothing.
class Lane {
 public:
  virtual ~Lane() = default;

  /// Runs the operation after the earlier ones, in the caller's thread or on its current stream.
  virtual void run(const Operation& operation) = 0;

  /// Runs it beside the caller, after the work that is now on its current stream.
  virtual WorkPtr start(Operation operation) = 0;

  /// Waits for all that has been started, and lets go of its tensors.
  virtual void drain() = 0;
};

std::unique_ptr<Lane> make_stream_lane(LaneTeam team, c10::Device device, bool has_high_priority);
std::unique_ptr<Lane> make_thread_lane(LaneTeam team);

/// Gives the threads of lanes a moment to let go of Python's objects, which they cannot do once the
/// interpreter is shutting down. The caller must not hold the GIL.
void settle_lane_threads();

/// A work that ends when all of `parts` have.
WorkPtr join_works(std::vector<WorkPtr> parts, c10::Device device);

}  // namespace warpshmem::pytorch
