"""Arrays whose memory does not simply hold their values."""

import warnings

import numpy as np
import pytest

import warpshmem as ws

ME, N = ws.my_pe(), ws.n_pes()
RIGHT, LEFT = (ME + 1) % N, (ME - 1) % N
PLACE = "cpu" if ws.device() is None else ws.device()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["conj", "neg", "both"])
def lazy(request, torch):
    """Makes the lazy view of a tensor, or gives the values that it would have of NumPy's array."""

    def view(array):
        if request.param != "neg":
            array = array.conj()
        if request.param == "conj":
            return array
        return torch._neg_view(array) if torch.is_tensor(array) else -array

    return view


def values(pe):
    return (np.arange(2 * N) + 10 * pe + 1j * (pe + 1)).astype("complex64")


def symmetric(torch, content):
    tensor = torch.from_dlpack(ws.empty(content.shape, content.dtype))
    tensor.copy_(torch.from_numpy(content))
    ws.barrier()
    return tensor


@pytest.mark.parametrize("place", [PLACE, "cpu"], ids=["beside_the_heap", "on_the_host"])
def test_puts_and_gets_move_the_values(torch, lazy, place):
    inbox, flag = symmetric(torch, values(-1)), ws.zeros(1, "int64")
    own = torch.from_numpy(values(ME)).to(place)
    ws.put(inbox, own, ME)  # types that were seen take a shorter path
    ws.barrier()
    ws.put(inbox, lazy(own), RIGHT)
    ws.barrier()
    assert inbox.tolist() == lazy(values(LEFT)).tolist()
    assert own.tolist() == values(ME).tolist()
    for fetched in (torch.zeros_like(own), np.zeros(2 * N, "complex64")):
        ws.get(fetched, lazy(inbox), RIGHT)
        assert fetched.tolist() == values(ME).tolist()
    ws.barrier()
    ws.put_signal(inbox, lazy(own.reshape(2, N).T), flag, 1, RIGHT)
    ws.wait_until(flag, "==", 1)
    assert inbox.tolist() == lazy(values(LEFT)).reshape(2, N).T.ravel().tolist()


@pytest.mark.parametrize("who", [range(N), [N - 1]], ids=["all", "one"])
def test_collectives_move_the_values(torch, lazy, who):
    source, dest = symmetric(torch, values(ME)), symmetric(torch, values(-1))
    view = lazy(source) if ME in who else source
    real = np.array([lazy(values(pe)) if pe in who else values(pe) for pe in range(N)])
    for call, expected in [
        (lambda: ws.broadcast(dest, view, N - 1), real[N - 1]),
        (lambda: ws.fcollect(dest, view[:2]), real[:, :2]),
        (lambda: ws.alltoall(dest, view), real[:, 2 * ME : 2 * ME + 2]),
    ]:
        call()
        assert dest.tolist() == expected.ravel().tolist()
        assert source.tolist() == values(ME).tolist()
        ws.barrier()
    ws.broadcast(source, view, N - 1)
    assert source.tolist() == real[N - 1].tolist()


def test_an_ordinary_lazy_source_may_view_the_destination(torch, lazy):
    tensor = torch.from_numpy(values(ME)).to(PLACE)
    ws.reduce(tensor, lazy(tensor))
    total = lazy(sum(map(values, range(N))))
    assert tensor.tolist() == total.tolist()
    ws.send_recv([(lazy(tensor), RIGHT)], [(tensor, LEFT)])
    assert tensor.tolist() == lazy(total).tolist()


def test_reductions_and_words_see_the_negatives(torch):
    source, dest = (symmetric(torch, np.full(N, ME + 1, "int64")) for _ in range(2))
    view = torch._neg_view(source)
    assert ws.fetch(view[:1], RIGHT) == -(RIGHT + 1)
    assert [ws.test(view, comparison, -(ME + 1)) for comparison in ("==", "<", ">=")] == [1, 0, 1]
    assert [ws.test(view, comparison, 0) for comparison in ("<", "<=", ">", ">=")] == [1, 1, 0, 0]
    ws.wait_until(view, "<", 0)
    ws.barrier()
    ws.reduce(dest, view, "max")
    assert dest.tolist() == [-1] * N
    ws.reduce_scatter(source[:1], view, "min")
    assert source.tolist() == [-N] + [ME + 1] * (N - 1)


def test_files_hold_the_values(torch, lazy, path):
    tensor = torch.from_numpy(values(ME)).to(PLACE).requires_grad_()
    ws.save(path, lazy(tensor))
    np.testing.assert_array_equal(np.load(path), lazy(values(ME)))
    ws.tofile(tensor.conj().imag, path, stream=0)
    assert path.read_bytes() == (-values(ME).imag).tobytes()
    ws.tofile(tensor[:1].expand(3), path)
    assert path.read_bytes() == values(ME)[:1].tobytes() * 3


def test_a_lazy_view_is_no_destination(torch, lazy, path):
    tensor, word = symmetric(torch, values(ME)), symmetric(torch, np.ones(1, "int64"))
    view, negated = lazy(tensor), torch._neg_view(word)
    np.save(path, values(-1))
    for call in (
        lambda: ws.put(view, tensor, ME),
        lambda: ws.get(view, tensor, RIGHT),
        lambda: ws.broadcast(view, tensor, 0),
        lambda: ws.load(path, out=view),
        lambda: ws.fromfile(path, out=view),
        lambda: ws.peer_view(view, ME),
        lambda: ws.atomic(negated, "add", 1, ME),
        lambda: ws.compare_swap(negated, -1, 2, ME),
        lambda: ws.signal_op(negated, 2, ME),
    ):
        with pytest.raises(TypeError, match="lazily conjugated or negated view"):
            call()
    assert (tensor.tolist(), word.tolist()) == (values(ME).tolist(), [1])


def test_gradients_and_plain_subclasses_are_no_obstacle(torch):
    inbox = symmetric(torch, values(-1))
    ws.put(inbox, torch.nn.Parameter(torch.from_numpy(values(ME)).to(PLACE)), ME)
    ws.quiet()
    assert inbox.tolist() == values(ME).tolist()


def test_tensors_with_no_dense_memory_are_refused(torch, path):
    ones, inbox = torch.ones(4), ws.zeros(3)
    released = torch.ones(4)[1:]
    released.untyped_storage().resize_(0)  # as FSDP does
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [
            (ones.to_sparse(), "its layout is torch.sparse_coo"),
            (torch.nested.nested_tensor([ones, ones]), "its layout is nested"),
            (torch.ones(3, device="meta"), "meta"),
            (torch.quantize_per_tensor(ones, 0.1, 0, torch.quint8), "QUInt"),
            (torch._efficientzerotensor(3), "no memory of its own"),
            (torch.masked.masked_tensor(ones, ones > 0), "MaskedTensor has no memory of its own"),
            (released, "no memory of its own"),
        ]
    for tensor, message in cases:
        for call in (lambda t: ws.put(inbox, t, ME), lambda t: ws.tofile(t, path)) * 2:
            with pytest.raises(TypeError, match=f"cannot be used: .*{message}"):
                call(tensor)
    assert not path.exists()


def test_masked_elements_are_refused(path):
    inbox, masked = ws.zeros(2, "float64"), np.ma.array([1.0, 2.0], mask=[False, True])
    for call in (
        lambda: ws.put(inbox, masked, ME),
        lambda: ws.get(masked, inbox, ME),
        lambda: ws.save(path, masked),
    ):
        with pytest.raises(TypeError, match="elements are masked"):
            call()
    ws.save(path, masked[:1])
    assert np.load(path).tolist() == [1]
