// Transfers whose caller names the transport. Each gives 0 or an NVSHMEMX_ERROR_* code, and moves
// nothing unless the whole group gets 0.
#pragma once

#include "caller.h"

namespace warpshmem {

enum class Policy : uint8_t {
  any,
  mapped,     ///< the threads' own loads and stores
  tma,        ///< the TMA alone
  network,    ///< also to a mapped peer, where a network reaches it
  endpoints,  ///< the logical endpoints of hardware that we do not drive
};

/// A put, a put-with-signal or a get.
struct PolicyTransfer {
  bool puts;
  const void* remote;
  const void* local;
  size_t bytes;
  int pe;
  bool signals = false;
  Signal signal = {};

  [[nodiscard]] WARPSHMEM_INLINE void* to() const {
    return const_cast<void*>(puts ? remote : local);
  }
  [[nodiscard]] WARPSHMEM_INLINE const void* from() const { return puts ? local : remote; }
};

/// `Base` is a Caller or a CheckedCaller. `Unit` has the members of Tma if `HasTma`.
template <class Base, Policy Chosen, class Unit = Tma, bool HasTma = kHasTma>
class PolicyCaller {
 public:
  /// The TMA's stages serve only a group that `is_block`.
  WARPSHMEM_INLINE PolicyCaller(const Base& caller, bool is_block)
      : caller_(caller), is_block_(is_block) {}

  /// The highest code that any thread of the group finds.
  [[nodiscard]] WARPSHMEM_INLINE int capability(const PolicyTransfer& transfer) const {
    const int code = code_for(transfer);
    if (!caller_.group().any(code != NVSHMEMX_SUCCESS)) return NVSHMEMX_SUCCESS;
    return caller_.group().any(code == kUnsupported) ? kUnsupported : kInvalid;
  }

  WARPSHMEM_INLINE int transfer(const PolicyTransfer& transfer, Completion completion) const {
    if (const int code = capability(transfer); code != NVSHMEMX_SUCCESS) return code;
    const Target target = {transfer.pe};
    const Extent extent = {transfer.bytes, 1};
    if constexpr (Chosen == Policy::any) {
      if (transfer.signals) {
        caller_.put_signal(transfer.to(), transfer.from(), extent, transfer.signal, target,
                           completion);
      } else if (transfer.puts) {
        caller_.put(transfer.to(), transfer.from(), extent, target, completion);
      } else {
        caller_.get(transfer.to(), transfer.from(), extent, target, completion);
      }
    } else {
      // The barrier in capability() has begun the call.
      if (transfer.bytes != 0) move(transfer, completion);
      caller_.group().sync();
      if (transfer.signals) update(transfer.signal.after_puts(), target);
    }
    return NVSHMEMX_SUCCESS;
  }

  /// Once for the group.
  WARPSHMEM_INLINE int signal(const Signal& signal, int pe) const {
    const int code = capability({true, nullptr, nullptr, 0, pe, true, signal});
    if (code == NVSHMEMX_SUCCESS) update(signal.as_atomic(), {pe});
    return code;
  }

  /// These cover every route.
  [[nodiscard]] WARPSHMEM_INLINE int quiet() const {
    if (exists()) caller_.group_quiet();
    return exists() ? NVSHMEMX_SUCCESS : kUnsupported;
  }
  [[nodiscard]] WARPSHMEM_INLINE int fence() const {
    if (exists()) caller_.group_fence();
    return exists() ? NVSHMEMX_SUCCESS : kUnsupported;
  }
  [[nodiscard]] WARPSHMEM_INLINE int flush() const {
    if (exists()) caller_.flush();
    return exists() ? NVSHMEMX_SUCCESS : kUnsupported;
  }

 private:
  static constexpr int kInvalid = NVSHMEMX_ERROR_INVALID_VALUE;
  static constexpr int kUnsupported = NVSHMEMX_ERROR_NOT_SUPPORTED;

  [[nodiscard]] WARPSHMEM_INLINE const DeviceState& state() const {
    return caller_.routes().state();
  }

  [[nodiscard]] WARPSHMEM_INLINE bool exists() const {
    return Chosen == Policy::network ? caller_.routes().has_network() : Chosen != Policy::endpoints;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_valid(const PolicyTransfer& transfer) const {
    const Signal& signal = transfer.signal;
    const bool has_data =
        transfer.local != nullptr && state().heap_holds(transfer.remote, transfer.bytes);
    return transfer.pe >= 0 && transfer.pe < state().n_pes && (transfer.bytes == 0 || has_data) &&
           (!transfer.signals || (signal.is_valid() && address_bits(signal.address) % 8 == 0 &&
                                  state().heap_holds(signal.address, 8)));
  }

  [[nodiscard]] WARPSHMEM_INLINE int code_for(const PolicyTransfer& transfer) const {
    if (!is_valid(transfer)) return kInvalid;
    if (!exists()) return kUnsupported;
    if constexpr (Chosen == Policy::network) {
      if (transfer.bytes != 0 && space_of(transfer.local) == Space::shared) return kInvalid;
    }
    if constexpr (Chosen == Policy::mapped || Chosen == Policy::tma) {
      ptrdiff_t distance = 0;
      if (!caller_.routes().find_mapping(transfer.pe, distance)) return kUnsupported;
    }
    if constexpr (Chosen == Policy::tma) return code_of_tma(transfer);
    return NVSHMEMX_SUCCESS;
  }

  [[nodiscard]] WARPSHMEM_INLINE int code_of_tma(
      [[maybe_unused]] const PolicyTransfer& transfer) const {
    if constexpr (HasTma) {
      const Staging* const staging = TmaScratch<Unit>::find();
      if (staging == nullptr) return kUnsupported;
      if (transfer.bytes == 0) return NVSHMEMX_SUCCESS;
      const Space space = Unit::space_of(transfer.local);
      const bool needs_scratch = !transfer.puts || space != Space::shared;
      if (widest_word(transfer.remote, transfer.local, transfer.bytes, 16) != 16 ||
          space == Space::other || (needs_scratch && !is_block_)) {
        return kInvalid;
      }
      return space == Space::global && staging->stage_bytes == 0 ? kUnsupported : NVSHMEMX_SUCCESS;
    } else {
      return kUnsupported;
    }
  }

  WARPSHMEM_INLINE void move([[maybe_unused]] const PolicyTransfer& transfer,
                             [[maybe_unused]] Completion completion) const {
    [[maybe_unused]] const auto& group = caller_.group();
    if constexpr (Chosen == Policy::mapped) {
      move_by(caller_.routes().mapped(transfer.pe), transfer, completion);
    } else if constexpr (Chosen == Policy::network) {
      move_by(caller_.routes().here().preferring_network({transfer.pe}), transfer, completion);
    } else if constexpr (Chosen == Policy::tma && HasTma) {
      const ptrdiff_t distance = caller_.routes().mapped_distance(transfer.pe);
      char* const to = advance(transfer.to(), transfer.puts ? distance : 0);
      const char* const from = advance(transfer.from(), transfer.puts ? 0 : distance);
      Unit::fence();  // by each thread that may have written the source
      group.sync();
      if (group.rank() != 0) return;
      // Only another thread's use of the scratch can make it fail now.
      spin_until(state().abort_flag,
                 [&] { return move_by_tma<Unit>(to, from, transfer.bytes, 0); });
    }
  }

  template <class AnyLink>
  WARPSHMEM_INLINE void move_by(const AnyLink& link, const PolicyTransfer& transfer,
                                Completion completion) const {
    if (transfer.puts) {
      link.put(caller_.group(), transfer.to(), transfer.from(), transfer.bytes, completion);
    } else {
      link.get(caller_.group(), transfer.to(), transfer.from(), transfer.bytes, completion);
    }
  }

  /// Whatever the policy, a signal takes the one transport of its target's atomics.
  WARPSHMEM_INLINE void update(const Atomic& signal, Target target) const {
    if (caller_.group().rank() == 0) {
      if constexpr (Chosen == Policy::network) {
        caller_.routes().here().atomics_after_network(target, signal).atomic(signal);
        if (signal.is_set() && target.pe == state().my_pe) caller_.routes().drain(target);
      } else {
        caller_.atomic(signal, target);
      }
    }
    caller_.group().sync();
  }

  const Base& caller_;
  bool is_block_;
};

}  // namespace warpshmem
