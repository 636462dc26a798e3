// The start and the end of the host's regions.
#include "core/api/boundary.h"
#include "nvshmem_host.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int nvshmemx_region_start(nvshmemx_region_handle_t* handle,
                          const nvshmemx_region_attrs_t* attributes) {
  const ApiCall call = on_selected_job(__func__);
  return or_code(call, [&](Job& job) {
    nvshmemx_region_handle_t& result = required(handle, "handle");
    result = call.region(job.started().operations())
                 .start(attributes == nullptr ? 0 : attributes->hints);
  });
}

int nvshmemx_region_stop(nvshmemx_region_handle_t handle) {
  const ApiCall call = on_selected_job(__func__);
  return or_code(call, [&](Job& job) {
    Operations& operations = job.started().operations();
    if (call.is_batching(operations)) operations.send_held_requests();
    call.region(operations).stop(handle);
  });
}
