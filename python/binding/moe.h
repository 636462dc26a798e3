// The mixture-of-experts library.
#pragma once

#include <nanobind/nanobind.h>

namespace warpshmem::python {

void bind_moe(nanobind::module_& module);

}  // namespace warpshmem::python
