"""The collectives benchmark on PyTorch's symmetric memory, with the same arguments and output.

Where PyTorch has two kernels for a case, the faster one counts. It has none for alltoall.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

REPETITIONS = 5
BATCH_BYTES = 256 << 20
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}
DTYPE = torch.bfloat16

Kernel = Callable[[], torch.Tensor]


def bytes_of(case: str) -> int:
    size = case.rpartition("/")[2]
    unit = size.lstrip("0123456789")
    return int(size.removesuffix(unit)) * UNITS[unit]


def values_of(rank: int, count: int) -> torch.Tensor:
    index = torch.arange(count, device="cuda", dtype=torch.int32)
    return (1 + (index % 251 * (rank + 3) + rank) % 15).to(DTYPE)


def kernels_of(operation: str, source: torch.Tensor, result: torch.Tensor) -> list[Kernel]:
    ops, group, pes = torch.ops.symm_mem, dist.group.WORLD.group_name, dist.get_world_size()
    if operation == "allreduce":
        return [
            functools.partial(ops.one_shot_all_reduce_out, source, "sum", group, result),
            functools.partial(ops.two_shot_all_reduce_, source, "sum", group),
        ]
    part = len(source) // pes
    if operation == "reducescatter":
        return [functools.partial(ops.reduce_scatter_out, source, group, False, result[:part])]
    gather = functools.partial(ops._low_contention_all_gather, source[:part], group)
    return [lambda: torch.ops._c10d_functional.wait_tensor(gather())]


def expected_of(operation: str, inputs: list[torch.Tensor]) -> torch.Tensor:
    part = len(inputs[0]) // len(inputs)
    if operation == "allgather":
        return torch.cat([values[:part] for values in inputs])
    total = functools.reduce(torch.add, inputs)
    return total if operation == "allreduce" else total.split(part)[dist.get_rank()]


def time_batches(kernel: Kernel, calls: int) -> list[float]:
    """The microseconds of one call, in each replay of a graph but the first."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(calls):
        kernel()
    graph.capture_end()
    ends = [torch.cuda.Event(enable_timing=True) for _ in range(REPETITIONS + 1)]
    for end in ends:
        graph.replay()
        end.record()
    ends[-1].synchronize()
    return [ends[i].elapsed_time(ends[i + 1]) * 1e3 / calls for i in range(REPETITIONS)]


def say(*cells: object) -> None:
    if dist.get_rank() == 0:
        print(*cells, sep=",", flush=True)


def measure(cases: list[str]) -> bool:
    rank, pes = dist.get_rank(), dist.get_world_size()
    most = max(map(bytes_of, cases)) // DTYPE.itemsize
    source = symm_mem.empty(most, dtype=DTYPE, device="cuda")
    symm_mem.rendezvous(source, dist.group.WORLD)
    result, inputs = torch.empty_like(source), [values_of(pe, most) for pe in range(pes)]
    say("case,bytes,median_us,min_us,max_us,blocks,check,library,pes,gpu")
    all_right = True
    for case in cases:
        operation, size = case.partition("/")[0], bytes_of(case)
        count, calls = size // DTYPE.itemsize, min(max(BATCH_BYTES // size, 2), 100)
        expected = expected_of(operation, [values[:count] for values in inputs])
        is_right, timings = True, []
        for kernel in kernels_of(operation, source[:count], result[:count]):
            source[:count] = inputs[rank][:count]
            is_right &= torch.equal(kernel(), expected)
            timings.append(time_batches(kernel, calls))
        verdict = torch.tensor([int(is_right)])
        dist.all_reduce(verdict, dist.ReduceOp.MIN)
        is_right = bool(verdict.item())
        best = min(timings, key=statistics.median)
        figures = statistics.median(best), min(best), max(best)
        library, gpu = f"torch {torch.__version__}", torch.cuda.get_device_name()
        say(case, size, *figures, "", "ok" if is_right else "WRONG", library, pes, gpu)
        all_right &= is_right
    return all_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rendezvous", type=Path, required=True, help="a new folder")
    parser.add_argument("cases", nargs="+", help="as in allreduce/symmetric/48KiB")
    args = parser.parse_args()
    rank, pes = int(os.environ["WARPSHMEM_RANK"]), int(os.environ["WARPSHMEM_SIZE"])
    torch.cuda.set_device(rank % torch.cuda.device_count())
    store = dist.FileStore(str(args.rendezvous / "store"), pes)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=pes)
    with torch.cuda.stream(torch.cuda.Stream()):
        all_right = measure(args.cases)
    dist.barrier()
    dist.destroy_process_group()
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
