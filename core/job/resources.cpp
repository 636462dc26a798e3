#include "core/job/resources.h"

#include <algorithm>
#include <tuple>

#include "core/backend/module_registry.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"
#include "runtime/control/shm_allgather_setup.h"
#include "transports/p2p/p2p_transport.h"

namespace warpshmem {

Resources::Resources(const Settings& settings, Control& control, OobGroup& world,
                     const PeerInfo& peers, TeamTable& teams) {
  const HeapLayout layout = open_processors(settings, world, peers);
  assess_sharing(control.rank(), peers);
  Undo first_offer = open_heap(settings, control, world, peers, layout);
  try {
    network_->connect(world, HeapLayout::kFirstSegment, backend_->p2p_gpu_access().get());
    first_offer = {};
    start(settings, control, world, teams, layout);
  } catch (const CollectiveError&) {
    leave_after_collective_error(world);
    throw;
  } catch (const std::exception&) {
    abandon();
    throw;
  }
  log_info("ready on the ", backend_->name(), " backend; the heap can hold ",
           format_bytes(layout.allocations.bytes));
}

Resources::~Resources() {
  if (network_) abandon();
}

/// Gives the offer of the first segment.
Undo Resources::open_heap(const Settings& settings, Control& control, OobGroup& world,
                          const PeerInfo& peers, const HeapLayout& layout) {
  const int me = control.rank();
  const Place& place = peers.places[static_cast<std::size_t>(me)];
  Undo offer;
  world.agree_on_status("init (heap)", [&] {
    const auto slots = static_cast<int>(std::ranges::count(peers.places, place.node, &Place::node));
    memory_ = backend_->make_heap_memory({place.slot, slots, layout.span()});
    if (wrap_memory != nullptr) memory_ = wrap_memory(std::move(memory_));
    first_segment_ = memory_->commit(HeapLayout::kFirstSegment);
    offer = memory_->offer(HeapLayout::kFirstSegment);
    const auto link_to = [this](int pe) {
      return backend_->link_to(processors_[static_cast<std::size_t>(pe)].gpu);
    };
    const auto fail = [&control](const Error& error) {
      end_from_here(&control, failure_here(&control, error.status(), error.what()), error.what());
    };
    const bool on_host = backend_->heap_kind() == HeapKind::host;
    const Audience readers =
        !settings.disable_p2p && other_gpus_may_map(me, peers.places, link_to, on_host)
            ? Audience::all_gpus
            : Audience::own_gpu;
    network_ = std::make_unique<Network>(TransportContext{
        settings, me, peers.places, *memory_, layout.span(), on_host, backend_->gpu_access(readers),
        backend_->nic_gpu_access(), link_to, fail, [&control] { return control.has_ended(); },
        [&control] { return control.ping_all(); }});
  });
  return offer;
}

void Resources::start(const Settings& settings, Control& control, OobGroup& world, TeamTable& teams,
                      const HeapLayout& layout) {
  const int me = control.rank();
  state_ = network_->publication().state;

  // PEs that map each other's heaps have passed descriptors, unless they use CUDA IPC.
  const std::vector<int>& domains = network_->domains();
  const bool pass_descriptors = std::ranges::count(domains, domains.front()) == control.size() &&
                                backend_->heap_kind() != HeapKind::gpu_fixed;
  world.set_shm_allgather(make_shm_allgather(world, pass_descriptors, settings.timeout));

  world.agree_on_status("init (teams and modules)", [&] {
    heap_ =
        std::make_unique<SymmetricHeap>(settings, layout, world, *backend_, *memory_, *network_);
    team_maker_ = std::make_unique<TeamMaker>(settings.max_teams, control, teams, *backend_,
                                              *memory_, *network_);
    local_buffers_ = std::make_unique<LocalBuffers>(backend_->device_code());
    std::vector<int> shared = world.pes();
    std::erase_if(shared, [&](int pe) {
      return domains[static_cast<std::size_t>(pe)] != domains[static_cast<std::size_t>(me)];
    });
    teams.insert_predefined(control, NVSHMEM_TEAM_SHARED, std::move(shared));
    for (const int handle : teams.handles()) team_maker_->install(handle);
    publish_state(settings, layout);
    if (state_.reports != nullptr)
      monitor_ = std::make_unique<DeviceErrorMonitor>(state_, control, *network_);
  });
}

/// The heap's limit is the least that any PE allows.
HeapLayout Resources::open_processors(const Settings& settings, OobGroup& world,
                                      const PeerInfo& peers) {
  const std::vector<Bytes> all = world.allgather("init (GPU)", [&] {
    backend_ = make_backend(peers.backend, settings);
    const Processor processor = backend_->processor();
    std::size_t limit = processor.memory_bytes;
    if (settings.max_heap_size != 0) limit = std::min(limit, settings.max_heap_size);
    if (backend_->heap_kind() == HeapKind::gpu_fixed) limit = settings.symmetric_size;
    return WireWriter().put(processor).put(limit).take();
  });
  std::size_t limit = SIZE_MAX;
  for (const Bytes& bytes : all) {
    WireReader reader(bytes);
    processors_.push_back(reader.get<Processor>());
    limit = std::min(limit, reader.get<std::size_t>());
  }
  return {settings.max_teams, limit, backend_->heap_kind() == HeapKind::gpu_growing};
}

void Resources::assess_sharing(int my_pe, const PeerInfo& peers) {
  if (peers.backend == BackendKind::cpu) return;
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

void Resources::publish_state(const Settings& settings, const HeapLayout& layout) {
  char* const base = memory_->base();
  const std::vector<PeerRoute>& routes = network_->routes();
  backend_->write(base + HeapLayout::kRouteTable, routes.data(), routes.size() * sizeof(PeerRoute));
  state_.routes = reinterpret_cast<const PeerRoute*>(base + HeapLayout::kRouteTable);
  state_.heap = base;
  state_.heap_span = layout.span();
  state_.teams = base + HeapLayout::kTeams;
  state_.team_handles = static_cast<std::uint32_t>(settings.max_teams);
  state_.channels = static_cast<std::uint16_t>(std::max(settings.pairs_per_pe, 1));
  state_.watchdog_ticks = Watchdog::ticks_in(settings.watchdog);
  if (backend_->device_code() != nullptr || state_.watchdog_ticks != 0)
    state_.reports = backend_->reports();
  DeviceState host_state = state_;
  host_state.routes = routes.data();
  host_state.proxy = network_->publication().host_queues;
  host_state.ibgda = network_->publication().host_ibgda;
  backend_->start(state_, host_state);
  if (DeviceCode* code = backend_->device_code())
    modules_ = ModuleRegistry::instance().serve(*code, state_);
  if (state_.watchdog_ticks != 0) {
    watchdog_ = std::make_unique<Watchdog>(settings.watchdog, *backend_, *team_maker_, state_,
                                           host_state, layout.allocations.offset);
  }
}

void Resources::disconnect() {
  modules_ = {};
  watchdog_.reset();
  monitor_.reset();
  local_buffers_.reset();
  team_maker_.reset();
  heap_.reset();
  network_.reset();
}

/// All PEs have met the same refusal, so they can still meet, as at finalize.
void Resources::leave_after_collective_error(OobGroup& world) noexcept {
  if (backend_->heap_kind() != HeapKind::gpu_fixed) return;
  try {
    world.agree_on_status("init (closing the heaps)", [&] { disconnect(); });
  } catch (const std::exception&) {
    abandon();
  }
}

/// CUDA IPC forbids freeing memory that a peer may still have open, so the process keeps it.
void Resources::abandon() noexcept {
  disconnect();
  if (backend_->heap_kind() == HeapKind::gpu_fixed) std::ignore = memory_.release();
}

}  // namespace warpshmem
