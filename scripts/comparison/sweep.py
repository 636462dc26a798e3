"""The command `sweep`: every point once, the doubtful ones again, and a list of our losses."""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence

from .libraries import HEADINGS, OURS, PEER_NAMED, PEERS, tool
from .points import Point, exact_size, points_for
from .results import Figures, Record, Series, advantage, print_table, write_json
from .running import Runner, family_of, find_programs, job_environment, matches, print_machines

MISALIGNMENTS = (0, 1, 4)
LEAST_SHARE_OF_FLOOR = 0.95
MAY_BE_SLOWER = ("g",)  # ours must see a peer's later writes, so it cannot come from L1
REPETITIONS = 3


def judge(point: Point, figures: Figures, noise: float) -> Record:
    """Times are in microseconds. In both ratios, more is better for us.

    We are slower if by more than `noise`, and if no run of ours was as fast as any of a peer's.
    """
    place = (point.pes, point.case)
    runs, ours = figures.of(OURS, *place), figures.median(OURS, *place)
    theirs = {peer.key: figures.median(peer.name, *place) for peer in PEERS}
    floor = figures.median(OURS, point.pes, point.floor.case) if point.floor else None
    ratio, share = (advantage(ours, others, "median_us") for others in (theirs.values(), [floor]))
    slower = ratio is not None and ratio * (1 + noise) < 1 and point.operation not in MAY_BE_SLOWER
    their_runs = filter(None, (figures.of(peer.name, *place) for peer in PEERS))
    found = {"case": point.case, "pes": point.pes, "rounds": len(runs), "ours": ours, **theirs}
    return found | {
        "floor": floor,
        "ratio": ratio,
        "share_of_floor": share,
        "slower": slower and min(runs) > min(map(max, their_runs)),
        "under_floor": share is not None and share < LEAST_SHARE_OF_FLOOR,
    }


def choose_points(args: argparse.Namespace) -> list[Point]:
    """Misalignment is the affair of two PEs, so more PEs do not repeat it unless asked to."""
    points = [
        point
        for pes in dict.fromkeys(args.pes)
        for point in points_for(pes, args.misalign or (MISALIGNMENTS if pes <= 2 else [0]))
    ]
    for pattern in args.case:
        if not any(matches(point.case, pattern) for point in points):
            raise ValueError(f"no point matches {pattern!r}; --list names them")
    return list(dict.fromkeys(p for p in points if not args.case or matches(p.case, *args.case)))


def points_of(series: Series, points: Sequence[Point]) -> list[Point]:
    """Only our program runs the floors."""
    own = [point for point in points if point.pes == series.pes]
    floors = [point.floor for point in own if point.floor and series.library == OURS]
    return list(dict.fromkeys(floors + own))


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


def losses(findings: Sequence[Record], kind: str, ratio: str) -> list[Record]:
    return sorted((found for found in findings if found[kind]), key=lambda found: found[ratio])


def print_losses(heading: str, findings: Sequence[Record], kind: str, ratio: str) -> None:
    lost = losses(findings, kind, ratio)
    print(f"\n{heading}: {len(lost)} of {sum(found[ratio] is not None for found in findings)}")
    if lost:
        labels = {"case": "case, in us", "pes": "PEs", "rounds": "rounds", **HEADINGS}
        print_table(lost, **labels, ratio="ratio", floor="floor", share_of_floor="of floor")


class Sweep:
    def __init__(self, args: argparse.Namespace, points: list[Point], slow: list[Point]) -> None:
        self.args, self.points, self.slow = args, points, slow
        self.programs = find_programs(args)
        counts = dict.fromkeys(point.pes for point in points)
        self.everything = [Series(library, pes) for pes in counts for library in self.programs]

    def findings(self) -> list[Record]:
        figures = Figures(self.everything)
        return [judge(point, figures, self.args.noise / 100) for point in self.points]

    def is_spared(self, series: Series, point: Point) -> bool:
        peer = PEER_NAMED.get(series.library)
        return peer is not None and peer.stalls(point) and not self.args.risk_stalls

    def cases_for(self, series: Series, points: Sequence[Point]) -> list[str]:
        return [p.case for p in points_of(series, points) if not self.is_spared(series, p)]

    def gaps(self) -> dict[str, list[Point]]:
        """The points that lack a figure, by the reason."""
        too_slow = f"Left out, as likely to exceed --slowest {self.args.slowest} ms an iteration"
        gaps = defaultdict(list, {too_slow: self.slow} if self.slow else {})
        figures = Figures(self.everything)
        for series in self.everything:
            name = series.library
            for point in points_of(series, self.points):
                if (name, point.pes, point.case) in figures.wrong:
                    gaps[f"WRONG DATA from {name}"].append(point)
                elif figures.of(name, point.pes, point.case):
                    continue
                elif self.is_spared(series, point):
                    gaps[f"Not run by {name}, which stalls there (--risk-stalls)"].append(point)
                elif point.case in series.given_up:
                    gaps[f"Given up after a failure of {name}"].append(point)
                else:
                    gaps[f"Not run by {name}, for lack of time or of a GPU"].append(point)
        return gaps

    def run(self) -> None:
        # A program that does not know a case says so now, and a bad path shows too.
        for series in self.everything:
            if cases := self.cases_for(series, self.points):
                env = job_environment(series.library)
                tool(self.programs[series.library], f"--exact={','.join(cases)}", "--list", env=env)
        self.save()

        end = time.monotonic() + self.args.budget
        runner = Runner(self.args, self.programs, [f"--repetitions={REPETITIONS}"], family_of, end)
        doubtful = self.points
        for _ in range(self.args.rounds):
            for series in self.everything:
                if (cases := self.cases_for(series, doubtful)) and time.monotonic() < end:
                    runner.run(series, cases)
                    self.save()
            judged = zip(self.points, self.findings(), strict=True)
            doubtful = [point for point, found in judged if found["slower"] or found["under_floor"]]

    def save(self) -> None:
        findings = self.findings()
        document = {
            "slower": losses(findings, "slower", "ratio"),
            "under_floor": losses(findings, "under_floor", "share_of_floor"),
            "left_out": [
                {"case": point.case, "pes": point.pes, "reason": reason}
                for reason, points in self.gaps().items()
                for point in points
            ],
            "comparisons": findings,
            "runs": self.everything,
        }
        write_json(self.args.json, document)

    def report(self) -> None:
        print_machines(self.everything)
        for reason, points in self.gaps().items():
            print_gap(reason, points)
        findings = self.findings()
        heading = f"Slower than {' or '.join(PEER_NAMED)} by more than {self.args.noise}%"
        print_losses(heading, findings, "slower", "ratio")
        heading = f"Under {LEAST_SHARE_OF_FLOOR:.0%} of the floor"
        print_losses(heading, findings, "under_floor", "share_of_floor")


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
