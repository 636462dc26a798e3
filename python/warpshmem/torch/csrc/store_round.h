// One meeting of some ranks in a PyTorch store.
#pragma once

#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <type_traits>
#include <vector>

#include "failure.h"
#include "library.h"

namespace warpshmem::pytorch {

/// A store outlives groups and restarted workers, so each meeting on a subject has keys of its own.
/// No rank may begin the next before all have come to this one.
class StoreRound {
 public:
  /// Returns once all `size` ranks have come.
  StoreRound(c10::intrusive_ptr<c10d::Store> store, const std::string& subject, int size,
             Timeout timeout)
      : store_(std::move(store)), timeout_(timeout) {
    const char* const restarts = std::getenv("TORCHELASTIC_RESTART_COUNT");
    prefix_ = c10::str("warpshmem/", restarts == nullptr ? "0" : restarts, "/", subject, "/", size);
    const std::int64_t ticket = store_->add(prefix_, 1) - 1;
    prefix_ += c10::str("/", ticket / size, "/");
    if (ticket % size == size - 1) set("all", true);
    await("all");
  }

  template <class T>
  void set(const std::string& key, const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(&value);
    store_->set(prefix_ + key, std::vector(bytes, bytes + sizeof value));
  }

  template <class T>
  [[nodiscard]] T get(const std::string& key) {
    await(key);
    const std::vector<std::uint8_t> bytes = store_->get(prefix_ + key);
    TORCH_CHECK(bytes.size() == sizeof(T), "the ranks run different versions of warpshmem");
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  void erase(const std::string& key) { store_->deleteKey(prefix_ + key); }

 private:
  /// It polls, since nothing ends a store's own wait when a rank dies.
  void await(const std::string& key) {
    constexpr std::chrono::microseconds kLongestPause{20'000};
    const auto start = std::chrono::steady_clock::now();
    for (std::chrono::microseconds pause{50}; !store_->check({prefix_ + key});
         pause = std::min(pause + pause / 4, kLongestPause)) {
      require_no_failure();
      const auto waited = std::chrono::steady_clock::now() - start;
      TORCH_CHECK_WITH(DistStoreError, std::chrono::duration_cast<Timeout>(waited) < timeout_,
                       "not all ranks have come within ", timeout_.count(), " ms");
      std::this_thread::sleep_for(pause);
    }
  }

  c10::intrusive_ptr<c10d::Store> store_;
  Timeout timeout_;
  std::string prefix_;
};

}  // namespace warpshmem::pytorch
