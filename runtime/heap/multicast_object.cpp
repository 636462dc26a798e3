#include <optional>

#include "runtime/heap/cuda_memory.h"
#include "runtime/heap/vmm_mapper.h"
#include "runtime/net/descriptor_exchange.h"

namespace warpshmem {
namespace {

/// A machine's switches hold few objects, and NCCL needs some too. So one covers all that the heap
/// can grow to, and segments are bound to it as they come.
class DriverMulticastObject final : public MulticastObject {
 public:
  DriverMulticastObject(const Gpu& gpu, const Plan& plan)
      : gpu_(gpu),
        sharing_(plan.by_fabric ? kByFabric : kByDescriptor),
        mapper_(gpu, sharing_),
        properties_{static_cast<unsigned>(plan.members), plan.bytes, sharing_, 0} {
    const ContextScope scope(gpu_.context());
    constexpr int kLeastGranularity = 0;
    std::size_t granule = 0;
    check(cuda_.multicast_granularity(&granule, &properties_, kLeastGranularity),
          "reading the page size of multicast");
    if (granule == 0 || kHeapPage % granule != 0) {
      throw Error(Status::not_supported, "multicast binds memory in units of ",
                  format_bytes(granule));
    }
  }

  Bytes create() override {
    const ContextScope scope(gpu_.context());
    VmmHandle handle = 0;
    check(cuda_.multicast_create(&handle, &properties_), "making a multicast object");
    own(handle);
    if (sharing_ == kByFabric) return to_wire(export_to_fabric(handle));
    offer_ = server_.emplace().offer(kKey, export_descriptor(handle));
    return to_wire(server_->export_handle());
  }

  void join(ByteView export_handle, Deadline deadline) override {
    const ContextScope scope(gpu_.context());
    if (!handle_ && sharing_ == kByFabric) {
      own(import_handle(from_wire<FabricHandle>(export_handle)));
    } else if (!handle_) {
      own(import_handle(
          fetch_descriptor(from_wire<DescriptorExportHandle>(export_handle), kKey, deadline)));
    }
    check(cuda_.multicast_add_device(*handle_, gpu_.device()), "joining a multicast object");
  }

  char* map() override {
    offer_ = {};
    server_.reset();
    auto [start, reservation] = mapper_.reserve(properties_.bytes);
    const ContextScope scope(gpu_.context());
    Undo mapping = mapper_.map_handle(start, properties_.bytes, *handle_);
    mapping_ = std::move(reservation).then(std::move(mapping));
    return start;
  }

  Undo bind(Segment segment, char* address) override {
    const ContextScope scope(gpu_.context());
    check(cuda_.multicast_bind(*handle_, segment.offset, to_device(address), segment.bytes, 0),
          concat("binding ", format_bytes(segment.bytes), " to a multicast object"));
    return Undo([this, segment] {
      cuda_.multicast_unbind(*handle_, gpu_.device(), segment.offset, segment.bytes);
    });
  }

 private:
  static constexpr std::uint64_t kKey = 0;

  void own(VmmHandle handle) {
    handle_ = handle;
    release_ = Undo([this, handle] { cuda_.cuMemRelease(handle); });
  }

  const Driver& cuda_ = driver();
  Gpu gpu_;
  CUmemAllocationHandleType sharing_;
  VmmMapper mapper_;
  MulticastProperties properties_;
  std::optional<VmmHandle> handle_;
  Undo release_;
  Undo mapping_;
  std::optional<DescriptorServer> server_;
  Undo offer_;
};

}  // namespace

std::unique_ptr<MulticastObject> make_multicast_object(const Gpu& gpu,
                                                       const MulticastObject::Plan& plan) {
  return std::make_unique<DriverMulticastObject>(gpu, plan);
}

}  // namespace warpshmem
