// A TMA for CPU threads. It makes each copy as early or as late as PTX allows, by chance, and fails
// the test for any use that PTX forbids.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "tests/protocol/noise.h"
#include "warpshmem/copy/tma_copy.h"

namespace warpshmem::testing {

class ModelTma {
 public:
  static inline std::uint64_t tag = 1;
  static inline std::span<const char> shared_memory;
  static inline std::span<const char> stack;
  static inline std::atomic<std::size_t> stored_bytes = 0;

  /// Whether the calling thread has left nothing open, in flight, or unordered with its next
  /// access.
  static bool is_at_rest() {
    return own().barriers.empty() && own().stores.empty() && own().fenced;
  }

  template <class T>
  static T& of_block() {
    static T object;
    return object;
  }
  static std::uint64_t block_tag() { return tag; }

  static Space space_of(const void* address) {
    if (holds(shared_memory, address, 1)) return Space::shared;
    return holds(stack, address, 1) ? Space::other : Space::global;
  }

  static bool try_lock(std::uint32_t* lock) {
    return std::atomic_ref(*lock).exchange(1, std::memory_order_acquire) == 0;
  }
  static void unlock(std::uint32_t* lock) {
    EXPECT_TRUE(is_at_rest());
    std::atomic_ref(*lock).store(0, std::memory_order_release);
  }

  static void fence() {
    own().fenced = true;
    for (auto& [address, barrier] : own().barriers) barrier.fenced = true;
  }

  static void open(std::uint64_t* barrier) {
    EXPECT_TRUE(holds(shared_memory, barrier, sizeof *barrier));
    EXPECT_TRUE(own().barriers.try_emplace(barrier).second) << "opened twice";
    *barrier = 0;
  }
  static void close(std::uint64_t* barrier) {
    EXPECT_FALSE(own().barriers.at(barrier).load) << "closed under a load";
    own().barriers.erase(barrier);
  }

  static void load(void* to, const void* from, std::uint32_t bytes, std::uint64_t* barrier) {
    check_ends(to, from, bytes);
    Barrier& state = own().barriers.at(barrier);
    EXPECT_TRUE(state.fenced && !state.load);
    state.load = [=] { std::memcpy(to, from, bytes); };
    if (by_chance()) {
      std::exchange(state.load, [] {})();
    } else {
      std::memset(to, kGarbage, bytes);
    }
  }

  static void await_load(std::uint64_t* barrier, std::uint32_t parity) {
    Barrier& state = own().barriers.at(barrier);
    ASSERT_TRUE(state.load) << "waits for ever";
    EXPECT_EQ(parity, state.loads++ % 2);
    std::exchange(state.load, nullptr)();
    own().fenced = false;
  }

  static void store(void* to, const void* from, std::uint32_t bytes) {
    check_ends(from, to, bytes);
    own().stores.push_back({to, {static_cast<const char*>(from), bytes}, {}});
    if (by_chance()) own().stores.back().read();
    stored_bytes += bytes;
  }

  static void await_earlier_sources() {
    for (std::size_t i = 0; i + 1 < own().stores.size(); ++i) own().stores[i].read();
  }

  static void await_stores() {
    for (Store& store : std::exchange(own().stores, {})) {
      store.read();
      std::memcpy(store.to, store.data.data(), store.data.size());
    }
    own().fenced = false;
  }

 private:
  static constexpr int kGarbage = 0xdb;

  struct Barrier {
    std::function<void()> load;
    unsigned loads = 0;
    bool fenced = false;
  };
  struct Store {
    void* to;
    std::span<const char> source;
    Image data;

    void read() {
      if (data.empty()) data.assign(source.begin(), source.end());
    }
  };
  struct OfThread {
    std::map<std::uint64_t*, Barrier> barriers;
    std::deque<Store> stores;
    bool fenced = true;
    Random random{1};
  };

  static OfThread& own() {
    static thread_local OfThread state;
    return state;
  }
  static bool by_chance() { return own().random() % 2 == 0; }

  static bool holds(std::span<const char> memory, const void* address, std::size_t bytes) {
    const std::size_t offset = address_bits(address) - address_bits(memory.data());
    return offset <= memory.size() && bytes <= memory.size() - offset;
  }

  static void check_ends(const void* shared, const void* global, std::uint32_t bytes) {
    EXPECT_TRUE(holds(shared_memory, shared, bytes) && space_of(global) == Space::global);
    EXPECT_TRUE(bytes != 0 && bytes < 1 << 20) << bytes;
    EXPECT_EQ((address_bits(shared) | address_bits(global) | bytes) % 16, 0);
  }
};

}  // namespace warpshmem::testing
