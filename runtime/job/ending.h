// Ending the process when the job ends early.
#pragma once

#include <string_view>

#include "runtime/bootstrap/control.h"

namespace warpshmem {

/// An ending that begins on this PE. `control` is null if there is no job.
[[nodiscard]] Ending failure_here(const Control* control, Status status, std::string_view cause);

/// Prints `message`, unless it is empty, tells the other PEs, and exits. If another thread is
/// ending the process already, that one's cause stands.
[[noreturn]] void end_from_here(Control* control, const Ending& ending, std::string_view message);

[[noreturn]] void exit_globally(Control* control, int status);

/// The handler for an ending that began elsewhere.
void follow_ending(const Ending& ending);

}  // namespace warpshmem
