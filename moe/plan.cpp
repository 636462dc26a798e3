#include "moe/plan.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "moe/protocol/rows.h"
#include "moe/refusal.h"
#include "warpshmem/primitives/waiting.h"

namespace warpshmem::moe {
namespace {

constexpr int kMostHidden = 1 << 20;
constexpr int kMostTokens = 1 << 20;
constexpr double kMostSeconds = 1e6;

void require_within(const char* name, int value, int least, int most) {
  if (value >= least && value <= most) return;
  throw refusal(name, " is ", value, ", but must be from ", least, " to ", most);
}

class Topology {
 public:
  explicit Topology(const std::vector<int>& nodes) {
    std::vector<int> names;
    for (int rank = 0; const int name : nodes) {
      const auto node = static_cast<int>(std::ranges::find(names, name) - names.begin());
      if (node == std::ssize(names)) {
        names.push_back(name);
        members_.emplace_back();
      }
      node_of_.push_back(node);
      members_[node].push_back(rank++);
    }
  }

  [[nodiscard]] int nodes() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] int node_of(int rank) const { return node_of_[rank]; }
  [[nodiscard]] int size(int node) const { return static_cast<int>(members_[node].size()); }
  [[nodiscard]] int members_before(int node, int rank) const {
    return static_cast<int>(std::ranges::lower_bound(members_[node], rank) -
                            members_[node].begin());
  }
  [[nodiscard]] int place(int rank) const { return members_before(node_of(rank), rank); }

  /// A node's members take the other ranks in turn. So on equal nodes a rank's relays have its own
  /// place, which is the same rail of the network.
  [[nodiscard]] int relay(int source, int node) const {
    return members_[node][(source - members_before(node, source)) % size(node)];
  }
  /// Among the sources of that relay.
  [[nodiscard]] int turn(int source, int node) const {
    return (source - members_before(node, source)) / size(node);
  }
  [[nodiscard]] int most_turns(int node) const {
    return static_cast<int>(divide_up(node_of_.size() - size(node), size(node)));
  }
  /// The number of the node of `to` among those that `from` is not in.
  [[nodiscard]] int foreign_node(int from, int to) const {
    return node_of(to) - (node_of(to) > node_of(from) ? 1 : 0);
  }
  [[nodiscard]] int inbox(int source, int target) const {
    const int node = node_of(target);
    return node_of(source) == node ? place(source) : size(node) + turn(source, node);
  }

 private:
  std::vector<int> node_of_;
  std::vector<std::vector<int>> members_;
};

Peer describe_peer(const Topology& topology, int rank, int other, bool has_timeout) {
  const int node = topology.node_of(rank);
  const bool is_neighbour = topology.node_of(other) == node;
  const int turn = is_neighbour ? 0 : topology.turn(other, node);
  Peer peer = {.buffer = nullptr,
               .pe = kNone,
               .place = topology.place(other),
               .our_holder = is_neighbour ? other : topology.relay(rank, topology.node_of(other)),
               .its_holder = is_neighbour ? rank : topology.relay(other, node),
               .our_inbox = topology.inbox(rank, other),
               .its_inbox = topology.inbox(other, rank),
               .box_as_relay = topology.foreign_node(rank, other),
               .our_sums_inbox = topology.foreign_node(other, rank),
               .sums_outbox = turn,
               .area = is_neighbour ? 0 : 1 + turn};
  // Any rank may come to be sent to directly, and one that is masked may yet write to its box.
  if (has_timeout) {
    peer.our_inbox = peer.our_sums_inbox = rank;
    peer.its_inbox = peer.box_as_relay = peer.sums_outbox = other;
  }
  return peer;
}

/// Gives the bytes of the buffer.
std::size_t lay_out(Context& c, const Topology& topology) {
  int inboxes = topology.nodes() - 1;
  int outboxes = topology.nodes() - 1;
  int areas = 1;
  int writers = 1;
  for (int node = 0; node < topology.nodes(); ++node) {
    inboxes = std::max(inboxes, topology.size(node) + topology.most_turns(node));
    outboxes = std::max(outboxes, topology.most_turns(node));
    if (topology.size(node) > 1) areas = std::max(areas, 1 + topology.most_turns(node));
    if (c.timeout_ticks != 0) writers = std::max(writers, topology.size(node));
  }
  if (c.timeout_ticks != 0) {
    inboxes = c.ranks;
    outboxes = c.has_network ? c.ranks : 0;
  }
  constexpr std::size_t kAlignment = 256;
  const auto tokens = static_cast<std::size_t>(c.max_tokens);
  std::size_t box =
      c.header_bytes() + tokens * std::max(c.record_bytes(false), c.record_bytes(true));
  if (c.has_network) {
    box = std::max(box, c.weights_bytes() + tokens * (c.sum_row_bytes() + c.extras_bytes()));
  }
  box = round_up(box, kAlignment);
  const std::size_t area =
      round_up(tokens * c.top_k * (c.row_bytes() + c.extras_bytes()), kAlignment);
  c.writer_stride = writers > 1 ? area : 0;
  c.inboxes = {0, box};
  c.outboxes = {inboxes * box, box};
  c.areas = {c.outboxes.offset + outboxes * box, writers * area};
  c.weights_offset = c.areas.offset + areas * c.areas.stride;
  c.slot_bytes = round_up(c.weights_offset + c.weights_bytes(), kAlignment);
  c.slot_offset = round_up(sizeof(Control), kAlignment);
  return c.slot_offset + c.slots * c.slot_bytes;
}

}  // namespace

void check_options(const Options& options, int ranks) {
  require_within("the size of the team", ranks, 1, kMostRanks);
  require_within("experts", options.experts, 1, kMostExperts);
  require_within("hidden", options.hidden, kVectorValues, kMostHidden);
  require_within("top_k", options.top_k, 1, kMostChoices);
  require_within("max_tokens", options.max_tokens, 1, kMostTokens);
  require_within("sms", options.sms, 0, INT_MAX);
  require_within("in_flight", options.in_flight, 1, kMostSlots / 2);
  if (options.experts % ranks != 0) {
    throw refusal("experts is ", options.experts, ", but must be a multiple of the team's ", ranks,
                  " ranks");
  }
  if (options.hidden % kVectorValues != 0) {
    throw refusal("hidden is ", options.hidden, ", but must be a multiple of ", kVectorValues);
  }
  if (!(options.timeout >= 0 && options.timeout <= kMostSeconds)) {
    throw refusal("timeout is ", options.timeout,
                  ", but must be up to a million seconds, or 0 for none");
  }
  // Kernels count rows and spans in 32 bits, with room for a grid's stride.
  const auto spans = static_cast<int>(divide_up(options.hidden / kVectorValues, kSumSpanVectors));
  if (std::int64_t{options.max_tokens} * std::max(options.experts, ranks * spans) > INT_MAX / 2) {
    throw refusal("max_tokens is ", options.max_tokens, ", which is too many for this number of ",
                  "experts and this hidden size; dispatch the batch in parts");
  }
}

Plan make_plan(const Options& options, const std::vector<int>& nodes, int rank) {
  const Topology topology(nodes);
  Plan plan = {};
  Context& c = plan.context;
  c.rank = rank;
  c.ranks = static_cast<int>(nodes.size());
  c.neighbours = topology.size(topology.node_of(rank));
  c.experts = options.experts;
  c.local_experts = options.experts / c.ranks;
  c.hidden = options.hidden;
  c.top_k = options.top_k;
  c.max_tokens = options.max_tokens;
  c.is_half = options.type == Type::float16;
  c.has_narrow_sums = options.narrow_sums;
  c.has_network = topology.nodes() > 1;
  c.slots = 2 * options.in_flight;
  c.timeout_ticks =
      static_cast<uint32_t>(std::ceil(std::ldexp(options.timeout * 1e9, -kTickShift)));
  plan.bytes = lay_out(c, topology);
  for (int other = 0; other < c.ranks; ++other) {
    plan.peers.push_back(describe_peer(topology, rank, other, c.timeout_ticks != 0));
  }
  return plan;
}

}  // namespace warpshmem::moe
