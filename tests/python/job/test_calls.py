"""Every call gives the right values, with each array library."""

import functools
import importlib.util
import operator
import threading
from pathlib import Path

import numpy as np
import pytest

import warpshmem as ws

ME, N = ws.my_pe(), ws.n_pes()
RIGHT, LEFT = (ME + 1) % N, (ME - 1) % N
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "complex64", "bool"])
def test_views_share_the_memory(xp, dtype):
    array = ws.zeros((2, 3), dtype)
    first, second = xp.view(array), xp.view(array)
    assert (tuple(first.shape), str(first.dtype).removeprefix("torch.")) == ((2, 3), dtype)
    first[1, 2] = 1
    assert second.tolist() == [[0, 0, 0], [0, 0, 1]]
    assert (array.shape, array.dtype, array.size) == ((2, 3), dtype, 6)
    ws.free(first)


def test_shapes_and_types_as_people_write_them(xp):
    for dtype in ("float32", " Float32", np.float32, np.dtype("f4"), xp.module.float32):
        assert ws.empty(1, dtype).dtype == "float32"
    assert [ws.empty(1, kind).dtype for kind in (int, float, bool)] == ["int64", "float64", "bool"]
    shapes = [ws.empty(shape).shape for shape in (np.int32(3), [3], (), (2, 0), np.array([1, 2]))]
    assert shapes == [(3,), (3,), (), (2, 0), (1, 2)]
    assert xp.view(ws.zeros((), "int32")).tolist() == 0


def test_put_and_get_on_parts_of_an_array(xp):
    table = xp.symmetric([[ME] * 3] * 3, "int32")
    ws.put(table[1], xp.local([10 + ME, 20, 30], "int32"), RIGHT)
    ws.barrier()
    assert table.tolist() == [[ME] * 3, [10 + LEFT, 20, 30], [ME] * 3]
    fetched = xp.local([0] * 6, "int32")
    ws.get(fetched, table[1:], RIGHT)
    assert fetched.tolist() == [10 + ME, 20, 30, RIGHT, RIGHT, RIGHT]


def test_an_array_itself_and_host_memory_serve_as_arguments():
    array, fetched = ws.zeros(100_000, "float64"), np.zeros(100_000)
    ws.put(array, np.arange(100_000.0) + ME, np.int64(RIGHT))
    ws.quiet()
    ws.sync()
    ws.get(fetched, array, ME)
    assert np.array_equal(fetched, np.arange(100_000.0) + LEFT)


def test_an_empty_put_still_signals(xp):
    data, flag = xp.symmetric([0], "int8"), xp.symmetric([0], "int64")
    ws.put_signal(data[:0], xp.local([], "int8"), flag, 7, RIGHT)
    ws.wait_until(flag, "==", 7)
    assert (data.tolist(), flag.tolist()) == ([0], [7])


def test_a_signal_vouches_for_its_put(xp):
    inbox, flags = xp.symmetric(np.zeros((N, 4096)), "float32"), xp.symmetric([0, 0], "int64")
    for pe in range(N):
        ws.put_signal(inbox[ME], xp.local([ME + 1] * 4096, "float32"), flags[:1], 1, pe, op="add")
    ws.wait_until(flags[:1], ">=", N)
    assert inbox.sum(1).tolist() == [4096 * (pe + 1) for pe in range(N)]
    ws.signal_op(flags[1:], -5, RIGHT)
    ws.wait_until(flags[1:], "<", 0)
    assert flags.tolist() == [N, -5]


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_comparisons_follow_the_type(dtype):
    limits, words = np.iinfo(dtype), ws.empty(2, dtype)
    ws.put(words, np.array([limits.min, limits.max], dtype), ME)
    ws.barrier()
    ws.wait_until(words, "!=", 1)
    ws.synchronize()
    for name, method in {
        "==": "eq",
        "!=": "ne",
        "<": "lt",
        "<=": "le",
        ">": "gt",
        ">=": "ge",
    }.items():
        compare = getattr(operator, method)
        for value in (limits.min, 1, limits.max):
            expected = compare(limits.min, value) and compare(limits.max, value)
            assert ws.test(words, name, value) is expected


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integer_atomics(dtype):
    word, limits = ws.zeros(1, dtype), np.iinfo(dtype)
    ws.atomic(word, "set", 0b1100, RIGHT)
    ws.quiet()
    steps = [("or", 0b0110), ("and", 0b0111), ("xor", 0b0011), ("add", 2), ("set", limits.min)]
    assert [ws.fetch_atomic(word, op, value, RIGHT) for op, value in steps] == [12, 14, 6, 5, 7]
    assert ws.compare_swap(word, 1, 2, RIGHT) == limits.min
    assert ws.compare_swap(word, limits.min, limits.max, RIGHT) == limits.min
    assert ws.fetch(word, RIGHT) == limits.max


@pytest.mark.parametrize("dtype", ["int64", *FLOATS])
def test_adds_from_every_pe_all_count(xp, dtype):
    words = xp.symmetric([0, 0, 0], dtype)
    step = -3 if dtype == "int64" else -0.5
    for _ in range(10):
        ws.atomic(words[1:2], "add", step, 0)
    ws.barrier()
    assert ws.fetch_atomic(words[1:2], "add", 0, 0) == 10 * N * step
    assert words.tolist() == [0, 10 * N * step if ME == 0 else 0, 0]


def test_a_peer_view_is_the_peers_memory(xp):
    table = xp.symmetric([[ME, ME], [ME, ME]], "int32")
    theirs = ws.peer_view(table[1:], RIGHT)
    if ws.route(RIGHT) not in ("p2p", "self"):
        assert theirs is None
        return
    view = xp.view(theirs)
    assert view.tolist() == [[RIGHT, RIGHT]]
    view[0, 1] = 100 + ME
    ws.barrier()
    assert table.tolist() == [[ME, ME], [ME, 100 + LEFT]]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_every_reduction(dtype):
    def values(pe):
        return np.array([pe + 1, 2, 0 if dtype[0] == "u" else -pe] * N, dtype)

    ops = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
    if dtype in INTEGERS:
        ops |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    source, whole, part = ws.empty(3 * N, dtype), ws.empty(3 * N, dtype), ws.empty(3, dtype)
    ws.put(source, values(ME), ME)
    for op, combine in ops.items():
        expected = functools.reduce(combine, map(values, range(N)))
        ws.reduce(whole, source, op)
        ws.reduce_scatter(part, source, op)
        for result in (whole, part):
            seen = np.empty(result.shape, dtype)
            ws.get(seen, result, ME)
            assert seen.tolist() == expected[: result.size].tolist(), op


def test_bfloat16_reduces_in_place():
    torch = pytest.importorskip("torch")
    values = torch.from_dlpack(ws.empty(5000, torch.bfloat16)).fill_(ME + 0.5)
    ws.reduce(values, values)
    assert values.tolist() == [N * N / 2] * 5000


def test_collectives_that_move(xp):
    source = xp.symmetric([[10 * ME + pe] * 2 for pe in range(N)], "int16")
    dest = xp.symmetric(np.zeros((N, 2)), "int16")
    ws.alltoall(dest, source)
    assert dest.tolist() == [[10 * pe + ME] * 2 for pe in range(N)]
    ws.barrier()
    ws.fcollect(dest, source[0])
    assert dest.tolist() == [[10 * pe] * 2 for pe in range(N)]
    ws.barrier()
    ws.broadcast(dest, source, N - 1)
    assert dest.tolist() == [[10 * (N - 1) + pe] * 2 for pe in range(N)]


def test_teams(xp):
    assert (ws.TEAM_WORLD.rank, ws.TEAM_WORLD.size, ws.TEAM_NODE.size) == (ME, N, N)
    values = xp.symmetric([ME + 1], "int32")
    members = range(0, N, 2)
    evens = ws.TEAM_WORLD.split_strided(0, 2, len(members))
    if ME in members:
        assert (evens.rank, evens.size) == (ME // 2, len(members))
        assert evens.translate(evens.size - 1) == members[-1]
        assert ws.TEAM_WORLD.translate(1, evens) is None
        ws.reduce(values, values, team=evens)
        assert values.tolist() == [sum(pe + 1 for pe in members)]
        evens.destroy()
        with pytest.raises(ws.Error, match="destroyed"):
            ws.barrier(evens)
    else:
        assert evens is None
    row, column = ws.TEAM_WORLD.split_2d(2)
    assert (row.rank, column.rank) == (ME % 2, ME // 2)
    ws.barrier(column)
    row.destroy()
    column.destroy()


def test_a_blocked_call_lets_other_threads_run(xp):
    flag = xp.symmetric([0], "int64")
    if ws.route(RIGHT) != "p2p" or ws.backend() != "cpu":
        pytest.skip("needs the CPU's own store to a peer")
    theirs = xp.view(ws.peer_view(flag, RIGHT))
    timer = threading.Timer(0.1, theirs.__setitem__, (0, 1))
    timer.start()
    ws.wait_until(flag, "==", 1)
    timer.join()
    assert flag.tolist() == [1]


def test_threads_take_turns():
    counter = ws.zeros(1, "int64")

    def count():
        for _ in range(100):
            ws.fetch_atomic(counter, "add", 1, RIGHT)

    threads = [threading.Thread(target=count) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ws.fetch(counter, RIGHT) == 300


def test_nvidias_nvshmem_shares_the_process():
    if not all(map(importlib.util.find_spec, ("torch", "nvidia", "nvidia.nvshmem"))):
        pytest.skip("no PyTorch with NVIDIA's NVSHMEM")
    mapped = Path("/proc/self/maps").read_text()
    assert "libnvshmem_host.so.3" in mapped
    assert "libwarpshmem.so" in mapped


def test_a_further_init_is_counted():
    array = ws.zeros(1, "int32")
    ws.init(device=ws.device())
    with pytest.raises(ws.Error, match=f"PE {ME}: init: .* already rank {ME} of {N} in the launch"):
        ws.init(unique_id=bytes(128), rank=0, size=1)
    ws.finalize()
    assert ws.fetch(array, RIGHT) == 0
