// Ending the process at a job's abort, in the way that suits its launcher.
#pragma once

#include "runtime/control/control.h"

namespace warpshmem {

/// Prints the abort's report, tells the other PEs unless they know, and exits. `control` is null if
/// there is no job. If another thread is ending the process already, its cause stands.
[[noreturn]] void exit_on_abort(Control* control, const Abort& abort);

/// Never returns if another thread is ending the process.
void stand_by_if_exiting();

}  // namespace warpshmem
