from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import warpshmem as ws

LARGE = 1_500_000  # elements; a send of these cannot end before its receive has begun


def full(count, value):
    return torch.full((count,), float(value))


@pytest.fixture
def after(rank, size):
    return (rank + 1) % size


@pytest.fixture
def before(rank, size):
    return (rank - 1) % size


def ring(rank, after, before, count, **named):
    got = torch.empty(count)
    sent = dist.P2POp(dist.isend, full(count, rank), after, **named)
    return got, dist.batch_isend_irecv([sent, dist.P2POp(dist.irecv, got, before, **named)])


@pytest.mark.parametrize("count", [0, 5, LARGE])
def test_a_batch_goes_round_a_ring(rank, after, before, count):
    got, works = ring(rank, after, before, count)
    for work in works:
        work.wait()
    assert torch.equal(got, full(count, before))


def test_a_batch_has_a_future(rank, after, before):
    got, (work,) = ring(rank, after, before, LARGE)
    assert any(tensor is got for tensor in work.get_future().wait())
    assert torch.equal(got, full(LARGE, before))


def test_a_batch_with_every_rank_and_itself(rank, size):
    got = torch.empty(size, 2, 70_000)
    batch = [dist.P2POp(dist.irecv, part, peer) for peer in range(size) for part in got[peer]]
    for peer in reversed(range(size)):
        batch += [dist.P2POp(dist.isend, full(70_000, 2 * rank + i), peer) for i in range(2)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert torch.equal(got, torch.arange(2.0 * size).view(size, 2, 1).expand_as(got))


def test_every_rank_sends_before_it_receives(rank, after, before):
    group = dist.new_group()
    # On a GPU, as with NCCL, a pair's first call waits for the peer.
    if ws.backend() == "cuda":
        ring(rank, after, before, 1, group=group)[1][0].wait()
    got = torch.empty(2, LARGE)
    works = [dist.isend(full(LARGE, rank), peer, group) for peer in (after, before)]
    works += [dist.irecv(got[0], before, group), dist.irecv(got[1], after, group)]
    for work in works:
        work.wait()
    assert torch.equal(got, torch.stack([full(LARGE, before), full(LARGE, after)]))
    dist.destroy_process_group(group)


def test_a_batch_matches_single_calls(rank):
    if rank == 0:
        got, works = ring(0, 1, 1, LARGE)
        works[0].wait()
        assert torch.equal(got, full(LARGE, 7))
    elif rank == 1:
        got = torch.ones(LARGE)
        assert dist.recv(got, 0) == 0
        dist.send(got + 7, 0)


def test_a_waiting_receive_holds_up_nothing_else(rank, size, after, before):
    ring(rank, after, before, 1)[1][0].wait()
    got, total, late = torch.zeros(3), torch.ones(1), full(3, 9)
    if rank == 0:
        pending = dist.irecv(got, 1)
        assert not pending.is_completed()
    dist.all_reduce(total)
    if rank == 0:
        if size > 2:
            dist.recv(total, size - 1)
        dist.send(total, 1)
        pending.wait()
        assert torch.equal(got, late)
    elif rank == 1:
        dist.recv(total, 0)
        dist.send(late, 0)
    elif rank == size - 1:
        dist.send(total, 0)
    assert total.item() == size


def test_a_wait_with_a_timeout_raises_and_may_be_repeated(rank, after, before):
    ring(rank, after, before, 1)[1][0].wait()
    got, late = torch.zeros(1), full(1, 4)
    if rank == 0:
        work = dist.irecv(got, 1)
        # A failed wait still makes its stream follow the receive.
        with torch.Stream(got.device), pytest.raises(RuntimeError, match=r"timed out|not ended"):
            work.wait(timedelta(milliseconds=20))
    dist.barrier()
    if rank == 0:
        work.wait()
        assert got.item() == 4
    elif rank == 1:
        dist.send(late, 0)


def test_messages_match_in_order_and_a_tag_gives_a_warning(rank, capfd, recwarn):
    if rank > 1:
        return
    tensors = [full(2, 5 + rank), full(2, 7 + rank)]
    for tag, tensor in enumerate(tensors, start=1):
        dist.send(tensor, 1, tag=tag) if rank == 0 else dist.recv(tensor, 0, tag=3 - tag)
    assert [tensor.tolist() for tensor in tensors] == [[5, 5], [7, 7]]
    said = [capfd.readouterr().err, *(str(warning.message) for warning in recwarn)]
    assert any("ignores its tag" in text for text in said)


def test_objects(rank):
    objects = [rank, {"text": "x" * 1000 * rank}]
    if rank == 1:
        dist.send_object_list(objects, 0)
    elif rank == 0:
        dist.recv_object_list(objects, 1)
        assert objects == [1, {"text": "x" * 1000}]


def test_bad_messages_are_refused(rank, after):
    with pytest.raises(ValueError, match="non-overlapping and dense"):
        dist.isend(torch.ones(8)[::2], after)
    with pytest.raises(ValueError, match="to itself only"):
        dist.isend(torch.ones(1), rank)
    with pytest.raises(ValueError, match="must match its receives"):
        dist.batch_isend_irecv([dist.P2POp(dist.isend, torch.ones(1), rank)])
    with pytest.raises(RuntimeError, match="does not support recvAnysource"):
        dist.irecv(torch.ones(1))
