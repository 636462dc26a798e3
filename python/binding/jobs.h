// Jobs beside the default one.
#pragma once

#include <nanobind/nanobind.h>

#include "warpshmem.h"

namespace warpshmem::python {

/// Raises a ValueError unless `bytes` has the size of an id.
[[nodiscard]] nvshmemx_uniqueid_t unique_id_from(const nanobind::bytes& bytes);

void bind_jobs(nanobind::module_& module);

}  // namespace warpshmem::python
