"""Windows on ordinary arrays, in the default job."""

import gc
import weakref

import numpy as np
import pytest
from conftest import sync_all

import warpshmem as ws


def neighbours():
    return (ws.my_pe() - 1) % ws.n_pes(), (ws.my_pe() + 1) % ws.n_pes()


def test_arrays_of_other_sizes_or_none_take_puts_gets_and_signals(xp):
    me = ws.my_pe()
    memory = xp.local([0] + [me] * 3 * me, "int64") if me else None
    with ws.register(memory) as window:
        sizes = [window.nbytes(pe) for pe in range(ws.n_pes())]
        assert sizes == [8 + 24 * pe if pe else 0 for pe in range(ws.n_pes())]
        assert window.route(me) == "self" and window.route(0) in ("self", "none")
        if me == 0:
            seen = xp.local([0, 0, 0], "int64")
            window.get(seen, 1, 8)
            assert seen.tolist() == [1, 1, 1]
            window.put(xp.local([7, 8], "int64"), 1, offset=16)
            window.signal(2, 1)
            window.signal(3, 1, op="add")
        elif me == 1:
            window.wait_until("==", 5)
            assert memory.tolist() == [5, 1, 7, 8]
    with pytest.raises(ws.Error, match="deregistered"):
        window.nbytes(1)
    window.deregister()


@pytest.mark.parametrize("dtype", ["int32", "int64", None])
def test_pages_go_where_their_lists_say(xp, dtype):
    def listed(pages):
        return xp.local(pages, dtype) if dtype else pages

    left, right = neighbours()
    source = xp.local(np.arange(12).reshape(4, 3) + 100 * ws.my_pe(), "float32")
    cache = xp.local(np.zeros((6, 3)), "float32")
    with ws.register(cache) as window:
        window.put_pages(source, right, listed([4, 0]), [3, 1], offset=12)
        window.put_pages(source, right, listed([]))
        back = xp.local(np.zeros((3, 3)), "float32")
        window.get_pages(back, right, [1, 5], listed([2, 0]))
        assert back.tolist() == [source[3].tolist(), [0, 0, 0], source[1].tolist()]
    expected = np.zeros((6, 3))
    expected[[5, 1]] = np.arange(12).reshape(4, 3)[[3, 1]] + 100 * left
    assert cache.tolist() == expected.tolist()


def test_a_bad_call_is_refused_and_moves_nothing():
    cache, ones, peer = np.zeros((4, 2)), np.ones((2, 2)), neighbours()[1]
    with ws.register(cache) as window:
        for kind, words, call in (
            (ws.Error, "run past the window", lambda: window.put(ones, peer, 40)),
            (ValueError, "offset must be", lambda: window.put(ones, peer, -8)),
            (ValueError, "pe must be", lambda: window.put(ones, ws.n_pes())),
            (ValueError, "not contiguous", lambda: window.put(ones.T, peer)),
            (ws.Error, "names page 4", lambda: window.put_pages(ones, peer, [0, 4])),
            (ws.Error, "local buffer has 2", lambda: window.put_pages(ones, peer, [0, 1, 2])),
            (ValueError, "2 entries", lambda: window.put_pages(ones, peer, [0, 1], [0])),
            (ValueError, "numbers of pages", lambda: window.put_pages(ones, peer, [0.5])),
            (TypeError, "int32 or int64", lambda: window.put_pages(ones, peer, ones[0])),
            (ValueError, "no pages", lambda: window.put_pages(ones[:0], peer, [0])),
            (ws.Error, "not aligned", lambda: window.signal(1, peer, 4)),
        ):
            with pytest.raises(kind, match=words):
                call()
    assert not cache.any()


def test_one_pes_bad_array_raises_on_all():
    with pytest.raises(ValueError if ws.my_pe() == 1 else ws.Error):
        ws.register(np.zeros(8)[:: 2 if ws.my_pe() == 1 else 1])
    sync_all()


def test_a_window_keeps_its_array_until_it_is_deregistered():
    array = np.zeros(4)
    watched, window = weakref.ref(array), ws.register(array)
    del array
    gc.collect()
    assert watched() is not None
    window.deregister()
    assert watched() is None
