#include "transports/proxy/responder.h"

#include <sched.h>

#include <algorithm>

namespace warpshmem::proxy {
namespace {

using Kind = RecordHeader::Kind;

constexpr std::size_t kScratchBytes = 4096;
/// Apart from a cached word.
constexpr std::size_t kFlushOffset = 64;

}  // namespace

Responder::Responder(const HeapMap& heap, Mover& mover, GpuAccess* gpu, int pes,
                     std::size_t most_replies)
    : heap_(heap),
      mover_(mover),
      gpu_(gpu),
      most_replies_(most_replies),
      scratch_(kScratchBytes, gpu),
      replies_(pes) {}

void Responder::execute(int pe, FrameReader& frame) {
  while (const std::optional<Record> record = frame.next()) {
    if (!heap_.contains(record->offset, record->extent())) {
      throw Error(Status::invalid_value, "it asks for ", record->extent(), " bytes at heap offset ",
                  record->offset, ", which is outside our symmetric heap");
    }
    execute(pe, *record);
  }
  write_back();
}

void Responder::execute(int pe, const Record& record) {
  if (record.kind == Kind::flush) return flush();
  if (record.after_fence != 0) order();
  if (record.kind == Kind::atomic || record.kind == Kind::fetch) {
    const std::uint64_t before = apply(record);
    if (record.kind == Kind::fetch) owe(pe, {std::nullopt, record.width, before});
    return;
  }
  if (record.kind == Kind::read) return owe(pe, {record.offset, record.extent(), 0});
  const bool overlaps = cached_ && record.offset < cached_->offset + cached_->width &&
                        cached_->offset < record.offset + record.bytes;
  if (overlaps) order();
  if (record.kind == Kind::words) {
    mover_.write_words(heap_.at(record.offset), record.payload, record.bytes);
  } else {
    mover_.write(heap_.at(record.offset), record.payload, record.bytes);
  }
}

void Responder::order() {
  write_back();
  if (flushes_) gpu_->flush_nic_writes();
  mover_.order();
}

/// CUDA's flush does nothing on a GPU that sees a NIC's writes in order, and they may still be on
/// the bus. A copy starts after them, and the frame's acknowledgement waits for it.
void Responder::flush() {
  order();
  if (flushes_) mover_.read(scratch_.data() + kFlushOffset, heap_.at(0), sizeof(std::uint64_t));
}

void Responder::owe(int pe, const Reply& reply) {
  Replies& replies = replies_.busy(pe);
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

/// Every atomic comes after its sender's earlier writes and atomics.
std::uint64_t Responder::apply(const Record& record) {
  const Atomic atomic = {nullptr, record.word(0), record.word(1), record.op, record.width, true};
  const Location word = heap_.at(record.offset);
  if (word.on_host) {
    order();
    return read_modify_write(atomic, word.address);
  }
  if (!cached_ || cached_->offset != record.offset || cached_->width != record.width) {
    order();
    if (record.op == AtomicOp::swap && record.kind == Kind::atomic) {
      mover_.store(word, atomic.operand, record.width);
      return 0;
    }
    cache_word(record.offset, record.width);
  }
  const std::uint64_t before = read_modify_write(atomic, &cached_->bits);
  cached_->changed |= cached_->bits != before;
  return before;
}

void Responder::cache_word(std::uint64_t offset, unsigned width) {
  mover_.read(scratch_.data(), heap_.at(offset), width);
  for (const Mark copied = mover_.mark(); !copied.reached();) sched_yield();
  cached_ = {offset, width, PlainAccess::load(scratch_.data(), width), false};
}

void Responder::write_back() {
  const std::optional<CachedWord> word = std::exchange(cached_, std::nullopt);
  if (!word || !word->changed) return;
  if (flushes_) gpu_->flush_nic_writes();
  mover_.store(heap_.at(word->offset), word->bits, word->width);
}

void Responder::fill(FrameWriter& frame, Replies& replies) {
  while (!replies.empty() && frame.payload_room() != 0) {
    Reply& reply = replies.front();
    const std::size_t bytes = std::min<std::size_t>(reply.bytes, frame.payload_room());
    std::byte* const payload = frame.append({0, static_cast<std::uint32_t>(bytes), Kind::reply});
    if (!reply.offset) {
      PlainAccess::store(payload, reply.value, sizeof reply.value);
    } else if (heap_.contains(*reply.offset, bytes)) {
      mover_.read(payload, heap_.at(*reply.offset), bytes);
      *reply.offset += bytes;
    } else {
      throw Error(Status::invalid_value, "a buffer left the heap while a peer was reading it");
    }
    reply.bytes -= bytes;
    if (reply.bytes == 0) replies.pop_front();
  }
}

bool Responder::reply(Messenger& messenger) {
  bool progressed = false;
  replies_.visit_busy([&](int pe, Replies& replies) {
    if (std::optional<FrameWriter> frame = messenger.draft(pe)) {
      fill(*frame, replies);
      messenger.send(pe, *frame, FrameHeader::Kind::replies, false, mover_.mark());
      progressed = true;
    }
    return !replies.empty();
  });
  return progressed;
}

}  // namespace warpshmem::proxy
