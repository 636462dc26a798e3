// An exchange within its job: how the PEs make and free it, and how its errors are worded.
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "moe/engine.h"
#include "moe/refusal.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::moe {
namespace {

void require_success(int code) {
  if (code != 0) throw Error(code, warpshmem_last_error());
}

std::unique_ptr<Processor> make_processor(warpshmem_job_t job, int sms) {
  const int device = warpshmem_device();
  if (device < 0) return make_cpu_processor(job);
  Dl_info own = {};
  dladdr(reinterpret_cast<void*>(make_cpu_processor), &own);
  std::string path = own.dli_fname;
  path = path.substr(0, path.rfind('/') + 1) + "libwarpshmem_moe_cuda.so";
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_NODELETE);
  void* const entry =
      library != nullptr ? dlsym(library, "warpshmem_moe_make_gpu_processor") : nullptr;
  if (entry == nullptr) {
    throw Error(NVSHMEMX_ERROR_NOT_SUPPORTED,
                std::string("the kernels cannot be loaded: ") + dlerror());
  }
  return std::unique_ptr<Processor>(
      reinterpret_cast<decltype(&warpshmem_moe_make_gpu_processor)>(entry)(job, device, sms));
}

char* allocate(std::size_t bytes) {
  void* const memory = nvshmem_calloc(bytes, 1);
  if (memory != nullptr) return static_cast<char*>(memory);
  const warpshmem_job_t job = warpshmem_job_selected();
  if (job != WARPSHMEM_JOB_DEFAULT) require_success(warpshmem_job_status(job));
  throw Error(NVSHMEMX_ERROR_OUT_OF_MEMORY, "the symmetric heap has no room for " +
                                                std::to_string(bytes) + " bytes (" +
                                                warpshmem_last_error() + "); lower max_tokens");
}

/// Gives the words of every PE of the job.
template <std::size_t N>
auto gather(Processor& processor, const std::array<std::int64_t, N>& own) {
  std::vector<std::array<std::int64_t, N>> all(nvshmem_n_pes());
  const std::size_t bytes = all.size() * sizeof own;
  char* const scratch = allocate(bytes + sizeof own);
  processor.copy(scratch + bytes, &own, sizeof own);
  require_success(nvshmem_fcollectmem(NVSHMEM_TEAM_WORLD, scratch, scratch + bytes, sizeof own));
  processor.copy(all.data(), scratch, bytes);
  nvshmem_free(scratch);
  return all;
}

/// The PEs learn each other's nodes and options, and then agree on a size or on failure.
Plan agree_on_plan(Processor& processor, const Options& options, const std::vector<int>& pes) {
  constexpr std::array kNames = {"experts",   "hidden",  "top_k",       "max_tokens", "type",
                                 "in_flight", "timeout", "narrow_sums", "team"};
  std::uint64_t members = 0;
  for (const int pe : pes) members = members * 1000003 + pe + 1;
  const std::array<std::int64_t, kNames.size() + 1> own = {
      options.experts,
      options.hidden,
      options.top_k,
      options.max_tokens,
      static_cast<int>(options.type),
      options.in_flight,
      reinterpret<std::int64_t>(options.timeout),
      options.narrow_sums ? 1 : 0,
      static_cast<std::int64_t>(members),
      nvshmem_team_translate_pe(NVSHMEM_TEAM_SHARED, 0, NVSHMEM_TEAM_WORLD)};
  const auto all = gather(processor, own);
  std::vector<int> nodes;
  std::string difference;
  for (const int pe : pes) {
    nodes.push_back(static_cast<int>(all[pe].back()));
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      if (all[pe][i] != own[i])
        difference = "PE " + std::to_string(pe) + " has passed another " + kNames[i];
    }
  }
  Plan plan = make_plan(options, nodes, nvshmem_team_my_pe(options.team));
  const std::array<std::int64_t, 1> wanted = {
      difference.empty() ? static_cast<std::int64_t>(plan.bytes) : -1};
  for (const auto& [bytes] : gather(processor, wanted)) {
    if (bytes < 0) {
      throw Error(NVSHMEMX_ERROR_SYMMETRY,
                  (difference.empty() ? "the ranks of another team differ" : difference) +
                      "; all ranks of a team must pass the same options");
    }
    plan.bytes = std::max(plan.bytes, static_cast<std::size_t>(bytes));
  }
  return plan;
}

/// Makes a thread's calls act on a job for a while.
class JobScope {
 public:
  explicit JobScope(warpshmem_job_t job) { require_success(warpshmem_job_select(job)); }
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
  ~JobScope() { warpshmem_job_select(outer_); }

 private:
  warpshmem_job_t outer_ = warpshmem_job_selected();
};

Error in_call(const Error& error, const char* who, int number, const char* call) {
  return {error.code(), who + std::to_string(number) + ": " + call + ": " + error.what()};
}

/// On the CPU backend the job's failure may also have ended the call's own wait.
template <class Action>
void perform(warpshmem_job_t job, Engine& engine, const char* call, Action action) {
  const auto require_job = [&] {
    if (job != WARPSHMEM_JOB_DEFAULT && engine.context().ends_with_job)
      require_success(warpshmem_job_status(job));
  };
  try {
    require_job();
    action(engine);
    require_job();
  } catch (const Error& error) {
    throw in_call(error, "rank ", engine.context().rank, call);
  }
}

}  // namespace

Exchange::Exchange(const Options& options) : job_(warpshmem_job_selected()) {
  try {
    // Init may have stopped until a GPU is selected.
    if (*warpshmem_backend() == '\0') require_success(warpshmem_finish_init());
    const int ranks = nvshmem_team_n_pes(options.team);
    if (ranks < 1)
      throw refusal("this PE is not in the team; every PE must name a team of its own");
    check_options(options, ranks);
    std::vector<int> pes(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      pes[rank] = nvshmem_team_translate_pe(options.team, rank, NVSHMEM_TEAM_WORLD);
    }
    std::unique_ptr<Processor> processor = make_processor(job_, options.sms);
    Plan plan = agree_on_plan(*processor, options, pes);
    Context& context = plan.context;
    buffer_ = context.buffer = allocate(plan.bytes);
    // Neighbours need only their mappings of each other, which outlast the job's failure.
    context.ends_with_job = options.timeout == 0 || context.has_network;
    for (int rank = 0; rank < ranks; ++rank) {
      const bool is_neighbour =
          nvshmem_team_translate_pe(options.team, rank, NVSHMEM_TEAM_SHARED) >= 0;
      plan.peers[rank].pe = pes[rank];
      if (is_neighbour)
        plan.peers[rank].buffer = static_cast<char*>(nvshmem_ptr(buffer_, pes[rank]));
    }
    engine_ = std::make_unique<Engine>(plan, std::move(processor));
  } catch (const Error& error) {
    throw in_call(error, "PE ", nvshmem_my_pe(), "moe::Exchange");
  }
}

Exchange::~Exchange() = default;

void Exchange::close() {
  if (engine_ == nullptr) return;
  const JobScope scope(job_);
  // The memory of a job that has failed goes when that is closed.
  if (job_ == WARPSHMEM_JOB_DEFAULT || warpshmem_job_status(job_) == 0) {
    require_success(warpshmem_wait_for_device());
    nvshmem_barrier_all();  // the last puts have landed
    nvshmem_free(buffer_);
  }
  engine_.reset();
}

Engine& Exchange::engine() const {
  if (engine_ == nullptr) throw refusal("the exchange has been closed");
  return *engine_;
}

void Exchange::dispatch(const Dispatch& batch, const Arrivals& arrivals, cudaStream_t stream) {
  perform(job_, engine(), "dispatch", [&](Engine& e) { e.dispatch(batch, arrivals, stream); });
}

void Exchange::combine(const Combine& batch, cudaStream_t stream) {
  perform(job_, engine(), "combine", [&](Engine& e) { e.combine(batch, stream); });
}

void Exchange::send_dispatch(const Dispatch& batch, cudaStream_t stream) {
  perform(job_, engine(), "dispatch", [&](Engine& e) { e.send_dispatch(batch, stream); });
}

void Exchange::receive_dispatch(const Arrivals& arrivals, cudaStream_t stream) {
  perform(job_, engine(), "dispatch", [&](Engine& e) { e.receive_dispatch(arrivals, stream); });
}

void Exchange::send_combine(const Combine& batch, cudaStream_t stream) {
  perform(job_, engine(), "combine", [&](Engine& e) { e.send_combine(batch, stream); });
}

void Exchange::receive_combine(cudaStream_t stream) {
  perform(job_, engine(), "combine", [&](Engine& e) { e.receive_combine(stream); });
}

Counts Exchange::wait_for_counts(cudaStream_t stream) {
  Counts counts;
  perform(job_, engine(), "dispatch", [&](Engine& e) { counts = e.wait_for_counts(stream); });
  return counts;
}

void Exchange::check() {
  perform(job_, engine(), "check", [](Engine& e) { e.check(); });
}

std::vector<int> Exchange::masked_ranks() const { return engine().masked_ranks(); }
std::size_t Exchange::handle_bytes() const { return HandleView::bytes(engine().context()); }
std::size_t Exchange::most_rows(Layout layout) const { return engine().most_rows(layout); }
std::size_t Exchange::heap_bytes() const { return engine().heap_bytes(); }

}  // namespace warpshmem::moe
