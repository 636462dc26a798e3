"""On a GPU, streams, graphs and the lifetime of tensors are as with NCCL."""

import pytest
import torch
import torch.distributed as dist

pytestmark = pytest.mark.gpu

CYCLES = 200_000_000  # about a tenth of a second


@pytest.mark.parametrize("async_op", [False, True])
def test_a_call_follows_the_current_stream_and_leaves_the_host_free(size, async_op):
    tensor = torch.zeros(1 << 20)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor.fill_(0).add_(0)  # loading a kernel would wait for the GPU
        dist.all_reduce(tensor)
        torch.cuda._sleep(10 * CYCLES)
        tensor.fill_(1)
        work = dist.all_reduce(tensor, async_op=async_op)
        if async_op:
            assert not work.is_completed()
            work.wait()
        tensor.add_(1)
        assert not stream.query()
    stream.synchronize()
    assert tensor.unique().item() == size + 1


def test_a_dropped_input_is_not_reused_early(rank, size):
    output = torch.empty(size << 16)
    if rank == 0:
        torch.cuda._sleep(CYCLES)
    dist.all_reduce(torch.ones(1), async_op=True)  # holds the others' next call up
    future = dist.all_gather_into_tensor(output, torch.ones(1 << 16), async_op=True).get_future()
    others = [torch.zeros(1 << 16) for _ in range(4)]
    future.wait()
    assert output.unique().item() == 1 and not any(other.any() for other in others)


def test_a_waited_call_lets_its_tensors_go(size):
    dist.barrier()
    torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    dist.all_gather_into_tensor(torch.empty(size << 20), torch.ones(1 << 20), async_op=True).wait()
    assert torch.cuda.memory_allocated() <= before


def test_a_graph_replays_collectives_and_messages(rank, size):
    given, got, parts = torch.zeros(1000), torch.zeros(1000), list(torch.zeros(size, 1000))

    def step():
        total = given + rank
        dist.all_reduce(total)
        dist.all_gather(parts, total + rank, async_op=True).wait()
        sent = dist.P2POp(dist.isend, parts[rank] * 2, (rank + 1) % size)
        for work in dist.batch_isend_irecv([sent, dist.P2POp(dist.irecv, got, (rank - 1) % size)]):
            work.wait()

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    for turn in range(5):
        given.fill_(turn)
        graph.replay()
        dist.all_reduce(torch.ones(1), async_op=True)
        assert got.unique().item() == 2 * (size * turn + sum(range(size)) + (rank - 1) % size)


def test_a_first_call_in_a_capture_is_refused():
    group, tensor = dist.new_group(), torch.ones(1)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.add_(1)
        with pytest.raises(dist.DistBackendError, match="before the capture"):
            dist.all_reduce(tensor, group=group)
    dist.destroy_process_group(group)
