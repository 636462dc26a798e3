#include "core/backend/gpu_device_code.h"

#include <algorithm>
#include <vector>

#include "core/backend/stream_scope.h"
#include "runtime/base/error.h"
#include "runtime/base/log.h"

namespace warpshmem {
namespace {

constexpr const char* kStateName = "warpshmem_module_state";

void* state_if_found(CUresult result, CUdeviceptr address) {
  if (result == CUDA_ERROR_NOT_FOUND) return nullptr;
  check(result, "looking into the module");
  return from_device(address);
}

Error dropped_route(const char* transport, const char* macro, const char* alternative) {
  return Error(Status::not_supported, "this job needs ", transport,
               ", but device code was compiled with ", macro, "; recompile it without",
               alternative);
}

std::uint64_t volume(warpshmem_dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

void check_launch(CUresult result) {
  try {
    check(result, "launching the kernel");
  } catch (const Error& error) {
    throw Error(Status::launch_failed, error.what());
  }
}

}  // namespace

void GpuDeviceCode::in_context(const std::function<void()>& action) {
  const ContextScope scope(gpu_.context());
  const RelaxedCaptureScope relaxed;
  action();
}

void* GpuDeviceCode::find_state(CUmodule module) {
  const ContextScope scope(gpu_.context());
  CUdeviceptr address = 0;
  const CUresult result = driver().cuModuleGetGlobal(&address, nullptr, module, kStateName);
  return state_if_found(result, address);
}

void* GpuDeviceCode::find_state(CUlibrary library) {
  const ContextScope scope(gpu_.context());
  CUdeviceptr address = 0;
  const CUresult result = driver().cuLibraryGetGlobal(&address, nullptr, library, kStateName);
  return state_if_found(result, address);
}

void* GpuDeviceCode::find_state(CUfunc_st* kernel) {
  const ContextScope scope(gpu_.context());
  CUmodule module = nullptr;
  check(driver().cuFuncGetModule(&module, kernel), "finding a kernel's module");
  return find_state(module);
}

void GpuDeviceCode::set_state(void* address, const DeviceState& state) {
  const ContextScope scope(gpu_.context());
  struct {
    std::uint32_t version;
    std::uint8_t dropped_transports;
  } start = {};
  static_assert(offsetof(DeviceState, dropped_transports) == sizeof start.version);
  stream_.read(stream_.handle(), &start, address, sizeof start);
  const auto [version, dropped] = start;
  if (version != kDeviceLayoutVersion) {
    throw Error(Status::not_supported, "device code was compiled for layout ", version,
                " of warpshmem's state, but this library (" WARPSHMEM_VERSION_STRING
                ") has layout ",
                kDeviceLayoutVersion, "; recompile it against this library's headers");
  }
  if (state.ibgda.pairs_per_pe != 0 && (dropped & kIbgdaBit) != 0) {
    throw dropped_route("IBGDA", "WARPSHMEM_NO_IBGDA", ", or set NVSHMEM_IB_ENABLE_IBGDA=0");
  }
  if (state.proxy.depth != 0 && (dropped & kProxyBit) != 0) {
    throw dropped_route("the proxy", "WARPSHMEM_NO_PROXY", "");
  }
  DeviceState filled = state;
  filled.dropped_transports = dropped;
  stream_.write(address, &filled, sizeof filled);
  has_served_a_module_ = true;
}

int GpuDeviceCode::resident_blocks(const Launch& launch) {
  const StreamScope scope(gpu_, launch.stream);
  const std::uint64_t threads = volume(launch.block);
  const int most = gpu_.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  if (threads == 0 || threads > static_cast<std::uint64_t>(most)) {
    throw Error(Status::invalid_value, "a block has 1 to ", most, " threads, not ", threads);
  }
  int per_sm = 0;
  check_launch(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &per_sm, launch.function, static_cast<int>(threads), launch.shared_bytes));
  return per_sm * multiprocessors_of(gpu_, launch.stream);
}

void GpuDeviceCode::launch_resident(const Launch& launch) {
  const StreamScope scope(gpu_, launch.stream);
  const auto most = static_cast<unsigned>(resident_blocks(launch));
  const warpshmem_dim3 grid = volume(launch.grid) == 0 ? warpshmem_dim3{most, 1, 1} : launch.grid;
  const auto* const given = static_cast<const CUlaunchAttribute*>(launch.attributes);
  std::vector attributes(given, given + launch.attribute_count);
  constexpr CUlaunchAttributeID kCooperative = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  auto cooperation = std::ranges::find(attributes, kCooperative, &CUlaunchAttribute::id);
  if (cooperation == attributes.end()) {
    cooperation = attributes.emplace(cooperation);
    cooperation->id = kCooperative;
    cooperation->value.cooperative = 1;
  }
  if (most == 0 || (cooperation->value.cooperative != 0 && volume(grid) > most)) {
    throw Error(Status::launch_failed, "the stream's SMs hold ", most,
                " blocks of this kernel at once, not ", larger<std::uint64_t>(volume(grid), 1),
                "; nvshmemx_collective_launch_query_gridsize gives the limit");
  }
  const auto shared_bytes = static_cast<unsigned>(launch.shared_bytes);
  const auto [x, y, z] = launch.block;
  if (launch.attribute_count == 0) {
    return check_launch(driver().cuLaunchCooperativeKernel(launch.function, grid.x, grid.y, grid.z,
                                                           x, y, z, shared_bytes, launch.stream,
                                                           launch.arguments));
  }
  const auto count = static_cast<unsigned>(attributes.size());
  const CUlaunchConfig config = {
      grid.x, grid.y, grid.z, x, y, z, shared_bytes, launch.stream, attributes.data(), count};
  check_launch(driver().cuLaunchKernelEx(&config, launch.function, launch.arguments, nullptr));
}

Undo GpuDeviceCode::make_accessible(void* buffer, std::size_t bytes) {
  const ContextScope scope(gpu_.context());
  if (is_gpu_accessible(buffer)) return {};
  gpu_.require_reach(buffer);
  const auto await_users = [this] {
    try {
      await_work_();
    } catch (const Error& error) {
      log_warning("unregistering a buffer: ", error.what());
    }
  };
  return gpu_.pin(buffer, bytes).then(Undo(await_users));
}

}  // namespace warpshmem
