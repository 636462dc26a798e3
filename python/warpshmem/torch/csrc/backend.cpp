// A group's life cycle, and the checks of its arguments.
#include "backend.h"

#include <algorithm>

#include "failure.h"

namespace warpshmem::pytorch {
namespace {

/// Never destroyed, since they hold Python's objects.
const ShutdownHooks* shutdown_hooks = nullptr;
/// A group that is only dropped stays in the count, and so keeps the job until exit.
std::atomic<int> open_groups = 0;

}  // namespace

void set_shutdown_hooks(ShutdownHooks hooks) {
  shutdown_hooks = new ShutdownHooks(std::move(hooks));
}

Backend::Backend(Config config)
    : c10d::Backend(config.rank, static_cast<int>(config.global_ranks.size())),
      config_(std::move(config)),
      device_(job_device()),
      timeout_(config_.timeout),
      team_(std::make_shared<TeamSet>(
          TeamSet::Members{config_.store, config_.global_ranks, rank_,
                           std::make_shared<const std::string>(
                               c10::str("rank ", rank_, " of group ", config_.name))},
          1)),
      lane_(make_lane({team_, 0}, config_.has_high_priority)) {
  require_no_failure();
  if (config_.connects_now) team_->get(0, timeout_);
  ++open_groups;
}

std::unique_ptr<Lane> Backend::make_lane(LaneTeam team, bool has_high_priority) const {
  return device_.is_cpu() ? make_thread_lane(std::move(team))
                          : make_stream_lane(std::move(team), device_, has_high_priority);
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  auto options = c10::make_intrusive<Options>(getBackendName(), timeout_);
  options->group_name = config_.name;
  options->global_ranks_in_group = config_.global_ranks;
  return options;
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  require_open();
  Config config = config_;
  config.global_ranks.clear();
  for (const int rank : ranks) {
    config.global_ranks.push_back(config_.global_ranks[checked_rank(rank, "new member")]);
  }
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) return nullptr;
  config.store = store;
  config.name = options->group_name;
  config.rank = static_cast<int>(own - ranks.begin());
  config.timeout = options->timeout;
  config.connects_now = getBoundDeviceId().has_value();
  return c10::make_intrusive<Backend>(std::move(config));
}

c10d::ErrorType Backend::getError() {
  return has_job_failed() ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
}

void Backend::abort() {
  if (is_closed_) return;
  warpshmem_fail_job(c10::str(*team_->label(), " has aborted the group").c_str());
  acknowledge_failure();
  shutdown();
}

void Backend::shutdown() {
  if (!is_closed_ && !has_job_failed()) shutdown_hooks->before_each();
  if (is_closed_.exchange(true)) return;
  lane_->drain();
  for (auto& [peer, pair] : pairs_) {
    pair.out->drain();
    pair.in->drain();
  }
  // In the order of the peers, the lowest pair that is left can always go on.
  for (auto& [peer, pair] : pairs_) pair.teams->destroy();
  team_->destroy();
  if (--open_groups != 0) return;
  drop_watches();
  end_job(shutdown_hooks->after_last);
}

WorkPtr Backend::submit(Operation operation, bool is_async, Timeout timeout) {
  require_open();
  operation.timeout = timeout > Timeout(0) ? timeout : timeout_.load();
  ++collectives_begun_;
  if (!is_async) {
    lane_->run(operation);
    return nullptr;
  }
  WorkPtr work = lane_->start(std::move(operation));
  if (batch_) batch_->collectives.push_back(work);
  return work;
}

void Backend::require_open() const {
  TORCH_CHECK_WITH(DistBackendError, !is_closed_, *team_->label(),
                   ": the group has been destroyed or aborted");
  require_no_failure();
}

int Backend::checked_rank(std::int64_t rank, const char* role) const {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "the ", role, " is ", rank,
                    ", but the group has ranks 0 to ", size_ - 1);
  return static_cast<int>(rank);
}

void Backend::require_usable(const at::Tensor& tensor) const {
  TORCH_CHECK_VALUE(tensor.device() == device_, "a tensor is on ", tensor.device(),
                    ", but warpshmem runs on ", device_, " in this process; ",
                    device_.is_cpu() ? "it has found no GPU, or WARPSHMEM_BACKEND is cpu"
                    : tensor.is_cpu()
                        ? "the backend \"cpu:gloo,cuda:warpshmem\" takes CPU tensors too"
                        : "pass device_id= to init_process_group, or call torch.cuda.set_device "
                          "before it");
  TORCH_CHECK_VALUE(tensor.layout() == at::kStrided && !tensor.is_nested(),
                    "Tensors must be dense, not sparse or nested");
  // FSDP frees the storage of tensors that it keeps.
  TORCH_CHECK_VALUE(tensor.numel() == 0 || tensor.storage().data() != nullptr,
                    "a tensor has elements, but its storage has been freed");
}

void Backend::require_contiguous(const at::Tensor& tensor) const {
  require_usable(tensor);
  TORCH_CHECK_VALUE(tensor.is_contiguous() || tensor.is_contiguous(tensor.suggest_memory_format()),
                    "Tensors must be contiguous");
}

const at::Tensor& Backend::only(const Tensors& tensors) const {
  TORCH_CHECK_VALUE(tensors.size() == 1, "the call takes one tensor, not ", tensors.size());
  require_usable(tensors.front());
  return tensors.front();
}

void Backend::require_list(const Tensors& list, const at::Tensor& like) const {
  TORCH_CHECK_VALUE(std::ssize(list) == size_, "a list has ", list.size(),
                    " tensors, but the group has ", size_, " ranks");
  for (const at::Tensor& tensor : list) {
    require_usable(tensor);
    TORCH_CHECK_TYPE(tensor.dtype() == like.dtype(), "the tensors must have one dtype, not ",
                     like.dtype(), " and ", tensor.dtype());
  }
}

const Tensors& Backend::only_list(const std::vector<Tensors>& lists, const at::Tensor& like) const {
  TORCH_CHECK_VALUE(lists.size() == 1, "the call takes one list of tensors, not ", lists.size());
  require_list(lists.front(), like);
  return lists.front();
}

void Backend::require_slices(const at::Tensor& whole, const at::Tensor& part) const {
  require_contiguous(whole);
  require_contiguous(part);
  TORCH_CHECK_TYPE(whole.dtype() == part.dtype(), "the tensors must have one dtype, not ",
                   whole.dtype(), " and ", part.dtype());
  TORCH_CHECK_VALUE(whole.numel() == part.numel() * size_, "one tensor has ", part.numel(),
                    " elements, so with ", size_, " ranks the other must have ",
                    part.numel() * size_, ", not ", whole.numel());
}

void Backend::require_slices(const Tensors& wholes, const Tensors& parts) const {
  TORCH_CHECK_VALUE(wholes.size() == parts.size(), "the lists of inputs and outputs have ",
                    wholes.size(), " and ", parts.size(), " tensors, but must have as many");
  for (std::size_t i = 0; i < parts.size(); ++i) require_slices(wholes[i], parts[i]);
}

}  // namespace warpshmem::pytorch
