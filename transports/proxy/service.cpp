#include "transports/proxy/service.h"

#include <algorithm>

#include "runtime/base/log.h"

namespace warpshmem::proxy {
namespace {

/// Bounds a step, so that a busy ring does not starve the network.
constexpr int kRequestsPerRing = 4096;

/// A signal follows its put within this time, and should leave in the same frame.
constexpr std::chrono::microseconds kLinger(2);

constexpr std::chrono::milliseconds kTimeoutCheckPeriod(1);
/// A longer gap means that we were stopped ourselves, perhaps with the whole job.
constexpr Seconds kLongestCountedGap{0.25};

std::string why_staged(const Endpoint& endpoint, const Service::Setup& setup) {
  if (!setup.staging_reason.empty()) return setup.staging_reason;
  if (!endpoint.has_rma()) return "the provider has no RMA with delivery completion";
  if (setup.heap.on_host) return {};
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

Service::Service(DeviceInfo device, const Setup& setup)
    : setup_(setup),
      endpoint_(std::move(device), setup.pes, setup.shm_share),
      staging_reason_(why_staged(endpoint_, setup)),
      heap_(setup.heap, setup.pages),
      host_rings_(setup.ring_depth, nullptr),
      messenger_(endpoint_, setup.gpu, setup.my_pe, setup.pes, *this),
      direct_(endpoint_, heap_),
      responder_(heap_, inbound_, setup.gpu, setup.pes, std::size_t{2} * setup.ring_depth),
      inbound_(setup.gpu),
      outbound_(setup.gpu),
      requester_({heap_, messenger_, direct_, outbound_, inbound_, setup.gpu, setup.nic_writes},
                 setup.pes),
      link_monitor_(endpoint_, setup.timeout, setup.ping_all) {
  if (setup.gpu != nullptr) kernel_rings_.emplace(setup.ring_depth, setup.gpu);
  for (unsigned index = 0; index < kRings; ++index) {
    readers_.emplace_back(host_rings_.queues(), index);
    if (kernel_rings_) readers_.emplace_back(kernel_rings_->queues(), index);
  }
}

const ProxyQueues& Service::kernel_queues() const {
  return kernel_rings_ ? kernel_rings_->queues() : host_queues();
}

Bytes Service::connect_info() const {
  return WireWriter().put(messenger_.token()).put_bytes(endpoint_.address()).take();
}

void Service::add_peer(int pe, ByteView connect_info) {
  WireReader reader(connect_info);
  messenger_.add_peer(pe, reader.get<Token>());
  if (pe != setup_.my_pe) endpoint_.add_peer(pe, reader.get_bytes());
}

std::optional<RemoteKey> Service::expose(Segment segment) {
  Region region;
  if (staging_reason_.empty()) {
    char* const memory = heap_.at(segment.offset).address;
    try {
      std::optional<GpuMemory> gpu;
      if (!setup_.heap.on_host) {
        gpu = {setup_.gpu->ordinal(), setup_.gpu->dma_buf(memory, segment.bytes)};
      }
      region = endpoint_.expose(memory, segment.bytes, gpu ? &*gpu : nullptr);
      responder_.expect_nic_writes();
    } catch (const Error& error) {
      // Peers get no key, and so stage their transfers to this segment and all later ones.
      staging_reason_ = error.what();
      log_info("the proxy stages transfers to the heap from offset ", segment.offset,
               " on: ", staging_reason_);
    }
  }
  const auto key = region.handle ? std::optional(region.remote) : std::nullopt;
  heap_.add(segment, std::move(region));
  return key;
}

void Service::attach(int pe, Segment segment, RemoteKey key) {
  if (endpoint_.has_rma()) heap_.add_key(pe, segment, key);
}

void Service::on_frame(int pe, ByteView frame, Mark& done) {
  serving(pe, [&] {
    FrameReader reader(frame);
    if (reader.kind() == FrameHeader::Kind::requests) return responder_.take(pe, reader, done);
    requester_.on_replies(pe, reader);
    done = inbound_.mark();
  });
}

bool Service::take_requests() {
  bool took_any = false;
  Request request;
  std::uint64_t ticket = 0;
  for (RingReader& ring : readers_) {
    std::optional<Clock::time_point> linger_until;
    for (int taken = 0; taken < kRequestsPerRing;) {
      if (ring.next(request, ticket)) {
        requester_.take(request, {&ring, ticket});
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
  endpoint_.watch_descriptors();
  link_monitor_.look(requester_.watch_peers(std::min(elapsed, kLongestCountedGap), setup_.timeout));
}

bool Service::step() {
  bool progressed = take_requests();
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
