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


class FabricTest(unittest.TestCase):
    def test_a_missing_provider_costs_only_its_own_rows(self) -> None:
        with tempfile.NamedTemporaryFile("r") as output:
            options = [f"--build={BUILD}", f"--json={output.name}", "--rounds=1", "--time=1ms"]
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
                ("ping-pong/host/8B", "tcp", "us"),
                ("put/host/64MiB", "tcp", "GB/s"),
                ("get/host/64MiB", "tcp", "GB/s"),
            ],
        )
        self.assertTrue(all(row["ours"] > 0 and row["floor"] > 0 for row in rows))


if __name__ == "__main__":
    unittest.main()
