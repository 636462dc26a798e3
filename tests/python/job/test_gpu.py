"""Streams, graphs and kernels."""

import contextlib
import runpy
import time
import types
import weakref
from pathlib import Path

import numpy as np
import pytest

import warpshmem as ws

pytestmark = pytest.mark.gpu
ME, N = ws.my_pe(), ws.n_pes()
RIGHT, LEFT = (ME + 1) % N, (ME - 1) % N

KERNELS = r"""
#include <nvshmem.h>
extern "C" __global__ void send(float* inbox, const float* outbox, int n, uint64_t* flag) {
  const int right = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
  nvshmemx_float_put_signal_block(inbox, outbox, n, flag, 1, NVSHMEM_SIGNAL_SET, right);
}
template <int Team>
__global__ void sum(float* to, const float* from, int n) {
  nvshmemx_float_sum_reduce_block(Team, to, from, n);
}
"""


def side_stream(xp):
    """A stream that the default one is not ordered with, and the context that makes it current."""
    if xp.name == "cupy":
        stream = xp.module.cuda.Stream(non_blocking=True)
        return stream, stream
    stream = xp.module.cuda.Stream()
    return stream, xp.module.cuda.stream(stream)


def library(name):
    return types.SimpleNamespace(name=name, module=pytest.importorskip(name))


def other_than(xp):
    return library("cupy" if xp.name == "torch" else "torch")


def delay(stream=None, cycles=200_000_000):
    """Keeps a stream of either library busy, by default the default one, for about 0.1 s."""
    cuda = pytest.importorskip("torch").cuda
    if hasattr(stream, "ptr"):
        stream = cuda.ExternalStream(stream.ptr)
    with cuda.stream(cuda.default_stream() if stream is None else stream):
        cuda._sleep(cycles)


def settle():
    pytest.importorskip("torch").cuda.synchronize()
    ws.barrier()
    ws.synchronize()


# Tests of order run twice. The first launch of a kernel may wait for all streams, and hide a fault.
ROUNDS = (1, 2)


def test_the_frameworks_are_on_our_gpu(xp):
    view = xp.view(ws.zeros(1))
    assert (view.device.id if xp.name == "cupy" else view.device.index) == ws.device()


@pytest.mark.parametrize("named", [False, True], ids=["current", "named"])
def test_calls_run_on_the_callers_stream(xp, named):
    inbox, gate = xp.symmetric([0], "int64"), xp.symmetric([0], "int64")
    value = xp.local([5], "int64")
    stream, current = side_stream(xp)
    ws.barrier()
    ws.synchronize()

    def queue(**where):
        ws.wait_until(gate, "==", 1, **where)
        ws.put(inbox, value, 0, **where)
        ws.atomic(inbox, "add", 1, 0, **where)

    # A peer opens the gate, since two streams of one process may share a hardware queue.
    was_held = True
    if ME == 0:
        if named:
            queue(stream=stream)
        else:
            with current:
                queue()
        time.sleep(0.1)
        was_held = not (stream.done if xp.name == "cupy" else stream.query())
        stream.synchronize()
    elif ME == 1:
        time.sleep(0.5)
        was_held = ws.fetch(inbox, 0) == 0
        ws.signal_op(gate, 1, 0)
    ws.barrier()
    assert was_held
    assert ws.fetch(inbox, 0) == 6


def test_a_put_follows_the_frameworks_kernels(xp):
    inbox, outbox = xp.view(ws.zeros(1 << 24)), xp.view(ws.zeros(1 << 24))
    _, current = side_stream(xp)
    with current:
        for _ in range(50):
            outbox += ME + 1
        ws.put(inbox, outbox, RIGHT)
        ws.barrier()
        assert (float(inbox.min()), float(inbox.max())) == (50 * (LEFT + 1),) * 2


def test_the_other_librarys_stream_does_not_take_the_arrays(xp, path):
    inbox, outbox = xp.symmetric([0], "int64"), xp.local([0], "int64")
    _, foreign = side_stream(other_than(xp))
    for _ in ROUNDS:
        settle()
        with foreign:
            delay()
            outbox += 1
            ws.put(inbox, outbox, RIGHT)
            ws.barrier()
            received = inbox.tolist()
            delay()
            outbox += 1
            ws.save(path, outbox)
        assert [received[0] + 1] == np.load(path).tolist() == outbox.tolist()


def test_a_call_with_no_array_holds_the_library_that_has_a_view(xp):
    array = ws.zeros(1, "int64")
    view, (_, foreign) = xp.view(array), side_stream(other_than(xp))
    for step in ROUNDS:
        settle()
        with foreign:
            if ME == 0:
                time.sleep(0.2)
                ws.atomic(array, "set", step, 1)
            ws.barrier()
            assert view.tolist() == [step * (ME == 1)]


def test_a_call_on_arrays_of_both_libraries_is_on_both_streams(xp):
    other = other_than(xp)
    source, dest = xp.symmetric([0], "int64"), other.module.from_dlpack(ws.zeros(1, "int64"))
    (stream, current), (other_stream, other_current) = side_stream(xp), side_stream(other)
    for step in ROUNDS:
        for slow in (stream, other_stream):
            settle()
            with current, other_current:
                delay(slow)
                source[...] = step
                dest[...] = -1
                ws.get(dest, source, ME)
                source[...] = -2
                assert dest.tolist() == [step]


def test_cupys_per_thread_default_stream():
    cupy = pytest.importorskip("cupy")
    inbox = cupy.from_dlpack(ws.zeros(1, "int64"))
    for step in ROUNDS:
        settle()
        with cupy.cuda.Stream.ptds:
            ws.put(inbox, cupy.full(1, step, "int64"), RIGHT)
            ws.barrier()
            assert inbox.tolist() == [step]


def pinned(xp, value):
    if xp.name == "torch":
        return xp.module.full((1000,), value, dtype=xp.module.int64).pin_memory()
    array = pytest.importorskip("cupyx").empty_pinned(1000, "int64")
    array[:] = value
    return array


@pytest.mark.parametrize("signals", [False, True], ids=["put", "put_signal"])
def test_a_put_from_pinned_memory_neither_waits_nor_loses_its_source(xp, shared, signals):
    inbox, words = xp.symmetric([0] * 1000, "int64"), xp.symmetric([0, 0], "int64")
    gate, flag = words[:1], words[1:]
    spare = [pinned(xp, 0) for _ in range(3)]
    del spare  # the allocator keeps them, and need not ask CUDA while the gate is shut
    for step in (0, 1):  # the gate is open for the first, which loads the kernels
        settle()
        if ME == 0:
            source = pinned(xp, 5 + step)
            ws.wait_until(gate, ">=", step)
            ws.put_signal(inbox, source, flag, 1, 0) if signals else ws.put(inbox, source, 0)
            alive = weakref.ref(source)
            del source
            was_held = alive() is not None
            pinned(xp, -1)
            (shared / f"returned {step}").touch()
        elif ME == 1:  # it opens the gate only once the put has returned
            while not (shared / f"returned {step}").exists():
                time.sleep(0.01)
            ws.signal_op(gate, step, 0)
        settle()
    if ME == 0:
        assert (inbox.tolist(), was_held, alive()) == ([6] * 1000, True, None)


def test_a_get_into_pinned_memory_has_ended_when_it_returns(xp):
    source, dest = xp.symmetric([7] * 1000, "int64"), pinned(xp, 0)
    delay()
    ws.get(dest, source, RIGHT)
    assert dest.tolist() == [7] * 1000


@pytest.mark.parametrize("named", [False, True], ids=["current", "named"])
def test_a_dropped_source_is_not_reused_too_early(xp, named):
    if xp.name == "cupy" and not named:
        pytest.skip("CuPy's own kernels leave this to the program")
    inbox, (stream, current) = xp.symmetric([0] * 1000, "int64"), side_stream(xp)
    for step in ROUNDS:
        source = xp.local([step] * 1000, "int64")
        settle()
        delay(stream)
        if named:
            ws.put(inbox, source, ME, stream=stream)
        else:
            with current:
                ws.put(inbox, source, ME)
        del source
        others = [xp.local([-1] * 1000, "int64") for _ in range(4)]
        settle()
        assert inbox.tolist() == [step] * 1000
        del others


def test_a_lazy_view_is_resolved_on_the_named_stream(path):
    torch = pytest.importorskip("torch")
    inbox, source = (torch.from_dlpack(ws.zeros(1, "complex64")) for _ in range(2))
    fetched, stream = torch.zeros_like(inbox), torch.cuda.Stream()
    for step in ROUNDS:
        settle()
        delay(stream)
        with torch.cuda.stream(stream):
            source.fill_(step * 1j)
        ws.put(inbox, source.conj(), ME, stream=stream)
        ws.get(fetched, source.conj(), ME, stream=stream)
        ws.save(path, source.conj(), stream=stream)
        settle()
        assert inbox.tolist() == fetched.tolist() == np.load(path).tolist() == [-step * 1j]


def test_a_torch_graph_takes_cupys_arrays_and_pinned_memory():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    first, second = (cupy.from_dlpack(ws.zeros(1000, "int64")) for _ in range(2))
    source, dest = pinned(library("torch"), 0), pinned(library("torch"), 0)
    graph = torch.cuda.CUDAGraph()
    settle()
    with torch.cuda.graph(graph):
        ws.put(first, source, ME)
        ws.quiet()
        ws.put(second, first, RIGHT)
        ws.barrier()
        ws.get(dest, second, ME)
    for step in ROUNDS:
        source.fill_(10 * step + ME)
        graph.replay()
        settle()
        assert dest.tolist() == [10 * step + LEFT] * 1000


def test_a_torch_graph_replays_a_reduction():
    torch = pytest.importorskip("torch")
    source, total = (torch.from_dlpack(ws.zeros(256)) for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ws.reduce(total, source)
    for step in (1, 2):
        source.fill_(step)
        graph.replay()
        assert total.tolist() == [step * N] * 256


def test_a_raw_module_communicates():
    cupy = pytest.importorskip("cupy")
    module = ws.raw_module(KERNELS, name_expressions=["sum<0>"])
    send, add = module.get_function("send"), module.get_function("sum<0>")
    inbox, total = (cupy.from_dlpack(ws.zeros(1000)) for _ in range(2))
    flag = cupy.from_dlpack(ws.zeros(1, "uint64"))
    send((1,), (128,), (inbox, cupy.full(1000, ME + 1, "float32"), cupy.int32(1000), flag))
    ws.wait_until(flag, "==", 1)
    assert inbox.tolist() == [LEFT + 1] * 1000
    add((1,), (128,), (total, inbox, cupy.int32(1000)))
    assert total.tolist() == [N * (N + 1) / 2] * 1000


def test_a_torch_extension_loaded_after_init_needs_no_step():
    torch = pytest.importorskip("torch")
    inbox = torch.from_dlpack(ws.zeros(1, "int32"))
    runpy.run_path(str(Path(__file__).parents[1] / "extension" / "load.py"))
    host_pe = torch.ops.ring.send(inbox, torch.cuda.current_stream().cuda_stream)
    assert (host_pe, inbox.tolist()) == (ME, [100 + LEFT])


def test_collectives_refuse_plain_host_memory(xp):
    on_gpu, on_host = xp.local([0] * N, "int64"), np.zeros(N, "int64")
    for call, name in [
        (lambda: ws.reduce(on_host, on_gpu), "dest"),
        (lambda: ws.alltoall(on_gpu, on_host), "source"),
        (lambda: ws.send(on_host, RIGHT), "source"),
    ]:
        with pytest.raises(ValueError, match=f"{name} is in host memory that is not pinned"):
            call()
    with pytest.raises(ws.Error, match="must all be in plain host memory, or all"):
        ws.alltoallv(on_gpu, xp.local([0] * N, "int64"), [0] * N, xp.local([0] * N, "int64"))


def test_a_collective_into_pinned_memory_has_ended_when_it_returns(xp):
    for step in ROUNDS:
        source, dest = pinned(xp, step + ME), pinned(xp, 0)
        delay()
        ws.reduce(dest, source, "max")
        assert dest.tolist() == [step + N - 1] * 1000


def test_a_collective_holds_a_pinned_source(xp):
    dest = xp.local([0] * 1000, "int64")
    for step in ROUNDS:
        source = pinned(xp, step)
        settle()
        delay()
        ws.reduce(dest, source)
        alive = weakref.ref(source)
        del source
        was_held = alive() is not None
        pinned(xp, -1)
        settle()
        assert (dest.tolist(), was_held, alive()) == ([step * N] * 1000, True, None)


@pytest.mark.parametrize("named", [False, True], ids=["current", "named"])
def test_a_collectives_dropped_arrays_are_not_reused_too_early(xp, named):
    if xp.name == "cupy" and not named:
        pytest.skip("CuPy's own kernels leave this to the program")
    total, (stream, current) = xp.local([0] * 1000, "int64"), side_stream(xp)
    for step in ROUNDS:
        source, unread = xp.local([step] * 1000, "int64"), xp.local([0] * 1000, "int64")
        settle()
        delay(stream)
        with contextlib.nullcontext() if named else current:
            where = {"stream": stream} if named else {}
            ws.reduce(total, source, **where)
            ws.send_recv([(source, RIGHT)], [(unread, LEFT)], **where)
        del source, unread
        others = [xp.local([-1] * 1000, "int64") for _ in range(4)]
        settle()
        assert total.tolist() == [step * N] * 1000
        assert [other.tolist() for other in others] == [[-1] * 1000] * 4


def test_a_collective_resolves_a_lazy_source_on_the_named_stream():
    torch = pytest.importorskip("torch")
    source, total = (torch.zeros(1, dtype=torch.complex64, device=ws.device()) for _ in range(2))
    stream, on_host = torch.cuda.Stream(), torch.tensor([1j]).pin_memory()
    for step in ROUNDS:
        settle()
        delay(stream)
        with torch.cuda.stream(stream):
            source.fill_(step * 1j)
        ws.reduce(total, source.conj(), stream=stream)
        settle()
        assert (total.tolist(), source.tolist()) == ([-step * N * 1j], [step * 1j])
    ws.reduce(total, on_host.conj())
    assert (total.tolist(), on_host.tolist()) == ([-N * 1j], [1j])


def of_every_pe(torch, shape, dtype):
    """The same on each PE. Sums of these are exact in float32, in any order."""
    random = torch.Generator().manual_seed(1)
    numbers = torch.randint(-4000, 4000, (N, *shape), generator=random)
    return (numbers / 1024).to(dtype).to(ws.device())


@pytest.mark.parametrize("count", [1, 4099, 3_000_001])
def test_a_bfloat16_sum_is_the_float32_sum_rounded_once(count):
    torch = pytest.importorskip("torch")
    everyone = of_every_pe(torch, (count,), torch.bfloat16)
    total = torch.empty_like(everyone[0])
    ws.reduce(total, everyone[ME])
    assert torch.equal(total, everyone.float().sum(0).bfloat16())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("shape", [(1, 4096), (3, 5, 1001), (300, 8192)], ids=str)
def test_the_fused_norm_matches_torch(dtype, shape):
    torch = pytest.importorskip("torch")
    dtype = getattr(torch, dtype)
    everyone = of_every_pe(torch, shape, dtype)
    residual, dest = everyone[0].flip(-1).contiguous(), torch.empty_like(everyone[0])
    weight = torch.linspace(-2, 2, shape[-1], device=ws.device()).to(dtype)
    added = residual + everyone.float().sum(0).to(dtype)
    ws.reduce_rmsnorm(dest, residual, everyone[ME], weight, 1e-5)
    assert torch.equal(residual, added)
    expected = torch.nn.functional.rms_norm(added.float(), shape[-1:], weight.float(), 1e-5)
    torch.testing.assert_close(dest, expected.to(dtype))


def test_a_graph_replays_alltoallv_with_new_counts():
    torch = pytest.importorskip("torch")
    sent, received = (torch.zeros(N, dtype=torch.int64, device=ws.device()) for _ in range(2))
    source, dest = (torch.zeros(3 * N, 2, dtype=torch.int32, device=ws.device()) for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    settle()
    with torch.cuda.graph(graph):
        ws.alltoall(received, sent)
        ws.alltoallv(dest, source, received, sent)

    def rows(sender, receiver, step):
        return [[sender, 10 * receiver + row] for row in range((sender + 2 * receiver + step) % 4)]

    def padded(slices):
        return [row for part in slices for row in part] + [[-1, -1]] * (
            3 * N - sum(map(len, slices))
        )

    for step in range(4):
        outgoing = [rows(ME, pe, step) for pe in range(N)]
        sent.copy_(torch.tensor(list(map(len, outgoing))))
        source.copy_(torch.tensor(padded(outgoing)))
        dest.fill_(-1)
        graph.replay()
        assert dest.tolist() == padded([rows(pe, ME, step) for pe in range(N)])


def test_a_graph_replays_every_collective_on_ordinary_arrays(xp):
    torch = pytest.importorskip("torch")
    source, weight = xp.local([0] * N, "float32"), xp.local([3] * N, "float32")
    names = "mean", "rooted", "gathered", "spread", "uneven", "ring", "sent", "residual", "normed"
    out = types.SimpleNamespace(**{name: xp.local([0] * N, "float32") for name in names})
    graph = torch.cuda.CUDAGraph()
    settle()
    with torch.cuda.graph(graph):
        ws.reduce(out.mean, source, "avg")
        ws.reduce(out.rooted if ME == 0 else None, source, "max", root=0)
        ws.gather(out.gathered if ME == 0 else None, source[:1], 0)
        ws.scatter(out.spread[ME : ME + 1], source if ME == 1 else None, 1)
        ws.fcollect(out.spread, out.spread[ME : ME + 1])
        ws.alltoallv(out.uneven, source, [1] * N, [1] * N)
        ws.send_recv([(source, RIGHT)], [(out.ring, LEFT)])
        if ME == 0:
            ws.send(source, 1)
        elif ME == 1:
            ws.recv(out.sent, 0)
        ws.reduce_rmsnorm(out.normed, out.residual, source, weight, 0)
    for step in ROUNDS:
        source[...] = step + 2 * ME
        out.residual[...] = 1
        settle()
        graph.replay()
        settle()
        each = [step + 2 * pe for pe in range(N)]
        seen = {name: array.tolist() for name, array in vars(out).items()}
        assert seen.pop("normed") == pytest.approx([3] * N, rel=1e-5)
        assert seen == {
            "mean": [step + N - 1] * N,
            "rooted": [each[-1] if ME == 0 else 0] * N,
            "gathered": each if ME == 0 else [0] * N,
            "spread": [each[1]] * N,
            "uneven": each,
            "ring": [each[LEFT]] * N,
            "sent": [each[0] if ME == 1 else 0] * N,
            "residual": [sum(each) + 1] * N,
        }
