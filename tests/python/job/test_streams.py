"""Which stream a call takes, and which arrays it holds, with stand-ins for the libraries."""

import gc
import sys
import types
import weakref

import numpy as np
import pytest

import warpshmem as ws
from warpshmem import _core, _file_memory, _job, _local, _streams, _team_call, _tensors

ME = ws.my_pe()


class Tensor:
    def record_stream(self, stream):
        self.recorded = stream


class CupyArray(np.ndarray):
    pass


T, C, ARRAY = Tensor(), np.zeros(1).view(CupyArray), object()


@pytest.fixture
def gpu(monkeypatch):
    """A job on a GPU, the libraries' current streams, and those that are being captured."""
    state = types.SimpleNamespace(torch=0, cupy=0, captured=(), job=_job.JobState(None, -1))
    state.job.device = 0
    cuda = types.SimpleNamespace(get_current_stream=lambda _: types.SimpleNamespace(ptr=state.cupy))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda, ndarray=CupyArray))
    binding = types.SimpleNamespace(_len_torch_dispatch_stack=lambda: 0)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor, _C=binding))
    monkeypatch.setattr(_streams, "_torch_getter", lambda: lambda device: state.torch)
    monkeypatch.setattr(_core, "is_captured", lambda handle: handle in state.captured)
    yield state
    monkeypatch.undo()


@pytest.mark.parametrize(
    ("of_torch", "of_cupy", "earlier", "arrays", "chosen"),
    [
        (0, 80, [C], [T, T], 0),
        (70, 0, [T], [C, C], 0),
        (70, 80, [], [T, T], 70),
        (70, 80, [], [C], 80),
        (0, 2, [], [T], 0),
        (0, 2, [], [C], 2),
        (0, 80, [], [T, C], (80, 0)),
        (70, 80, [], [C, T], (80, 70)),
        (70, 70, [], [C, T], 70),
        (0, 80, [], [ARRAY, T], (80, 0)),
        (0, 80, [T], [], (80, 0)),
        (70, 2, [C], [ARRAY], (70, 2)),
        (70, 80, [], [], (80, 70)),
        # The other library is only imported.
        (70, 0, [T], [], 70),
        (70, 2, [], [ARRAY, T], 70),
        (0, 80, [C], [ARRAY], 80),
        (0, 2, [], [], 2),
    ],
)
def test_the_stream_is_that_of_the_owner(gpu, of_torch, of_cupy, earlier, arrays, chosen):
    gpu.torch, gpu.cupy = of_torch, of_cupy
    assert _streams.streams_of(gpu.job, 9, *earlier) == 9
    assert _streams.streams_of(gpu.job, None, *arrays) == chosen


@pytest.mark.parametrize("arrays", [[T], [C], [T, C], []])
@pytest.mark.parametrize(("of_torch", "of_cupy"), [(70, 0), (0, 70), (70, 80), (80, 70)])
def test_a_capture_takes_every_call(gpu, arrays, of_torch, of_cupy):
    gpu.torch, gpu.cupy, gpu.captured = of_torch, of_cupy, [70]
    _streams.streams_of(gpu.job, None, T, C)
    assert _streams.streams_of(gpu.job, None, *arrays) == 70


def test_a_file_transfer_follows_the_owner_with_no_job(gpu, monkeypatch):
    gpu.torch, gpu.cupy, span = 70, 80, _core.Span(4096, 1, 8, 0, True)
    monkeypatch.setattr(_job, "running", None)
    assert [_file_memory.stream_for(array, span, None) for array in (T, C)] == [70, 80]


def test_a_librarys_first_view_follows_the_earlier_calls(gpu, monkeypatch):
    gpu.cupy, joined = 80, []
    monkeypatch.setattr(_core, "join_streams", joined.append)
    for user in (_streams.CUPY, _streams.TORCH, _streams.TORCH):
        _streams.add_users(gpu.job, user)
    assert joined == [(80, 0)]


def test_a_view_makes_its_library_a_user(xp, monkeypatch):
    monkeypatch.setattr(_job.current(), "users", 0)
    array = ws.zeros(1)
    assert _job.current().users == 0
    xp.view(array)
    if xp.name == "torch":
        assert _job.current().users == _streams.TORCH
    else:
        assert _job.current().users & _streams.CUPY


@pytest.mark.skipif(ws.backend() != "cpu", reason="the handles are made up")
def test_every_call_tells_its_arrays_and_takes_two_streams(gpu, monkeypatch):
    a, b = (np.from_dlpack(ws.zeros(ws.n_pes(), "int64")).view(CupyArray) for _ in range(2))
    asked = []
    monkeypatch.setattr(_streams, "HOST", -2)
    monkeypatch.setattr(_streams, "current_streams", lambda *facts: asked.append(facts) or (80, 70))
    calls = """put(a, b, ME); get(a, b, ME); put_signal(a, b, a[:1], 0, ME); signal_op(a[:1], 0, ME)
        wait_until(a, '==', 0); atomic(a[:1], 'add', 0, ME); fetch(a[:1], ME); alltoall(a, b)
        compare_swap(a[:1], 0, 0, ME); reduce(a, b); reduce_scatter(a[:1], b); broadcast(a, b, 0)
        gather(a, b[:1], 0); scatter(a[:1], b, 0); send_recv([(b, ME)], [(a, ME)])
        alltoallv(a, b, [0] * len(a), [0] * len(a))
        fcollect(a, b[:1]); quiet(); barrier(); sync(); synchronize()"""
    exec("\n".join(map(str.strip, calls.splitlines())), vars(ws) | {"a": a, "b": b, "ME": ME})
    assert [owners for _, owners, _ in asked] == [_streams.CUPY] * 17 + [0] * 4


@pytest.mark.parametrize(
    ("kind", "outcome", "streams", "is_held"),
    [
        (Tensor, _local.USES_GPU_MEMORY, 9, True),
        (Tensor, _local.USES_GPU_MEMORY, 70, False),
        (Tensor, _local.USES_GPU_MEMORY, (80, 70), False),
        (Tensor, _local.USES_PINNED_MEMORY, 70, True),
        (C.copy, _local.USES_GPU_MEMORY, 70, True),
        (C.copy, _local.USES_GPU_MEMORY, 80, False),
        (np.zeros(1).copy, _local.USES_PINNED_MEMORY, 80, True),
    ],
)
def test_an_array_is_held_until_its_stream_has_used_it(
    gpu, monkeypatch, kind, outcome, streams, is_held
):
    gpu.torch, gpu.cupy, reached = 70, 80, {5}
    mark = lambda handle: types.SimpleNamespace(is_reached=lambda: handle in reached)  # noqa: E731
    monkeypatch.setattr(_core, "Mark", mark)
    monkeypatch.setattr(_tensors, "pooled_stream", lambda handle, device: handle)
    gpu.job.held.add(object(), 6)  # a stream that never ends holds up no other's arrays
    array = kind()
    _local.protect(gpu.job, array, outcome, streams)
    assert getattr(array, "recorded", None) == (70 if kind is Tensor and not is_held else None)
    alive = weakref.ref(array)
    del array
    _streams.streams_of(gpu.job, None)
    assert (alive() is not None) == is_held
    reached.add(streams)
    _streams.streams_of(gpu.job, None)
    assert alive() is None


@pytest.fixture
def team_call(gpu, monkeypatch):
    """Starts a call on stream 9 of the GPU's job. `gpu.pinned` says what host memory is."""
    gpu.pinned, gpu.waits, gpu.job.teams = True, [], _job.current().teams
    monkeypatch.setattr(_team_call, "current", lambda: gpu.job)
    monkeypatch.setattr(_core, "is_pinned", lambda span: gpu.pinned)
    monkeypatch.setattr(_core, "synchronize", gpu.waits.append)
    monkeypatch.setattr(_core, "Mark", lambda _: types.SimpleNamespace(is_reached=lambda: False))
    return _team_call.TeamCall(ws.TEAM_WORLD, 9)


@pytest.mark.parametrize(
    ("role", "device", "captured", "waits"),
    [
        ("source", 0, [], []),
        ("dest", 0, [], []),
        ("source", _job.HOST, [], []),
        ("dest", _job.HOST, [], [9]),
        ("dest", _job.HOST, [9], []),
    ],
)
def test_a_collective_holds_an_array_or_waits(
    gpu, team_call, monkeypatch, role, device, captured, waits
):
    gpu.captured, array, calls = captured, Tensor(), []
    monkeypatch.setattr(_team_call, "read", lambda *_, **__: _core.Span(4096, 1, 8, device, True))
    getattr(team_call, role)(array)
    team_call.run(lambda *arguments: calls.append(arguments), "argument")
    alive, team_call._locals = weakref.ref(array), []
    del array
    assert (calls, gpu.waits, alive() is None) == ([(0, "argument", 9)], waits, bool(waits))


@pytest.mark.parametrize(("device", "message"), [(_job.HOST, "not pinned"), (1, "is on GPU 1")])
def test_a_collective_refuses_memory_out_of_reach(gpu, team_call, monkeypatch, device, message):
    gpu.pinned = False
    monkeypatch.setattr(_team_call, "read", lambda *_, **__: _core.Span(4096, 1, 8, device, True))
    with pytest.raises(ValueError, match=message):
        team_call.source(T)


def test_a_graph_holds_its_arrays_until_the_job_ends(gpu):
    gpu.captured, array = [70], Tensor()
    _local.protect(gpu.job, array, _local.USES_PINNED_MEMORY, 70)
    alive = weakref.ref(array)
    del array
    gpu.job.held.release_finished()
    gc.collect()
    assert alive() is not None
    gpu.job.held.release_all()
    assert alive() is None


def test_streams_are_taken_in_each_form():
    forms = [7, np.uint64(7), types.SimpleNamespace(cuda_stream=7)]
    forms.append(types.SimpleNamespace(__cuda_stream__=lambda: (0, 7)))
    assert [_streams.handle_of(form) for form in forms] == [7] * 4
