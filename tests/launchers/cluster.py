"""Two nodes on one machine, and Slurm on them.

As root, a test runs as node-a in network, process, mount and host-name namespaces of its own. So
nothing that it starts can reach the machine's network, daemons or cgroups, or outlive it.
"""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path

ADDRESSES = {"node-a": "10.77.0.1", "node-b": "10.77.0.2"}
SKIPPED = 77
UNSHARE = ["unshare", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Empty in a test: the sockets of munge, D-Bus and syslog, the cgroups, and where daemons write.
HIDDEN = ["/run", "/sys/fs/cgroup", "/dev/shm", "/var/log", "/var/spool"]
# A test may itself run inside a launcher's job, which the test's launchers must not join.
LAUNCHER_VARIABLES = ("SLURM_", "PMI_", "PMIX_", "PRTE_", "OMPI_", "HYDRA_", "PBS_", "LSB_")


def run(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(
        command, input=stdin, text=True, capture_output=True, timeout=60, check=False
    )
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def wait_until(holds: Callable[[], object], what: Callable[[], str], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what()}")
        time.sleep(0.01)


def require_programs(*names: str) -> None:
    for name in names:
        if shutil.which(name) is None:
            raise unittest.SkipTest(f"{name} is missing; scripts/install-deps installs it")


def namespaces() -> list[str]:
    kinds = ("net", "uts", "ipc", "pid", "mnt")
    return [str(Path("/proc/self/ns", kind).readlink()) for kind in kinds]


@functools.cache
def is_isolated() -> bool:
    """Whether this process shares no namespace with the one that main() began in."""
    outer = os.environ.get("TEST_OUTER_NAMESPACES", "").split()
    return len(outer) == len(namespaces()) and not set(outer) & set(namespaces())


def require_isolation() -> None:
    if not is_isolated():
        raise unittest.SkipTest("it takes root, and a kernel that lets root make namespaces")


@functools.cache
def node_b() -> str:
    """The id of a process on node-b, which a veth pair named "wire" joins to node-a."""
    require_isolation()
    holder = subprocess.Popen(["unshare", "--net", "--uts", "sleep", "infinity"])
    program = Path(f"/proc/{holder.pid}/comm")
    wait_until(lambda: program.read_text() == "sleep\n", lambda: "node-b's namespaces")
    os.environ["NODE_B"] = pid = str(holder.pid)
    run("ip", "link", "add", "name", "wire", "type", "veth", "peer", "name", "wire", "netns", pid)
    entries = {"node-a": [], "node-b": ["nsenter", "--target", pid, "--net", "--uts"]}
    for name, entry in entries.items():
        steps = f"link set lo up\nlink set wire up\naddr add {ADDRESSES[name]}/24 dev wire\n"
        run(*entry, "ip", "-batch", "-", stdin=steps)
        run(*entry, "hostname", name)
    wait_until(
        lambda: all("state UP" in run(*e, "ip", "link", "show", "wire") for e in entries.values()),
        lambda: "the wire",
    )
    return pid


def on_node_b(*, own_name: bool = True) -> list[str]:
    """The words that go before a command to run it there."""
    return ["nsenter", "--target", node_b(), "--net", *(["--uts"] if own_name else [])]


@contextlib.contextmanager
def wire_cut(match: str = "") -> Iterator[None]:
    """Both nodes drop what comes in, so neither sender learns of it from its own kernel."""
    rules = f"""table inet cut {{ chain in {{
        type filter hook input priority 0; iifname "wire" {match} drop; }}; }}\n"""
    for entry in ([], on_node_b()):
        run(*entry, "nft", "-f", "-", stdin=rules)
    try:
        yield
    finally:
        for entry in ([], on_node_b()):
            run(*entry, "nft", "delete table inet cut")


SLURM_CONF = """ClusterName=test
SlurmctldHost=node-a
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
NodeName=node-a CPUs=16
NodeName=node-b CPUs=16
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:16
"""


@functools.cache
def start_slurm() -> None:
    """The daemons end with the test's namespaces."""
    require_programs("mungekey", "munged", "slurmctld", "slurmd", "srun")
    entries = {"node-a": [], "node-b": on_node_b()}
    folder = Path(tempfile.mkdtemp())
    log = folder / "log"
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
    # slurmd insists on a cgroup plugin. That of version 2 asks systemd for a scope and moves
    # processes; that of version 1 does nothing unless another plugin uses it, and none here does.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")

    daemons = []

    def start(*command: str) -> None:
        with log.open("a") as output:
            daemons.append(subprocess.Popen(command, stdout=output, stderr=output))

    def answers(*command: str) -> str:
        if any(daemon.poll() is not None for daemon in daemons):
            raise AssertionError(f"a daemon has ended:\n{log.read_text()}")
        return subprocess.run(
            command, text=True, capture_output=True, timeout=60, check=False
        ).stdout

    run("mungekey", "--create", "--keyfile", folder / "key")
    files = {"key-file": "key", "socket": "munge.socket", "pid-file": "m.pid", "seed-file": "seed"}
    start("munged", "-F", "-f", *(f"--{option}={folder / name}" for option, name in files.items()))
    wait_until((folder / "munge.socket").exists, log.read_text)
    start("slurmctld", "-D", "-c")
    wait_until(lambda: answers("ss", "-Hltn", "sport", "6817"), log.read_text)
    for name, entry in entries.items():
        (folder / name).mkdir()
        start(*entry, "slurmd", "-D", "-N", name)
    wait_until(lambda: answers("sinfo", "-ht", "idle", "-o", "%D") == "2\n", log.read_text)


def become_node_a() -> None:
    for folder in filter(os.path.isdir, HIDDEN):
        run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", folder)
    scratch = Path("/run/tmp")
    scratch.mkdir()
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    hosts = {"localhost": "127.0.0.1"} | ADDRESSES
    (scratch / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
    run("mount", "--no-mtab", "--bind", scratch / "hosts", "/etc/hosts")
    run("hostname", "node-a")
    run("ip", "link", "set", "lo", "up")
    node_b()


def run_side_by_side(classes: list[str]) -> int:
    """Each gets a process, and so a cluster, of its own."""
    tests = [subprocess.Popen([sys.executable, sys.argv[0], name]) for name in classes]
    statuses = {test.wait() for test in tests}
    return SKIPPED if statuses == {SKIPPED} else int(not statuses <= {0, SKIPPED})


def main() -> None:
    """Runs the classes or tests that the command line names, isolated if that can be."""
    if len(sys.argv) > 2:
        sys.exit(run_side_by_side(sys.argv[1:]))
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for name in [name for name in os.environ if name.startswith(LAUNCHER_VARIABLES)]:
        del os.environ[name]
    probe = [*UNSHARE, "ip", "link", "add", "type", "veth"]
    if is_isolated():
        become_node_a()
    elif subprocess.run(probe, capture_output=True, timeout=60, check=False).returncode == 0:
        os.environ["TEST_OUTER_NAMESPACES"] = " ".join(namespaces())
        # The shell is process 1 there, and reaps the orphans of launchers. All end with it.
        shell = ["sh", "-c", '"$@"; exit $?', "sh"]
        os.execvp(UNSHARE[0], [*UNSHARE, *shell, sys.executable, *sys.argv])
    result = unittest.main(exit=False, verbosity=2, warnings="ignore").result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(SKIPPED if len(result.skipped) >= result.testsRun else 0)
