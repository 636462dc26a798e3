"""Tests of scripts/compare collectives. The argument is the build folder."""

import json
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from compare_test import BUILD, HERE, Figures, ScriptTest

HAS_MPI = shutil.which("mpirun") and Path(BUILD, "bin/warpshmem-collectives-mpi").exists()


class CollectivesTest(ScriptTest):
    def compare(self, *arguments: str, **figures: Figures) -> subprocess.CompletedProcess[str]:
        """Each library that is given figures is a fake, and the others are left out."""
        (self.folder / "lib").mkdir()
        (self.folder / "lib/libnccl.so.2").touch()
        self.env |= {"NCCL_HOME": str(self.folder), "FIGURES": json.dumps(figures)}
        self.env["CUDA_VISIBLE_DEVICES"] = "0"  # so that the PEs share a GPU on any machine
        options = {"ours": "--program", "nccl": "--nccl-program", "torch": "--torch-python"}
        for name in figures:
            (self.folder / name).symlink_to(HERE / "fake_perftest.py")
        programs = [f"{options[name]}={self.folder / name}" for name in figures]
        peers = ",".join(figures.keys() - {"ours"})
        choice = f"--peers={peers}" if peers else "--ours-only"
        return self.script("collectives", *programs, choice, *arguments)

    def results(self, key: str) -> list[dict[str, Any]]:
        return json.loads(self.output.read_text())[key]

    def verdicts(self) -> dict[str, tuple[float | None, str]]:
        return {
            each["target"]: (each["figure"] and round(each["figure"], 2), each["verdict"])
            for each in self.results("targets")
        }

    def jobs(self, name: str) -> list[dict[str, Any]]:
        return list(map(json.loads, (self.folder / f"{name}.jobs").read_text().splitlines()))

    def test_every_target_on_a_gpu_is_judged_with_one_job_for_each_part(self) -> None:
        done = self.compare(
            "--part=p2p,capped,tcp", ours={"*": 10}, nccl={"*": 20}, torch={"*": 12}
        )
        self.assertEqual(done.returncode, 0)
        self.assertEqual(
            [(t["target"], t["cases"], t["goal"], t["verdict"]) for t in self.results("targets")],
            [
                ("symmetric: worst speedup", "140/140", ">= 1", "yes"),
                ("symmetric to 1 MiB: mean speedup", "84/84", ">= 1.5", "yes"),
                ("curve: time / a larger size", "272/272", "<= 1.1", "yes"),
                ("ordinary: mean speedup", "140/140", ">= 1.3", "yes"),
                ("ordinary: worst speedup", "140/140", ">= 1", "yes"),
                ("fused: time / allreduce", "28/28", "<= 1.25", "yes"),
                ("in place: time / out of place", "140/140", "<= 1", "yes"),
                ("8 blocks: worst speedup", "56/56", ">= 1", "yes"),
                ("tcp: allreduce time / allgather", "9/9", "<= 2.3", "yes"),
                ("tcp: mean speedup", "116/116", ">= 1.3", "yes"),
                ("tcp: worst speedup", "116/116", ">= 1", "yes"),
            ],
        )
        self.assertEqual([len(job["cases"]) for job in self.jobs("nccl")], [280, 56, 116, 116])
        self.assertEqual([len(job["cases"]) for job in self.jobs("torch")], [105])
        self.assertRegex(done.stdout, r"symmetric: worst speedup +2 +NCCL, torch +140/140 +1.2 ")

    def test_each_part_gives_the_libraries_its_settings(self) -> None:
        self.env["NCCL_HOSTID"] = "inherited"
        options = ("--part=p2p,capped,tcp", "--pes=4,8", "--sizes=16M", "--case=allreduce")
        self.compare(*options, ours={"*": 1}, nccl={"*": 1})
        names = ("WARPSHMEM_SIZE", "NCCL_MAX_CTAS", "NCCL_MULTI_RANK_GPU_ENABLE", "NCCL_HOSTID")
        self.assertEqual(
            [" ".join(job.get(name, "-") for name in names) for job in self.jobs("nccl")],
            ["4 32 1 -", "8 8 1 -", "4 8 1 -", "8 8 1 -", "4 32 1 host", "4 32 1 host"],
        )
        threads = [job.get("NCCL_SOCKET_NTHREADS") for job in self.jobs("nccl")]
        self.assertEqual(threads, [None] * 5 + ["2"])
        names = ("NVSHMEM_MAX_CTAS", "NVSHMEM_DISABLE_P2P", "NVSHMEM_REMOTE_TRANSPORT")
        self.assertEqual(
            [" ".join(job.get(name, "-") for name in names) for job in self.jobs("ours")],
            ["- 0 none", "- 0 none", "8 0 none", "8 0 none", "- 1 libfabric"],
        )

    def test_misses_are_listed_worst_first_with_both_sides_blocks(self) -> None:
        ours = {"*": 10, "allgather/symmetric/8KiB": 15, "*-rmsnorm/ordinary/1MiB": 13}
        ours["reducescatter/ordinary-in-place/8KiB"] = 10.4
        torch = {"*": 30, "allreduce/symmetric/1MiB": 5}
        done = self.compare("--part=p2p", "--sizes=8K,1M", ours=ours, nccl={"*": 12}, torch=torch)
        self.assertEqual(done.returncode, 0)
        self.assertEqual(
            self.verdicts(),
            {
                "symmetric: worst speedup": (0.5, "NO"),
                "symmetric to 1 MiB: mean speedup": (1.14, "NO"),
                "curve: time / a larger size": (1.5, "NO"),
                "ordinary: mean speedup": (1.2, "NO"),
                "ordinary: worst speedup": (1.2, "yes"),
                "fused: time / allreduce": (1.3, "within noise"),
                "in place: time / out of place": (1.04, "within noise"),
            },
        )
        self.assertEqual(
            [(miss["case"], miss["against"]) for miss in self.results("misses")],
            [
                ("allreduce/symmetric/1MiB", "torch"),
                ("allgather/symmetric/8KiB", "NCCL"),
                ("allgather/symmetric/8KiB", "allgather/symmetric/1MiB"),
            ],
        )
        self.assertRegex(done.stdout, r"allreduce/symmetric/1MiB +10 +4 +torch +5 +5 +0.5\n")

    def test_a_miss_within_the_spread_between_runs_holds(self) -> None:
        ours = {"*/symmetric/*": [13, 10, 13], "*/ordinary/*": [13, 12, 13]}
        options = ("--part=p2p", "--sizes=2M", "--case=alltoall", "--rounds=3")
        self.compare(*options, ours=ours, nccl={"*": [10, 11, 10]})
        self.assertEqual(self.verdicts()["symmetric: worst speedup"], (0.77, "within noise"))
        self.assertEqual(self.verdicts()["ordinary: worst speedup"], (0.77, "NO"))

    def test_a_hang_or_crash_costs_one_family_and_leaves_the_target_open(self) -> None:
        nccl = {"*": 20, "allreduce/ordinary/2MiB": "hang", "alltoall/ordinary/1MiB": "crash"}
        done = self.compare("--part=tcp", "--sizes=1M:3M", "--timeout=5", ours={"*": 10}, nccl=nccl)
        self.assertEqual(done.returncode, 1)
        cases = [each["cases"] for each in self.results("targets")]
        self.assertEqual(cases, ["4/4", "10/16", "10/16"])
        self.assertEqual(self.verdicts()["tcp: mean speedup"], (2, "?"))
        self.assertIn("NCCL, tcp, 2 PEs, failed in allreduce/ordinary/2MiB: no result", done.stdout)

    def test_over_tcp_the_faster_of_nccl_as_installed_and_tuned_counts(self) -> None:
        nccl = {"*/1KiB": [20, 40], "*/1MiB": [30, 8]}
        self.compare("--part=tcp", "--sizes=1K,1M", "--case=alltoall", ours={"*": 10}, nccl=nccl)
        self.assertEqual(self.verdicts()["tcp: mean speedup"], (1.26, "within noise"))
        self.assertEqual([miss["against"] for miss in self.results("misses")], ["NCCL tuned"])

    def test_wrong_data_is_no_result(self) -> None:
        ours = {"*": 10, "allreduce/ordinary/2MiB": "wrong"}
        done = self.compare("--part=tcp", "--sizes=1M,2M", ours=ours)
        self.assertEqual(done.returncode, 1)
        self.assertEqual(self.verdicts(), {"tcp: allreduce time / allgather": (1, "WRONG DATA")})
        self.assertNotIn("allreduce/ordinary/2MiB", [t["case"] for t in self.results("times")])

    def test_a_peer_that_cannot_start_costs_only_its_own_figures(self) -> None:
        options = ("--part=p2p", "--sizes=1K", "--peers=nccl,torch", "--torch-python=/no/python")
        done = self.compare(*options, ours={"*": 1}, nccl={"*": 2})
        self.assertEqual(done.returncode, 1)
        self.assertEqual(self.verdicts()["symmetric: worst speedup"], (2, "?"))
        self.assertEqual(self.verdicts()["ordinary: worst speedup"], (2, "yes"))

    @unittest.skipUnless(HAS_MPI, "the build has not found MPI")
    def test_the_cpu_part_runs_the_real_programs(self) -> None:
        done = self.script("collectives", "--part=cpu", "--sizes=4M")
        self.assertEqual(done.returncode, 0)
        (target,) = self.results("targets")
        self.assertEqual((target["against"], target["cases"]), ("MPI", "1/1"))

    def test_bad_choices_are_refused_before_any_run(self) -> None:
        for mistakes, message in (
            (["--part=rdma"], "--part takes p2p, capped, tcp, cpu, not 'rdma'"),
            (["--peers=gloo"], "--peers takes nccl, torch, mpi, not 'gloo'"),
            (["--sizes=1K:1G"], "'1g' is no multiple of 512 bytes from 1K to 128M"),
            (["--case=scan"], "no case matches 'scan'"),
            (["--part=capped", "--sizes=1K"], "no case matches"),
            (["--program=/no/program"], "there is no /no/program"),
        ):
            with self.subTest(mistakes):
                done = self.script("collectives", *mistakes, errors=subprocess.STDOUT)
                self.assertEqual(done.returncode, 2)
                self.assertIn(message, done.stdout)
                self.assertFalse(self.output.exists())


if __name__ == "__main__":
    unittest.main()
