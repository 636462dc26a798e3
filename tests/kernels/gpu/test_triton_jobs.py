import pytest
import torch
import torch_kernels
import triton
import triton.language as tl
import triton_kernels as kernels
from neighbours import left, pattern, patterns, right
from torch import bfloat16, float16, float32, float64, int8, int32, int64

import warpshmem as ws


def local(dtype, *shape):
    return torch.zeros(shape, dtype=dtype, device="cuda")


@pytest.mark.parametrize("warps", [1, 4, 32])
def test_an_add_happens_once_for_each_program(symmetric, meet, warps):
    counter = symmetric(int32, 1)
    kernels.add[(5,)](counter, right(), num_warps=warps)
    meet()
    assert counter.item() == 5 * 12345


@pytest.mark.parametrize(("warps", "step"), [(1, 1), (4, 31), (8, -0x123456789ABCDE)])
def test_every_thread_gets_the_fetched_value(symmetric, meet, warps, step):
    programs, threads = 8, 32 * warps
    counter, tickets = symmetric(int64, 1), symmetric(int64, programs, threads)
    everyones = symmetric(int64, ws.n_pes() * programs, threads)
    kernels.take_tickets[(programs,)](counter, tickets, step, threads, num_warps=warps)
    ws.fcollect(everyones, tickets)
    meet()
    assert (everyones == everyones[:, :1]).all()
    assert sorted(everyones[:, 0].tolist()) == sorted(step * i for i in range(len(everyones)))


@pytest.mark.parametrize("warps", [1, 8])
def test_signals_order_the_programs_own_loads_and_stores(symmetric, warps):
    size, rounds = 4096, 200
    inbox, outbox, signals = symmetric(int32, size), symmetric(int32, size), symmetric(int64, 2)
    sums = local(int64, size)
    kernels.ring[(1,)](inbox, outbox, signals, sums, rounds, size, num_warps=warps)
    each = torch.arange(size, device="cuda").flip(0) + left()
    assert torch.equal(sums, rounds * each + 1000 * rounds * (rounds + 1) // 2)


@pytest.mark.parametrize(("dtype", "count"), [(int8, 1001), (bfloat16, 3), (float32, 1 << 18)])
def test_puts_and_gets(symmetric, dtype, count):
    source = symmetric(dtype, values=pattern(ws.my_pe(), count, dtype))
    inbox, signal = symmetric(dtype, 4, count), symmetric(int64, 1)
    kernels.transfers[(1,)](inbox, source, signal, count)
    senders = [left(), left(), right(), right()]
    assert torch.equal(inbox, patterns(count, dtype)[senders])


@pytest.mark.parametrize(
    ("dtype", "value"), [(int8, -5), (int64, -(1 << 40)), (float16, 1.5), (float64, 0.1)]
)
def test_scalars(symmetric, meet, dtype, value):
    cell, seen = symmetric(dtype, 1), local(dtype, 1)
    kernels.scalars[(1,)](cell, seen, value)
    meet()
    assert cell.item() == seen.item() == value


@pytest.mark.parametrize("dtype", [int32, int64])
def test_atomics(symmetric, dtype):
    word, seen = symmetric(dtype, 1), local(dtype, 8)
    kernels.atomics[(1,)](word, seen)
    assert seen.tolist() == [12, 15, 6, 5, 5, -3, 12, 10]


def test_a_pointer_reaches_a_mapped_peer_and_is_null_for_others(symmetric, meet):
    inbox, is_mapped = symmetric(int32, 256), local(int32, 1)
    kernels.store_through_pointer[(1,)](inbox, is_mapped, 256)
    meet()
    assert is_mapped.item() == (ws.route(right()) in ("self", "p2p"))
    if ws.route(left()) == "p2p":
        assert inbox.tolist() == [left() + i for i in range(256)]


@pytest.mark.parametrize("count", [5, 50_000])
def test_collectives(symmetric, count):
    me, pes = ws.my_pe(), ws.n_pes()
    sources = patterns(pes * count, float32)
    source = symmetric(float32, values=sources[me])
    broadcast, whole, part = (symmetric(float32, count) for _ in range(3))
    joined, exchanged = symmetric(float32, pes, count), symmetric(float32, pes, count)
    kernels.moves[(1,)](broadcast, joined, exchanged, source, count, ws.TEAM_WORLD.handle)
    kernels.reductions[(1,)](whole, part, source, count, "sum")
    mine = slice(me * count, (me + 1) * count)
    assert torch.equal(broadcast, sources[-1, :count])
    assert torch.equal(joined, sources[:, :count])
    assert torch.equal(exchanged, sources[:, mine])
    assert torch.equal(whole, sources.sum(0)[:count])
    assert torch.equal(part, sources.sum(0)[mine])


def test_a_matrix_product_is_not_disturbed(symmetric):
    a, b = (pattern(seed, 128 * 128, float16).view(128, 128) for seed in (1, 2))
    product, ticket = local(float32, 128, 128), local(int32, 1)
    counter = symmetric(int32, values=torch.tensor([41]))
    kernels.multiply_and_count[(1,)](product, a, b, counter, ticket, 128)
    assert torch.equal(product.double(), a.double() @ b.double())
    assert (ticket.item(), counter.item()) == (41, 42)


def test_a_kernel_may_first_be_loaded_in_a_graph(symmetric, meet):
    counter, graph = symmetric(int32, 1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        triton.jit(kernels.add.fn)[(1,)](counter, right())
    for _ in range(3):
        graph.replay()
    meet()
    assert counter.item() == 3 * 12345


@triton.jit
def plain(word):
    tl.store(word, 1)


def test_a_module_without_the_state_is_an_error():
    with pytest.raises(ws.Error, match="no variable warpshmem_module_state"):
        ws.attach_module(plain[(1,)](local(int32, 1)).module)


def test_torchs_signal_add_happens_once(symmetric, meet):
    signal = symmetric(int64, 1)
    torch_kernels.add_to_signal[(3,)](signal, right())
    meet()
    assert signal.item() == 3 * 12345


def test_torchs_puts_gets_and_waits(symmetric):
    count = 1000
    source = symmetric(int32, values=pattern(ws.my_pe(), count, int32))
    inbox, signal = symmetric(int32, 3, count), symmetric(int64, 1)
    flag = symmetric(int32, values=torch.tensor([0, 5]))
    torch_kernels.exchange[(1,)](inbox, source, signal, flag, count)
    assert torch.equal(inbox, patterns(count, int32)[[left(), left(), right()]])


def test_torchs_collectives(symmetric):
    me, pes, count = ws.my_pe(), ws.n_pes(), 1000
    sources = patterns(pes * count, float32)
    source = symmetric(float32, values=sources[me])
    total, broadcast = symmetric(float32, count), symmetric(float32, count)
    exchanged = symmetric(float32, pes, count)
    torch_kernels.collectives[(1,)](total, broadcast, exchanged, source, count, 0, 0)
    assert torch.equal(total, sources.sum(0)[:count])
    assert torch.equal(broadcast, sources[0, :count])
    assert torch.equal(exchanged, sources[:, me * count : (me + 1) * count])


def test_a_loaded_kernel_serves_the_next_job(symmetric, meet):
    for _ in range(2):
        ws.finalize()
        ws.init()
        counter = symmetric(int32, 1)
        kernels.add[(1,)](counter, right())
        meet()
        assert counter.item() == 12345
