"""The command `fabric`: the proxy between two PEs, in turn with two processes on bare libfabric."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import NamedTuple

from .results import UNITS, Figures, Record, Row, Series, log, print_table, write_json
from .running import run_job

MOST_ADDED_MICROSECONDS = 6
LEAST_SHARE = {"put": 0.85, "get": 0.8, "random-put": 0.7, "ordinary-put": 0.8, "ordinary-get": 0.8}
ENOUGH_GB_PER_S = 8.6  # for a put, whatever the floor
LEAST_MILLION_CALLS = {"p": 20, "random-p": 8}
PROVIDERS_WITH_WORKERS = ("tcp", "net")

Figure = Callable[[str], float | None]  # of a case, in the unit of the case that is judged


class Setup(NamedTuple):
    provider: str
    workers: int

    @property
    def name(self) -> str:
        return f"{self.provider}, {self.workers} workers" if self.workers else self.provider


def column_of(row: Row) -> str:
    if row["operation"] in (*LEAST_SHARE, "put-signal"):
        return "gb_per_s"
    return "mcalls_per_s" if int(row["window"]) > 1 else "median_us"


def floor_of(row: Row, figure: Figure) -> float | None:
    """The bare provider's figure, or for an awkward transfer that of our own plain one."""
    operation = row["operation"]
    if operation in ("put", "get"):
        ways = ("send", "write" if operation == "put" else "read")
        return max(filter(None, (figure(f"fabric/{way}/64MiB") for way in ways)), default=None)
    if operation in ("random-put", "put-signal"):
        return figure("put/host/64MiB" if row["scope"] == "host" else "put/block/1x256/64MiB")
    if operation.startswith("ordinary-"):
        return figure(row["case"].removeprefix("ordinary-"))
    return figure("fabric/send/8B") if operation == "ping-pong" else None


def target_of(row: Row, ours: float, floor: float | None) -> tuple[str, bool | None]:
    operation, scope = row["operation"], row["scope"]
    if scope == "host" or (scope == "stream" and operation in ("put", "get")):
        return "-", None
    if share := LEAST_SHARE.get(operation):
        target, holds = f"{share:.0%} of floor", ours >= share * floor if floor else None
        if operation == "put":
            return f"{target} or {ENOUGH_GB_PER_S}", ours >= ENOUGH_GB_PER_S or holds
        return target, holds
    if operation == "ping-pong":
        most = MOST_ADDED_MICROSECONDS
        return f"floor + {most}", ours <= floor + most if floor else None
    if (least := LEAST_MILLION_CALLS.get(operation)) and int(row["window"]) > 1:
        return f">= {least}", ours >= least
    return "-", None


def judge(row: Row, setup: str, figures: Figures) -> Record:
    column = column_of(row)
    ours = figures.median(setup, 2, row["case"], column) or 0
    floor = floor_of(row, lambda case: figures.median(setup, 2, case, column))
    target, holds = target_of(row, ours, floor)
    found = {"case": row["case"], "provider": setup, "unit": UNITS[column], "ours": ours}
    return found | {"floor": floor, "target": target, "holds": holds}


def measure(setup: Setup, args: argparse.Namespace) -> Series:
    programs, series = args.build / "bin", Series(setup.name, 2)
    perftest = [f"{programs}/warpshmem-perf", "--suite=proxy", "--csv", f"--time={args.time}"]
    perftest += [f"--case={case}" for case in args.case]
    threads = str(max(setup.workers, 1))
    commands = {
        "libfabric": [f"{programs}/warpshmem-fabric-floor", setup.provider, threads],
        "the proxy": [f"{programs}/warpshmem-run", "-n", "2", *perftest],
    }
    env = dict(os.environ, NVSHMEM_DISABLE_P2P="1", NVSHMEM_LIBFABRIC_PROVIDER=setup.provider)
    env["WARPSHMEM_PROXY_WORKERS"] = str(setup.workers)
    for name, command in list(commands.items()) * args.rounds:
        rows, problem = run_job(command, env, args.timeout)
        series.rows += rows or []
        if problem:
            series.failures.append(f"{name} on {setup.name} failed: {problem}")
            log(series.failures[-1])
            break
    return series


def command_fabric(args: argparse.Namespace) -> int:
    write_json(args.json, {})  # a bad path shows before the runs
    setups = dict.fromkeys(
        Setup(provider, workers if provider in PROVIDERS_WITH_WORKERS else 0)
        for provider in args.providers
        for workers in args.workers
    )
    everything = [measure(setup, args) for setup in setups]
    figures, results = Figures(everything), []
    for series in everything:
        cases = {r["case"]: r for r in series.rows if "operation" in r and r["check"] != "WRONG"}
        results += [judge(row, series.library, figures) for row in cases.values()]
        for machine in {row["gpu"] or row["cpu"] for row in cases.values()}:
            print(f"{series.library}: 2 PEs on one {machine}")
    write_json(args.json, {"comparisons": results, "runs": everything})
    labels = {"case": "case", "provider": "provider", "unit": "unit", "ours": "proxy"}
    print_table(results, **labels, floor="floor", target="target", holds="holds")
    return int(any(series.failures for series in everything))
