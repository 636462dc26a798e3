// Sends, receives and batches. As with NCCL, a pair's messages match in order, whatever their tags.
#include <algorithm>

#include "backend.h"

namespace warpshmem::pytorch {
namespace {

/// Not an error, since programs pass tags that NCCL ignores, and need not match.
void warn_of_tag(int tag) {
  if (tag == 0) return;
  TORCH_WARN_ONCE(
      "warpshmem: as with NCCL, a send or receive ignores its tag. A pair's messages match in the "
      "order of the calls, so receive them in the order in which they are sent.");
}

}  // namespace

WorkPtr Backend::send(Tensors& tensors, int peer, int tag) {
  warn_of_tag(tag);
  return post({only(tensors), checked_rank(peer, "destination"), true});
}

WorkPtr Backend::recv(Tensors& tensors, int peer, int tag) {
  warn_of_tag(tag);
  return post({only(tensors), checked_rank(peer, "source"), false});
}

WorkPtr Backend::post(Message message) {
  require_open();
  TORCH_CHECK_VALUE(message.tensor.is_non_overlapping_and_dense(),
                    "Tensors for P2P must be non-overlapping and dense");
  if (!message.tensor.is_contiguous(message.tensor.suggest_memory_format())) {
    TORCH_WARN_ONCE(
        "A tensor for P2P is not contiguous. As with NCCL, it goes in the order of its memory, so "
        "the sender's and the receiver's must have the same strides.");
  }
  if (batch_) {
    batch_->messages.push_back(std::move(message));
    return nullptr;
  }
  TORCH_CHECK_VALUE(message.peer != rank_,
                    "a rank can send to itself only in a batch_isend_irecv that also receives");
  return start_message(message);
}

Backend::Pair& Backend::pair_with(int peer) {
  const std::lock_guard lock(pairs_mutex_);
  if (const auto known = pairs_.find(peer); known != pairs_.end()) return known->second;
  const std::size_t own = rank_ < peer ? 0 : 1;
  const auto& ranks = config_.global_ranks;
  const auto teams = std::make_shared<TeamSet>(
      TeamSet::Members{
          config_.store,
          {ranks[std::min(rank_, peer)], ranks[std::max(rank_, peer)]},
          static_cast<int>(own),
          std::make_shared<const std::string>(c10::str(*team_->label(), ", with rank ", peer))},
      2);
  // A receive may wait long. Few other streams come from the pool of high priority.
  return pairs_[peer] = {teams, make_lane({teams, own}, true), make_lane({teams, 1 - own}, true)};
}

WorkPtr Backend::start_message(const Message& message) {
  const auto body = [message, other = message.peer < rank_ ? 0 : 1](Place place) {
    void* const data = message.tensor.data_ptr();
    const std::size_t bytes = message.tensor.nbytes();
    call([&] {
      if (message.is_sent) {
        warpshmem_send_on_stream(place.team, data, bytes, WARPSHMEM_UINT8, other, place.stream);
      } else {
        warpshmem_recv_on_stream(place.team, data, bytes, WARPSHMEM_UINT8, other, place.stream);
      }
    });
  };
  const Pair& pair = pair_with(message.peer);
  if (message.is_sent) {
    return pair.out->start({"send", c10d::OpType::SEND, {message.tensor}, {}, body, timeout_});
  }
  return pair.in->start({"recv", c10d::OpType::RECV, {message.tensor}, {}, body, timeout_});
}

void Backend::copy_to_self(const std::vector<Message>& messages) const {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  Tensors sent;
  Tensors received;
  for (const auto& [tensor, peer, is_sent] : messages) {
    if (peer != rank_) continue;
    (is_sent ? sent : received).push_back(tensor.as_strided({tensor.numel()}, {1}).view(at::kByte));
  }
  TORCH_CHECK_VALUE(std::ranges::equal(sent, received, {}, &at::Tensor::numel, &at::Tensor::numel),
                    "a batch's sends to the rank itself must match its receives from itself, in "
                    "number and in size");
  for (std::size_t i = 0; i < sent.size(); ++i) received[i].copy_(sent[i]);
}

WorkPtr Backend::endCoalescing() {
  TORCH_CHECK(batch_, "no batch has been started");
  auto [messages, works] = *std::exchange(batch_, std::nullopt);
  copy_to_self(messages);
  std::erase_if(messages, [&](const Message& message) { return message.peer == rank_; });
  // All ranks follow one order of pairs and directions, so their batches cannot deadlock even where
  // the GPU runs two lanes in turn.
  std::ranges::stable_sort(messages, {}, [&](const Message& message) {
    return std::pair(message.peer, message.is_sent == (message.peer < rank_));
  });
  for (const Message& message : messages) works.push_back(start_message(message));
  return join_works(std::move(works), device_);
}

}  // namespace warpshmem::pytorch
