#include "core/backend/gpu_device.h"

namespace warpshmem {
namespace {

Error built_without_cuda() {
  return Error(Status::not_supported, "this library was built without nvcc");
}

}  // namespace

void require_gpu() { throw built_without_cuda(); }
bool select_gpu(int /*device*/) { throw built_without_cuda(); }
std::unique_ptr<Device> make_gpu_device(const Settings& /*settings*/, bool /*has_abort_flag*/) {
  throw built_without_cuda();
}

}  // namespace warpshmem
