"""Running each library's build of the perftest, past hangs and crashes."""

from __future__ import annotations

import argparse
import fnmatch
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .libraries import BUILT_AGAINST, OURS, PEER_NAMED, PEERS, Peer
from .results import Row, Series, log, parse_rows

MOST_FAILURES = 3  # of one library at one PE count, before it is given up there


def run_job(
    command: Sequence[str],
    env: dict[str, str],
    silence: float,
    end: float = math.inf,
    delay: float = 0,
) -> tuple[list[Row] | None, str]:
    """Give the job's rows and, if it failed, why.

    It may print nothing for `silence` seconds, and at its start for `delay` more.
    """
    # Files, since a PE that cannot be ended would keep a pipe open.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        job = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            heard, printed = time.monotonic() + delay, 0
            while job.poll() is None and time.monotonic() < min(heard + silence, end):
                time.sleep(0.05)
                if (size := os.fstat(out.fileno()).st_size) != printed:
                    heard, printed = time.monotonic(), size
            status = job.returncode
        finally:
            job.terminate()  # the launcher then ends its PEs and its MPS daemon
            try:
                job.wait(15)
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGKILL)
                job.wait()
        out.seek(0)
        err.seek(0)
        problem = f"no result for {silence:g} s" if status is None else f"exit status {status}"
        problem = "\n  ".join([problem, *err.read().splitlines()[-8:]])
        return parse_rows(out.read()), "" if status == 0 else problem


def peer_program(peer: Peer, args: argparse.Namespace) -> Path:
    """It is built if it is missing."""
    given = getattr(args, f"{peer.key}_program")
    program: Path = given or args.build / f"bin/{peer.benchmark}-{peer.key}"
    if given or program.exists():
        log(f"using {program} on {peer.home()}; after a change to either, build it again")
    else:
        peer.build_perftest(program, args.arch)
    return program


def find_programs(args: argparse.Namespace) -> dict[str, Path]:
    """The perftest of each library."""
    programs = {OURS: args.program or args.build / "bin/warpshmem-perf"}
    return programs | {peer.name: peer_program(peer, args) for peer in PEERS if not args.ours_only}


def matches(case: str, *patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(f"{case}/".lower(), f"{p.rstrip('/')}/*") for p in patterns)


def family_of(case: str) -> str:
    """Its first two words: a call that fails at one size or grid is likely to at the next."""
    return "/".join(case.split("/")[:2])


def job_environment(library: str) -> dict[str, str]:
    env = dict(os.environ, NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME="lo", NVSHMEM_REMOTE_TRANSPORT="none")
    if peer := BUILT_AGAINST.get(library.lower()):
        paths = [str(peer.home() / "lib"), env.get("LD_LIBRARY_PATH", "")]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    return env


@dataclass(frozen=True)
class Runner:
    args: argparse.Namespace
    programs: dict[str, Path]
    options: Sequence[str] = ()  # for the perftest
    family: Callable[[str], str] = str  # cases of one family are given up together
    end: float = math.inf  # by time.monotonic(); a job that it cuts short has not failed

    def run(self, series: Series, cases: Sequence[str]) -> None:
        """Run every case once. After a hang or a crash, go on without the family that caused it."""
        start = time.monotonic()
        lacks = PEER_NAMED[series.library].lacks if series.library in PEER_NAMED else ()
        pending = [c for c in cases if c not in series.given_up and not c.startswith(lacks)]
        while pending and time.monotonic() < self.end:
            rows, problem = self.run_one_job(series, pending)
            series.rows += rows or []
            if not problem or time.monotonic() >= self.end:
                break
            if rows:
                pending = pending[pending.index(rows[-1]["case"]) + 1 :]
            place = (
                "at the start" if rows is None else f"in {pending[0]}" if pending else "at the end"
            )
            log(f"{series.library} with {series.pes} PEs failed {place}: {problem}")
            series.failures.append(f"{place}: {problem}")
            hopeless = rows is None or len(series.failures) >= MOST_FAILURES
            series.given_up += [
                case for case in pending if hopeless or self.family(case) == self.family(pending[0])
            ]
            pending = [case for case in pending if case not in series.given_up]
        took = time.monotonic() - start
        log(f"{series.pes} PEs, {series.library}, {len(cases)} cases: {took:.1f} s")

    def run_one_job(self, series: Series, cases: Sequence[str]) -> tuple[list[Row] | None, str]:
        with tempfile.TemporaryDirectory() as rendezvous:
            command = [str(self.args.build / "bin/warpshmem-run"), "-n", str(series.pes)]
            command += [str(self.programs[series.library]), *self.options]
            command += [f"--exact={','.join(cases)}"]
            command += ["--csv", f"--rendezvous={rendezvous}", f"--time={self.args.time}"]
            return run_job(command, job_environment(series.library), self.args.timeout, self.end)


def print_machines(everything: Sequence[Series]) -> None:
    template = "{library}: {pes} PEs, {pes_on_gpu} on one {gpu}, MPS {mps}, route {route}"
    for series in everything:
        for line in sorted({template.format_map(row) for row in series.rows}):
            print(line if series.rows[0]["gpu"] else f"{series.library}: {series.pes} PEs, no GPU")
    for peer in PEERS:
        warn_of_other_versions(peer, everything)


def warn_of_other_versions(peer: Peer, everything: Sequence[Series]) -> None:
    ran = {row["library"] for s in everything if s.library == peer.name for row in s.rows}
    for other in ran - {f"{peer.name} {peer.version}"}:
        log(f"this was {other}, but our peer is {peer.version}; set {peer.name}_HOME")
