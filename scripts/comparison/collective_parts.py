"""The parts of the command `collectives`: their cases, their libraries and each one's settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .libraries import NCCL, OURS
from .points import MIB, exact_size

TORCH, MPI = "torch", "MPI"
NCCL_TUNED = "NCCL tuned"  # the same program, with more threads and sockets
PEER_KEYS = {name.lower(): name for name in (NCCL.name, TORCH, MPI)}

OPERATIONS = ("allreduce", "allgather", "reducescatter", "alltoall")
BUFFERS = ("symmetric", "ordinary")
FUSED, IN_PLACE = "allreduce-rmsnorm", "-in-place"
ROW_BYTES = 8192  # kRowLength in perftest/collectives/library.h, of bfloat16
# The powers of two from 1 KiB to 128 MiB, and the sizes halfway between them.
SIZES = sorted([1024 << power for power in range(18)] + [1536 << power for power in range(17)])


class Case(NamedTuple):
    operation: str
    buffers: str
    size: int

    @property
    def name(self) -> str:
        return f"{self.operation}/{self.buffers}/{exact_size(self.size)}"

    @property
    def is_plain(self) -> bool:
        """It is neither fused nor in place."""
        return self.operation in OPERATIONS and self.buffers in BUFFERS


@dataclass(frozen=True)
class Part:
    """Each library runs all its cases of a part in one job for each PE count."""

    name: str
    families: Sequence[tuple[str, str]]  # operation and buffers
    settings: Mapping[str, Mapping[str, str]]  # by library; only these libraries take part
    least: int = 1
    most: int = SIZES[-1]
    most_pes: int | None = None
    options: Sequence[str] = ()  # for the benchmark

    def cases(self, sizes: Sequence[int]) -> list[Case]:
        return [
            Case(operation, buffers, size)
            for operation, buffers in self.families
            for size in sizes
            if self.least <= size <= self.most
            and (operation != FUSED or (size % ROW_BYTES == 0 and size <= MIB))
        ]


def program_of(library: str) -> str:
    return NCCL.name if library == NCCL_TUNED else library


def offers(library: str, case: Case) -> bool:
    """The fused and in-place calls are held against our own, so no peer runs them."""
    if library == TORCH:
        return case.is_plain and case.buffers == "symmetric" and case.operation != "alltoall"
    return library == OURS or case.is_plain


def common_settings(library: str, pes_on_gpu: int) -> dict[str, str]:
    """What a library needs in every part. A part's own settings go over these."""
    if library == TORCH:
        return {"GLOO_SOCKET_IFNAME": "lo", "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1"}
    if library != NCCL.name:
        return {}
    settings = {"NCCL_SOCKET_IFNAME": "lo"}
    if pes_on_gpu > 1:
        settings |= {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_NVLS_ENABLE": "0"}
        # On one H200, NCCL 2.32.7 hangs with 8 ranks of 16 blocks each.
        settings["NCCL_MAX_CTAS"] = "32" if pes_on_gpu <= 4 else "8"
    return settings


PLAIN = [(operation, buffers) for operation in OPERATIONS for buffers in BUFFERS]
OVER_P2P = {"NVSHMEM_DISABLE_P2P": "0"}
OVER_TCP = {
    "NVSHMEM_DISABLE_P2P": "1",
    "NVSHMEM_REMOTE_TRANSPORT": "libfabric",
    "NVSHMEM_LIBFABRIC_PROVIDER": "tcp",
}
OVER_SOCKETS = {"NCCL_HOSTID": "host"}  # the benchmark appends the rank
MORE_SOCKETS = {"NCCL_SOCKET_NTHREADS": "2", "NCCL_NSOCKS_PERTHREAD": "2"}
PARTS = (
    Part(
        "p2p",
        PLAIN
        + [(op, buffers + IN_PLACE) for op in ("allgather", "reducescatter") for buffers in BUFFERS]
        + [(FUSED, buffers) for buffers in BUFFERS],
        {OURS: OVER_P2P, NCCL.name: {}, TORCH: {}},
    ),
    Part(
        "capped",
        PLAIN,
        {OURS: OVER_P2P | {"NVSHMEM_MAX_CTAS": "8"}, NCCL.name: {"NCCL_MAX_CTAS": "8"}},
        least=16 * MIB,
    ),
    Part(
        "tcp",
        [(operation, "ordinary") for operation in OPERATIONS],
        {OURS: OVER_TCP, NCCL.name: OVER_SOCKETS, NCCL_TUNED: OVER_SOCKETS | MORE_SOCKETS},
        most=16 * MIB,
        most_pes=4,
        options=["--batch", "4M"],
    ),
    Part(
        "cpu",
        [("allreduce", "ordinary")],
        {OURS: OVER_TCP | {"WARPSHMEM_BACKEND": "cpu"}, MPI: {}},
        least=MIB,
        options=["--cpu", "--batch", "16M"],
    ),
)
