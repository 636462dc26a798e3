// The checks of a call's arguments, for the host and for kernels that define WARPSHMEM_CHECKED.
#pragma once

#include "../collectives/call.h"
#include "../operations/wait.h"

namespace warpshmem {

/// `refuse(fault)` does not return.
template <class Refuse>
class ArgumentChecks {
 public:
  WARPSHMEM_INLINE ArgumentChecks(const DeviceState& state, Refuse refuse)
      : state_(state), refuse_(refuse) {}

  /// Gives the size in bytes.
  WARPSHMEM_INLINE size_t transfer(const void* remote, const void* local, Extent extent,
                                   Target target) const {
    peer(target);
    const size_t bytes = product(extent.count, extent.width);
    if (bytes == 0) return 0;
    symmetric(remote, bytes);
    buffer(local);
    return bytes;
  }

  WARPSHMEM_INLINE void strided(const void* remote, ptrdiff_t stride, const void* local,
                                Extent extent, Target target) const {
    if (transfer(remote, local, {smaller<size_t>(extent.count, 1), extent.width}, target) == 0)
      return;
    aligned(remote, smaller<size_t>(extent.width, 8));
    const auto step = static_cast<size_t>(stride);
    const size_t reach =
        product(product(extent.count - 1, stride < 0 ? 0 - step : step), extent.width);
    symmetric(reinterpret_cast<const void*>(address_bits(remote) - (stride < 0 ? reach : 0)),
              reach + extent.width);
  }

  WARPSHMEM_INLINE void word(const void* address, unsigned width, Target target) const {
    peer(target);
    symmetric(address, width);
    aligned(address, width);
  }

  WARPSHMEM_INLINE void atomic(const Atomic& atomic, Target target) const {
    word(atomic.address, atomic.width, target);
    if (state_.routes[target.pe].transport_for(atomic) == TransportId::none) {
      refuse_({DeviceError::no_atomics, target.pe});
    }
  }

  WARPSHMEM_INLINE void signal(const Signal& signal, Target target) const {
    if (!signal.is_valid()) refuse_({DeviceError::bad_signal_op, signal.op});
    atomic(signal.as_atomic(), target);
  }

  /// A kernel may wait on words outside the heap.
  WARPSHMEM_INLINE void wait(const WaitCondition& condition) const {
    if (!condition.is_valid()) refuse_({DeviceError::bad_comparison, condition.comparison});
    if (condition.count == 0) return;
    if (kOnHost || condition.words == nullptr) {
      symmetric(condition.words, product(condition.count, condition.width));
    }
    aligned(condition.words, condition.width);
    if (condition.goal == WaitCondition::Goal::some && condition.indices == nullptr) {
      refuse_({DeviceError::null_indices});
    }
  }

  WARPSHMEM_INLINE void device_collective(const Collective& call, int members) const {
    const size_t slice = product(call.extent.count, call.extent.width);
    if (slice == 0) return;
    const auto all = static_cast<size_t>(members);
    symmetric(call.destination, product(gathers(call.kind) ? all : 1, slice));
    // Peers read the source of the others; these two only send it.
    if (gathers(call.kind)) return buffer(call.source);
    symmetric(call.source, product(scatters(call.kind) ? all : 1, slice));
  }

  /// A buffer of a host or stream collective, which need not be symmetric. Gives its bytes.
  WARPSHMEM_INLINE size_t any_buffer(const void* address, Extent extent, size_t slices) const {
    const size_t bytes = product(slices, product(extent.count, extent.width));
    if (bytes >> 47 != 0)
      refuse_({DeviceError::too_large, 0, nullptr, bytes / extent.count, extent.count});
    if (bytes == 0) return 0;
    buffer(address);
    if (state_.is_symmetric(address)) symmetric(address, bytes);
    return bytes;
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE size_t product(size_t count, size_t bytes) const {
    constexpr size_t kMostBytes = ~size_t{0} >> 1;
    // Small factors need no division.
    if ((count | bytes) >> 31 != 0 && bytes != 0 && count > kMostBytes / bytes) {
      refuse_({DeviceError::too_large, 0, nullptr, bytes, count});
    }
    return count * bytes;
  }

  WARPSHMEM_INLINE void peer(Target target) const {
    if (target.pe < 0 || target.pe >= state_.n_pes) refuse_({DeviceError::bad_pe, target.pe});
  }
  WARPSHMEM_INLINE void buffer(const void* local) const {
    if (local == nullptr) refuse_({DeviceError::null_buffer});
  }
  WARPSHMEM_INLINE void aligned(const void* address, size_t width) const {
    if (address_bits(address) % width != 0) refuse_({DeviceError::misaligned, 0, address, width});
  }
  WARPSHMEM_INLINE void symmetric(const void* address, size_t bytes) const {
    if (state_.heap_holds(address, bytes)) return;
    const bool starts_inside = state_.heap_holds(address, 1);
    refuse_({starts_inside ? DeviceError::past_heap_end : DeviceError::outside_heap, 0, address,
             bytes});
  }

  const DeviceState& state_;
  Refuse refuse_;
};

}  // namespace warpshmem
