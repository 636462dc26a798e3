// Barriers, and the calls of warpshmem/api/typed_collectives.h on a stream.
#pragma once

#include <nanobind/nanobind.h>

namespace warpshmem::python {

/// Adds each under its C name, with addresses for pointers and numbers for enumerations.
void bind_collectives(nanobind::module_& module);

}  // namespace warpshmem::python
