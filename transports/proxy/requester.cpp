#include "transports/proxy/requester.h"

#include <algorithm>
#include <bitset>
#include <cstring>

namespace warpshmem::proxy {
namespace {

using RecordKind = RecordHeader::Kind;

/// A provider that runs on the CPU pays a system call or two for each transfer, so shorter ones do
/// better together in a frame. For a NIC that holds only of very short ones.
constexpr std::size_t kLeastDirectBytes = std::size_t{32} << 10;
constexpr std::size_t kLeastDirectBytesOfNic = std::size_t{1} << 10;

/// Pages come in lists, so frames stay full (window-pages of warpshmem-perf, over tcp).
constexpr std::size_t kLeastDirectBytesOfWindow = std::size_t{256} << 10;

constexpr int kTransfersPerTurn = 16;

/// With this many frames on their way, small requests gather until one is acknowledged, or until
/// they are many or make a long frame.
constexpr int kFramesBeforeGathering = 3;
constexpr std::size_t kGatheredRequests = 4096;
constexpr std::size_t kGatheredBytes = std::size_t{256} << 10;

/// A region's requests wait for a later one, or for a fence. A quiet or a full ring sends neither,
/// so they leave anyway once this many steps have brought nothing.
constexpr unsigned kMostHeldSteps = 64;
constexpr std::size_t kMostHeldRequests = 256;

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
  if (WindowMap::has_offset(request.offset)) {
    if (!parts_.heap.windows().peer_has(request.pe, request.offset, extent_of(request))) {
      throw Error(Status::invalid_value, "the ", extent_of(request),
                  " bytes that a call names on PE ", request.pe,
                  " are outside its window, or that has been deregistered");
    }
  } else if (!parts_.heap.contains(request.offset, extent_of(request))) {
    throw Error(Status::invalid_value, "the ", extent_of(request), " bytes at 0x", std::hex,
                address_bits(parts_.heap.at(0).address) + request.offset, std::dec,
                " that a call names on PE ", request.pe, " are outside the symmetric heap");
  }
  if (request.kind == Request::Kind::atomic && request.offset % request.bytes != 0) {
    throw Error(Status::invalid_value, "an atomic on PE ", request.pe, " is not aligned to ",
                request.bytes, " bytes");
  }
  Peer& peer = peers_.busy(request.pe);
  // One request that is not to be held takes all those of its backlog along.
  const bool is_held =
      request.is_batched && (peer.backlog.empty() || peer.held_steps < kMostHeldSteps);
  peer.held_steps = is_held ? 0 : kMostHeldSteps;
  peer.bytes_to_send += extent_of(request);
  peer.backlog.push_back({request, claim, fences_, tasks_++});
}

Location Requester::local_side(const Request& request) const {
  auto* const address = reinterpret_cast<char*>(request.words.low);
  const std::uint64_t offset = parts_.heap.offset_of(address);
  if (parts_.heap.contains(offset, request.words.high)) return parts_.heap.at(offset);
  if (const auto in_window = parts_.heap.windows().location_of(address)) return *in_window;
  const auto memory = parts_.buffers.memory_at(address);
  return {address, memory ? memory == LocalBuffer::Memory::host : request.local_on_host};
}

std::optional<DirectPath::Piece> Requester::direct_piece(const Request& request) const {
  const std::size_t least = parts_.nic_writes                       ? kLeastDirectBytesOfNic
                            : WindowMap::has_offset(request.offset) ? kLeastDirectBytesOfWindow
                                                                    : kLeastDirectBytes;
  if (!is_by_reference(request) || parts_.direct == nullptr) return std::nullopt;
  // Only a NIC may touch the program's GPU memory, however little of it.
  const auto* const address = reinterpret_cast<const char*>(request.words.low);
  if (request.words.high < least &&
      parts_.buffers.memory_at(address) != LocalBuffer::Memory::program_gpu &&
      !parts_.heap.windows().is_on_gpu(request.pe, request.offset, address)) {
    return std::nullopt;
  }
  return parts_.direct->plan(request.pe, request.offset, local_side(request), request.words.high);
}

/// Applies the fence before the first task, if there is one. False if that has to wait.
bool Requester::pass_fence(Peer& peer, FrameWriter* frame) {
  const std::uint64_t fences = peer.backlog.front().fences;
  if (fences == peer.fences) return true;
  if (!peer.direct_writes.empty() || !peer.unflushed.empty() || !peer.waiting_atomics.empty()) {
    return false;
  }
  if (frame != nullptr) append_writes(peer, *frame);
  peer.fences = fences;
  peer.next_is_fenced = true;
  peer.before_fence = peer.unacknowledged.size();
  return true;
}

/// Takes the tasks that have left, and the atomics that may have to wait, off the backlog's front.
/// Tells whether a task that may start is then first.
bool Requester::clear_to_start(Peer& peer, FrameWriter* frame) {
  for (; !peer.backlog.empty(); peer.backlog.pop_front()) {
    const Task& task = peer.backlog.front();
    if (task.has_left) continue;
    if (!pass_fence(peer, frame)) return false;
    if (task.request.kind != Request::Kind::atomic ||
        (peer.direct_writes.empty() && peer.waiting_atomics.empty())) {
      return true;
    }
    peer.waiting_atomics.push_back(task);
    peer.may_have_ready_atomics = true;
  }
  return false;
}

bool Requester::is_worth_a_frame(int pe, const Peer& peer) const {
  return parts_.messenger.unacknowledged(pe) < kFramesBeforeGathering ||
         peer.backlog.size() >= kGatheredRequests || peer.bytes_to_send >= kGatheredBytes ||
         extent_of(peer.backlog.front().request) >= kLeastDirectBytes;
}

bool Requester::holds_batch(Peer& peer) const {
  if (peer.held_steps >= kMostHeldSteps) return false;
  const bool is_over = peer.backlog.front().fences != fences_ ||
                       peer.backlog.size() >= kMostHeldRequests ||
                       extent_of(peer.backlog.back().request) >= kLeastDirectBytes;
  peer.held_steps = is_over ? kMostHeldSteps : peer.held_steps + 1;
  return !is_over;
}

/// A few transfers or one frame, so that other peers and incoming frames get their turn.
bool Requester::advance_backlog(int pe, Peer& peer) {
  if (!peer.backlog.empty() && holds_batch(peer)) return true;
  int started = 0;
  for (; clear_to_start(peer, nullptr) && started < kTransfersPerTurn; ++started) {
    const auto piece = direct_piece(peer.backlog.front().request);
    if (!piece) return (is_worth_a_frame(pe, peer) && send_frame(pe, peer)) || started != 0;
    if (!start_direct(peer, *piece)) break;
  }
  return started != 0;
}

/// The flush of the writes that they have waited for leaves in the same frame.
bool Requester::send_ready_atomics(int pe, Peer& peer) {
  if (!peer.may_have_ready_atomics) return false;
  std::optional<FrameWriter> frame = parts_.messenger.draft(pe, 0);
  if (!frame) return false;
  peer.may_have_ready_atomics = false;
  std::bitset<kChannelNumbers> held_back;
  std::optional<bool> flushes;  // once an atomic is ready
  for (auto task = peer.waiting_atomics.begin(); task != peer.waiting_atomics.end();) {
    const std::uint8_t channel = task->request.channel;
    const auto comes_first = [&](const DirectWrite& write) {
      return write.task < task->number &&
             (channel == 0 || write.channel == 0 || write.channel == channel);
    };
    if ((channel == 0 ? held_back.any() : held_back.test(channel)) ||
        std::ranges::any_of(peer.direct_writes, comes_first)) {
      if (channel == 0) break;
      held_back.set(channel);
      ++task;
      continue;
    }
    if (!flushes) flushes = append_flush(pe, peer, *frame);
    if (!add_to_frame(peer, *task, *frame)) {
      peer.may_have_ready_atomics = true;
      break;
    }
    task = peer.waiting_atomics.erase(task);
  }
  if (flushes) parts_.messenger.send(pe, *frame, FrameHeader::Kind::requests, *flushes, Mark());
  return flushes.has_value();
}

void Requester::consume(Peer& peer, Task& task, std::size_t bytes) {
  peer.bytes_to_send -= bytes;
  if (bytes == extent_of(task.request)) {
    task.claim.release(Hold::local);
    task.has_left = true;
  } else {
    task.request.offset += bytes;
    task.request.words = {task.request.words.low + bytes, task.request.words.high - bytes};
  }
}

bool Requester::start_direct(Peer& peer, const DirectPath::Piece& piece) {
  if (peer.before_fence != 0) return false;
  Task& task = peer.backlog.front();
  const bool writes = task.request.kind == Request::Kind::put;
  const bool lands_on_gpu = !writes && !local_side(task.request).on_host;
  const auto done = [this, &peer, writes, lands_on_gpu, claim = task.claim, number = task.number] {
    if (lands_on_gpu) parts_.gpu->flush_nic_writes();
    if (writes && parts_.nic_writes) peer.unflushed.push_back(claim.held(Hold::remote));
    if (writes) {
      peer.direct_writes.erase(std::ranges::find(peer.direct_writes, number, &DirectWrite::task));
      peer.may_have_ready_atomics = !peer.waiting_atomics.empty();
    } else {
      --peer.direct_reads;
    }
    peer.silence = {};
    claim.release(Hold::local);
  };
  if (!parts_.direct->start(piece, writes, done)) return false;
  static_cast<void>(task.claim.held(Hold::local));
  if (writes) {
    peer.direct_writes.push_back({task.number, task.request.channel});
  } else {
    ++peer.direct_reads;
  }
  parts_.messenger.announce_use(piece.rail, piece.pe);
  traffic_.direct += piece.local.size();
  consume(peer, task, piece.local.size());
  return true;
}

/// Tells whether one was due.
bool Requester::append_flush(int pe, Peer& peer, FrameWriter& frame) {
  if (peer.unflushed.empty()) return false;
  frame.append({0, 0, RecordKind::flush});
  for (const Claim& claim : peer.unflushed) {
    peer.unacknowledged.push_back({parts_.messenger.next_sequence(pe), claim});
  }
  peer.unflushed.clear();
  return true;
}

/// One at a time, or those of a stream of writes would crowd the signals out.
bool Requester::send_flush(int pe, Peer& peer) {
  if (peer.unflushed.empty() || peer.lone_flush) return false;
  std::optional<FrameWriter> frame = parts_.messenger.draft(pe, 0);
  if (!frame) return false;
  append_flush(pe, peer, *frame);
  peer.lone_flush = parts_.messenger.next_sequence(pe);
  parts_.messenger.send(pe, *frame, FrameHeader::Kind::requests, true, Mark());
  return true;
}

bool Requester::send_frame(int pe, Peer& peer) {
  std::optional<FrameWriter> frame = parts_.messenger.draft(pe, peer.bytes_to_send);
  if (!frame) return false;
  const bool flushes = append_flush(pe, peer, *frame);
  Request last;
  do {
    last = peer.backlog.front().request;
  } while (add_to_frame(peer, peer.backlog.front(), *frame) && clear_to_start(peer, &*frame) &&
           !direct_piece(peer.backlog.front().request));
  append_writes(peer, *frame);
  // A reply carries its own acknowledgement, and a signal is seldom followed by a quiet.
  const bool urgent =
      flushes || last.kind == Request::Kind::write || last.kind == Request::Kind::put;
  parts_.messenger.send(pe, *frame, FrameHeader::Kind::requests, urgent, parts_.outbound.mark());
  complete_after(parts_.outbound, reading_sources_);
  return true;
}

void Requester::append_writes(Peer& peer, FrameWriter& frame) {
  if (!writes_.empty()) writes_.move_to(frame, std::exchange(peer.next_is_fenced, false));
}

/// Adds the task, or as much of a put as fits. False if the frame is too full.
bool Requester::add_to_frame(Peer& peer, Task& task, FrameWriter& frame) {
  if (frame.room() < writes_.bound() + record_bytes(kPayloadBytes + 8)) return false;
  const Request& request = task.request;
  const Claim& claim = task.claim;
  const auto append = [&](RecordKind kind, std::size_t payload) {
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
  if (request.kind == Request::Kind::atomic) {
    ++traffic_.atomics;
  } else {
    traffic_.staged += bytes;
  }
  consume(peer, task, bytes);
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
    progressed |= send_ready_atomics(pe, peer);
    progressed |= advance_backlog(pe, peer);
    progressed |= send_flush(pe, peer);
    const bool is_busy = !peer.backlog.empty() || !peer.waiting_atomics.empty() ||
                         !peer.unacknowledged.empty() || !peer.unflushed.empty() ||
                         !peer.awaited.empty() || peer.has_transfers();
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
  if (peer.lone_flush && frames_between(*peer.lone_flush, sequence) > 0) peer.lone_flush.reset();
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
    if (peer.has_transfers() && peer.since_nudge > kNudgePeriod) {
      peer.since_nudge = {};
      parts_.messenger.nudge(pe);
    }
    return true;
  });
  return overdue;
}

}  // namespace warpshmem::proxy
