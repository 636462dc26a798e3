// Why a job ends early, as every PE comes to know it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/error.h"

namespace warpshmem {

struct Abort {
  FailureKind kind = FailureKind::error;
  int origin = kNoPe;  ///< the PE at which it began
  /// A full sentence that names that PE and its host.
  std::string cause;
  Status status = Status::internal;
  int exit_status = 1;
  /// What this PE has to print, if anything. It is not sent.
  std::optional<Error> report = {};

  /// For an error that PE `pe` has met, or has heard of.
  [[nodiscard]] static Abort for_error(const Error& error, int pe);
  /// The same for an error whose message already names its PE.
  [[nodiscard]] static Abort quoting(const Error& error);
  [[nodiscard]] static Abort for_global_exit(int exit_status, int pe);

  [[nodiscard]] Error as_error() const;
};

/// "PE 3 on node7", for this process as PE `rank`.
[[nodiscard]] std::string own_name(int rank);

/// The error of an abort, as a PE reports it that is in `call`, unless that is empty.
[[nodiscard]] Error explain_abort(const Error& abort, std::string_view call);

}  // namespace warpshmem
