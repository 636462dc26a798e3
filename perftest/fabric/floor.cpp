// What a libfabric provider does between the host memory of two processes on this machine, with one
// call for each operation and no protocol of ours. The proxy is measured against it. With several
// threads, each has an endpoint of its own and moves an equal share.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <future>
#include <iostream>

#include "runtime/base/deadline.h"
#include "runtime/base/parse.h"
#include "transports/host_pages.h"
#include "transports/proxy/device_choice.h"
#include "transports/proxy/endpoint.h"

namespace warpshmem::proxy {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{64} << 20;
constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
constexpr std::size_t kWindow = 8;
constexpr std::size_t kMostThreads = 16;
constexpr int kRoundTrips = 2000;
constexpr int kRepetitions = 5;
constexpr Seconds kLongestWait{20};

/// What one thread tells its peer in the other process, in memory that both map.
struct PeerSlot {
  std::array<std::byte, 256> address;
  RemoteKey key;
};

struct Shared {
  std::array<std::array<PeerSlot, 2>, kMostThreads> slots;
  std::atomic<std::size_t> arrivals;  ///< at barriers, of all threads of both processes
};

struct Place {
  int rank;
  std::size_t thread;
  std::size_t threads;
};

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
  Side(const std::string& provider, Place place, Shared& shared)
      : rank_(place.rank),
        place_(place),
        arrivals_(shared.arrivals),
        slots_(shared.slots.at(place.thread)),
        pages_(kBufferBytes / kPieceBytes / place.threads * kPieceBytes, nullptr),
        endpoint_(loopback_device(provider), 2) {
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
  }

  /// Prints a row for each figure, as warpshmem-perf --csv does.
  void measure() {
    barrier();
    endpoint_.add_peer(peer(), slots_[peer()].address);
    if (prints()) std::cout << "case,median_us,gb_per_s,check,provider\n";
    const double one_way = median_of([this] { ping_pong(); }) / kRoundTrips / 2;
    report("fabric/send/8B", 8, one_way, rank_ == 1 && place_.thread == 0 ? 8 : 0);
    report_bandwidth("fabric/send/64MiB", [this] { stream_messages(); }, rank_ == 1);
    report_bandwidth("fabric/write/64MiB", [this] { transfer(&Endpoint::write); }, rank_ == 1);
    report_bandwidth("fabric/read/64MiB", [this] { transfer(&Endpoint::read); }, rank_ == 0);
  }

 private:
  [[nodiscard]] int peer() const { return 1 - rank_; }
  [[nodiscard]] bool prints() const { return rank_ == 0 && place_.thread == 0; }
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
    ++arrivals_;
    ++barriers_;
    poll_until([&] { return arrivals_ >= barriers_ * 2 * place_.threads; });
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
    for (int trip = 0; place_.thread == 0 && trip < kRoundTrips; ++trip) {
      if (rank_ == 0) send(word);
      receive(word);
      finish_all();
      if (rank_ == 1) send(word);
    }
  }

  void stream_messages() {
    for (std::size_t offset = 0; offset < buffer_.size(); offset += kPieceBytes) {
      const auto piece = buffer_.subspan(offset, kPieceBytes);
      rank_ == 0 ? send(piece) : receive(piece);
    }
  }

  void transfer(decltype(&Endpoint::write) move) {
    for (std::size_t offset = 0; rank_ == 0 && offset < buffer_.size(); offset += kPieceBytes) {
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
    report(name, buffer_.size() * place_.threads, median_of(work),
           has_received ? buffer_.size() : 0);
  }

  void report(const char* name, std::size_t bytes, double seconds, std::size_t received) {
    const auto is_peers = [this](std::byte value) { return value == pattern_of(peer()); };
    if (!std::ranges::all_of(buffer_.first(received), is_peers)) {
      throw Error(Status::internal, name, " moved wrong data");
    }
    barrier();
    if (!prints()) return;
    std::cout << name << ',' << seconds * 1e6 << ',' << static_cast<double>(bytes) / seconds / 1e9
              << ",ok," << endpoint_.description() << '\n';
  }

  int rank_;
  Place place_;
  std::atomic<std::size_t>& arrivals_;
  std::size_t barriers_ = 0;
  std::array<PeerSlot, 2>& slots_;
  HostPages pages_;  ///< of the kind that the proxy has
  std::span<std::byte> buffer_{pages_.data(), pages_.size()};
  std::array<Operation, kWindow> operations_;
  std::vector<Operation*> free_;
  Endpoint endpoint_;
  Region region_;
  Region messages_;
};

void run_threads(const std::string& provider, int rank, std::size_t threads, Shared& shared) {
  std::deque<Side> sides;
  for (std::size_t i = 0; i < threads; ++i)
    sides.emplace_back(provider, Place{rank, i, threads}, shared);
  std::vector<std::future<void>> runs;
  runs.reserve(threads);
  for (Side& side : sides) runs.push_back(std::async(std::launch::async, &Side::measure, &side));
  for (std::future<void>& each : runs) each.get();
}

int run(const std::string& provider, std::size_t threads) {
  void* const memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Error(Status::out_of_memory, "no shared memory");
  Shared& shared = *new (memory) Shared{};
  const pid_t child = fork();
  if (child < 0) throw Error(Status::internal, "cannot start a second process");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  run_threads(provider, child == 0 ? 1 : 0, threads, shared);
  int status = 0;
  if (child != 0) waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace warpshmem::proxy

int main(int count, char** arguments) {
  using warpshmem::proxy::kMostThreads;
  const auto threads =
      static_cast<std::size_t>(count == 3 ? warpshmem::parse_integer(arguments[2]).value_or(0) : 1);
  if (count < 2 || count > 3 || arguments[1][0] == '-' || threads < 1 || threads > kMostThreads) {
    std::cerr << "Usage: warpshmem-fabric-floor PROVIDER [THREADS]   (such as tcp or shm, and 1 to "
              << kMostThreads << ")\n";
    return 2;
  }
  try {
    return warpshmem::proxy::run(arguments[1], threads);
  } catch (const std::exception& error) {
    std::cerr << "warpshmem-fabric-floor: " << error.what() << '\n';
    return 1;
  }
}
