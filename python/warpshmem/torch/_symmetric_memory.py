"""Tensors that PyTorch allocates in the symmetric heap."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
import torch.distributed as dist

from .. import _job
from .._arrays import empty
from .._errors import Error, integer
from . import _extension, _membership

NAME = "WARPSHMEM"
DEFAULT_BYTES = 512 << 20

_is_chosen = False
_reserved_in: weakref.ref[_job.JobState] | None = None


def _has_arena() -> bool:
    return _job.running is not None and _reserved_in is not None and _reserved_in() is _job.running


def reserve(nbytes: int) -> None:
    """Add `nbytes` to the heap memory that symmetric tensors and pools are allocated from.

    Every rank must call this, after init_process_group. One tensor must fit in one reservation.
    Without an earlier call, set_backend("WARPSHMEM") and mem_pool() reserve 512 MiB.
    """
    global _reserved_in  # noqa: PLW0603
    nbytes = integer(nbytes, "nbytes", 1, 2**61)
    if _job.running is None:
        if not dist.is_initialized():
            raise Error("there is no job; call init_process_group or warpshmem.init() first")
        world = dist.group.WORLD
        store, device = world.get_group_store(), world.bound_device_id
        _membership.start(store, range(world.size()), world.rank(), store.timeout, device)
    extension = _membership.extension()
    if not _has_arena():
        extension.close_arena()
        _membership.forget_earlier_failure()
    segment = empty(nbytes + 2 * extension.ALIGNMENT, "uint8")
    extension.add_segment(segment.address, segment.nbytes)
    _reserved_in = weakref.ref(_job.current())


def reserve_if_chosen(ranks: int) -> None:
    """For a new group of that many ranks. set_backend may have come before there was a job."""
    if _is_chosen and ranks == _job.n_pes() and not _has_arena():
        reserve(DEFAULT_BYTES)


@functools.cache
def _pool_allocator() -> Any:  # noqa: ANN401
    """Kept for good, since a pool does not own its allocator."""
    functions = "warpshmem_pool_allocate", "warpshmem_pool_free"
    return torch.cuda.memory.CUDAPluggableAllocator(_extension.build(), *functions).allocator()


def mem_pool() -> Any:  # noqa: ANN401
    """A new torch.cuda.MemPool, whose tensors are in the symmetric heap.

    If nothing is reserved yet, every rank must call this. Allocations need no other rank.
    """
    if _membership.device_type() != "cuda":
        raise Error("a MemPool needs a GPU; on the CPU backend, use symmetric_memory.empty")
    if not _has_arena():
        reserve(DEFAULT_BYTES)
    return torch.cuda.MemPool(_pool_allocator())


def is_symmetric(tensor: Any, group: Any = None) -> bool:  # noqa: ANN401
    """Whether the `tensor` of every rank is at one offset of the reserved memory, and of one size.

    A put, a get or an atomic needs that, and a collective does not. Every rank of the group must
    call this.
    """
    own = _membership.extension().arena_offset(tensor.data_ptr()), tensor.nbytes
    places = [None] * dist.get_world_size(group)
    dist.all_gather_object(places, own, group)
    return own[0] is not None and all(place == own for place in places)


def register() -> None:
    """PyTorch has no hook in set_backend, where we must compile and reserve, so this wraps it."""
    handle_class = torch._C._distributed_c10d._SymmetricMemory
    set_backend = handle_class.set_backend

    def choose(name: str) -> None:
        global _is_chosen  # noqa: PLW0603
        if name == NAME:
            _membership.extension().offer_symmetric_memory(_membership.device_type() == "cuda")
        set_backend(name)
        _is_chosen = name == NAME
        if _is_chosen and not _has_arena() and (_job.running or dist.is_initialized()):
            reserve(DEFAULT_BYTES)

    handle_class.set_backend = staticmethod(choose)
