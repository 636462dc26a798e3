import numba_kernels as kernels
import pytest
import torch
from neighbours import left, pattern, patterns, right
from numba import cuda
from torch import float16, float32, float64, int8, int32, int64

import warpshmem as ws

pytestmark = pytest.mark.filterwarnings("ignore:.*Grid size")


def launch(kernel, blocks, threads, *tensors):
    kernel[blocks, threads](*map(cuda.as_cuda_array, tensors))
    cuda.synchronize()


@pytest.mark.parametrize("lto", [True, False])
def test_each_thread_makes_its_own_call(symmetric, meet, lto):
    counter, tickets = symmetric(int64, 2), symmetric(int64, 256)
    everyones = symmetric(int64, ws.n_pes() * 256)
    launch(cuda.jit(lto=lto)(kernels.count.py_func), 2, 128, counter, tickets)
    ws.fcollect(everyones, tickets)
    meet()
    assert sorted(everyones.tolist()) == list(range(len(everyones)))
    assert counter[0].item() == (12345 * len(everyones) if ws.my_pe() == 0 else 0)


@pytest.mark.parametrize(("dtype", "count"), [(int8, 1001), (float32, 1 << 16)])
def test_puts_and_gets_in_each_scope(symmetric, dtype, count):
    source = symmetric(dtype, values=pattern(ws.my_pe(), count, dtype))
    inbox, signal = symmetric(dtype, 4, count), symmetric(int64, 1)
    launch(kernels.transfers, 1, 256, inbox, source, signal)
    assert torch.equal(inbox, patterns(count, dtype)[[left(), left(), right(), right()]])


@pytest.mark.parametrize(("dtype", "value"), [(int8, -5), (float16, 1.5), (float64, 0.1)])
def test_scalars(symmetric, meet, dtype, value):
    cell, seen = symmetric(dtype, 1), symmetric(dtype, 1)
    launch(kernels.scalars, 1, 1, cell, seen, torch.tensor([value], dtype=dtype, device="cuda"))
    meet()
    assert cell.item() == seen.item() == value


def test_a_view_reaches_a_mapped_peer_and_is_empty_for_others(symmetric, meet):
    inbox, size = symmetric(int32, 100), symmetric(int64, 1)
    launch(kernels.store_through_view, 1, 1, inbox, size)
    meet()
    assert size.item() == (100 if ws.route(right()) in ("self", "p2p") else 0)
    if ws.route(left()) == "p2p":
        assert inbox.tolist() == [left() + i for i in range(100)]


def test_collectives_also_in_the_next_job(symmetric):
    for _ in range(2):
        sources = patterns(5000, float32)
        source = symmetric(float32, values=sources[ws.my_pe()])
        total, joined = symmetric(float32, 5000), symmetric(float32, ws.n_pes(), 5000)
        launch(kernels.collectives, 1, 512, total, joined, source)
        assert torch.equal(total, sources.sum(0)) and torch.equal(joined, sources)
        ws.finalize()
        ws.init()
