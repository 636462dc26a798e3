"""The command `collectives`: our stream collectives in turn with NCCL, PyTorch and Open MPI."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .collective_parts import (
    MPI,
    PARTS,
    PEER_KEYS,
    TORCH,
    Part,
    common_settings,
    offers,
    program_of,
)
from .collective_targets import TARGETS, Place, Times, judge
from .libraries import NCCL, OURS, ROOT, tool
from .results import Figures, Record, Row, Series, log, print_table, write_json
from .running import (
    Runner,
    family_of,
    job_environment,
    matches,
    peer_program,
    run_job,
    warn_of_other_versions,
)

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
MPIRUN += ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo"]
TORCH_IMPORT_SECONDS = 45  # which its jobs get on top of --timeout, before their first line


def count_gpus() -> int:
    """At least 1: where it is not known, the PEs are taken to share a GPU."""
    gpus = 1
    with contextlib.suppress(OSError):
        gpus = sum(line.startswith("GPU ") for line in tool("nvidia-smi", "-L").splitlines())
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        gpus = min(gpus, len(visible.split(",")))
    return max(gpus, 1)


@dataclass(frozen=True, kw_only=True)
class PartRunner(Runner):
    part: Part
    pes_on_gpu: int

    def run_one_job(self, series: Series, cases: Sequence[str]) -> tuple[list[Row] | None, str]:
        library = program_of(series.library)
        env = job_environment(library) | common_settings(library, self.pes_on_gpu)
        env.pop("NCCL_HOSTID", None)  # it would send every part over sockets
        env |= self.part.settings[series.library]
        launcher = MPIRUN if library == MPI else [str(self.args.build / "bin/warpshmem-run")]
        python = [self.args.torch_python] if library == TORCH else []
        command = [*launcher, "-n", str(series.pes), *python, str(self.programs[library])]
        with tempfile.TemporaryDirectory() as rendezvous:
            command += ["--rendezvous", rendezvous, *self.part.options, *cases]
            try:
                delay = TORCH_IMPORT_SECONDS if library == TORCH else 0
                return run_job(command, env, self.args.timeout, delay=delay)
            except OSError as error:  # a missing mpirun must not cost the other libraries' runs
                return None, str(error)


class Group:
    """The libraries' runs of one part at one PE count."""

    def __init__(self, part: Part, pes: int, gpus: int, args: argparse.Namespace) -> None:
        self.part, self.pes, self.pes_on_gpu = part, pes, math.ceil(pes / gpus)
        chosen = [OURS, *([] if args.ours_only else map(PEER_KEYS.get, args.peers))]
        cases = [c for c in part.cases(args.sizes) if not args.case or matches(c.name, *args.case)]
        self.places = dict.fromkeys(
            Place(library, case)
            for library in part.settings
            for case in cases
            if program_of(library) in chosen and offers(library, case)
        )
        libraries = dict.fromkeys(place.library for place in self.places)
        self.series = [Series(library, pes) for library in libraries]

    def run(self, series: Series, args: argparse.Namespace, programs: dict[str, Path]) -> None:
        runner = PartRunner(
            args, programs, family=family_of, part=self.part, pes_on_gpu=self.pes_on_gpu
        )
        runner.run(series, [case.name for name, case in self.places if name == series.library])

    def times(self) -> Times:
        return Times(Figures(self.series), self.pes, self.places)

    def records(self) -> Iterator[Record]:
        """One for each library and case that has a figure."""
        times = self.times()
        for place in filter(times.runs, self.places):
            row = times.figures.right[place.library, self.pes, place.case.name][0]
            yield {
                "part": self.part.name,
                "pes": self.pes,
                "case": place.case.name,
                "bytes": place.case.size,
                "library": place.library,
                "version": row["library"],
                "median_us": times.median(place),
                "blocks": times.blocks(place),
                "gpu": row["gpu"],
                "pes_on_gpu": self.pes_on_gpu if row["gpu"] else 0,
            }


def choose_groups(args: argparse.Namespace) -> list[Group]:
    parts = {part.name: part for part in PARTS}
    for option, given, known in (("--part", args.part, parts), ("--peers", args.peers, PEER_KEYS)):
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"{option} takes {', '.join(known)}, not {unknown[0]!r}")
    gpus = count_gpus()
    groups = [
        Group(part, pes, gpus, args)
        for part in map(parts.__getitem__, dict.fromkeys(args.part))
        for pes in dict.fromkeys(args.pes)
        if pes <= (part.most_pes or pes)
    ]
    cases = {place.case.name for group in groups for place in group.places}
    for pattern in args.case or ["*"]:
        if not any(matches(case, pattern) for case in cases):
            raise ValueError(f"no case matches {pattern!r} in these parts, PE counts and sizes")
    return [group for group in groups if group.places]


def find_programs(args: argparse.Namespace, groups: Sequence[Group]) -> dict[str, Path]:
    programs = {
        OURS: args.program or args.build / "bin/warpshmem-collectives",
        MPI: args.mpi_program or args.build / "bin/warpshmem-collectives-mpi",
        TORCH: ROOT / "perftest/collectives/with_torch.py",
    }
    if not programs[OURS].exists():
        raise OSError(f"there is no {programs[OURS]}; build it, or give --build or --program")
    if any(series.library == NCCL.name for group in groups for series in group.series):
        programs[NCCL.name] = peer_program(NCCL, args)
    return programs


def results_of(groups: Sequence[Group]) -> dict[str, list[Record]]:
    times = [(group.part.name, group.times()) for group in groups]
    judged = [judge(t, each) for t in TARGETS for part, each in times if part == t.part]
    return {
        "targets": [summary for summary, _ in filter(None, judged)],
        "misses": [miss for _, misses in filter(None, judged) for miss in misses],
        "times": [record for group in groups for record in group.records()],
        "runs": [{"part": g.part.name, **vars(series)} for g in groups for series in g.series],
    }


def print_times(records: Sequence[Record]) -> None:
    lines: dict[tuple[str, int, str], Record] = {}
    for each in records:
        line = lines.setdefault((each["part"], each["pes"], each["case"]), dict(each))
        blocks = f" ({each['blocks']})" if each["blocks"] else ""
        line[each["library"]] = f"{each['median_us']:.2f}{blocks}"
    libraries = {each["library"]: each["library"] for each in records}
    print_table([*lines.values()], case="case, in us (blocks)", part="part", pes="PEs", **libraries)
    print()


def report(results: dict[str, list[Record]], with_times: bool) -> None:
    """The summary comes last, where the end of a log shows it."""
    if with_times:
        print_times(results["times"])
    if misses := results["misses"]:
        print(f"Cases that miss their target: {len(misses)}")
        ours = {"case": "case", "ours": "us", "our_blocks": "blocks"}
        theirs = {"against": "against", "theirs": "us", "their_blocks": "blocks"}
        print_table(misses, target="target", pes="PEs", **ours, **theirs, figure="figure")
        print()
    for run in results["runs"]:
        job = f"{run['library']}, {run['part']}, {run['pes']} PEs"
        if wrong := [row["case"] for row in run["rows"] if row["check"] == "WRONG"]:
            print(f"WRONG DATA from {job}: {len(set(wrong))} cases, first {wrong[0]}")
        for failure in run["failures"]:
            print(f"{job}, failed {failure.splitlines()[0]}")
    machines: dict[str, dict[str, None]] = {}
    for each in results["times"]:
        sharing = "PEs sharing one" if each["pes_on_gpu"] > 1 else "each PE on its own"
        machine = f"{sharing} {each['gpu']}" if each["gpu"] else "on the CPU"
        machines.setdefault(machine, {})[each["version"]] = None
    for machine, versions in machines.items():
        print(f"{', '.join(versions)}: {machine}")
    labels = {"target": "target", "pes": "PEs", "against": "against", "cases": "cases"}
    print_table(results["targets"], **labels, figure="figure", goal="goal", verdict="holds")


def command_collectives(args: argparse.Namespace) -> int:
    groups = choose_groups(args)
    programs = find_programs(args, groups)
    write_json(args.json, results_of(groups))  # a bad path shows before the runs
    everything = [series for group in groups for series in group.series]
    try:
        for turn in range(args.rounds):
            for group in groups:
                log(f"round {turn + 1} of {args.rounds}, part {group.part.name}")
                for series in group.series:
                    group.run(series, args, programs)
                    write_json(args.json, results_of(groups))
    finally:  # a run that is interrupted still shows what it has
        warn_of_other_versions(NCCL, everything)
        report(results_of(groups), args.times)
    return int(any(series.failures for series in everything))
