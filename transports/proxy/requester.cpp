#include "transports/proxy/requester.h"

#include <algorithm>
#include <cstring>

namespace warpshmem::proxy {
namespace {

using RecordKind = RecordHeader::Kind;

/// Below this, a copy costs less than the round trip that a direct write adds before a signal.
constexpr std::size_t kLeastDirectBytes = std::size_t{32} << 10;

/// With this many frames on their way, small requests gather until one is acknowledged.
constexpr int kFramesBeforeGathering = 3;
constexpr std::size_t kGatheredRequests = 4096;

/// A provider may need the target's thread for RMA, which cannot tell that it is needed.
constexpr Seconds kNudgePeriod{0.002};

bool is_by_reference(const Request& request) {
  return request.kind == Request::Kind::put || request.kind == Request::Kind::get;
}

std::uint64_t extent_of(const Request& request) {
  return is_by_reference(request) ? request.words.high : request.bytes;
}

}  // namespace

void Requester::take(const Request& request, Claim claim) {
  if (request.kind == Request::Kind::fence) ++fences_;
  if (extent_of(request) == 0) return claim.release(Hold::local);
  if (!parts_.heap.contains(request.offset, extent_of(request))) {
    throw Error(Status::invalid_value, "the ", extent_of(request), " bytes at 0x", std::hex,
                address_bits(parts_.heap.at(0).address) + request.offset, std::dec,
                " that a call names on PE ", request.pe, " are outside the symmetric heap");
  }
  if (request.kind == Request::Kind::atomic && request.offset % request.bytes != 0) {
    throw Error(Status::invalid_value, "an atomic on PE ", request.pe, " is not aligned to ",
                request.bytes, " bytes");
  }
  peers_.busy(request.pe).backlog.push_back({request, claim, fences_});
}

Location Requester::local_side(const Request& request) const {
  auto* const address = reinterpret_cast<char*>(request.words.low);
  const std::uint64_t offset = parts_.heap.offset_of(address);
  return parts_.heap.contains(offset, request.words.high)
             ? parts_.heap.at(offset)
             : Location{address, request.local_on_host};
}

std::optional<DirectPath::Piece> Requester::direct_piece(const Request& request) const {
  if (!is_by_reference(request) || request.words.high < kLeastDirectBytes) return std::nullopt;
  return parts_.direct.plan(request.pe, request.offset, local_side(request), request.words.high);
}

/// Applies the fence before the first task, if there is one. An atomic is a fence to itself alone.
bool Requester::clear_to_start(Peer& peer, FrameWriter* frame) {
  const Task& task = peer.backlog.front();
  const bool follows_fence = task.fences != peer.fences;
  if (!follows_fence && task.request.kind != Request::Kind::atomic) return true;
  if (peer.direct_writes != 0 || !peer.unflushed.empty()) return false;
  if (follows_fence) {
    if (frame != nullptr) append_writes(peer, *frame);
    peer.fences = task.fences;
    peer.next_is_fenced = true;
    peer.before_fence = peer.unacknowledged.size();
  }
  return true;
}

bool Requester::is_worth_a_frame(int pe, const Peer& peer) const {
  return parts_.messenger.unacknowledged(pe) < kFramesBeforeGathering ||
         peer.backlog.size() >= kGatheredRequests ||
         extent_of(peer.backlog.front().request) >= kLeastDirectBytes;
}

/// One step, so that other peers and incoming frames get their turn.
bool Requester::advance_backlog(int pe, Peer& peer) {
  if (peer.backlog.empty() || !clear_to_start(peer, nullptr)) return false;
  if (const auto piece = direct_piece(peer.backlog.front().request)) {
    return peer.before_fence == 0 && start_direct(peer, *piece);
  }
  return is_worth_a_frame(pe, peer) && send_frame(pe, peer);
}

void Requester::consume(Peer& peer, std::size_t bytes) {
  Task& task = peer.backlog.front();
  if (bytes == extent_of(task.request)) {
    task.claim.release(Hold::local);
    peer.backlog.pop_front();
    return;
  }
  task.request.offset += bytes;
  task.request.words = {task.request.words.low + bytes, task.request.words.high - bytes};
}

bool Requester::start_direct(Peer& peer, const DirectPath::Piece& piece) {
  const Task& task = peer.backlog.front();
  const bool writes = task.request.kind == Request::Kind::put;
  const bool lands_on_gpu = !writes && !local_side(task.request).on_host;
  unsigned& in_flight = writes ? peer.direct_writes : peer.direct_reads;
  const auto done = [this, &peer, &in_flight, writes, lands_on_gpu, claim = task.claim] {
    if (lands_on_gpu) parts_.gpu->flush_nic_writes();
    if (writes && parts_.nic_writes) peer.unflushed.push_back(claim.held(Hold::remote));
    --in_flight;
    peer.silence = {};
    claim.release(Hold::local);
  };
  if (!parts_.direct.start(piece, writes, done)) return false;
  static_cast<void>(task.claim.held(Hold::local));
  ++in_flight;
  traffic_.direct += piece.local.size();
  consume(peer, piece.local.size());
  return true;
}

bool Requester::send_flush(int pe, Peer& peer) {
  if (peer.unflushed.empty()) return false;
  std::optional<FrameWriter> frame = parts_.messenger.draft(pe);
  if (!frame) return false;
  frame->append({0, 0, RecordKind::flush});
  for (const Claim& claim : std::exchange(peer.unflushed, {})) {
    peer.unacknowledged.push_back({parts_.messenger.next_sequence(pe), claim});
  }
  parts_.messenger.send(pe, *frame, FrameHeader::Kind::requests, true, Mark());
  return true;
}

bool Requester::send_frame(int pe, Peer& peer) {
  std::optional<FrameWriter> frame = parts_.messenger.draft(pe);
  if (!frame) return false;
  Request last;
  do {
    last = peer.backlog.front().request;
  } while (add_to_frame(peer, *frame) && !peer.backlog.empty() &&
           !direct_piece(peer.backlog.front().request) && clear_to_start(peer, &*frame));
  append_writes(peer, *frame);
  // A reply carries its own acknowledgement, and a signal is seldom followed by a quiet.
  const bool urgent = last.kind == Request::Kind::write || last.kind == Request::Kind::put;
  parts_.messenger.send(pe, *frame, FrameHeader::Kind::requests, urgent, parts_.outbound.mark());
  complete_after(parts_.outbound, reading_sources_);
  return true;
}

void Requester::append_writes(Peer& peer, FrameWriter& frame) {
  if (!writes_.empty()) writes_.move_to(frame, std::exchange(peer.next_is_fenced, false));
}

/// Adds the first task, or as much of a put as fits. False if the frame is too full.
bool Requester::add_to_frame(Peer& peer, FrameWriter& frame) {
  if (frame.room() < writes_.bound() + record_bytes(kPayloadBytes + 8)) return false;
  const auto& [request, claim, fences] = peer.backlog.front();
  const auto append = [&, &request = request](RecordKind kind, std::size_t payload) {
    return frame.append({request.offset, static_cast<std::uint32_t>(payload), kind,
                         std::exchange(peer.next_is_fenced, false), request.op,
                         static_cast<std::uint8_t>(request.bytes)});
  };
  std::uint64_t bytes = extent_of(request);
  if (request.kind != Request::Kind::write) append_writes(peer, frame);

  if (request.kind == Request::Kind::write) {
    const bool in_header = bytes <= sizeof request.words;
    writes_.add(request.offset,
                in_header ? static_cast<const void*>(&request.words) : claim.payload(), bytes);
  } else if (request.kind == Request::Kind::put) {
    bytes = std::min<std::uint64_t>(bytes, frame.payload_room());
    parts_.outbound.read(append(RecordKind::write, bytes), local_side(request), bytes);
    unmarked_.push_back(claim.held(Hold::local));
  } else if (request.kind == Request::Kind::atomic) {
    const RecordKind kind = request.awaited ? RecordKind::fetch : RecordKind::atomic;
    std::memcpy(append(kind, sizeof request.words), &request.words, sizeof request.words);
  } else {
    std::memcpy(append(RecordKind::read, sizeof bytes), &bytes, sizeof bytes);
  }

  if (request.kind == Request::Kind::get || request.fetches()) {
    const Location to =
        request.kind == Request::Kind::get ? local_side(request) : Location{claim.payload()};
    peer.awaited.push_back({to, bytes, claim.held(Hold::local)});
  } else {
    peer.unacknowledged.push_back(
        {parts_.messenger.next_sequence(request.pe), claim.held(Hold::remote)});
  }
  if (request.kind != Request::Kind::atomic) traffic_.staged += bytes;
  consume(peer, bytes);
  return true;
}

void Requester::complete_after(Mover& mover, std::deque<Copying>& list) {
  const Mark mark = mover.mark();
  for (const Claim& claim : unmarked_) list.push_back({mark, claim});
  unmarked_.clear();
}

bool Requester::work() {
  bool progressed = false;
  for (std::deque<Copying>* list : {&reading_sources_, &writing_results_}) {
    for (; !list->empty() && list->front().mark.reached(); list->pop_front()) {
      list->front().claim.release(Hold::local);
      progressed = true;
    }
  }
  peers_.visit_busy([&](int pe, Peer& peer) {
    progressed |= send_flush(pe, peer);
    progressed |= advance_backlog(pe, peer);
    const bool is_busy = !peer.backlog.empty() || !peer.unacknowledged.empty() ||
                         !peer.unflushed.empty() || !peer.awaited.empty() ||
                         peer.direct_writes + peer.direct_reads != 0;
    if (!is_busy) peer.silence = {};
    return is_busy;
  });
  return progressed;
}

void Requester::on_replies(int pe, FrameReader& frame) {
  Peer& peer = peers_[pe];
  peer.silence = {};
  while (const std::optional<Record> record = frame.next()) {
    for (ByteView rest(record->payload, record->bytes); !rest.empty();) {
      if (peer.awaited.empty())
        throw Error(Status::internal, "it replies with more than was asked for");
      Awaited& awaited = peer.awaited.front();
      const std::size_t bytes = std::min<std::uint64_t>(rest.size(), awaited.bytes);
      parts_.inbound.write(awaited.to, rest.data(), bytes);
      rest = rest.subspan(bytes);
      awaited.to = awaited.to + bytes;
      awaited.bytes -= bytes;
      if (awaited.bytes != 0) continue;
      if (awaited.to.on_host) {
        awaited.claim.release(Hold::local);
      } else {
        unmarked_.push_back(awaited.claim);
      }
      peer.awaited.pop_front();
    }
  }
  complete_after(parts_.inbound, writing_results_);
}

void Requester::on_landed(int pe, std::uint32_t sequence) {
  Peer& peer = peers_[pe];
  peer.silence = {};
  std::deque<Sent>& sent = peer.unacknowledged;
  for (; !sent.empty() && frames_between(sent.front().sequence, sequence) > 0; sent.pop_front()) {
    sent.front().claim.release(Hold::remote);
    if (peer.before_fence != 0) --peer.before_fence;
  }
}

std::vector<int> Requester::watch_peers(Seconds elapsed, Seconds limit) {
  std::vector<int> overdue;
  peers_.visit_busy([&](int pe, Peer& peer) {
    peer.silence += elapsed;
    if (peer.silence > limit) overdue.push_back(pe);
    peer.since_nudge += elapsed;
    if (peer.direct_writes + peer.direct_reads != 0 && peer.since_nudge > kNudgePeriod) {
      peer.since_nudge = {};
      parts_.messenger.nudge(pe);
    }
    return true;
  });
  return overdue;
}

}  // namespace warpshmem::proxy
