"""The torch.distributed backend beside PyTorch's own, in one job. Start it with torchrun.

It prints a CSV line for each case and backend. The backends take turns, and each sample is the
slowest rank's. `over_ours` is the backend's median over warpshmem's, so above 1 we are ahead.

decode/N  a tensor-parallel decode step of batch N, in a CUDA graph. `symm_mem` is the faster of
          PyTorch's one-shot and two-shot all-reduce on its own symmetric memory
ddp, fsdp2  a training step of a transformer
host      the host's time for an eager dist.all_reduce of 8 KiB
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn import functional

import warpshmem as ws
import warpshmem.torch

OURS, SYMM_MEM = "warpshmem", "symm_mem"
HEAD, CONTEXT, HOST_CALLS = 64, 512, 100

Tensor = Any
Step = Callable[[], Any]
# Gives the sum over all ranks of a matrix product.
SummedProduct = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Bench:
    args: argparse.Namespace
    device: str
    groups: dict[str, Any]
    all_right: bool = True

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def sample(self, step: Step, calls: int, waits: bool) -> float:
        """The microseconds of one call. The first lines the ranks up, and is not counted."""
        dist.barrier()
        step()
        self.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        if waits:
            self.synchronize()
        elapsed = torch.tensor((time.perf_counter() - start) * 1e6 / calls, device="cpu")
        self.synchronize()
        dist.all_reduce(elapsed, dist.ReduceOp.MAX)
        return float(elapsed)

    def compare(self, case: str, steps: dict[str, Step], calls: int, waits: bool = True) -> None:
        """A step gives a tensor, which must be close to warpshmem's. After a / comes a variant."""
        results = {name: step().float().clone() for name, step in steps.items()}
        samples: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(self.args.samples):
            for name, step in steps.items():
                samples[name].append(self.sample(step, calls, waits))
        medians = {name: statistics.median(times) for name, times in samples.items()}
        for backend in dict.fromkeys(name.partition("/")[0] for name in steps):
            variants = [name for name in steps if name.partition("/")[0] == backend]
            best = min(variants, key=medians.__getitem__)
            errors = [(results[name] - results[OURS]).norm() for name in variants]
            is_right = all(error <= 0.05 * results[OURS].norm() for error in errors)
            self.all_right &= is_right
            figures = medians[best], min(samples[best]), max(samples[best])
            cells = [*(f"{x:.1f}" for x in figures), f"{medians[best] / medians[OURS]:.3f}"]
            say(case, best, *cells, "ok" if is_right else "WRONG")


def say(*cells: object) -> None:
    if dist.get_rank() == 0:
        print(*cells, sep=",", flush=True)


def by_backend(group: Any, x: Tensor, weight: Tensor) -> Tensor:  # noqa: ANN401
    product = x @ weight
    dist.all_reduce(product, group=group)
    return product


def by_symm_mem(kernel: Any, buffer: Tensor, x: Tensor, weight: Tensor) -> Tensor:  # noqa: ANN401
    return kernel(torch.mm(x, weight, out=buffer[: len(x)]), "sum", dist.group.WORLD.group_name)


def decode_step(layers: list[list[Tensor]], cache: Tensor, x: Tensor, summed: SummedProduct) -> Any:  # noqa: ANN401
    """All layers attend to one cache, which saves memory and changes no traffic between ranks."""
    keys, values = cache[:, : len(x)]
    for qkv, out, gate_up, down in layers:
        query = (functional.rms_norm(x, x.shape[1:]) @ qkv).chunk(3, dim=1)[0]
        heads = query.unflatten(1, (-1, 1, HEAD))
        x = x + summed(functional.scaled_dot_product_attention(heads, keys, values).flatten(1), out)
        gate, up = (functional.rms_norm(x, x.shape[1:]) @ gate_up).chunk(2, dim=1)
        x = x + summed(functional.silu(gate) * up, down)
    return x


def in_graph(step: Step) -> Step:
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def measure_decode(bench: Bench) -> None:
    hidden, batches = bench.args.hidden, bench.args.batches
    share = hidden // dist.get_world_size()
    random = functools.partial(torch.randn, dtype=torch.bfloat16, device=bench.device)
    torch.manual_seed(0)
    tokens = random(max(batches), hidden)
    torch.manual_seed(1 + dist.get_rank())
    shapes = [(hidden, 3 * share), (share, hidden), (hidden, 7 * share), (7 * share // 2, hidden)]
    layers = [[random(s) / hidden**0.5 for s in shapes] for _ in range(bench.args.layers)]
    cache = random(2, max(batches), share // HEAD, CONTEXT, HEAD)

    sums: dict[str, SummedProduct] = {
        name: functools.partial(by_backend, group) for name, group in bench.groups.items()
    }
    if bench.device == "cuda":
        sums.pop("gloo", None)  # a graph cannot capture it
    if SYMM_MEM in bench.args.peers:
        buffer = symm_mem.empty(*tokens.shape, dtype=tokens.dtype, device=bench.device)
        symm_mem.rendezvous(buffer, dist.group.WORLD)
        for name in ("one_shot_all_reduce", "two_shot_all_reduce_"):
            kernel = getattr(torch.ops.symm_mem, name)
            sums[f"{SYMM_MEM}/{name}"] = functools.partial(by_symm_mem, kernel, buffer)
    for batch in batches:
        steps: dict[str, Step] = {}
        for name, summed in sums.items():
            step = functools.partial(decode_step, layers, cache, tokens[:batch], summed)
            steps[name] = in_graph(step) if bench.device == "cuda" else step
        bench.compare(f"decode/{batch}", steps, bench.args.calls * 4)


def training_step(bench: Bench, kind: str, group: Any) -> Step:  # noqa: ANN401
    width = bench.args.hidden // 4
    place = {"device": bench.device, "dtype": torch.bfloat16}
    torch.manual_seed(0)
    layer = functools.partial(
        torch.nn.TransformerEncoderLayer, width, width // HEAD, 4 * width, 0.0
    )
    layers = [layer(batch_first=True, norm_first=True, **place) for _ in range(bench.args.layers)]
    model = torch.nn.Sequential(*layers)
    if kind == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    else:
        mesh = DeviceMesh.from_group(group, bench.device)
        for module in (*layers, model):
            fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    torch.manual_seed(1 + dist.get_rank())
    batch = torch.randn(4, width // 2, width, **place)

    def step() -> Tensor:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        gradient = layers[0].linear1.bias.grad
        return gradient if kind == "ddp" else gradient.to_local()

    return step


def measure_training(bench: Bench, kind: str) -> None:
    steps = {name: training_step(bench, kind, group) for name, group in bench.groups.items()}
    bench.compare(kind, steps, bench.args.calls)


def measure_host(bench: Bench) -> None:
    def step(group: Any, tensor: Tensor) -> Tensor:  # noqa: ANN401
        dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
        return tensor

    own = torch.full((4096,), dist.get_rank(), dtype=torch.bfloat16, device=bench.device)
    steps: dict[str, Step] = {
        name: functools.partial(step, group, own.clone()) for name, group in bench.groups.items()
    }
    bench.compare("host", steps, HOST_CALLS, waits=False)


CASES: dict[str, Callable[[Bench], None]] = {
    "decode": measure_decode,
    "ddp": functools.partial(measure_training, kind="ddp"),
    "fsdp2": functools.partial(measure_training, kind="fsdp2"),
    "host": measure_host,
}


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    peers = ["nccl", SYMM_MEM, "gloo"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers[:2])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 2, 4, 8, 16, 32, 64])
    parser.add_argument("--hidden", type=int, default=4096, help="training takes a quarter")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--samples", type=int, default=7)
    parser.add_argument("--calls", type=int, default=5, help="in a sample; decode makes 4 times")
    args = parser.parse_args()
    if min(*args.batches, args.layers, args.samples, args.calls, args.hidden) < 1:
        parser.error("all numbers must be at least 1")
    if args.hidden % (unit := 4 * HEAD * int(os.environ.get("WORLD_SIZE", "1"))):
        parser.error(f"--hidden must be a multiple of {unit}")

    warpshmem.torch.build()
    dist.init_process_group("gloo")
    ws.init()
    if ws.backend() == "cpu" and set(args.peers) - {"gloo"}:
        parser.error("without a GPU, the only peer is gloo")
    backends = [OURS, *(peer for peer in args.peers if peer != SYMM_MEM)]
    bench = Bench(args, ws.backend(), {name: dist.new_group(backend=name) for name in backends})
    machine = "the CPU backend"
    if bench.device == "cuda":
        torch.cuda.set_device(ws.device())
        machine = f"{torch.cuda.device_count()} {torch.cuda.get_device_name()}"
    say(f"# torch {torch.__version__}; {ws.n_pes()} ranks on {machine}; {ws.route(ws.n_pes() - 1)}")
    say("case,backend,median_us,min_us,max_us,over_ours,check")
    for case in args.cases:
        CASES[case](bench)
    dist.destroy_process_group()
    ws.finalize()
    return 0 if bench.all_right else 1


if __name__ == "__main__":
    sys.exit(main())
