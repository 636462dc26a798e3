"""The exchange against the serial reference: with NumPy on the CPU backend, or PyTorch on a GPU."""

import importlib
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import ROUTINGS, Layer, quantize, widen

import warpshmem as ws

ON_GPU = ws.backend() == "cuda"
torch = importlib.import_module("torch") if ON_GPU else None
MODES = ("low_latency", "throughput")
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="no GPU")
needs_peer = pytest.mark.skipif(ws.n_pes() == 1, reason="one PE")


def given(array):
    if not ON_GPU:
        return array
    tensor = torch.from_numpy(array).cuda()
    return tensor.view(torch.bfloat16) if array.dtype == "uint16" else tensor


def taken(array):
    if not ON_GPU:
        return array
    bits = {torch.bfloat16: torch.uint16, torch.float8_e4m3fn: torch.uint8}
    return array.view(bits.get(array.dtype, array.dtype)).cpu().numpy()


def layer_of(team=ws.TEAM_WORLD, **sizes):
    own = given(np.array([ws.TEAM_SHARED.translate(0)]))
    nodes = given(np.zeros(team.size, "int64"))
    ws.fcollect(nodes, own, team)
    return Layer(taken(nodes).tolist(), **sizes)


def by_expert(rows, counts):
    """Views of each expert's rows, in either layout."""
    if rows.ndim == 3:
        return [rows[e, :count] for e, count in enumerate(counts)]
    assert len(rows) == counts.sum()
    return np.split(rows, np.cumsum(counts)[:-1])


def run_experts(layer, rank, batches, tokens, counts):
    """Checks what has arrived, and gives the experts' answers."""
    y = taken(tokens).copy()
    for e, rows in enumerate(by_expert(y, taken(counts)), rank * layer.local_experts):
        assert_array_equal(rows, layer.tokens_of(e, batches))
        rows[:] = layer.answer(e, rows)
    return given(y)


def check_step(exchange, layer, batches, rank):
    own = batches[rank]
    tokens, counts, handle = exchange.dispatch(given(own.x), given(own.topk_idx))
    y = run_experts(layer, rank, batches, tokens, counts)
    assert_array_equal(
        taken(exchange.combine(y, given(own.weights), handle)), layer.sums(rank, own)
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"dtype": "float16", "hidden": 8, "top_k": 1, "local_experts": 1, "max_tokens": 1},
        {"hidden": 2056, "top_k": 16, "local_experts": 5, "max_tokens": 3, "narrow_sums": True},
        {"dtype": "float16", "hidden": 24, "top_k": 3, "max_tokens": 70},
    ],
    ids=str,
)
def test_every_routing_gives_the_bits_of_the_reference(mode, sizes):
    layer = layer_of(**sizes)
    with ws.moe.Exchange(**layer.options(), mode=mode, sms=2) as exchange:
        for seed, routing in enumerate(ROUTINGS):
            check_step(exchange, layer, layer.batches(routing, seed), ws.my_pe())


@needs_gpu
@pytest.mark.parametrize(("mode", "sms"), [("low_latency", None), ("throughput", 16)])
def test_a_batch_of_full_size(mode, sms):
    layer = layer_of(hidden=7168, top_k=8, max_tokens=128, local_experts=4)
    with ws.moe.Exchange(**layer.options(), mode=mode, sms=sms) as exchange:
        check_step(exchange, layer, layer.batches("even"), ws.my_pe())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("hidden", "dtype", "round_scales"), [(2184, "bfloat16", False), (256, "float16", True)]
)
def test_fp8_has_the_nearest_values(mode, hidden, dtype, round_scales):
    layer = layer_of(hidden=hidden, dtype=dtype, max_tokens=4)
    batches = layer.batches("even")
    for batch in batches:
        batch.x[0, :128] = 0
    own = batches[ws.my_pe()]
    with ws.moe.Exchange(**layer.options(), mode=mode) as exchange:
        pair, counts, _ = exchange.dispatch(
            given(own.x), given(own.topk_idx.astype("int32")), fp8=True, round_scales=round_scales
        )
    values, scales = (by_expert(taken(array), taken(counts)) for array in pair)
    for e in range(layer.local_experts):
        rows = layer.tokens_of(ws.my_pe() * layer.local_experts + e, batches)
        expected = quantize(widen(rows), round_scales)
        assert_array_equal(values[e], expected[0])
        assert_array_equal(scales[e], expected[1])


def test_two_batches_are_in_flight_and_their_inputs_may_be_reused():
    layer, rank = layer_of(), ws.my_pe()
    with ws.moe.Exchange(**layer.options()) as exchange:

        def micro_batch(seed):
            """It yields after each send."""
            for step in range(6):
                batches = layer.batches(ROUTINGS[step % 3], seed + step)
                x, idx, weights = (given(a.copy()) for a in vars(batches[rank]).values())
                pending = exchange.send_dispatch(x, idx)
                x[:], idx[:] = 0, 0
                yield
                tokens, counts, handle = pending.receive()
                y = run_experts(layer, rank, batches, tokens, counts)
                pending = exchange.send_combine(y, weights, handle)
                y[:], weights[:] = 0, 0
                yield
                assert_array_equal(taken(pending.receive()), layer.sums(rank, batches[rank]))

        first, second = micro_batch(0), micro_batch(100)
        next(first)
        for _ in range(12):
            next(second), next(first, None)
        assert list(second) == []


def test_a_third_send_is_refused_and_a_later_receive_serves_the_earlier():
    layer, rank = layer_of(), ws.my_pe()
    steps = [layer.batches("even", seed) for seed in range(2)]
    inputs = [(given(step[rank].x), given(step[rank].topk_idx)) for step in steps]
    with ws.moe.Exchange(**layer.options()) as exchange:
        pending = [exchange.send_dispatch(*each) for each in inputs]
        with pytest.raises(ws.Error, match="2 calls have been sent and not received"):
            exchange.send_dispatch(*inputs[0])
        for i in (1, 0):
            run_experts(layer, rank, steps[i], *pending[i].receive()[:2])


def test_a_handle_outlives_later_steps_and_without_weights_a_row_counts_once():
    layer, rank = layer_of(dtype="float16"), ws.my_pe()
    own = layer.batches("skewed")[rank]
    with ws.moe.Exchange(**layer.options(), mode="throughput") as exchange:
        tokens, _, handle = exchange.dispatch(given(own.x), given(own.topk_idx))
        for seed in range(3):
            check_step(exchange, layer, layer.batches("even", seed), rank)
        tokens[:] = 1
        sums = taken(exchange.combine(tokens, None, handle))
    assert sums.tolist() == [[len(set(row))] * layer.hidden for row in own.topk_idx]


def test_teams_with_other_sizes_and_orders_work_side_by_side():
    team = ws.Team.from_ranks([pe for pe in range(ws.n_pes()) if pe % 2 == ws.my_pe() % 2][::-1])
    layer = layer_of(team, hidden=64 if ws.my_pe() % 2 else 16)
    with ws.moe.Exchange(**layer.options(), team=team) as exchange:
        check_step(exchange, layer, layer.batches("even"), team.rank)
    team.destroy()


def test_a_created_job_with_a_timeout_masks_no_live_rank():
    layer = layer_of()
    with (
        ws.Job() as job,
        ws.moe.Exchange(**layer.options(), team=job.team_world, timeout=150) as exchange,
    ):
        for seed in range(3):
            check_step(exchange, layer, layer.batches("even", seed), ws.my_pe())
        assert exchange.masked_ranks() == ()


@pytest.mark.parametrize("mode", MODES)
def test_bad_arguments_are_refused_and_spoil_no_later_step(mode):
    layer = layer_of()
    own = layer.batches("even")[ws.my_pe()]
    x, idx, weights = map(given, (own.x, own.topk_idx, own.weights))
    twice = [given(np.concatenate([array, array])) for array in (own.x, own.topk_idx)]
    with ws.moe.Exchange(**layer.options(), mode=mode) as exchange:
        tokens, _, handle = exchange.dispatch(x, idx)
        for call, arguments, kind, text in [
            ("dispatch", twice, ws.Error, "18 tokens, but the exchange was made for 0 to 9"),
            ("dispatch", (x, idx[:5]), ValueError, "topk_idx has the shape (5, 4)"),
            ("dispatch", (x, weights), TypeError, "must be int64 or int32"),
            ("dispatch", (weights, idx), TypeError, "x is float32"),
            ("dispatch", (twice[0][::2], idx), ValueError, "x is not contiguous"),
            ("dispatch", ([1], idx), TypeError, "x must be an array"),
            ("combine", (x[:, :8], weights, handle), ValueError, "y "),
            ("combine", (tokens, idx, handle), TypeError, "topk_weights is int64"),
            ("combine", (tokens, weights, None), ValueError, "handle must be"),
        ][ws.my_pe() % 2 :]:
            with pytest.raises(kind, match=re.escape(text)):
                getattr(exchange, call)(*arguments)
        check_step(exchange, layer, layer.batches("even", 1), ws.my_pe())
    with pytest.raises(ws.Error, match="has been closed"):
        exchange.dispatch(x, idx)


@pytest.mark.parametrize("index", [-2, 1 << 20])
def test_a_bad_index_is_named(index):
    layer = layer_of()
    own = layer.batches("even")[ws.my_pe()]
    own.topk_idx[7, 2] = index
    with ws.moe.Exchange(**layer.options()) as exchange:
        with pytest.raises(ws.Error, match=rf"topk_idx\[7, 2\] is {index}, but must be -1 or"):
            exchange.dispatch(given(own.x), given(own.topk_idx))
            ws.synchronize()
            exchange.check()
        check_step(exchange, layer, layer.batches("even", 1), ws.my_pe())


@needs_peer
def test_ranks_that_differ_in_a_call_all_learn_it():
    layer = layer_of()
    own = layer.batches("even")[ws.my_pe()]
    with ws.moe.Exchange(**layer.options()) as exchange:
        with pytest.raises(ws.Error, match="has made a different call"):
            exchange.dispatch(given(own.x), given(own.topk_idx), fp8=ws.my_pe() == 0)
            ws.synchronize()
            exchange.check()
        check_step(exchange, layer, layer.batches("even", 1), ws.my_pe())


@needs_peer
def test_bad_options_are_refused():
    options = layer_of().options()
    for changes, text in [
        ({"hidden": 12}, "multiple of 8"),
        ({"top_k": 17}, "top_k is 17, but must be from 1 to 16"),
        ({"experts": ws.n_pes() + 1}, "multiple of the team's"),
        ({"max_tokens": 1 + ws.my_pe()}, "has passed another max_tokens"),
        ({"max_tokens": 1 << 15, "hidden": 1 << 20, "top_k": 16}, "has no room"),
    ]:
        with pytest.raises(ws.Error, match=text):
            ws.moe.Exchange(**options | changes)


@needs_gpu
def test_a_graph_is_replayed_on_new_batches():
    layer, rank = layer_of(hidden=1032), ws.my_pe()
    layer.answer = lambda expert, rows: rows
    inputs = [given(array) for array in vars(layer.batches("even")[rank]).values()]
    with ws.moe.Exchange(**layer.options()) as exchange:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            tokens, _, handle = exchange.send_dispatch(*inputs[:2]).receive()
            sums = exchange.combine(tokens, inputs[2], handle)
        for seed, routing in enumerate(("even", "skewed", "one_expert", "no_expert", "even")):
            own = layer.batches(routing, seed)[rank]
            for tensor, array in zip(inputs, vars(own).values(), strict=True):
                tensor.copy_(given(array))
            for _ in range(20):
                graph.replay()
            assert_array_equal(taken(sums), layer.sums(rank, own))


@needs_gpu
def test_the_branches_of_a_graph_keep_the_order_of_the_calls():
    layer, rank = layer_of(), ws.my_pe()
    steps = [layer.batches("even", seed) for seed in range(2)]
    inputs = [(given(step[rank].x), given(step[rank].topk_idx)) for step in steps]
    branch = torch.cuda.Stream()
    with ws.moe.Exchange(**layer.options()) as exchange:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            branch.wait_stream(torch.cuda.current_stream())
            results = [exchange.dispatch(*inputs[0])]
            with torch.cuda.stream(branch):
                results.append(exchange.dispatch(*inputs[1]))
            torch.cuda.current_stream().wait_stream(branch)
        for _ in range(20):
            graph.replay()
        for batches, (tokens, counts, _) in zip(steps, results, strict=True):
            run_experts(layer, rank, batches, tokens, counts)


@needs_peer
def test_a_silent_rank_is_masked_and_the_others_go_on():
    layer, rank, silent = layer_of(), ws.my_pe(), 0
    # Nothing but the exchange lies between the barrier and the first post.
    steps = [layer.batches("even", seed) for seed in range(6)]
    inputs = [[given(array) for array in vars(step[rank]).values()] for step in steps]
    with ws.moe.Exchange(**layer.options(), timeout=2 if ON_GPU else 5) as exchange:
        ws.barrier()
        for step, batches in enumerate(steps if rank != silent else []):
            x, idx, weights = inputs[step]
            tokens, counts, handle = exchange.dispatch(x, idx)
            batches[silent].topk_idx[:] = -1
            # In the first step, the tokens that the silent rank was to relay are lost too.
            y = tokens if step == 0 else run_experts(layer, rank, batches, tokens, counts)
            sums = taken(exchange.combine(y, weights, handle))
            assert exchange.masked_ranks() == (silent,)
            if step != 0 and layer.nodes.count(layer.nodes[silent]) in (1, 2, ws.n_pes()):
                assert_array_equal(sums, layer.sums(rank, batches[rank], without=[silent]))
