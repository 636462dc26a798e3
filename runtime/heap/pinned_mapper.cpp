#include "runtime/heap/cuda_memory.h"
#include "runtime/heap/host_mapper.h"

namespace warpshmem {
namespace {

class PinnedMapper final : public HostMapper {
 public:
  explicit PinnedMapper(const Gpu& gpu) : gpu_(gpu) {}

  Undo map(char* address, Segment segment, const FileDescriptor& memory) override {
    Undo mapping = HostMapper::map(address, segment, memory);
    return std::move(mapping).then(gpu_.pin(address, segment.bytes));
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
