// Ranks from the program, which carries the root handle to its processes by its own means.

#include <algorithm>
#include <deque>
#include <mutex>

#include "runtime/base/log.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/join.h"

namespace warpshmem {
namespace {

/// The bytes of a UniqueId. The layout never changes, so that PEs can report differing versions.
struct IdLayout {
  std::uint64_t checksum = 0;  ///< of the rest
  RootHandle root_handle;
  std::array<char, 64> host{};

  /// FNV-1a. It keeps us from connecting to whatever address a damaged id happens to spell.
  [[nodiscard]] std::uint64_t expected_checksum() const {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const std::byte byte : std::as_bytes(std::span(this, 1)).subspan(sizeof checksum)) {
      hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
    }
    return hash;
  }
};
static_assert(sizeof(IdLayout) <= sizeof(UniqueId));
static_assert(std::has_unique_object_representations_v<IdLayout>);

/// The listeners of ids that this process has made and not used. Nobody accepts on them: early PEs
/// wait in the listen queue.
class UnusedIds {
 public:
  void add(std::shared_ptr<const Listener> listener) {
    const std::lock_guard lock(mutex_);
    listeners_.push_back(std::move(listener));
    if (listeners_.size() > kMostUnusedIds) listeners_.pop_front();
  }

  /// Null if the address is not of this process.
  std::shared_ptr<const Listener> take(const Address& address) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(listeners_, [&](const auto& listener) {
      // In a forked child the sockets are closed, and the id remains the parent's.
      return listener->address().name == address.name && listener->sockets().front();
    });
    if (found == listeners_.end()) return nullptr;
    std::shared_ptr<const Listener> listener = std::move(*found);
    listeners_.erase(found);
    return listener;
  }

 private:
  std::mutex mutex_;
  std::deque<std::shared_ptr<const Listener>> listeners_;
};

UnusedIds& unused_ids() {
  static auto* const instance = new UnusedIds;
  return *instance;
}

}  // namespace
}  // namespace warpshmem

namespace warpshmem {

UniqueId make_unique_id(const Settings& settings) {
  auto listener = std::make_shared<const Listener>(settings);
  IdLayout layout;
  layout.root_handle = {listener->address(), Token::random()};
  host_name().copy(layout.host.data(), layout.host.size() - 1);
  layout.checksum = layout.expected_checksum();
  unused_ids().add(std::move(listener));

  UniqueId id{};
  std::memcpy(id.data(), &layout, sizeof layout);
  return id;
}

std::unique_ptr<Control> join_by_unique_id(const Settings& settings, const UniqueId& id, int rank,
                                           int size) {
  check_rank(rank, size);
  const auto layout = from_wire<IdLayout>(id);
  if (layout.checksum != layout.expected_checksum() || layout.host.back() != '\0') {
    throw Error(Status::invalid_value, "the unique id is damaged or was never filled in; pass all ",
                "bytes of one PE's nvshmemx_get_uniqueid result to every PE");
  }
  JoinInfo join_info;
  join_info.rank = rank;
  join_info.size = size;
  join_info.root_handle = layout.root_handle;
  join_info.listener = unused_ids().take(layout.root_handle.root);
  join_info.root_name = concat("the PE on ", layout.host.data(), " that made the unique id");
  return join(settings, join_info, Deadline::after(settings.timeout));
}

}  // namespace warpshmem
