#include "call.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <unistd.h>

#include "gpu_copier.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

void allocate_uar(const Call& call) {
  Context& context = call.context;
  call.begin("alloc_uar");
  // libmlx5 ends the opening of a device by taking one page, its shared uncached one.
  const bool is_first = !context.opened;
  context.opened = true;
  const bool uncached =
      call.word(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) == MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC;
  if (!(uncached ? settings().uncached_uars : settings().blueflame_uars)) throw Refusal{EOPNOTSUPP};
  if (!is_first && context.uars_allocated == settings().uars) throw Refusal{ENOMEM};
  const std::uint32_t page_bytes = getpagesize();
  const std::uint64_t offset = (is_first ? 1UL : ++context.uars_allocated + 1UL) * page_bytes;
  Uar& uar = model().add<Uar>(context);
  uar.page = context.pages + offset;
  model().uars.push_back(&uar);
  call.set_word(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, uar.handle);
  call.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, offset);
  call.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, page_bytes);
  call.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar.id);
}

void free_uar(const Call& call) {
  Uar& uar = model().by_handle<Uar>(call.context, call.word(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE));
  // libmlx5 frees pages only as it closes the device, so their users are leaks.
  if (uar.users != 0) throw Refusal{EBUSY};
  model().destroy(uar);
}

void query_eqn(const Call& call) {
  call.begin("query_eqn");
  if (call.input<std::uint32_t>(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC) != 0) throw Refusal{EINVAL};
  call.output(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, kEqn);
}

void deregister_umem(const Call& call) {
  const std::uint32_t handle = call.word(MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
  model().destroy(model().by_handle<Umem>(call.context, handle));
}

void destroy_devx_object(const Call& call) {
  const std::uint32_t handle = call.word(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
  model().destroy(model().any_by_handle(call.context, handle));
}

struct Method {
  unsigned object;
  unsigned method;
  bool needs_devx;
  void (*serve)(const Call&);
};

constexpr Method kMethods[] = {
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, false, serve_verbs_command},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, false, register_dmabuf_region},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, false, allocate_uar},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, false, free_uar},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, true, query_capabilities},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, true, query_eqn},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, true, register_umem},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, true, deregister_umem},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, true, create_devx_object},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, true, modify_devx_object},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, true, query_devx_object},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, true, destroy_devx_object},
};

}  // namespace

int serve_ioctl(int fd, ib_uverbs_ioctl_hdr& header) {
  const std::lock_guard lock(model());
  const Call call(model().context_of(fd), header);
  for (const Method& method : kMethods) {
    if (method.object != header.object_id || method.method != header.method_id) continue;
    if (method.needs_devx && !call.context.devx) return EINVAL;
    try {
      method.serve(call);
      return 0;
    } catch (const Refusal& refusal) {
      return refusal.error;
    } catch (const GpuGone&) {
      return EIO;
    }
  }
  // libibverbs then tries the older command, or reads sysfs.
  return EPROTONOSUPPORT;
}

}  // namespace warpshmem::nic_model
