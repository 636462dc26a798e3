#include "transports/proxy/direct_path.h"

#include <algorithm>

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kMostTransfers = 256;
/// Keeps completions coming, so that a slow link is never taken for a dead one.
constexpr std::size_t kLargestPiece = std::size_t{1} << 20;

}  // namespace

DirectPath::DirectPath(Endpoint& endpoint, const HeapMap& heap)
    : endpoint_(endpoint),
      heap_(heap),
      trial_region_(endpoint.register_buffers(trial_page_.data(), trial_page_.size())),
      transfers_(kMostTransfers) {
  for (Transfer& transfer : transfers_) {
    transfer.done = [this, &transfer](std::size_t /*bytes*/, int error) {
      if (error != 0) {
        throw Error(Status::internal, endpoint_.link_failure(transfer.pe, error).what(),
                    " (in RMA, which WARPSHMEM_PROXY_PATH=staged avoids)");
      }
      free_.push_back(&transfer);
      transfer.then();
    };
    free_.push_back(&transfer);
  }
}

std::optional<DirectPath::Piece> DirectPath::plan(int pe, std::uint64_t offset, Location local,
                                                  std::size_t bytes) const {
  const auto remote = heap_.key(pe, offset);
  if (!remote) return std::nullopt;
  auto own = heap_.descriptor(heap_.offset_of(local.address));
  if (!own && local.on_host && !endpoint_.needs_local_descriptors()) own = {nullptr, bytes};
  if (!own) return std::nullopt;
  bytes = std::min({bytes, remote->bytes, own->bytes, kLargestPiece, endpoint_.largest_transfer()});
  return Piece{
      pe, {reinterpret_cast<std::byte*>(local.address), bytes}, own->handle, remote->handle};
}

DirectPath::Piece DirectPath::trial(int pe, RemoteKey key) const {
  const std::size_t bytes = std::min(trial_page_.size(), endpoint_.largest_transfer());
  return {pe, {trial_page_.data(), bytes}, trial_region_.descriptor, key};
}

bool DirectPath::start(const Piece& piece, bool writes, std::function<void()> done) {
  if (free_.empty()) return false;
  Transfer& transfer = *free_.back();
  transfer.pe = piece.pe;
  transfer.then = std::move(done);
  const auto post = writes ? &Endpoint::write : &Endpoint::read;
  if (!(endpoint_.*post)(piece.pe, piece.local, piece.descriptor, piece.remote, transfer)) {
    return false;
  }
  free_.pop_back();
  return true;
}

}  // namespace warpshmem::proxy
