#include "transports/proxy/rings.h"

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kSlotBytes = sizeof(PackedRequest) + sizeof(Receipt) + kPayloadBytes;

bool read_if_published(const Ring& ring, std::uint64_t ticket, PackedRequest& packed) {
  const PackedRequest& slot = *ring.request(ticket);
  for (const int half : {0, 1}) {
    packed.halves[half] = {load_acquire(&slot.halves[half].low, 8),
                           load_acquire(&slot.halves[half].high, 8)};
  }
  return packed.is_of(ring.lap(ticket));
}

}  // namespace

RingSet::RingSet(std::uint32_t depth, GpuAccess* gpu)
    : pages_(kRings * (sizeof(RingProgress) + depth * kSlotBytes), gpu) {
  const std::size_t slots = std::size_t{kRings} * depth;
  queues_.progress = reinterpret_cast<RingProgress*>(pages_.data());
  queues_.requests = reinterpret_cast<PackedRequest*>(queues_.progress + kRings);
  queues_.receipts = reinterpret_cast<Receipt*>(queues_.requests + slots);
  queues_.payloads = reinterpret_cast<char*>(queues_.receipts + slots);
  queues_.counters = host_memory_.counters;
  queues_.depth = depth;
  for (RingCounters& counters : host_memory_.counters) counters = {kFirstTicket, kFirstTicket, 0};
  if (gpu != nullptr) {
    auto [address, release] = gpu->allocate(std::as_bytes(std::span(&host_memory_, 1)));
    queues_.counters = static_cast<PosterMemory*>(address)->counters;
    gpu_memory_ = std::move(release);
  }
  for (unsigned index = 0; index < kRings; ++index) {
    const Ring ring(queues_, index);
    *ring.completed() = kFirstTicket;
    for (std::uint64_t ticket = kFirstTicket - depth; ticket != kFirstTicket; ++ticket) {
      *ring.request(ticket) = PackedRequest::pack({}, ring.lap(ticket));
      *ring.receipt(ticket) = {ticket, ticket};
    }
  }
}

void await_published(const ProxyQueues& queues, AbortFlag* abort_flag) {
  for (unsigned index = 0; queues.depth != 0 && index < kRings; ++index) {
    const Ring ring(queues, index);
    const auto is_complete = [&](std::uint64_t ticket) {
      return tickets_between(ticket, load_acquire(ring.completed(), 8)) > 0;
    };
    const std::uint64_t first = load_acquire(ring.completed(), 8);
    std::uint64_t end = first;
    // The slot of a complete request may hold the next lap's already.
    for (PackedRequest packed{}; end - first < queues.depth; ++end) {
      if (!read_if_published(ring, end, packed) && !is_complete(end)) break;
    }
    spin_until(abort_flag, [&] { return is_complete(end - 1); });
  }
}

RingReader::RingReader(const ProxyQueues& queues, unsigned index)
    : ring_(queues, index), entries_(queues.depth) {}

bool RingReader::next(Request& request, std::uint64_t& ticket) {
  PackedRequest packed;
  if (!read_if_published(ring_, next_, packed)) return false;
  request = packed.unpack();
  ticket = next_++;
  entry(ticket) = {1, 0, request.awaited, request.fetches()};
  return true;
}

void RingReader::hold(std::uint64_t ticket, Hold kind) {
  ++(kind == Hold::local ? entry(ticket).local_holds : entry(ticket).remote_holds);
}

void RingReader::release(std::uint64_t ticket, Hold kind) {
  Entry& request = entry(ticket);
  if (kind == Hold::remote) {
    --request.remote_holds;
    return;
  }
  --request.local_holds;
  if (request.local_holds == 0 && request.awaited) {
    store_after_fence(&ring_.receipt(ticket)->answered, ticket, 8);
  }
}

bool RingReader::retire() {
  const std::uint64_t before = completed_;
  for (; completed_ != next_; ++completed_) {
    const Entry& oldest = entry(completed_);
    if (oldest.local_holds != 0 || oldest.remote_holds != 0) break;
    if (oldest.fetches && load_acquire(&ring_.receipt(completed_)->taken, 8) != completed_) break;
  }
  if (completed_ == before) return false;
  store_after_fence(ring_.completed(), completed_, 8);
  return true;
}

}  // namespace warpshmem::proxy
