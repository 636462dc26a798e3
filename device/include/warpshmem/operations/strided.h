// A strided transfer as a list of words.
#pragma once

#include "requests.h"

namespace warpshmem {

/// A 16-byte element moves as two words, so it need only be aligned to 8.
class StridedWords {
 public:
  explicit WARPSHMEM_INLINE StridedWords(const Strided& strided) : strided_(strided) {}

  [[nodiscard]] WARPSHMEM_INLINE size_t count() const { return strided_.extent.count << split(); }
  [[nodiscard]] WARPSHMEM_INLINE unsigned width() const {
    return static_cast<unsigned>(strided_.extent.width >> split());
  }
  [[nodiscard]] WARPSHMEM_INLINE char* to(size_t word) const {
    return to(word >> split(), word & split());
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* from(size_t word) const {
    return from(word >> split(), word & split());
  }

  // The same words by element, and by part within it. A pitch is a stride in bytes.
  [[nodiscard]] WARPSHMEM_INLINE size_t elements() const { return strided_.extent.count; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned parts() const { return 1U << split(); }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t to_pitch() const {
    return pitch(strided_.destination_stride);
  }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t from_pitch() const {
    return pitch(strided_.source_stride);
  }
  [[nodiscard]] WARPSHMEM_INLINE char* to(size_t element, unsigned part) const {
    return advance(strided_.destination, offset(element, to_pitch(), part));
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* from(size_t element, unsigned part) const {
    return advance(strided_.source, offset(element, from_pitch(), part));
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE unsigned split() const {
    return strided_.extent.width > 8 ? 1 : 0;
  }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t pitch(ptrdiff_t stride) const {
    return static_cast<ptrdiff_t>(no_hoist(static_cast<uint64_t>(stride)) * strided_.extent.width);
  }
  static WARPSHMEM_INLINE ptrdiff_t offset(size_t element, ptrdiff_t pitch, unsigned part) {
    return static_cast<ptrdiff_t>(element) * pitch + ptrdiff_t{part} * 8;
  }

  Strided strided_;
};

}  // namespace warpshmem
