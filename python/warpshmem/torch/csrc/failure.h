// Turns a failure of the job into exceptions, where it would otherwise end the process.
#pragma once

#include <functional>

namespace warpshmem::pytorch {

/// Runs `init`, so that the process outlives a failure of the job that it starts.
void start_job_to_outlive(const std::function<void()>& init);

/// A failure is kept past the end of its job, for threads that are still in a wait.
void forget_failure();

/// Runs `finalize`, which the interrupt below cannot disturb.
void end_job(const std::function<void()>& finalize);

/// After a failure, Python's main thread runs `interrupt` before its next statement. That returns
/// -1 if it has raised an exception.
void set_interrupt(std::function<int()> interrupt);

/// From now on a failure ends the process: the interpreter is ending, or kernels may be running
/// whose waits never give up.
void stop_outliving_job();

/// For work on a GPU whose end the watchdog does not see, as that of a graph.
void note_unwatched_call();

[[nodiscard]] bool has_job_failed();

/// The calling thread has heard of the failure, and needs no interrupt.
void acknowledge_failure();

/// On the main thread, raises a failure that it has not heard of, if that may have cut short a call
/// that had returned. `has_other_calls` says that the program makes such calls by the package too.
void interrupt_if_results_are_undefined(bool has_other_calls);

/// Raises the job's failure, if there is one.
void require_no_failure();

}  // namespace warpshmem::pytorch
