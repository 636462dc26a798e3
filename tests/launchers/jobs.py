"""Jobs of launched_pe under each launcher, and what every rank of them left. pe.c has the steps."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cluster

BUILD = Path(os.environ["BUILD"])
HERE = Path(__file__).resolve().parent
HOST = socket.gethostname
# What a busy machine may add to any time that a test expects.
SLACK = 10
BY_ID = "0:make_id init_by_id"


@dataclass(frozen=True)
class Layout:
    """How many PEs each node has. Ranks fill node-a first."""

    on_a: int
    on_b: int = 0

    @property
    def size(self) -> int:
        return self.on_a + self.on_b

    @property
    def hosts(self) -> str:
        cluster.require_isolation()
        return f"node-a:{self.on_a},node-b:{self.on_b}"

    def line_of(self, pe: int, *, p2p: bool = True) -> str:
        """What the step `check` prints there."""
        node = range(self.on_a) if pe < self.on_a else range(self.on_a, self.size)
        routes = ["p2p" if p2p and peer in node else "proxy" for peer in range(self.size)]
        routes[pe] = "self"
        return f"PE {pe} of {self.size}, {len(node)} on its node, routes {' '.join(routes)}\n"


ONE_NODE = Layout(3)
TWO_NODES = Layout(2, 2)

Words = list[str]
# Gives the words to put before the program, once for each command that starts the job.
Launcher = Callable[[Layout], list[Words]]


def warpshmem_run(layout: Layout) -> list[Words]:
    return [[str(BUILD / "bin/warpshmem-run"), "--no-mps", "-n", str(layout.size)]]


def by_hand(layout: Layout) -> list[Words]:
    """No launcher: the program has to use a unique id."""
    return [
        [*(cluster.on_node_b() if pe >= layout.on_a else []), "env", f"TEST_RANK={pe}"]
        for pe in range(layout.size)
    ]


def as_warpshmem_run(layout: Layout) -> list[Words]:
    """Its variables without its supervision, and one command for each rank."""
    job = ["env", f"WARPSHMEM_JOB={secrets.token_hex(24)}", f"WARPSHMEM_SIZE={layout.size}"]
    return [[*job, f"WARPSHMEM_RANK={pe}"] for pe in range(layout.size)]


def mpirun(layout: Layout, program: str = os.environ.get("MPIRUN", "mpirun")) -> list[Words]:
    cluster.require_programs(program)
    interface = "wire" if layout.on_b else "lo"
    words = ["env", f"OMPI_MCA_oob_tcp_if_include={interface}", "OMPI_MCA_pml=ob1"]
    words += [program, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    if layout.on_b:
        words += ["--mca", "plm_rsh_agent", str(HERE / "remote.sh"), "--host", layout.hosts]
    # Open MPI 5 puts its own libraries first on other nodes, and its libfabric with them.
    libraries = f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"
    return [[*words, "-n", str(layout.size), "env", libraries]]


def hydra(layout: Layout) -> list[Words]:
    cluster.require_programs("mpiexec.hydra")
    where = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    if layout.on_b:
        where = ["-launcher", "ssh", "-launcher-exec", str(HERE / "remote.sh")]
        where += ["-hosts", layout.hosts]
    return [["env", "UCX_TLS=self,sm", "mpiexec.hydra", *where, "-n", str(layout.size)]]


def srun(layout: Layout, mpi: str) -> list[Words]:
    cluster.start_slurm()
    nodes = "node-a,node-b" if layout.on_b else "node-a"
    counts = [f"--ntasks={layout.size}", f"--ntasks-per-node={layout.on_a}"]
    return [["srun", "--quiet", f"--mpi={mpi}", f"--nodelist={nodes}", *counts]]


def srun_pmix(layout: Layout) -> list[Words]:
    return srun(layout, "pmix")


def srun_pmi2(layout: Layout) -> list[Words]:
    return srun(layout, "pmi2")


def load_mpi(name: str) -> str:
    """The step that loads "openmpi" or "mpich"."""
    module = BUILD / f"lib/libmpi_user_{name}.so"
    if not module.exists():
        raise unittest.SkipTest(f"{module.name} is not built")
    return f"load_mpi={module}"


class Job:
    """Starts at once. record.sh explains `hold`."""

    def __init__(
        self, starts: list[Words], size: int, steps: Words, hold: bool, variables: dict[str, str]
    ) -> None:
        self.size = size
        self.ranks = range(size)
        # A wrapper that has outlived its launcher may write its status while the folder goes.
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self.scratch.name)
        settings = {"WARPSHMEM_BACKEND": "cpu", "TEST_SIZE": str(size)}
        if not cluster.is_isolated():
            settings["NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"] = "=lo"
        program = ["env", *(f"{name}={value}" for name, value in (settings | variables).items())]
        program += [HERE / "record.sh", self.folder, "hold" if hold else "pass"]
        program += [BUILD / "bin/launched_pe", *steps]
        with (self.folder / "launcher").open("a") as log:
            self.processes = [
                subprocess.Popen(
                    [*start, *program],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
                for start in starts
            ]

    def __str__(self) -> str:
        names = [f"{pe}.{kind}" for pe in self.ranks for kind in ("status", "out", "err")]
        return "".join(f"\n{n}: {text}" for n in ["launcher", *names] if (text := self.read(n)))

    def read(self, name: str) -> str:
        file = self.folder / name
        return file.read_text(errors="replace") if file.exists() else ""

    def time_of(self, name: str) -> float:
        return (self.folder / name).stat().st_mtime

    def errors(self) -> str:
        return "".join(self.read(f"{pe}.err") for pe in self.ranks)

    def signal(self, name: str) -> None:
        """Ends the step `await=name`."""
        (self.folder / name).touch()

    def await_files(self, kind: str, pes: Iterable[int], seconds: float = 60) -> list[int]:
        """The number in the "mark" or "status" of each PE, once all have written it."""
        names = [f"{pe}.{kind}" for pe in pes]
        cluster.wait_until(
            lambda: all(self.read(name) for name in names), lambda: f"{names}:{self}", seconds
        )
        return [int(self.read(name)) for name in names]

    def finish(self, seconds: float = 60) -> int:
        """The launcher's exit status, or the highest of several."""
        self.signal("release")
        cluster.wait_until(
            lambda: all(process.poll() is not None for process in self.processes),
            lambda: f"the launcher:{self}",
            seconds,
        )
        return max(abs(process.returncode) for process in self.processes)

    def close(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + 3
            for process in self.processes:
                if process.poll() is None:
                    os.killpg(process.pid, number)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(max(0, deadline - time.monotonic()))
        self.scratch.cleanup()


class JobTest(unittest.TestCase):
    def start(
        self,
        launcher: Launcher,
        layout: Layout,
        steps: str | Words,
        *,
        hold: bool = True,
        **variables: str,
    ) -> Job:
        words = steps.split() if isinstance(steps, str) else steps
        job = Job(launcher(layout), layout.size, words, hold, variables)
        self.addCleanup(job.close)
        return job

    def expect_output(self, job: Job, output: Callable[[int], str], seconds: float = 60) -> None:
        """The launcher reports success, and every PE has printed this."""
        self.assertEqual(job.finish(seconds), 0, job)
        for pe in job.ranks:
            self.assertEqual(job.read(f"{pe}.out"), output(pe), job)

    def expect_success(self, job: Job, output: Callable[[int], str], seconds: float = 60) -> None:
        """The same, with no message from any PE."""
        self.expect_output(job, output, seconds)
        self.assertEqual(job.errors(), "")

    def expect_failure(
        self,
        job: Job,
        parts: Words | Callable[[int], Words],
        *,
        pes: Sequence[int] | None = None,
        after: float = 0,
        within: float = SLACK,
        since: float | None = None,
    ) -> None:
        """Each of `pes` ends by itself with status 1 and an error that holds `parts`.

        That takes between `after` and `within` seconds from `since`, or from the start of the PEs.
        """
        pes = job.ranks if pes is None else pes
        self.assertEqual(job.await_files("status", pes), [1] * len(pes), job)
        begun = [job.time_of(f"{pe}.begun") for pe in pes] if since is None else [since]
        for pe in pes:
            for part in ["warpshmem error", *(parts(pe) if callable(parts) else parts)]:
                self.assertIn(part, job.read(f"{pe}.err"), job)
            self.assertGreaterEqual(job.time_of(f"{pe}.status") - min(begun), after, job)
            self.assertLess(job.time_of(f"{pe}.status") - max(begun), within, job)
        self.assertNotEqual(job.finish(), 0, job)
