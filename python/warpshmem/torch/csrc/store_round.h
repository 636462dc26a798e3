// One meeting of some ranks in a PyTorch store.
#pragma once

#include <cstdlib>
#include <cstring>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <type_traits>
#include <vector>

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
    store_->wait({prefix_ + "all"}, timeout_);
  }

  template <class T>
  void set(const std::string& key, const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(&value);
    store_->set(prefix_ + key, std::vector(bytes, bytes + sizeof value));
  }

  template <class T>
  [[nodiscard]] T get(const std::string& key) {
    store_->wait({prefix_ + key}, timeout_);
    const std::vector<std::uint8_t> bytes = store_->get(prefix_ + key);
    TORCH_CHECK(bytes.size() == sizeof(T), "the ranks run different versions of warpshmem");
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  void erase(const std::string& key) { store_->deleteKey(prefix_ + key); }

 private:
  c10::intrusive_ptr<c10d::Store> store_;
  Timeout timeout_;
  std::string prefix_;
};

}  // namespace warpshmem::pytorch
