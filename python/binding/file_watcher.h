// Python's side of a file transfer: its progress, and its outcome.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <exception>

#include "warpshmem.h"

namespace warpshmem::python {

/// An exception of `function`, or of a signal's handler, cancels the transfer.
struct FileWatcher {
  nanobind::handle function;
  std::exception_ptr raised = nullptr;

  static int notify(void* context, std::uint64_t done, std::uint64_t total) noexcept {
    auto& self = *static_cast<FileWatcher*>(context);
    const nanobind::gil_scoped_acquire held;
    try {
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
      self.function(done, total);
      return 0;
    } catch (...) {
      self.raised = std::current_exception();
      return 1;
    }
  }

  /// Gives the code, the errno, the message, the engine and its reason.
  [[nodiscard]] nanobind::tuple outcome(int code, const char* message,
                                        const warpshmem_file_report& report) const {
    if (raised) std::rethrow_exception(raised);
    return nanobind::make_tuple(code, report.os_error, nanobind::bytes(code == 0 ? "" : message),
                                report.engine, nanobind::bytes(report.reason));
  }
};

}  // namespace warpshmem::python
