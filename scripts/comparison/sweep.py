"""The command `sweep`: every point once, the doubtful ones again, and a list of our losses."""

from __future__ import annotations

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from benchmarks import figure, print_table, write_json

from .building import OURS, THEIRS, tool
from .points import Point, exact_size, points_for
from .running import (
    Runner,
    Series,
    find_programs,
    job_environment,
    matches,
    patterns_of,
    print_machines,
)

MISALIGNMENTS = (0, 1, 4)
LEAST_SHARE_OF_FLOOR = 0.95
MAY_BE_SLOWER = ("g",)  # ours must see a peer's later writes, so it cannot come from L1
REPETITIONS = 3


@dataclass(frozen=True)
class Finding:
    """Times are in microseconds. In both ratios, more is better for us."""

    case: str
    pes: int
    rounds: int
    ours: float | None
    nvshmem: float | None
    floor: float | None
    ratio: float | None
    share_of_floor: float | None
    slower: bool
    under_floor: bool


class Times:
    """The median of each run whose data was right."""

    def __init__(self, everything: Sequence[Series]) -> None:
        self.runs: defaultdict[tuple[str, int, str], list[float]] = defaultdict(list)
        for series in everything:
            for row in series.rows:
                if row["check"] != "WRONG":
                    key = (series.library, series.pes, row["case"])
                    self.runs[key].append(float(row["median_us"]))

    def of(self, library: str, point: Point | None) -> list[float]:
        return self.runs[library, point.pes, point.case] if point else []


def judge(point: Point, times: Times, noise: float) -> Finding:
    """We are slower if by more than `noise`, and if no run of ours was as fast as any of theirs."""
    runs = (times.of(OURS, point), times.of(THEIRS, point), times.of(OURS, point.floor))
    ours, theirs, floor = (statistics.median(each) if each else None for each in runs)
    ratio, share = (other / ours if ours and other else None for other in (theirs, floor))
    behind = ratio is not None and ratio * (1 + noise) < 1 and min(runs[0]) > max(runs[1])
    slower = behind and point.operation not in MAY_BE_SLOWER
    under = share is not None and share < LEAST_SHARE_OF_FLOOR
    rounds = len(runs[0])
    return Finding(point.case, point.pes, rounds, ours, theirs, floor, ratio, share, slower, under)


def choose_points(args: argparse.Namespace) -> list[Point]:
    """Misalignment is the affair of two PEs, so more PEs do not repeat it unless asked to."""
    points = [
        point
        for pes in dict.fromkeys(args.pes)
        for point in points_for(pes, args.misalign or (MISALIGNMENTS if pes <= 2 else [0]))
    ]
    patterns = patterns_of(args)
    for pattern in patterns:
        if not any(matches(point.case, pattern) for point in points):
            raise ValueError(f"no point matches {pattern!r}; --list names them")
    chosen = (p for p in points if not patterns or any(matches(p.case, each) for each in patterns))
    return list(dict.fromkeys(chosen))


def points_of(series: Series, points: Sequence[Point]) -> list[Point]:
    """Only our program runs the floors."""
    own = [point for point in points if point.pes == series.pes]
    floors = [point.floor for point in own if point.floor and series.library == OURS]
    return list(dict.fromkeys(floors + own))


def family_of(case: str) -> str:
    """The operation and scope: a call that fails at one size or grid is likely to at the next."""
    return "/".join(case.split("/")[:2])


def print_gap(reason: str, points: Sequence[Point]) -> None:
    """One line for all sizes and PE counts of a shape."""
    sizes: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        sizes[point.name_with("*" if point.size else "")][point.pes].append(point.size)

    def describe(pes: int, listed: Sequence[int]) -> str:
        ends = dict.fromkeys(exact_size(end) for end in (min(listed), max(listed)) if end)
        return f"{' to '.join(ends)} at {pes} PEs".strip()

    print(f"\n{reason}: {len(points)}")
    for shape, by_pes in sizes.items():
        print(f"  {shape}: {', '.join(describe(*each) for each in by_pes.items())}")


def losses(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Against NVSHMEM and against the floor, each with the worst first."""
    return (
        sorted((f for f in findings if f.slower), key=lambda f: f.ratio or 0),
        sorted((f for f in findings if f.under_floor), key=lambda f: f.share_of_floor or 0),
    )


def print_losses(heading: str, lost: Sequence[Finding], judged: int) -> None:
    print(f"\n{heading}: {len(lost)} of {judged}")
    table = [["case, in us", "PEs", "rounds", OURS, THEIRS, "ratio", "floor", "of floor"]]
    for f in lost:
        figures = map(figure, (f.ours, f.nvshmem, f.ratio and round(f.ratio, 2), f.floor))
        share = f"{f.share_of_floor:.1%}" if f.share_of_floor else "-"
        table.append([f.case, str(f.pes), str(f.rounds), *figures, share])
    if lost:
        print_table(table)


class Sweep:
    def __init__(self, args: argparse.Namespace, points: list[Point], slow: list[Point]) -> None:
        self.args, self.points, self.slow = args, points, slow
        self.programs = find_programs(args)
        counts = dict.fromkeys(point.pes for point in points)
        self.everything = [Series(library, pes) for pes in counts for library in self.programs]

    def findings(self) -> list[Finding]:
        times = Times(self.everything)
        return [judge(point, times, self.args.noise / 100) for point in self.points]

    def is_spared(self, series: Series, point: Point) -> bool:
        return series.library == THEIRS and point.stalls_nvshmem and not self.args.risk_stalls

    def cases_for(self, series: Series, points: Sequence[Point]) -> list[str]:
        return [p.case for p in points_of(series, points) if not self.is_spared(series, p)]

    def gaps(self) -> dict[str, list[Point]]:
        """The points that lack a figure, by the reason."""
        too_slow = f"Left out, as likely to exceed --slowest {self.args.slowest} ms an iteration"
        gaps = defaultdict(list, {too_slow: self.slow} if self.slow else {})
        for series in self.everything:
            wrong = {row["case"] for row in series.rows if row["check"] == "WRONG"}
            measured = {row["case"] for row in series.rows}
            for point in points_of(series, self.points):
                if point.case in wrong:
                    gaps[f"WRONG DATA from {series.library}"].append(point)
                elif point.case in measured:
                    continue
                elif self.is_spared(series, point):
                    gaps[f"Not run by {THEIRS}, which stalls there (--risk-stalls)"].append(point)
                elif point.case in series.given_up:
                    gaps[f"Given up after a failure of {series.library}"].append(point)
                else:
                    gaps[f"Not run by {series.library}, for lack of time or of a GPU"].append(point)
        return gaps

    def run(self) -> None:
        # A program that does not know a case says so now, and a bad path shows too.
        for series in self.everything:
            if cases := self.cases_for(series, self.points):
                env = job_environment(series.library)
                tool(self.programs[series.library], f"--exact={','.join(cases)}", "--list", env=env)
        self.save()

        def options(cases: str) -> list[str]:
            return [f"--exact={cases}", f"--repetitions={REPETITIONS}"]

        end = time.monotonic() + self.args.budget
        runner = Runner(self.args, self.programs, options, family_of, end)
        doubtful = self.points
        for _ in range(self.args.rounds):
            for series in self.everything:
                if (cases := self.cases_for(series, doubtful)) and time.monotonic() < end:
                    runner.run(series, cases)
                    self.save()
            judged = zip(self.points, self.findings(), strict=True)
            doubtful = [point for point, found in judged if found.slower or found.under_floor]

    def save(self) -> None:
        findings = self.findings()
        slower, under_floor = losses(findings)
        document = {
            "slower": [asdict(finding) for finding in slower],
            "under_floor": [asdict(finding) for finding in under_floor],
            "left_out": [
                {"case": point.case, "pes": point.pes, "reason": reason}
                for reason, points in self.gaps().items()
                for point in points
            ],
            "comparisons": [asdict(finding) for finding in findings],
            "runs": [asdict(series) for series in self.everything],
        }
        write_json(self.args.json, document)

    def report(self) -> None:
        print_machines(self.everything)
        for reason, points in self.gaps().items():
            print_gap(reason, points)
        findings = self.findings()
        slower, under_floor = losses(findings)
        heading = f"Slower than {THEIRS} by more than {self.args.noise}%"
        print_losses(heading, slower, sum(f.ratio is not None for f in findings))
        heading = f"Under {LEAST_SHARE_OF_FLOOR:.0%} of the floor"
        print_losses(heading, under_floor, sum(f.share_of_floor is not None for f in findings))


def command_sweep(args: argparse.Namespace) -> int:
    points: list[Point] = []
    slow: list[Point] = []
    for point in choose_points(args):
        (points if point.likely_seconds() * 1e3 <= args.slowest else slow).append(point)
    if args.list:
        for point in points:
            print(point.pes, point.case)
        return 0
    sweep = Sweep(args, points, slow)
    sweep.run()
    sweep.report()
    return int(any(series.failures for series in sweep.everything))
