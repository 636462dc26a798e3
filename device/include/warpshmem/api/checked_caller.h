// The Caller of a file that defines WARPSHMEM_CHECKED: it tests the arguments first, and ends the
// job with the call's name and the thread's place if one is wrong.
#pragma once

#include "caller.h"

namespace warpshmem {

template <class Group, class Routes>
class CheckedCaller : public Caller<Group, Routes> {
 public:
  WARPSHMEM_INLINE CheckedCaller(const Group& group, const Routes& routes, const char* name)
      : Base(group, routes), routes_(routes), name_(name) {}

  WARPSHMEM_INLINE void put(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    check_transfer(to, from, extent, target);
    Base::put(to, from, extent, target, completion);
  }
  WARPSHMEM_INLINE void get(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    check_transfer(from, to, extent, target);
    Base::get(to, from, extent, target, completion);
  }
  WARPSHMEM_INLINE void put_signal(void* to, const void* from, Extent extent, const Signal& signal,
                                   Target target, Completion completion) const {
    check_transfer(to, from, extent, target);
    check_word(signal.address, sizeof *signal.address, target);
    Base::put_signal(to, from, extent, signal, target, completion);
  }
  WARPSHMEM_INLINE void put_strided(const Strided& strided, Target target) const {
    check_strided(strided.destination, strided.destination_stride, strided.source, strided.extent,
                  target);
    Base::put_strided(strided, target);
  }
  WARPSHMEM_INLINE void get_strided(const Strided& strided, Target target) const {
    check_strided(strided.source, strided.source_stride, strided.destination, strided.extent,
                  target);
    Base::get_strided(strided, target);
  }
  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width, Target target) const {
    check_word(to, width, target);
    Base::store(to, bits, width, target);
  }
  WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width, Target target) const {
    check_word(from, width, target);
    return Base::load(from, width, target);
  }
  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic, Target target) const {
    check_word(atomic.address, atomic.width, target);
    return Base::atomic(atomic, target);
  }
  WARPSHMEM_INLINE void signal(const Signal& signal, Target target) const {
    check_word(signal.address, sizeof *signal.address, target);
    Base::signal(signal, target);
  }

  /// A kernel may wait on words outside the heap.
  WARPSHMEM_INLINE uint64_t wait(const WaitCondition& condition) const {
    if (condition.count != 0) {
      check_buffer(condition.words);
      check_alignment(condition.words, condition.width);
    }
    return Base::wait(condition);
  }

  WARPSHMEM_INLINE int collective(const Collective& call) const {
    const int members = Base::team_size(call.team);
    if (members > 0 && call.extent.count != 0) {
      const size_t bytes = product(call.extent.count, call.extent.width);
      const size_t all = product(bytes, static_cast<size_t>(members));
      check_range(call.destination, call.gathers() ? all : bytes);
      check_buffer(call.source);
      if (!call.gathers()) check_range(call.source, call.scatters() ? all : bytes);
    }
    return Base::collective(call);
  }

 private:
  using Base = Caller<Group, Routes>;

  /// Saturates, so that no heap holds a product that has wrapped.
  static WARPSHMEM_INLINE size_t product(size_t count, size_t width) {
    return width != 0 && count > ~size_t{0} / width ? ~size_t{0} : count * width;
  }

  WARPSHMEM_INLINE void check_transfer(const void* remote, const void* local, Extent extent,
                                       Target target) const {
    check_pe(target.pe);
    if (extent.count == 0) return;
    check_range(remote, product(extent.count, extent.width));
    check_buffer(local);
  }

  WARPSHMEM_INLINE void check_strided(const void* remote, ptrdiff_t stride, const void* local,
                                      Extent extent, Target target) const {
    check_transfer(remote, local, {smaller<size_t>(extent.count, 1), extent.width}, target);
    if (extent.count == 0) return;
    check_alignment(remote, smaller<size_t>(extent.width, 8));
    const auto step = static_cast<size_t>(stride);
    const size_t reach =
        smaller(product(product(extent.count - 1, stride < 0 ? 0 - step : step), extent.width),
                kFarTooMuch);
    check_range(reinterpret_cast<const void*>(address_bits(remote) - (stride < 0 ? reach : 0)),
                reach + extent.width);
  }

  WARPSHMEM_INLINE void check_word(const void* address, unsigned width, Target target) const {
    check_pe(target.pe);
    check_range(address, width);
    check_alignment(address, width);
  }

  WARPSHMEM_INLINE void check_pe(int pe) const {
    if (pe < 0 || pe >= routes_.state().n_pes) refuse(DeviceError::bad_pe, pe, nullptr, 0);
  }
  WARPSHMEM_INLINE void check_buffer(const void* local) const {
    if (local == nullptr) refuse(DeviceError::null_buffer, 0, nullptr, 0);
  }
  WARPSHMEM_INLINE void check_alignment(const void* address, size_t width) const {
    if (address_bits(address) % width != 0) refuse(DeviceError::misaligned, 0, address, width);
  }
  WARPSHMEM_INLINE void check_range(const void* address, size_t bytes) const {
    if (!routes_.state().is_in_use(address, bytes))
      refuse(DeviceError::outside_heap, 0, address, bytes);
  }

  /// The first thread to find a fault reports it.
  [[noreturn]] WARPSHMEM_INLINE void refuse(DeviceError error, int detail, const void* address,
                                            size_t bytes) const {
    Reports* const reports = routes_.state().reports;
    const auto describe = [&](BadCall& call) {
      WARPSHMEM_NO_UNROLL
      for (unsigned i = 0; i + 1 < sizeof call.name && name_[i] != 0; ++i) call.name[i] = name_[i];
      call.address = address;
      call.bytes = bytes;
      call.place = grid_place();
    };
    if (reports != nullptr && !reports->bad_call.write(describe)) halt();
    routes_.raise(error, detail);
  }

  static constexpr size_t kFarTooMuch = size_t{1} << 62;

  Routes routes_;
  const char* name_;
};

}  // namespace warpshmem
