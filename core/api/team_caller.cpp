#include "core/api/team_caller.h"

#include <algorithm>

#include "core/api/host_checks.h"
#include "core/collectives/requests.h"

namespace warpshmem {

ElementType element_type(warpshmem_type_t type) {
  if (static_cast<unsigned>(type) <= WARPSHMEM_COMPLEX128) return static_cast<ElementType>(type);
  throw Error(Status::invalid_value, "the type ", static_cast<int>(type),
              " is no warpshmem_type_t");
}

bool TeamCaller::Buffer::overlaps(const Buffer& other) const {
  return std::max(address_bits(address), address_bits(other.address)) <
         std::min(address_bits(address) + bytes, address_bits(other.address) + other.bytes);
}

TeamCaller::TeamCaller(Job& job, const char* name, OptionalStream on_stream, int team)
    : resources_(job.started()),
      team_(job.teams().at(team)),
      name_(name),
      on_stream_(on_stream),
      handle_(team) {
  if (!on_stream) job.settle_modules();
}

void TeamCaller::require_rank(int rank, const char* role) const {
  if (rank >= 0 && rank < shape().size) return;
  throw Error(Status::invalid_value, "the ", role, " is ", rank, ", but the team has ranks 0 to ",
              shape().size - 1);
}

TeamCaller::Buffer TeamCaller::checked(const void* address, Extent extent,
                                       std::size_t slices) const {
  const std::size_t bytes = checks_for(resources_).any_buffer(address, extent, slices);
  if (bytes != 0) resources_.operations().require_usable(address);
  return {address, bytes};
}

/// In place, the smaller buffer is the first slice of the larger, as in NVSHMEM, or the caller's
/// own, as in NCCL.
void TeamCaller::require_apart_or_in_place(const Collective& call, Buffer to, Buffer from) const {
  if (!to.overlaps(from) || to.address == from.address) return;
  const auto& [slice, whole] = to.bytes < from.bytes ? std::pair(to, from) : std::pair(from, to);
  const auto own = static_cast<std::ptrdiff_t>(call.bytes()) * shape().rank;
  if (slice.bytes != whole.bytes && slice.address == advance(whole.address, own)) return;
  throw Error(Status::invalid_value, "the destination at ", to.address, " and the source at ",
              from.address, " overlap; in place they must start together",
              slice.bytes == whole.bytes ? "" : ", or the smaller must be the caller's own slice");
}

CallLog::OpenCollective TeamCaller::log() const {
  // Without device code there are no streams, and a stream call waits like any other.
  return {team_.members->call_log(), name_,
          !on_stream_ || resources_.device().device_code() == nullptr};
}

void TeamCaller::collective(const Collective& call, const RmsNorm& norm) const {
  require_rank(call.root, "root");
  const bool is_root = call.root == shape().rank;
  const auto members = static_cast<std::size_t>(shape().size);
  const auto slices = [&](bool is_used, bool is_sliced) {
    return !is_used ? 0 : is_sliced ? members : 1;
  };
  const Buffer to = checked(call.destination, call.extent,
                            slices(is_root || !is_to_root(call.kind), gathers(call.kind)));
  const Buffer from = checked(call.source, call.extent,
                              slices(is_root || !is_from_root(call.kind), scatters(call.kind)));
  require_apart_or_in_place(call, to, from);
  if (call.row_length != 0) {
    const Buffer residual = checked(norm.residual, call.extent);
    const Buffer weight =
        checked(norm.weight, {call.row_length, call.extent.width}, to.bytes == 0 ? 0 : 1);
    if (residual.overlaps(to) || residual.overlaps(from) || weight.overlaps(to) ||
        weight.overlaps(residual)) {
      throw Error(Status::invalid_value,
                  "of the four buffers, only the destination and the source may be the same");
    }
  }
  const CollectiveWork work = work_for(resources_.host_state(), call, team_.limits, norm);
  const CallLog::OpenCollective open = log();
  if (work.plan.algorithm != Algorithm::messages) {
    return resources_.operations().collective(on_stream_, work);
  }
  const MessageWork slices_work = work_for_slices(work);
  resources_.operations().messages(on_stream_, {&slices_work, 1});
}

bool TeamCaller::is_read_by_backend(const warpshmem_slices_t& sent,
                                    const warpshmem_slices_t& received) const {
  if (sent.counts == nullptr || received.counts == nullptr) {
    throw Error(Status::invalid_value, "the counts are null");
  }
  // The CPU backend's calls run at once, so a bad count can be refused before anything is sent.
  if (resources_.device().device_code() == nullptr) return false;
  const bool is_read = resources_.operations().can_use(sent.counts);
  for (const std::int64_t* array : {sent.offsets, received.counts, received.offsets}) {
    if (array == nullptr || resources_.operations().can_use(array) == is_read) continue;
    throw Error(Status::invalid_value,
                "the counts and the offsets must all be in plain host memory, or all in memory "
                "that the GPU can use");
  }
  // Another GPU's memory is neither.
  if (!is_read) resources_.operations().require_host_or_usable(sent.counts);
  return is_read;
}

void TeamCaller::list_slices(std::vector<ListedMessage>& list, const Collective& call,
                             const warpshmem_slices_t& slices, bool is_sent) const {
  char* const buffer = is_sent ? const_cast<char*>(call.from()) : call.to();
  std::size_t next = 0;
  for (int rank = 0; rank < shape().size; ++rank) {
    const auto count = static_cast<std::size_t>(slices.counts[rank]);
    const std::size_t first =
        slices.offsets == nullptr ? next : static_cast<std::size_t>(slices.offsets[rank]);
    if (count > slices.rows || (count != 0 && first > slices.rows - count)) {
      throw Error(Status::invalid_value, "the slice ", is_sent ? "for" : "from", " rank ", rank,
                  " has ", slices.counts[rank], " rows from row ", static_cast<std::int64_t>(first),
                  ", but the ", is_sent ? "source" : "destination", " has ", slices.rows, " rows");
    }
    next = first + count;
    list.push_back({buffer + (count == 0 ? 0 : first * call.row_length * call.extent.width), count,
                    static_cast<std::uint16_t>(rank), call.reduction.type, is_sent});
  }
}

void TeamCaller::alltoallv(const Collective& call, const warpshmem_slices_t& sent,
                           const warpshmem_slices_t& received) const {
  const Extent row = {call.row_length, call.extent.width};
  if (checked(call.destination, row, received.rows)
          .overlaps(checked(call.source, row, sent.rows))) {
    throw Error(Status::invalid_value, "the destination and the source overlap");
  }
  const CollectiveWork common = work_for(resources_.host_state(), call, team_.limits);
  std::vector<MessageWork> works;
  if (is_read_by_backend(sent, received)) {
    works.push_back(work_for_slices(common, {sent.counts, sent.offsets, sent.rows},
                                    {received.counts, received.offsets, received.rows}));
  } else {
    std::vector<ListedMessage> list;
    list_slices(list, call, sent, true);
    list_slices(list, call, received, false);
    works = work_for_list(common, list);
  }
  const CallLog::OpenCollective open = log();
  resources_.operations().messages(on_stream_, works);
}

// It is no call of the whole team, so the team's log does not count it.
void TeamCaller::send_and_receive(std::span<const warpshmem_message_t> sends,
                                  std::span<const warpshmem_message_t> receives) const {
  const auto to_self = [&](auto messages) {
    return std::ranges::count(messages, shape().rank, &warpshmem_message_t::peer);
  };
  if (to_self(sends) != to_self(receives)) {
    throw Error(Status::invalid_value, "the call has ", to_self(sends),
                " sends to the caller itself, but ", to_self(receives),
                " receives from it; they must be in one group");
  }
  std::vector<ListedMessage> list;
  for (const bool is_sent : {true, false}) {
    for (const auto& [buffer, count, type, peer] : is_sent ? sends : receives) {
      require_rank(peer, "peer");
      static_cast<void>(checked(buffer, {count, width_of(element_type(type))}));
      list.push_back({static_cast<char*>(buffer), count, static_cast<std::uint16_t>(peer),
                      element_type(type), is_sent});
    }
  }
  if (list.empty()) return;
  resources_.operations().messages(
      on_stream_,
      work_for_list(work_for(resources_.host_state(), {CallKind::send, handle_}, team_.limits),
                    list));
}

}  // namespace warpshmem
