#include "core/backend/gpu_backend.h"

namespace warpshmem {
namespace {

Error built_without_cuda() {
  return Error(Status::not_supported, "this library was built without nvcc");
}

}  // namespace

void require_gpu() { throw built_without_cuda(); }
bool select_gpu(int /*device*/) { throw built_without_cuda(); }
std::unique_ptr<Backend> make_gpu_backend(const Settings& /*settings*/) {
  throw built_without_cuda();
}

}  // namespace warpshmem
