"""ws.Job: several jobs in a process, their threads, and their failures."""

import inspect
import re
import sys
import textwrap

import pytest
from jobs import ROOT, RUN, python, run

import warpshmem as ws

PRELUDE = """
import os, signal, threading, time
from pathlib import Path
import numpy as np
import pytest

def total(job, term, team=ws.TEAM_WORLD):
    result = np.zeros(1, "int64")
    job.reduce(result, np.array([term], "int64"), team=team)
    return int(result[0])

def await_state(process, state):
    end, status = time.monotonic() + 120, Path(f"/proc/{process}/stat")
    while time.monotonic() < end:
        try:
            if status.read_text().rpartition(") ")[2][0] == state:
                return
        except OSError:
            return
        time.sleep(0.01)
    raise TimeoutError

def share_id(job, root):
    made = ws.unique_id() if job.my_pe() == root else bytes(128)
    shared = np.zeros(128, "uint8")
    job.broadcast(shared, np.frombuffer(made, "uint8").copy(), root)
    return shared.tobytes()
"""
OVER_TCP = {"NVSHMEM_DISABLE_P2P": "1", "NVSHMEM_LIBFABRIC_PROVIDER": "tcp"}
ROUTES = [pytest.param({}, id="p2p"), pytest.param(OVER_TCP, id="proxy")]


def run_pes(pes, code, **settings):
    program = python(PRELUDE + textwrap.dedent(code))
    settings = {"OPENBLAS_NUM_THREADS": "1", **settings}
    return run([RUN[0], "-n", str(pes), "--keep-going", *program], **settings)[0]


def test_a_job_has_every_call_of_the_module_that_acts_on_a_job():
    others = {"init", "finalize", "is_initialized", "global_exit", "unique_id"}
    others |= {"attach_module", "raw_module", "include_dir", "link_flags", "prefix"}
    others |= {"file_info", "last_file_report"}
    calls = {name for name in ws.__all__ if inspect.isfunction(getattr(ws, name))}
    assert {name for name in calls if not hasattr(ws.Job, name)} == others


def test_overlapping_jobs_and_the_default_one_keep_their_arrays_and_teams_apart(tmp_path):
    code = """
    ws.init()
    me = ws.my_pe()
    everyone = ws.Job(timeout=120)
    ours, theirs = everyone.zeros(4, "int64"), ws.zeros(4, "int64")
    everyone.put(ours, np.full(4, me), (me + 1) % 3)
    everyone.barrier()
    assert np.asarray(ours).tolist() == [(me - 1) % 3] * 4 and not np.asarray(theirs).any()
    with pytest.raises(ValueError, match="dest is not symmetric"):
        ws.put(ours, theirs, 0)
    with pytest.raises(ValueError, match="this job's empty or zeros"):
        everyone.put(theirs, ours, 0)

    row, column = everyone.team_world.split_2d(2)
    assert total(everyone, 1 << me, row) == [3, 3, 4][me] and column.size == [2, 1, 2][me]
    with pytest.raises(ws.Error, match="team is of another job"):
        ws.barrier(row)
    with pytest.raises(ws.Error, match="team is of another job"):
        everyone.barrier(ws.TEAM_WORLD.split_strided(0, 1, 3))
    row.destroy()
    assert everyone.team_from_ranks([2, 0, 1]).rank == [1, 2, 0][me]

    unique_id = share_id(everyone, 1)
    if me != 0:
        with ws.Job(unique_id=unique_id, rank=2 - me, size=2, timeout=120) as pair:
            assert (pair.my_pe(), pair.n_pes(), pair.parent_pes) == (2 - me, 2, None)
            assert pair.route(pair.my_pe()) == "self" and total(pair, me) == 3
            pair.save(os.environ["FILE"], np.arange(6), team=ws.TEAM_WORLD)
            assert np.asarray(pair.load(os.environ["FILE"])).tolist() == [*range(6)] * 2
    ws.finalize()
    print(total(everyone, me))
    everyone.close()
    everyone.close()
    for use in (everyone.barrier, everyone.check, lambda: ours.address, lambda: column.rank):
        with pytest.raises(ws.Error, match="has been closed"):
            use()
    """
    assert run_pes(3, code, FILE=str(tmp_path / "a.npy")) == ["3"] * 3


def test_closing_gives_the_heap_back_once_its_last_view_has_gone():
    code = """
    def heaps():
        return open("/proc/self/maps").read().count("memfd:warpshmem-heap")

    with ws.Job(timeout=120) as job:
        job.zeros(1 << 24, "uint8")
        assert heaps() > 0
    assert heaps() == 0
    with ws.Job(timeout=120) as job:
        view = np.asarray(job.zeros(3, "int32"))
        view += 7
    print(view.tolist(), heaps() > 0)
    del view
    assert heaps() == 0
    """
    assert run_pes(2, code) == ["[7, 7, 7] True"] * 2


@pytest.mark.parametrize("settings", ROUTES)
def test_survivors_of_pe_0_get_its_number_and_go_on_with_their_arrays(settings):
    code = """
    job = ws.Job(timeout=120)
    me = job.my_pe()
    array = job.zeros(1 << 16, "int64")
    np.asarray(array)[:] = me
    with pytest.raises(ws.PeerError, match="PE 0 on .* is gone") as caught:
        job.barrier()
        if me == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        while True:
            job.put(array, array, 0)
    assert caught.value.pes == (0,) and caught.value.code == 100
    with pytest.raises(ws.PeerError):
        job.check()
    with job.shrink() as shrunk:
        kept = int(np.asarray(array)[-1])
        job.close()
        print(shrunk.parent_pes, shrunk.my_pe(), total(shrunk, kept))
    """
    assert run_pes(3, code, **settings) == ["(1, 2) 0 3", "(1, 2) 1 3"]


@pytest.mark.parametrize("settings", ROUTES)
def test_a_pe_that_was_given_up_wakes_and_reaches_nothing(settings):
    code = """
    me = int(os.environ["WARPSHMEM_RANK"])
    job = ws.Job(timeout=120)
    array = job.zeros(8, "int64")
    view = job.peer_view(array, 0)
    cache = np.zeros(1 << 13)
    window = job.register(cache)
    sleeper = total(job, os.getpid() if me == 2 else 0)
    arrivals = job.zeros(1, "int64")
    job.signal_op(arrivals, 1, 2, op="add")
    if me == 2:
        job.wait_until(arrivals, "==", 3)
        os.kill(sleeper, signal.SIGSTOP)
        if view is not None:
            np.asarray(view)[:] = 1
        with pytest.raises(ws.PeerError):
            window.put(cache + 1, 0)
        with pytest.raises(ws.PeerError):
            while True:
                job.put(array, np.ones(8, "int64"), 0)
        with pytest.raises(ws.PeerError, match="given up") as caught:
            job.shrink()
        print("left out", caught.value.pes, flush=True)
        os._exit(0)

    await_state(sleeper, "T")
    # Only one survivor waits a short time, and it shrinks again if the other is late.
    while True:
        try:
            shrunk = job.shrink(timeout=0.2 if me == 0 else 120)
            break
        except ws.PeerError as error:
            assert "no quorum" in str(error)
    if me == 1:  # a shrink alone must close the windows
        job.close()
    fresh = shrunk.zeros(8, "int64")
    shrunk.register(cache)
    if me == 0:
        os.kill(sleeper, signal.SIGCONT)
    await_state(sleeper, "Z")
    print(shrunk.parent_pes, np.asarray(fresh).sum() + cache.any())
    job.close()
    shrunk.close()
    """
    assert run_pes(3, code, **settings) == ["(0, 1) 0", "(0, 1) 0", "left out (2,)"]


def test_a_get_that_has_given_up_leaves_its_buffer_alone():
    code = """
    side = ws.Job(timeout=120)
    me, sleeper = side.my_pe(), total(side, os.getpid() if side.my_pe() == 1 else 0)
    for length in (8, 1 << 16, 8, 1 << 16):  # by a reply, and by RMA
        with ws.Job(timeout=120) as job:
            array, buffer = job.zeros(length, "int64"), np.ones(length, "int64")
            job.get(buffer.copy(), array, 1 - me)
            side.barrier()
            if me == 0:
                os.kill(sleeper, signal.SIGSTOP)
                await_state(sleeper, "T")
                threading.Timer(0.05, job.abort).start()
                with pytest.raises(ws.PeerError):
                    job.get(buffer, array, 1)
                os.kill(sleeper, signal.SIGCONT)
                time.sleep(0.05)
            side.barrier()
            print(buffer.all())
    side.close()
    """
    assert run_pes(2, code, **OVER_TCP) == ["True"] * 8


def test_a_call_that_outlasts_the_timeout_fails_the_job_and_names_a_stopped_pe():
    code = """
    job = ws.Job(timeout=120)
    me, sleeper = job.my_pe(), total(job, os.getpid() if job.my_pe() == 1 else 0)
    while True:  # on a loaded machine, even the start may take too long
        try:
            hasty = ws.Job(unique_id=share_id(job, 0), rank=me, size=2, timeout=[1, 120][me])
        except ws.PeerError:
            hasty = None
        if total(job, hasty is not None) == 2:
            break
    if me == 1:
        os.kill(sleeper, signal.SIGSTOP)
    else:
        await_state(sleeper, "T")
    with pytest.raises(ws.PeerError, match="timeout of 1 s in nvshmemx_barrier") as caught:
        hasty.barrier(hasty.team_world if me == 0 else hasty.team_node)  # so neither can end
    os.kill(sleeper, signal.SIGCONT)
    print(caught.value.pes, total(job, 1))
    job.close()
    """
    assert run_pes(2, code) == ["(1,) 2"] * 2


def test_a_thread_that_waits_holds_up_no_other_and_is_released_by_abort_or_close():
    code = """
    from concurrent.futures import ThreadPoolExecutor

    job = ws.Job(timeout=120)
    words = [job.zeros(1, "int64") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        released, stuck = (pool.submit(job.wait_until, word, "==", 1) for word in words)
        time.sleep(0.05)
        job.signal_op(words[0], 1, 0)
        released.result()
        job.abort()
        print(stuck.exception().pes)

        job = job.shrink()
        stuck = pool.submit(job.wait_until, job.zeros(1, "int64"), "==", 1)
        time.sleep(0.05)
        job.close()
        assert isinstance(stuck.exception(), ws.Error)
    """
    assert run_pes(1, code) == ["(0,)"]


def test_an_exception_in_a_with_block_reaches_the_other_pes():
    code = """
    try:
        with ws.Job(timeout=120) as job:
            if job.my_pe() == 1:
                raise KeyError
            job.barrier()
    except (KeyError, ws.PeerError) as error:
        print(type(error).__name__, getattr(error, "pes", "-"))
    """
    assert run_pes(2, code) == ["KeyError -", "PeerError (1,)"]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_timeout_must_be_positive(timeout):
    with pytest.raises(ValueError, match="timeout must be a positive number"):
        ws.Job(timeout=timeout)


def test_the_example_serves_every_request_through_a_kill_and_a_join():
    example = [sys.executable, str(ROOT / "examples/python/disaggregated_serving.py")]
    lines, errors = run([RUN[0], "-n", "4", "--keep-going", *example], OPENBLAS_NUM_THREADS="1")
    expected = {f"request {n} decoded, in a job of {3 if 4 <= n < 8 else 4}" for n in range(12)}
    # The request before the kill is served again if some PE had not seen its end.
    served = set(lines) - {"request 3 decoded, in a job of 3"}
    assert served == {"lost PE 0; going on with (1, 2, 3)", *expected}
    assert errors == "warpshmem-run: PE 0 was killed by signal 9 (Killed)\n"


def test_the_manuals_program_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.S)
    errors = run([RUN[0], "-n", "4", "--keep-going", sys.executable, "-c", code])[1]
    assert errors == "warpshmem-run: PE 0 was killed by signal 9 (Killed)\n"


def test_a_process_may_exit_with_its_proxy_running():
    assert run_pes(2, "print(ws.Job(timeout=120).n_pes())", **OVER_TCP) == ["2"] * 2


def test_the_manuals_program_on_windows_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/windows.md").read_text(), re.S)
    assert run([*RUN, sys.executable, "-c", code], OPENBLAS_NUM_THREADS="1") == ([], "")
