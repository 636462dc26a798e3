// The calls of warpshmem/api/windows.h.
#pragma once

#include <nanobind/nanobind.h>

namespace warpshmem::python {

void bind_windows(nanobind::module_& module);

}  // namespace warpshmem::python
