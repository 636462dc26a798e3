#!/usr/bin/env python3
"""Draw results as one chart: the JSON or CSV of warpshmem-perf, or the JSON of `compare`.

Each file is one run. Sweeps over size become lines, single cases become bars, and a comparison
becomes bars of how many times as good warpshmem is. Cases whose data was wrong are left out, and
so are the large stream collectives of a comparison, which are judged by the memory floor alone.
The P2P part of `compare collectives` becomes one panel for each operation and PE count.
"""

# This file is also installed alone, so it imports nothing from the package.
from __future__ import annotations

import argparse
import csv
import fnmatch
import io
import json
import math
import os
import re
import shutil
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

METRICS = {"gb_per_s": "GB/s", "median_us": "µs", "mcalls_per_s": "million calls/s"}
NUMBERS = ("bytes", *METRICS)
COLUMNS = ("case", "check", "gpu", "cpu", "pes_on_gpu", "route", *NUMBERS)
CASE = re.compile(r"init|gpu-memory|[a-z-]+/[a-z]+(/\d[\w+]*){0,2}")
FORMATS = {"": "svg", ".svg": "svg", ".png": "png", ".pdf": "pdf"}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
DASHES = ("-", "--", ":")
OPERATIONS = ("allreduce", "allgather", "reducescatter", "alltoall")
BUFFERS = ("symmetric", "ordinary")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "svg.fonttype": "none",  # text stays text, and not outlines
    "pdf.fonttype": 42,
    "svg.hashsalt": "warpshmem",  # the same results give the same file
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#dddddd",
    "font.size": 9,
}

Row = dict[str, Any]


class Point(NamedTuple):
    run: str
    case: str
    value: float
    size: int
    note: str


class Run(NamedTuple):
    label: str
    rows: list[Row]
    hardware: list[str]
    is_comparison: bool = False
    is_of_collectives: bool = False


# Reading


def hardware_of(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        route = f", route {row['route']}" if row.get("route") else ""
        if row.get("gpu") and row.get("pes_on_gpu"):
            sharing = "PEs sharing one" if float(row["pes_on_gpu"]) > 1 else "each PE on its own"
            yield f"{sharing} {row['gpu']}{route}"
        elif row.get("cpu") and row.get("gpu") == "":
            yield f"CPU backend on {row['cpu']}{route}"


def heading_of(line: str) -> tuple[list[str], str] | None:
    """The names of the columns and what separates them, if this line is the heading."""
    for delimiter in ",;\t":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        names = ["_".join(cell.lower().split()) for cell in cells]
        if "case" in names and any(name in names for name in NUMBERS):
            return names, delimiter
    return None


def number(text: str, place: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{place} is {text!r}, whose comma is ambiguous; write 1234 or 1.234")
    try:
        return float(text.replace(",", ".")) if text else None
    except ValueError:
        raise ValueError(f"{place} is {text!r}; write a plain number, such as 1234.5") from None


def read_csv(path: Path, lines: list[str], start: int, names: list[str], sep: str) -> Iterator[Row]:
    """The results below the heading, which is line `start`."""
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise ValueError(f"two columns are named {twice[0]}; delete or rename one")
    reader = csv.reader(lines[start:], delimiter=sep, skipinitialspace=True)
    last = start
    for cells in reader:
        line, last = f"line {last + 1}", start + reader.line_num
        if any(
            part.count(sep) >= len(names) - 1 for cell in cells for part in cell.split("\n")[1:]
        ):
            raise ValueError(f"{line} opens a quote that takes in the next result")
        row: Row = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        case = row.get("case", "")
        if case.lower() == "case":
            raise ValueError(f"{line} starts a second run; give each run a file of its own")
        if not CASE.fullmatch(case):
            # A row of totals has figures, and a launcher's line has none.
            if any(re.search(r"\d", row.get(name, "")) for name in NUMBERS):
                print(f"{path}: {line} is left out, as {case!r} is not a case", file=sys.stderr)
            continue
        if any(cells[len(names) :]) or set(names[len(cells) :]) & set(COLUMNS):
            raise ValueError(f"{line} has {len(cells)} cells, but the heading has {len(names)}")
        if re.fullmatch(r"|\d+\.\d*[1-9]\d*|\d+\.000", row.get("bytes", "0")):
            raise ValueError(
                f"{line}: bytes is {row['bytes']!r}; write a whole number, such as 1024"
            )
        row |= {name: number(row[name], f"{line}: {name}") for name in NUMBERS if name in row}
        yield row


def read_json(text: str, label: str) -> Run:
    document, end = json.JSONDecoder().raw_decode(text)
    if re.search(r'"(results|comparisons|times)":', text[end:]):
        raise ValueError("it holds a second run; give each run a file of its own")
    if "times" in document:
        rows = [row | {"route": "p2p"} for row in document["times"] if row["part"] == "p2p"]
        return Run(label, rows, list(hardware_of(rows)), is_of_collectives=True)
    if "comparisons" not in document:
        return Run(label, document["results"], list(hardware_of([document["environment"]])))
    measured = [row for run in document["runs"] for row in run["rows"]]
    return Run(label, document["comparisons"], list(hardware_of(measured[:1])), True)


def read_run(path: Path, label: str) -> Run:
    """A library, a launcher or a person may have put other lines around the results."""
    lines = io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace")).readlines()
    for index, line in enumerate(lines):
        if line.lstrip().startswith("{"):
            return read_json("".join(lines[index:]).lstrip(), label)
        if heading := heading_of(line):
            rows = list(read_csv(path, lines, index + 1, *heading))
            return Run(label, rows, list(hardware_of(rows)))
    raise ValueError(
        "it has no results: it must be UTF-8 text from warpshmem-perf --json, or from --csv with "
        "the columns case and bytes"
    )


# Choosing


def positive(value: str | float | None) -> float | None:
    return float(value) if value and 0 < float(value) < math.inf else None


def is_chosen(row: Row, patterns: Sequence[str]) -> bool:
    if "WRONG" in str(row.get("check") or row.get("verdict")).upper():
        return False
    case = f"{row['case']}/".lower()
    return not patterns or any(fnmatch.fnmatchcase(case, f"{p}/*") for p in patterns)


def rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def points_of(run: Run, metric: str) -> Iterator[Point]:
    for row in run.rows:
        case, value = row["case"], positive(row[metric])
        if value and not run.is_comparison:
            yield Point(run.label, case, value, int(row["bytes"]), rounded(value))
        # These have a floor because NVSHMEM would use NCCL for them, were the GPU not shared.
        elif value and not (row.get("floor") and re.match("reduce|alltoall|fcollect", case)):
            note = f"{rounded(value)}\N{MULTIPLICATION SIGN} ({rounded(row['ours'])} against "
            note += f"{rounded(row['nvshmem'])} {row['unit'].replace('us', 'µs')})"
            yield Point(run.label, f"{case}, {row['pes']} PEs", value, 0, note)


def sweep_of(point: Point) -> str:
    """The case's name without its size."""
    return re.sub(r"/[\d.]+[KMGT]?i?B(?=$|[x+])", "/", point.case).rstrip("/")


# Drawing


def size_name(size: float, _position: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


def grouped(pairs: Iterable[tuple[Any, Any]], most: float = math.inf) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    if len(groups) > most:
        raise ValueError(f"a chart holds {most} series, not {len(groups)}; choose with --case")
    return groups


def mark_log_axis(axis: Axis) -> None:
    from matplotlib.ticker import LogLocator

    low, high = axis.get_view_interval()
    steps = (1,) if high > 1000 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")


def add_legend(axes: Axes, handles: Sequence[Any], names: Iterable[str], columns: int = 1) -> None:
    # The names go in afterwards, since matplotlib drops an entry whose name starts with "_".
    legend = axes.legend(
        handles,
        ["-"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        frameon=False,
        ncols=columns,
    )
    legend.borderaxespad = 4  # in font sizes: room for the axis
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(printable(name))


def draw_lines(axes: Axes, points: Sequence[Point], unit: str) -> None:
    series = grouped(((f"{p.run}: {sweep_of(p)}", p) for p in points), len(COLOURS) * len(DASHES))
    for index, members in enumerate(series.values()):
        sizes = grouped(sorted((point.size, point.value) for point in members))
        dash, colour = divmod(index, len(COLOURS))
        medians = [statistics.median(values) for values in sizes.values()]
        axes.plot(list(sizes), medians, color=COLOURS[colour], linestyle=DASHES[dash], marker=".")
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", ylabel=unit)
    least, most = min(point.size for point in points), max(point.size for point in points)
    if most < 4 * least:  # too narrow to be sure of two powers of two
        axes.set_xticks([least, most])
    axes.xaxis.set_major_formatter(size_name)
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.5, high * 1.5)  # so that even a flat line has ticks around it
    mark_log_axis(axes.yaxis)
    axes.grid()
    add_legend(axes, list(axes.lines), series)


def draw_bars(axes: Axes, points: Sequence[Point], unit: str, origin: float) -> None:
    """Bars start at zero on a linear axis, or at another `origin` on a logarithmic one."""
    runs = list(grouped(((point.run, point) for point in points), len(COLOURS)))
    y, bars, ticks = 0.0, {}, {}
    for case, members in grouped((point.case, point) for point in points).items():
        ticks[y + (len(members) - 1) / 2] = printable(case)
        for point in members:
            colour = COLOURS[runs.index(point.run)]
            bars[point.run] = axes.barh(y, point.value - origin, left=origin, color=colour)
            end = (max(point.value, origin), y)
            axes.annotate(point.note, end, (4, 0), textcoords="offset points", va="center")
            y += 1
        y += 0.3
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set(ylim=(y - 0.3, -1), xlabel=unit)
    if origin:
        values = [origin, *(point.value for point in points)]
        axes.set(xscale="log", xlim=(min(values) / 1.5, max(values) * 2))
        mark_log_axis(axes.xaxis)
        axes.axvline(origin, color="#555555", linewidth=1)
    axes.grid(axis="x")
    if len(runs) > 1:
        add_legend(axes, [bars[run] for run in runs], runs)


def add_heading(axes: Axes, title: str, runs: Sequence[Run]) -> None:
    axes.set_title(printable(title), loc="left", pad=24, fontsize=12, fontweight="bold")
    hardware = printable("; ".join(dict.fromkeys(each for run in runs for each in run.hardware)))
    axes.annotate(hardware, (0, 1), (0, 8), "axes fraction", "offset points", color="#555555")


def draw_collectives(run: Run, title: str) -> Axes:
    """A colour stands for a library, and a dash for a kind of buffer."""
    from matplotlib.figure import Figure

    cases = [(*row["case"].split("/")[:2], row) for row in run.rows]
    cases = [case for case in cases if case[0] in OPERATIONS and case[1] in BUFFERS]
    if not cases:
        raise ValueError("no case that was chosen has a figure to draw")
    operations = list(dict.fromkeys(operation for operation, _, _ in cases))
    counts = sorted({row["pes"] for *_, row in cases})
    libraries = list(grouped(((row["version"], row) for *_, row in cases), len(COLOURS)))
    figure = Figure(figsize=(8, 2 * len(operations)))
    box = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.06, "hspace": 0.1}
    panels = figure.subplots(
        len(operations), len(counts), sharex=True, sharey="row", squeeze=False, gridspec_kw=box
    )
    curves = grouped(((op, row["pes"], buffers, row["version"]), row) for op, buffers, row in cases)
    lines = {}
    for (operation, pes, buffers, library), rows in curves.items():
        axes = panels[operations.index(operation), counts.index(pes)]
        colour, dash = libraries.index(library), BUFFERS.index(buffers)
        sizes, times = zip(*sorted((row["bytes"], row["median_us"]) for row in rows), strict=True)
        style = {"color": COLOURS[colour], "linestyle": DASHES[dash], "marker": ".", "ms": 2}
        lines[colour, dash] = axes.plot(sizes, times, linewidth=1.2, **style)[0]
        axes.set_xscale("log", base=2)
        axes.set_yscale("log")
    least, most = (end(row["bytes"] for *_, row in cases) for end in (min, max))
    ticks = [32**power for power in range(8) if least <= 32**power <= most]
    for axes, (operation, pes) in zip(panels.flat, product(operations, counts), strict=True):
        axes.text(0.04, 0.95, f"{operation}, {pes} PEs", transform=axes.transAxes, va="top")
        axes.set_ylabel("µs" if pes == counts[0] else "")
        axes.set_xticks(ticks if len(ticks) > 1 else [least, most])
        axes.xaxis.set_major_formatter(size_name)
        mark_log_axis(axes.yaxis)
        axes.minorticks_off()
        axes.grid()
    keys = sorted(lines)
    names = [f"{libraries[colour]}, {BUFFERS[dash]}" for colour, dash in keys]
    add_legend(panels[-1, 0], [lines[key] for key in keys], names, columns=len(libraries))
    first: Axes = panels[0, 0]
    add_heading(first, title or "warpshmem against NCCL: time of a bfloat16 collective", [run])
    return first


def draw(runs: Sequence[Run], metric: str | None, title: str) -> Axes:
    from matplotlib.figure import Figure

    if any(run.is_of_collectives for run in runs):
        if len(runs) > 1:
            raise ValueError("the results of `compare collectives` take a chart of their own")
        return draw_collectives(runs[0], title)
    if len({run.is_comparison for run in runs}) > 1:
        raise ValueError("comparisons and plain results cannot share a chart")
    if runs[0].is_comparison:
        metric = "ratio"
    elif metric is None:
        moves_data = all(positive(row["gb_per_s"]) for run in runs for row in run.rows)
        metric = "gb_per_s" if moves_data else "median_us"
    if not (points := [point for run in runs for point in points_of(run, metric)]):
        raise ValueError("no case that was chosen has a figure to draw")
    sweeps = grouped((sweep_of(point), point.size) for point in points)
    has_lines = all(len(set(sizes)) > 1 for sizes in sweeps.values())

    # The figure is the plotting area alone. Saving widens it to take in the text around.
    inches = (8, 4) if has_lines else (6, 0.3 + 0.2 * len(points))
    axes = Figure(figsize=inches).add_axes((0, 0, 1, 1))
    if has_lines:
        draw_lines(axes, points, METRICS[metric])
    elif metric == "ratio":
        draw_bars(axes, points, "times as good as NVSHMEM (logarithmic)", origin=1)
    else:
        draw_bars(axes, points, METRICS[metric], origin=0)
    axes.minorticks_off()
    title = title or ("warpshmem against NVSHMEM" if metric == "ratio" else "warpshmem-perf")
    add_heading(axes, title, runs)
    return axes


def render(runs: Sequence[Run], metric: str | None, title: str, form: str) -> bytes:
    import matplotlib.style

    image, undated = io.BytesIO(), {"CreationDate" if form == "pdf" else "Date": None}
    if form == "svg":  # whose viewer has fonts of its own
        warnings.filterwarnings("ignore", "Glyph .* missing")
    with matplotlib.style.context(["default", STYLE]):
        figure: Any = draw(runs, metric, title).figure
        figure.savefig(image, format=form, dpi=150, bbox_inches="tight", metadata=undated)
    return image.getvalue()


def save(path: Path, image: bytes) -> None:
    """Replace a file as a whole or not at all."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        path.write_bytes(image)  # a pipe or a device takes it, and the rest refuse it
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(image)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="warpshmem-plot", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE")
    add("-o", "--output", type=Path, help="a .svg, .png or .pdf file [SVG on standard output]")
    add("--case", action="append", default=[], help="as for warpshmem-perf: put/block,get/*/1MiB")
    add("--metric", choices=METRICS, help="[gb_per_s if every case moves data, else median_us]")
    add("--label", action="append", default=[], help="one for each file [its name]")
    add("--title", default="")
    args = parser.parse_args()
    stems = [path.stem for path in args.files]
    labels = args.label or (stems if len(set(stems)) == len(stems) else list(map(str, args.files)))
    if len(labels) != len(args.files):
        parser.error("give one --label for each file")
    if args.output and args.output.resolve() in [path.resolve() for path in args.files]:
        parser.error("the output would overwrite an input")
    if not (form := FORMATS.get(args.output.suffix.lower() if args.output else "")):
        parser.error(f"the output must end in .svg, .png or .pdf, not {args.output.suffix}")
    patterns = [p.strip().rstrip("/").lower() for listed in args.case for p in listed.split(",")]
    runs, place = [], ""
    try:
        for path, label in zip(args.files, labels, strict=True):
            place = f"{path}: "
            run = read_run(path, label)
            runs.append(run._replace(rows=[row for row in run.rows if is_chosen(row, patterns)]))
        place = ""
        image = render(runs, args.metric, args.title, form)
        if args.output:
            place = f"{args.output}: "
            save(args.output, image)
        else:
            sys.stdout.buffer.write(image)
    except ImportError as error:
        problem = f"it needs matplotlib: pip install 'warpshmem[plot]' ({error})"
    except KeyError as error:
        problem = f"these are not results that it knows: there is no column or field {error}"
    except (TypeError, AttributeError) as error:
        problem = f"these are not results that it knows ({error!r})"
    except (OSError, ValueError, csv.Error) as error:
        problem = getattr(error, "strerror", None) or str(error)
    else:
        return 0
    print(f"{parser.prog}: {place}{problem}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
