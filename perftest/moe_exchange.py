"""Times a dispatch and a combine of warpshmem.moe, beside other ways to move the same tokens.

    torchrun --nproc-per-node=2 perftest/moe_exchange.py --peers nccl deep_ep

No experts run between the two. Each time is the slowest rank's median. On a GPU, a low-latency step
is replayed from a graph. The peers that move rows by all-to-all neither sort nor add them, and know
the counts ahead.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

import warpshmem as ws

Step = Callable[[], object]


@dataclass
class Batch:
    x: torch.Tensor
    topk_idx: torch.Tensor
    weights: torch.Tensor
    sent: list[int]  # choices, by the expert's rank
    received: list[int]


def make_batch(options: argparse.Namespace, routing: str, device: torch.device) -> Batch:
    torch.manual_seed(dist.get_rank())
    popularity = torch.arange(1.0, options.experts + 1) ** (-1 if routing == "skewed" else 0)
    topk_idx = torch.multinomial(popularity.expand(options.tokens, -1), options.top_k)
    ranks = dist.get_world_size()
    sent = torch.bincount(topk_idx.flatten() // (options.experts // ranks), minlength=ranks)
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    x = torch.randn(options.tokens, options.hidden, device=device).bfloat16()
    weights = torch.rand(topk_idx.shape, device=device)
    return Batch(x, topk_idx.to(device), weights, sent.tolist(), received.tolist())


def wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def require_sums(name: str, sums: torch.Tensor, batch: Batch) -> None:
    expected = batch.x * batch.weights.sum(1, keepdim=True)
    if not torch.allclose(sums.float(), expected, rtol=0.03, atol=0.03):
        raise SystemExit(f"{name} gave wrong sums")


def microseconds(
    step: Step, options: argparse.Namespace, device: torch.device, *, by_graph: bool
) -> float:
    def calls() -> None:
        for _ in range(options.calls):
            step()

    sample: Step = calls
    step()
    if by_graph and device.type == "cuda":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            calls()
        sample = graph.replay
    times = []
    for _ in range(options.samples + 1):
        wait(device)
        dist.barrier()
        step()  # lines the ranks up more closely than the barrier can
        if device.type == "cuda":
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            sample()
            end.record()
            wait(device)
            times.append(start.elapsed_time(end) * 1e3)
        else:
            began = time.perf_counter()
            sample()
            times.append((time.perf_counter() - began) * 1e6)
    slowest = torch.tensor(statistics.median(times[1:]) / options.calls)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)


def our_step(
    exchange: ws.moe.Exchange, batch: Batch, y: torch.Tensor | None = None
) -> torch.Tensor:
    """With `y` for the experts' results, the dispatch is in FP8."""
    tokens, _, handle = exchange.dispatch(batch.x, batch.topk_idx, fp8=y is not None)
    return exchange.combine(tokens if y is None else y, batch.weights, handle)


def deep_ep_step(
    buffer: object, experts: int, batch: Batch, y: torch.Tensor | None = None
) -> torch.Tensor:
    tokens, _, handle, _, _ = buffer.low_latency_dispatch(  # type: ignore[attr-defined]
        batch.x, batch.topk_idx, len(batch.x), experts, use_fp8=y is not None
    )
    return buffer.low_latency_combine(  # type: ignore[attr-defined]
        tokens if y is None else y, batch.topk_idx, batch.weights, handle
    )[0]


def all_to_all_step(group: dist.ProcessGroup, batch: Batch) -> Step:
    ours, theirs = (
        batch.x.new_zeros(sum(rows), batch.x.shape[1]) for rows in (batch.sent, batch.received)
    )

    def step() -> None:
        dist.all_to_all_single(theirs, ours, batch.received, batch.sent, group)
        dist.all_to_all_single(ours, theirs, batch.sent, batch.received, group)

    return step


def vdev_step(batch: Batch) -> Step:
    """On NVIDIA's NVSHMEM, which comes with PyTorch."""
    memory = importlib.import_module("torch.distributed._symmetric_memory")
    name, ranks, device = dist.group.WORLD.group_name, len(batch.sent), batch.x.device
    if memory.get_backend(device) != "NVSHMEM":
        memory.set_backend("NVSHMEM")
    memory.enable_symm_mem_for_group(name)
    shape = ranks * batch.topk_idx.numel(), batch.x.shape[1]
    ours, theirs = (memory.empty(shape, dtype=batch.x.dtype, device=device) for _ in range(2))
    sent, received = (memory.empty(ranks, dtype=torch.int64, device=device) for _ in range(2))
    places = memory.empty((2, ranks), dtype=torch.int64, device=device)
    sent.copy_(torch.tensor(batch.sent))
    received.copy_(torch.tensor(batch.received))

    def step() -> None:
        torch.ops.symm_mem.all_to_all_vdev(ours, theirs, sent, places, name)
        torch.ops.symm_mem.all_to_all_vdev(theirs, ours, received, places, name)

    return step


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    numbers = {"tokens": 128, "hidden": 7168, "top-k": 8, "experts": 64, "samples": 5, "calls": 10}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"[{default}]")
    parser.add_argument("--mode", choices=("low_latency", "throughput"), default="low_latency")
    parser.add_argument("--sms", type=int, help="[all]")
    parser.add_argument(
        "--peers", nargs="*", default=[], choices=("deep_ep", "vdev", "nccl", "gloo")
    )
    parser.add_argument("--nccl-sockets", action="store_true", help="each rank poses as a host")
    return parser.parse_args()


def main() -> None:
    options, device = parse_options(), torch.device("cpu")
    if torch.cuda.is_available() and os.environ.get("WARPSHMEM_BACKEND") != "cpu":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    if options.nccl_sockets:
        os.environ["NCCL_HOSTID"] = f"host-{os.environ['RANK']}"
    dist.init_process_group("gloo")
    ranks, local_experts = dist.get_world_size(), options.experts // dist.get_world_size()
    groups = {
        name: dist.new_group(backend=name) for name in options.peers if name in ("nccl", "gloo")
    }
    runners: dict[str, Callable[..., torch.Tensor]] = {}
    if "deep_ep" in options.peers:  # it comes first, since it starts the default job in its own way
        kind = importlib.import_module("deep_ep").Buffer
        size = kind.get_low_latency_rdma_size_hint(
            options.tokens, options.hidden, ranks, options.experts
        )
        buffer = kind(dist.group.WORLD, 0, size, True, local_experts, explicitly_destroy=True)
        runners["deep_ep"] = functools.partial(deep_ep_step, buffer, options.experts)
    ws.init(dist.group.WORLD)
    sizes = {name: getattr(options, name) for name in ("experts", "hidden", "top_k", "mode", "sms")}
    exchanges = {"warpshmem": ws.moe.Exchange(max_tokens=options.tokens, **sizes)}
    if ws.TEAM_SHARED.size < ranks:
        exchanges["warpshmem, narrow sums"] = ws.moe.Exchange(
            max_tokens=options.tokens, narrow_sums=True, **sizes
        )
    runners |= {name: functools.partial(our_step, each) for name, each in exchanges.items()}

    for routing in ("even", "skewed"):
        batch = make_batch(options, routing, device)
        y = torch.zeros_like(exchanges["warpshmem"].dispatch(batch.x, batch.topk_idx)[0])
        steps: dict[str, Step] = {}
        for name, runner in runners.items():
            require_sums(name, runner(batch), batch)
            steps[name] = functools.partial(runner, batch)
            steps[f"{name}, FP8"] = functools.partial(runner, batch, y)
        if "vdev" in options.peers:
            steps["vdev"] = vdev_step(batch)
        steps |= {name: all_to_all_step(group, batch) for name, group in groups.items()}
        for name, step in steps.items():
            by_graph = options.mode == "low_latency" and name not in groups
            taken = microseconds(step, options, device, by_graph=by_graph)
            # Of a row in bfloat16 for each choice and direction, as a plain all-to-all moves them.
            rate = 2 * batch.topk_idx.numel() * options.hidden * 2 / taken / 1e3
            if dist.get_rank() == 0:
                case = f"{ranks} PEs, {ws.route(ranks - 1)}, {options.tokens} tokens, {routing:6}"
                print(f"{case} {name:28} {taken:10.1f} us {rate:8.1f} GB/s", flush=True)

    for exchange in exchanges.values():
        exchange.close()
    ws.finalize()
    if "deep_ep" in options.peers:
        buffer.destroy()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
