"""The points of the sweep: which there are, which have a floor, and how long each may take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

MIB = 1 << 20
SIZES = [4**power for power in range(1, 15)]  # 4 B to 256 MiB
WARP = 32

Shape = tuple[str, int, int]  # scope, blocks, threads
THREAD, THREADS = ("thread", 1, 1), ("thread", 4, 1024)
ONE_WARP, WARPS, ALL_WARPS = ("warp", 1, WARP), ("warp", 16, 256), ("warp", 256, 1024)
BLOCK, ALL_BLOCKS = ("block", 1, 256), ("block", 256, 1024)
STREAM, HOST = ("stream", 0, 0), ("host", 0, 0)
SINGLE = (THREAD, ONE_WARP, BLOCK, STREAM, HOST)
GRIDS = (THREADS, WARPS, ALL_WARPS, ("block", 4, 1024), ("block", 16, 512), ALL_BLOCKS)

COPIES = ("put", "get")
STRIDED = ("iput", "iget")
COLLECTIVES = ("broadcast", "fcollect", "alltoall", "reduce", "reducescatter")

# The perftest gives each iteration a launch from here on, as cudaMemcpyAsync has.
LEAST_MEMCPY_BYTES = 32 * MIB
# Below these, the time is that of the call and its fence, and no matter of bandwidth.
LEAST_PLAIN_BYTES, LEAST_PLAIN_SIZE = MIB, 4096
# NVSHMEM 3.4.5 on an H100 copies 283 GB/s with 8192 threads. A source one byte off takes 13 times
# as long, and a block's sum about 4 times as long as a copy of what it reads.
THREAD_BYTES_PER_S = 0.04e9


def exact_size(size: int) -> str:
    unit = next(unit for unit in (2, 1, 0) if size % 1024**unit == 0)
    return f"{size // 1024**unit}{('B', 'KiB', 'MiB')[unit]}"


@dataclass(frozen=True)
class Point:
    pes: int
    operation: str
    shape: Shape
    size: int = 0
    window: int = 1
    misalignment: int = 0

    def name_with(self, size: str) -> str:
        scope, blocks, threads = self.shape
        parts = (self.operation, scope, f"{blocks}x{threads}" if blocks else "", size)
        window = f"x{self.window}" if self.window > 1 else ""
        offset = f"+{self.misalignment}" if self.misalignment else ""
        return "/".join(filter(None, parts)) + window + offset

    @cached_property
    def case(self) -> str:
        """The perftest's name for it."""
        return self.name_with(exact_size(self.size) if self.size else "")

    @property
    def moved(self) -> int:
        """The bytes that one PE's calls are given in one iteration."""
        scope, blocks, threads = self.shape
        per_block = {"thread": threads, "warp": threads // WARP}.get(scope, 1)
        return max(blocks, 1) * per_block * self.window * self.size

    @cached_property
    def floor(self) -> Point | None:
        """cudaMemcpyAsync for a copy that uses the whole GPU, or else plain CUDA on its grid."""
        if self.operation not in COPIES or self.shape[0] not in ("warp", "block"):
            return None
        if self.shape in (ALL_WARPS, ALL_BLOCKS) and self.moved >= LEAST_MEMCPY_BYTES:
            return replace(self, operation="put", shape=("memcpy", 0, 0), size=self.moved)
        if self.misalignment or self.moved < LEAST_PLAIN_BYTES or self.size < LEAST_PLAIN_SIZE:
            return None
        return replace(self, operation=f"plain-{self.operation}")

    def likely_seconds(self) -> float:
        """A rough guess at one iteration in the slower library, to keep the sweep short."""
        _, blocks, threads = self.shape
        work = self.moved * (self.pes if self.operation in COLLECTIVES else 1)
        work *= {"reduce": 4, "reducescatter": 4, "ping-pong": 2}.get(self.operation, 1)
        if blocks:
            access = self.misalignment & -self.misalignment or 16
            return work * max(16 // access, 1) / (blocks * threads * THREAD_BYTES_PER_S)
        # The host's calls are guessed to do as well as this many threads.
        return work / ((WARP if self.operation in STRIDED else 2048) * THREAD_BYTES_PER_S)


def candidates(pes: int, misalignments: Sequence[int]) -> Iterator[Point]:
    def sized(operation: str, shape: Shape, window: int = 1) -> Iterator[Point]:
        for offset in misalignments if operation in (*COPIES, "ping-pong") else [0]:
            for size in SIZES[1:] if operation in STRIDED else SIZES:  # in 8-byte elements
                yield Point(pes, operation, shape, size, window, offset)

    yield from (Point(pes, "malloc-free", HOST, size) for size in (4096, 16 * MIB))
    for operation in COPIES:
        for shape in (*SINGLE, *GRIDS):
            yield from sized(operation, shape)
        yield from sized(operation, WARPS, window=16)
    for operation, size in (("p", 4), ("g", 4), ("atomic-add", 8)):
        # Here and below, NVSHMEM has no atomics and no signals on the host.
        for shape in (THREAD, THREADS) if operation == "atomic-add" else (THREAD, THREADS, HOST):
            yield from (Point(pes, operation, shape, size, window) for window in (1, 256))
    for operation in ("fetch-add", "compare-swap"):
        yield from (Point(pes, operation, shape, 8) for shape in (THREAD, THREADS))
    for shape in (THREAD, ONE_WARP, BLOCK, STREAM):
        yield from sized("ping-pong", shape)
    for operation in ("barrier", "sync"):
        yield from (Point(pes, operation, shape) for shape in SINGLE)
    for operation in (*COLLECTIVES, *STRIDED):
        for shape in SINGLE:
            yield from sized(operation, shape)


def points_for(pes: int, misalignments: Sequence[int]) -> list[Point]:
    """In running order. The calls of one iteration are given 256 MiB at most."""
    return [point for point in candidates(pes, misalignments) if point.moved <= SIZES[-1]]
