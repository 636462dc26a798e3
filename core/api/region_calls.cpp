// The start and the end of the host's regions.
#include "core/api/boundary.h"
#include "nvshmem_host.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int nvshmemx_region_start(nvshmemx_region_handle_t* handle,
                          const nvshmemx_region_attrs_t* attributes) {
  return or_code(on_default_job(__func__), [&](Job& job) {
    nvshmemx_region_handle_t& result = required(handle, "handle");
    result =
        job.started().operations().region().start(attributes == nullptr ? 0 : attributes->hints);
  });
}

int nvshmemx_region_stop(nvshmemx_region_handle_t handle) {
  return or_code(on_default_job(__func__), [&](Job& job) {
    Operations& operations = job.started().operations();
    if (operations.region().batches()) operations.send_held_requests();
    operations.region().stop(handle);
  });
}
