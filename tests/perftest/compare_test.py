"""Tests of scripts/compare-nvshmem. The argument is the build folder."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parent.parent / "scripts/compare-nvshmem"
BUILD = sys.argv.pop()

Figures = dict[str, float | str]


class CompareTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="compare test ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def compare(self, *arguments: str, **env: str) -> tuple[int, dict[str, Any]]:
        output = self.folder / "results.json"
        command = [sys.executable, str(SCRIPT), "run", f"--build={BUILD}", f"--json={output}"]
        done = subprocess.run(
            [*command, "--pes=2", *arguments],
            env={**os.environ, "WARPSHMEM_BACKEND": "cpu", **env},
            timeout=50,
            check=False,
        )
        comparisons = json.loads(output.read_text())["comparisons"]
        return done.returncode, {each["case"]: each for each in comparisons}

    def compare_fakes(self, ours: Figures, theirs: Figures) -> tuple[int, dict[str, Any]]:
        (self.folder / "lib").mkdir()
        (self.folder / "lib/libnvshmem_host.so.3").touch()
        for name in ("ours", "theirs"):
            (self.folder / name).symlink_to(HERE / "fake_perftest.py")
        return self.compare(
            f"--program={self.folder}/ours",
            f"--nvshmem-program={self.folder}/theirs",
            f"--case={','.join(case for case in ours if 'memcpy' not in case)}",
            "--rounds=2",
            "--timeout=5",
            NVSHMEM_HOME=str(self.folder),
            FIGURES=json.dumps({"ours": ours, "theirs": theirs}),
        )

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


if __name__ == "__main__":
    unittest.main()
