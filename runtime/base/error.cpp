#include "runtime/base/error.h"

#include <system_error>

namespace warpshmem {

Error system_failure(std::string_view action, int error_number) {
  const bool exhausted = error_number == ENOMEM || error_number == ENOSPC || error_number == EFBIG;
  const char* remedy = error_number == EMFILE ? "; raise the limit with `ulimit -n`" : "";
  return Error(exhausted ? Status::out_of_memory : Status::internal, action, ": ",
               std::generic_category().message(error_number), remedy);
}

}  // namespace warpshmem
