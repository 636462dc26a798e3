#include "core/api/argument_checks.h"

namespace warpshmem {
namespace {

std::size_t product(std::size_t count, std::size_t width) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, width, &bytes) || bytes > PTRDIFF_MAX) {
    throw Error(Status::invalid_value, count, " times ", width,
                " bytes is more than any memory holds");
  }
  return bytes;
}

void require_buffer(const void* local) {
  if (local == nullptr) throw Error(Status::invalid_value, "the local buffer is null");
}

void require_alignment(const void* address, std::size_t width) {
  if (address_bits(address) % width != 0) {
    throw Error(Status::invalid_value, "the address ", address, " is not aligned to ", width,
                " bytes");
  }
}

}  // namespace

std::size_t ArgumentChecks::transfer(const void* remote, const void* local, Extent extent,
                                     Target target) const {
  peer(target);
  const std::size_t bytes = product(extent.count, extent.width);
  if (bytes == 0) return 0;
  symmetric(remote, bytes);
  require_buffer(local);
  return bytes;
}

void ArgumentChecks::strided(const void* remote, std::ptrdiff_t stride, const void* local,
                             Extent extent, Target target) const {
  peer(target);
  if (extent.count == 0) return;
  require_buffer(local);
  require_alignment(remote, smaller<std::size_t>(extent.width, 8));
  const auto magnitude =
      stride < 0 ? 0 - static_cast<std::size_t>(stride) : static_cast<std::size_t>(stride);
  const std::size_t reach = product(product(extent.count - 1, magnitude), extent.width);
  symmetric(remote, extent.width);
  symmetric(stride < 0 ? advance(remote, -static_cast<std::ptrdiff_t>(reach)) : remote,
            reach + extent.width);
}

void ArgumentChecks::word(const void* address, unsigned width, Target target) const {
  peer(target);
  symmetric(address, width);
  require_alignment(address, width);
}

void ArgumentChecks::atomic(const Atomic& atomic, Target target) const {
  word(atomic.address, atomic.width, target);
  const PeerRoute& route = resources_.network().routes()[static_cast<std::size_t>(target.pe)];
  if (route.transport_for(atomic) == TransportId::none) fault(DeviceError::no_atomics, target.pe);
}

void ArgumentChecks::signal(const Signal& signal, Target target) const {
  if (!signal.is_valid()) fault(DeviceError::bad_signal_op, signal.op);
  atomic(signal.as_atomic(), target);
}

void ArgumentChecks::wait(const WaitCondition& condition) const {
  if (!condition.is_valid()) fault(DeviceError::bad_comparison, condition.comparison);
  if (condition.count == 0) return;
  symmetric(condition.words, product(condition.count, condition.width));
  require_alignment(condition.words, condition.width);
  if (condition.goal == WaitCondition::Goal::some && condition.indices == nullptr) {
    throw Error(Status::invalid_value, "the array for the indices is null");
  }
}

void ArgumentChecks::collective(const Collective& call, const TeamShape& shape) const {
  if (call.root < 0 || call.root >= shape.size) {
    throw Error(Status::invalid_value, "the root is ", call.root, ", but the team has ranks 0 to ",
                shape.size - 1);
  }
  const std::size_t block = product(call.extent.count, call.extent.width);
  if (block == 0) return;
  const auto members = static_cast<std::size_t>(shape.size);
  symmetric(call.destination, product(block, call.gathers() ? members : 1));
  // Peers read the source of the others; these two only send it.
  if (call.gathers()) {
    require_buffer(call.source);
  } else {
    symmetric(call.source, product(block, call.scatters() ? members : 1));
  }
}

void ArgumentChecks::peer(Target target) const {
  if (target.pe < 0 || target.pe >= resources_.state().n_pes) fault(DeviceError::bad_pe, target.pe);
}

void ArgumentChecks::symmetric(const void* address, std::size_t bytes) const {
  const SymmetricHeap& heap = resources_.heap();
  if (heap.contains(address, bytes)) return;
  if (heap.contains(address, 1)) {
    throw Error(Status::invalid_value, "the ", bytes, " bytes at ", address,
                " run past the end of the symmetric heap");
  }
  throw Error(Status::invalid_value, "the address ", address,
              " is outside the symmetric heap; it must come from nvshmem_malloc on this PE");
}

void ArgumentChecks::fault(DeviceError error, int detail) const {
  throw Error(Status::invalid_value, describe_fault(error, detail, resources_.network()));
}

}  // namespace warpshmem
