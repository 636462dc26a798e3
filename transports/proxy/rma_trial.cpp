#include "transports/proxy/rma_trial.h"

#include <cstring>

#include "runtime/base/token.h"

namespace warpshmem::proxy {
namespace {

// After the page that a peer writes.
constexpr std::uint64_t kSourcePage = RmaTrial::kTrialBytes;
constexpr std::uint64_t kResultPage = 2 * RmaTrial::kTrialBytes;

}  // namespace

RmaTrial::RmaTrial(Parts parts, int pe, std::size_t rails, std::uint64_t offset)
    : parts_(parts), pe_(pe), rails_(rails), offset_(offset) {}

bool RmaTrial::start(bool writes, std::uint64_t local, Next then) {
  const DirectPath::Piece piece =
      parts_.direct.plan_on(rail_, pe_, offset_, parts_.heap.at(offset_ + local), kTrialBytes)
          .value();
  if (!parts_.direct.start(piece, writes, [this] { ready_ = {}; })) return false;
  bytes_ = piece.local.size();
  ready_ = Mark::never();
  next_ = then;
  return true;
}

bool RmaTrial::step() {
  if (has_passed_ || !ready_.reached()) return false;
  std::byte* const sent = parts_.copies.data();
  std::byte* const returned = sent + kTrialBytes;
  switch (next_) {
    case Next::fill:
      for (std::uint64_t done = 0, seed = random_word(); done < kTrialBytes; done += sizeof seed) {
        ++seed;
        std::memcpy(sent + done, &seed, sizeof seed);
      }
      parts_.mover.write(parts_.heap.at(offset_ + kSourcePage), sent, kTrialBytes);
      next_ = Next::write;
      break;
    case Next::write:
      return start(true, kSourcePage, Next::read);
    case Next::read:
      return start(false, kResultPage, Next::copy_out);
    case Next::copy_out:
      if (!parts_.heap.at(0).on_host) parts_.gpu->flush_nic_writes();
      parts_.mover.read(returned, parts_.heap.at(offset_ + kResultPage), kTrialBytes);
      next_ = Next::compare;
      break;
    case Next::compare:
      if (std::memcmp(sent, returned, bytes_) != 0) {
        throw Error(Status::not_supported, "what RMA wrote to PE ", pe_,
                    " came back changed, although the provider reported success");
      }
      has_passed_ = ++rail_ == rails_;
      next_ = Next::fill;
      break;
  }
  ready_ = parts_.mover.mark();
  return true;
}

}  // namespace warpshmem::proxy
