import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from torch.testing import assert_close

import warpshmem as ws
import warpshmem.torch

RESERVED = 32 << 20


@pytest.fixture(scope="module", autouse=True)
def chosen(world):
    warpshmem.torch.reserve(RESERVED)
    symm_mem.set_backend("WARPSHMEM")


@pytest.fixture
def name():
    return dist.group.WORLD.group_name


@pytest.fixture
def mapped(size):
    if size != ws.TEAM_SHARED.size:
        pytest.skip("needs P2P")


def filled(count, value, dtype=torch.float32):
    return symm_mem.empty(count, dtype=dtype, device=torch.get_default_device()).fill_(value)


def test_ranks_read_each_others_buffers(mapped, name, rank, size, device):
    assert symm_mem.get_backend(device) == "WARPSHMEM"
    tensor = filled(100, 0)
    handle = symm_mem.rendezvous(tensor, name)
    assert (handle.rank, handle.world_size) == (rank, size)
    assert handle.buffer_ptrs[rank] == tensor.data_ptr()
    assert symm_mem.rendezvous(tensor[10:], name).signal_pad_ptrs == handle.signal_pad_ptrs
    for turn in range(20):
        tensor.fill_(rank + turn)
        handle.barrier(channel=turn % 2)
        seen = [handle.get_buffer(r, (100,), torch.float32).sum().item() for r in range(size)]
        assert seen == [100 * (r + turn) for r in range(size)]
        handle.barrier()
    assert not handle.get_signal_pad(rank).view(torch.int32).any()


def test_signals_order_puts(name, rank, size):
    tensor = filled(4, -1)
    assert warpshmem.torch.is_symmetric(tensor)
    handle = symm_mem.rendezvous(tensor, name)
    for turn in range(5):
        handle.barrier(timeout_ms=200_000)
        ws.put(tensor, torch.full((4,), float(rank + turn)), (rank + 1) % size)
        ws.quiet()
        handle.put_signal((rank + 1) % size, channel=3)
        handle.wait_signal((rank - 1) % size, channel=3)
        assert tensor.tolist() == [(rank - 1) % size + turn] * 4


def test_a_subgroup_allocates_alone_and_at_any_offset(mapped, rank):
    group = dist.new_group([0, 1])
    # Each rank ends with as much taken, which later tests rely on.
    spacer = filled(1 << 19, 0) if rank == 0 else None
    tensor = filled(1 << 19, rank)
    if rank < 2:
        assert not warpshmem.torch.is_symmetric(tensor, group)
        handle = symm_mem.rendezvous(tensor, group)
        handle.barrier()
        assert handle.get_buffer(1 - rank, (8,), torch.float32).tolist() == [1 - rank] * 8
        handle.barrier()
        dist.destroy_process_group(group)
    assert (spacer if rank == 0 else filled(1 << 19, 0)).sum() == 0


def test_mistakes_are_named(name, rank):
    assert symm_mem.rendezvous(torch.ones(4), name) is None
    assert not warpshmem.torch.is_symmetric(torch.ones(4))
    handle = symm_mem.rendezvous(filled(4, 0), name)
    with pytest.raises(ValueError, match="the channel is"):
        handle.barrier(channel=1 << 20)
    with pytest.raises(ValueError, match="the peer is"):
        handle.put_signal(-1)
    with pytest.raises(torch.OutOfMemoryError, match=r"warpshmem\.torch\.reserve"):
        filled(4 * RESERVED, 0)


def test_buffers_beyond_p2p_are_refused(name, rank, size):
    if size == ws.TEAM_SHARED.size:
        pytest.skip("needs a job without P2P")
    handle = symm_mem.rendezvous(filled(4, 0), name)
    with pytest.raises(RuntimeError, match="not reached by P2P"):
        _ = handle.buffer_ptrs_dev


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torchs_all_reduces(mapped, name, rank, size, dtype):
    tensor, expected = filled(8192, rank + 1, dtype), size * (size + 1) // 2
    handle = symm_mem.rendezvous(tensor, name)
    assert torch.ops.symm_mem.one_shot_all_reduce(tensor, "sum", name).unique().item() == expected
    handle.barrier()
    torch.ops.symm_mem.two_shot_all_reduce_(tensor[4096:], "sum", name)
    assert tensor.tolist() == [rank + 1] * 4096 + [expected] * 4096


@pytest.mark.gpu
def test_torchs_fused_matmuls(mapped, name, rank, size):
    torch.manual_seed(0)
    whole, weight = torch.randn(size * 64, 32), torch.randn(32, 16)
    shard = whole.chunk(size)[rank]
    gathered, (product,) = torch.ops.symm_mem.fused_all_gather_matmul(shard, [weight], 0, name)
    assert_close((gathered, product), (whole, whole @ weight), rtol=1e-4, atol=1e-4)
    part = torch.ops.symm_mem.fused_matmul_reduce_scatter(
        whole * (rank + 1), weight, "sum", 0, name
    )
    assert_close(part, shard @ weight * (size * (size + 1) // 2), rtol=1e-4, atol=1e-3)


@pytest.mark.gpu
def test_a_pool_gives_symmetric_tensors(rank, size):
    warpshmem.torch.reserve(4 * RESERVED)
    pool = warpshmem.torch.mem_pool()
    with torch.cuda.use_mem_pool(pool):
        large, small = torch.full((1 << 20,), rank + 1.0), torch.zeros(4)
    assert warpshmem.torch.is_symmetric(large) and warpshmem.torch.is_symmetric(small)
    dist.all_reduce(large)
    ws.put(small, large[:4], (rank + 1) % size)
    ws.barrier()
    assert small.tolist() == [size * (size + 1) // 2] * 4


def test_freed_memory_is_used_again(name, rank):
    for turn in range(12):
        assert filled(RESERVED // 16, turn)[-1] == turn
    # This comes last, since the ranks' offsets differ from here on.
    with pytest.raises(ValueError, match="this rank has allocated"):
        symm_mem.rendezvous(filled((rank + 1) << 19, 0), name)
