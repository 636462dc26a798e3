"""A dead rank or a timeout is an exception on the others, and a new process group can follow."""

import re
import sys

import pytest
from jobs import ROOT, RUN, run
from programs import ON_GPU, OVER_PROXY, program

# Under MPS, a kill could harm the other clients of the GPU.
SURVIVING = [RUN[0], "--keep-going", "--no-mps", "-n", "3"]
REGROUP = """
        def regroup(survivors):
            rank = survivors.index(dist.get_rank())
            dist.destroy_process_group()
            assert not ws.is_initialized()
            store = f"file://{sys.argv[1]}"
            dist.init_process_group("warpshmem", store, rank=rank, world_size=len(survivors))
            say("then", total())
            dist.destroy_process_group()
"""


def test_the_manuals_survivors_go_on(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.S)
    code = next(block for block in blocks if "DistBackendError" in block)
    monkeypatch.chdir(tmp_path)
    out, err = run([*SURVIVING, sys.executable, "-c", code])
    assert "".join(out).count("2.0") == 2
    assert "PE 2" in err


@pytest.mark.parametrize("settings", [{}, OVER_PROXY], ids=["p2p", "proxy"])
def test_a_death_ends_every_kind_of_wait(settings, tmp_path):
    out, _ = run([*SURVIVING, *program(REGROUP + """
        dist.init_process_group("warpshmem", "warpshmem://")
        rank, unused = dist.get_rank(), dist.new_group()
        tensor = torch.ones(1 << 20, device=DEVICE)
        if rank != 2:
            dist.send(tensor, 1) if rank == 0 else dist.recv(tensor, 0)
        dist.barrier()
        if rank == 0:
            time.sleep(1)
            os.kill(os.getpid(), 9)

        def fails(wait):
            try:
                wait()
            except dist.DistBackendError as error:
                return "PE 0" in str(error)

        work = dist.irecv(tensor, 0) if rank == 1 else dist.all_reduce(tensor, async_op=True)
        connecting = fails(lambda: total(unused)) is not None  # the store may be missed first
        waiting = fails(lambda: work.wait(timedelta(seconds=60)))
        say(connecting, waiting, fails(total), fails(dist.barrier), fails(dist.new_group))
        try:
            ws.barrier()
        except ws.PeerError as error:
            say("package", error.pes)
        regroup([1, 2])
        """), str(tmp_path / "store")], **settings)  # fmt: skip
    assert out == ["True True True True True"] * 2 + ["package (0,)"] * 2 + ["then 3"] * 2


def test_a_timeout_raises_on_every_rank(tmp_path):
    out, _ = run([*RUN, *program(REGROUP + """
        dist.init_process_group("warpshmem", "warpshmem://")
        total()
        if dist.get_rank() == 0:
            dist.group.WORLD.set_timeout(timedelta(seconds=1))
        else:
            while not warpshmem.torch._membership.extension().has_job_failed():
                time.sleep(0.05)
        try:
            total()
        except dist.DistBackendError as error:
            say("rank 0 of group 0: all_reduce has not ended within its timeout" in str(error))
        regroup([0, 1])
        """), str(tmp_path / "store")])  # fmt: skip
    assert out == ["True"] * 2 + ["then 3"] * 2


def test_an_abort_from_another_thread_ends_a_wait(tmp_path):
    out, _ = run([*RUN, *program("""
        import threading
        from torch.distributed.distributed_c10d import _abort_process_group
        dist.init_process_group("warpshmem", "warpshmem://")
        rank, tensor = dist.get_rank(), torch.ones(1, device=DEVICE)
        dist.send(tensor, 1) if rank == 0 else dist.recv(tensor, 0)
        aborter = threading.Timer(0.5, _abort_process_group if rank == 0 else lambda: None)
        aborter.start()
        try:
            dist.barrier() if rank == 0 else dist.irecv(tensor, 0).wait(timedelta(seconds=60))
        except dist.DistBackendError as error:
            say("has aborted the group" in str(error))
        aborter.join()
        if rank == 1:
            dist.destroy_process_group()
        dist.init_process_group("warpshmem", f"file://{sys.argv[1]}", rank=rank, world_size=2)
        say("then", total())
        """), str(tmp_path / "store")])  # fmt: skip
    assert out == ["True"] * 2 + ["then 3"] * 2


@pytest.mark.parametrize("has_returned", [True, False])
def test_only_a_call_that_has_returned_unfinished_interrupts_the_program(has_returned):
    out, _ = run([*SURVIVING, *program(f"""
        dist.init_process_group("warpshmem", "warpshmem://")
        total()
        if dist.get_rank() == 2:
            time.sleep(1)
            os.kill(os.getpid(), 9)
        try:
            if {has_returned} and {ON_GPU}:
                dist.all_reduce(torch.ones(1, device=DEVICE))
            elif {has_returned}:  # the CPU backend has no such calls
                warpshmem.torch._membership._has_package_calls_on_gpu = lambda: True
            while not warpshmem.torch._membership.extension().has_job_failed():
                time.sleep(0.01)
            time.sleep(0.1)
            say("undisturbed")
        except dist.DistBackendError as error:
            say("interrupted", "PE 2" in str(error))
        dist.destroy_process_group()
        """)])  # fmt: skip
    assert out == ["interrupted True" if has_returned else "undisturbed"] * 2


def test_destroy_raises_a_failure_that_has_cut_a_returned_call_short():
    out, _ = run([*SURVIVING, *program(f"""
        dist.init_process_group("warpshmem", "warpshmem://")
        total()
        if dist.get_rank() == 2:
            time.sleep(1)
            os.kill(os.getpid(), 9)
        try:
            if {ON_GPU}:
                dist.all_reduce(torch.ones(1, device=DEVICE))
            else:
                warpshmem.torch._membership._has_package_calls_on_gpu = lambda: True
            dist.destroy_process_group()
        except dist.DistBackendError:
            if dist.is_initialized():
                dist.destroy_process_group()
            say("raised", ws.is_initialized())
        """)])  # fmt: skip
    assert out == ["raised False"] * 2


def test_a_job_that_the_program_has_started_still_ends_with_a_rank():
    out, err = run([*SURVIVING, *program("""
        ws.init()
        dist.init_process_group("warpshmem", "warpshmem://")
        if dist.get_rank() == 2:
            os.kill(os.getpid(), 9)
        try:
            total()
        finally:
            say("went on")
        """)], status=1)  # fmt: skip
    assert out == []
    assert "PE 2" in err
