#include "transports/proxy/service.h"

#include <algorithm>

#include "runtime/base/log.h"
#include "transports/transport.h"

namespace warpshmem::proxy {
namespace {

/// Bounds a step, so that a busy ring does not starve the network.
constexpr int kRequestsPerRing = 4096;

/// A signal follows its put within this time, and should leave in the same frame.
constexpr std::chrono::microseconds kLinger(2);

constexpr std::chrono::milliseconds kTimeoutCheckPeriod(1);
/// A longer gap means that we were stopped ourselves, perhaps with the whole job.
constexpr Seconds kLongestCountedGap{0.25};

std::string why_staged(const Endpoint& endpoint, const Service::Setup& setup, bool on_host) {
  if (!setup.staging_reason.empty()) return setup.staging_reason;
  if (!endpoint.has_rma()) return "the provider has no RMA with delivery completion";
  if (on_host) return {};
  if (!setup.gpu->can_flush_nic_writes()) {
    return "this GPU cannot show a NIC's writes to a running kernel";
  }
  if (!endpoint.has_gpu_rma()) return "the provider cannot reach GPU memory";
  if (endpoint.may_call_cuda()) {
    return "the provider may copy GPU memory by CUDA calls, which can wait for a kernel";
  }
  return {};
}

}  // namespace

Service::Service(const Rails::Plan& rails, const Setup& setup)
    : setup_(setup),
      rails_(rails, setup.pes, setup.shm_share),
      staging_reason_(why_staged(rails_.first(), setup, setup.heap.on_host)),
      heap_(setup.heap, setup.pages),
      host_rings_(setup.ring_depth, nullptr),
      messenger_(rails_, setup.gpu, setup.my_pe, setup.pes, *this),
      direct_(rails_, heap_, buffers_, setup.pes),
      responder_(heap_, inbound_, setup.gpu, setup.pes, std::size_t{2} * setup.ring_depth),
      inbound_(setup.gpu),
      outbound_(setup.gpu),
      requester_(
          {heap_, buffers_, messenger_, &direct_, outbound_, inbound_, setup.gpu, setup.nic_writes},
          setup.pes),
      link_monitor_(rails_.first(), setup.timeout, setup.ping_all) {
  if (setup.gpu != nullptr) kernel_rings_.emplace(setup.ring_depth, setup.gpu);
  for (unsigned index = 0; index < kRings; ++index) {
    readers_.emplace_back(host_rings_.queues(), index);
    if (kernel_rings_) readers_.emplace_back(kernel_rings_->queues(), index);
  }
}

const ProxyQueues& Service::kernel_queues() const {
  return kernel_rings_ ? kernel_rings_->queues() : host_queues();
}

Bytes Service::connect_info() {
  return WireWriter().put(messenger_.token()).put_bytes(rails_.addresses()).take();
}

void Service::add_peer(int pe, ByteView connect_info) {
  WireReader reader(connect_info);
  messenger_.add_peer(pe, reader.get<Token>());
  if (pe != setup_.my_pe) rails_.add_peer(pe, reader.get_bytes());
}

std::optional<GpuMemory> Service::gpu_memory(char* start, std::size_t bytes, bool on_host) const {
  if (on_host) return std::nullopt;
  return GpuMemory{setup_.gpu->ordinal(),
                   setup_.uses_dma_buf ? setup_.gpu->dma_buf(start, bytes) : FileDescriptor()};
}

std::vector<Region> Service::register_part(Segment part) {
  if (!staging_reason_.empty()) return {};
  char* const memory = heap_.at(part.offset).address;
  try {
    const std::optional<GpuMemory> gpu = gpu_memory(memory, part.bytes, setup_.heap.on_host);
    std::vector<Region> regions = rails_.register_with_all([&](Endpoint& endpoint) {
      return endpoint.expose(memory, part.bytes, gpu ? &*gpu : nullptr);
    });
    responder_.expect_nic_writes();
    has_registered_ = true;
    return regions;
  } catch (const Error& error) {
    // Peers get no key, and so stage their transfers to this part and all later ones.
    staging_reason_ = error.what();
    const std::string news = concat("the proxy stages transfers to the heap from offset ",
                                    part.offset, " on: ", staging_reason_);
    if (has_registered_) {
      log_warning(news);
    } else {
      log_info(news);
    }
    return {};
  }
}

Bytes Service::expose(Segment segment) {
  WireWriter writer;
  for (const Segment part : registrations_of(segment)) {
    std::vector<Region> regions = register_part(part);
    writer.put(static_cast<std::uint8_t>(regions.size()));
    for (const Region& region : regions) writer.put(region.remote);
    const auto paused = rails_.pause_workers();
    heap_.add(part, std::move(regions));
  }
  return writer.take();
}

/// A PE whose own heap has never been registered has made no trial, and so makes no RMA.
void Service::attach(int pe, Segment segment, ByteView keys) {
  WireReader reader(keys);
  for (const Segment part : registrations_of(segment)) {
    std::vector<RemoteKey> of_rails(reader.get<std::uint8_t>());
    for (RemoteKey& key : of_rails) key = reader.get<RemoteKey>();
    has_staged_peer_ |= of_rails.empty();
    if (has_registered_ && !of_rails.empty()) heap_.add_keys(pe, part, std::move(of_rails));
  }
}

void Service::withdraw(Segment segment) {
  const auto paused = rails_.pause_workers();
  for (const Segment part : registrations_of(segment)) heap_.remove(part);
}

void Service::register_buffer(const LocalBuffer& buffer) {
  const bool needs_rma = buffer.memory == LocalBuffer::Memory::program_gpu;
  std::string reason = staging_reason_;
  if (reason.empty()) reason = why_staged(rails_.first(), setup_, buffer.is_on_host());
  if (reason.empty() && needs_rma && has_staged_peer_) reason = "a peer's heap has no key";
  for (const LocalBuffer& part : registrations_of(buffer)) {
    std::vector<Region> regions;
    try {
      if (!reason.empty()) throw Error(Status::not_supported, reason);
      const std::optional<GpuMemory> gpu = gpu_memory(part.start, part.bytes, part.is_on_host());
      regions = rails_.register_with_all([&](Endpoint& endpoint) {
        return endpoint.register_local(part.start, part.bytes, gpu ? &*gpu : nullptr);
      });
    } catch (const Error& error) {
      if (needs_rma) throw;
      log_info(Topic::proxy, "the proxy stages transfers of the buffer at ",
               static_cast<void*>(part.start), ": ", error.what());
    }
    buffers_.add(part, std::move(regions));
  }
}

void Service::unregister_buffer(const LocalBuffer& buffer) {
  const auto paused = rails_.pause_workers();
  buffers_.remove(buffer);
}

/// None if transfers are to be staged. RMA on GPU memory has had its trial only with a heap there.
WindowMap::Regions Service::register_window(const LocalBuffer& memory) {
  if (memory.bytes == 0 || !staging_reason_.empty() ||
      (!memory.is_on_host() && setup_.heap.on_host)) {
    return {};
  }
  WindowMap::Regions regions;
  try {
    for (const LocalBuffer& part : registrations_of(memory)) {
      const std::optional<GpuMemory> gpu = gpu_memory(part.start, part.bytes, part.is_on_host());
      regions.push_back(rails_.register_with_all([&](Endpoint& endpoint) {
        return endpoint.expose(part.start, part.bytes, gpu ? &*gpu : nullptr);
      }));
    }
  } catch (const Error& error) {
    log_warning("the proxy stages transfers of the window at ", static_cast<void*>(memory.start),
                ": ", error.what());
    const auto paused = rails_.pause_workers();
    regions.clear();
  }
  return regions;
}

WindowKeys Service::expose_window(WindowPlace place, const LocalBuffer& memory) {
  WindowMap::Regions regions = register_window(memory);
  WireWriter writer;
  writer.put(memory.is_on_host());
  for (const std::vector<Region>& of_rails : regions) {
    writer.put(static_cast<std::uint8_t>(of_rails.size()));
    for (const Region& region : of_rails) writer.put(region.remote);
  }
  return {writer.take(), heap_.windows().add(place, memory, std::move(regions))};
}

void Service::attach_window(int pe, WindowPlace place, ByteView keys) {
  WireReader reader(keys);
  WindowMap::Part part = {place.part, reader.get<bool>(), {}};
  while (!reader.done() && has_registered_ && pe != setup_.my_pe) {
    for (RemoteKey& key : part.keys.emplace_back(reader.get<std::uint8_t>())) {
      key = reader.get<RemoteKey>();
    }
  }
  heap_.windows().add_part(place.window, pe, std::move(part));
}

void Service::withdraw_window(Segment window) {
  const auto paused = rails_.pause_workers();
  heap_.windows().remove(window);
}

const RmaTrial* Service::try_rma(int pe, Segment segment) {
  if (!heap_.key(0, pe, segment.offset)) return nullptr;
  return &trial_.emplace(RmaTrial::Parts{heap_, direct_, inbound_, setup_.gpu, trial_copies_}, pe,
                         rails_.shared_with(pe), segment.offset);
}

void Service::on_frame(int pe, ByteView frame, Mark& done) {
  deliver(pe, frame, done, requester_, responder_, inbound_);
}

void deliver(int pe, ByteView frame, Mark& done, Requester& requester, Responder& responder,
             Mover& inbound) {
  serving(pe, [&] {
    FrameReader reader(frame);
    if (reader.kind() == FrameHeader::Kind::requests) return responder.take(pe, reader, done);
    requester.on_replies(pe, reader);
    done = inbound.mark();
  });
}

bool take_requests(std::span<RingReader> rings, Requester& requester) {
  bool took_any = false;
  Request request;
  std::uint64_t ticket = 0;
  for (RingReader& ring : rings) {
    std::optional<Clock::time_point> linger_until;
    for (int taken = 0; taken < kRequestsPerRing;) {
      if (ring.next(request, ticket)) {
        requester.take(request, {&ring, ticket});
        took_any = true;
        ++taken;
        continue;
      }
      if (taken == 0 || request.awaited || request.kind == Request::Kind::atomic) break;
      if (!linger_until) linger_until = Clock::now() + kLinger;
      if (Clock::now() >= *linger_until) break;
    }
  }
  return took_any;
}

void Service::check_timeouts() {
  const Clock::time_point now = Clock::now();
  if (now - last_check_ < kTimeoutCheckPeriod) return;
  const Seconds elapsed = now - std::exchange(last_check_, now);
  rails_.first().watch_descriptors();
  link_monitor_.look(requester_.watch_peers(std::min(elapsed, kLongestCountedGap), setup_.timeout));
}

bool Service::step() {
  bool progressed = take_requests(readers_, requester_);
  if (trial_) progressed |= trial_->step();
  progressed |= direct_.work();
  progressed |= requester_.work();
  progressed |= messenger_.transmit();
  progressed |= messenger_.receive();
  progressed |= responder_.work();
  progressed |= responder_.reply(messenger_);
  for (RingReader& ring : readers_) progressed |= ring.retire();
  check_timeouts();
  return progressed;
}

}  // namespace warpshmem::proxy
