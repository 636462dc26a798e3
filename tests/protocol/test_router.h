// A router with two transports: the real P2P one within a node, and a fake network between nodes.
#pragma once

#include <optional>

#include "tests/protocol/fake_network.h"
#include "tests/protocol/groups.h"
#include "warpshmem/transport/router.h"

namespace warpshmem::testing {

/// `removed` makes a mutant whose flags and signals to mapped peers are relaxed.
enum class Release { kept, removed };

/// What one PE's links share.
struct Port {
  const DeviceState& state;
  FakeNetwork* network;  ///< null on one node, where its lock would hide races from TSan
  std::ptrdiff_t heap_stride;
  Release release;
};

/// One type for both transports, so that each algorithm is compiled once.
class Link {
 public:
  Link(const Port& port, int target, std::optional<warpshmem::Link> mapped)
      : port_(port), target_(target), mapped_(mapped) {}

  void put(const ThreadGroup& group, void* to, const void* from, std::size_t bytes,
           Completion completion) const;
  void get(const ThreadGroup& group, void* to, const void* from, std::size_t bytes,
           Completion completion) const;
  void put_strided(const ThreadGroup& group, const StridedWords& words) const;
  void get_strided(const ThreadGroup& group, const StridedWords& words) const;
  void store(void* to, std::uint64_t bits, unsigned width) const;
  void store_among_neighbours(void* to, std::uint64_t bits, unsigned width) const {
    store(to, bits, width);
  }
  void store_flags(void* to, Vector pair) const;
  void put_and_set(Thread poster, void* to, const void* from, std::size_t bytes,
                   std::uint64_t* flag, std::uint64_t value) const;
  [[nodiscard]] std::uint64_t load(const void* from, unsigned width) const;
  std::uint64_t atomic(const Atomic& atomic) const;

 private:
  using Kind = FakeNetwork::Kind;

  [[nodiscard]] std::ptrdiff_t distance() const {
    return (target_ - port_.state.my_pe) * port_.heap_stride;
  }
  void signal_after_put(const Atomic& signal) const;
  void send(Kind kind, const void* address, std::function<void()> land) const;
  void send_and_wait(Kind kind, const void* address, std::function<void()> land) const;

  Port port_;
  int target_;
  std::optional<warpshmem::Link> mapped_;
};

class TestRouter {
 public:
  explicit TestRouter(const Port& port) : port_(port), router_(port.state) {}

  [[nodiscard]] const DeviceState& state() const { return port_.state; }

  // Every operation takes a Link, which is where a test observes it.
  [[nodiscard]] static bool is_near(Target /*target*/) { return false; }
  [[nodiscard]] static bool is_near_for_atomics(Target /*target*/) { return false; }
  [[nodiscard]] P2p near(Target target) const { return router_.near(target); }

  [[nodiscard]] TestRouter here() const { return *this; }
  [[nodiscard]] Link mapped(int pe) const { return data({pe}); }
  [[nodiscard]] Link mapped_at(std::ptrdiff_t distance) const {
    return mapped(state().my_pe + static_cast<int>(distance / port_.heap_stride));
  }
  [[nodiscard]] Link unmapped(Target target) const { return data(target); }
  [[nodiscard]] std::ptrdiff_t mapped_distance(int pe) const { return router_.mapped_distance(pe); }
  [[nodiscard]] Link data(Target target) const;
  [[nodiscard]] Link atomics(Target target, const Atomic& atomic) const;

  /// For a PE on another node, `distance` leads to no memory.
  bool find_mapping(int pe, std::ptrdiff_t& distance) const;
  void fence() const;
  void drain() const;
  void drain(Target /*target*/) const { drain(); }
  [[noreturn]] void raise(DeviceError error, int detail) const { router_.raise(error, detail); }

 private:
  Port port_;
  Router router_;
};

}  // namespace warpshmem::testing
