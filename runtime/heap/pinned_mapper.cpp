#include "runtime/heap/cuda_memory.h"
#include "runtime/heap/host_mapper.h"

namespace warpshmem {
namespace {

class PinnedMapper final : public HostMapper {
 public:
  explicit PinnedMapper(const Gpu& gpu) : gpu_(gpu) {
    if (gpu.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
      throw Error(Status::not_supported,
                  "this GPU cannot use host addresses; unset NVSHMEM_HEAP_KIND");
    }
  }

  Undo map(char* address, Segment segment, const FileDescriptor& memory) override {
    Undo mapping = HostMapper::map(address, segment, memory);
    const ContextScope scope(gpu_.context());
    check(driver().cuMemHostRegister(address, segment.bytes,
                                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
          concat("pinning ", format_bytes(segment.bytes), " of host memory"));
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

std::unique_ptr<Mapper> make_pinned_mapper(const Gpu& gpu) {
  return std::make_unique<PinnedMapper>(gpu);
}

}  // namespace warpshmem
