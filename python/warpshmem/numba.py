"""Device calls for Numba's CUDA kernels. A kernel that makes one needs no set-up.

The calls and their arguments are those of warpshmem.triton, with contiguous arrays for pointers.
As in CUDA, each thread makes its own call. One that ends in `_warp` or `_block` is made by all
threads of the group together, with the same arguments. docs/triton.md has examples.
"""

from typing import Any

from ._numba_calls import device_function as _call

TEAM_WORLD, TEAM_SHARED, TEAM_NODE = range(3)


def _scopes(operation: str) -> tuple[Any, Any, Any]:
    return _call(operation), _call(operation, "warp"), _call(operation, "block")


my_pe = _call("my_pe")
n_pes = _call("n_pes")
team_my_pe = _call("team_my_pe")
team_n_pes = _call("team_n_pes")
ptr = _call("ptr")
put, put_warp, put_block = _scopes("put")
get, get_warp, get_block = _scopes("get")
put_nbi, put_nbi_warp, put_nbi_block = _scopes("put_nbi")
get_nbi, get_nbi_warp, get_nbi_block = _scopes("get_nbi")
put_signal, put_signal_warp, put_signal_block = _scopes("put_signal")
put_signal_nbi, put_signal_nbi_warp, put_signal_nbi_block = _scopes("put_signal_nbi")
p = _call("p")
g = _call("g")
signal_op = _call("signal_op")
signal_wait_until = _call("signal_wait_until")
wait_until = _call("wait_until")
test = _call("test")
atomic_add = _call("atomic_add")
atomic_fetch_add = _call("atomic_fetch_add")
atomic_and = _call("atomic_and")
atomic_fetch_and = _call("atomic_fetch_and")
atomic_or = _call("atomic_or")
atomic_fetch_or = _call("atomic_fetch_or")
atomic_xor = _call("atomic_xor")
atomic_fetch_xor = _call("atomic_fetch_xor")
atomic_set = _call("atomic_set")
atomic_swap = _call("atomic_swap")
atomic_fetch = _call("atomic_fetch")
atomic_compare_swap = _call("atomic_compare_swap")
fence = _call("fence")
quiet = _call("quiet")
barrier_all, barrier_all_warp, barrier_all_block = _scopes("barrier_all")
sync_all, sync_all_warp, sync_all_block = _scopes("sync_all")
barrier, barrier_warp, barrier_block = _scopes("barrier")
sync, sync_warp, sync_block = _scopes("sync")
broadcast, broadcast_warp, broadcast_block = _scopes("broadcast")
fcollect, fcollect_warp, fcollect_block = _scopes("fcollect")
alltoall, alltoall_warp, alltoall_block = _scopes("alltoall")
reduce, reduce_warp, reduce_block = _scopes("reduce")
reduce_scatter, reduce_scatter_warp, reduce_scatter_block = _scopes("reduce_scatter")
