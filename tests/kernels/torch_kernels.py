"""Kernels for PyTorch's own NVSHMEM wrappers. Nothing in them names warpshmem."""

import torch.distributed._symmetric_memory._nvshmem_triton as nvshmem
import triton
import triton.language as tl
from torch.distributed._symmetric_memory._nvshmem_triton import requires_nvshmem

SET, ADD, EQUAL = tl.constexpr(9), tl.constexpr(10), tl.constexpr(0)


@requires_nvshmem
@triton.jit
def add_to_signal(signal, pe):
    nvshmem.signal_op(signal.to(tl.int64), tl.full([], 12345, tl.int64), ADD, pe)


@requires_nvshmem
@triton.jit
def exchange(inbox, source, signal, flag, nelems):
    """Fills the three rows of `inbox` from the neighbours."""
    right = (nvshmem.my_pe() + 1) % nvshmem.n_pes()
    nvshmem.put(inbox, source, nelems, right)
    nvshmem.fence()
    nvshmem.put(flag, flag + 1, tl.full([], 1, tl.int32), right)
    nvshmem.wait_until(flag, EQUAL, 5)
    nvshmem.putmem_signal_block(inbox + nelems, source, 4 * nelems, signal, nelems, SET, right)
    nvshmem.signal_wait_until(signal, EQUAL, nelems)
    nvshmem.get(inbox + 2 * nelems, source, nelems, right)
    nvshmem.quiet()
    nvshmem.barrier_all()


@requires_nvshmem
@triton.jit
def collectives(total, broadcast, exchanged, source, nelems, team, root):
    nvshmem.reduce(team, total, source, nelems, "sum")
    nvshmem.sync_all()
    nvshmem.broadcast(team, broadcast, source, nelems, root)
    nvshmem.alltoall(team, exchanged, source, nelems)
