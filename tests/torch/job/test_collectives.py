import functools
import gc

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

LARGE = 700_001  # elements; more than a team's slots hold at once


def values(rank, *shape, dtype=torch.float32):
    """Small whole numbers, which every dtype holds."""
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * (rank + 1) + rank) % 3 + 1).view(shape).to(dtype)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def call(request):
    def run(function, *arguments, **named):
        work = function(*arguments, **named, async_op=request.param)
        if request.param:
            assert work.wait()

    return run


@pytest.mark.parametrize("count", [0, 1, 1000, LARGE])
def test_all_reduce_sums(call, rank, size, count):
    tensor = values(rank, count)
    call(dist.all_reduce, tensor)
    same(tensor, sum(values(r, count) for r in range(size)))


def test_all_reduce_takes_every_dtype(rank, size):
    names = "uint8 int8 uint16 int16 uint32 int32 uint64 int64 half bfloat16 double cfloat cdouble"
    for name in [*names.split(), "float8_e4m3fn", "float8_e5m2"]:
        dtype = getattr(torch, name)
        tensor = values(rank, 33, dtype=dtype)
        dist.all_reduce(tensor)
        expected = sum(values(r, 33) for r in range(size)).to(dtype)
        same(tensor.view(torch.uint8), expected.view(torch.uint8))
    flags = torch.arange(size + 1) == rank
    dist.all_reduce(flags)
    same(flags.view(torch.uint8), (torch.arange(size + 1) < size).to(torch.uint8))


def test_all_reduce_takes_every_operator(rank, size):
    terms = [values(r, 9, dtype=torch.int64) for r in range(size)]
    for op, combine in [
        (ReduceOp.PRODUCT, torch.mul),
        (ReduceOp.MIN, torch.minimum),
        (ReduceOp.MAX, torch.maximum),
        (ReduceOp.BAND, torch.bitwise_and),
        (ReduceOp.BOR, torch.bitwise_or),
        (ReduceOp.BXOR, torch.bitwise_xor),
    ]:
        tensor = terms[rank].clone()
        dist.all_reduce(tensor, op)
        same(tensor, functools.reduce(combine, terms))
    tensor = terms[rank].float()
    dist.all_reduce(tensor, ReduceOp.AVG)
    torch.testing.assert_close(tensor, sum(terms) / size)


def test_premul_sum_scales_each_rank_and_keeps_the_input(call, rank, size):
    expected = sum(values(r, size, 4) * (r + 1) for r in range(size))
    for factor in (float(rank + 1), torch.tensor([rank + 1.0])):
        op, source, part = dist._make_nccl_premul_sum(factor), values(rank, size, 4), torch.empty(4)
        call(dist.reduce_scatter_tensor, part, source.view(-1), op)
        same(part, expected[rank])
        same(source, values(rank, size, 4))
        call(dist.all_reduce, source, op)
        same(source, expected)


def test_reduce_changes_only_the_root(call, rank, size):
    tensor = values(rank, 50)
    call(dist.reduce, tensor, size - 1)
    same(tensor, sum(values(r, 50) for r in range(size)) if rank == size - 1 else values(rank, 50))


def test_broadcast_writes_a_parameter(call, rank):
    parameter = torch.nn.Parameter(values(rank, 5, 7))
    call(dist.broadcast, parameter, 1)
    same(parameter.detach(), values(1, 5, 7))


def test_tensors_of_inference_mode(call, rank, size):
    with torch.inference_mode():
        parts = [torch.empty(3) for _ in range(size)]
        call(dist.all_gather, parts, values(rank, 3))
    same(parts, [values(r, 3) for r in range(size)])


@pytest.mark.parametrize("step", [0, 2], ids=["even", "uneven"])
def test_lists(call, rank, size, step):
    lengths = [step * r if step else 5 for r in range(size)]
    parts = [torch.empty(3, length).t() for length in lengths]
    call(dist.all_gather, parts, values(rank, lengths[rank], 3))
    same(parts, [values(r, length, 3) for r, length in enumerate(lengths)])

    own = torch.empty(3, lengths[rank]).t()
    inputs = [values(rank, length, 3) for length in lengths]
    call(dist.reduce_scatter, own, inputs)
    same(own, sum(values(r, lengths[rank], 3) for r in range(size)))
    same(inputs, [values(rank, length, 3) for length in lengths])

    outputs = [torch.empty(3, lengths[rank]).t() for _ in range(size)]
    call(dist.all_to_all, outputs, inputs)
    same(outputs, [values(r, lengths[rank], 3) for r in range(size)])


def test_gather_and_scatter(call, rank, size):
    parts = [torch.empty(2, 4).t() for _ in range(size)] if rank == 1 else None
    call(dist.gather, values(rank, 4, 2), parts, 1)
    if rank == 1:
        same(parts, [values(r, 4, 2) for r in range(size)])
    back = torch.empty(4, 2)
    call(dist.scatter, back, parts, 1)
    same(back, values(rank, 4, 2))


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="this PyTorch has no gather_single")
def test_gather_into_one_tensor(call, rank, size):
    whole = torch.empty(size * 4) if rank == 1 else None
    call(dist.gather_single, values(rank, 4), whole, dst=1)
    if rank == 1:
        same(whole, torch.cat([values(r, 4) for r in range(size)]))


@pytest.mark.parametrize("count", [3, LARGE])
def test_one_tensor_forms_work_in_place(call, rank, size, count):
    whole = torch.zeros(size * count)
    own = whole.chunk(size)[rank].copy_(values(rank, count))
    call(dist.all_gather_into_tensor, whole, own)
    same(whole, torch.cat([values(r, count) for r in range(size)]))
    call(dist.reduce_scatter_tensor, own, whole)
    same(own, values(rank, count) * size)

    whole = values(rank, size, count)
    call(dist.all_to_all_single, whole, whole)
    same(whole, torch.stack([values(r, size, count)[rank] for r in range(size)]))


def test_all_to_all_single_with_splits(call, rank, size):
    def splits(sender):
        return [(sender + 2 * receiver) % 3 for receiver in range(size)]

    def sent(sender):
        return values(sender, sum(splits(sender)), 2, dtype=torch.bfloat16)

    expected = torch.cat([sent(r).split(splits(r))[rank] for r in range(size)])
    got = torch.empty_like(expected)
    call(
        dist.all_to_all_single,
        got,
        sent(rank),
        [splits(r)[rank] for r in range(size)],
        splits(rank),
    )
    same(got, expected)


def test_objects(rank, size):
    objects = [None] * size
    dist.all_gather_object(objects, {"rank": "x" * rank})
    assert objects == [{"rank": "x" * r} for r in range(size)]
    sent = [("from", rank)]
    dist.broadcast_object_list(sent, 1)
    assert sent == [("from", 1)]
    gathered = [None] * size if rank == 0 else None
    dist.gather_object(rank, gathered)
    assert rank != 0 or gathered == list(range(size))
    got = [None]
    dist.scatter_object_list(got, gathered)
    assert got == [rank]


def test_barrier_waits_for_the_last_rank(call, rank, size):
    store = dist.group.WORLD.get_group_store()
    rounds = (store.add("test_barrier", 1) - 1) // size + 1
    call(dist.barrier)
    assert store.add("test_barrier", 0) >= rounds * size


def test_coalescing(rank, size, device):
    for where in (None, device):
        tensors = [values(rank, 3), values(rank, 500)]
        with dist._coalescing_manager(device=where, async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        same(tensors, [sum(values(r, count) for r in range(size)) for count in (3, 500)])

        wholes = [torch.empty(size * count) for count in (3, 500)]
        with dist._coalescing_manager(device=where):
            for whole, tensor in zip(wholes, tensors, strict=True):
                dist.all_gather_into_tensor(whole, tensor)
        same(wholes, [tensor.repeat(size) for tensor in tensors])


def test_a_future_gives_the_result_and_its_callback_may_wait_for_another(rank, size):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0] + 1

    result = dist.all_reduce(values(rank, 8), async_op=True).get_future().then(again).wait()
    same(result, size * sum(values(r, 8) for r in range(size)) + 1)


def test_calls_keep_their_order_and_their_tensors(rank, size):
    outputs = [torch.empty(size * 20_000) for _ in range(8)]
    for turn, output in enumerate(outputs):
        dist.all_gather_into_tensor(output, values(rank, 20_000) + turn, async_op=True)
        torch.zeros(20_000)  # would take the input's memory
    gc.collect()
    dist.all_reduce(outputs[-1])
    expected = torch.cat([values(r, 20_000) for r in range(size)])
    same(outputs, [*(expected + turn for turn in range(7)), (expected + 7) * size])


def test_channels_last_counts_as_contiguous(rank, size):
    image = values(rank, 2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    dist.all_reduce(image)
    same(image, sum(values(r, 2, 3, 4, 5) for r in range(size)))


def test_bad_arguments_are_refused_and_the_group_goes_on(call, size):
    ones, freed = torch.ones(size), torch.ones(4)
    freed.untyped_storage().resize_(0)
    for error, text, function, *arguments in [
        (ValueError, "must be contiguous", dist.all_reduce, torch.ones(3, 4).t()),
        (ValueError, "must be contiguous", dist.broadcast, torch.ones(8)[::2], 0),
        (ValueError, "has been freed", dist.all_reduce, freed),
        (ValueError, "sparse", dist.all_reduce, torch.eye(2).to_sparse()),
        (TypeError, "cannot reduce", dist.all_reduce, torch.empty(2, dtype=torch.float8_e8m0fnu)),
        (dist.DistBackendError, "no reduction", dist.all_reduce, ones, ReduceOp.BXOR),
        (ValueError, "must have", dist.all_gather_into_tensor, torch.ones(size + 1), torch.ones(1)),
        (TypeError, "one dtype", dist.reduce_scatter_tensor, torch.ones(1).half(), ones),
        (ValueError, "a list has", dist.all_gather, [ones] * (size + 1), ones),
        (ValueError, "do not divide", dist.all_to_all_single, ones, ones, [2] * size, [2] * size),
    ]:
        with pytest.raises(error, match=text):
            call(function, *arguments)
    call(dist.all_reduce, ones)
    same(ones, torch.full((size,), float(size)))
