// Device calls for a compiler that knows none of their C types, such as Triton's or Numba's. Every
// argument and the result travel as their bits, in the low end of a 64-bit word.
#pragma once

#include "../primitives/basics.h"

namespace warpshmem {

/// More than any call takes. Those past a call's last argument are ignored.
constexpr unsigned kCallWords = 12;

template <class... Parameters>
struct WordArguments {
  template <class Function, class... Taken>
  static __device__ __forceinline__ auto call(Function function, const uint64_t* /*words*/,
                                              Taken... taken) {
    return function(taken...);
  }
};

template <class First, class... Rest>
struct WordArguments<First, Rest...> {
  template <class Function, class... Taken>
  static __device__ __forceinline__ auto call(Function function, const uint64_t* words,
                                              Taken... taken) {
    return WordArguments<Rest...>::call(function, words + 1, taken..., from_bits<First>(*words));
  }
};

template <class Result, class... Parameters>
__device__ __forceinline__ uint64_t call_with_words(Result (*function)(Parameters...),
                                                    const uint64_t* words) {
  static_assert(sizeof...(Parameters) <= kCallWords);
  return to_bits(WordArguments<Parameters...>::call(function, words));
}

/// A call with no result gives 0.
template <class... Parameters>
__device__ __forceinline__ uint64_t call_with_words(void (*function)(Parameters...),
                                                    const uint64_t* words) {
  static_assert(sizeof...(Parameters) <= kCallWords);
  WordArguments<Parameters...>::call(function, words);
  return 0;
}

}  // namespace warpshmem
