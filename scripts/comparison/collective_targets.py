"""The targets of the command `collectives`, and whether the figures hold them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .collective_parts import BUFFERS, FUSED, IN_PLACE, MPI, NCCL_TUNED, TORCH, Case
from .libraries import NCCL, OURS
from .points import MIB
from .results import Figures, Record

NOISE = 0.05


class Place(NamedTuple):
    """Where a time comes from, within one part and PE count."""

    library: str
    case: Case


# Given a case of ours and all places that are measured, the places that it is held against.
Rivals = Callable[[Case, Collection[Place]], list[Place]]


def same_case_in(*libraries: str, buffers: Sequence[str] = BUFFERS, most: int = 0) -> Rivals:
    return lambda case, _: [
        Place(library, case)
        for library in libraries
        if case.buffers in buffers and (not most or case.size <= most)
    ]


def larger_sizes(case: Case, places: Collection[Place]) -> list[Place]:
    return [
        Place(library, other)
        for library, other in (places if case.is_plain else ())
        if library == OURS and other[:2] == case[:2] and other.size > case.size
    ]


def bare_allreduce(case: Case, _: Collection[Place]) -> list[Place]:
    return [Place(OURS, case._replace(operation="allreduce"))] if case.operation == FUSED else []


def out_of_place(case: Case, _: Collection[Place]) -> list[Place]:
    other = case._replace(buffers=case.buffers.removesuffix(IN_PLACE))
    return [Place(OURS, other)] if other != case else []


def our_allgather(case: Case, _: Collection[Place]) -> list[Place]:
    applies = case.operation == "allreduce" and case.size >= MIB
    return [Place(OURS, case._replace(operation="allgather"))] if applies else []


@dataclass(frozen=True)
class Target:
    """We must be `goal` times as fast as the fastest rival, or take at most that times as long."""

    part: str
    name: str
    rivals: Rivals
    goal: float = 1
    is_limit: bool = False
    is_mean: bool = False  # the geometric mean counts, and not the worst case

    def figure(self, speedup: float) -> float:
        return 1 / speedup if self.is_limit else speedup

    def verdict(self, speedup: float, best_speedup: float) -> str:
        """`best_speedup` is that of our fastest run against the rivals' slowest."""
        needed = self.figure(self.goal)
        if speedup >= needed:
            return "yes"
        return "within noise" if max(speedup * (1 + NOISE), best_speedup) >= needed else "NO"


SYMMETRIC, ORDINARY = ["symmetric"], ["ordinary"]
TARGETS = (
    Target("p2p", "symmetric: worst speedup", same_case_in(NCCL.name, TORCH, buffers=SYMMETRIC)),
    Target(
        "p2p",
        "symmetric to 1 MiB: mean speedup",
        same_case_in(NCCL.name, buffers=SYMMETRIC, most=MIB),
        1.5,
        is_mean=True,
    ),
    Target("p2p", "curve: time / a larger size", larger_sizes, 1.1, is_limit=True),
    Target(
        "p2p",
        "ordinary: mean speedup",
        same_case_in(NCCL.name, buffers=ORDINARY),
        1.3,
        is_mean=True,
    ),
    Target("p2p", "ordinary: worst speedup", same_case_in(NCCL.name, buffers=ORDINARY)),
    Target("p2p", "fused: time / allreduce", bare_allreduce, 1.25, is_limit=True),
    Target("p2p", "in place: time / out of place", out_of_place, is_limit=True),
    Target("capped", "8 blocks: worst speedup", same_case_in(NCCL.name)),
    Target("tcp", "tcp: allreduce time / allgather", our_allgather, 2.3, is_limit=True),
    Target("tcp", "tcp: mean speedup", same_case_in(NCCL.name, NCCL_TUNED), 1.3, is_mean=True),
    Target("tcp", "tcp: worst speedup", same_case_in(NCCL.name, NCCL_TUNED)),
    Target("cpu", "CPU over tcp: worst speedup", same_case_in(MPI)),
)


@dataclass(frozen=True)
class Times:
    """The results of one part at one PE count."""

    figures: Figures
    pes: int
    places: Collection[Place]  # all that are to be measured

    def is_wrong(self, place: Place) -> bool:
        return (place.library, self.pes, place.case.name) in self.figures.wrong

    def runs(self, place: Place) -> list[float]:
        """Microseconds. One wrong result spoils the other runs of its case too."""
        runs = self.figures.of(place.library, self.pes, place.case.name)
        return [] if self.is_wrong(place) else runs

    def median(self, place: Place) -> float:
        return statistics.median(self.runs(place))

    def blocks(self, place: Place) -> int | None:
        rows = self.figures.right[place.library, self.pes, place.case.name]
        return max(int(row["blocks"] or 0) for row in rows) or None


def compare(target: Target, times: Times, ours: Place, rivals: Sequence[Place]) -> Record:
    rival = min(rivals, key=times.median)
    speedup = times.median(rival) / times.median(ours)
    best_speedup = min(max(times.runs(each)) for each in rivals) / min(times.runs(ours))
    return {
        "target": target.name,
        "pes": times.pes,
        "case": ours.case.name,
        "ours": times.median(ours),
        "our_blocks": times.blocks(ours),
        "against": rival.case.name if rival.library == OURS else rival.library,
        "theirs": times.median(rival),
        "their_blocks": times.blocks(rival),
        "speedup": speedup,
        "best_speedup": best_speedup,
        "figure": target.figure(speedup),
        "verdict": target.verdict(speedup, best_speedup),
    }


def judge(target: Target, times: Times) -> tuple[Record, list[Record]] | None:
    """The summary and the cases that miss, worst first. None if no chosen case bears on the target.

    A target that lacks a figure can be missed, but cannot hold.
    """
    rivals_of = {
        place: rivals
        for place in times.places
        if place.library == OURS
        and (rivals := [r for r in target.rivals(place.case, times.places) if r in times.places])
    }
    if not rivals_of:
        return None
    points = [
        compare(target, times, ours, measured)
        for ours, rivals in rivals_of.items()
        if times.runs(ours) and (measured := [rival for rival in rivals if times.runs(rival)])
    ]
    complete = sum(all(map(times.runs, [ours, *rivals])) for ours, rivals in rivals_of.items())
    points.sort(key=lambda point: point["speedup"])
    figure, verdict, misses = None, "?", []
    if points and target.is_mean:
        mean, best = (
            statistics.geometric_mean(point[key] for point in points)
            for key in ("speedup", "best_speedup")
        )
        figure = target.figure(mean)
        verdict = target.verdict(mean, best) if complete == len(rivals_of) else "?"
    elif points:
        figure, misses = points[0]["figure"], [p for p in points if p["verdict"] == "NO"]
        if misses:
            verdict = "NO"
        elif complete == len(rivals_of):
            verdict = points[0]["verdict"]
    if any(map(times.is_wrong, rivals_of)):
        verdict = "WRONG DATA"
    libraries = dict.fromkeys(rival.library for rivals in rivals_of.values() for rival in rivals)
    summary = {
        "target": target.name,
        "pes": times.pes,
        "against": ", ".join(libraries),
        "cases": f"{complete}/{len(rivals_of)}",
        "figure": figure,
        "goal": f"{'<=' if target.is_limit else '>='} {target.goal:g}",
        "verdict": verdict,
    }
    return summary, misses
