"""warpshmem-plot, on real output of warpshmem-perf, on what a spreadsheet makes of it, and on a
comparison."""

import csv
import io
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from jobs import RUN, run, started

import warpshmem as ws
from warpshmem import plot

# The formats of version 0.1.0, which must stay readable.
HEADING = (
    "case,operation,scope,bytes,blocks,threads,window,misalignment,iterations,median_us,min_us,"
    "max_us,gb_per_s,mcalls_per_s,gpu_mib,check,library,backend,route,pes,pes_on_gpu,gpu,"
    "multiprocessors,mps,cpu\n"
)
MACHINE = 'warpshmem 0.1.0,cuda,p2p,2,2,H100,132,50%,"Xeon, 2 GHz"\n'
CLEAN = (
    f"{HEADING}put/host/1KiB,put,host,1024,0,0,1,0,9,0.5,0.4,0.6,2.048,2.0,,ok,{MACHINE}"
    f"put/host/4KiB,put,host,4096,0,0,1,0,9,1.0,0.9,1.1,4.096,1.0,,ok,{MACHINE}"
    f"put/host/1MiB,put,host,1048576,0,0,1,0,9,2.0,1.9,2.1,524.3,0.5,,WRONG,{MACHINE}"
)
TABLE = list(csv.reader(CLEAN.splitlines()))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The same sweep as JSON and as CSV, each among other lines."""
    files = []
    for form in ("json", "csv"):
        command = [*RUN, f"{ws.prefix()}/bin/warpshmem-perf", "--op=put,get", "--scope=host"]
        with started([*command, "--size=1K,4K,64K", "--time=1ms", f"--{form}"]) as job:
            out, err = job.communicate(timeout=60)
        assert job.returncode == 0, err
        files.append(tmp_path_factory.mktemp("results") / f"as-{form}.{form}")
        files[-1].write_text(f'"a launcher\'s greeting\n{out}"and" its farewell\n', newline="\r\n")
    return files


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    """Runs the program where in.csv is the clean file, and gives its error stream."""
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(CLEAN)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["warpshmem-plot", *map(str, arguments)])
        assert plot.main() == status
        return capsys.readouterr().err

    return call


def texts_of(path):
    return {text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def axes_for(path):
    run = plot.read_run(Path(path), "run")
    return plot.draw([run._replace(rows=[r for r in run.rows if plot.is_chosen(r, [])])], None, "")


def saved(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


def test_sweeps_of_several_runs_share_a_chart(results, tool):
    assert tool(*results, "-o", "out.svg") == ""
    expected = {"GB/s", "1 KiB", "64 KiB", "as-json: put/host", "as-csv: get/host"}
    assert expected <= texts_of("out.svg")


def test_a_line_shows_the_figures_whose_data_was_right(tool):
    fields = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]
    rows = [
        row | {"bytes": int(row["bytes"]), "gb_per_s": float(row["gb_per_s"])} for row in fields
    ]
    environment = {"gpu": "H100", "pes_on_gpu": 2, "route": "p2p"}
    Path("in.json").write_text(json.dumps({"environment": environment, "results": rows}))
    for name in ("in.csv", "in.json"):
        axes = axes_for(name)
        assert [line.get_xydata().tolist() for line in axes.lines] == [
            [[1024, 2.048], [4096, 4.096]]
        ]
        assert [text.get_text() for text in axes.texts] == ["PEs sharing one H100, route p2p"]


@pytest.mark.parametrize(("case", "suffix"), [(" PUT/*/4kib/", ""), ("put", ": put/host")])
def test_users_text_stays_text(results, tool, case, suffix):
    labels = ["_<b>&\"' $x^$ \\$", "bell\a 測定"]
    options = [f"--label={label}" for label in labels] + ["--metric=median_us", "--title=</svg>$1$"]
    assert tool(*results, f"--case={case}", *options, "-o", "out.svg") == ""
    expected = {"</svg>$1$", "µs", labels[0] + suffix, f"bell\ufffd 測定{suffix}"}
    assert expected <= texts_of("out.svg")


def test_a_comparison_shows_losses_too(tool):
    def row(case, ratio, verdict="yes"):
        figures = {"ours": 2.0, "nvshmem": ratio and 2.0 * ratio, "ratio": ratio}
        return {"case": case, "pes": 2, "unit": "us", "verdict": verdict, **figures}

    rows = [row("win", 4), row("loss", 0.5), row("alone", None), row("bad", 9, "WRONG DATA")]
    rows.append(row("reduce/stream/16MiB", 50) | {"floor": 1.5})
    measured = {"gpu": "H100", "pes_on_gpu": "2", "route": "p2p"}
    Path("in.json").write_text(json.dumps({"comparisons": rows, "runs": [{"rows": [measured]}]}))
    tool("in.json", "-o", "out.svg")
    expected = {"PEs sharing one H100, route p2p", "win, 2 PEs", "4\u00d7 (2 against 8 µs)"}
    assert expected <= texts_of("out.svg")
    axes = axes_for("in.json")
    assert [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in axes.patches] == [
        (1, 4),
        (1, 0.5),
    ]
    assert axes.get_xscale() == "log"


def test_collectives_get_a_panel_for_each_operation_and_pe_count(tool):
    def curve(family, pes, version, start, part="p2p"):
        place = {"part": part, "pes": pes, "version": version, "gpu": "H200", "pes_on_gpu": pes}
        return [
            place | {"case": f"{family}/{kib}KiB", "bytes": kib * 1024, "median_us": start + kib}
            for kib in (64, 1)
        ]

    times = [
        *curve("allreduce/symmetric", 2, "ours", 10),
        *curve("allreduce/ordinary", 2, "ours", 20),
        *curve("allreduce/symmetric", 2, "NCCL 2", 30),
        *curve("alltoall/symmetric", 4, "NCCL 2", 40),
        *curve("allreduce/ordinary", 2, "ours", 50, part="tcp"),
        *curve("allreduce-rmsnorm/symmetric", 2, "ours", 60),
        *curve("allgather/symmetric-in-place", 2, "ours", 70),
    ]
    Path("in.json").write_text(json.dumps({"targets": [], "times": times, "runs": []}))
    tool("in.json", "-o", "out.svg")
    expected = {"PEs sharing one H200, route p2p", "alltoall, 4 PEs", "ours, ordinary"}
    assert expected <= texts_of("out.svg")
    panels = axes_for("in.json").figure.axes
    assert [[list(line.get_ydata()) for line in axes.lines] for axes in panels] == [
        [[11, 74], [21, 84], [31, 94]],
        [],
        [],
        [[41, 104]],
    ]
    symmetric, ordinary, nccl = panels[0].lines
    assert symmetric.get_color() == ordinary.get_color() != nccl.get_color()
    assert symmetric.get_linestyle() == nccl.get_linestyle() != ordinary.get_linestyle()
    assert nccl.get_color() == panels[3].lines[0].get_color()
    assert {(axes.get_xscale(), axes.get_yscale()) for axes in panels} == {("log", "log")}
    assert "a chart of their own" in tool("in.json", "in.csv", status=2)
    assert "no case that was chosen" in tool("in.json", "--case=allgather", status=2)


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a", b"<?xml")]
)
def test_the_suffix_chooses_the_format(tool, name, start):
    tool("in.csv", "-o", name)
    assert Path(name).read_bytes().startswith(start)


SPREADSHEETS = {
    "quoted": saved(TABLE, quoting=csv.QUOTE_ALL),
    "reordered": saved(row[::-1] for row in TABLE),
    "bom and crlf": "\ufeff" + saved(TABLE),
    "extra columns": saved(["note", *row, "two\nlines" * bool(i)] for i, row in enumerate(TABLE)),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "capitals": HEADING.upper().replace(",", ", ") + saved(TABLE[1:]),
    "semicolons": saved(TABLE, delimiter=";").replace(".048", ",0480"),
}


@pytest.mark.parametrize("change", SPREADSHEETS)
def test_a_spreadsheets_copy_gives_the_same_chart(tool, change):
    tool("in.csv", "-o", "clean.svg")
    Path("in.csv").write_bytes(SPREADSHEETS[change].encode())
    assert tool("in.csv", "-o", "out.svg") == ""
    assert Path("out.svg").read_text() == Path("clean.svg").read_text()


@pytest.mark.parametrize("name", ["Total", "", "put/host/4KiB Total"])
def test_a_totals_row_is_left_out_and_named(tool, name):
    tool("in.csv", "-o", "clean.svg")
    Path("in.csv").write_text(CLEAN + saved([[name, *TABLE[1][1:]]]))
    assert f"line 5 is left out, as {name!r} is not a case" in tool("in.csv", "-o", "out.svg")
    assert Path("out.svg").read_text() == Path("clean.svg").read_text()


BAD_INPUT = {
    "has no results": "",
    "Expecting value": '{"results": [',
    "not results that it knows": '{"other": 1}',
    "holds a second run": '{"results": []}\n{"results": []}',
    "no case that was chosen": "case,bytes\n",
    "no column or field 'gb_per_s'": CLEAN.replace("gb_per_s", "speed"),
    "two columns are named gb_per_s": CLEAN.replace("min_us", "gb_per_s"),
    "line 5 starts a second run": CLEAN * 2,
    "line 2 has 26 cells": CLEAN.replace("2.048", "2,048"),
    "line 4 has 13 cells": CLEAN[: CLEAN.index("4.3")],
    "line 2: gb_per_s is '2,048', whose comma": CLEAN.replace("2.048", '"2,048"'),
    "line 3: gb_per_s is '#REF!'": CLEAN.replace("4.096", "#REF!"),
    "line 2: bytes is '1.000'": CLEAN.replace("1024", "1.000"),
    "line 2 opens a quote": CLEAN.replace("put/host/1KiB", '"put/host/1KiB').replace(
        '"Xeon, 2 GHz"', "X"
    ),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_named_and_overwrites_nothing(tool, message):
    Path("in.csv").write_text(BAD_INPUT[message])
    Path("out.svg").write_text("kept")
    assert message in tool("in.csv", "-o", "out.svg", status=2)
    assert Path("out.svg").read_text() == "kept"


def test_a_failed_write_keeps_the_old_chart_and_a_good_one_its_link_and_mode(tool):
    Path("old.svg").write_text("kept")
    Path("old.svg").chmod(0o640)
    Path("out.svg").symlink_to("old.svg")
    command = [sys.executable, plot.__file__, "in.csv", "-o", "out.svg"]
    small_files_only = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh"]
    tool("in.csv", "-o", "new.svg")  # matplotlib has written its list of fonts after this
    assert "out.svg: File too large" in run(small_files_only + command, status=2)[1]
    assert Path("old.svg").read_text() == "kept"
    run(command)
    assert Path("old.svg").read_text() == Path("new.svg").read_text()
    assert Path("old.svg").stat().st_mode & 0o777 == 0o640
    assert {path.name for path in Path().iterdir()} == {"in.csv", "old.svg", "out.svg", "new.svg"}


def test_an_unknown_suffix_and_a_missing_matplotlib_are_named(tool):
    alone = [sys.executable, "-S", plot.__file__, "in.csv"]
    assert ".svg, .png or .pdf, not .jpg" in run([*alone, "-o", "out.jpg"], status=2)[1]
    assert "needs matplotlib: pip install 'warpshmem[plot]'" in run(alone, status=2)[1]
