#include "transports/proxy/direct_path.h"

#include <algorithm>

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kMostTransfers = 256;
/// Keeps completions coming, so that a slow link is never taken for a dead one.
constexpr std::size_t kLargestPiece = std::size_t{1} << 20;
/// With several rails, so that a transfer of that size already uses four.
constexpr std::size_t kLargestPieceOfRail = kLargestPiece / 4;

}  // namespace

DirectPath::DirectPath(Rails& rails, const HeapMap& heap, int pes)
    : rails_(rails),
      heap_(heap),
      turns_(static_cast<std::size_t>(pes)),
      transfers_(kMostTransfers) {
  for (Transfer& transfer : transfers_) {
    transfer.done = [this, &transfer](std::size_t /*bytes*/, int error) {
      if (error != 0) {
        throw Error(Status::internal, rails_.link_failure(transfer.rail, transfer.pe, error).what(),
                    " (in RMA, which WARPSHMEM_PROXY_PATH=staged avoids)");
      }
      free_.push_back(&transfer);
      transfer.then();
    };
    free_.push_back(&transfer);
  }
}

std::optional<DirectPath::Piece> DirectPath::plan_on(std::size_t rail, int pe, std::uint64_t offset,
                                                     Location local, std::size_t bytes) const {
  const auto remote = heap_.key(rail, pe, offset);
  if (!remote) return std::nullopt;
  const Endpoint& any = rails_.first();
  auto own = heap_.descriptor(rail, heap_.offset_of(local.address));
  if (!own && local.on_host && !any.needs_local_descriptors()) own = {nullptr, bytes};
  if (!own) return std::nullopt;
  bytes = std::min({bytes, remote->bytes, own->bytes, any.largest_transfer(),
                    rails_.size() == 1 ? kLargestPiece : kLargestPieceOfRail});
  return Piece{
      rail, pe, {reinterpret_cast<std::byte*>(local.address), bytes}, own->handle, remote->handle};
}

bool DirectPath::start(const Piece& piece, bool writes, std::function<void()> done) {
  if (free_.empty()) return false;
  Transfer& transfer = *free_.back();
  transfer.rail = piece.rail;
  transfer.pe = piece.pe;
  transfer.then = std::move(done);
  const auto start = [piece, writes](Endpoint& endpoint, Operation& operation) {
    const auto post = writes ? &Endpoint::write : &Endpoint::read;
    return (endpoint.*post)(piece.pe, piece.local, piece.descriptor, piece.remote, operation);
  };
  if (!rails_.post(piece.rail, transfer, start)) return false;
  free_.pop_back();
  ++turns_[static_cast<std::size_t>(piece.pe)];
  return true;
}

}  // namespace warpshmem::proxy
