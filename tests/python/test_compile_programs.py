"""torch.compile in programs that never import warpshmem.torch."""

import importlib.util

import pytest
from jobs import RUN, python, run

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no torch"),
]

FUNCTIONS = """
@torch.library.custom_op("tests::let_a_put_arrive", mutates_args=[])
def let_a_put_arrive(x: torch.Tensor) -> torch.Tensor:
    if ws.is_initialized():
        ws.barrier()
        ws.put(inbox[1:], x, 1 - ws.my_pe())
        ws.barrier()
    return x + 1

let_a_put_arrive.register_fake(lambda x: x + 1)

@torch.compile(fullgraph=True, backend="aot_eager")
def program(words, x):
    words[0] += x.sum()
    return let_a_put_arrive(x)

@torch.compile(backend="aot_eager")
def with_calls(words, x):
    words[0] += x.sum()
    ws.barrier()
    ws.put(words[1:], x * 2, 1 - ws.my_pe())
    ws.barrier()
    words[0] += 1
"""
INIT = "ws.init(); assert ('torch._dynamo' in sys.modules) == {}\n"
ORDINARY_CALL = "program(torch.zeros(2), torch.ones(1))\n"
SYMMETRIC_CALLS = """
inbox = torch.from_dlpack(ws.zeros(2))
program(inbox, torch.ones(1))
assert inbox.tolist() == [1, 1], inbox
with_calls(inbox, torch.ones(1))
assert inbox.tolist() == [3, 2], inbox
assert "warpshmem.torch" not in sys.modules
"""


@pytest.mark.parametrize(
    "start",
    [INIT.format(False) + FUNCTIONS, FUNCTIONS + ORDINARY_CALL + INIT.format(True)],
    ids=["dynamo_after_init", "compiled_before_init"],
)
def test_a_graph_leaves_what_peers_wrote(start):
    code = "import sys, torch\n" + start + SYMMETRIC_CALLS
    run([*RUN, *python(code)], WARPSHMEM_BACKEND="cpu")
