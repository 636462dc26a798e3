#include "runtime/base/token.h"

#include <unistd.h>

#include "runtime/base/error.h"

namespace warpshmem {

std::uint64_t random_word() {
  std::uint64_t word = 0;
  if (getentropy(&word, sizeof word) != 0) throw system_failure("getentropy");
  return word;
}

}  // namespace warpshmem
