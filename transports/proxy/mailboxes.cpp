#include "transports/proxy/mailboxes.h"

#include "warpshmem/primitives/counter.h"
#include "warpshmem/primitives/memory.h"

namespace warpshmem::proxy {
namespace {

/// Counts the marks at the front that have been reached into `count`, which a peer reads.
bool publish_reached(std::deque<Mark>& marks, std::uint32_t& count) {
  std::uint32_t reached = 0;
  for (; !marks.empty() && marks.front().reached(); marks.pop_front()) ++reached;
  if (reached == 0) return false;
  release_fence();  // pairs with the acquires in transmit() and receive()
  store_after_fence(&count, count + reached, sizeof count);
  return true;
}

}  // namespace

Mailboxes::Mailboxes(std::byte* own, int my_pe, int pes, Listener& listener)
    : own_(own), my_pe_(my_pe), listener_(listener), peers_(static_cast<std::size_t>(pes)) {
  if (peers_.size() * sizeof(Channel) > kFrameBytes) {
    throw Error(Status::not_supported, "a node may have ", kFrameBytes / sizeof(Channel), " PEs");
  }
  for (std::uint32_t offset = kFrameBytes; offset < kBytes; offset += kFrameBytes) {
    free_.push_back(offset);
  }
}

int Mailboxes::unacknowledged(int pe) {
  return frames_between(peer(pe).acknowledged, peer(pe).next_sequence);
}

std::optional<FrameWriter> Mailboxes::draft(int pe, std::size_t /*queued*/) {
  if (free_.empty() || unacknowledged(pe) == kInFlight) return std::nullopt;
  return FrameWriter({own_ + free_.back(), kFrameBytes});
}

void Mailboxes::send(int pe, const FrameWriter& frame, FrameHeader::Kind kind, bool /*urgent*/,
                     Mark filled) {
  const FrameHeader header = {.token = {}, .kind = kind};
  std::memcpy(own_ + free_.back(), &header, sizeof header);
  channel_to(pe).frames[peer(pe).next_sequence++ % kInFlight] = {
      free_.back(), static_cast<std::uint32_t>(frame.size())};
  free_.pop_back();
  peer(pe).filling.push_back(filled);
}

bool Mailboxes::transmit(int pe) {
  Peer& to = peer(pe);
  const bool has_posted = publish_reached(to.filling, channel_to(pe).posted);
  const std::uint32_t landed = load_acquire(channel_from(pe).landed);
  if (landed == to.acknowledged) return has_posted;
  if (landed - to.acknowledged > static_cast<std::uint32_t>(unacknowledged(pe))) {
    throw Error(Status::internal, "PE ", pe, " acknowledged a frame that was never sent");
  }
  for (; to.acknowledged != landed; ++to.acknowledged) {
    free_.push_back(channel_to(pe).frames[to.acknowledged % kInFlight].offset);
  }
  listener_.on_landed(pe, landed);
  return true;
}

bool Mailboxes::receive(int pe) {
  Peer& from = peer(pe);
  const std::uint32_t posted = load_acquire(channel_from(pe).posted);
  const bool has_news = posted != from.received;
  for (; from.received != posted; ++from.received) {
    const Place place = channel_from(pe).frames[from.received % kInFlight];
    if (place.offset > kBytes - kFrameBytes || place.bytes > kFrameBytes) {
      throw Error(Status::internal, "PE ", pe, " posted a frame outside its mailbox");
    }
    listener_.on_frame(pe, {from.mailbox + place.offset, place.bytes},
                       from.landing.emplace_back(Mark::never()));
  }
  return publish_reached(from.landing, channel_to(pe).landed) || has_news;
}

bool Mailboxes::work() {
  bool progressed = false;
  for (int pe = 0; pe < std::ssize(peers_); ++pe) {
    progressed |= transmit(pe);
    progressed |= receive(pe);
  }
  return progressed;
}

}  // namespace warpshmem::proxy
