"""Starting Python programs as jobs."""

import contextlib
import os
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import warpshmem as ws

ROOT = Path(__file__).resolve().parents[2]
# On a loaded machine, importing PyTorch alone can take minutes.
SECONDS = int(os.environ.get("PROGRAM_SECONDS", "300"))
RUN = [f"{ws.prefix()}/bin/warpshmem-run", "-n", "2"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
# Everything stays on loopback, and Open MPI runs in a small container.
SETTINGS = {
    "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}


def python(code: str) -> list[str]:
    return [sys.executable, "-c", "import warpshmem as ws\n" + textwrap.dedent(code)]


@contextlib.contextmanager
def started(command: list[str], **settings: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command,
        env=os.environ | SETTINGS | settings,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as job:
        try:
            yield job
        finally:
            job.terminate()  # a launcher then ends its PEs
            try:
                job.wait(15)
            except subprocess.TimeoutExpired:
                job.kill()


def run(command: list[str], status: int = 0, **settings: str) -> tuple[list[str], str]:
    """The sorted lines of the output, and the error stream."""
    with started(command, **settings) as job:
        try:
            out, err = job.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired as late:
            said = b"".join(filter(None, (late.stdout, late.stderr))).decode(errors="replace")
            raise AssertionError(f"no end within {SECONDS} s\n{said}") from None
    assert job.returncode == status, f"exit status {job.returncode}\n{out}{err}"
    return sorted(out.splitlines()), err
