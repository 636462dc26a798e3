"""The processes that an init asks for, as far as this one can tell without asking the others."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Members:
    source: str  # for messages
    rank: int
    size: int
    # The members' ranks among all processes that were started, in order. A unique id hides them.
    ranks: tuple[int, ...] | None = None
    is_everyone: bool = False
    unique_id: bytes | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"rank {self.rank} of {self.size} in {self.source}"

    def are_those_of(self, running: Members) -> bool:
        if (self.rank, self.size) != (running.rank, running.size):
            return False
        if self.size == 1:
            return True
        if self.unique_id is not None:
            return self.unique_id == running.unique_id
        if running.unique_id is not None:
            return self.is_everyone
        return self.ranks == running.ranks


def everyone(source: str, rank: int, size: int) -> Members:
    return Members(source, rank, size, tuple(range(size)), is_everyone=True)


def of_process_group(group: Any) -> Members:  # noqa: ANN401
    distributed = sys.modules["torch.distributed"]
    ranks = tuple(distributed.get_process_group_ranks(group))
    is_everyone = ranks == tuple(range(distributed.get_world_size()))
    return Members("a process group", distributed.get_rank(group), len(ranks), ranks, is_everyone)


def of_communicator(communicator: Any) -> Members:  # noqa: ANN401
    mpi, size = sys.modules["mpi4py.MPI"], communicator.Get_size()
    own, world = communicator.Get_group(), mpi.COMM_WORLD.Get_group()
    ranks = tuple(mpi.Group.Translate_ranks(own, list(range(size)), world))
    is_everyone = ranks == tuple(range(world.Get_size()))
    own.Free()
    world.Free()
    return Members("a communicator", communicator.Get_rank(), size, ranks, is_everyone)


def of_variables(source: str, rank: str, size: str) -> Members | None:
    """None unless both are set to numbers."""
    values = [os.environ.get(name, "").strip() for name in (rank, size)]
    return everyone(source, *map(int, values)) if all(map(str.isdecimal, values)) else None


def of_launcher() -> Members | None:
    """None if no launcher says who they are."""
    for variables in (
        ("WARPSHMEM_RANK", "WARPSHMEM_SIZE"),
        ("PMIX_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ):
        if members := of_variables("the launcher's job", *variables):
            return members
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.Get_size() > 1:
        return of_communicator(mpi.COMM_WORLD)
    return None
