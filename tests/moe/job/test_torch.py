"""Gradients, and the stand-in for DeepEP, on tensors of the job's backend."""

import importlib
import sys

import pytest
import torch
import torch.distributed as dist
from reference import Layer, quantize, widen

import warpshmem as ws

sys.path.insert(0, ws.moe.stand_in_path())
deep_ep = importlib.import_module("deep_ep")

DEVICE = "cpu" if ws.device() is None else f"cuda:{ws.device()}"
RANK, RANKS = ws.my_pe(), ws.n_pes()
LAYER = Layer([0] * RANKS, hidden=512, max_tokens=8)
LOCAL = range(RANK * LAYER.local_experts, (RANK + 1) * LAYER.local_experts)


def bfloat16(bits):
    return torch.from_numpy(bits).view(torch.bfloat16).to(DEVICE)


def tensors(batch):
    idx, weights = (torch.from_numpy(array).to(DEVICE) for array in (batch.topk_idx, batch.weights))
    return bfloat16(batch.x), idx, weights


def assert_near(actual, expected):
    """Within a few roundings to bfloat16 of the largest term."""
    limit = 0.02 * expected.abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(actual.float(), expected.float(), rtol=0, atol=limit)


def weighted(x, idx, weights):
    """What a combine gives if the experts change nothing."""
    return x.float() * (weights * (idx >= 0)).sum(1, keepdim=True)


@pytest.mark.parametrize("routing", ["even", "sparse", "one_sender", "one_expert"])
def test_gradients_are_those_of_a_dense_layer(routing):
    batches = [tensors(batch) for batch in LAYER.batches(routing)]
    seeded = torch.Generator().manual_seed(0)
    gains = torch.randn(LAYER.experts, LAYER.hidden, generator=seeded).to(DEVICE)
    dense_gains = gains.clone().requires_grad_()
    for rank, (x, idx, weights) in enumerate(batches):
        leaves = x.float().requires_grad_(), weights.clone().requires_grad_()
        terms = leaves[0][:, None] * dense_gains[idx] * (leaves[1] * (idx >= 0))[..., None]
        terms.sum(1).square().sum().backward()
        if rank == RANK:
            expected = [leaf.grad for leaf in leaves]

    x, idx, weights = batches[RANK]
    own_gains = gains[LOCAL].clone().requires_grad_()
    with ws.moe.Exchange(**LAYER.options(), mode="throughput", sms=4) as exchange:
        tokens, counts, handle = exchange.dispatch(x.requires_grad_(), idx)
        idx.fill_(0)
        y = (tokens * own_gains.repeat_interleave(counts, 0)).bfloat16()
        exchange.combine(y, weights.requires_grad_(), handle).float().square().sum().backward()
    assert_near(x.grad, expected[0])
    assert_near(weights.grad, expected[1])
    assert_near(own_gains.grad, dense_gains.grad[LOCAL])


def test_a_gradient_that_would_be_lost_is_refused():
    x, idx, _ = tensors(LAYER.batches("even")[RANK])
    with ws.moe.Exchange(**LAYER.options()) as exchange:
        with pytest.raises(ValueError, match="have gradients"):
            exchange.dispatch(x.requires_grad_(), idx)
        with torch.no_grad():
            assert not exchange.dispatch(x, idx)[0].requires_grad


@pytest.fixture(scope="module")
def buffer():
    store = dist.TCPStore("127.0.0.1", 0, None, True) if RANK == 0 else None
    port = torch.tensor([store.port if store else 0], device=DEVICE)
    ws.broadcast(port, port.clone(), 0)
    store = store or dist.TCPStore("127.0.0.1", port.item())
    dist.init_process_group("gloo", store=store, rank=RANK, world_size=RANKS)
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(8, 512, RANKS, LAYER.experts)
    made = deep_ep.Buffer(dist.group.WORLD, 0, hint, low_latency_mode=True, explicitly_destroy=True)
    yield made
    made.destroy()
    dist.destroy_process_group()


@pytest.mark.parametrize("hooked", [False, True])
def test_low_latency_calls(buffer, hooked):
    batches = LAYER.batches("sparse", 3)
    x, idx, weights = tensors(batches[RANK])
    options = {"return_recv_hook": hooked, "async_finish": not hooked}
    totals = torch.ones(len(LOCAL), dtype=torch.int32, device=DEVICE)
    tokens, counts, handle, event, hook = buffer.low_latency_dispatch(
        x, idx, 8, LAYER.experts, totals, use_fp8=False, **options
    )
    hook() if hooked else event.current_stream_wait()
    assert tokens.shape == (len(LOCAL), RANKS * 8, 512)
    assert torch.equal(totals, counts + 1)
    for e, expert in enumerate(LOCAL):
        assert torch.equal(tokens[e, : counts[e]], bfloat16(LAYER.tokens_of(expert, batches)))
        for batch, span in zip(batches, handle[1][e].tolist(), strict=True):
            sources = handle[0][e, span >> 32 :][: span & 0xFFFFFFFF]
            assert sources.tolist() == (batch.topk_idx == expert).any(1).nonzero()[0].tolist()
    buffer.get_next_low_latency_combine_buffer(handle).copy_(tokens)
    for zero_copy, y in (False, tokens), (True, torch.zeros_like(tokens)):
        out = torch.empty_like(x)
        _, event, hook = buffer.low_latency_combine(
            y, idx, weights, handle, zero_copy=zero_copy, out=out, **options
        )
        hook() if hooked else event.current_stream_wait()
        assert_near(out, weighted(x, idx, weights))


@pytest.mark.parametrize("use_ue8m0", [False, True])
def test_low_latency_scales_are_stored_by_columns(buffer, use_ue8m0):
    batches = LAYER.batches("even")
    x, idx, _ = tensors(batches[RANK])
    (values, scales), counts, *_ = buffer.low_latency_dispatch(
        x, idx, 8, LAYER.experts, round_scale=use_ue8m0, use_ue8m0=use_ue8m0
    )
    assert scales.shape == (len(LOCAL), RANKS * 8, 1 if use_ue8m0 else 4)
    assert scales.stride()[1:] == (1, RANKS * 8)
    if use_ue8m0:
        scales = 2.0 ** (scales.flatten().view(torch.uint8).view(len(LOCAL), -1, 4).cpu() - 127.0)
    for e, expert in enumerate(LOCAL):
        bits, factors = quantize(widen(LAYER.tokens_of(expert, batches)), use_ue8m0)
        assert values[e, : counts[e]].view(torch.uint8).tolist() == bits.tolist()
        assert scales[e, : len(bits)].tolist() == factors.tolist()


@pytest.mark.parametrize(
    ("routing", "max_tokens"), [("sparse", 8), ("one_sender", 130), ("no_tokens", 8)]
)
def test_normal_calls(buffer, routing, max_tokens):
    layer = Layer([0] * RANKS, hidden=128, max_tokens=max_tokens)
    batches = [tensors(batch) for batch in layer.batches(routing)]
    x, idx, weights = batches[RANK]
    all_x, all_idx, all_weights = map(torch.cat, zip(*batches, strict=True))
    is_ours = all_idx // layer.local_experts == RANK
    arrives = is_ours.any(1)

    by_rank, by_node, by_expert, in_rank, _ = buffer.get_dispatch_layout(idx, layer.experts)
    assert by_expert.tolist() == [(idx == e).any(1).sum() for e in range(layer.experts)]
    layout = {
        "num_tokens_per_rank": by_rank,
        "num_tokens_per_rdma_rank": by_node,
        "is_token_in_rank": in_rank,
        "num_tokens_per_expert": by_expert,
    }
    tokens, experts, got_weights, counts, handle, event = buffer.dispatch(
        x, **layout, topk_idx=idx, topk_weights=weights, expert_alignment=4,
        previous_event=buffer.capture(), async_finish=True,
    )  # fmt: skip
    event.current_stream_wait()
    assert torch.equal(tokens, all_x[arrives])
    assert torch.equal(experts, torch.where(is_ours, all_idx - LOCAL[0], -1)[arrives])
    assert torch.equal(got_weights, (all_weights * is_ours)[arrives])
    assert counts == [((all_idx == e).any(1).sum() + 3) // 4 * 4 for e in LOCAL]

    sums, sent_weights, _ = buffer.combine(tokens, handle, topk_weights=got_weights, bias=x)
    assert_near(sums, x.float() * (in_rank.sum(1, keepdim=True) + 1))
    assert torch.equal(sent_weights, weights * (idx >= 0))

    assert torch.equal(buffer.dispatch(x, **layout)[0], tokens)
    values, scales = buffer.dispatch((x.to(torch.float8_e4m3fn), x[:, :1].float()), handle)[0]
    assert torch.equal(values.float(), tokens.to(torch.float8_e4m3fn).float())
    assert torch.equal(scales, tokens[:, :1].float())


def test_what_the_stand_in_lacks_is_refused_by_name(buffer):
    x, idx, weights = tensors(LAYER.batches("even")[RANK])
    with pytest.raises(NotImplementedError, match="use_nvfp4"):
        buffer.low_latency_dispatch(x, idx, 8, LAYER.experts, use_nvfp4=True)
    for name in ("overlap", "use_logfmt"):
        with pytest.raises(NotImplementedError, match=name):
            buffer.low_latency_combine(x, idx, weights, None, **{name: True})
    with pytest.raises(NotImplementedError, match="enable_shrink"):
        deep_ep.Buffer(dist.group.WORLD, enable_shrink=True)
    with pytest.raises(AttributeError, match=r"not have Buffer\.low_latency_query_mask_buffer"):
        buffer.low_latency_query_mask_buffer(x)
