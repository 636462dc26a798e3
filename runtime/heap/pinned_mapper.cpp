#include "runtime/heap/cuda_memory.h"
#include "runtime/heap/host_mapper.h"

namespace warpshmem {
namespace {

class PinnedMapper final : public HostMapper {
 public:
  PinnedMapper(const Gpu& gpu, int node_pes) : HostMapper(node_pes), gpu_(gpu) {
    if (gpu.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
      throw Error(Status::not_supported,
                  "this GPU cannot use host addresses; unset NVSHMEM_HEAP_KIND");
    }
  }

  Undo map(char* address, std::size_t bytes, const FileDescriptor& memory) override {
    Undo mapping = HostMapper::map(address, bytes, memory);
    const ContextScope scope(gpu_.context());
    check(driver().cuMemHostRegister(address, bytes,
                                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
          concat("pinning ", format_bytes(bytes), " of host memory"));
    return std::move(mapping).then(Undo([this, address] {
      const ContextScope unpinning(gpu_.context());
      driver().cuMemHostUnregister(address);
    }));
  }

  /// CUDA refuses a copy that crosses from one pinned range into another.
  [[nodiscard]] bool joins_segments() const override { return false; }

 private:
  Gpu gpu_;
};

}  // namespace

std::unique_ptr<Mapper> make_pinned_mapper(const Gpu& gpu, int node_pes) {
  return std::make_unique<PinnedMapper>(gpu, node_pes);
}

}  // namespace warpshmem
