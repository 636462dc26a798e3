"""The command `fabric`: the proxy between two PEs, in turn with two processes on bare libfabric."""

from __future__ import annotations

import argparse
import os

from .results import UNITS, Figures, Record, Row, Series, log, print_table, write_json
from .running import run_job

MOST_ADDED_MICROSECONDS = 12
LEAST_SHARE_OF_BANDWIDTH = 0.8
LEAST_MILLION_PUTS = 20


def judge(row: Row, provider: str, figures: Figures) -> Record:
    case, operation = row["case"], row["operation"]
    is_bulk, is_stream_of_calls = operation in ("put", "get"), int(row["window"]) > 1
    column = "gb_per_s" if is_bulk else "mcalls_per_s" if is_stream_of_calls else "median_us"
    ours = figures.median(provider, 2, case, column) or 0
    floor, target, holds = None, "-", None
    if is_bulk:
        # The provider's bandwidth is that of its faster way to move the data.
        ways = ("send", "write" if operation == "put" else "read")
        rates = (figures.median(provider, 2, f"fabric/{way}/64MiB", column) for way in ways)
        floor = max(filter(None, rates), default=None)
        target = f"{LEAST_SHARE_OF_BANDWIDTH:.0%} of floor"
        holds = floor and ours >= LEAST_SHARE_OF_BANDWIDTH * floor
    elif operation == "ping-pong":
        floor = figures.median(provider, 2, "fabric/send/8B")
        target = f"floor + {MOST_ADDED_MICROSECONDS}"
        holds = floor and ours <= floor + MOST_ADDED_MICROSECONDS
    elif operation == "p" and is_stream_of_calls:
        target, holds = f">= {LEAST_MILLION_PUTS}", ours >= LEAST_MILLION_PUTS
    if row["scope"] == "host":
        target, holds = "-", None
    found = {"case": case, "provider": provider, "unit": UNITS[column], "ours": ours}
    return found | {"floor": floor, "target": target, "holds": holds}


def measure(provider: str, args: argparse.Namespace) -> Series:
    programs, series = args.build / "bin", Series(provider, 2)
    perftest = [f"{programs}/warpshmem-perf", "--suite=proxy", "--csv", f"--time={args.time}"]
    commands = {
        "libfabric": [f"{programs}/warpshmem-fabric-floor", provider],
        "the proxy": [f"{programs}/warpshmem-run", "-n", "2", *perftest],
    }
    env = dict(os.environ, NVSHMEM_DISABLE_P2P="1", NVSHMEM_LIBFABRIC_PROVIDER=provider)
    for name, command in list(commands.items()) * args.rounds:
        rows, problem = run_job(command, env, args.timeout)
        series.rows += rows or []
        if problem:
            series.failures.append(f"{name} on {provider} failed: {problem}")
            log(series.failures[-1])
            break
    return series


def command_fabric(args: argparse.Namespace) -> int:
    write_json(args.json, {})  # a bad path shows before the runs
    everything = [measure(provider, args) for provider in dict.fromkeys(args.providers)]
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
