import itertools
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import warpshmem as ws


def total(group):
    tensor = torch.tensor([2.0 ** dist.get_rank()])
    dist.all_reduce(tensor, group=group)
    return tensor.item()


def test_groups_of_any_ranks(rank, size):
    for count in (1, 2, size):
        for ranks in itertools.combinations(range(size), count):
            group = dist.new_group(list(ranks))
            if rank in ranks:
                assert total(group) == sum(2**r for r in ranks)
                last = torch.tensor([rank])
                dist.broadcast(last, ranks[-1], group)
                assert last.item() == ranks[-1]
                dist.destroy_process_group(group)


def test_unused_and_destroyed_groups_hold_no_team(size):
    unused = [dist.new_group() for _ in range(130)]  # more than NVSHMEM_MAX_TEAMS
    for group in unused[:: 130 // 3]:
        assert total(group) == 2**size - 1
    for group in unused:
        dist.destroy_process_group(group)


def test_ranks_may_start_calls_of_two_groups_in_any_order(rank, size):
    groups = [dist.new_group(), dist.new_group()]
    assert [total(group) for group in groups] == [2**size - 1] * 2
    tensors = [torch.full((300_000,), 1.0), torch.full((300_000,), 2.0)]
    order = (0, 1) if rank % 2 else (1, 0)
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    assert [tensor.unique().item() for tensor in tensors] == [size, 2 * size]
    for group in groups:
        dist.destroy_process_group(group)


def test_split(rank, size):
    ranks = list(range(rank % 2, size, 2))
    group = dist.group.WORLD.split_group(ranks, group_name=f"parity {rank % 2}")
    assert (group.rank(), group.size()) == (rank // 2, len(ranks))
    tensor = torch.tensor([rank])
    group.allreduce([tensor]).wait()
    assert tensor.item() == sum(ranks)
    group.shutdown()
    with pytest.raises(dist.DistBackendError, match="has been destroyed"):
        group.allreduce([tensor])


def test_device_mesh(rank, size, device):
    rows = 2 if size % 2 == 0 else 1
    mesh = init_device_mesh(device.type, (rows, size // rows), mesh_dim_names=("dp", "tp"))
    for name in mesh.mesh_dim_names:
        assert dist.get_backend(mesh.get_group(name)) == "warpshmem"
        assert total(mesh.get_group(name)) == sum(2**r for r in mesh[name].mesh.tolist())


def test_a_rank_that_never_comes_is_a_timeout(rank):
    group = dist.new_group([0, 1], timeout=timedelta(milliseconds=200))
    if rank == 0:
        for _ in range(2):
            with pytest.raises(dist.DistBackendError, match="cannot connect to the other ranks"):
                total(group)
    dist.destroy_process_group(group)


def test_the_package_shares_the_job(rank, size):
    ws.init()
    assert (ws.my_pe(), ws.n_pes()) == (rank, size)
    ws.barrier()
    ws.finalize()
    assert total(None) == 2**size - 1
