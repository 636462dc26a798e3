// The types by which the tile calls describe a matrix. They serve the host and device code.
#pragma once

#include <cuda/std/tuple>
#include <cuda/std/type_traits>

#include "../warpshmem/primitives/basics.h"

// NOLINTBEGIN(readability-identifier-naming): NVSHMEM's names

/// An extent or a stride that is known at compile time.
template <int Value>
struct ConstInt : cuda::std::integral_constant<int, Value> {};

namespace nvshmemx {

enum tile_coll_algo_t {
  NVLS_ONE_SHOT_PUSH_NBI = 0,
  NVLS_ONE_SHOT_PULL_NBI = 1,
  NVLS_TWO_SHOT_PUSH_NBI = 2,
  NVLS_TWO_SHOT_PULL_NBI = 3,
  NVSHMEMX_TILE_COLL_ALGO_SENTINEL = 0x7fffffff
};

enum tile_algo_t {
  PEER_PUSH_NBI = 0,
  PEER_PULL_NBI = 0,
  REMOTE_PUSH_NBI = 1,
  REMOTE_PULL_NBI = 1,
  NVSHMEMX_TILE_ALGO_SENTINEL = 0x7fffffff
};

template <class... Extents>
using shape = cuda::std::tuple<Extents...>;

/// In elements.
template <class... Strides>
using stride = cuda::std::tuple<Strides...>;

template <class... Extents>
WARPSHMEM_INLINE constexpr shape<Extents...> make_shape(const Extents&... extents) {
  return shape<Extents...>(extents...);
}

template <class... Strides>
WARPSHMEM_INLINE constexpr stride<Strides...> make_stride(const Strides&... strides) {
  return stride<Strides...>(strides...);
}

template <class Shape, class Stride>
class Layout {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  WARPSHMEM_INLINE constexpr Layout(const Shape& extents = {}, const Stride& strides = {})
      : shape_(extents), stride_(strides) {}

  [[nodiscard]] WARPSHMEM_INLINE constexpr Shape shape() const { return shape_; }
  [[nodiscard]] WARPSHMEM_INLINE constexpr Stride stride() const { return stride_; }

 private:
  Shape shape_;
  Stride stride_;
};

template <class Shape, class Stride>
WARPSHMEM_INLINE constexpr Layout<Shape, Stride> make_layout(const Shape& extents,
                                                             const Stride& strides) {
  return {extents, strides};
}

/// Element (i, j) lies i * stride 0 + j * stride 1 elements after data().
template <class T, class ItsLayout>
struct Tensor {
  using value_type = T;
  using layout_type = ItsLayout;

  WARPSHMEM_INLINE constexpr Tensor(T* first, const ItsLayout& arrangement)
      : _data(first), _layout(arrangement) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  WARPSHMEM_INLINE constexpr Tensor(const ItsLayout& arrangement) : Tensor(nullptr, arrangement) {}

  [[nodiscard]] WARPSHMEM_INLINE constexpr T* data() const { return _data; }
  [[nodiscard]] WARPSHMEM_INLINE constexpr ItsLayout layout() const { return _layout; }
  [[nodiscard]] WARPSHMEM_INLINE constexpr auto shape() const { return _layout.shape(); }
  [[nodiscard]] WARPSHMEM_INLINE constexpr auto stride() const { return _layout.stride(); }

  T* _data;
  ItsLayout _layout;
};

}  // namespace nvshmemx

// NOLINTEND(readability-identifier-naming)
