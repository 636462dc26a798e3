#include "fabric.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "rules.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::size_t kWireBytes = 1 << 20;
/// High, so that a QPN needs all of its 24 bits.
constexpr std::uint32_t kFirstStation = 0x801;
constexpr std::uint32_t kLastStation = 0xfff;

int open_in_fabric(const std::string& name, int flags) {
  return open((settings().fabric + "/" + name).c_str(), O_RDWR | O_CLOEXEC | flags, 0600);
}

int open_station(std::uint32_t number, int flags) {
  return open_in_fabric("station-" + std::to_string(number), flags);
}

template <class Contents>
Contents* map_file(int fd) {
  void* memory = MAP_FAILED;
  if (fd >= 0 && ftruncate(fd, sizeof(Contents)) == 0) {
    memory = mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }
  if (memory == MAP_FAILED) {
    broken("setting", "no file can be mapped in %s: %s", settings().fabric.c_str(),
           std::strerror(errno));
  }
  return static_cast<Contents*>(memory);
}

std::size_t footprint(std::uint32_t payload_bytes) {
  return sizeof(Packet) + (payload_bytes + 15) / 16 * 16;
}

}  // namespace

/// A packet that starts near the end runs on into the slack, so that each is contiguous.
struct Wire::Shared {
  alignas(64) std::atomic<std::uint64_t> sent;
  alignas(64) std::atomic<std::uint64_t> taken;
  alignas(64) std::byte bytes[kWireBytes + sizeof(Packet) + kMostPacketBytes];
};

Wire::Wire(const char* kind, std::uint32_t from, std::uint32_t to) {
  const int fd = open_in_fabric(kind + std::to_string(from) + "-" + std::to_string(to), O_CREAT);
  shared_ = map_file<Shared>(fd);
  close(fd);
}

Packet* Wire::append(const Packet& header, std::uint32_t payload_bytes) {
  const std::uint64_t end = position_ + footprint(payload_bytes);
  if (end - shared_->taken.load(std::memory_order_acquire) > kWireBytes) return nullptr;
  auto* packet = new (shared_->bytes + position_ % kWireBytes) Packet(header);
  packet->payload_bytes = payload_bytes;
  position_ = end;
  return packet;
}

bool Wire::send() {
  if (shared_->sent.load(std::memory_order_relaxed) == position_) return false;
  shared_->sent.store(position_, std::memory_order_release);  // pairs with `front`
  return true;
}

Packet* Wire::front() {
  if (shared_->sent.load(std::memory_order_acquire) == position_) return nullptr;
  return reinterpret_cast<Packet*>(shared_->bytes + position_ % kWireBytes);
}

void Wire::pop() {
  position_ += footprint(front()->payload_bytes);
  shared_->taken.store(position_, std::memory_order_release);  // pairs with `append`
}

struct Station::Shared {
  std::atomic<std::uint32_t> wakes;
  std::atomic<bool> sleeping;
  std::atomic<bool> has_callers;
  std::atomic<bool> callers[kLastStation + 1];
  QpCard cards[kQpsPerStation];
};

Station::Station() : number_(kFirstStation) {
  while ((fd_ = open_station(number_, O_CREAT | O_EXCL)) < 0 && errno == EEXIST) {
    if (++number_ > kLastStation) broken("setting", "too many processes have used this fabric");
  }
  shared_ = map_file<Shared>(fd_);
  flock(fd_, LOCK_EX);  // until the process ends, which is how its peers learn of that
}

Station::Station(std::uint32_t number) : number_(number), fd_(open_station(number, 0)) {
  if (fd_ < 0 && errno == ENOENT) broken("path", "no process has QPNs of the form %#x...", number);
  shared_ = map_file<Shared>(fd_);
}

QpCard& Station::card(std::uint32_t qpn) const { return shared_->cards[qpn % kQpsPerStation]; }

bool Station::is_alive() const { return flock(fd_, LOCK_SH | LOCK_NB) != 0; }

void Station::go_dark() const { flock(fd_, LOCK_UN); }

std::uint32_t Station::wakes() const { return shared_->wakes; }

void Station::sleep(std::uint32_t wakes_seen, std::chrono::nanoseconds longest) const {
  const timespec timeout{longest.count() / 1'000'000'000, longest.count() % 1'000'000'000};
  shared_->sleeping = true;
  syscall(SYS_futex, &shared_->wakes, FUTEX_WAIT, wakes_seen, &timeout);
  shared_->sleeping = false;
}

void Station::wake() const {
  ++shared_->wakes;
  if (shared_->sleeping) syscall(SYS_futex, &shared_->wakes, FUTEX_WAKE, 1);
}

void Station::announce(std::uint32_t caller) const {
  shared_->callers[caller] = true;
  shared_->has_callers = true;
}

std::vector<std::uint32_t> Station::take_callers() const {
  std::vector<std::uint32_t> callers;
  if (!shared_->has_callers.exchange(false)) return callers;
  for (std::uint32_t caller = kFirstStation; caller <= kLastStation; ++caller) {
    if (shared_->callers[caller].exchange(false)) callers.push_back(caller);
  }
  return callers;
}

Link::Link(std::uint32_t here, std::uint32_t there)
    : peer(there),
      requests_out("requests-", here, there),
      replies_in("replies-", there, here),
      requests_in("requests-", there, here),
      replies_out("replies-", here, there) {
  peer.announce(here);
}

Link& Fabric::link_to(std::uint32_t qpn) {
  const std::uint32_t there = qpn / kQpsPerStation;
  return links.try_emplace(there, station.number(), there).first->second;
}

void Fabric::link_to_callers() {
  for (const std::uint32_t caller : station.take_callers()) link_to(caller * kQpsPerStation);
}

}  // namespace warpshmem::nic_model
