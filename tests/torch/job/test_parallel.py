"""PyTorch's kinds of parallelism match one process on a small model."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

WIDTH = 12


@pytest.fixture
def mesh(size, device):
    return init_device_mesh(device.type, (size,))


@pytest.fixture
def model(size):
    torch.manual_seed(0)
    layers = (nn.Linear(WIDTH, 4 * size), nn.Tanh(), nn.Linear(4 * size, WIDTH))
    return nn.Sequential(*layers)


@pytest.fixture
def batch(model, size):
    return torch.randn(2 * size, WIDTH)


def train(model, batch):
    """Gives the whole parameters after a few steps."""
    for _ in range(3):
        model(batch).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(0.1 * parameter.grad)
        model.zero_grad()
    return [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]


@pytest.mark.parametrize("hook", [None, allreduce_hook])
def test_ddp(model, batch, rank, size, hook):
    expected = train(copy.deepcopy(model), batch)
    if rank != 0:
        nn.init.zeros_(model[0].weight)
    parallel = nn.parallel.DistributedDataParallel(model, find_unused_parameters=hook is None)
    if hook:
        parallel.register_comm_hook(None, hook)
    assert_close(train(parallel, batch.chunk(size)[rank]), expected)


def test_fsdp2(model, batch, rank, size, mesh):
    expected = train(copy.deepcopy(model), batch)
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    assert_close(train(model, batch.chunk(size)[rank]), expected)


def test_tensor_parallel(model, batch, mesh):
    expected = train(copy.deepcopy(model), batch)
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert_close(train(model, batch), expected)


def test_pipeline(batch, rank, size, device):
    whole = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(size)))
    own = copy.deepcopy(whole[rank])
    nn.functional.mse_loss(whole(batch), batch).backward()
    schedule = Schedule1F1B(PipelineStage(own, rank, size, device), size, nn.functional.mse_loss)
    schedule.step(*[batch][: rank == 0], target=batch if rank == size - 1 else None)
    assert_close(own.weight.grad, whole[rank].weight.grad)


@pytest.mark.parametrize(
    "compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_functional_collectives_compile_whole(rank, size, compiler):
    world = dist.group.WORLD

    @torch.compile(fullgraph=True, backend=compiler)
    def step(x):
        gathered = functional.all_gather_tensor(x + 1, 0, world)
        part = functional.reduce_scatter_tensor(gathered * 2, "sum", 0, world)
        swapped = functional.all_to_all_single(part, None, None, world)
        return functional.all_reduce(swapped, "avg", world) + 1

    expected = (torch.arange(size) + 1.0) * 2 * size + 1
    assert_close(step(torch.full((size,), float(rank))), expected)
