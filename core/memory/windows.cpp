#include "core/memory/windows.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/base/log.h"
#include "runtime/heap/heap_layout.h"

namespace warpshmem {
namespace {

constexpr const char* kRegister = "warpshmem_window_register";
constexpr const char* kDeregister = "warpshmem_window_deregister";

std::uint64_t new_window_key() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

bool is_host_range(const LocalBuffer& buffer) {
  const std::size_t inset = address_bits(buffer.start) % static_cast<std::size_t>(getpagesize());
  return msync(buffer.start - inset, inset + buffer.bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

/// An address that only links use.
char* beyond(const char* heap, std::uint64_t offset) {
  return reinterpret_cast<char*>(address_bits(heap) + offset);
}

Error no_such_window(std::uint64_t key) {
  return Error(Status::invalid_value, "there is no window ", key,
               " in this job; it has been deregistered, or belongs to another job");
}

}  // namespace

Windows::Windows(OobGroup& world, Device& device, Network& network, const DeviceState& state,
                 const DeviceState& host_state)
    : world_(world),
      device_(device),
      network_(network),
      state_(state),
      host_state_(host_state),
      tables_(device, world.pes().size()) {}

LocalBuffer Windows::examine(void* memory, std::size_t bytes) const {
  LocalBuffer own = {static_cast<char*>(memory), bytes, LocalBuffer::Memory::host};
  if (bytes == 0) return {nullptr, 0, own.memory};
  const auto refuse = [&](const char* reason) {
    return Error(Status::invalid_value, "the ", bytes, " bytes at ", memory, reason);
  };
  if (memory == nullptr || bytes >> 47 != 0) throw refuse(" are no buffer");
  if (state_.is_symmetric(memory)) {
    if (!host_state_.heap_holds(memory, bytes)) throw refuse(" run past the symmetric heap");
    return own;
  }
  const std::optional<LocalBuffer::Memory> kind = device_.memory_at(memory);
  if (!kind) throw refuse(" are managed memory or another GPU's; a window takes neither");
  own.memory = *kind;
  if (device_.memory_at(own.start + bytes - 1) != kind ||
      (own.is_on_host() && !is_host_range(own))) {
    throw refuse(" are not all allocated");
  }
  return own;
}

std::vector<Windows::Offer> Windows::exchange_offers(void* memory, std::size_t bytes,
                                                     LocalBuffer& own) {
  const std::vector<Bytes> all = world_.allgather(kRegister, [&] {
    own = examine(memory, bytes);
    // A peer's put must not be overwritten by work that is still queued here.
    device_.operations().stop();
    if (registered_ == 0) device_.zero(state_.heap + HeapLayout::kWindowsRevoked, 8);
    const bool is_in_heap = state_.is_symmetric(own.start);
    const std::uint64_t address = address_bits(own.start);
    return WireWriter()
        .put<std::uint64_t>(own.bytes)
        .put<std::uint64_t>(is_in_heap ? address - address_bits(state_.heap) : address % kHeapPage)
        .put(is_in_heap)
        .put_bytes(is_in_heap ? Bytes() : device_.export_memory(own))
        .take();
  });
  std::vector<Offer> offers;
  for (const Bytes& message : all) {
    WireReader reader(message);
    Offer& offer = offers.emplace_back(
        Offer{reader.get<std::uint64_t>(), reader.get<std::uint64_t>(), reader.get<bool>(), {}});
    const ByteView exported = reader.get_bytes();
    offer.exported.assign(exported.begin(), exported.end());
  }
  return offers;
}

/// Its signals are those that this PE could use with no network of the window's.
WindowPart Windows::map(Window& window, int pe, const Offer& offer) const {
  const PeerRoute& route = host_state_.routes[pe];
  const bool is_own = pe == state_.my_pe;
  const bool shares_node =
      network_.context().place(pe).node == network_.context().place(state_.my_pe).node;
  const bool maps_heap = route.data == TransportId::p2p;
  WindowPart part = {nullptr, state_.heap + offer.inset, offer.bytes, nullptr, route.atomics};
  if (offer.is_in_heap) {
    if (maps_heap) part.mapped = advance(part.remote, route.heap_distance);
  } else if (is_own) {
    char* const memory = window.state.handle.memory;
    if (offer.bytes != 0 && device_.operations().can_use(memory)) part.mapped = memory;
  } else if (maps_heap && shares_node && !offer.exported.empty()) {
    try {
      auto [start, mapping] = device_.import_memory(offer.exported);
      window.mappings.push_back(std::move(mapping));
      part.mapped = static_cast<char*>(start);
    } catch (const Error& error) {
      log_info(Topic::p2p, "the window on PE ", pe, " is not mapped: ", error.what());
    }
  }
  if (part.mapped != nullptr && !is_own && state_.abort_flag != nullptr) {
    part.is_revoked = reinterpret_cast<const std::uint64_t*>(
        advance(state_.heap + HeapLayout::kWindowsRevoked, route.heap_distance));
  }
  if (!offer.is_in_heap && (part.mapped == nullptr || route.atomics != TransportId::p2p)) {
    part.signals = TransportId::none;
  }
  return part;
}

/// Signals to a part go by P2P only if those of all PEs can.
bool Windows::choose_routes(Window& window, const std::vector<Offer>& offers) {
  const std::vector<Bytes> reports = world_.allgather(kRegister, [&] {
    bool maps_all = true;
    WireWriter signalled;
    for (int pe = 0; const Offer& offer : offers) {
      const WindowPart& part = window.parts.emplace_back(map(window, pe, offer));
      maps_all = maps_all && (part.mapped != nullptr || !offer.needs_exposure());
      if (part.signals == TransportId::p2p) signalled.put(pe);
      ++pe;
    }
    return WireWriter().put(maps_all).put_bytes(signalled.take()).take();
  });
  bool needs_network = false;
  std::vector<std::size_t> signallers(offers.size());
  for (const Bytes& report : reports) {
    WireReader reader(report);
    needs_network |= !reader.get<bool>();
    for (WireReader pes(reader.get_bytes()); !pes.done();) {
      ++signallers.at(static_cast<std::size_t>(pes.get<int>()));
    }
  }
  const Transport* const remote = network_.remote_transport();
  if (!needs_network && remote == nullptr) return false;
  for (std::size_t pe = 0; pe < offers.size(); ++pe) {
    if (!offers[pe].needs_exposure() || signallers[pe] == offers.size()) continue;
    needs_network = true;
    window.parts[pe].signals = remote == nullptr ? TransportId::proxy : remote->id();
  }
  return needs_network;
}

Transport& Windows::network_for(Window& window) {
  if (Transport* const remote = network_.remote_transport()) return *remote;
  if (!proxy_) {
    std::unique_ptr<WindowProxy> made;
    try {
      made =
          std::make_unique<WindowProxy>(world_, network_.context(), state_.abort_flag != nullptr);
    } catch (const CollectiveError& error) {
      throw error.as(Status::not_supported,
                     "peers cannot map this memory, and the proxy for it did not start: ");
    }
    device_.open_bounce_buffer(std::bind_front(&Network::register_buffer, &made->network()));
    const std::lock_guard lock(proxy_mutex_);
    proxy_ = std::move(made);
    if (is_halted_) proxy_->network().halt();
  }
  const Publication& published = proxy_->network().publication();
  ProxyQueues& queues = window.state.job.proxy;
  queues = device_.device_code() == nullptr ? published.host_queues : published.state.proxy;
  queues.abort_flag = state_.abort_flag;
  return *proxy_->network().remote_transport();
}

void Windows::expose(Window& window, const std::vector<Offer>& offers, const LocalBuffer& own) {
  Transport& transport = network_for(window);
  window.network = transport.name();
  std::size_t span = 0;
  for (const Offer& offer : offers) {
    if (offer.needs_exposure()) span = std::max(span, offer.inset + offer.bytes);
  }
  const std::optional<Segment> offsets = transport.reserve_window(round_up(span, kHeapPage));
  if (!offsets) {
    throw CollectiveError(Status::out_of_memory, transport.name(), " has no room for a window of ",
                          format_bytes(span), "; deregister others first");
  }
  window.exposure = Undo([&transport, offsets] { transport.withdraw_window(*offsets); });
  const auto place_of = [&](const Offer& offer) -> WindowPlace {
    if (!offer.needs_exposure()) return {*offsets, {offsets->offset, 0}};
    return {*offsets, {offsets->offset + offer.inset, offer.bytes}};
  };
  const std::vector<Bytes> keys = world_.allgather(kRegister, [&] {
    const WindowPlace place = place_of(offers[static_cast<std::size_t>(state_.my_pe)]);
    WindowKeys made = transport.expose_window(place, {own.start, place.part.bytes, own.memory});
    window.state.handle.keyed_bytes = made.shift ? place.part.bytes : 0;
    window.state.handle.shift = made.shift.value_or(0);
    return std::move(made.for_peers);
  });
  world_.agree_on_status(kRegister, [&] {
    for (std::size_t pe = 0; pe < offers.size(); ++pe) {
      if (!offers[pe].needs_exposure()) continue;
      const WindowPlace place = place_of(offers[pe]);
      transport.attach_window(static_cast<int>(pe), place, keys[pe]);
      window.parts[pe].remote = beyond(state_.heap, place.part.offset);
    }
  });
}

std::uint64_t Windows::add(void* memory, std::size_t bytes) {
  LocalBuffer own = {};
  const std::vector<Offer> offers = exchange_offers(memory, bytes, own);
  const auto window = std::make_shared<Window>();
  WindowHandle& handle = window->state.handle;
  window->number = ++registered_;
  window->state.job = state_;
  handle.key = new_window_key();
  handle.memory = own.start;
  if (const Transport* remote = network_.remote_transport()) window->network = remote->name();
  try {
    if (choose_routes(*window, offers)) expose(*window, offers, own);
    world_.agree_on_status(kRegister, [&] {
      const std::lock_guard lock(mutex_);
      tables_.open(handle, window->parts);
    });
    const std::lock_guard lock(mutex_);
    if (is_revoked_) throw WaitAborted();
    windows_[handle.key] = window;
  } catch (const CollectiveError&) {
    withdraw(*window);
    throw;
  } catch (const std::exception&) {
    revoke();  // a peer may have finished, and so have mapped our memory
    throw;
  }
  return handle.key;
}

Windows::InUse Windows::find(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = windows_.find(key);
  if (found == windows_.end()) throw no_such_window(key);
  return {found->second, std::shared_lock(found->second->use)};
}

std::shared_ptr<Window> Windows::take_out(std::uint64_t key) {
  std::unique_lock lock(mutex_);
  auto entry = windows_.extract(key);
  if (!entry) return nullptr;
  lock.unlock();
  const std::lock_guard unused(entry.mapped()->use);
  return std::move(entry.mapped());
}

void Windows::withdraw(Window& window) {
  const std::lock_guard lock(mutex_);
  window.exposure = {};
  window.mappings.clear();
  tables_.close(window.state.handle);
}

// CUDA IPC forbids freeing memory that a peer still has open, hence the second allgather.
void Windows::remove(std::uint64_t key) {
  const std::shared_ptr<Window> window = take_out(key);
  if (!window) throw no_such_window(key);
  try {
    world_.agree_on_value(kDeregister, "window", [&] {
      device_.operations().stop();
      return concat("number ", window->number);
    });
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    windows_[key] = window;
    throw;
  }
  world_.agree_on_status(kDeregister, [&] { withdraw(*window); });
}

void Windows::halt() noexcept {
  const std::lock_guard lock(proxy_mutex_);
  is_halted_ = true;
  if (proxy_) proxy_->network().halt();
}

void Windows::revoke() noexcept {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, window] : windows_) window->exposure = {};
  if (std::exchange(is_revoked_, true) || registered_ == 0) return;
  try {
    const std::uint64_t set = 1;
    char* const word = state_.heap + HeapLayout::kWindowsRevoked;
    if (device_.device_code() == nullptr) return store_after_fence(word, set, sizeof set);
    device_.write(word, &set, sizeof set);
  } catch (const std::exception& error) {
    log_info(Topic::mem, "closing the windows of a failed job: ", error.what());
  }
}

bool Windows::abandon(std::uint64_t key) {
  revoke();
  const std::shared_ptr<Window> window = take_out(key);
  if (!window) return false;
  try {
    device_.operations().stop();
  } catch (const WaitAborted&) {  // NOLINT(bugprone-empty-catch): the kernels have ended by then
  }
  withdraw(*window);
  return true;
}

}  // namespace warpshmem
