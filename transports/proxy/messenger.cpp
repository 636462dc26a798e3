#include "transports/proxy/messenger.h"

#include <algorithm>
#include <cstring>

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kSmallestFrameBytes = 1024;
constexpr std::size_t kFrameBuffers = 24;  // for each direction
constexpr std::size_t kReportBuffers = 64;

/// Frames to one peer that may be unacknowledged. Each worker needs several to stay busy.
constexpr int kInFlight = 8;
constexpr int kInFlightWithWorkers = 16;

/// Of a transfer that is cut up for the workers. Each frame costs both ends calls into the driver.
constexpr std::size_t kLeastShare = std::size_t{128} << 10;

/// Less than the time for which a thread polls after a nudge.
constexpr std::chrono::milliseconds kLongestWakefulness(2);

/// How long an acknowledgement that nobody seems to wait for may look for a frame to ride on.
constexpr std::chrono::microseconds kReportDelay(40);

std::size_t frame_bytes_for(const Endpoint& endpoint) {
  if (endpoint.largest_message() < kSmallestFrameBytes) {
    throw Error(Status::not_supported, "its messages hold only ", endpoint.largest_message(),
                " bytes");
  }
  return std::min(kFrameBytes, endpoint.largest_message() / 64 * 64);
}

/// For receiving, of each worker.
std::size_t worker_buffers(const Rails& rails) { return rails.for_frames() > 3 ? 8 : 16; }

template <class T>
T* take_last(std::vector<T*>& list) {
  T* const last = list.back();
  list.pop_back();
  return last;
}

}  // namespace

Messenger::Messenger(Rails& rails, GpuAccess* gpu, int my_pe, int pes, Listener& listener)
    : rails_(rails),
      listener_(listener),
      my_pe_(my_pe),
      tokens_(static_cast<std::size_t>(pes)),
      frame_bytes_(frame_bytes_for(rails.first())),
      pages_((2 * kFrameBuffers + (rails.for_frames() - 1) * worker_buffers(rails)) * frame_bytes_ +
                 kReportBuffers * sizeof(FrameHeader),
             gpu),
      regions_(rails.register_with_all([&](Endpoint& endpoint) {
        return endpoint.register_buffers(pages_.data(), pages_.size());
      })),
      inboxes_(rails.for_frames()),
      peers_(pes) {
  std::byte* next = pages_.data();
  make_buffers(next, kFrameBuffers, frame_bytes_, free_for_frames_);
  for (Inbox& inbox : inboxes_) {
    const std::size_t count = &inbox == &inboxes_.front() ? kFrameBuffers : worker_buffers(rails);
    make_buffers(next, count, frame_bytes_, inbox.to_post, &inbox);
    inbox.may_hold = count / 2;
  }
  make_buffers(next, kReportBuffers, sizeof(FrameHeader), free_for_reports_);
}

void Messenger::make_buffers(std::byte*& next, std::size_t count, std::size_t bytes,
                             std::vector<Buffer*>& home, Inbox* inbox) {
  for (std::size_t i = 0; i < count; ++i, next += bytes) {
    Buffer& buffer = buffers_.emplace_back();
    buffer.memory = {next, bytes};
    buffer.home = &home;
    buffer.inbox = inbox;
    buffer.done = [this, &buffer](std::size_t length, int error) {
      on_completion(buffer, length, error);
    };
    home.push_back(&buffer);
  }
}

int Messenger::unacknowledged(int pe) {
  return frames_between(peers_[pe].acknowledged, peers_[pe].next_sequence);
}

std::optional<FrameWriter> Messenger::draft(int pe, std::size_t queued) {
  const std::size_t workers = rails_.workers_shared_with(pe);
  const int window = workers > 1 ? kInFlightWithWorkers : kInFlight;
  if (free_for_frames_.empty() || unacknowledged(pe) >= window) return std::nullopt;
  const std::span<std::byte> memory = free_for_frames_.back()->memory;
  if (workers < 2 || queued < 2 * kLeastShare) return FrameWriter(memory);
  return FrameWriter(
      memory.first(std::min(memory.size(), std::max(queued / workers, kLeastShare) / 64 * 64)));
}

void Messenger::send(int pe, const FrameWriter& frame, FrameHeader::Kind kind, bool urgent,
                     Mark filled) {
  Peer& peer = peers_.busy(pe);
  Buffer& buffer = *take_last(free_for_frames_);
  buffer.used = frame.size();
  buffer.pe = pe;
  buffer.header = {.token = {}, .sequence = peer.next_sequence++, .kind = kind, .urgent = urgent};
  buffer.mark = filled;
  peer.unsent.push_back(&buffer);
}

void Messenger::nudge(int pe) {
  Peer& peer = peers_.busy(pe);
  peer.report_due = Clock::time_point::min();
  peer.last_nudge = Clock::now();
  peer.is_nudge_due = true;
}

void Messenger::announce_use(std::size_t rail, int pe) {
  if (rails_.has_worker(rail) && Clock::now() - peers_[pe].last_nudge > kLongestWakefulness) {
    nudge(pe);
  }
}

void Messenger::on_completion(Buffer& buffer, std::size_t bytes, int error) {
  if (buffer.inbox != nullptr && error == 0) {
    buffer.used = std::min(bytes, buffer.memory.size());
    arrived_.push_back(&buffer);
    return;
  }
  buffer.home->push_back(&buffer);
  // A failed receive may be foreign, and a peer that has finished needs no acknowledgement. If
  // either mattered, the peer's deadline will tell.
  if (error != 0 && buffer.home == &free_for_frames_) {
    throw rails_.link_failure(0, buffer.pe, error);
  }
}

void Messenger::post_receives(std::size_t rail) {
  for (std::vector<Buffer*>& free = inboxes_[rail].to_post; !free.empty(); free.pop_back()) {
    const auto start = [memory = free.back()->memory, descriptor = regions_[rail].descriptor](
                           Endpoint& endpoint, Operation& operation) {
      return endpoint.receive(memory, descriptor, operation);
    };
    if (!rails_.post(rail, *free.back(), start)) return;
  }
}

bool Messenger::receive() {
  for (std::size_t rail = 0; rail < inboxes_.size(); ++rail) post_receives(rail);
  bool progressed = rails_.poll() || !arrived_.empty();
  for (Buffer* buffer : arrived_) accept(*buffer);
  arrived_.clear();
  for (; !landing_.empty() && landing_.front()->mark.reached(); landing_.pop_front()) {
    finish(*landing_.front());
    progressed = true;
  }
  return progressed;
}

void Messenger::accept(Buffer& buffer) {
  const ByteView frame = buffer.memory.first(buffer.used);
  const auto header = authenticate(frame, token_, static_cast<int>(tokens_.size()));
  if (!header) return buffer.home->push_back(&buffer);
  const auto pe = static_cast<int>(header->sender);
  note_landed(pe, header->landed);
  if (header->wakes_workers != 0) rails_.wake_workers();
  if (header->kind == FrameHeader::Kind::acknowledgement) return buffer.home->push_back(&buffer);

  Peer& peer = peers_.busy(pe);
  const std::int32_t ahead = frames_between(peer.expected, header->sequence);
  if (ahead < 0 || ahead >= kInFlightWithWorkers || peer.early.contains(header->sequence)) {
    throw Error(Status::internal, "PE ", pe, " sent frame ", header->sequence, " where frame ",
                peer.expected, " was due");
  }
  if (ahead == 0) {
    hand_over(buffer);
    hand_over_early(peer);
  } else if (buffer.inbox->may_hold != 0) {
    --buffer.inbox->may_hold;
    peer.early.emplace(header->sequence, Early{&buffer, {}});
  } else {
    peer.early.emplace(header->sequence, Early{nullptr, {frame.begin(), frame.end()}});
    buffer.home->push_back(&buffer);
  }
}

void Messenger::hand_over(Buffer& buffer) {
  const ByteView frame = buffer.memory.first(buffer.used);
  buffer.header = from_wire<FrameHeader>(frame);
  buffer.pe = static_cast<int>(buffer.header.sender);
  ++peers_[buffer.pe].expected;
  buffer.mark = Mark::never();
  listener_.on_frame(buffer.pe, frame, buffer.mark);
  landing_.push_back(&buffer);
}

void Messenger::hand_over_early(Peer& peer) {
  for (auto next = peer.early.find(peer.expected); next != peer.early.end();
       next = peer.early.find(peer.expected)) {
    auto& [buffer, copy] = next->second;
    if (buffer != nullptr) {
      ++buffer->inbox->may_hold;
    } else if (free_for_frames_.empty()) {
      return;
    } else {
      // Only pinned memory can feed the GPU.
      buffer = take_last(free_for_frames_);
      buffer->used = copy.size();
      std::ranges::copy(copy, buffer->memory.begin());
    }
    hand_over(*buffer);
    peer.early.erase(next);
  }
}

void Messenger::note_landed(int pe, std::uint32_t sequence) {
  Peer& peer = peers_[pe];
  if (frames_between(peer.acknowledged, sequence) <= 0) return;
  if (frames_between(sequence, peer.next_sequence) < 0) {
    throw Error(Status::internal, "PE ", pe, " acknowledged a frame that was never sent");
  }
  peer.acknowledged = sequence;
  listener_.on_landed(pe, sequence);
}

void Messenger::finish(Buffer& buffer) {
  buffer.home->push_back(&buffer);
  Peer& peer = peers_.busy(buffer.pe);
  ++peer.landed;
  if (buffer.pe == my_pe_) return note_landed(my_pe_, peer.landed);
  if (buffer.header.urgent != 0 || frames_between(peer.reported, peer.landed) > 1) {
    peer.report_due = Clock::time_point::min();
  } else if (!peer.report_due) {
    peer.report_due = Clock::now() + kReportDelay;
  }
}

bool Messenger::put_on_wire(Buffer& buffer) {
  Peer& peer = peers_[buffer.pe];
  buffer.header.token = tokens_[static_cast<std::size_t>(buffer.pe)];
  buffer.header.sender = static_cast<std::uint32_t>(my_pe_);
  buffer.header.landed = peer.landed;
  buffer.header.wakes_workers = peer.is_nudge_due ? 1 : 0;
  std::memcpy(buffer.memory.data(), &buffer.header, sizeof buffer.header);
  const std::size_t rail = rails_.for_frame(buffer.pe, peer.long_frames, buffer.used);
  const auto start = [pe = buffer.pe, frame = buffer.memory.first(buffer.used),
                      descriptor = regions_[rail].descriptor](Endpoint& endpoint,
                                                              Operation& operation) {
    return endpoint.send(pe, frame, descriptor, operation);
  };
  if (buffer.pe == my_pe_) {
    arrived_.push_back(&buffer);
  } else if (!rails_.post(rail, buffer, start)) {
    return false;
  }
  if (rail != 0) {
    // What this frame says of the peer's may arrive late, so a report stays due.
    ++peer.long_frames;
    announce_use(rail, buffer.pe);
    return true;
  }
  peer.is_nudge_due = false;
  peer.reported = peer.landed;
  peer.report_due.reset();
  return true;
}

bool Messenger::report(int pe, Peer& peer) {
  if (!peer.report_due || free_for_reports_.empty() || Clock::now() < *peer.report_due)
    return false;
  Buffer& buffer = *take_last(free_for_reports_);
  buffer.used = sizeof(FrameHeader);
  buffer.pe = pe;
  if (put_on_wire(buffer)) return true;
  free_for_reports_.push_back(&buffer);
  return false;
}

bool Messenger::transmit() {
  bool progressed = false;
  peers_.visit_busy([&](int pe, Peer& peer) {
    hand_over_early(peer);
    while (!peer.unsent.empty() && peer.unsent.front()->mark.reached() &&
           put_on_wire(*peer.unsent.front())) {
      peer.unsent.pop_front();
      progressed = true;
    }
    progressed |= report(pe, peer);
    return !peer.unsent.empty() || peer.report_due || !peer.early.empty();
  });
  return progressed;
}

}  // namespace warpshmem::proxy
