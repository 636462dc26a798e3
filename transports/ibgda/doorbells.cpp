#include "transports/ibgda/doorbells.h"

#include <unistd.h>

#include "runtime/base/log.h"

namespace warpshmem::ibgda {
namespace {

/// A NIC has few registers and a doorbell names its pair, so pairs share them.
constexpr std::size_t kMostRegisters = 16;
constexpr std::size_t kRecordsBytes = 64;

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }
std::size_t place_in_page(const void* address) { return address_bits(address) % page_bytes(); }
void* page_holding(void* address) { return static_cast<char*>(address) - place_in_page(address); }

}  // namespace

Doorbells::Doorbells(std::span<const Nic> nics, std::size_t pairs, Initiator initiator,
                     std::string_view handler)
    : pairs_(pairs), near_(nics.front().port().pci) {
  for (const Nic& nic : nics) {
    std::vector<Uar>& own = registers_.emplace_back();
    while (own.size() < std::min(pairs / nics.size(), kMostRegisters)) {
      Uar uar = nic.allocate_register();
      if (!uar) break;
      own.push_back(std::move(uar));
    }
    if (own.empty()) throw system_failure(concat("getting a doorbell of ", nic.port().name()));
  }
  bool relays = handler.starts_with("cpu");
  try {
    if (initiator.is_gpu() && !relays) map_for_kernels(*initiator.kernels);
  } catch (const Error& error) {
    const std::string problem = concat(error.what(), "; that needs the NVIDIA driver's option ",
                                       "NVreg_RegistryDwords=\"PeerMappingOverride=1;\"");
    if (handler == "gpu") throw Error(Status::not_supported, problem);
    log_info("a CPU thread rings the NIC's doorbells for the GPU: ", problem);
    mappings_.clear();
    relays = true;
  }
  if (!relays) return;
  relay_.emplace(relay_records(pairs), initiator, NicBuffer::Where::on_host);
  relayed_.resize(pairs);
}

void Doorbells::map_for_kernels(KernelAccess& kernels) {
  for (const std::vector<Uar>& of_nic : registers_) {
    for (const Uar& uar : of_nic) {
      void* const page = page_holding(uar->reg_addr);
      if (mappings_.contains(page)) continue;
      mappings_.emplace(page, kernels.map_registers(page, page_bytes()));
    }
  }
}

const mlx5dv_devx_uar& Doorbells::register_of(std::size_t pair) const {
  const std::vector<Uar>& of_nic = registers_[pair % registers_.size()];
  return *of_nic[pair / registers_.size() % of_nic.size()];
}

std::uint64_t* Doorbells::target_of(std::size_t pair) const {
  if (relay_) return reinterpret_cast<std::uint64_t*>(relay_->data()) + pair;
  void* const address = register_of(pair).reg_addr;
  if (mappings_.empty()) return static_cast<std::uint64_t*>(address);
  auto* const page = static_cast<char*>(mappings_.at(page_holding(address)).address);
  return reinterpret_cast<std::uint64_t*>(page + place_in_page(address));
}

std::size_t Doorbells::relay_records(std::size_t pair) const {
  return round_up(pairs_ * sizeof(std::uint64_t), kRecordsBytes) + pair * kRecordsBytes;
}

std::unique_ptr<ProgressThread> Doorbells::start_relay(std::function<void(const Error&)> fail) {
  if (!relay_) return nullptr;
  const auto begin = [this] {
    log_info("the doorbell thread runs on CPUs ", Machine().bind_thread_near(near_));
  };
  return std::make_unique<ProgressThread>(
      "warpshmem-bell",
      ProgressThread::Callbacks{begin, [this] { return relay_news(); }, std::move(fail)});
}

// A doorbell has 16 bits of index and a ring at most 2^15 WQEBBs, so news always changes the word.
bool Doorbells::relay_news() {
  bool had_news = false;
  for (std::size_t pair = 0; pair < pairs_; ++pair) {
    const std::uint64_t doorbell = load_acquire(target_of(pair), 8);
    if (doorbell == std::exchange(relayed_[pair], doorbell)) continue;
    device_fence();
    auto* const records = reinterpret_cast<std::uint32_t*>(relay_->data() + relay_records(pair));
    store_after_fence(&records[1], record_for(end_in(doorbell)), 4);
    device_fence();
    store_to_register(static_cast<std::uint64_t*>(register_of(pair).reg_addr), doorbell);
    device_fence();
    had_news = true;
  }
  return had_news;
}

}  // namespace warpshmem::ibgda
