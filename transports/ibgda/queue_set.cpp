#include "transports/ibgda/queue_set.h"

#include <bit>

#include "runtime/base/log.h"

namespace warpshmem::ibgda {
namespace {

// Kernels have many threads that each copy slowly, and the host few that copy fast.
constexpr std::uint32_t kKernelBounceGroups = 256;
constexpr std::uint32_t kKernelSlotBytes = 512;
constexpr std::uint32_t kHostBounceGroups = 16;
constexpr std::uint32_t kHostSlotBytes = 128 << 10;

/// Numbers that rise by one. A NIC mostly hands them out so, which keeps connect_info() short.
struct Run {
  std::uint32_t first;
  std::uint32_t count;
};

}  // namespace

QueueSet::QueueSet(Plan plan)
    : plan_(std::move(plan)),
      keys_(plan_.initiator, plan_.heap_span, plan_.pes, plan_.nics.size()),
      doorbells_(plan_.nics, size(), plan_.initiator, plan_.handler) {
  const bool for_kernels = plan_.initiator.is_gpu();
  queues_ = {
      .pairs_per_pe = plan_.pairs_per_pe,
      .rails = static_cast<std::uint32_t>(plan_.nics.size()),
      .chunks = keys_.chunks(),
      .depth = plan_.depth,
      .bounce_groups = for_kernels ? kKernelBounceGroups : kHostBounceGroups,
      .slot_bytes = for_kernels ? kKernelSlotBytes : kHostSlotBytes,
      .activity_shift = static_cast<std::uint8_t>(std::bit_width((size() - 1) / Activity::kBits)),
      .has_big_endian_replies = plan_.nics.front().has_big_endian_replies(),
      .can_read_heap = for_kernels || plan_.heap_in_host_memory};
  const std::size_t slots =
      std::size_t{queues_.bounce_groups} * (for_kernels ? BounceSlots::kGpuSlots : 1);
  staging_ = share<MemoryRegion>(
      slots * queues_.slot_bytes, "staging slots",
      [](const Nic& nic, Range range) { return nic.register_payload(range, 0, false); });
  queues_.staging = staging().data();
  make_rings();
  make_connections();
  make_bookkeeping();
  relay_ = doorbells_.start_relay(plan_.fail);
}

template <class Registration, class Register>
std::unique_ptr<QueueSet::Shared<Registration>> QueueSet::share(std::size_t bytes, const char* what,
                                                                Register register_on) const {
  const auto attempt = [&](NicBuffer::Where where) {
    auto shared = std::make_unique<Shared<Registration>>(
        Shared<Registration>{NicBuffer(bytes, plan_.initiator, where), {}});
    for (const Nic& nic : plan_.nics) {
      shared->on_rail.push_back(register_on(nic, shared->buffer.range()));
    }
    return shared;
  };
  try {
    if (plan_.initiator.is_gpu()) return attempt(NicBuffer::Where::with_initiator);
  } catch (const Error& error) {
    log_info("the kernels' ", what, " go to host memory: ", error.what());
  }
  return attempt(NicBuffer::Where::on_host);
}

void QueueSet::make_rings() {
  const std::size_t pair_bytes = sizeof(StatusPage) + std::size_t{plan_.depth} * kWqebbBytes;
  rings_ = share<Umem>(padded_size() * pair_bytes, "rings",
                       [](const Nic& nic, Range range) { return nic.register_queues(range); });
  queues_.status = reinterpret_cast<StatusPage*>(rings().data());
  queues_.rings = reinterpret_cast<char*>(queues_.status + padded_size());
  const Bytes never_written(sizeof(StatusPage::completion), std::byte{0xff});
  for (std::uint32_t pair = 0; pair < size(); ++pair) {
    rings().write(queues_.status[pair].completion, never_written);
  }
  if (!doorbells_.are_relayed()) return;
  for (const Nic& nic : plan_.nics) {
    relay_records_.push_back(nic.register_queues(doorbells_.relay_memory().range()));
  }
}

void QueueSet::make_connections() {
  connections_.reserve(size());
  for (std::uint32_t pair = 0; pair < size(); ++pair) {
    const auto place_of = [&](const void* address) {
      return UmemPlace{rings_->on_rail[rail_of(pair)]->umem_id,
                       address_bits(address) - address_bits(rings().data())};
    };
    const StatusPage& status = queues_.status[pair];
    Connection::Layout layout = {
        .depth = plan_.depth,
        .register_page = doorbells_.page_of(pair),
        .ring = place_of(queues_.rings + std::size_t{pair} * plan_.depth * kWqebbBytes),
        .records = place_of(status.records),
        .completion = place_of(status.completion),
        .completion_records = place_of(status.completion_records)};
    if (doorbells_.are_relayed()) {
      layout.records = {relay_records_[rail_of(pair)]->umem_id, doorbells_.relay_records(pair)};
    }
    connections_.emplace_back(nic_of(pair), layout);
  }
}

void QueueSet::make_bookkeeping() {
  std::vector<QueuePair> pairs(padded_size());
  for (std::uint32_t pair = 0; pair < size(); ++pair) {
    pairs[pair].doorbell = doorbells_.target_of(pair);
    pairs[pair].number = connections_[pair].number();
    pairs[pair].staging_key = staging_key(pair);
  }
  const ByteView image = std::as_bytes(std::span(pairs));
  bookkeeping_.emplace(
      image.size() + sizeof(Activity) + queues_.bounce_groups * sizeof(*queues_.bounce_locks),
      plan_.initiator);
  queues_.pairs = reinterpret_cast<QueuePair*>(bookkeeping_->data());
  queues_.activity = reinterpret_cast<Activity*>(queues_.pairs + pairs.size());
  queues_.bounce_locks = reinterpret_cast<std::uint32_t*>(queues_.activity + 1);
  bookkeeping_->write(queues_.pairs, image);
  bookkeeping_->write(queues_.bounce_locks, to_wire(std::uint32_t{1}));  // see BounceSlots
}

std::uint32_t QueueSet::staging_key(std::uint32_t pair) const {
  return big_endian(staging_->on_rail[rail_of(pair)]->lkey);
}

std::string QueueSet::description() const {
  const bool for_kernels = plan_.initiator.is_gpu();
  return concat(for_kernels ? "kernels" : "host threads", " have ", plan_.pairs_per_pe, " x ",
                plan_.depth, " requests for each PE, ", format_bytes(rings().range().bytes), " of ",
                rings().is_on_gpu() ? "GPU" : "host", " memory, and ",
                doorbells_.are_relayed() ? "a CPU thread rings for them" : "ring by themselves");
}

Bytes QueueSet::connect_info() const {
  WireWriter writer;
  for (std::size_t rail = 0; rail < plan_.nics.size(); ++rail) {
    std::vector<Run> runs;
    for (std::size_t pair = rail; pair < size(); pair += plan_.nics.size()) {
      const std::uint32_t number = connections_[pair].number();
      if (runs.empty() || runs.back().first + runs.back().count != number)
        runs.push_back({number, 0});
      ++runs.back().count;
    }
    writer.put_bytes(std::as_bytes(std::span(runs)));
  }
  return writer.take();
}

void QueueSet::connect(int my_pe, int pe, std::span<const Path> paths, const Keys& heap_start,
                       ByteView peer_info) {
  const std::uint32_t rails = queues_.rails;
  WireReader by_rail(peer_info);
  for (std::uint32_t rail = 0; rail < rails; ++rail) {
    WireReader runs(by_rail.get_bytes());
    Run run = {};
    std::uint32_t place = static_cast<std::uint32_t>(my_pe) * (plan_.pairs_per_pe / rails);
    for (std::uint32_t qp = rail; qp < plan_.pairs_per_pe; qp += rails, ++place) {
      for (; place >= run.count; run = runs.get<Run>()) place -= run.count;
      const std::size_t pair = static_cast<std::size_t>(pe) * plan_.pairs_per_pe + qp;
      connections_[pair].connect(paths[rail], run.first + place);
      bookkeeping_->write(&queues_.pairs[pair].flush_key, to_wire(heap_start[rail]));
    }
  }
}

void QueueSet::post(std::uint32_t pair, const Wqe& wqe) const {
  if (plan_.initiator.is_gpu()) return plan_.initiator.kernels->post(queues_, pair, wqe);
  SendQueue(queues_, pair).post(wqe, false);
}

std::vector<std::string> describe_busy_pairs(const DeviceState& state, const WordReader& read) {
  std::vector<std::string> texts;
  constexpr unsigned kMostListed = 8;
  const IbgdaQueues& queues = state.ibgda;
  unsigned busy = 0;
  const std::size_t pairs =
      std::size_t{queues.pairs_per_pe} * static_cast<std::size_t>(state.n_pes);
  for (std::size_t index = 0; index < pairs; ++index) {
    const QueuePair& pair = queues.pairs[index];
    // `progress` keeps 31 bits of its count.
    const auto count = [](std::uint32_t wqebbs) { return wqebbs << 1 >> 1; };
    const std::uint32_t reserved = count(value_of(pair.reserved, read));
    if (reserved == 0) continue;
    const std::uint32_t known = value_of(pair.progress, read) / 2;
    const CompletionTail tail = {value_of(queues.status[index].completion[15], read)};
    const std::uint32_t done = count(known + tail.news_since(known));
    if (done == reserved || ++busy > kMostListed) continue;
    texts.push_back(concat("queue pair ", index % queues.pairs_per_pe, " to PE ",
                           index / queues.pairs_per_pe, ": ", reserved, " posted, ",
                           count(value_of(pair.rung, read)), " rung, ", done, " complete"));
  }
  if (busy > kMostListed) texts.push_back(concat("and ", busy - kMostListed, " more"));
  return texts;
}

}  // namespace warpshmem::ibgda
