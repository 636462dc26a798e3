#include "symmetric_allocator.h"

#include <map>
#include <mutex>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "library.h"
#include "symmetric_handle.h"

namespace warpshmem::pytorch {
namespace {

class SymmetricAllocator final : public c10d::symmetric_memory::SymmetricMemoryAllocator {
 public:
  /// Never destroyed, since tensors may die after static objects.
  static const c10::intrusive_ptr<SymmetricAllocator>& get() {
    static const auto* const allocator =
        new c10::intrusive_ptr(c10::make_intrusive<SymmetricAllocator>());
    return *allocator;
  }

  void set_device_type(c10::DeviceType type) { device_type_ = type; }

  void* alloc(std::size_t bytes, int device, const std::optional<std::string>& group) override {
    std::shared_ptr<arena::Block> block = arena::allocate(bytes, arena::End::low);
    const c10::Device own = job_device();
    TORCH_CHECK_VALUE(own.is_cpu() || device < 0 || device == own.index(),
                      "symmetric memory is asked for on cuda:", device, ", but warpshmem runs on ",
                      own, " in this process");
    char* const address = block->address;
    const std::lock_guard lock(mutex_);
    allocations_[address] = {std::move(block), group, {}};
    return address;
  }

  void free(void* address) override {
    const std::lock_guard lock(mutex_);
    allocations_.erase(static_cast<char*>(address));
  }

  std::size_t get_alloc_size(void* address) override {
    const std::lock_guard lock(mutex_);
    const Allocation* const allocation = find(address);
    TORCH_CHECK(allocation != nullptr, address, " is not symmetric memory of warpshmem");
    return allocation->block->bytes;
  }

  // NOLINTNEXTLINE(modernize-use-override): PyTorch 2.11 has no such function
  bool has_allocation(void* address) {
    const std::lock_guard lock(mutex_);
    return find(address) != nullptr;
  }

  /// PyTorch's operations call this each time, and take null to mean other memory.
  SymmetricHandlePtr rendezvous(void* address, const std::optional<std::string>& given) override {
    std::unique_lock lock(mutex_);
    Allocation* const allocation = find(address);
    if (allocation == nullptr) return nullptr;
    lock.unlock();  // the caller's tensor keeps the allocation
    const std::optional<std::string>& name = given && !given->empty() ? given : allocation->group;
    TORCH_CHECK_VALUE(name, "rendezvous needs a group, since the allocation has named none");
    const auto group = c10d::resolve_process_group(*name);
    const Key key = {address, c10::weak_intrusive_ptr(group->getStore())};
    lock.lock();
    if (const auto known = allocation->handles.find(key); known != allocation->handles.end()) {
      return known->second;
    }
    lock.unlock();
    auto handle = make_symmetric_handle(allocation->block, static_cast<char*>(address), *group);
    lock.lock();
    return allocation->handles[key] = std::move(handle);
  }

  bool has_multicast_support(int /*device*/) override { return false; }
  c10::DeviceType supported_device_type() override { return device_type_; }
  std::string name() override { return "WARPSHMEM"; }

 private:
  /// A pool may cut a block into many tensors. A group is known by its store, since a later group
  /// may get its name.
  using Key = std::pair<void*, c10::weak_intrusive_ptr<c10d::Store>>;

  struct Allocation {
    std::shared_ptr<arena::Block> block;
    std::optional<std::string> group;
    std::map<Key, SymmetricHandlePtr> handles;
  };

  Allocation* find(void* address) {
    const auto after = allocations_.upper_bound(static_cast<char*>(address));
    if (after == allocations_.begin()) return nullptr;
    auto& [start, allocation] = *std::prev(after);
    return address == start || address < start + allocation.block->bytes ? &allocation : nullptr;
  }

  c10::DeviceType device_type_ = c10::kCUDA;
  std::mutex mutex_;
  std::map<char*, Allocation> allocations_;
};

}  // namespace

void offer_symmetric_memory(c10::DeviceType device_type) {
  SymmetricAllocator::get()->set_device_type(device_type);
  c10d::symmetric_memory::register_availability("WARPSHMEM", SymmetricAllocator::get());
}

}  // namespace warpshmem::pytorch

// The exception of a full arena passes through the caching allocator, and names the remedy.
void* warpshmem_pool_allocate(std::size_t bytes, int device, void* /*stream*/) {
  return warpshmem::pytorch::SymmetricAllocator::get()->alloc(bytes, device, std::nullopt);
}

void warpshmem_pool_free(void* address, std::size_t /*bytes*/, int /*device*/, void* /*stream*/) {
  warpshmem::pytorch::SymmetricAllocator::get()->free(address);
}
