// Every operation of the API, as a group of threads performs it. The typed names forward here.
//
// A group synchronises on entry, so that the operation sees what each thread wrote, and on exit, so
// that any of its threads may reuse the buffers, or fence or quiet for all.
#pragma once

#include "../collectives/collectives.h"
#include "../copy/tma_copy.h"
#include "../operations/group_quiet.h"
#include "../operations/requests.h"
#include "../operations/strided.h"
#include "../operations/wait.h"
#include "../transport/batches.h"

namespace warpshmem {

template <class Group, class Routes>
class Caller {
 public:
  using GroupType = Group;
  using RoutesType = Routes;

  WARPSHMEM_INLINE Caller(const Group& group, const Routes& routes)
      : group_(group), routes_(routes) {}

  WARPSHMEM_INLINE void put(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    keep_here(to, from, target);
    group_.sync();
    if (routes_.is_near(target) && is_short_copy(group_, to, from, extent.bytes())) {
      routes_.near(target).put_short(group_, to, from, extent.bytes());
    } else {
      put_any(to, from, extent.bytes(), target, completion);
    }
    group_.sync();
  }

  WARPSHMEM_INLINE void get(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    keep_here(to, from, target);
    group_.sync();
    if (routes_.is_near(target) && is_short_copy(group_, to, from, extent.bytes())) {
      routes_.near(target).get_short(group_, to, from, extent.bytes());
      return group_.sync();
    }
    if constexpr (kHasTma) {
      ptrdiff_t distance = 0;
      if (routes_.find_mapping(target.pe, distance) &&
          copy_by_tma<Tma, PeerAccess>(group_, to, advance(from, distance), extent.bytes())) {
        return group_.sync();
      }
    }
    routes_.here().data(target).get(group_, to, from, extent.bytes(), completion);
    group_.sync();
  }

  WARPSHMEM_INLINE void put_signal(void* to, const void* from, Extent extent, const Signal& signal,
                                   Target target, Completion completion) const {
    keep_here(to, from, target);
    const Atomic update = checked(signal).after_puts();
    const size_t bytes = extent.bytes();
    const bool is_near = routes_.is_near_for_atomics(target);
    group_.sync();
    if (is_near && is_one_word(to, from, bytes)) {
      if (group_.rank() == 0) {
        const unsigned width = bytes == 8 ? 8 : 4;
        routes_.near(target).store(to, PlainAccess::load(from, width), width);
        routes_.near(target).atomic(update);
      }
    } else if (is_near && is_short_awaited_copy(group_, to, from, bytes)) {
      routes_.near(target).put_short(group_, to, from, bytes);
      group_.sync();
      if (group_.rank() == 0) routes_.near(target).atomic(update);
    } else {
      put_any(to, from, bytes, target, completion);
      group_.sync();
      if (group_.rank() == 0) routes_.here().atomics(target, update).atomic(update);
    }
    group_.sync();
  }

  /// A put that adds its bytes to a counter. It refuses what NVSHMEM's hardware would.
  WARPSHMEM_INLINE int put_counted(void* to, const void* from, size_t bytes, uint64_t* counter,
                                   Target target) const {
    const DeviceState& state = routes_.state();
    const size_t past_start = address_bits(counter) - address_bits(to);
    const bool is_valid = target.pe >= 0 && target.pe < n_pes() && state.heap_holds(to, bytes) &&
                          state.heap_holds(counter, sizeof *counter) && past_start >= bytes &&
                          from != nullptr && space_of(from) != Space::other &&
                          widest_word(to, from, bytes, 16) == 16 &&
                          (address_bits(counter) - address_bits(state.heap)) % 256 == 0;
    if (group_.any(!is_valid)) return NVSHMEMX_ERROR_INVALID_VALUE;
    put_signal(to, from, {bytes, 1}, {counter, bytes, NVSHMEM_SIGNAL_ADD}, target,
               Completion::at_quiet);
    return NVSHMEMX_SUCCESS;
  }

  WARPSHMEM_INLINE void put_strided(const Strided& strided, Target target) const {
    group_.sync();
    routes_.data(target).put_strided(group_, StridedWords(strided));
    group_.sync();
  }

  WARPSHMEM_INLINE void get_strided(const Strided& strided, Target target) const {
    group_.sync();
    routes_.here().data(target).get_strided(group_, StridedWords(strided));
    group_.sync();
  }

  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width, Target target) const {
    if (once(routes_.is_near(target))) return routes_.near(target).store(to, bits, width);
    routes_.data(target).store_among_neighbours(to, bits, width);
  }

  WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width, Target target) const {
    if (routes_.is_near(target)) return routes_.near(target).load(from, width);
    return routes_.data(target).load(from, width);
  }

  /// A PE sees its own set at once, also where that takes the network: programs clear a signal so,
  /// and then wait on it.
  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic, Target target) const {
    if (atomic.is_set() && routes_.is_near_for_atomics(target)) {
      return routes_.near(target).atomic(atomic);
    }
    const uint64_t before = routes_.atomics(target, atomic).atomic(atomic);
    if (atomic.is_set() && target.pe == my_pe()) routes_.drain({my_pe(), target.channel});
    return before;
  }

  WARPSHMEM_INLINE void signal(const Signal& signal, Target target) const {
    atomic(checked(signal), target);
  }

  WARPSHMEM_INLINE uint64_t wait(const WaitCondition& condition) const {
    if (!condition.is_valid()) routes_.raise(DeviceError::bad_comparison, condition.comparison);
    return evaluate(condition, routes_.state(),
                    [&](size_t i, bool /*reloads*/) { return condition.read(i); });
  }

  WARPSHMEM_INLINE void fence() const { routes_.fence(); }

  WARPSHMEM_INLINE void quiet() const {
    routes_.drain();
    full_fence();
  }

  WARPSHMEM_INLINE void group_fence() const {
    group_.sync();
    if (group_.rank() == 0) fence();
    group_.sync();
  }

  WARPSHMEM_INLINE void group_quiet() const { quiet_as_group(group_, routes_); }

  /// It serves as their fence too: over IBGDA only completion orders an atomic before a write.
  WARPSHMEM_INLINE void quiet(const Channels& channels) const {
    group_.sync();
    if (group_.rank() == 0) {
      WARPSHMEM_NO_UNROLL
      for (int i = 0; i < channels.count; ++i) {
        if (channels.is_everything(i)) {
          routes_.drain();
          break;
        }
        routes_.drain({channels.pe, channels.handles[i]});
      }
      full_fence();
    }
    group_.sync();
  }

  WARPSHMEM_INLINE void flush() const {
    group_.sync();
    if (group_.rank() == 0) routes_.drain();
    group_.sync();
  }

  WARPSHMEM_INLINE int start_region(uint64_t* handle, const nvshmemx_region_attrs_t* attributes,
                                    uint64_t block = block_identity()) const {
    const BlockRegion region(routes_.state(), block);
    group_.sync();
    const uint32_t hints = attributes == nullptr ? 0 : attributes->hints;
    if (group_.any(handle == nullptr || (hints & ~BlockRegion::kKnownHints) != 0 ||
                   region.handle() != 0)) {
      return NVSHMEMX_ERROR_INVALID_VALUE;
    }
    if (group_.rank() == 0) region.open(hints);
    group_.sync();
    const uint64_t opened = region.handle();
    if (opened != 0) *handle = opened;
    group_.sync();
    return opened != 0 ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_OUT_OF_MEMORY;
  }

  WARPSHMEM_INLINE int stop_region(uint64_t handle, uint64_t block = block_identity()) const {
    const BlockRegion region(routes_.state(), block);
    if (group_.any(handle == 0 || handle != region.handle())) return NVSHMEMX_ERROR_INVALID_VALUE;
    if (BlockRegion::has_hints(handle, NVSHMEMX_REGION_HINT_BATCH_RMA)) {
      send_batches(group_, routes_.here().state());
    }
    if (group_.rank() == 0) region.close(handle);
    group_.sync();
    return NVSHMEMX_SUCCESS;
  }

  WARPSHMEM_INLINE int is_in_region(uint32_t hints, int* is_active,
                                    uint64_t block = block_identity()) const {
    const BlockRegion region(routes_.state(), block);
    if (is_active == nullptr || (hints & ~BlockRegion::kKnownHints) != 0) {
      return NVSHMEMX_ERROR_INVALID_VALUE;
    }
    *is_active = BlockRegion::has_hints(region.handle(), hints) ? 1 : 0;
    return NVSHMEMX_SUCCESS;
  }

  /// Gives the block's shared memory to later puts and gets as TMA scratch; 0 bytes release it. The
  /// first thread acts for all, and the program synchronises the block.
  template <class Unit = Tma>
  WARPSHMEM_INLINE void give_smem(void* memory, size_t bytes) const {
    if (group_.rank() != 0) return;
    if (memory == nullptr) bytes = 0;
    if (bytes != 0 && space_of(memory) != Space::shared) routes_.raise(DeviceError::not_shared, 0);
    if constexpr (kHasTma) TmaScratch<Unit>::set(memory, routes_.state().is_tma_off ? 0 : bytes);
  }

  /// Gives 0, or NVSHMEMX_ERROR_INVALID_VALUE for a bad team or root.
  template <class Call>
  WARPSHMEM_INLINE int collective(const Call& call) const {
    if (!is_handle(call.team)) return NVSHMEMX_ERROR_INVALID_VALUE;
    const Member<Group, Routes> member(group_, routes_,
                                       team_state(routes_.here().state(), call.team));
    if (static_cast<unsigned>(call.root) >= member.size()) return NVSHMEMX_ERROR_INVALID_VALUE;
    run_collective(member, call);
    return NVSHMEMX_SUCCESS;
  }

  [[nodiscard]] WARPSHMEM_INLINE int my_pe() const { return routes_.state().my_pe; }
  [[nodiscard]] WARPSHMEM_INLINE int n_pes() const { return routes_.state().n_pes; }
  [[nodiscard]] WARPSHMEM_INLINE int channel_count() const { return routes_.state().channels; }

  [[nodiscard]] WARPSHMEM_INLINE int team_rank(int team) const {
    return team_size(team) < 0 ? -1 : team_state(routes_.state(), team).shape.rank;
  }

  [[nodiscard]] WARPSHMEM_INLINE int team_size(int team) const {
    const int size = is_handle(team) ? team_state(routes_.state(), team).shape.size : 0;
    return size == 0 ? -1 : size;
  }

  [[nodiscard]] WARPSHMEM_INLINE int translate(int from_team, int rank, int to_team) const {
    if (rank < 0 || rank >= team_size(from_team) || team_size(to_team) < 0) return -1;
    const TeamState& from = team_state(routes_.state(), from_team);
    return team_state(routes_.state(), to_team).rank_of(from.pe_of(from.shape, rank));
  }

  WARPSHMEM_INLINE void* peer_pointer(const void* address, int pe) const {
    ptrdiff_t distance = 0;
    if (!routes_.state().is_symmetric(address) || !routes_.find_mapping(pe, distance))
      return nullptr;
    return advance(const_cast<void*>(address), distance);
  }

  WARPSHMEM_INLINE void* multicast_pointer(int team, const void* address) const {
    return team_size(team) < 0 ? nullptr : multicast_address(routes_.state(), team, address);
  }

  WARPSHMEM_INLINE void global_exit(int status) const {
    routes_.raise(DeviceError::global_exit, status);
  }

  // For the callers that build on this one. Only a CheckedCaller checks.
  [[nodiscard]] WARPSHMEM_INLINE const Group& group() const { return group_; }
  [[nodiscard]] WARPSHMEM_INLINE const Routes& routes() const { return routes_; }
  WARPSHMEM_INLINE void check_range(const void* /*symmetric*/, size_t /*bytes*/,
                                    Target /*target*/) const {}

 private:
  /// In a program's loop, what each path of a copy derives from these would otherwise be worked out
  /// ahead, and take registers throughout.
  static WARPSHMEM_INLINE void keep_here(void*& to, const void*& from, Target& target) {
    const int zero = zero_here();
    to = advance(to, zero);
    from = advance(from, zero);
    target.pe += zero;
  }

  /// A put of any length by any route, between two syncs of the group.
  WARPSHMEM_INLINE void put_any(void* to, const void* from, size_t bytes, Target target,
                                Completion completion) const {
    if constexpr (kHasTma) {
      ptrdiff_t distance = 0;
      if (routes_.find_mapping(target.pe, distance) &&
          copy_by_tma<Tma, PlainAccess>(group_, advance(to, distance), from, bytes)) {
        return;
      }
    }
    routes_.here().data(target).put(group_, to, from, bytes, completion);
  }

  static WARPSHMEM_INLINE bool is_one_word(const void* to, const void* from, size_t bytes) {
    return (bytes == 4 || bytes == 8) &&
           ((address_bits(to) | address_bits(from)) & (bytes - 1)) == 0;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_handle(int team) const {
    return static_cast<uint32_t>(team) < routes_.state().team_handles;
  }

  [[nodiscard]] WARPSHMEM_INLINE Atomic checked(const Signal& signal) const {
    if (!signal.is_valid()) routes_.raise(DeviceError::bad_signal_op, signal.op);
    return signal.as_atomic();
  }

  Group group_;
  Routes routes_;
};

}  // namespace warpshmem
