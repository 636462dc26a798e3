// The arguments of a collective call, and the signature on which the members must agree.
#pragma once

#include "../operations/requests.h"
#include "../primitives/group.h"
#include "../state/reports.h"
#include "reduction.h"

namespace warpshmem {

/// Who makes a call. `host` covers streams too, whose groups are the library's own.
enum class Scope : uint8_t { host, thread, warp, block };

template <class Group>
constexpr Scope kScope = Scope::host;
template <>
inline constexpr Scope kScope<Thread> = Scope::thread;
#ifdef __CUDA_ARCH__
template <>
inline constexpr Scope kScope<Warp> = Scope::warp;
template <>
inline constexpr Scope kScope<Block> = Scope::block;
template <>
inline constexpr Scope kScope<WarpGroup> = Scope::block;
#endif

struct Collective {
  enum class Kind : uint8_t {
    sync,
    barrier,
    broadcast,
    fcollect,
    alltoall,
    reduce,
    reduce_scatter,
    // Only the host has the rest.
    reduce_to_root,
    gather,
    scatter,
    alltoallv,
    send,  ///< any group of sends and receives
  };

  static constexpr bool kHasPayload = true;

  Kind kind;
  int team;
  void* destination = nullptr;
  const void* source = nullptr;
  Extent extent = {};  ///< of one member's slice, where a buffer holds a slice for each
  Reduction reduction = {};
  int root = 0;
  uint32_t row_length = 0;  ///< of an alltoallv, or of a reduce that RMSNorm follows

  // These use no_hoist(), so that one algorithm keeps no registers while another runs.
  [[nodiscard]] WARPSHMEM_INLINE char* to() const {
    return no_hoist(here_under_clang(static_cast<char*>(destination)));
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* from() const {
    return no_hoist(here_under_clang(static_cast<const char*>(source)));
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t count() const { return extent.count; }
  [[nodiscard]] WARPSHMEM_INLINE size_t bytes() const {
    return no_hoist(here_under_clang(uint64_t{extent.count})) * extent.width;
  }
};

using CallKind = Collective::Kind;

WARPSHMEM_INLINE constexpr bool moves_data(CallKind kind) { return kind > CallKind::barrier; }
WARPSHMEM_INLINE constexpr bool reduces(CallKind kind) {
  return kind == CallKind::reduce || kind == CallKind::reduce_scatter ||
         kind == CallKind::reduce_to_root;
}
/// Whether the source, or the destination, holds one slice for each member.
WARPSHMEM_INLINE constexpr bool scatters(CallKind kind) {
  return kind == CallKind::alltoall || kind == CallKind::reduce_scatter ||
         kind == CallKind::scatter;
}
WARPSHMEM_INLINE constexpr bool gathers(CallKind kind) {
  return kind == CallKind::alltoall || kind == CallKind::fcollect || kind == CallKind::gather;
}
/// Whether only the root's source, or only its destination, is used.
WARPSHMEM_INLINE constexpr bool is_from_root(CallKind kind) {
  return kind == CallKind::broadcast || kind == CallKind::scatter;
}
WARPSHMEM_INLINE constexpr bool is_to_root(CallKind kind) {
  return kind == CallKind::reduce_to_root || kind == CallKind::gather;
}

/// A call whose kind and reducer are part of its type, so that the compiler drops the code of the
/// others before it inlines the rest. Algorithms take this or the library's AnyCollective.
template <CallKind Known, class Reducer = Copier>
struct CollectiveOf : Collective {
  static constexpr CallKind kind = Known;
  static constexpr bool kHasPayload = moves_data(Known);

  [[nodiscard]] WARPSHMEM_INLINE Reducer reducer(bool /*is_first*/ = true,
                                                 bool /*is_last*/ = true) const {
    return {reduction};
  }
};

/// A call of which only the signature counts.
struct Meeting : Collective {
  static constexpr bool kHasPayload = false;
};

/// A sync and a barrier match each other, in any scope.
template <class Call>
WARPSHMEM_INLINE Signature signature_of(const Call& call, Scope scope) {
  if (!moves_data(call.kind)) return {};
  return {call.count(), static_cast<uint64_t>(call.kind) | static_cast<uint64_t>(scope) << 4 |
                            static_cast<uint64_t>(call.reduction.op) << 6 |
                            static_cast<uint64_t>(call.reduction.type) << 9 |
                            uint64_t{static_cast<uint32_t>(call.root) + call.row_length} << 16};
}

struct SignatureFields {
  explicit WARPSHMEM_INLINE SignatureFields(Signature signature)
      : kind(static_cast<CallKind>(signature.form & 15)),
        scope(static_cast<Scope>(signature.form >> 4 & 3)),
        reduction{static_cast<ReduceOp>(signature.form >> 6 & 7),
                  static_cast<ElementType>(signature.form >> 9 & 31)},
        root_or_row_length(static_cast<uint32_t>(signature.form >> 16)) {}

  CallKind kind;
  Scope scope;
  Reduction reduction;
  uint32_t root_or_row_length;
};

/// A run of bytes within a buffer.
struct Span {
  size_t offset;
  size_t bytes;

  /// One of `parts` nearly equal parts. They end at multiples of 128 bytes: no element is cut, and
  /// two parts of an aligned buffer share no cache line.
  [[nodiscard]] WARPSHMEM_INLINE Span part(unsigned index, unsigned parts) const {
    if (parts == 1) return *this;
    // Rounded up so that 32 bits hold the division, which is far cheaper on a GPU.
    const unsigned shift = bytes >> 38 == 0 ? 7 : 32;
    return run(index, size_t{static_cast<uint32_t>((bytes - 1) >> shift) / parts + 1} << shift);
  }

  /// One of the runs of `length` bytes that it divides into. Those past its end are empty.
  [[nodiscard]] WARPSHMEM_INLINE Span run(size_t index, size_t length) const {
    const size_t start = smaller(length * index, bytes);
    return {offset + start, smaller(length, bytes - start)};
  }
};

}  // namespace warpshmem
