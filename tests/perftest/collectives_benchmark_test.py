"""Tests of the collectives benchmark, on the CPU backend. The argument is the build folder."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop()).resolve()
PROGRAM = BUILD / "bin/warpshmem-collectives"
ENV = os.environ | {"WARPSHMEM_BACKEND": "cpu", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo"}


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, env=ENV, capture_output=True, text=True, timeout=100, check=False
    )


def job(pes: int, cases: list[str], *settings: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        launcher = [BUILD / "bin/warpshmem-run", "-n", str(pes), "env", *settings]
        return run(*launcher, PROGRAM, "--rendezvous", folder, "--cpu", "--batch", "1K", *cases)


def checks(output: str) -> dict[str, str]:
    return {row["case"]: row["check"] for row in csv.DictReader(output.splitlines())}


class BenchmarkTest(unittest.TestCase):
    def test_every_kind_of_case_gives_right_data(self) -> None:
        operations = ("allreduce", "allgather", "reducescatter", "alltoall")
        cases = []
        for buffers in ("symmetric", "ordinary"):
            cases += [f"{op}/{buffers}/{size}" for op in operations for size in ("1536B", "96KiB")]
            cases += [f"{op}/{buffers}-in-place/96KiB" for op in ("allgather", "reducescatter")]
            cases += [f"allreduce-rmsnorm/{buffers}/48KiB"]
        for pes in (2, 3):
            done = job(pes, cases)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(checks(done.stdout), dict.fromkeys(cases, "ok"))

    def test_wrong_data_on_any_pe_is_reported(self) -> None:
        wrong, right = "allreduce/symmetric/8KiB", "allgather/symmetric/8KiB"
        preload = f"LD_PRELOAD={BUILD}/lib/libperftest_faulty_library.so"
        settings = ("FAULT=last-sum-of-pe-1", preload, "ASAN_OPTIONS=verify_asan_link_order=0")
        done = job(2, [wrong, right], *settings)
        self.assertEqual(done.returncode, 1)
        self.assertEqual(checks(done.stdout), {wrong: "WRONG", right: "ok"})
        self.assertIn(f"PE 1: {wrong} gave wrong data", done.stderr)

    def test_mistakes_in_the_arguments_are_named(self) -> None:
        case = "allreduce/symmetric/1KiB"
        for arguments, message in (
            ([], "needs --rendezvous and a case"),
            (["scan/symmetric/1KiB"], "scan/symmetric/1KiB is not a case such as"),
            (["allreduce/pinned/1KiB"], "is not a case such as"),
            (["allreduce/symmetric/0"], "is not a case such as"),
            (["alltoall/symmetric-in-place/1KiB"], "only allgather and reducescatter"),
            (["--batch", "many", case], "--batch takes a size"),
            (["--fast", case], "unknown option --fast"),
        ):
            with self.subTest(arguments), tempfile.TemporaryDirectory() as folder:
                done = run(PROGRAM, "--rendezvous", folder, "--cpu", *arguments)
                self.assertEqual(done.returncode, 2)
                self.assertIn(message, done.stderr)


if __name__ == "__main__":
    unittest.main()
