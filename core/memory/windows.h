// A job's windows: memory of the program's that peers address by PE and offset.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "core/memory/window_tables.h"
#include "core/routing/window_proxy.h"

namespace warpshmem {

struct Window {
  WindowState state;              ///< for the backend's threads
  std::vector<WindowPart> parts;  ///< the host's copy
  const char* network = "";       ///< the name of the transport to the parts that are not mapped
  std::uint64_t number = 0;       ///< in the order of registration, and so the same on all PEs
  std::vector<Undo> mappings;
  Undo exposure;
  std::shared_mutex use;  ///< shared by the host's calls
};

class Windows {
 public:
  /// Keeps the window from being deregistered.
  struct InUse {
    std::shared_ptr<const Window> window;
    std::shared_lock<std::shared_mutex> lock;

    const Window* operator->() const { return window.get(); }
  };

  /// `state` is that of the backend's threads. All arguments outlive the windows.
  Windows(OobGroup& world, Device& device, Network& network, const DeviceState& state,
          const DeviceState& host_state);

  // These two are collective, and their caller holds SymmetricHeap::claim().

  /// Gives the key. Throws a CollectiveError if any PE cannot, which changes nothing.
  [[nodiscard]] std::uint64_t add(void* memory, std::size_t bytes);
  void remove(std::uint64_t key);

  /// Throws unless the window is registered.
  [[nodiscard]] InUse find(std::uint64_t key);

  // For a job that has failed.

  /// As Transport::halt().
  void halt() noexcept;
  /// Closes all windows to peers, which may not have heard of the failure.
  void revoke() noexcept;
  /// What remove() does, with no other PE. False if the window is not registered.
  bool abandon(std::uint64_t key);

 private:
  /// What a PE tells the others of its memory.
  struct Offer {
    std::uint64_t bytes = 0;
    std::uint64_t inset = 0;  ///< in its page, or else in the heap
    bool is_in_heap = false;
    Bytes exported;

    [[nodiscard]] bool needs_exposure() const { return bytes != 0 && !is_in_heap; }
  };

  [[nodiscard]] LocalBuffer examine(void* memory, std::size_t bytes) const;
  [[nodiscard]] std::vector<Offer> exchange_offers(void* memory, std::size_t bytes,
                                                   LocalBuffer& own);
  [[nodiscard]] WindowPart map(Window& window, int pe, const Offer& offer) const;
  /// Tells whether the window needs a network.
  [[nodiscard]] bool choose_routes(Window& window, const std::vector<Offer>& offers);
  void expose(Window& window, const std::vector<Offer>& offers, const LocalBuffer& own);
  [[nodiscard]] Transport& network_for(Window& window);
  /// Waits for the host's calls on it. Null if it is not registered.
  [[nodiscard]] std::shared_ptr<Window> take_out(std::uint64_t key);
  void withdraw(Window& window);

  OobGroup& world_;
  Device& device_;
  Network& network_;
  const DeviceState& state_;
  const DeviceState& host_state_;
  WindowTables tables_;
  std::atomic<std::uint64_t> registered_ = 0;

  std::mutex proxy_mutex_;  ///< never held while anything waits for an abort to end
  bool is_halted_ = false;
  std::unique_ptr<WindowProxy> proxy_;

  std::mutex mutex_;
  bool is_revoked_ = false;
  std::map<std::uint64_t, std::shared_ptr<Window>> windows_;
};

}  // namespace warpshmem
