// Handles of channels.
#include <climits>
#include <cstdlib>

#include "core/api/boundary.h"
#include "warpshmem.h"

// A channel is a number by which the sender picks a queue, so making one takes nothing, and
// neighbouring handles get different queues.
int nvshmemx_qp_create(int count, nvshmemx_qp_handle_t** handles) {
  using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global
  constexpr int kMostAtOnce = 1 << 16;
  constexpr unsigned kFirst = WARPSHMEM_FIRST_CHANNEL;
  if (handles != nullptr) *handles = nullptr;
  return or_code(on_selected_job(__func__), [&](Job& job) {
    required(handles, "handles");
    if (count < 1 || count > kMostAtOnce) {
      throw Error(Status::invalid_value, "it makes 1 to ", kMostAtOnce, " handles, not ", count);
    }
    unsigned number = job.started().make_channels(static_cast<unsigned>(count));
    *handles = static_cast<nvshmemx_qp_handle_t*>(
        std::calloc(static_cast<std::size_t>(count), sizeof **handles));
    if (*handles == nullptr) throw Error(Status::out_of_memory, "no memory for the handles");
    for (int i = 0; i < count; ++i) {
      (*handles)[i] = static_cast<nvshmemx_qp_handle_t>(kFirst + number++ % (INT_MAX / 2 + 1));
    }
  });
}
