"""Members that disagree end the job, with a message that names both sides."""

import pytest
from jobs import RUN, python, run

ROUTES = {"p2p": {}, "proxy": {"NVSHMEM_DISABLE_P2P": "1", "NVSHMEM_LIBFABRIC_PROVIDER": "shm"}}
# The call, and what the message says of each side.
CASES = {
    "count": (
        "ws.reduce((a, b)[me], (a, b)[me])",
        "on the count: PE 0 is in an allreduce (sum) of 3 float32",
        "but PE 1 is in an allreduce (sum) of 4 float32",
    ),
    "type": (
        "ws.broadcast((b, c)[me], (b, c)[me], 0)",
        "on the type: PE 0 is in a broadcast of 4 float32",
        "but PE 1 is in a broadcast of 4 int32",
    ),
    "message": (
        "ws.recv(b, 0) if me else ws.send(a, 1)",
        "PE 0 sends a message of 3 float32",
        "but PE 1 expects a message of 4 float32",
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", CASES)
def test_members_that_disagree_are_both_named(case, route):
    call, one, other = CASES[case]
    code = "ws.init()\nme, a, b, c = ws.my_pe(), ws.zeros(3), ws.zeros(4), ws.zeros(4, 'int32')\n"
    code += f"{call}\nws.barrier()\nws.synchronize()\nprint('went on')"
    out, err = run([*RUN, *python(code)], status=1, **ROUTES[route])
    assert one in err
    assert other in err
    assert out == []
