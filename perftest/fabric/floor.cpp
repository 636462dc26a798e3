// What a libfabric provider does between the host memory of two processes on this machine, with one
// call for each operation and no protocol of ours. The proxy is measured against it.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <iostream>

#include "runtime/base/deadline.h"
#include "transports/host_pages.h"
#include "transports/proxy/device_choice.h"
#include "transports/proxy/endpoint.h"

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{64} << 20;
constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
constexpr std::size_t kWindow = 8;
constexpr int kRoundTrips = 2000;
constexpr int kRepetitions = 5;
constexpr Seconds kLongestWait{20};

/// What one process tells the other, in memory that both map.
struct PeerSlot {
  std::array<std::byte, 256> address;
  RemoteKey key;
  std::atomic<int> barriers;
};
using PeerSlots = std::array<PeerSlot, 2>;

DeviceInfo loopback_device(const std::string& provider) {
  DeviceInfo device = find_device({.provider = provider, .interface = "lo"}, Machine());
  if (!device) {
    throw Error(Status::not_supported, "libfabric has no device for ", provider, ", but for ",
                usable_providers());
  }
  return device;
}

class Side {
 public:
  Side(const std::string& provider, int rank, PeerSlots& slots)
      : rank_(rank), slots_(slots), endpoint_(loopback_device(provider), 2) {
    for (Operation& operation : operations_) {
      operation.done = [this, &operation](std::size_t /*bytes*/, int error) {
        check_fabric(-error, "an operation");
        free_.push_back(&operation);
      };
      free_.push_back(&operation);
    }
    region_ = endpoint_.expose(buffer_.data(), buffer_.size());
    messages_ = endpoint_.register_buffers(buffer_.data(), buffer_.size());
    std::ranges::copy(endpoint_.address(), slots_[rank_].address.begin());
    slots_[rank_].key = region_.remote;
    barrier();
    endpoint_.add_peer(peer(), slots_[peer()].address);
  }

  /// Prints a row for each figure, as warpshmem-perf --csv does.
  void measure() {
    if (rank_ == 0) std::cout << "case,median_us,gb_per_s,check,provider\n";
    report("fabric/send/8B", 8, median_of([this] { ping_pong(); }) / kRoundTrips / 2, rank_ == 1);
    report_bandwidth("fabric/send/64MiB", [this] { stream_messages(); }, rank_ == 1);
    report_bandwidth("fabric/write/64MiB", [this] { transfer(&Endpoint::write); }, rank_ == 1);
    report_bandwidth("fabric/read/64MiB", [this] { transfer(&Endpoint::read); }, rank_ == 0);
  }

 private:
  [[nodiscard]] int peer() const { return 1 - rank_; }
  static std::byte pattern_of(int rank) { return static_cast<std::byte>(rank + 1); }

  template <class Condition>
  void poll_until(Condition holds) {
    for (const Deadline deadline = Deadline::after(kLongestWait); !holds();) {
      if (endpoint_.poll()) continue;
      if (deadline.passed()) throw Error(Status::internal, "the other process does not answer");
      sched_yield();
    }
  }

  void barrier() {
    const int mine = ++slots_[rank_].barriers;
    poll_until([&] { return slots_[peer()].barriers >= mine; });
  }

  /// `start(operation)` gives false if the provider has no room.
  template <class Start>
  void post(Start start) {
    poll_until([&] { return !free_.empty(); });
    Operation& operation = *free_.back();
    free_.pop_back();
    poll_until([&] { return start(operation); });
  }
  void finish_all() {
    poll_until([&] { return free_.size() == kWindow; });
  }

  void send(std::span<std::byte> data) {
    post([&](Operation& slot) { return endpoint_.send(peer(), data, messages_.descriptor, slot); });
  }
  void receive(std::span<std::byte> data) {
    post([&](Operation& slot) { return endpoint_.receive(data, messages_.descriptor, slot); });
  }

  void ping_pong() {
    const auto word = buffer_.first(8);
    for (int trip = 0; trip < kRoundTrips; ++trip) {
      if (rank_ == 0) send(word);
      receive(word);
      finish_all();
      if (rank_ == 1) send(word);
    }
  }

  void stream_messages() {
    for (std::size_t offset = 0; offset < kBufferBytes; offset += kPieceBytes) {
      const auto piece = buffer_.subspan(offset, kPieceBytes);
      rank_ == 0 ? send(piece) : receive(piece);
    }
  }

  void transfer(decltype(&Endpoint::write) move) {
    for (std::size_t offset = 0; rank_ == 0 && offset < kBufferBytes; offset += kPieceBytes) {
      const RemoteKey there = {slots_[1].key.key, slots_[1].key.start + offset};
      post([&](Operation& slot) {
        return (endpoint_.*move)(1, buffer_.subspan(offset, kPieceBytes), region_.descriptor, there,
                                 slot);
      });
    }
  }

  /// Seconds. The first run connects and warms up.
  template <class Work>
  double median_of(Work work) {
    std::ranges::fill(buffer_, pattern_of(rank_));
    std::vector<double> times;
    for (int run = 0; run <= kRepetitions; ++run) {
      barrier();
      const auto start = Deadline::Clock::now();
      work();
      finish_all();
      barrier();
      if (run != 0) times.push_back(Seconds(Deadline::Clock::now() - start).count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  template <class Work>
  void report_bandwidth(const char* name, Work work, bool has_received) {
    report(name, kBufferBytes, median_of(work), has_received);
  }

  void report(const char* name, std::size_t bytes, double seconds, bool has_received) {
    const auto is_peers = [this](std::byte value) { return value == pattern_of(peer()); };
    if (has_received && !std::ranges::all_of(buffer_.first(bytes), is_peers)) {
      throw Error(Status::internal, name, " moved wrong data");
    }
    barrier();
    if (rank_ != 0) return;
    std::cout << name << ',' << seconds * 1e6 << ',' << static_cast<double>(bytes) / seconds / 1e9
              << ",ok," << endpoint_.description() << '\n';
  }

  int rank_;
  PeerSlots& slots_;
  HostPages pages_{kBufferBytes, nullptr};  ///< of the kind that the proxy has
  std::span<std::byte> buffer_{pages_.data(), pages_.size()};
  std::array<Operation, kWindow> operations_;
  std::vector<Operation*> free_;
  Endpoint endpoint_;
  Region region_;
  Region messages_;
};

int run(const std::string& provider) {
  void* const shared =
      mmap(nullptr, sizeof(PeerSlots), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw Error(Status::out_of_memory, "no shared memory");
  PeerSlots& slots = *new (shared) PeerSlots{};
  const pid_t child = fork();
  if (child < 0) throw Error(Status::internal, "cannot start a second process");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  Side(provider, child == 0 ? 1 : 0, slots).measure();
  int status = 0;
  if (child != 0) waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace warpshmem::proxy

int main(int count, char** arguments) {
  if (count != 2 || arguments[1][0] == '-') {
    std::cerr << "Usage: warpshmem-fabric-floor PROVIDER   (such as tcp or shm)\n";
    return 2;
  }
  try {
    return warpshmem::proxy::run(arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << "warpshmem-fabric-floor: " << error.what() << '\n';
    return 1;
  }
}
