// The extension's face to Python.
#include <pybind11/chrono.h>
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arena.h"
#include "backend.h"
#include "failure.h"
#include "store_round.h"
#include "symmetric_allocator.h"

// As PyTorch declares it, in a header that would double the time to compile.
PYBIND11_DECLARE_HOLDER_TYPE(T, c10::intrusive_ptr<T>, true)

namespace warpshmem::pytorch {
namespace {

namespace py = pybind11;
using WithoutGil = py::call_guard<py::gil_scoped_release>;
using StorePtr = c10::intrusive_ptr<c10d::Store>;

std::function<void()> with_gil(py::function function) {
  return [function = std::move(function)] {
    const py::gil_scoped_acquire gil;
    function();
  };
}

/// Waits for all ranks, and calls `join` with the id of a new job.
void share_unique_id(const StorePtr& store, int rank, int size, Timeout timeout,
                     const py::function& join) {
  const py::gil_scoped_release released;
  StoreRound round(store, "job", size, timeout);
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  if (rank == 0) {
    call([&] { nvshmemx_get_uniqueid(&id); });
    round.set("id", id);
  } else {
    id = round.get<nvshmemx_uniqueid_t>("id");
  }
  {
    const py::gil_scoped_acquire gil;
    join(py::bytes(reinterpret_cast<const char*>(&id), sizeof id));
  }
  if (rank == 0) round.erase("id");
}

void bind_backend(py::module_& module) {
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      // PyTorch 2.11 copies this for a split. Given None, it asks each backend for its options.
      .def_property_readonly("options", [](const Backend&) { return py::none(); })
      // Only the members make a group, so the other ranks have nothing to do.
      .def("perform_nocolor_split", [](const Backend&, const py::object& /*device*/) {});
  module.def(
      "make_backend",
      [](StorePtr store, std::string name, std::vector<std::uint64_t> global_ranks, int rank,
         Timeout timeout, bool has_high_priority, bool connects_now) {
        return c10::make_intrusive<Backend>(Backend::Config{std::move(store), std::move(name),
                                                            std::move(global_ranks), rank, timeout,
                                                            has_high_priority, connects_now});
      },
      WithoutGil());
  module.def("share_unique_id", share_unique_id);
  module.def("set_shutdown_hooks", [](py::function before_each, py::function after_last) {
    set_shutdown_hooks({with_gil(std::move(before_each)), with_gil(std::move(after_last))});
  });
  module.def(
      "prepare_exit",
      [] {
        stop_outliving_job();
        drop_watches();
        settle_lane_threads();
      },
      WithoutGil());
}

void bind_failures(py::module_& module) {
  module.def("start_job_to_outlive", start_job_to_outlive);
  module.def("forget_failure", forget_failure);
  module.def("acknowledge_failure", acknowledge_failure);
  module.def("await_failure", [] { warpshmem_fail_job(""); });
  module.def("has_job_failed", has_job_failed);
  module.def("interrupt_if_results_are_undefined", interrupt_if_results_are_undefined);
  module.def("set_interrupt", [](py::function interrupt) {
    set_interrupt([interrupt = std::move(interrupt)] {
      try {
        interrupt();
        return 0;
      } catch (py::error_already_set& error) {
        error.restore();
        return -1;
      }
    });
  });
}

void bind_symmetric_memory(py::module_& module) {
  module.def("offer_symmetric_memory",
             [](bool is_cuda) { offer_symmetric_memory(is_cuda ? c10::kCUDA : c10::kCPU); });
  module.attr("ALIGNMENT") = arena::kAlignment;
  module.def("add_segment", arena::add_segment, WithoutGil());
  module.def("close_arena", arena::close, WithoutGil());
  module.def("arena_offset", [](std::uintptr_t address) -> std::optional<std::ptrdiff_t> {
    const auto* const byte = reinterpret_cast<const char*>(address);
    const char* const origin = arena::origin_of(byte);
    return origin == nullptr ? std::nullopt : std::optional(byte - origin);
  });
}

}  // namespace
}  // namespace warpshmem::pytorch

PYBIND11_MODULE(warpshmem_torch, module) {
  warpshmem::pytorch::bind_backend(module);
  warpshmem::pytorch::bind_failures(module);
  warpshmem::pytorch::bind_symmetric_memory(module);
}
