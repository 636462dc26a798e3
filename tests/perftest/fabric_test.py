"""Tests of scripts/compare fabric, on the CPU backend. The argument is the build folder."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent.parent / "scripts/compare"
BUILD = sys.argv.pop()
sys.path.insert(0, str(SCRIPT.parent))

from comparison.fabric import judge  # noqa: E402
from comparison.results import UNITS, Figures, Series  # noqa: E402


class FabricTest(unittest.TestCase):
    def test_a_missing_provider_costs_only_its_own_rows(self) -> None:
        with tempfile.NamedTemporaryFile("r") as output:
            options = [f"--build={BUILD}", f"--json={output.name}", "--rounds=1", "--time=1ms"]
            options += ["--workers=0,2"]
            done = subprocess.run(
                [sys.executable, SCRIPT, "fabric", *options, "--providers=pigeon, TCP"],
                env={**os.environ, "WARPSHMEM_BACKEND": "cpu"},
                capture_output=True,
                text=True,
                timeout=100,
                check=False,
            )
            rows = json.load(output)["comparisons"]
        self.assertEqual(done.returncode, 1)
        self.assertIn("no device for pigeon", done.stderr)
        self.assertEqual(
            [(row["case"], row["provider"], row["unit"]) for row in rows],
            [
                (case, provider, unit)
                for provider in ("tcp", "tcp, 2 workers")
                for case, unit in (
                    ("ping-pong/host/8B", "us"),
                    ("put/host/64MiB", "GB/s"),
                    ("get/host/64MiB", "GB/s"),
                    ("ordinary-put/host/64MiB", "GB/s"),
                    ("ordinary-get/host/64MiB", "GB/s"),
                    ("random-put/host/7KiBx2048", "GB/s"),
                    ("put-signal/host/64KiBx256", "GB/s"),
                )
            ],
        )
        self.assertTrue(all(row["ours"] > 0 and row["floor"] > 0 for row in rows))

    def test_each_case_is_held_against_its_own_floor(self) -> None:
        # The figure, then the floor and the verdict that it must get.
        cases = {
            "fabric/send/8B": (5, None, None),
            "fabric/send/64MiB": (10, None, None),
            "fabric/write/64MiB": (20, None, None),
            "ping-pong/thread/1x1/8B": (11.5, 5, False),
            "put/block/1x256/64MiB": (9, 20, True),
            "get/block/1x256/64MiB": (7.9, 10, False),
            "random-put/warp/16x256/7KiBx64": (6.4, 9, True),
            "random-p/thread/4x1024/8Bx8": (7, None, False),
            "get/stream/64MiB": (5, 10, None),
            "ordinary-get/stream/64MiB": (4.1, 5, True),
        }
        rows = [
            dict.fromkeys(UNITS, str(figure))
            | dict(zip(("operation", "scope"), case.split("/"), strict=False))
            | {"case": case, "check": "ok", "window": case.partition("Bx")[2] or "1"}
            for case, (figure, _, _) in cases.items()
        ]
        figures = Figures([Series("tcp", 2, rows)])
        for row in rows[3:]:
            record = judge(row, "tcp", figures)
            self.assertEqual((record["ours"], record["floor"], record["holds"]), cases[row["case"]])


if __name__ == "__main__":
    unittest.main()
