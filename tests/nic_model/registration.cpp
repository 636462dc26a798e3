// Memory regions and umems, by address or by dma-buf.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "call.h"
#include "cuda_hooks.h"
#include "gpu_copier.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::uint32_t kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr std::uint32_t kKnownAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | kRemoteChanges;

/// CUDA may wait here for a kernel, which may wait for the NIC, so the NIC goes on meanwhile.
GpuCopier* copier_for_range(std::uint64_t address, std::uint64_t bytes) {
  struct Unlocked {
    Unlocked() { model().unlock(); }
    ~Unlocked() { model().lock(); }
  };
  const Unlocked unlocked;
  GpuCopier* copier = copier_for(address);
  if (copier != copier_for(address + bytes - 1)) throw Refusal{EFAULT};
  return copier;
}

void check_request(std::uint64_t bytes, std::uint32_t access) {
  if ((access & ~kKnownAccess) != 0) {
    broken("command", "the access flags %#x change the order or the paging of a registration",
           access & ~kKnownAccess);
  }
  if (bytes == 0 || ((access & kRemoteChanges) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)) {
    throw Refusal{EINVAL};
  }
}

Memory by_address(const Context& context, std::uint64_t address, std::uint64_t bytes,
                  std::uint32_t access) {
  check_request(bytes, access);
  GpuCopier* copier = copier_for_range(address, bytes);
  // The first page of the device file is spare, and a write to it fails where a load would fault.
  const auto is_readable = [&](std::uint64_t byte) {
    return pwrite(context.fd, reinterpret_cast<const void*>(byte), 1, 0) == 1;
  };
  if (copier != nullptr ? !settings().peermem
                        : !is_readable(address) || !is_readable(address + bytes - 1)) {
    throw Refusal{EFAULT};
  }
  return {{address, copier}, bytes, access, nullptr};
}

/// The CPU cannot map CUDA's dma-bufs, so their addresses come from the export, else from `iova`.
/// Any file that can be mapped stands for a dma-buf of host memory.
Memory by_dmabuf(int fd, std::uint64_t offset, std::uint64_t bytes, std::uint32_t access,
                 std::uint64_t iova) {
  if (!settings().dmabuf) throw Refusal{EOPNOTSUPP};
  check_request(bytes, access);
  struct stat file = {};
  if (fstat(fd, &file) != 0) throw Refusal{EBADF};
  const std::optional<ExportedRange> exported = exported_range(fd);
  if (exported && (offset > exported->bytes || bytes > exported->bytes - offset)) {
    throw Refusal{EINVAL};
  }
  const std::uint64_t address = exported ? exported->address + offset : iova;
  if (GpuCopier* copier = address == 0 ? nullptr : copier_for_range(address, bytes)) {
    return {{address, copier}, bytes, access, nullptr};
  }
  if (exported) return {{address, nullptr}, bytes, access, nullptr};
  const std::uint64_t size = file.st_size;
  if (offset > size || bytes > size - offset) throw Refusal{EINVAL};
  void* view = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (view == MAP_FAILED) throw Refusal{EINVAL};
  return {{reinterpret_cast<std::uintptr_t>(view) + offset, nullptr},
          bytes,
          access,
          std::shared_ptr<void>(view, [size](void* mapped) { munmap(mapped, size); })};
}

const Region& add_region(Context& context, std::uint32_t pd_handle, const Memory& memory,
                         std::uint64_t iova) {
  Pd& pd = model().by_handle<Pd>(context, pd_handle);
  model().require_room_to_pin(memory.bytes);
  Region& region = model().add<Region>(context);
  // No other process has this key.
  region.id = model().fabric.station.number() << 20 | region.handle % (1 << 20);
  region.memory = memory;
  region.iova = iova;
  region.pd = &pd;
  region.use(pd);
  model().regions[region.id] = &region;
  return region;
}

void check_page_offsets(std::uint64_t start, std::uint64_t iova) {
  if ((start ^ iova) % getpagesize() != 0) throw Refusal{EINVAL};
}

}  // namespace

void register_region(const Call& call) {
  call.begin("reg_mr");
  const auto command = call.input<ib_uverbs_reg_mr>(UVERBS_ATTR_CORE_IN);
  check_page_offsets(command.start, command.hca_va);
  const Memory memory =
      by_address(call.context, command.start, command.length, command.access_flags);
  const Region& region = add_region(call.context, command.pd_handle, memory, command.hca_va);
  ib_uverbs_reg_mr_resp reply = {};
  reply.mr_handle = region.handle;
  reply.lkey = region.id;
  reply.rkey = region.id ^ Region::kRemoteKeyBit;
  call.output(UVERBS_ATTR_CORE_OUT, reply);
}

void register_dmabuf_region(const Call& call) {
  call.begin("reg_dmabuf_mr");
  const auto offset = call.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET);
  const auto iova = call.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA);
  check_page_offsets(offset, iova);
  const Memory memory =
      by_dmabuf(call.input<int>(UVERBS_ATTR_REG_DMABUF_MR_FD), offset,
                call.input<std::uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
                call.input<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS), iova);
  const Region& region =
      add_region(call.context, call.word(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE), memory, iova);
  call.set_word(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, region.handle);
  call.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, region.id);
  call.output(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, region.id ^ Region::kRemoteKeyBit);
}

void register_umem(const Call& call) {
  call.begin("reg_umem");
  const auto address = call.input<std::uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
  const auto bytes = call.input<std::uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
  const auto access = call.input<std::uint32_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
  // Nothing promises that the memory is contiguous beyond a page.
  const auto page_sizes = call.input<std::uint64_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP);
  if ((page_sizes & (2UL * getpagesize() - 4096)) == 0) throw Refusal{EINVAL};
  const Memory memory =
      call.find(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD) == nullptr
          ? by_address(call.context, address, bytes, access)
          : by_dmabuf(call.word(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD), address, bytes, access, 0);
  model().require_room_to_pin(memory.bytes);
  Umem& umem = model().add<Umem>(call.context);
  umem.memory = memory;
  call.set_word(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, umem.handle);
  call.output(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem.id);
}

}  // namespace warpshmem::nic_model
