#include "core/collectives/requests.h"

#include <map>

#include "core/collectives/message_list.h"
#include "warpshmem/collectives/direct.h"

namespace warpshmem {

CollectiveWork work_for(const DeviceState& state, const Collective& call, const TeamLimits& team,
                        const RmsNorm& norm) {
  const bool is_sliced = scatters(call.kind) || gathers(call.kind);
  const auto members = static_cast<size_t>(team.shape.size);
  CollectiveWork work = {team.shape,
                         {call, team.shape.size},
                         plan_call(call, team),
                         team.inboxes,
                         team.slots,
                         signature_of(call, Scope::host),
                         buffers_of(state, call, team.shape.rank),
                         patience_for(call.bytes() * (is_sliced ? members : 1)),
                         norm,
                         {}};
  for (size_t rank = 0; team.shape.is_flat && rank < members; ++rank) {
    work.distances[rank] = state.routes[team.flat_pes[rank]].heap_distance;
  }
  return work;
}

MessageWork work_for_slices(const CollectiveWork& common, const SliceTable& sent,
                            const SliceTable& received) {
  MessageWork work = {common, true, sent, received, 0, {}};
  const size_t row_bytes = common.call.row_length * common.call.extent.width;
  work.common.patience += patience_for((sent.rows + received.rows) * row_bytes);
  return work;
}

std::vector<MessageWork> work_for_list(const CollectiveWork& common,
                                       const std::vector<ListedMessage>& list) {
  // A pair's nth send and nth receive stay together.
  std::map<std::pair<unsigned, bool>, size_t> seen;
  std::map<std::pair<unsigned, size_t>, std::vector<ListedMessage>> turns;
  for (const ListedMessage& each : list) {
    turns[{round_with(common.shape, each.peer), seen[{each.peer, each.is_sent}]++}].push_back(each);
  }
  std::vector<MessageWork> works;
  size_t bytes = 0;
  for (const auto& [turn, messages] : turns) {
    if (works.empty() || works.back().listed + messages.size() > MessageWork::kMostListed) {
      works.push_back({common, works.empty() && common.call.kind != CallKind::send, {}, {}, 0, {}});
      bytes = 0;
    }
    MessageWork& work = works.back();
    for (const ListedMessage& each : messages) {
      work.list[work.listed++] = each;
      bytes += each.count * larger(common.call.row_length, 1U) * width_of(each.type);
    }
    work.common.patience = patience_for(bytes);
  }
  return works;
}

}  // namespace warpshmem
