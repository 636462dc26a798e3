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

DirectPath::DirectPath(Rails& rails, const HeapMap& heap, const BufferMap& buffers, int pes)
    : rails_(rails),
      heap_(heap),
      buffers_(buffers),
      turns_(static_cast<std::size_t>(pes)),
      sink_regions_(rails.register_with_all([&](Endpoint& endpoint) {
        return endpoint.register_buffers(sink_.data(), sink_.size());
      })),
      transfers_(kMostTransfers) {
  for (Transfer& transfer : transfers_) {
    transfer.done = [this, &transfer](std::size_t /*bytes*/, int error) {
      on_completion(transfer, error);
    };
    free_.push_back(&transfer);
  }
}

void DirectPath::on_completion(Transfer& transfer, int error) {
  Piece& piece = transfer.piece;
  if (error != 0) {
    throw Error(Status::internal, rails_.link_failure(piece.rail, piece.pe, error).what(),
                " (in RMA, which WARPSHMEM_PROXY_PATH=staged avoids)");
  }
  if (std::exchange(transfer.needs_read, false)) {
    piece.remote.start += piece.local.size() - 1;
    piece.local = {sink_.data(), 1};
    piece.descriptor = sink_regions_[piece.rail].descriptor;
    return to_read_.push_back(&transfer);
  }
  free_.push_back(&transfer);
  transfer.then();
}

std::optional<DirectPath::Piece> DirectPath::plan_on(std::size_t rail, int pe, std::uint64_t offset,
                                                     Location local, std::size_t bytes) const {
  const auto remote = heap_.key(rail, pe, offset);
  if (!remote) return std::nullopt;
  const Endpoint& any = rails_.first();
  auto own = heap_.descriptor(rail, heap_.offset_of(local.address));
  if (!own) own = buffers_.descriptor(rail, local.address);
  if (!own) own = heap_.windows().descriptor(rail, local.address);
  if (!own && local.on_host && !any.needs_local_descriptors()) own = {nullptr, bytes};
  if (!own) return std::nullopt;
  bytes = std::min({bytes, remote->bytes, own->bytes, any.largest_transfer(),
                    rails_.size() == 1 ? kLargestPiece : kLargestPieceOfRail});
  return Piece{
      rail, pe, {reinterpret_cast<std::byte*>(local.address), bytes}, own->handle, remote->handle};
}

bool DirectPath::post(Transfer& transfer, bool writes) {
  const auto start = [piece = transfer.piece, writes](Endpoint& endpoint, Operation& operation) {
    const auto call = writes ? &Endpoint::write : &Endpoint::read;
    return (endpoint.*call)(piece.pe, piece.local, piece.descriptor, piece.remote, operation);
  };
  return rails_.post(transfer.piece.rail, transfer, start);
}

bool DirectPath::start(const Piece& piece, bool writes, std::function<void()> done) {
  if (free_.empty()) return false;
  Transfer& transfer = *free_.back();
  transfer.piece = piece;
  transfer.needs_read = writes && piece.rail != 0 && !rails_.has_worker(piece.rail);
  transfer.then = std::move(done);
  if (!post(transfer, writes)) return false;
  free_.pop_back();
  ++turns_[static_cast<std::size_t>(piece.pe)];
  return true;
}

bool DirectPath::work() {
  return std::erase_if(to_read_, [&](Transfer* transfer) { return post(*transfer, false); }) != 0;
}

}  // namespace warpshmem::proxy
