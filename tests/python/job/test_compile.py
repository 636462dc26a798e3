"""Our calls under torch.compile(fullgraph=True). `-k aot_eager` leaves out the slow Inductor."""

import importlib

import pytest

import warpshmem as ws

torch = pytest.importorskip("torch")
importlib.import_module("warpshmem.torch")

ME, N = ws.my_pe(), ws.n_pes()
NEXT, PREVIOUS = (ME + 1) % N, (ME - 1) % N
PLACE = "cpu" if ws.device() is None else ws.device()
RANKS = N * (N - 1) // 2  # their sum

pytestmark = pytest.mark.filterwarnings("error:warpshmem")


class Compiler:
    """Keeps the graphs that the backend was given."""

    def __init__(self, name):
        self.name, self.graphs = name, []

    def backend(self, module, inputs):
        self.graphs.append(module.code)
        return torch._dynamo.lookup_backend(self.name)(module, inputs)

    def __call__(self, function, **options):
        return torch.compile(function, backend=self.backend, **{"fullgraph": True} | options)


@pytest.fixture(params=["aot_eager", "inductor"])
def compiled(request):
    torch.compiler.reset()
    return Compiler(request.param)


def symmetric(shape, dtype="float32"):
    return torch.from_dlpack(ws.zeros(shape, dtype))


def local(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=PLACE)


def every_collective(x, counts, team):
    """Each writes a part of one tensor, whose other parts must stay."""
    out = x.new_full((12, N, 2), -1)
    ws.reduce(out[0], x, "max", team)
    ws.reduce(out[1], x + 1, root=0)
    ws.reduce(None if ME else out[2], x, root=0)
    ws.reduce_scatter(out[3, 1], x)
    ws.broadcast(out[4], x if ME == 1 else None, 1)
    ws.fcollect(out[5], x[0])
    ws.gather(out[6], x[1], root=1)
    ws.scatter(out[7, 0], x, 0)
    ws.alltoall(out[8], x.T.contiguous().T.contiguous())
    ws.alltoallv(out[9], x, [1] + [0] * (N - 1), counts)
    ws.send_recv([(x, NEXT)], [(out[10], PREVIOUS)])
    if ME == 0:
        ws.send(x * 2, 1)
    if ME == 1:
        ws.recv(out[11], 0)
    ws.reduce(x, x)
    return out


def test_collectives_stay_in_one_graph_and_give_the_eager_results(compiled):
    function, counts = compiled(every_collective), local(*[ME == 0] * N, dtype=torch.int64)
    counts = counts.tolist() if ws.device() is not None else counts
    for step in range(2):
        x = torch.arange(2.0 * N, device=PLACE).reshape(N, 2) * (ME + 1) + step
        copy = x.clone()
        assert function(x, counts, ws.TEAM_WORLD).equal(
            every_collective(copy, counts, ws.TEAM_WORLD)
        )
        assert x.equal(copy)
    assert len(compiled.graphs) == 1


def test_the_fused_allreduce(compiled):
    def layers(x, residual, weight, matrix):
        for _ in range(2):
            x = x @ matrix
            ws.reduce_rmsnorm(x, residual, x, weight, 1e-5)
        return x + 1

    torch.manual_seed(ME)
    function = compiled(layers, dynamic=True)
    weight, matrix = torch.linspace(1, 2, 8, device=PLACE), torch.randn(8, 8, device=PLACE)
    for rows in (2, 5):
        x, residual = torch.randn(rows, 8, device=PLACE), torch.ones(rows, 8, device=PLACE)
        copy = residual.clone()
        got, expected = function(x, residual, weight, matrix), layers(x, copy, weight, matrix)
        torch.testing.assert_close((got, residual), (expected, copy))
    assert len(compiled.graphs) == 1


def test_no_collective_is_dropped_merged_reordered_or_run_early(compiled):
    """Only PE 0 compiles, so the others would find a call that does not match theirs."""

    def program(x):
        unused, first, second = torch.empty_like(x), torch.empty_like(x), torch.empty_like(x)
        constant = torch.tensor([1.0], device=PLACE)
        ws.reduce(unused, x, "min")
        ws.reduce(first, x.sin().cos().exp() * 0 + x)
        ws.reduce(constant, constant)
        ws.reduce(second, x, "max")
        ws.reduce(second, x, "max")
        return second, constant, first

    function = compiled(program) if ME == 0 else program
    for _ in range(2):
        assert [t.item() for t in function(local(ME))] == [N - 1, N, RANKS]


def test_reads_and_writes_keep_their_side_of_a_barrier(compiled):
    inbox = symmetric(4)

    def exchange(x):
        view = inbox[1:3]
        before = (view * 2).sin() * 0 + view.clone()
        ws.barrier()
        ws.put(view, x * 2 + 1, NEXT)
        ws.barrier()
        after = (view * 2).sin() * 0 + view.clone()
        view.zero_()  # which the put below makes a dead store
        ws.sync()
        ws.put(view[:1], x[:1], NEXT)
        ws.quiet()
        ws.sync()
        return before + 0.5, after + 0.5

    function = compiled(exchange)
    for step in (1, 2):
        before, after = function(local(ME, step))
        assert before.tolist() == [0.5 + PREVIOUS * (step - 1), 0.5]
        assert after.tolist() == [2 * PREVIOUS + 1.5, 2 * step + 1.5]
        assert inbox.tolist() == [0, PREVIOUS, 0, 0]
    assert any("sin" in graph for graph in compiled.graphs)


TARGETS = []


@torch.library.custom_op("tests::let_a_put_arrive", mutates_args=[])
def let_a_put_arrive(x: torch.Tensor) -> torch.Tensor:
    """The peer's put lands while the graph is at this op."""
    ws.barrier()
    ws.put(TARGETS.pop(), x, NEXT)
    ws.barrier()
    return x + 1


let_a_put_arrive.register_fake(lambda x: x + 1)


def test_a_write_to_a_part_leaves_what_peers_wrote_to_the_rest(compiled):
    inbox, flag = symmetric(3), symmetric(1, "uint64")
    TARGETS.append(inbox[1:2])

    def program(x):
        inbox[0] += x.sum()
        ws.put_signal(inbox[2:], let_a_put_arrive(x), flag, 2**64 - 1, NEXT)
        ws.wait_until(flag, "==", 2**64 - 1)
        return inbox * 1

    assert compiled(program)(local(ME + 1)).tolist() == [ME + 1, PREVIOUS + 1, PREVIOUS + 2]


def test_a_graph_with_none_of_our_calls_leaves_what_peers_wrote(compiled):
    inbox = symmetric(2)
    TARGETS.append(inbox[1:])

    def program(x):
        inbox[0] += x.sum()
        return let_a_put_arrive(x)

    compiled(program)(local(ME + 1))
    assert inbox.tolist() == [ME + 1, PREVIOUS + 1]


@pytest.mark.parametrize("way", ["argument", "data", "static"])
def test_such_a_graph_leaves_it_also_if_it_was_compiled_for_an_ordinary_tensor(compiled, way):
    inbox, holder = symmetric(2), torch.nn.Module()
    holder.words = torch.nn.Parameter(local(0, 0), requires_grad=False)
    if way == "static":
        torch._dynamo.mark_static_address(holder.words, guard=True)

    @compiled
    def program(x):
        holder.words[0] += x.sum()
        return let_a_put_arrive(x)

    TARGETS.extend([inbox[1:], symmetric(1)])
    program(local(ME + 1))
    if way == "argument":
        holder.words = torch.nn.Parameter(inbox, requires_grad=False)
    else:
        holder.words.data = inbox
    with pytest.warns(UserWarning, match="compiled for an ordinary tensor"):
        program(local(ME + 1))
    assert inbox.tolist() == [ME + 1, PREVIOUS + 1]
    assert len(compiled.graphs) == 1


def test_atomics_and_their_values(compiled):
    words, sums = symmetric(3, "int64"), symmetric(1)

    def program(x, step):
        ws.atomic(sums, "add", 0.5, 0)
        ws.signal_op(words[2:], step, NEXT, op="add")
        old = ws.fetch_atomic(words[:1], "add", step, NEXT)
        swapped = ws.compare_swap(words[1:2], 0, 7, NEXT)
        ws.barrier()
        ws.synchronize()
        got = torch.empty_like(words)
        ws.get(got, words, NEXT)
        results = x * ws.fetch(sums, 0) + old, swapped, ws.test(words[1:2], "==", 7), got + 1
        ws.barrier()
        return results

    function, total = compiled(program), 0
    for index, step in enumerate((2, 3, 5)):
        value, swapped, is_set, got = function(local(2), step)
        assert (value.item(), swapped, is_set) == (N * (index + 1) + total, 7 * (index > 0), True)
        total += step
        assert got.tolist() == [total + 1, 8, total + 1]


@pytest.mark.parametrize("is_view", [False, True], ids=["own", "peer"])
def test_a_graph_for_ordinary_tensors_is_right_for_symmetric_ones(compiled, is_view):
    """A collective orders symmetric memory too: here PE 0 writes between the two."""
    memory, token = symmetric(1), local(0)
    shared = ws.peer_view(memory, 0) if is_view else memory
    if is_view and ws.TEAM_SHARED.size != N:
        pytest.skip("the peers are not mapped")

    def reader(x, token):
        before = x + 1
        ws.reduce(token, token)
        ws.reduce(token, token)
        return before, x + 1

    def write(value):
        ws.reduce(token, token)
        for pe in range(N):
            ws.put(memory, local(value), pe)
        ws.quiet()
        ws.reduce(token, token)

    function, shared = compiled(reader), torch.from_dlpack(shared)
    if ME == 0:
        for value in (0, 5, 9):
            write(value)
        return
    function(local(0), token)
    with pytest.warns(UserWarning, match="compiled for an ordinary tensor"):
        assert [t.item() for t in function(shared, token)] == [1, 6]
    torch.compiler.reset()
    assert [t.item() for t in function(shared, token)] == [6, 10]


@torch.library.custom_op("tests::send_on", mutates_args=["inbox"])
def send_on(inbox: torch.Tensor, x: torch.Tensor) -> None:
    ws.put(inbox, x, NEXT)


@torch.library.custom_op("tests::fetch_from", mutates_args=[])
def fetch_from(inbox: torch.Tensor) -> torch.Tensor:
    values = torch.empty_like(inbox)
    ws.get(values, inbox, NEXT)
    return values


@fetch_from.register_fake
def _(inbox):
    return torch.empty_like(inbox)


def test_other_custom_ops_get_the_memory_itself_and_in_order(compiled):
    inbox = symmetric(2)

    def program(x):
        before = fetch_from(inbox)
        ws.barrier()
        send_on(inbox[1:], x + 1)
        ws.barrier()
        return before + 1, fetch_from(inbox) + 1

    assert [t.tolist() for t in compiled(program)(local(ME))] == [[1, 1], [1, ME + 2]]


def test_the_bodies_of_cond(compiled):
    inbox = symmetric(1)

    def sends(x):
        ws.put(inbox, x, NEXT)
        return x + 1

    def reduces(x):
        total = torch.empty_like(x)
        ws.reduce(total, x)
        return total

    def program(x, which):
        y = torch.cond(which, sends, reduces, (x,))
        ws.barrier()
        z = torch.cond(which, lambda: inbox * 2, lambda: inbox * 3)
        ws.barrier()
        return (y + 1).sum(), z.sum()

    function = compiled(program)
    assert [t.item() for t in function(local(ME), torch.tensor(True))] == [ME + 2, 2 * PREVIOUS]
    assert [t.item() for t in function(local(ME), torch.tensor(False))] == [RANKS + 1, 3 * PREVIOUS]


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        total = torch.empty_like(x)
        ws.reduce(total, x)
        return total

    @staticmethod
    def backward(context, gradient):
        total = torch.empty_like(gradient)
        ws.reduce(total, gradient.contiguous())
        return total


def outcome(function, *inputs):
    weight = local(ME + 1, 2).requires_grad_()
    loss = function(weight, *inputs)
    loss.backward()
    return loss, weight.grad


@pytest.mark.parametrize("saving", ["all", "checkpoint", "budget"])
def test_training_makes_the_collectives_that_eager_mode_makes(compiled, saving):
    """Only PE 0 compiles, so one that its backward pass repeats or leaves out would not match."""

    def block(x):
        return Sum.apply(Sum.apply(x.sin()).cos()) + x

    def program(weight):
        if saving == "checkpoint":
            hidden = torch.utils.checkpoint.checkpoint(block, weight * 2, use_reentrant=False) + 1
        else:
            hidden = block(weight * 2) + 1
        ws.reduce(hidden, hidden)  # which autograd does not see
        return (hidden * Sum.apply(weight)).sum()

    with torch._functorch.config.patch(activation_memory_budget=float(saving != "budget")):
        got = outcome(compiled(program) if ME == 0 else program)
    torch.testing.assert_close(got, outcome(program))
    assert saving != "all" or len(compiled.graphs) == (ME == 0)


def test_a_gradient_uses_what_the_forward_pass_read(compiled):
    """A compiler would save the symmetric tensor itself, and compute the rest again."""
    inbox = symmetric(2)

    def block(x):
        ws.barrier()
        return (x * inbox).sin()

    def program(weight, x):
        hidden = weight * (inbox + 1)
        with torch.no_grad(), torch.autocast(x.device.type, torch.bfloat16):
            ws.barrier()
            ws.put(inbox, (x[None] @ x.diag()).float() + 1 / 3, NEXT)
            ws.barrier()
            scale = (weight[None] @ (inbox + 1 / 3).diag()).float()
        hidden = torch.utils.checkpoint.checkpoint(block, hidden.cos(), use_reentrant=False)
        return (hidden.exp() * scale).sum()

    x, outcomes = local(ME + 1.1, 3.3), []
    for function in (compiled(program), program):
        inbox.copy_(x)
        outcomes.append(outcome(function, x))
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("by_get", [False, True])
def test_a_gradient_does_not_see_a_destination_that_is_reused(compiled, by_get):
    inbox = symmetric(2)

    def program(weight, buffer):
        buffer = buffer.sin() if by_get else buffer
        loss = (weight * (buffer + 1)).sum()
        if by_get:
            ws.get(buffer, inbox, NEXT)
        else:
            ws.reduce(buffer, buffer)
        return loss

    torch.testing.assert_close(
        outcome(compiled(program), local(1, 2)), outcome(program, local(1, 2))
    )


def test_a_module_under_ddp_and_in_inference_mode(compiled, shared, monkeypatch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
            self.inbox = symmetric(2)

        def forward(self, x):
            x = Sum.apply(self.first(x).relu())
            ws.barrier()
            ws.put(self.inbox, x, NEXT)
            ws.barrier()
            return self.second(x * (self.inbox + 1)).sum()

    def gradients(function):
        function(local(ME, 1)).backward()
        return [p.grad.clone() for p in model.parameters()]

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{shared}/store", world_size=N, rank=ME)
    try:
        model = torch.nn.parallel.DistributedDataParallel(Model().to(PLACE))
        expected = gradients(model)
        model.zero_grad()
        torch.testing.assert_close(gradients(compiled(model, fullgraph=False)), expected)
    finally:
        torch.distributed.destroy_process_group()
    with torch.inference_mode():
        torch.testing.assert_close(compiled(model.module)(local(1, 2)), model.module(local(1, 2)))


def test_a_symmetric_parameter(compiled):
    weight = torch.nn.Parameter(symmetric(2))

    def program(x):
        ws.put(weight, x, NEXT)
        ws.barrier()
        return (weight * weight).sin().sum()

    compiled(program)(local(ME, 1)).backward()
    expected = local(PREVIOUS, 1)
    torch.testing.assert_close(weight.grad, 2 * expected * (expected * expected).cos())


def test_shapes_and_views_cross_the_segments(compiled):
    def program(x, inbox):
        doubled = torch.cat([x, x]) + 1
        first, _ = doubled.chunk(2)
        ws.put(inbox[: x.shape[0]], first, NEXT)
        ws.barrier()
        first.add_(1).mul_(2)
        sums = doubled.view(2, -1).sum(0) + ws.my_pe() + ws.TEAM_WORLD.size
        ws.barrier()
        return sums + inbox[: x.shape[0]], doubled

    function, inbox = compiled(program, dynamic=True), symmetric(16)
    counts = set()
    for length in (3, 5, 6):
        x = torch.arange(float(length), device=PLACE) + ME
        got = function(x, inbox)
        counts.add(len(compiled.graphs))
        ws.barrier()
        torch.testing.assert_close(got, program(x, inbox))
        ws.barrier()
    assert len(counts) == 1, "it was compiled again"


def test_mistakes_are_errors(compiled):
    x, array = local(1), ws.zeros(1)
    with pytest.raises(ValueError, match="dest is not symmetric"):
        compiled(lambda: ws.put(x, x, ME))()
    with pytest.raises(Exception, match=r"view an Array with torch\.from_dlpack"):
        compiled(lambda: ws.put(array, x, ME))()
    with pytest.raises(Exception, match="takes no stream="):
        compiled(lambda: ws.barrier(stream=0))()
    with pytest.raises(Exception, match="takes the arguments dest, source, pe"):
        compiled(lambda: ws.put(x, x))()
    compiled(lambda: ws.put(array, x + 1, ME), fullgraph=False)()
    ws.quiet()
    assert torch.from_dlpack(array).item() == 2

    function, team = compiled(lambda team: ws.reduce(x, x, team=team)), ws.Team.from_ranks([ME])
    function(team)
    team.destroy()
    successor = ws.Team.from_ranks([ME])  # which may get its handle
    with pytest.raises(ws.Error, match="has been destroyed"):
        function(team)
    successor.destroy()


@pytest.mark.parametrize("compiled", ["aot_eager"], indirect=True)
def test_other_tracers_are_refused(compiled):
    class Layer(torch.nn.Module):
        def forward(self, x):
            ws.barrier()
            return x + 1

    x = local(1)
    for strict in (False, True):
        with pytest.raises(Exception, match=r"only torch\.compile can trace"):
            torch.export.export(Layer(), (x,), strict=strict)
    hidden = torch.compiler.allow_in_graph(lambda x: Layer()(x) + 1)
    with pytest.raises(Exception, match=r"only torch\.compile can trace"):
        compiled(lambda x: hidden(x) + 1)(x)
    opaque = torch.compiler.allow_in_graph(lambda x: torch.ops.warpshmem.put(x, x, 0) or x + 1)
    with pytest.raises(Exception, match="would act on a copy"):
        compiled(lambda x: opaque(x) + 1)(x)


@pytest.mark.parametrize("compiled", ["aot_eager"], indirect=True)
def test_regions_that_pytorch_traces_again_are_right_or_refused(compiled):
    inbox = symmetric(2)

    def reduces(x):
        total = torch.empty_like(x)
        ws.reduce(total, x)
        return x * total

    def branches(weight):
        return torch.cond(weight.sum() > 0, reduces, torch.sin, (weight,)).sum()

    def maps(x):
        ws.put(inbox, torch.vmap(torch.sin)(x), ME)
        ws.quiet()
        return inbox + 1

    with pytest.raises(Exception, match=r"torch\.cond"):
        outcome(compiled(branches))
    with pytest.warns(UserWarning, match=r"torch\.func, so it runs uncompiled"):
        assert compiled(maps)(local(0, 0)).tolist() == [1, 1]
    region = torch.compiler.nested_compile_region(reduces)
    assert compiled(lambda x: region(region(x)) + 1)(local(1)).item() == N**3 + 1


@pytest.mark.gpu
@pytest.mark.parametrize("with_put", [False, True])
def test_compiled_cuda_graphs(with_put):
    inbox = symmetric(8)

    def step(x, weight):
        x, residual = x * 2, x + 1
        ws.reduce_rmsnorm(x, residual, x, weight, 1e-5)
        if with_put:
            ws.barrier()
            ws.put(inbox, x[0], NEXT)
            ws.barrier()
            x = x + inbox
        return x * residual

    torch.compiler.reset()
    function, weight = torch.compile(step, fullgraph=True, mode="reduce-overhead"), local(*range(8))
    for index in range(5):
        x = torch.arange(16.0, device=PLACE).view(2, 8) + index + ME
        torch.testing.assert_close(function(x, weight).clone(), step(x, weight))


@pytest.mark.gpu
def test_a_triton_kernel_gets_the_memory_itself_and_in_order(compiled):
    add_one = importlib.import_module("triton_kernels_of_tests").add_one
    inbox = symmetric(4)

    def program(x):
        ws.put(inbox[:2], x, NEXT)
        add_one[(1,)](inbox[2:], 2)
        ws.barrier()
        add_one[(1,)](inbox, 4)
        return inbox * 2

    assert compiled(program)(local(ME, 1)).tolist() == [2 * PREVIOUS + 2, 4, 4, 4]
