"""Collectives and messages on ordinary arrays, in place, and with bad arguments."""

import numpy as np
import pytest

import warpshmem as ws

ME, N = ws.my_pe(), ws.n_pes()
RIGHT, LEFT, LAST = (ME + 1) % N, (ME - 1) % N, N - 1
PLACE = "cpu" if ws.device() is None else ws.device()


def values(pe, count, dtype="int16"):
    """A slice of `count` for each member. Sums over the PEs are exact in any type."""
    return ((np.arange(N * count) * (pe + 1) + pe) % 23).astype(dtype).reshape(N, count)


def of_all(count):
    return np.array([values(pe, count) for pe in range(N)])


def place(xp, kind, content):
    content = np.asarray(content)
    if kind == "unaligned":
        padded = xp.local(np.append(0, content), content.dtype)
        return padded[1:].reshape(content.shape)
    return getattr(xp, kind)(content, content.dtype)


@pytest.mark.parametrize("count", [0, 3, 40001])
@pytest.mark.parametrize("kinds", [["local"], ["unaligned"], ["symmetric", "local"]], ids=str)
def test_every_collective_takes_any_array(xp, kinds, count):
    def array(content):  # the members may differ in the kind of their arrays
        return [place(xp, kind, content) for kind in kinds][ME % len(kinds)]

    everyone, blank = of_all(count), np.full((N, count), -1, "int16")
    source, whole, part = array(everyone[ME]), array(blank), array(blank[0])
    for dest, call, expected, is_to_root in [
        (whole, lambda: ws.reduce(whole, source), everyone.sum(0), False),
        (whole, lambda: ws.reduce(whole, source, "max", root=LAST), everyone.max(0), True),
        (part, lambda: ws.reduce_scatter(part, source), everyone.sum(0)[ME], False),
        (whole, lambda: ws.fcollect(whole, source[1]), everyone[:, 1], False),
        (whole, lambda: ws.alltoall(whole, source), everyone[:, ME], False),
        (whole, lambda: ws.broadcast(whole, source, LAST), everyone[LAST], False),
        (whole, lambda: ws.gather(whole, source[1], LAST), everyone[:, 1], True),
        (part, lambda: ws.scatter(part, source, LAST), everyone[LAST, ME], False),
    ]:
        dest[...] = -1
        call()
        assert dest.tolist() == (blank if is_to_root and ME != LAST else expected).tolist()
    assert source.tolist() == everyone[ME].tolist()


@pytest.mark.parametrize("count", [3, 40001])
@pytest.mark.parametrize("kind", ["local", "symmetric"])
@pytest.mark.parametrize("is_own", [False, True], ids=["first_slice", "own_slice"])
def test_in_place(xp, is_own, kind, count):
    everyone, row = of_all(count), ME if is_own else 0
    for call, where, expected in [
        (lambda a: ws.fcollect(a, a[row]), ..., everyone[range(N), range(N) if is_own else 0]),
        (lambda a: ws.reduce_scatter(a[row], a), row, everyone.sum(0)[ME]),
        (lambda a: ws.reduce(a, a), ..., everyone.sum(0)),
        (lambda a: ws.alltoall(a, a), ..., everyone[:, ME]),
        (lambda a: ws.broadcast(a, a, LAST), ..., everyone[LAST]),
        (lambda a: ws.scatter(a[row], a, LAST), row, everyone[LAST, ME]),
    ]:
        array = place(xp, kind, everyone[ME])
        call(array)
        assert array[where].tolist() == expected.tolist()


def test_an_unused_buffer_may_be_none(xp):
    everyone, is_root = of_all(2), ME == 1
    source, part = place(xp, "local", everyone[ME]), xp.local([0, 0], "int16")
    total, gathered, copy = (xp.local(np.zeros((N, 2)), "int16") for _ in range(3))
    ws.reduce(total if is_root else None, source, root=1)
    ws.gather(gathered if is_root else None, source[0], 1)
    ws.scatter(part, source if is_root else None, 1)
    ws.broadcast(copy, source if is_root else None, 1)
    assert total.tolist() == (everyone.sum(0) * is_root).tolist()
    assert gathered.tolist() == (everyone[:, 0] * is_root).tolist()
    assert (part.tolist(), copy.tolist()) == (everyone[1, ME].tolist(), everyone[1].tolist())


@pytest.mark.parametrize("dtype", ["int32", "float16", "float64", "complex64", "complex128"])
def test_sums_and_averages(xp, dtype):
    unit = 1 - 2j if dtype.startswith("complex") else 1
    source, dest = xp.local([2 * ME * unit, 5], dtype), xp.local([0, 0], dtype)
    ws.reduce(dest, source, "sum")
    assert dest.tolist() == [N * (N - 1) * unit, 5 * N]
    ws.reduce(dest, source, "avg")
    assert dest.tolist() == [(N - 1) * unit, 5]


def test_bool_reductions(xp):
    source, dest = xp.local([False, ME == 0, ME < 2, True], "bool"), xp.local([0] * 4, "bool")
    for ops, expected in [
        (("sum", "max", "or"), [False, True, True, True]),
        (("prod", "min", "and"), [False, False, N == 2, True]),
        (("xor",), [False, True, False, N % 2 == 1]),
    ]:
        for op in ops:
            ws.reduce(dest, source, op)
            assert dest.tolist() == expected, op


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_are_reduced_in_float32_and_rounded_once(dtype):
    torch = pytest.importorskip("torch")
    dtype, random = getattr(torch, dtype), torch.Generator().manual_seed(1)
    # Their sums are exact in float32, in any order.
    everyone = (torch.randint(-4000, 4000, (N, 5003), generator=random) / 128).to(dtype)
    source, wide = everyone[ME].to(PLACE), everyone.float()
    dest = torch.empty_like(source)
    for op, expected in [("sum", wide.sum(0)), ("min", wide.amin(0)), ("max", wide.amax(0))]:
        ws.reduce(dest, source, op)
        assert dest.cpu().float().tolist() == expected.to(dtype).float().tolist(), op


def test_a_type_that_c_lacks_moves_but_has_no_reduction():
    torch = pytest.importorskip("torch")
    source = torch.full((2, 2), ME + 1, dtype=torch.float16, device=PLACE)
    dest = torch.zeros((N, 2, 2), dtype=torch.float16, device=PLACE)
    ws.fcollect(dest.view(torch.complex32), source.view(torch.complex32))
    assert dest.tolist() == [[[pe + 1] * 2] * 2 for pe in range(N)]
    with pytest.raises(TypeError, match="no reduction 'sum' of complex32"):
        ws.reduce(source.view(torch.complex32), source.view(torch.complex32))


def test_messages_match_in_order(xp):
    first, second = xp.local([ME] * 3, "int8"), xp.local([ME] * 100_000, "float64")
    if ME == 0:
        ws.send(first, LAST)
        ws.send(second, LAST)
    elif ME == LAST:
        ws.recv(first, 0)
        ws.recv(second, 0)
    expected = 0 if ME == LAST else ME
    assert (first.tolist(), second.tolist()) == ([expected] * 3, [expected] * 100_000)


def test_a_group_of_messages_makes_progress_together(xp):
    large, small = xp.local([ME] * 300_000, "int64"), xp.local([ME + 10], "int8")
    from_left, from_right = xp.local([-1] * 300_000, "int64"), xp.local([-1], "int8")
    own = xp.local([-1], "int8")
    ws.send_recv(
        sends=[(large, RIGHT), (small, LEFT), (small, ME)],
        receives=zip((from_left, from_right, own), (LEFT, RIGHT, ME), strict=True),
    )
    ws.send_recv()
    assert from_left.tolist() == [LEFT] * 300_000
    assert (from_right.tolist(), own.tolist()) == ([RIGHT + 10], [ME + 10])


def test_roots_and_peers_are_ranks_of_the_team(xp):
    team = ws.TEAM_WORLD.split_strided(N - 2, 1, 2)
    if team is None:
        return
    own, other, both = xp.local([ME], "int32"), xp.local([-1], "int32"), xp.local([0, 0], "int32")
    ws.send_recv([(own, 1 - team.rank)], [(other, 1 - team.rank)], team)
    ws.gather(both, other, 1, team)
    assert both.tolist() == ([LAST, LAST - 1] if ME == LAST else [0, 0])
    team.destroy()


def rows_between(sender, receiver):
    return [[sender, receiver, row] for row in range((sender + 2 * receiver) % 4)]


@pytest.mark.parametrize("form", ["list", "numpy", "local"])
@pytest.mark.parametrize("has_offsets", [False, True], ids=["packed", "offsets"])
def test_alltoallv_splits_the_first_axis(xp, form, has_offsets):
    def table(numbers):
        numbers = list(numbers)
        if form == "local":
            return xp.local(numbers, "int64")
        return np.array(numbers) if form == "numpy" else numbers

    def laid_out(slices):
        """With offsets, the slices are four rows apart and in reverse order."""
        rows, first = np.full((4 * N, 3), -1), 0
        for pe, part in enumerate(slices):
            first = offsets[pe] if has_offsets else first
            rows[first : first + len(part)] = np.reshape(part, (-1, 3))
            first += len(part)
        return rows

    offsets = [4 * (LAST - pe) for pe in range(N)]
    sent = [rows_between(ME, pe) for pe in range(N)]
    received = [rows_between(pe, ME) for pe in range(N)]
    source, dest = xp.local(laid_out(sent), "int16"), xp.local(laid_out([]), "int16")
    where = dict.fromkeys(("dest_offsets", "source_offsets"), table(offsets)) if has_offsets else {}
    ws.alltoallv(dest, source, table(map(len, received)), table(map(len, sent)), **where)
    assert dest.tolist() == laid_out(received).tolist()


def test_alltoallv_to_one_member_leaves_the_others_empty(xp):
    source, dest = xp.local([ME], "int32"), xp.local([-1] * N * (ME == 0), "int32")
    ws.alltoallv(dest, source, (int(ME == 0),) * N, [1] + [0] * LAST)
    assert dest.tolist() == list(range(N)) * (ME == 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-3)])
@pytest.mark.parametrize("in_place", [False, True], ids=["apart", "in_place"])
def test_reduce_rmsnorm_works_along_the_last_axis(xp, dtype, tolerance, in_place):
    everyone = of_all(2 * 37).reshape(N, N, 2, 37)
    before, weight = everyone[0] - 9.0, np.arange(37) / 16 - 1
    source, residual = xp.local(everyone[ME], dtype), xp.local(before, dtype)
    dest = source if in_place else xp.local(before, dtype)
    ws.reduce_rmsnorm(dest, residual, source, xp.local(weight, dtype), 0.5)
    after = before + everyone.sum(0)
    assert residual.tolist() == after.tolist()
    expected = after / np.sqrt((after**2).mean(-1, keepdims=True) + 0.5) * weight
    np.testing.assert_allclose(dest.tolist(), expected, rtol=tolerance)


# `a`, `b` and `c` have 12 float32, `i` has 12 int64, `z` one complex64, and `t` one bool.
MISTAKES = {
    "ws.reduce(a[::2], b[:6])": (ValueError, "dest is not contiguous"),
    "ws.reduce(a[:6], b[::2])": (ValueError, "source is not contiguous"),
    "ws.reduce(np.broadcast_to(np.float32(0), 1), a[:1])": (ValueError, "dest is read-only"),
    "ws.reduce(None, a)": (TypeError, "dest may be None only in a reduce with a root"),
    "ws.reduce(None, a, root=ME)": (TypeError, "dest must be an array on the root"),
    "ws.reduce(a, b, root=N)": (ValueError, "root must be from 0"),
    "ws.reduce(a, i)": (TypeError, "dest is float32, but source is int64"),
    "ws.reduce(a, b, 'mean')": (ValueError, "op must be one of .*'avg'"),
    "ws.reduce(z, z, 'max')": (TypeError, "no reduction 'max' of complex64"),
    "ws.reduce(z, z, 'prod')": (TypeError, "no reduction 'prod' of complex64"),
    "ws.reduce(t, t, 'avg')": (TypeError, "no reduction 'avg' of bool"),
    "ws.fcollect(a[: 2 * N], a[1:3])": (ValueError, "source is neither the first slice of dest"),
    "ws.reduce_scatter(a[1:3], a[: 2 * N])": (ValueError, "dest is neither the first slice"),
    "ws.gather(None, a, ME)": (TypeError, "dest must be an array on the root"),
    "ws.gather(a[:1], b[:1], 0)": (ValueError, f"dest must have {N} elements"),
    "ws.scatter(a, None, ME)": (TypeError, "source must be an array on the root"),
    "ws.scatter(a[:1], b[:1], 0)": (ValueError, f"source must have {N} elements"),
    "ws.broadcast(a, None, ME)": (TypeError, "source must be an array on the root"),
    "ws.broadcast(None, a, 0)": (TypeError, "dest must be an array .* not NoneType"),
    "ws.send(a, N)": (ValueError, "rank must be from 0"),
    "ws.send(a, ME)": (ws.Error, "they must be in one group"),
    "ws.recv(a[::2], 0)": (ValueError, "dest is not contiguous"),
    "ws.send_recv((a, 0))": (TypeError, r"sends must be a list of pairs \(array, rank\)"),
    "ws.send_recv(receives=None)": (TypeError, "receives must be a list of pairs"),
    "ws.send_recv([(a, 0)], [(b, -1)])": (ValueError, r"the rank of receives\[0\] must be from"),
    "ws.send_recv([(0, a)])": (TypeError, r"sends\[0\] must be an array"),
    "ws.alltoallv(a, b, ones, [1])": (ValueError, f"source_counts .* each of {N} PEs, but has 1"),
    "ws.alltoallv(a, b, [0.5] * N, ones)": (TypeError, "dest_counts must be a sequence of int"),
    "ws.alltoallv(a, b, None, ones)": (TypeError, "dest_counts must be a sequence of int"),
    "ws.alltoallv(a, b, [2**63] * N, ones)": (ValueError, "int64 cannot hold"),
    "ws.alltoallv(a, b, c[:N], ones)": (TypeError, "dest_counts must be int64, not float32"),
    "ws.alltoallv(a, b, [7] * N, ones)": (ValueError, "slice 1 of dest has 7 rows from row 7"),
    "ws.alltoallv(a, b, ones, -np.array(ones))": (ValueError, "slice 0 of source has -1 rows"),
    "ws.alltoallv(a, b, ones, ones, dest_offsets=[12] * N)": (ValueError, "dest has 12 rows"),
    "ws.alltoallv(a, b, ones, ones, source_offsets=[-1] * N)": (ValueError, "from row -1"),
    "ws.alltoallv(a.reshape(6, 2), b, ones, ones)": (ValueError, "a row of dest has 2 elements"),
    "ws.alltoallv(a[:1].reshape(()), b, ones, ones)": (ValueError, "at least one axis"),
    "ws.alltoallv(a, a, ones, ones)": (ws.Error, "overlap"),
    "ws.reduce_rmsnorm(a, b, a, c[:4], 0)": (ValueError, "weight must have 12 elements"),
    "ws.reduce_rmsnorm(a, b[:4], a, c, 0)": (ValueError, "residual has 4 elements"),
    "ws.reduce_rmsnorm(a, b, a, i, 0)": (TypeError, "weight is int64, but source is float32"),
    "ws.reduce_rmsnorm(i, i, i, i, 0)": (TypeError, "source must be one of float16, .* not int64"),
    "ws.reduce_rmsnorm(a, b, a, c, -1)": (ValueError, "eps must be 0 or more"),
    "ws.reduce_rmsnorm(a, b, a, c, '1')": (TypeError, "eps must be a number"),
    "ws.reduce_rmsnorm(a, a, b, c, 0)": (ws.Error, "only the destination and the source"),
}


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(xp, call):
    arrays = {name: xp.local([1] * 12, "float32") for name in "abc"}
    arrays |= {"i": xp.local([1] * 12, "int64")}
    arrays |= {"z": xp.local([1], "complex64"), "t": xp.local([1], "bool")}
    kind, message = MISTAKES[call]
    with pytest.raises(kind, match=message):
        eval(call, globals(), arrays | {"ones": [1] * N})
    assert {value for array in arrays.values() for value in array.tolist()} == {1}
