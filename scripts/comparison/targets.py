"""The command `run`: the named cases, each held against its target."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .libraries import HEADINGS, OURS, PEERS, tool
from .results import UNITS, Figures, Record, Series, advantage, print_table, write_json
from .running import Runner, find_programs, matches, print_machines

COLLECTIVES = ("barrier", "reduce", "alltoall", "fcollect", "moe")


@dataclass(frozen=True)
class Target:
    """Ours must be `factor` times as good as the best peer or the floor, or at most a limit."""

    case: str
    column: Literal["median_us", "gb_per_s", "mcalls_per_s", "gpu_mib"]
    factor: float = 0
    against: Literal["peers", "floor", "limit", "nothing"] = "peers"
    floor: str = ""


TARGETS = (
    Target("init", "median_us", 2),
    Target("gpu-memory", "gpu_mib", 64, "limit"),
    Target("malloc-free/host/4KiB", "median_us", against="nothing"),
    Target("put/block/1x256/8MiB", "gb_per_s", 2.1),
    Target("get/block/1x256/8MiB", "gb_per_s", 2.1),
    Target("put/block/4x1024/16MiB", "gb_per_s", 1.3),
    Target("get/block/4x1024/16MiB", "gb_per_s", 1.3),
    Target("put/block/16x512/16MiB", "gb_per_s", 2.3),
    Target("get/block/16x512/16MiB", "gb_per_s", 2.3),
    Target("put/block/16x512/16MiB+1", "gb_per_s", 18),
    Target("put/warp/16x256/7KiBx256", "gb_per_s", 2.5),
    Target("tma-put/thread/1x1/8MiB", "gb_per_s", 0.95, "floor", "plain-put/block/1x256/8MiB"),
    Target("tma-get/thread/1x1/8MiB", "gb_per_s", 0.95, "floor", "plain-get/block/1x256/8MiB"),
    Target("put/block/256x1024/1MiB", "gb_per_s", 0.97, "floor", "put/memcpy/256MiB"),
    Target("put/stream/256MiB", "gb_per_s", 0.97, "floor", "put/memcpy/256MiB"),
    Target("p/thread/4x1024/4Bx1024", "mcalls_per_s", 1),
    Target("fetch-add/thread/1x1/8B", "median_us", 1),
    Target("p/thread/1x1/4B", "median_us", 1.15),
    Target("ping-pong/thread/1x1/8B", "median_us", 1.3),
    Target("ping-pong/thread/1x1/1KiB", "median_us", 2),
    Target("barrier/block/1x256", "median_us", 2),
    Target("barrier/stream", "median_us", 1.3),
    Target("reduce/block/1x256/32B", "median_us", 3),
    Target("reduce/block/1x256/64KiB", "median_us", 4),
    Target("reduce/stream/1KiB", "median_us", 1.5),
    Target("alltoall/stream/1KiB", "median_us", 1.5),
    Target("fcollect/stream/1KiB", "median_us", 1.5),
    Target("reduce/stream/16MiB", "median_us", 1 / 1.5, "floor", "reduce/memcpy/16MiB"),
    Target("alltoall/stream/16MiB", "median_us", 1 / 1.5, "floor", "alltoall/memcpy/16MiB"),
    Target("fcollect/stream/16MiB", "median_us", 1 / 1.5, "floor", "fcollect/memcpy/16MiB"),
    Target("moe/warp/16x256/14KiB", "median_us", 2),
    Target("moe/warp/16x512/14KiB", "median_us", 2),
    Target("moe/warp/16x1024/14KiB", "median_us", 2),
)


def chosen_targets(patterns: Sequence[str], pes: int) -> list[Target]:
    """Beyond two PEs, only the collectives have targets."""
    if patterns:
        return [t for t in TARGETS if matches(t.case, *patterns)]
    return [t for t in TARGETS if pes <= 2 or t.case.startswith(COLLECTIVES)]


def cases_in_running_order(targets: Sequence[Target], program: Path) -> list[str]:
    wanted = {name for target in targets for name in (target.case, target.floor) if name}
    return tool(program, "--suite=targets", "--list", f"--case={','.join(sorted(wanted))}").split()


def judge(target: Target, pes: int, figures: Figures) -> Record:
    """Above a ratio of 1, ours is better."""
    case, column = target.case, target.column
    ours, floor = (figures.median(OURS, pes, name, column) for name in (case, target.floor))
    theirs = {peer.key: figures.median(peer.name, pes, case, column) for peer in PEERS}
    ratio = advantage(ours, theirs.values(), column)
    if target.against == "limit":
        goal, reached = f"<= {target.factor:g}", ours
        holds = ours is not None and ours <= target.factor
    else:
        to_floor = target.against == "floor"
        goal = f"{target.factor:.0%} of floor" if to_floor else f"{target.factor:g}x"
        reached = advantage(ours, [floor], column) if to_floor else ratio
        holds = reached is not None and reached >= target.factor
    verdict = "?" if reached is None else "yes" if holds else "NO"
    if target.against == "nothing":
        goal, verdict = "-", "-"
    if (OURS, pes, case) in figures.wrong:
        verdict = "WRONG DATA"
    found = {"case": case, "pes": pes, "unit": UNITS[column], "ours": ours, **theirs}
    return found | {"ratio": ratio, "floor": floor, "target": goal, "verdict": verdict}


def command_run(args: argparse.Namespace) -> int:
    for pattern in args.case:
        if not chosen_targets([pattern], 2):
            raise ValueError(f"no target matches {pattern!r}")
    programs = find_programs(args)
    runner = Runner(args, programs)
    targets = {pes: chosen_targets(args.case, pes) for pes in args.pes}
    cases = {pes: cases_in_running_order(targets[pes], programs[OURS]) for pes in targets}
    everything = [Series(library, pes) for pes in targets for library in programs]
    write_json(args.json, {})  # a bad path shows before the runs

    for series in everything * args.rounds:
        runner.run(series, cases[series.pes])
        figures = Figures(everything)
        results = [judge(target, pes, figures) for pes in targets for target in targets[pes]]
        write_json(args.json, {"comparisons": results, "runs": everything})
    print_machines(everything)
    labels = {"case": "case", "pes": "PEs", "unit": "unit", **HEADINGS, "ratio": "ratio"}
    print_table(results, **labels, floor="floor", target="target", verdict="holds")
    return int(any(series.failures for series in everything))
