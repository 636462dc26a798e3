#include "transports/proxy/responder.h"

#include <algorithm>

namespace warpshmem::proxy {
namespace {

using Kind = RecordHeader::Kind;

bool is_atomic(const Record& record) {
  return record.kind == Kind::atomic || record.kind == Kind::fetch;
}

}  // namespace

Responder::Responder(const HeapMap& heap, Mover& mover, GpuAccess* gpu, int pes,
                     std::size_t most_replies)
    : heap_(heap),
      mover_(mover),
      gpu_(gpu),
      most_replies_(most_replies),
      flushed_word_(4096, gpu),
      gpu_atomics_(heap, mover, gpu, std::bind_front(&Responder::on_atomic, this)),
      senders_(pes),
      replies_(pes) {}

void Responder::take(int pe, const FrameReader& frame, Mark& done) {
  Sender& sender = senders_[pe];
  sender.open.push_back({frame, std::nullopt, &done});
  if (advance(pe, sender)) senders_.busy(pe);
}

bool Responder::work() {
  if (!gpu_atomics_.work()) return false;
  senders_.visit_busy([&](int pe, Sender& sender) {
    bool waits = false;
    serving(pe, [&] { waits = advance(pe, sender); });
    return waits;
  });
  return true;
}

/// Tells whether a frame is left, which then waits for an atomic.
bool Responder::advance(int pe, Sender& sender) {
  while (true) {
    for (; !sender.begun.empty() && sender.begun.front().atomics <= sender.atomics_done;
         sender.begun.pop_front()) {
      *sender.begun.front().done = mover_.mark();
    }
    if (sender.open.empty()) return !sender.begun.empty();
    if (!begin_records(pe, sender, sender.open.front())) return true;
    sender.begun.push_back({sender.atomics_begun, sender.open.front().done});
    sender.open.pop_front();
  }
}

/// False if it stops before the frame's end.
bool Responder::begin_records(int pe, Sender& sender, OpenFrame& frame) {
  if (!frame.next) frame.next = frame.reader.next();
  for (; frame.next; frame.next = frame.reader.next()) {
    const Record& record = *frame.next;
    if (!heap_.exposes(record.offset, record.extent())) {
      if (WindowMap::has_offset(record.offset)) {
        throw Error(Status::invalid_value, "it asks for ", record.extent(),
                    " bytes that are outside our window, or that has been deregistered");
      }
      throw Error(Status::invalid_value, "it asks for ", record.extent(), " bytes at heap offset ",
                  record.offset, ", which is outside our symmetric heap");
    }
    if (sender.atomics_done != sender.atomics_begun && must_follow_atomics(record)) return false;
    begin(pe, sender, record);
  }
  return true;
}

/// Atomics keep their order by themselves. A read's reply must follow those of earlier fetches.
bool Responder::must_follow_atomics(const Record& record) const {
  if (record.after_fence != 0) return true;
  // One on a window in host memory would be done at once.
  if (is_atomic(record)) return heap_.at(record.offset).on_host;
  if (record.kind == Kind::flush) return false;
  return record.kind == Kind::read || gpu_atomics_.touches(record.offset, record.bytes);
}

void Responder::begin(int pe, Sender& sender, const Record& record) {
  const bool follows_atomic = std::exchange(sender.was_atomic, is_atomic(record));
  if (record.kind == Kind::flush) return flush();
  // Every atomic comes after its sender's earlier writes. On a GPU, a run of them shares one
  // order().
  const Location place = heap_.at(record.offset);
  const bool needs_order = is_atomic(record) && (!follows_atomic || place.on_host);
  if (record.after_fence != 0 || needs_order) order();
  if (is_atomic(record)) {
    ++sender.atomics_begun;
    if (!place.on_host) return gpu_atomics_.add(pe, record);
    on_atomic(pe, record, read_modify_write(record.as_atomic(), place.address));
  } else if (record.kind == Kind::read) {
    owe(pe, {record.offset, record.extent(), 0});
  } else if (record.kind == Kind::words) {
    mover_.write_words(place, record.payload, record.bytes);
  } else {
    mover_.write(place, record.payload, record.bytes);
  }
}

void Responder::on_atomic(int pe, const Record& record, std::uint64_t before) {
  ++senders_[pe].atomics_done;
  if (record.kind == Kind::fetch) owe(pe, {std::nullopt, record.width, before});
}

void Responder::order() {
  if (flushes_) gpu_->flush_nic_writes();
  mover_.order();
}

/// CUDA's flush does nothing on a GPU that sees a NIC's writes in order, and they may still be on
/// the bus. A copy starts after them, and the frame's acknowledgement waits for it.
void Responder::flush() {
  order();
  if (flushes_) mover_.read(flushed_word_.data(), heap_.at(0), sizeof(std::uint64_t));
}

void Responder::owe(int pe, const Reply& reply) {
  auto& [replies, bytes] = replies_.busy(pe);
  bytes += reply.bytes;
  // The reads of a warp are often neighbours, and then share one copy.
  if (!replies.empty() && replies.back().offset &&
      *replies.back().offset + replies.back().bytes == reply.offset) {
    replies.back().bytes += reply.bytes;
    return;
  }
  if (replies.size() >= most_replies_) {
    throw Error(Status::internal, "it awaits more replies than its rings can hold");
  }
  replies.push_back(reply);
}

void Responder::fill(FrameWriter& frame, Replies& replies) {
  while (!replies.list.empty() && frame.payload_room() != 0) {
    Reply& reply = replies.list.front();
    const std::size_t bytes = std::min<std::size_t>(reply.bytes, frame.payload_room());
    std::byte* const payload = frame.append({0, static_cast<std::uint32_t>(bytes), Kind::reply});
    if (!reply.offset) {
      PlainAccess::store(payload, reply.value, sizeof reply.value);
    } else if (heap_.exposes(*reply.offset, bytes)) {
      mover_.read(payload, heap_.at(*reply.offset), bytes);
      *reply.offset += bytes;
    } else {
      throw Error(Status::invalid_value, "a buffer left the heap while a peer was reading it");
    }
    reply.bytes -= bytes;
    replies.bytes -= bytes;
    if (reply.bytes == 0) replies.list.pop_front();
  }
}

bool Responder::reply(FrameLink& messenger) {
  bool progressed = false;
  replies_.visit_busy([&](int pe, Replies& replies) {
    if (std::optional<FrameWriter> frame = messenger.draft(pe, replies.bytes)) {
      fill(*frame, replies);
      messenger.send(pe, *frame, FrameHeader::Kind::replies, false, mover_.mark());
      progressed = true;
    }
    return !replies.list.empty();
  });
  return progressed;
}

}  // namespace warpshmem::proxy
