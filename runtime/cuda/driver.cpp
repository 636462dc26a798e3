#include "runtime/cuda/driver.h"

#include <cstdlib>
#include <variant>

#include "runtime/base/error.h"
#include "runtime/base/shared_library.h"

namespace warpshmem {
namespace {

std::string describe(const Driver& cuda, CUresult result) {
  const char* name = "unknown error";
  const char* meaning = "";
  if (cuda.cuGetErrorString(result, &meaning) != CUDA_SUCCESS) return concat("CUDA error ", result);
  cuda.cuGetErrorName(result, &name);
  return concat(meaning, " (", name, ")");
}

SharedLibrary open_library() {
  try {
    return SharedLibrary({"libcuda.so.1"});
  } catch (const Error& error) {
    throw Error(error.status(), error.what(),
                "; install the NVIDIA driver, or start the container with `--gpus all`");
  }
}

/// Empty unless the environment is a likely cause.
std::string hint_for(CUresult init_result) {
  const char* const selection = std::getenv("CUDA_VISIBLE_DEVICES");
  if (init_result != CUDA_ERROR_NO_DEVICE || selection == nullptr) return {};
  return concat("; CUDA_VISIBLE_DEVICES=\"", selection, "\" may hide them all");
}

std::variant<Driver, Error> load_driver() {
  try {
    const SharedLibrary library = open_library();
    Driver cuda;
// Two steps, so that the name is that of the version which cuda.h selects.
#define WARPSHMEM_QUOTE(name) #name
#define WARPSHMEM_BIND(name) library.bind(cuda.name, WARPSHMEM_QUOTE(name));
    WARPSHMEM_DRIVER_FUNCTIONS(WARPSHMEM_BIND)
    library.bind(cuda.create_context, "cuCtxCreate_v2");
    library.bind(cuda.capture_info, "cuStreamGetCaptureInfo_v2");
    library.bind(cuda.add_graph_edges, "cuGraphAddDependencies");
    const auto bind_if_there = [&]<class Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(library.find(name));
    };
    bind_if_there(cuda.set_context_flags, "cuCtxSetFlags");
    bind_if_there(cuda.record_context, "cuCtxRecordEvent");
    bind_if_there(cuda.multicast_granularity, "cuMulticastGetGranularity");
    bind_if_there(cuda.multicast_create, "cuMulticastCreate");
    bind_if_there(cuda.multicast_add_device, "cuMulticastAddDevice");
    bind_if_there(cuda.multicast_bind, "cuMulticastBindAddr");
    bind_if_there(cuda.multicast_unbind, "cuMulticastUnbind");
#if CUDA_VERSION >= 12040
    bind_if_there(cuda.green_context_of, "cuStreamGetGreenCtx");
    bind_if_there(cuda.green_context_resource, "cuGreenCtxGetDevResource");
#endif
#if CUDA_VERSION >= 12080
    bind_if_there(cuda.copy_batch, "cuMemcpyBatchAsync");
#endif
    if (const CUresult result = cuda.cuInit(0); result != CUDA_SUCCESS) {
      return Error(Status::not_supported, "cuInit: ", describe(cuda, result), hint_for(result));
    }
    return cuda;
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace

const Driver& driver() {
  static const auto* const loaded = new std::variant<Driver, Error>(load_driver());
  if (const auto* error = std::get_if<Error>(loaded)) throw Error(*error);
  return std::get<Driver>(*loaded);
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? Status::out_of_memory : Status::internal, action,
              ": ", describe(driver(), result));
}

}  // namespace warpshmem
