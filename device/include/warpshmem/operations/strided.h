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
    return advance(strided_.destination, offset(word, strided_.destination_stride));
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* from(size_t word) const {
    return advance(strided_.source, offset(word, strided_.source_stride));
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE unsigned split() const {
    return strided_.extent.width > 8 ? 1 : 0;
  }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t offset(size_t word, ptrdiff_t stride) const {
    return static_cast<ptrdiff_t>((word >> split()) * strided_.extent.width) * stride +
           static_cast<ptrdiff_t>(word & split()) * 8;
  }

  Strided strided_;
};

}  // namespace warpshmem
