// Why a job ends early.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/error.h"

namespace warpshmem {

struct Abort {
  enum class Kind : std::uint8_t {
    failure,      ///< a PE died or met an error
    global_exit,  ///< a PE asked all to exit
  };
  Kind kind = Kind::failure;
  int exit_status = 1;
  Status status = Status::internal;
  /// A full sentence that names the PE and host where the ending began.
  std::string cause;
};

/// The `cause` of an ending that began elsewhere, as the error of a PE that is in `call`.
[[nodiscard]] Error explain_abort(Status status, std::string_view cause, std::string_view call);

[[nodiscard]] bool is_death(std::string_view cause);

}  // namespace warpshmem
