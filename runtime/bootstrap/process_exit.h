// Ending the process when the job ends early.
#pragma once

#include <string_view>

#include "runtime/control/control.h"

namespace warpshmem {

/// An ending that begins on this PE. `control` is null if there is no job.
[[nodiscard]] Abort failure_here(const Control* control, Status status, std::string_view cause);

/// Prints `message`, unless it is empty, tells the other PEs, and exits. If another thread is
/// ending the process already, or a failure comes after the job has ended, the first cause stands.
[[noreturn]] void end_from_here(Control* control, const Abort& abort, std::string_view message);

/// The same for an error. If that is shared, the PE that tells it in full is given time to.
[[noreturn]] void end_with(Control* control, const Error& error);

[[noreturn]] void exit_globally(Control* control, int status);

/// The handler for an ending that began elsewhere, for a PE that is in `call`, unless that is
/// empty.
void follow_abort(const Abort& abort, std::string_view call);

/// Never returns if another thread is ending the process.
void stand_by_if_exiting();

}  // namespace warpshmem
