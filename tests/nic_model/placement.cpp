#include "placement.h"

#include <algorithm>

#include "chance.h"
#include "settings.h"

namespace warpshmem::nic_model {

namespace {

std::uint64_t connection_of(const Qp& qp, std::uint32_t requester) {
  return std::uint64_t{requester} << 32 | qp.id;
}

}  // namespace

Clock::time_point Placement::write(const Qp& qp, std::uint32_t requester, std::uint32_t rkey,
                                   Place to, std::span<const std::byte> bytes) {
  const auto at = [&](std::size_t offset) {
    return Store{qp.context->nic, connection_of(qp, requester), rkey, to + offset, true};
  };
  if (const Clock::duration delay = hostile_delay(settings().delay_us); delay.count() == 0) {
    post(at(0), bytes);
  } else {
    const std::size_t mtu = std::size_t{128} << qp.card->mtu;
    const std::size_t start = random_below((bytes.size() + mtu - 1) / mtu) * mtu;
    const std::size_t end = std::min(start + mtu, bytes.size());
    post(at(0), bytes.first(start));
    post(at(end), bytes.subspan(end));
    Store& late = stragglers_.emplace_back(at(start));
    late.due = Clock::now() + delay;
    late.bytes.assign(bytes.data() + start, bytes.data() + end);
  }
  Clock::time_point whole = {};
  for (const Store& late : stragglers_) {
    if (late.connection == connection_of(qp, requester)) whole = std::max(whole, late.due);
  }
  return whole;
}

void Placement::write_back(const Qp& qp, std::uint32_t rkey, Place to,
                           std::span<const std::byte> bytes) {
  post({qp.context->nic, 0, rkey, to, false}, bytes);
}

void Placement::post(Store store, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  std::deque<Store>& bus = on_bus_[store.nic];
  const Clock::duration delay = hostile_delay(settings().bus_us);
  if (bus.empty() && delay.count() == 0) return land(store, bytes);
  store.due = Clock::now() + delay;
  store.bytes.assign(bytes.begin(), bytes.end());
  bus.push_back(std::move(store));
}

void Placement::land(const Store& store, std::span<const std::byte> bytes) {
  if (!regions_.contains(store.rkey ^ Region::kRemoteKeyBit)) return;
  dma_.write(store.to, bytes.data(), bytes.size());
  if (store.is_write) ++writes_landed_;
}

template <class Choice>
bool Placement::take_stragglers(Choice is_chosen) {
  for (const Store& late : stragglers_) {
    if (is_chosen(late)) post({late.nic, late.connection, late.rkey, late.to, true}, late.bytes);
  }
  return std::erase_if(stragglers_, is_chosen) != 0;
}

void Placement::land_before_read(const Qp& qp, std::uint32_t requester) {
  take_stragglers(
      [&](const Store& late) { return late.connection == connection_of(qp, requester); });
  land_stores_of(*qp.context->nic);
}

void Placement::land_stores_of(const Nic& nic) {
  for (std::deque<Store>& bus = on_bus_[&nic]; !bus.empty(); bus.pop_front()) {
    land(bus.front(), bus.front().bytes);
  }
}

bool Placement::land_due() {
  const Clock::time_point now = Clock::now();
  bool any = take_stragglers([&](const Store& late) { return late.due <= now; });
  for (auto& [nic, bus] : on_bus_) {
    for (; !bus.empty() && bus.front().due <= now; bus.pop_front()) {
      land(bus.front(), bus.front().bytes);
      any = true;
    }
  }
  return any;
}

}  // namespace warpshmem::nic_model
