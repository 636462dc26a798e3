"""Tests of scripts/compare. The argument is the build folder."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parent.parent / "scripts/compare"
BUILD = sys.argv.pop()

Figures = dict[str, float | str | list[float]]


class ScriptTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="compare test ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.output = self.folder / "results.json"
        self.env = {**os.environ, "WARPSHMEM_BACKEND": "cpu"}

    def script(
        self, command: str, *arguments: str, errors: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        common = [f"--build={BUILD}", f"--json={self.output}", "--pes=2"]
        return subprocess.run(
            [sys.executable, str(SCRIPT), command, *common, *arguments],
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            timeout=100,
            check=False,
        )

    def saved(self, part: str) -> dict[str, Any]:
        return {each["case"]: each for each in json.loads(self.output.read_text())[part]}

    def fakes(self, ours: Figures, theirs: Figures) -> list[str]:
        """The options that put fakes in place of both programs."""
        (self.folder / "lib").mkdir()
        (self.folder / "lib/libnvshmem_host.so.3").touch()
        for name in ("ours", "theirs"):
            (self.folder / name).symlink_to(HERE / "fake_perftest.py")
        self.env["NVSHMEM_HOME"] = str(self.folder)
        self.env["FIGURES"] = json.dumps({"ours": ours, "theirs": theirs})
        return [f"--program={self.folder}/ours", f"--nvshmem-program={self.folder}/theirs"]


class TargetsTest(ScriptTest):
    def compare(self, *arguments: str) -> tuple[int, dict[str, Any]]:
        return self.script("run", *arguments).returncode, self.saved("comparisons")

    def compare_fakes(self, ours: Figures, theirs: Figures) -> tuple[int, dict[str, Any]]:
        cases = ",".join(case for case in ours if "memcpy" not in case)
        programs = self.fakes(ours, theirs)
        return self.compare(*programs, f"--case={cases}", "--rounds=2", "--timeout=5")

    def test_every_target_names_a_case_of_the_real_perftest(self) -> None:
        status, results = self.compare("--ours-only", "--rounds=1")
        self.assertEqual(status, 0)
        self.assertGreater(results["init"]["ours"], 0)
        self.assertEqual(results["barrier/stream"]["verdict"], "?")

    def test_lower_times_and_higher_rates_are_better(self) -> None:
        rate, stream, floor = "put/block/1x256/8MiB", "put/stream/256MiB", "put/memcpy/256MiB"
        status, results = self.compare_fakes(
            {"init": 10, "barrier/stream": 10, rate: 60, stream: 90, floor: 100},
            {"init": 40, "barrier/stream": 12, rate: 20, stream: 9, floor: 9},
        )
        self.assertEqual(status, 0)
        self.assertEqual(
            {case: (each["ratio"], each["verdict"]) for case, each in results.items()},
            {
                "init": (4, "yes"),
                "barrier/stream": (1.2, "NO"),
                rate: (3, "yes"),
                stream: (10, "NO"),
            },
        )

    def test_a_peer_of_another_version_is_named(self) -> None:
        programs = self.fakes({"init": 1}, {"init": 2})
        done = self.script("run", *programs, "--case=init", "--rounds=1", errors=subprocess.STDOUT)
        self.assertIn("this was fake, but our peer is 3.9.1; set NVSHMEM_HOME", done.stdout)
        self.assertRegex(done.stdout, r"NVSHMEM +ratio .*\ninit +2 +us +1 +2 +2 +- +2x +yes\n")

    def test_a_hang_or_crash_costs_only_its_own_case(self) -> None:
        first, hangs, crashes, last = (
            "init",
            "barrier/stream",
            "p/thread/1x1/4B",
            "reduce/stream/1KiB",
        )
        status, results = self.compare_fakes(
            {first: 1, hangs: 2, crashes: "crash", last: 4},
            {first: 5, hangs: "hang", crashes: 7, last: 8},
        )
        self.assertEqual(status, 1)
        self.assertEqual(
            {case: (each["ours"], each["nvshmem"]) for case, each in results.items()},
            {first: (1, 5), hangs: (2, None), crashes: (None, 7), last: (4, 8)},
        )


class SweepTest(ScriptTest):
    def sweep_fakes(self, ours: Figures, theirs: Figures, *arguments: str):
        return self.script("sweep", *self.fakes(ours, theirs), *arguments)

    def reasons(self) -> dict[str, str]:
        return {case: each["reason"] for case, each in self.saved("left_out").items()}

    def shares_under_floor(self) -> list[tuple[str, float]]:
        return [(case, each["share_of_floor"]) for case, each in self.saved("under_floor").items()]

    def test_the_real_perftest_knows_every_point(self) -> None:
        listed = self.script("sweep", "--list", "--pes=2,4,8").stdout.splitlines()
        for point in ("2 put/block/1x256/256MiB", "4 get/host/4B", "8 reduce/stream/64MiB"):
            self.assertIn(point, listed)
        cases = [line.split()[1] for line in listed]
        command = [f"{BUILD}/bin/warpshmem-perf", "--list", f"--exact={','.join(cases)}"]
        self.assertEqual(subprocess.check_output(command, text=True, timeout=50).split(), cases)

    def test_the_cpu_backend_runs_the_host_scope_and_the_rest_is_named(self) -> None:
        done = self.script("sweep", "--ours-only", "--case=put/host/1KiB+1, Barrier")
        self.assertEqual(done.returncode, 0)
        measured = [case for case, each in self.saved("comparisons").items() if each["ours"]]
        self.assertEqual(measured, ["put/host/1KiB+1", "barrier/host"])
        self.assertIn("for lack of time or of a GPU: 4", done.stdout)

    def test_losses_beyond_noise_come_worst_first_and_only_they_run_again(self) -> None:
        bad, worse, close = "put/host/4B", "sync/stream", "get/host/4B"
        fluke, overlaps, exempt = "barrier/host", "sync/host", "g/thread/1x1/4B"
        ours = {bad: 125, worse: 200, close: 102, fluke: [200, 90], overlaps: [200, 200, 99]}
        done = self.sweep_fakes({"*": 50, exempt: 400, **ours}, {"*": 100})
        self.assertEqual(done.returncode, 0)
        slower = [(case, each["ratio"]) for case, each in self.saved("slower").items()]
        self.assertEqual(slower, [(worse, 0.5), (bad, 0.8)])
        rounds = {case: each["rounds"] for case, each in self.saved("comparisons").items()}
        again = {case: count for case, count in rounds.items() if count != 1}
        self.assertEqual(again, {bad: 3, worse: 3, fluke: 2, overlaps: 3})
        compared = len(rounds.keys() - self.reasons().keys())
        self.assertRegex(done.stdout, rf"3%: 2 of {compared}\n.*\n{worse} .*\n{bad} ")

    def test_copies_that_fill_the_gpu_are_held_against_the_floor(self) -> None:
        block, warp, good = (
            "get/block/256x1024/1MiB+1",
            "put/warp/256x1024/16KiB",
            "put/block/256x1024/1MiB",
        )
        floors = {"put/memcpy/256MiB+1": 90, "put/memcpy/128MiB": 50, "put/memcpy/256MiB": 96}
        self.sweep_fakes({"*": 100, **floors}, {"*": 100}, f"--case={block},{warp},{good}")
        self.assertEqual(self.shares_under_floor(), [(warp, 0.5), (block, 0.9)])

    def test_smaller_grids_are_held_against_plain_cuda_if_aligned_and_large(self) -> None:
        block, warp = "get/block/1x256/64MiB", "put/warp/16x256/4KiBx16"
        without_floor = (f"{block}+1", "put/block/1x256/4KiB", "put/thread/4x1024/4KiB")
        floors = {f"plain-{block}": 80, f"plain-{warp}": 70}
        figures = dict.fromkeys((block, warp, *without_floor), 100)
        cases = f"--case={','.join(figures)}"
        self.sweep_fakes({"*": 1, **figures, **floors}, {"*": 100}, cases, "--slowest=9000")
        self.assertEqual(self.shares_under_floor(), [(warp, 0.7), (block, 0.8)])

    def test_slow_shapes_are_left_out_and_named_unless_they_are_given_time(self) -> None:
        done = self.sweep_fakes({"*": 1}, {"*": 1}, "--case=put/thread/1x1", "--misalign=0")
        self.assertIn("put/thread/1x1/*: 4MiB to 256MiB at 2 PEs", done.stdout)
        self.assertIn("--slowest 30 ms", self.reasons()["put/thread/1x1/256MiB"])
        listed = self.script("sweep", "--list", "--case=put/thread/1x1/256MiB", "--slowest=9000")
        self.assertEqual(listed.stdout, "2 put/thread/1x1/256MiB\n")

    def test_a_crash_costs_the_rest_of_its_family_and_wrong_data_is_no_result(self) -> None:
        done = self.sweep_fakes(
            {"*": 1, "sync/host": "wrong"},
            {"*": 2, "put/host/64MiB": "crash"},
            "--case=put/host,sync",
            "--misalign=0",
        )
        self.assertEqual(done.returncode, 1)
        given_up = "Given up after a failure of NVSHMEM"
        lost = {"put/host/64MiB": given_up, "put/host/256MiB": given_up}
        self.assertEqual(self.reasons(), {**lost, "sync/host": "WRONG DATA from warpshmem"})
        for case, each in self.saved("comparisons").items():
            self.assertEqual(each["ratio"], None if case in self.reasons() else 2, case)

    def test_only_we_run_the_points_that_stall_nvshmem_unless_asked(self) -> None:
        sizes = [f"reducescatter/stream/{size}MiB" for size in (4, 16, 64)]
        programs = self.fakes({"*": 1}, {"*": 2})
        for options, theirs in (
            (["--pes=4"], [2, 2, None]),
            (["--pes=8"], [2, None, None]),
            (["--pes=8", "--risk-stalls"], [2, 2, 2]),
        ):
            with self.subTest(options):
                done = self.script("sweep", *programs, f"--case={','.join(sizes)}", *options)
                self.assertEqual(done.returncode, 0)
                found = self.saved("comparisons")
                self.assertEqual([found[case]["ours"] for case in sizes], [1, 1, 1])
                self.assertEqual([found[case]["nvshmem"] for case in sizes], theirs)
                reason = "Not run by NVSHMEM, which stalls there (--risk-stalls)"
                spared = [case for case in sizes if found[case]["nvshmem"] is None]
                self.assertEqual(self.reasons(), dict.fromkeys(spared, reason))

    def test_nvshmem_is_not_started_with_nothing_to_run(self) -> None:
        done = self.sweep_fakes({"*": 1}, {"*": "crash"}, "--case=reducescatter/stream/64MiB")
        self.assertEqual(done.returncode, 0)
        self.assertIn("reducescatter/stream/*: 64MiB at 2 PEs", done.stdout)

    def test_the_budget_ends_the_sweep_and_is_no_failure(self) -> None:
        done = self.sweep_fakes({"*": "hang"}, {"*": 1}, "--case=sync/host", "--budget=1")
        self.assertEqual(done.returncode, 0)
        for library in ("warpshmem", "NVSHMEM"):
            self.assertIn(f"Not run by {library}, for lack of time", done.stdout)

    def test_bad_choices_are_refused_before_any_run(self) -> None:
        for mistake in ("--case=put/nowhere", "--misalign=300", "--misalign=-1"):
            self.assertEqual(self.script("sweep", "--ours-only", mistake).returncode, 2)
            self.assertFalse(self.output.exists())


class CompileTest(ScriptTest):
    def test_the_file_of_many_kernels_is_compiled_once_and_only_on_request(self) -> None:
        compiler, sources = self.folder / "nvcc", self.folder / "sources"
        compiler.write_text(
            '#!/bin/sh\nfor word; do case $word in *.cu) cat "$word" >>"$SOURCES";; esac; done\n'
            "printf 'for int_p\\n 0 bytes stack\\n Used 20 registers\\n'\n"
        )
        compiler.chmod(0o755)
        env = self.env | {"CUDACXX": str(compiler), "SOURCES": str(sources)}
        command = [sys.executable, SCRIPT, "compile", "--ours-only", f"--json={self.output}"]
        for options, kernels in (([], 0), (["--many-kernels"], 24)):
            subprocess.run([*command, *options], env=env, timeout=50, check=True)
            self.assertEqual(sources.read_text().count("_sum_reduce"), kernels)
            cost = json.loads(self.output.read_text())["warpshmem"]
            self.assertEqual("many_kernels_seconds" in cost, bool(kernels))


if __name__ == "__main__":
    unittest.main()
