// Erases the types of a tile call's tensors and coordinates.
#pragma once

#include <cuda/std/tuple>
#include <cuda/std/type_traits>

#include "../tiles/tile.h"

#ifdef CUTLASS_ENABLED
namespace cutlass {
struct half_t;
struct bfloat16_t;
}  // namespace cutlass
#endif

namespace warpshmem {

#ifdef CUTLASS_ENABLED
template <>
struct Element<cutlass::half_t> : Element<warpshmem_half> {};
template <>
struct Element<cutlass::bfloat16_t> : Element<warpshmem_bfloat16> {};
#endif

template <class Tensor>
using ValueIn = cuda::std::remove_cv_t<typename Tensor::value_type>;
template <class Tensor>
using ElementIn = Element<ValueIn<Tensor>>;

/// A tuple's member, or `otherwise` if it is too short to have one there.
template <size_t Index, class... Members>
WARPSHMEM_INLINE int64_t member_or([[maybe_unused]] const cuda::std::tuple<Members...>& tuple,
                                   [[maybe_unused]] int64_t otherwise) {
  static_assert(sizeof...(Members) == 1 || sizeof...(Members) == 2,
                "a tile has one or two dimensions");
  if constexpr (Index < sizeof...(Members)) {
    return static_cast<int64_t>(cuda::std::get<Index>(tuple));
  } else {
    return otherwise;
  }
}

/// Coordinates of any empty type turn clipping off.
template <size_t Index, class Source, class Destination, class Coordinates>
WARPSHMEM_INLINE TileDimension tile_dimension(const Source& source, const Destination& destination,
                                              [[maybe_unused]] const Coordinates& start,
                                              [[maybe_unused]] const Coordinates& bound) {
  TileDimension dimension = {
      member_or<Index>(source.shape(), 1), member_or<Index>(destination.shape(), 1),
      member_or<Index>(source.stride(), 0), member_or<Index>(destination.stride(), 0)};
  if constexpr (!cuda::std::is_empty<Coordinates>::value) {
    dimension.room = member_or<Index>(bound, dimension.room) - member_or<Index>(start, 0);
  }
  return dimension;
}

template <class Source, class Destination, class Coordinates>
WARPSHMEM_INLINE TileArguments tile_arguments(const Source& source, const Destination& destination,
                                              const Coordinates& start, const Coordinates& bound,
                                              uint64_t flag) {
  static_assert(cuda::std::is_same<ValueIn<Source>, ValueIn<Destination>>::value,
                "the source and the destination must have the same element type");
  return {destination.data(),
          source.data(),
          sizeof(ValueIn<Source>),
          tile_dimension<0>(source, destination, start, bound),
          tile_dimension<1>(source, destination, start, bound),
          flag};
}

}  // namespace warpshmem
