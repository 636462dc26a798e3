#include "core/job/resources.h"

#include <algorithm>

#include "core/routing/nvlink_domains.h"
#include "runtime/base/log.h"
#include "runtime/control/shm_allgather_setup.h"
#include "transports/p2p/p2p_transport.h"

namespace warpshmem {

Resources::Resources(Context job) : job_(std::move(job)) {
  const HeapLayout layout = open_processors();
  assess_sharing();
  if (job_.peers.backend == Backend::cuda) {
    why_no_nvlink_ = find_nvlink_domains(
        {job_.settings, job_.world, *device_, processors_, layout.span()}, places_);
    if (!why_no_nvlink_.empty()) log_info(Topic::p2p, "no NVLink between nodes: ", why_no_nvlink_);
  }
  Undo first_offer = open_heap(layout);
  try {
    if (job_.has_abort_flag) network_->outlive_peers();
    network_->connect(job_.world, layout.first_segment(is_one_node()));
    first_offer = {};
    start(layout);
  } catch (const CollectiveError&) {
    leave_after_collective_error();
    throw;
  } catch (const std::exception&) {
    abandon();
    throw;
  }
  log_info("ready on the ", device_->name(), " backend; the heap can hold ",
           format_bytes(layout.allocations.bytes));
}

Resources::~Resources() {
  if (!network_) return;
  // Without finalize, kernels may still be using what goes next.
  if (job_.has_abort_flag) {
    abort_waits();
    windows_->revoke();
    try {
      operations_->stop();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its own waits give up too
    }
  }
  abandon();
}

/// For a PE of our mapping domain. NVLink carries atomics, also through switches.
GpuLink Resources::link_to(int pe) const {
  const auto index = static_cast<std::size_t>(pe);
  if (places_[index].node == places_[static_cast<std::size_t>(job_.control.rank())].node) {
    return device_->link_to(processors_[index].gpu);
  }
  return {.same_gpu = false, .visible = false, .is_known_by_nvml = true};
}

/// Gives the offer of the first segment.
Undo Resources::open_heap(const HeapLayout& layout) {
  const int me = job_.control.rank();
  Undo offer;
  job_.world.agree_on_status("init (heap)", [&] {
    mappings_ = std::make_shared<HeapMappings>(
        device_->make_heap_memory(va_range_of(places_, me, layout.span())), layout.span());
    mappings_->commit(layout.first_segment(is_one_node()), PageUse::library);
    offer = mappings_->memory().offer(layout.first_segment(is_one_node()));
    const auto link_to = std::bind_front(&Resources::link_to, this);
    const auto fail = [this, me](const Error& error) { job_.abort(Abort::for_error(error, me)); };
    const bool on_host = device_->heap_kind() == HeapKind::host;
    const GpuScope readers =
        !job_.settings.disable_p2p && other_gpus_may_map(me, places_, link_to, on_host)
            ? GpuScope::all_gpus
            : GpuScope::own_gpu;
    network_ = std::make_unique<Network>(TransportContext{
        job_.settings, me, places_, *mappings_, layout.span(), on_host,
        device_->gpu_access(readers), device_->kernel_access(), link_to, fail,
        [this] { return job_.control.has_ended(); }, [this] { return job_.control.ping_all(); }});
  });
  return offer;
}

void Resources::start(const HeapLayout& layout) {
  const int me = job_.control.rank();
  state_ = network_->publication().state;

  // PEs of one node that map each other's heaps have passed descriptors, unless they use CUDA IPC.
  const std::vector<int>& domains = network_->domains();
  const bool pass_descriptors =
      std::ranges::count(domains, domains.front()) == job_.control.size() && is_one_node() &&
      device_->heap_kind() != HeapKind::gpu_fixed;
  job_.world.set_shm_allgather(
      make_shm_allgather(job_.world, pass_descriptors, job_.settings.timeout));

  multicast_ = std::make_unique<Multicast>(
      Multicast::Context{network_->context(), job_.world, *device_, domains, processors_}, layout);

  job_.world.agree_on_status("init (teams and modules)", [&] {
    heap_ = std::make_unique<SymmetricHeap>(job_.settings, layout, job_.world, *device_, *mappings_,
                                            *network_, *multicast_);
    const int multiprocessors =
        std::ranges::min(processors_, {}, &Processor::multiprocessors).multiprocessors;
    team_maker_ = std::make_unique<TeamMaker>(
        TeamMaker::Limits{team_handles(), std::min(job_.settings.max_blocks, multiprocessors)},
        layout, job_.control, job_.teams, *device_, *mappings_, *network_);
    open_local_buffers();
    std::vector<int> shared = job_.world.pes();
    std::erase_if(shared, [&](int pe) {
      return domains[static_cast<std::size_t>(pe)] != domains[static_cast<std::size_t>(me)];
    });
    job_.teams.insert_predefined(job_.control, NVSHMEM_TEAM_SHARED, std::move(shared));
    for (const auto& [handle, members] : job_.teams.groups()) team_maker_->install(handle);
    publish_state(layout);
    open_windows();
    monitor_ = monitor_device_errors(state_, *network_, job_.abort);
  });
}

void Resources::open_local_buffers() {
  const auto give = [this](void* start, std::size_t bytes) -> std::optional<LocalBuffer> {
    const auto memory = device_->memory_at(start);
    if (!memory || state_.is_symmetric(start)) return {};
    const LocalBuffer buffer = {static_cast<char*>(start), bytes, *memory};
    return network_->register_buffer(buffer) ? std::optional(buffer) : std::nullopt;
  };
  const auto take_back = [this](const LocalBuffer& buffer) {
    operations_->stop();
    network_->unregister_buffer(buffer);
  };
  local_buffers_ =
      std::make_unique<LocalBuffers>(device_->device_code(), LocalBuffers::Keys{give, take_back});
  if (network_->is_in_use()) {
    device_->open_bounce_buffer(std::bind_front(&Network::register_buffer, network_.get()));
  }
}

void Resources::open_windows() {
  const bool has_kernels = device_->device_code() != nullptr;
  auto windows = std::make_unique<Windows>(job_.world, *device_, *network_,
                                           has_kernels ? state_ : host_state_, host_state_);
  const std::lock_guard lock(network_mutex_);
  windows_ = std::move(windows);
}

/// The heap's limit is the least that any PE allows.
HeapLayout Resources::open_processors() {
  const std::vector<Bytes> all = job_.world.allgather("init (GPU)", [&] {
    device_ = make_device(job_.peers.backend, job_.settings, job_.has_abort_flag);
    operations_ = &device_->operations();
    const Processor processor = device_->processor();
    std::size_t limit = processor.memory_bytes;
    if (job_.settings.max_heap_size != 0) limit = std::min(limit, job_.settings.max_heap_size);
    if (device_->heap_kind() == HeapKind::gpu_fixed) limit = job_.settings.symmetric_size;
    return WireWriter().put(processor).put(limit).take();
  });
  std::size_t limit = SIZE_MAX;
  for (const Bytes& bytes : all) {
    WireReader reader(bytes);
    processors_.push_back(reader.get<Processor>());
    limit = std::min(limit, reader.get<std::size_t>());
  }
  return {team_handles(), team_bytes(), limit, device_->heap_kind() == HeapKind::gpu_growing};
}

bool Resources::is_one_node() const {
  const std::vector<Place>& places = job_.peers.places;
  return std::ranges::count(places, places.front().node, &Place::node) == std::ssize(places);
}

int Resources::team_handles() const { return job_.settings.max_teams + int{kTeamAliases}; }

/// A fixed heap holds the memory of every handle from the start. Networks need longer slices.
std::size_t Resources::team_bytes() const {
  constexpr std::size_t kLeastForEachPe = 512;
  const std::size_t wanted = job_.settings.team_memory;
  if (wanted > HeapLayout::kMostTeamBytes) {
    throw CollectiveError(Status::invalid_value, "WARPSHMEM_TEAM_MEMORY is ", format_bytes(wanted),
                          ", but may be at most ", format_bytes(HeapLayout::kMostTeamBytes));
  }
  const std::size_t mebibytes = device_->heap_kind() == HeapKind::gpu_fixed ? 2
                                : is_one_node()                             ? 16
                                                                            : 32;
  const std::size_t usual = std::max(mebibytes << 20, processors_.size() * kLeastForEachPe);
  return round_up(wanted != 0 ? wanted : usual, kHeapPage);
}

void Resources::assess_sharing() {
  const int my_pe = job_.control.rank();
  if (job_.peers.backend == Backend::cpu) return;
  std::map<GpuId, std::vector<int>> pes_by_gpu;
  for (int pe = 0; const Processor& processor : processors_)
    pes_by_gpu[processor.gpu].push_back(pe++);
  std::vector<int> taking_turns;
  for (const auto& [gpu, pes] : pes_by_gpu) {
    if (pes.size() == 1) continue;
    bool under_mps = true;
    double percentage = 0;
    for (const int pe : pes) {
      under_mps = under_mps && processors_[static_cast<std::size_t>(pe)].under_mps;
      percentage += processors_[static_cast<std::size_t>(pe)].mps_percentage;
    }
    if (!under_mps) taking_turns.insert(taking_turns.end(), pes.begin(), pes.end());
    if (std::ranges::count(pes, my_pe) != 0) {
      constexpr double kWholeGpu = 100.01;  // with room for shares such as 33.34
      status_ = under_mps && percentage <= kWholeGpu ? NVSHMEM_STATUS_FULL_MPG
                                                     : NVSHMEM_STATUS_LIMITED_MPG;
    }
  }
  if (my_pe == 0 && !taking_turns.empty()) {
    log_warning(name_pes(taking_turns),
                " share a GPU without MPS, so they take turns on it: each wait for a peer costs "
                "about 2 ms in place of 1 us. Give each PE its own GPU, or start the job with "
                "warpshmem-run, which sets up MPS");
  }
}

void Resources::publish_state(const HeapLayout& layout) {
  char* const base = mappings_->base();
  const std::vector<PeerRoute>& routes = network_->routes();
  device_->write(base + HeapLayout::kRouteTable, routes.data(), routes.size() * sizeof(PeerRoute));
  device_->zero(base + RegionTable::kHeapOffset, sizeof(RegionTable));
  state_.routes = reinterpret_cast<const PeerRoute*>(base + HeapLayout::kRouteTable);
  state_.heap = base;
  state_.heap_span = layout.span();
  state_.teams = base + HeapLayout::kTeams;
  state_.team_bytes = static_cast<std::uint32_t>(layout.team_bytes);
  state_.team_handles = static_cast<std::uint32_t>(team_handles());
  state_.channels = static_cast<std::uint16_t>(std::max(job_.settings.pairs_per_pe, 1));
  state_.watchdog_ticks = Watchdog::ticks_in(job_.settings.watchdog);
  state_.reports = device_->reports();
  state_.is_tma_off = job_.settings.tma_policy == "disable";
  host_state_ = state_;
  host_state_.routes = routes.data();
  host_state_.proxy = network_->publication().host_queues;
  host_state_.ibgda = network_->publication().host_ibgda;
  host_state_.pages = state_.pages = mappings_->pages().table();
  state_.pages.words = reinterpret_cast<const std::uint32_t*>(base + HeapLayout::kPageTable);
  if (job_.has_abort_flag) {
    host_abort_flag_ = {&device_->reports()->is_aborted, 0};
    auto* const flag = reinterpret_cast<AbortFlag*>(base + HeapLayout::kAbortFlag);
    device_->write(flag, &host_abort_flag_, sizeof *flag);
    state_.abort_flag = state_.proxy.abort_flag = state_.ibgda.abort_flag = flag;
    host_state_.abort_flag = host_state_.proxy.abort_flag = host_state_.ibgda.abort_flag =
        &host_abort_flag_;
  }
  operations_->start(state_, host_state_);
  if (job_.has_abort_flag && job_.modules == nullptr) operations_->guard_signals();
  if (DeviceCode* code = device_->device_code(); code != nullptr && job_.modules != nullptr) {
    modules_ = job_.modules->serve(*code, state_);
  }
  if (state_.watchdog_ticks != 0) {
    watchdog_ =
        std::make_unique<Watchdog>(job_.settings.watchdog, *device_, *network_, *team_maker_,
                                   state_, host_state_, layout.allocations.offset);
  }
}

void Resources::halt_network() {
  const std::lock_guard lock(network_mutex_);
  if (network_) network_->halt();
  if (windows_) windows_->halt();
}

void Resources::disconnect() {
  modules_ = {};
  watchdog_.reset();
  monitor_ = {};
  local_buffers_.reset();
  team_maker_.reset();
  heap_.reset();
  multicast_.reset();
  std::unique_lock lock(network_mutex_);
  std::unique_ptr<Network> network = std::move(network_);
  std::unique_ptr<Windows> windows = std::move(windows_);
  lock.unlock();  // their threads may be aborting the job
  windows.reset();
  network.reset();
  if (mappings_.use_count() == 1) mappings_->unmap_peers();
}

/// All PEs have the same collective error, so they can still synchronize, as at finalize.
void Resources::leave_after_collective_error() noexcept {
  if (device_->heap_kind() != HeapKind::gpu_fixed) return;
  try {
    job_.world.agree_on_status("init (closing the heaps)", [&] { disconnect(); });
  } catch (const std::exception&) {
    abandon();
  }
}

/// CUDA IPC forbids freeing memory that a peer may still have open, so the process keeps it.
void Resources::abandon() noexcept {
  disconnect();
  if (device_->heap_kind() == HeapKind::gpu_fixed) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks)
    new (std::nothrow) std::shared_ptr(mappings_);
  }
}

}  // namespace warpshmem
