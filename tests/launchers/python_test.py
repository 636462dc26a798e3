"""The Python package's plain init() under the real launchers, on two nodes."""

import os
import subprocess
import unittest

import cluster
import jobs
from jobs import BUILD, Layout, Words

PYTHON = os.environ["PYTHON"]
LAYOUT = Layout(2, 2)
RING = """
import os
import warpshmem as ws
try:
    ws.init()
except ws.Error as error:
    os.write(1, f"refused: {error}\\n".encode())
    raise SystemExit
me, word = ws.my_pe(), ws.zeros(1, "int32")
right = (me + 1) % ws.n_pes()
ws.atomic(word, "set", me, right)
ws.barrier()
os.write(1, f"{me} got {ws.fetch(word, me)}, sent by {ws.route(right)}\\n".encode())
"""
RING_OF_FOUR = [
    "0 got 3, sent by p2p",
    "1 got 0, sent by proxy",
    "2 got 1, sent by p2p",
    "3 got 2, sent by proxy",
]
SURVIVE = """
import os, signal, time
import warpshmem as ws
signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # by which MPICH tells of a death
job = ws.Job(timeout=60)
try:
    job.barrier()
    if job.my_pe() == 1:
        os.kill(os.getpid(), 9)
    job.barrier()
except ws.PeerError:
    time.sleep(3)  # for the launcher to kill us, if it would
    with job, job.shrink() as shrunk:
        os.write(1, f"{shrunk.parent_pes}\\n".encode())
"""


def output_of(starts: list[Words], *wrapper: str, code: str = RING) -> list[str]:
    (start,) = starts
    settings = ["env", f"PYTHONPATH={BUILD}/python", "WARPSHMEM_BACKEND=cpu", "OMP_NUM_THREADS=1"]
    result = subprocess.run(
        [*start, *settings, *wrapper, PYTHON, "-c", code],
        stdin=subprocess.DEVNULL,
        text=True,
        capture_output=True,
        timeout=240,
        check=False,
    )
    assert result.returncode == 0 or code is SURVIVE, result.stdout + result.stderr
    return sorted(result.stdout.splitlines())


class Python(unittest.TestCase):
    def test_each_launcher_is_found(self) -> None:
        for launcher in (jobs.srun_pmix, jobs.srun_pmi2, jobs.mpirun, jobs.hydra):
            with self.subTest(launcher.__name__):
                self.assertEqual(output_of(launcher(LAYOUT)), RING_OF_FOUR)

    def test_plain_srun_raises_and_names_the_flag(self) -> None:
        lines = output_of(jobs.srun(LAYOUT, "none"))
        self.assertEqual(len(lines), LAYOUT.size, lines)
        for line in lines:
            self.assertRegex(line, "^refused: .*srun --mpi=pmix")


class Survivors(unittest.TestCase):
    def test_each_launcher_leaves_them_running_with_its_flag(self) -> None:
        flags = {
            jobs.srun_pmi2: "--kill-on-bad-exit=0",
            jobs.mpirun: "--enable-recovery",
            jobs.hydra: "-disable-auto-cleanup",
        }
        for launcher, flag in flags.items():
            with self.subTest(launcher.__name__):
                (start,) = launcher(LAYOUT)
                start.insert(start.index("-n") if "-n" in start else len(start), flag)
                lines = output_of([start], code=SURVIVE)
                self.assertEqual(lines.count("(0, 2, 3)"), 3, lines)


class Torchrun(unittest.TestCase):
    def test_its_ranks_count_where_srun_started_it(self) -> None:
        torchrun = [PYTHON, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
        torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=node-a:29400", "--no-python"]
        self.assertEqual(output_of(jobs.srun_pmix(Layout(1, 1)), *torchrun), RING_OF_FOUR)


if __name__ == "__main__":
    cluster.main()
