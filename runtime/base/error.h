// The one exception type of the runtime. It stops at the C boundary (runtime/api/boundary.h).
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runtime/base/text.h"

namespace warpshmem {

/// The values are those of the public NVSHMEMX_ERROR_* codes.
enum class Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_supported = 3,
  symmetry = 4,
  gpu_not_selected = 5,
  launch_failed = 6,
  internal = 7,
};

/// The message gives the cause and, if known, the remedy. Whoever prints it adds PE and call.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(Status status, const Parts&... parts)
      : std::runtime_error(concat(parts...)), status_(status) {}

  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

/// The error of a failed system call, as "<action>: <strerror>".
[[nodiscard]] Error system_failure(std::string_view action, int error_number = errno);

}  // namespace warpshmem
