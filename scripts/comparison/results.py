"""The perftest's rows, the figures in them, and the tables and JSON that come out."""

from __future__ import annotations

import csv
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

UNITS = {"median_us": "us", "gb_per_s": "GB/s", "mcalls_per_s": "M/s", "gpu_mib": "MiB"}

Row = dict[str, str]  # one line of the perftest's CSV
Record = dict[str, Any]  # one line of a table, and one object of the JSON


@dataclass
class Series:
    """The runs of one library at one PE count."""

    library: str
    pes: int
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)  # cases, after a hang or a crash


class Figures:
    """The rows of all runs, by library, PE count and case."""

    def __init__(self, everything: Sequence[Series]) -> None:
        self.right: defaultdict[tuple[str, int, str], list[Row]] = defaultdict(list)
        self.wrong: defaultdict[tuple[str, int, str], list[Row]] = defaultdict(list)
        for series in everything:
            for row in series.rows:
                rows = self.wrong if row["check"] == "WRONG" else self.right
                rows[series.library, series.pes, row["case"]].append(row)

    def of(self, library: str, pes: int, case: str, column: str = "median_us") -> list[float]:
        return [float(row[column]) for row in self.right[library, pes, case]]

    def median(self, library: str, pes: int, case: str, column: str = "median_us") -> float | None:
        values = self.of(library, pes, case, column)
        return statistics.median(values) if values else None


def advantage(ours: float | None, others: Iterable[float | None], column: str) -> float | None:
    """How many times as good our figure is as the best of the others."""
    is_rate = column.endswith("_per_s")
    ratios = (ours / other if is_rate else other / ours for other in others if ours and other)
    return min(ratios, default=None)


def parse_rows(output: str) -> list[Row] | None:
    """The rows among whatever else a library prints; None if the job never got to the heading."""
    lines = list(csv.reader(output.splitlines()))
    heading = next((line for line in lines if line[:1] == ["case"]), None)
    if heading is None:
        return None
    rows = (line for line in lines if len(line) == len(heading) and line is not heading)
    return [dict(zip(heading, row, strict=True)) for row in rows]


def log(message: str) -> None:
    print(f"compare: {message}", file=sys.stderr, flush=True)


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"
    return "-" if value is None else str(value)


def print_table(records: Sequence[Record], **headings: str) -> None:
    """Each keyword names a field of the records, and gives the heading of its column."""
    rows = [[cell(record.get(key)) for key in headings] for record in (headings, *records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def write_json(path: Path | None, document: Mapping[str, object]) -> None:
    if path:
        path.write_text(json.dumps(document, indent=1, default=asdict) + "\n")
