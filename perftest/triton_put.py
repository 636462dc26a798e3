"""A put of 1 MiB by one Triton program, beside the same by one block in CUDA.

Run it as: warpshmem-run -n 2 python triton_put.py
It needs PyTorch and CuPy. Each kernel makes a batch of puts and one quiet, between CUDA events.
"""

import functools
import statistics
from collections.abc import Callable

import numpy
import torch
import triton
import triton.language as tl

import warpshmem as ws
import warpshmem.triton as wt

COUNT, PUTS, ROUNDS, TARGET = 1 << 18, 50, 21, 0.9
WARPS = (4, 8, 16, 32)
IN_CUDA = """#include <nvshmem.h>
extern "C" __global__ void put(float* dest, const float* source, int count, int pe, int puts) {
  for (int i = 0; i < puts; ++i) nvshmemx_float_put_block(dest, source, count, pe);
  if (threadIdx.x == 0) nvshmem_quiet();
}"""


@triton.jit  # type: ignore[untyped-decorator]
def in_triton(
    dest: tl.tensor, source: tl.tensor, count: tl.tensor, pe: tl.tensor, puts: tl.tensor
) -> None:
    for _ in range(puts):
        wt.put(dest, source, count, pe)
    wt.quiet()


def gigabytes_per_second(launch: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    launch()  # the second is queued while this runs, so the host's time does not count
    start.record()
    launch()
    end.record()
    end.synchronize()
    return float(4 * COUNT * PUTS / start.elapsed_time(end) / 1e6)


def require_arrival(launch: Callable[[], object], dest: torch.Tensor, source: torch.Tensor) -> None:
    source.normal_()
    launch()
    arrived = torch.empty_like(source)
    ws.get(arrived, dest, ws.n_pes() - 1)
    if not torch.equal(arrived, source):
        raise SystemExit("the put's data did not arrive")


def report(dest: torch.Tensor, source: torch.Tensor) -> None:
    pe = ws.n_pes() - 1
    in_cuda = ws.raw_module(IN_CUDA).get_function("put")
    addresses = [numpy.uint64(tensor.data_ptr()) for tensor in (dest, source)]
    cuda_arguments = (*addresses, *map(numpy.int32, (COUNT, pe, PUTS)))
    print(f"A put of 1 MiB on {torch.cuda.get_device_name()}, route {ws.route(pe)}, in GB/s;")
    print(f"median of {ROUNDS} batches of {PUTS}")
    print(f"{'warps':>5}{'Triton':>9}{'CUDA':>9}{'ratio':>7}  at least {TARGET:.0%}")
    for warps in WARPS:
        launches = (
            functools.partial(in_triton[(1,)], dest, source, COUNT, pe, PUTS, num_warps=warps),
            functools.partial(in_cuda, (1,), (32 * warps,), cuda_arguments),
        )
        for launch in launches:
            require_arrival(launch, dest, source)
        rounds = [list(map(gigabytes_per_second, launches)) for _ in range(ROUNDS)]
        ours, cudas = map(statistics.median, zip(*rounds, strict=True))
        verdict = "yes" if ours >= TARGET * cudas else "NO"
        print(f"{warps:5}{ours:9.1f}{cudas:9.1f}{ours / cudas:7.2f}  {verdict}")


if __name__ == "__main__":
    ws.init()
    tensors = [torch.from_dlpack(ws.zeros(COUNT, torch.float32)) for _ in range(2)]
    if ws.my_pe() == 0:
        report(*tensors)
    ws.finalize()
