#include "transports/ibgda/queue_set.h"

#include <bit>
#include <cstring>

#include "runtime/base/log.h"

namespace warpshmem::ibgda {

static_assert(sizeof(mlx5_wqe_av) == kAddressVectorBytes);

QueueSet::QueueSet(Plan plan)
    : plan_(std::move(plan)),
      keys_(plan_.initiator, plan_.heap_span, plan_.pes, plan_.nics.size()),
      doorbells_(plan_.nics, size(), plan_.initiator, plan_.handler) {
  const bool for_kernels = plan_.initiator.is_gpu();
  queues_ = {.pairs_per_pe = plan_.counts.pairs_per_pe,
             .rails = plan_.counts.rails,
             .chunks = keys_.chunks(),
             .pair_mask = is_dc() ? size() - 1 : ~0U,
             .depth = plan_.counts.depth,
             .address_wqebbs = is_dc() ? 1U : 0U,
             .activity_shift =
                 static_cast<std::uint8_t>(std::bit_width((endpoints() - 1) / Activity::kBits)),
             .has_big_endian_replies = plan_.nics.front().has_big_endian_replies(),
             .can_read_heap = for_kernels || plan_.heap_in_host_memory};
  const BounceSlots::Shape bounce = BounceSlots::shape(!for_kernels);
  staging_ = share<MemoryRegion>(
      std::size_t{bounce.groups} * bounce.slots_in_group * bounce.slot_bytes, "staging slots",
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
  const std::size_t pair_bytes = sizeof(StatusPage) + std::size_t{queues_.depth} * kWqebbBytes;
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
        .is_dc = is_dc(),
        .place_on_nic = pair / queues_.rails,
        .depth = queues_.depth,
        .register_page = doorbells_.page_of(pair),
        .ring = place_of(queues_.rings + std::size_t{pair} * queues_.depth * kWqebbBytes),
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
  if (is_dc()) addresses_.resize(plan_.pes * addresses_per_pe());
  const std::size_t locks_at =
      image.size() + (is_dc() ? distance_to_address(addresses_.size()) : sizeof(Activity));
  bookkeeping_.emplace(locks_at + BounceSlots::shape(!plan_.initiator.is_gpu()).groups *
                                      sizeof(*queues_.bounce_locks),
                       plan_.initiator);
  queues_.pairs = reinterpret_cast<QueuePair*>(bookkeeping_->data());
  queues_.activity = reinterpret_cast<Activity*>(queues_.pairs + pairs.size());
  queues_.bounce_locks = reinterpret_cast<std::uint32_t*>(bookkeeping_->data() + locks_at);
  bookkeeping_->write(queues_.pairs, image);
  bookkeeping_->write(queues_.bounce_locks, to_wire(std::uint32_t{1}));  // see BounceSlots
  forget_activity();
}

std::size_t QueueSet::distance_to_address(std::size_t index) const {
  return round_up(sizeof(Activity) + padded_endpoints() * sizeof(DcEndpoint), sizeof(DcAddress)) +
         index * sizeof(DcAddress);
}

void QueueSet::forget_activity() const {
  bookkeeping_->write(queues_.activity, Bytes(sizeof(Activity)));
  if (!is_dc()) return;
  std::vector<DcEndpoint> flushed(endpoints());
  for (std::uint32_t index = 0; index < endpoints(); ++index) {
    const std::size_t address = static_cast<std::size_t>(peer_of(index)) * addresses_per_pe() +
                                index % queues_.pairs_per_pe % addresses_per_pe();
    flushed[index] = {0, static_cast<std::uint32_t>(distance_to_address(address))};
  }
  bookkeeping_->write(queues_.activity + 1, std::as_bytes(std::span(flushed)));
}

std::uint32_t QueueSet::staging_key(std::uint32_t pair) const {
  return big_endian(staging_->on_rail[rail_of(pair)]->lkey);
}

std::string QueueSet::description() const {
  const bool for_kernels = plan_.initiator.is_gpu();
  return concat(for_kernels ? "kernels" : "host threads", " have ",
                is_dc() ? size() : queues_.pairs_per_pe, " x ", queues_.depth,
                is_dc() ? " WQEBBs in DC initiators, " : " requests for each PE, ",
                format_bytes(rings().range().bytes), " of ", rings().is_on_gpu() ? "GPU" : "host",
                " memory, and ",
                doorbells_.are_relayed() ? "a CPU thread rings for them" : "ring by themselves");
}

void QueueSet::write_numbers(int pe, WireWriter& to) const {
  for (std::uint32_t qp = 0; qp < queues_.pairs_per_pe; ++qp) {
    to.put(connections_[static_cast<std::size_t>(pe) * queues_.pairs_per_pe + qp].number());
  }
}

void QueueSet::connect_rc(int pe, std::span<const Path> paths, const Keys& heap_start,
                          WireReader& numbers) {
  for (std::uint32_t qp = 0; qp < queues_.pairs_per_pe; ++qp) {
    const std::size_t pair = static_cast<std::size_t>(pe) * queues_.pairs_per_pe + qp;
    connections_[pair].connect(paths[rail_of(qp)], numbers.get<std::uint32_t>());
    bookkeeping_->write(&queues_.pairs[pair].flush_key, to_wire(heap_start[rail_of(qp)]));
  }
}

void QueueSet::connect_dc(int pe, std::span<const std::vector<mlx5_wqe_av>> targets,
                          const Keys& heap_start) {
  const std::size_t first = static_cast<std::size_t>(pe) * addresses_per_pe();
  const auto own = std::span(addresses_).subspan(first, addresses_per_pe());
  for (std::uint32_t index = 0; index < own.size(); ++index) {
    std::memcpy(own[index].address_vector, &targets[rail_of(index)].at(index / queues_.rails),
                kAddressVectorBytes);
    own[index].flush_key = heap_start[rail_of(index)];
  }
  bookkeeping_->write(reinterpret_cast<char*>(queues_.activity) + distance_to_address(first),
                      std::as_bytes(own));
}

std::optional<int> QueueSet::peer_named_in(const char* wqebb) const {
  const auto found = std::ranges::find_if(addresses_, [&](const DcAddress& address) {
    return std::memcmp(address.address_vector, wqebb + sizeof(mlx5_wqe_ctrl_seg),
                       kAddressVectorBytes) == 0;
  });
  if (found == addresses_.end()) return std::nullopt;
  return static_cast<int>((found - addresses_.begin()) / addresses_per_pe());
}

void QueueSet::post(std::uint32_t endpoint, const Wqe& wqe) const {
  if (plan_.initiator.is_gpu()) return plan_.initiator.kernels->post(queues_, endpoint, wqe);
  SendQueue(queues_, endpoint).post(wqe, false);
}

std::vector<std::string> describe_busy_pairs(const DeviceState& state, const WordReader& read) {
  std::vector<std::string> texts;
  constexpr unsigned kMostListed = 8;
  const IbgdaQueues& queues = state.ibgda;
  unsigned busy = 0;
  const bool is_dc = queues.address_wqebbs != 0;
  const std::size_t pairs =
      is_dc ? queues.pair_mask + 1
            : std::size_t{queues.pairs_per_pe} * static_cast<std::size_t>(state.n_pes);
  for (std::size_t index = 0; index < pairs; ++index) {
    const QueuePair& pair = queues.pairs[index];
    // `progress` keeps 31 bits of its count.
    const auto count = [](std::uint32_t wqebbs) { return wqebbs << 1 >> 1; };
    const std::uint32_t reserved = count(value_of(pair.reserved, read));
    if (reserved == 0) continue;
    const std::uint32_t known = value_of(pair.progress, read) / 2;
    const CompletionTail tail = {value_of(queues.status[index].completion[15], read)};
    const std::uint32_t done = count(known + tail.news_since(known, queues.address_wqebbs));
    if (done == reserved || ++busy > kMostListed) continue;
    const std::string name = is_dc ? concat("DC initiator ", index)
                                   : concat("queue pair ", index % queues.pairs_per_pe, " to PE ",
                                            index / queues.pairs_per_pe);
    texts.push_back(concat(name, ": ", reserved, " posted, ", count(value_of(pair.rung, read)),
                           " rung, ", done, " complete"));
  }
  if (busy > kMostListed) texts.push_back(concat("and ", busy - kMostListed, " more"));
  return texts;
}

}  // namespace warpshmem::ibgda
