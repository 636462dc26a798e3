"""How the PEs of a new job find each other, under whatever launcher."""

from __future__ import annotations

import functools
import importlib
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from . import _core, _members
from ._errors import Error, integer
from ._members import Members

CURRENT_DEVICE = -1
_store_rounds = itertools.count()


class Starter(Protocol):
    """Starts the default job, or another one."""

    device: int

    def by_launcher(self) -> None: ...
    def by_id(self, unique_id: bytes, rank: int, size: int) -> None: ...
    def by_mpi(self, communicator: Any) -> None: ...  # noqa: ANN401


def _join_process_group(group: Any, starter: Starter) -> None:  # noqa: ANN401
    distributed = sys.modules["torch.distributed"]
    rank, size = distributed.get_rank(group), distributed.get_world_size(group)
    if starter.device != CURRENT_DEVICE and "nccl" in distributed.get_backend(group):
        sys.modules["torch"].cuda.set_device(starter.device)  # where NCCL stages the id
    sent = [_core.unique_id() if rank == 0 else None]
    distributed.broadcast_object_list(sent, distributed.get_global_rank(group, 0), group)
    starter.by_id(sent[0] or b"", rank, size)


@functools.cache
def _torchrun_store() -> tuple[Any, int, int]:
    """Kept for good, since rank 0 may be its server."""
    try:
        distributed = importlib.import_module("torch.distributed")
    except ImportError as error:
        raise Error(
            "MASTER_ADDR, RANK and WORLD_SIZE say that torchrun started this process, but PyTorch "
            "cannot be imported; unset them, or pass unique_id, rank and size"
        ) from error
    store, rank, size = next(distributed.rendezvous("env://"))
    return store, rank, size


def _join_torchrun(starter: Starter) -> None:
    store, rank, size = _torchrun_store()
    # The store outlives a restart of the workers.
    key = f"warpshmem/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{next(_store_rounds)}"
    if rank == 0:
        store.set(key, _core.unique_id())
    starter.by_id(store.get(key), rank, size)
    if rank == 0:
        store.delete_key(key)


class Plan(NamedTuple):
    members: Members | None  # None for those of the launcher, who tells them at the join
    join: Callable[[Starter], None]


def _plan_for_process_group(group: Any) -> Plan:  # noqa: ANN401
    return Plan(_members.of_process_group(group), functools.partial(_join_process_group, group))


def _plan_by_environment() -> Plan:
    """torchrun comes first, since it is often itself started by srun or mpirun."""
    names = os.environ.keys()
    has_store = names >= {"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"}
    distributed = sys.modules.get("torch.distributed")
    by_torchrun = Plan(
        _members.of_variables("torchrun's job", "RANK", "WORLD_SIZE"), _join_torchrun
    )
    by_launcher = Plan(None, lambda starter: starter.by_launcher())
    if has_store and "TORCHELASTIC_RUN_ID" in names:
        return by_torchrun
    if names & {"WARPSHMEM_JOB", "PMIX_RANK", "PMI_RANK"}:
        return by_launcher
    if distributed and distributed.is_available() and distributed.is_initialized():
        return _plan_for_process_group(distributed.group.WORLD)
    return by_torchrun if has_store else by_launcher


def _plan_for_group(group: Any) -> Plan:  # noqa: ANN401
    mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi and isinstance(group, mpi.Comm):
        if group == mpi.COMM_NULL or group.Is_inter():
            raise ValueError("the communicator is COMM_NULL or an intercommunicator")
        return Plan(_members.of_communicator(group), lambda starter: starter.by_mpi(group))
    if distributed and isinstance(group, distributed.ProcessGroup):
        return _plan_for_process_group(group)
    raise TypeError(
        "group must be an mpi4py communicator, or a torch process group that this process is "
        f"in, not {type(group).__name__}"
    )


def plan_for(group: object, unique_id: bytes | None, rank: int | None, size: int | None) -> Plan:
    if unique_id is None and rank is None and size is None:
        return _plan_by_environment() if group is None else _plan_for_group(group)
    if unique_id is None or rank is None or size is None or group is not None:
        raise TypeError("unique_id, rank and size go together, and in place of group")
    size = integer(size, "size", 1)
    rank = integer(rank, "rank", most=size - 1)
    given = memoryview(unique_id).tobytes()
    members = Members("the job of a unique id", rank, size, unique_id=given)
    return Plan(members, lambda starter: starter.by_id(given, rank, size))


def ordinal_of(device: Any) -> int:  # noqa: ANN401
    if device is None:
        return CURRENT_DEVICE
    if hasattr(device, "__index__") or hasattr(device, "id"):
        return integer(getattr(device, "id", device), "device")  # CuPy's Device has an id
    kind, _, index = str(device).strip().lower().partition(":")
    if kind == "cuda" and (index.isdecimal() or not index):
        return integer(int(index), "device") if index else CURRENT_DEVICE
    if kind.isdecimal() and not index:
        return integer(int(kind), "device")
    raise ValueError(
        f"device must name a GPU, as 1 and 'cuda:1' do, not {device!r}; "
        "WARPSHMEM_BACKEND=cpu chooses the CPU backend"
    )


def watch_interrupts() -> None:
    """Lets Ctrl-C end a call that waits, unless the program handles it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _core.end_blocked_calls_on_interrupt(threading.main_thread().ident or 0)
