"""Whole jobs: the manual's program, and those in which a rank dies."""

import os
import re

import pytest
from jobs import ROOT, RUN, TORCHRUN, python, run

import warpshmem as ws

KILLED = """
    import os
    import numpy as np

    job = ws.Job()
    exchange = ws.moe.Exchange(
        experts=3, hidden=8, top_k=3, max_tokens=1, dtype="float16", team=job.team_world,
        timeout=TIMEOUT,
    )
    x, weights = np.ones((1, 8), "float16"), np.array([[1, 2, 4]], "float32")
    try:
        for step in range(3):
            tokens, counts, handle = exchange.dispatch(x, np.array([[0, 1, 2]]))
            if (step, job.my_pe()) == (1, 1):
                os.kill(os.getpid(), 9)
            sums = exchange.combine(tokens, weights, handle)
        print(sums[0, 0], counts[0], exchange.masked_ranks())
    except ws.PeerError as error:
        print("lost", error.pes)
    exchange.close()
    job.shrink().close()
    job.close()
"""


@pytest.mark.parametrize(
    ("timeout", "settings", "outcome"),
    [
        (5, {}, "5.0 2 (1,)"),
        (None, {}, "lost (1,)"),
        (100, {"NVSHMEM_DISABLE_P2P": "1"}, "lost (1,)"),
    ],
)
def test_the_step_ends_when_a_rank_is_killed(timeout, settings, outcome):
    program = python(KILLED.replace("TIMEOUT", str(timeout)))
    assert run([RUN[0], "-n", "3", "--keep-going", *program], **settings)[0] == [outcome] * 2


OUTLIVING = """
    import ctypes, os
    import numpy as np

    survive = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)(lambda cause: 1)
    ctypes.CDLL(ws._core.__file__).warpshmem_set_failure_handler(survive)
    ws.init()
    exchange = ws.moe.Exchange(experts=2, hidden=8, top_k=1, max_tokens=1, dtype="float16")
    try:
        for step in range(2):
            exchange.dispatch(np.ones((1, 8), "float16"), np.array([[0]]))
            if ws.my_pe() == 1:
                os.kill(os.getpid(), 9)
    except ws.PeerError:
        print("lost", flush=True)
    os._exit(0)
"""


def test_the_step_ends_in_a_default_job_that_outlives_a_rank():
    assert run([RUN[0], "-n", "2", "--keep-going", *python(OUTLIVING)])[0] == ["lost"]


def test_the_manuals_program_runs():
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/moe.md").read_text(), re.DOTALL)[0]
    assert run([*RUN, *python(code)])[0] == ["ok", "ok"]


def test_the_benchmark_times_each_way():
    sizes = ["--tokens=4", "--hidden=128", "--experts=8", "--samples=1", "--calls=1"]
    lines, _ = run(
        [*TORCHRUN, f"{ROOT}/perftest/moe_exchange.py", *sizes, "--peers", "gloo", "deep_ep"],
        PYTHONPATH=f"{ws.moe.stand_in_path()}:{os.environ['PYTHONPATH']}",
        NVSHMEM_DISABLE_P2P="1",
    )
    timed = {re.findall(r"(even|skewed) +(.*?) +[\d.]+ us", line)[0] for line in lines}
    assert len(timed) == 14 and ("skewed", "deep_ep, FP8") in timed
