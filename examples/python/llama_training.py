"""Trains a Llama-style model by DDP or FSDP2, and checks that it follows one process's loss.

torchrun --nproc-per-node 2 llama_training.py ddp fsdp2
"""

import argparse
import copy
import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

import warpshmem.torch  # noqa: F401  (it registers the backend)

STEPS, BATCH, LENGTH = 50, 8, 16
CONFIG = LlamaConfig(
    vocab_size=128, hidden_size=64, intermediate_size=128, num_hidden_layers=2,
    num_attention_heads=4, use_cache=False,
)  # fmt: skip


def train(model: Any, batches: Any) -> Any:  # noqa: ANN401
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    losses = []
    for tokens in batches:
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


def parallelize(model: Any, kind: str) -> Any:  # noqa: ANN401
    if kind == "ddp":
        return torch.nn.parallel.DistributedDataParallel(model)
    mesh = init_device_mesh(model.device.type, (dist.get_world_size(),))
    for layer in model.model.layers:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=["ddp", "fsdp2"])
    kinds = parser.parse_args().kinds

    device, gpus = "cpu", torch.cuda.device_count()
    if gpus and os.environ.get("WARPSHMEM_BACKEND") != "cpu":
        device = "cuda"
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    dist.init_process_group("warpshmem")
    rank, size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    model = LlamaForCausalLM(CONFIG).to(device)
    # Each row counts up from a random token, which a model can learn.
    starts = torch.randint(CONFIG.vocab_size, (STEPS, BATCH * size, 1))
    batches = ((starts + torch.arange(LENGTH)) % CONFIG.vocab_size).to(device)
    expected = train(copy.deepcopy(model), batches)
    assert expected[-1] < expected[0] / 2

    for kind in kinds:
        losses = train(parallelize(copy.deepcopy(model), kind), batches.chunk(size, dim=1)[rank])
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        torch.testing.assert_close(losses, expected, rtol=1e-3, atol=0)
        if rank == 0:
            worst = (losses / expected - 1).abs().max()
            print(
                f"{kind} on {size} ranks: loss {losses[0]:.3f} to {losses[-1]:.3f} in {STEPS} "
                f"steps, within {worst:.0e} of one process's: ok"
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
