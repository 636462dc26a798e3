// The way from Python into the library: without the GIL, with failures raised as exceptions, and
// with Ctrl-C able to end a call that does not return.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "warpshmem.h"

namespace warpshmem::python {

/// A pointer or a CUDA handle, as Python holds it.
using Address = std::uintptr_t;

/// The default job takes one thread's call at a time. Other jobs take many.
enum class Turn : bool { on_default_job, not_needed };

[[noreturn]] void raise_error(int code, std::string_view text);

/// Raises the failure that the thread's last call has reported by `code`.
void raise_unless_success(int code);

/// Runs `body(context)`, which must not touch Python objects.
void run_without_gil(void (*body)(void*), void* context, Turn turn);

template <class Action>
auto call(Action action, Turn turn = Turn::on_default_job) {
  if constexpr (std::is_void_v<decltype(action())>) {
    run_without_gil([](void* context) { (*static_cast<Action*>(context))(); }, &action, turn);
  } else {
    decltype(action()) result{};
    call([&] { result = action(); }, turn);
    return result;
  }
}

/// Defines a function whose arguments need no GIL to be used.
template <class Result, class... Arguments>
void def_without_gil(nanobind::module_& module, const char* name,
                     Result (*function)(Arguments...)) {
  module.def(name, [function](Arguments... arguments) {
    return call([&] { return function(arguments...); });
  });
}

/// From now on SIGINT ends the process if the thread `main_thread` (as threading.get_ident gives
/// it) is in a call that goes on for half a second more. Python's own handler still runs.
void end_blocked_calls_on_interrupt(unsigned long main_thread);

}  // namespace warpshmem::python
