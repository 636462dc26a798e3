"""Bad calls raise, say why, and leave the job working."""

import gc

import numpy as np
import pytest

import warpshmem as ws

ME, N = ws.my_pe(), ws.n_pes()

# `f` and `i` are symmetric, with 12 float32 and 12 int64. `mine` is a local array like `f`.
MISTAKES = {
    "ws.put(mine, f, 0)": (ValueError, "dest is not symmetric"),
    "ws.get(f, mine, 0)": (ValueError, "source is not symmetric"),
    "ws.put(i, mine, 0)": (TypeError, "dest is int64, but source is float32"),
    "ws.put(f[:3], mine, 0)": (ValueError, "dest has 3 elements, but source has 12"),
    "ws.put(f[::2], mine[:6], 0)": (ValueError, "dest is not contiguous"),
    "ws.put(f, mine.reshape(3, 4).T, 0)": (ValueError, "source is not contiguous"),
    "ws.put(f, [0.0] * 12, 0)": (TypeError, "source must be an array .* not list"),
    "ws.put(f, mine, N)": (ValueError, f"pe must be from 0 to {N - 1}, not {N}"),
    "ws.put(f, mine, -1)": (ValueError, "pe must be from 0"),
    "ws.put(f, mine, 2**32)": (ValueError, "pe must be from 0"),
    "ws.put(f, mine, None)": (TypeError, "pe must be an integer, not NoneType"),
    "ws.get(None, f, 0)": (TypeError, "dest must be an array .* not NoneType"),
    "ws.get(mine[::2], f[:6], 0)": (ValueError, "dest is not contiguous"),
    "ws.put(f, mine, 0.0)": (TypeError, "pe must be an integer, not float"),
    "ws.put(f, mine, 0, stream='main')": (TypeError, "stream.* not str"),
    "ws.get(np.broadcast_to(np.float32(0), 1), f[:1], 0)": (ValueError, "dest is read-only"),
    "ws.put(f, np.zeros(12, '>f4'), 0)": (TypeError, "source cannot be used: .*byte order"),
    "ws.signal_op(f[:1], 1, 0)": (TypeError, "signal must be one of int64, uint64, not float32"),
    "ws.signal_op(i, 1, 0)": (ValueError, "signal must have one element"),
    "ws.signal_op(i[:1], 1, 0, op='or')": (ValueError, "op must be one of 'set', 'add', not 'or'"),
    "ws.atomic(i[:1], 'add', 2**63, 0)": (ValueError, "value must be from -9223372036854775808"),
    "ws.atomic(i[:1], 'add', 1.5, 0)": (TypeError, "value must be an integer"),
    "ws.atomic(f[:1], 'add', 1e39, 0)": (ValueError, "float32 cannot hold"),
    "ws.atomic(f[:1], 'add', '1', 0)": (TypeError, "value must be a number"),
    "ws.atomic(f[:1], 'xor', 1, 0)": (TypeError, "dest must be one of .* not float32"),
    "ws.wait_until(i, '=>', 0)": (ValueError, "comparison must be one of"),
    "ws.reduce(f, f, 'and')": (TypeError, "no reduction 'and' of float32"),
    "ws.reduce(f[1:], f[:-1])": (ValueError, "overlap"),
    "ws.fcollect(f[:1], f[1:2])": (ValueError, f"dest must have {N} elements"),
    "ws.reduce_scatter(f[:1], f[1:2])": (ValueError, f"source must have {N} elements"),
    "ws.alltoall(f[:1], f[1:2])": (ValueError, "do not divide"),
    "ws.broadcast(f, f, N)": (ValueError, "root must be from 0"),
    "ws.barrier(0)": (TypeError, "team must be a warpshmem.Team"),
    "ws.free(f[1:])": (ValueError, "only a part"),
    "ws.free(mine)": (ValueError, "not symmetric"),
    "ws.empty(-1)": (ValueError, "each length in shape must be from 0"),
    "ws.empty((2**40, 2**40))": (ValueError, "larger than any memory"),
    "ws.empty(1, object)": (TypeError, "dtype must be one of"),
    "ws.empty(2**50)": (ws.OutOfMemoryError, "nvshmem_malloc: cannot allocate"),
    "ws.zeros(1 + ME)": (ws.Error, "the PEs must pass the same size, but passed"),
    "ws.TEAM_WORLD.split_strided(0, 1, N + 1)": (ws.Error, "nvshmem_team_split_strided: "),
    "ws.TEAM_WORLD.destroy()": (ws.Error, "nvshmem_team_destroy: "),
}


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(xp, call, capfd):
    f, i = xp.symmetric([1] * 12, "float32"), xp.symmetric([2] * 12, "int64")
    mine = xp.local([3] * 12, "float32")
    ws.get(xp.local([0] * 12, "float32"), f, ME)  # types that were seen take a shorter path
    ws.get(np.zeros(12, "float32"), f, ME)
    kind, message = MISTAKES[call]
    with pytest.raises(kind, match=message):
        eval(call, globals(), {"f": f, "i": i, "mine": mine})
    ws.barrier()
    assert (f.tolist(), i.tolist(), mine.tolist()) == ([1] * 12, [2] * 12, [3] * 12)
    assert capfd.readouterr().err == ""


def test_pes_that_free_different_arrays_keep_both():
    arrays = [ws.zeros(1, "int32"), ws.zeros(1, "int32")]
    with pytest.raises(ws.Error, match="the same allocation") as caught:
        ws.free(arrays[ME % 2])
    assert caught.value.code == 4
    for array in arrays:
        ws.free(array)


def test_a_freed_array_is_refused_and_its_view_is_harmless(xp):
    array = ws.zeros(4)
    view, peer = xp.view(array), ws.peer_view(array, ME)
    ws.free(array)
    assert repr(array) == "<warpshmem.Array (4,) float32, freed>"
    for use in (lambda: ws.free(array), lambda: xp.view(array), lambda: xp.view(peer)):
        with pytest.raises(ws.Error, match="has been freed"):
            use()
    with pytest.raises(ValueError, match="not been freed"):
        ws.put(view, view, 0)
    view[:] = 1
    assert view.tolist() == [1] * 4


def test_the_garbage_collector_frees_nothing(xp):
    view = xp.symmetric([ME], "int32")
    if ME == 0:
        gc.collect()
    assert ws.zeros(1).address != ws.peer_view(view, ME).address
    assert ws.fetch(view, N - 1) == N - 1


def test_a_peers_copy_is_not_symmetric():
    theirs = ws.peer_view(ws.zeros(1), (ME + 1) % N)
    if theirs is None:
        pytest.skip("no peer is mapped")
    with pytest.raises(ValueError, match="this PE's copy"):
        ws.put(theirs, theirs, 0)


def test_only_views_are_exported():
    array = ws.zeros(1)
    for request in ({"copy": True}, {"dl_device": (10, 0)}):
        with pytest.raises(BufferError, match="only views"):
            array.__dlpack__(**request)


def test_a_library_with_the_old_protocol_is_read():
    class Old:
        def __init__(self, array):
            self.array, self.__dlpack_device__ = array, array.__dlpack_device__

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

    word = ws.zeros(1, "int32")
    ws.put(Old(word), Old(np.array([5], "int32")), ME)
    ws.barrier()
    assert ws.fetch(word, ME) == 5
