// The stream of a call, which may stand for the current streams of two array libraries.
#pragma once

#include <nanobind/nanobind.h>

#include "python/binding/gil_release.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {

/// From Python, a handle or a pair of them.
struct Streams {
  Address main = 0;   ///< the one that the call runs on
  Address other = 0;  ///< the same, or one that comes before the call and goes on after it
};

inline cudaStream_t stream_at(Address handle) { return reinterpret_cast<cudaStream_t>(handle); }

/// As an argument of a call that releases the GIL, it gives the main stream. It lives until the
/// call has returned, and so orders the other stream on both sides of it.
class OnStreams {
 public:
  explicit OnStreams(Streams streams)
      : main_(stream_at(streams.main)), other_(stream_at(streams.other)) {
    if (other_ != main_) warpshmem_stream_follow(main_, other_);
  }
  OnStreams(const OnStreams&) = delete;
  OnStreams& operator=(const OnStreams&) = delete;
  ~OnStreams() {
    if (other_ != main_) warpshmem_stream_follow(other_, main_);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for the stream
  operator cudaStream_t() const { return main_; }

 private:
  cudaStream_t main_;
  cudaStream_t other_;
};

inline OnStreams on(Streams streams) { return OnStreams(streams); }

/// Adds Mark, and the questions about streams.
void bind_streams(nanobind::module_& module);

}  // namespace warpshmem::python

template <>
struct nanobind::detail::type_caster<warpshmem::python::Streams> {
  NB_TYPE_CASTER(warpshmem::python::Streams, const_name("int | tuple[int, int]"))

  bool from_python(handle given, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const bool is_pair = isinstance<nanobind::tuple>(given) && PyTuple_Size(given.ptr()) == 2;
    return try_cast(handle(is_pair ? PyTuple_GetItem(given.ptr(), 0) : given.ptr()), value.main) &&
           try_cast(handle(is_pair ? PyTuple_GetItem(given.ptr(), 1) : given.ptr()), value.other);
  }
};
