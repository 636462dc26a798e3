// libibverbs and libmlx5, loaded at run time.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <memory>
#include <string_view>

#include "runtime/base/error.h"

// verbs.h wraps these names in macros that would link the library.
#undef ibv_get_device_list
#undef ibv_query_port

// clang-format off
#define WARPSHMEM_VERBS_FUNCTIONS(X)                                                               \
  X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_open_device) X(ibv_close_device)            \
  X(ibv_query_device) X(ibv_query_port) X(_ibv_query_gid_ex) X(ibv_alloc_pd) X(ibv_dealloc_pd)     \
  X(ibv_reg_mr_iova2) X(ibv_reg_dmabuf_mr) X(ibv_dereg_mr) X(ibv_create_ah) X(ibv_destroy_ah)     \
  X(ibv_create_cq) X(ibv_destroy_cq) X(ibv_create_srq) X(ibv_destroy_srq) X(ibv_modify_qp)         \
  X(ibv_destroy_qp)
#define WARPSHMEM_MLX5_FUNCTIONS(X)                                                                \
  X(mlx5dv_is_supported) X(mlx5dv_open_device) X(mlx5dv_init_obj) X(mlx5dv_devx_general_cmd)       \
  X(mlx5dv_devx_obj_create) X(mlx5dv_devx_obj_modify) X(mlx5dv_devx_obj_destroy)                   \
  X(mlx5dv_devx_umem_reg_ex) X(mlx5dv_devx_umem_dereg) X(mlx5dv_devx_alloc_uar)                    \
  X(mlx5dv_devx_free_uar) X(mlx5dv_devx_query_eqn) X(mlx5dv_create_qp)
// clang-format on

namespace warpshmem::ibgda {

struct Verbs {
#define WARPSHMEM_DECLARE_VERB(name) decltype(::name)* name = nullptr;
  WARPSHMEM_VERBS_FUNCTIONS(WARPSHMEM_DECLARE_VERB)
  WARPSHMEM_MLX5_FUNCTIONS(WARPSHMEM_DECLARE_VERB)
#undef WARPSHMEM_DECLARE_VERB
};

/// Loads the libraries on first use. Throws with the reason if they are missing or too old.
const Verbs& verbs();

/// An object of the libraries, with the call that destroys it.
template <class Object, auto Destroy>
struct Destroyer {
  void operator()(Object* object) const { (verbs().*Destroy)(object); }
};
template <class Object, auto Destroy>
using Owned = std::unique_ptr<Object, Destroyer<Object, Destroy>>;

using Context = Owned<ibv_context, &Verbs::ibv_close_device>;
using MemoryRegion = Owned<ibv_mr, &Verbs::ibv_dereg_mr>;
using Umem = Owned<mlx5dv_devx_umem, &Verbs::mlx5dv_devx_umem_dereg>;
using Uar = Owned<mlx5dv_devx_uar, &Verbs::mlx5dv_devx_free_uar>;
using DevxObject = Owned<mlx5dv_devx_obj, &Verbs::mlx5dv_devx_obj_destroy>;

/// Gives `object`, or throws with errno if it is null.
template <class Object>
Object* made(Object* object, std::string_view action) {
  if (object == nullptr) throw system_failure(action);
  return object;
}

/// For the calls that give an error number, of either sign.
void succeed(int result, std::string_view action);

}  // namespace warpshmem::ibgda
