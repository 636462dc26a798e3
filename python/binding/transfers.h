// Puts and gets. Checking their arguments in Python would cost more than the call itself.
#pragma once

#include <nanobind/nanobind.h>

#include <map>

#include "python/binding/gil_release.h"
#include "python/binding/span.h"
#include "python/binding/streams.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {

/// What has become of a transfer and its local array. _local.py has the same values.
constexpr int kNotMade = 0;
constexpr int kNeedsNoCare = 1;
constexpr int kUsesGpuMemory = 2;
constexpr int kUsesPinnedMemory = 3;

/// One job's symmetric arrays. The GIL guards it.
class Heap {
 public:
  Heap(int device, int n_pes) : device_(device), n_pes_(n_pes) {}

  void add(Address start, Address end, nanobind::object allocation) {
    allocations_[start] = {end, std::move(allocation)};
  }
  void remove(Address start) { allocations_.erase(start); }

  /// The allocation that holds all of `span`, or None.
  [[nodiscard]] nanobind::handle find(const Span& span) const {
    auto found = allocations_.upper_bound(span.address);
    if (found == allocations_.begin()) return Py_None;
    const auto& [end, allocation] = std::prev(found)->second;
    return span.address + span.nbytes() <= end ? allocation.ptr() : Py_None;
  }

  [[nodiscard]] int put(const Span& to, const Span& from, int pe, Streams streams) const {
    return transfer(from, true, streams, [&] {
      nvshmemx_putmem_on_stream(to.data(), from.data(), to.nbytes(), pe, on(streams));
    });
  }

  [[nodiscard]] int get(const Span& to, const Span& from, int pe, Streams streams) const {
    return transfer(to, false, streams, [&] {
      nvshmemx_getmem_on_stream(to.data(), from.data(), to.nbytes(), pe, on(streams));
    });
  }

  [[nodiscard]] int put_signal(const Span& to, const Span& from, const Span& signal,
                               std::uint64_t value, int op, int pe, Streams streams) const {
    return transfer(from, true, streams, [&] {
      nvshmemx_putmem_signal_on_stream(to.data(), from.data(), to.nbytes(),
                                       signal.data<std::uint64_t>(), value, op, pe, on(streams));
    });
  }

  /// Makes the call if nothing about it is wrong or unusual. Otherwise it does nothing, and the
  /// Python side converts the arguments, or says what is wrong with them.
  template <bool puts>
  [[nodiscard]] int try_transfer(nanobind::handle dest, nanobind::handle source,
                                 nanobind::handle peer, Streams streams) const {
    int pe = -1;
    if (!nanobind::try_cast(peer, pe, false) || pe < 0 || pe >= n_pes_) return kNotMade;
    const std::optional<Span> to = read_if_known(dest);
    const std::optional<Span> from = read_if_known(source);
    if (!to || !from || !to->contiguous || !from->contiguous || !to->writable) return kNotMade;
    if (to->lazy || from->lazy) return kNotMade;
    if (to->dtype != from->dtype || to->size != from->size) return kNotMade;
    const int local_device = puts ? from->device : to->device;
    if (local_device != device_ && local_device != Span::kHost) return kNotMade;
    if (find(puts ? *to : *from).is_none()) return kNotMade;
    return puts ? put(*to, *from, pe, streams) : get(*to, *from, pe, streams);
  }

  /// The host waits for a copy of plain host memory, which CUDA does not keep in stream order, and
  /// for any get into host memory, whose caller goes on to read it. A graph cannot wait.
  template <class Action>
  [[nodiscard]] int transfer(const Span& local, bool puts, Streams streams, Action action) const {
    if (local.device == device_) {
      const bool may_be_freed = device_ != Span::kHost && local.size != 0 && find(local).is_none();
      call(action);
      return may_be_freed ? kUsesGpuMemory : kNeedsNoCare;
    }
    return call([&] {
      action();
      if (local.size == 0) return kNeedsNoCare;
      cudaStream_t stream = stream_at(streams.main);
      if ((puts || warpshmem_stream_is_captured(stream) != 0) &&
          warpshmem_is_pinned(local.data(), local.nbytes()) != 0) {
        return kUsesPinnedMemory;
      }
      warpshmem_wait_for_stream(stream);
      return kNeedsNoCare;
    });
  }

 private:
  int device_;
  int n_pes_;
  std::map<Address, std::pair<Address, nanobind::object>> allocations_;  ///< by start, with the end
};

/// Adds put, get, put_signal and the class Heap.
void bind_transfers(nanobind::module_& module);

}  // namespace warpshmem::python
