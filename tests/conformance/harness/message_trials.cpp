#include "tests/conformance/harness/message_trials.h"

#include <algorithm>
#include <cstring>

#include "tests/conformance/harness/collective_trial.h"

namespace conformance {

MessagesTrial::MessagesTrial(Trials& batch, const Spec& spec)
    : batch_(batch), is_group_(spec.is_group) {
  const int size = batch.team().size();
  const int rank = std::max(batch.team().rank(), 0);
  for (const Message& message : spec.messages) {
    const size_t width = info_of(message.type).width;
    const std::string name = "message " + std::to_string(messages_.size()) + " (" +
                             std::to_string(message.count) + " " + info_of(message.type).name + ")";
    const auto take = [&](const char* role) {
      return batch.take(role + name, (message.count + pes()) * width, width, spec.buffers);
    };
    const auto steps = static_cast<int>(message.steps % size);
    messages_.push_back({message, take("dest of "), take("source of "), (rank + steps) % size,
                         (rank + size - steps) % size});
  }
}

void MessagesTrial::write_inputs(Image& image, uint64_t seed) {
  seed_ = seed;
  const int rank = batch_.team().rank();
  const Bytes period = moved_period(seed_, rank);
  size_t first = 0;
  for (const Placed& message : messages_) {
    repeat(image.at(message.source), message.bytes_from(rank), period, first++);
  }
}

// A send may wait for its receive, so all members take the messages in the order of their senders.
int MessagesTrial::call_alone(OptionalStream stream, const warpshmem_message_t& out,
                              const warpshmem_message_t& in) const {
  const nvshmem_team_t team = batch_.team().handle;
  const int rank = batch_.team().rank();
  if (in.peer == rank) return CALL_TYPED(stream, send_recv, team, &out, 1, &in, 1);
  int code = 0;
  for (const bool sends : {rank<in.peer, rank> in.peer}) {
    code |= sends ? CALL_TYPED(stream, send, team, out.buffer, out.count, out.type, out.peer)
                  : CALL_TYPED(stream, recv, team, in.buffer, in.count, in.type, in.peer);
  }
  return code;
}

int MessagesTrial::call(OptionalStream stream) const {
  std::vector<warpshmem_message_t> sends;
  std::vector<warpshmem_message_t> receives;
  for (const Placed& each : messages_) {
    sends.push_back({batch_.address(each.source), each.count_from(batch_.team().rank()), each.type,
                     each.receiver});
    receives.push_back(
        {batch_.address(each.destination), each.count_from(each.sender), each.type, each.sender});
  }
  if (is_group_) {
    return CALL_TYPED(stream, send_recv, batch_.team().handle, sends.data(), sends.size(),
                      receives.data(), receives.size());
  }
  int code = 0;
  for (size_t i = 0; i < sends.size(); ++i) code |= call_alone(stream, sends[i], receives[i]);
  return code;
}

void MessagesTrial::write_results(Image& expected, const Image& /*actual*/) {
  size_t first = 0;
  for (const Placed& message : messages_) {
    repeat(expected.at(message.destination), message.bytes_from(message.sender),
           moved_period(seed_, message.sender), first++);
  }
}

AlltoallvTrial::AlltoallvTrial(Trials& batch, const Spec& spec) : batch_(batch), spec_(spec) {
  const std::string name = "alltoallv(up to " + std::to_string(spec.most_rows) + " rows of " +
                           std::to_string(spec.row_length) + " " + info_of(spec.type).name +
                           (spec.counts == Counts::on_host ? ", host" : ", backend") + " counts" +
                           (spec.has_offsets ? " and offsets)" : ")");
  const size_t bytes = rows_in_buffer() * row_bytes();
  destination_ = batch.take("dest of " + name, bytes, info_of(spec.type).width, spec.buffers);
  source_ = batch.take("source of " + name, bytes, info_of(spec.type).width, spec.buffers);
  const size_t table_bytes = 2 * sizeof(int64_t) * pes();
  received_table_ = batch.take("table of " + name, table_bytes, 8, Buffers::ordinary);
  sent_table_ = batch.take("table of " + name, table_bytes, 8, Buffers::symmetric);
}

std::vector<int64_t> AlltoallvTrial::table_of(int rank, bool is_sent) const {
  const auto size = static_cast<size_t>(batch_.team().size());
  std::vector<int64_t> table(2 * size);
  size_t next = 0;
  for (size_t peer = 0; peer < size; ++peer) {
    const uint64_t bits =
        hash(seed_of_counts_ + (is_sent ? rank * size + peer : peer * size + rank));
    const size_t rows = bits % 4 == 0 ? 0 : 1 + bits / 4 % spec_.most_rows;
    table[peer] = static_cast<int64_t>(rows);
    table[size + peer] =
        static_cast<int64_t>(spec_.has_offsets ? (size - 1 - peer) * (spec_.most_rows + 1) : next);
    next += rows;
  }
  return table;
}

void AlltoallvTrial::write_inputs(Image& image, uint64_t seed) {
  seed_ = seed;
  const int rank = batch_.team().rank();
  repeat(image.at(source_), rows_in_buffer() * row_bytes(), moved_period(seed_, rank));
  if (spec_.counts == Counts::on_host) return;
  seed_of_counts_ = hash(seed);
  for (const bool is_sent : {false, true}) {
    const std::vector<int64_t> table = table_of(rank, is_sent);
    std::memcpy(image.at(is_sent ? sent_table_ : received_table_), table.data(),
                table.size() * sizeof(int64_t));
  }
}

int AlltoallvTrial::call(OptionalStream stream) const {
  const Team& team = batch_.team();
  const std::vector<int64_t> received_on_host = table_of(team.rank(), false);
  const std::vector<int64_t> sent_on_host = table_of(team.rank(), true);
  const auto slices = [&](const std::vector<int64_t>& on_host, Slot slot) -> warpshmem_slices_t {
    const int64_t* const table = spec_.counts == Counts::on_host
                                     ? on_host.data()
                                     : reinterpret_cast<const int64_t*>(batch_.address(slot));
    return {table, spec_.has_offsets ? table + team.size() : nullptr, rows_in_buffer()};
  };
  const warpshmem_slices_t received = slices(received_on_host, received_table_);
  const warpshmem_slices_t sent = slices(sent_on_host, sent_table_);
  return CALL_TYPED(stream, alltoallv, team.handle, batch_.address(destination_), &received,
                    batch_.address(source_), &sent, spec_.row_length, spec_.type);
}

void AlltoallvTrial::write_results(Image& expected, const Image& /*actual*/) {
  const int size = batch_.team().size();
  const int rank = batch_.team().rank();
  const std::vector<int64_t> received = table_of(rank, false);
  for (int peer = 0; peer < size; ++peer) {
    repeat(expected.at(destination_ + received[size + peer] * row_bytes()),
           received[peer] * row_bytes(), moved_period(seed_, peer),
           table_of(peer, true)[size + rank] * row_bytes());
  }
}

}  // namespace conformance
