"""Runs warpshmem-doctor --validate on sound jobs, and on jobs with a fault."""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from doctor_test import AS_NODE, BUILD, DOCTOR, MODEL, NO_P2P, Word, environment, launcher, on_pe

IBGDA = NO_P2P | {"WARPSHMEM_REQUIRE_IBGDA": "1"}
# So few initiators that peers share them, as in a large job.
DC = {"WARPSHMEM_IBGDA_MAX_RC": "0", "NVSHMEM_IBGDA_NUM_DCI": "2"}
# A loaded machine makes any pair look slow.
SOUND = "passed", "degraded"


def run(*command: Word, **variables: str) -> subprocess.CompletedProcess[str]:
    patient = environment({"WARPSHMEM_TIMEOUT": "200"} | variables)
    return subprocess.run(
        command, env=patient, text=True, capture_output=True, timeout=600, check=False
    )


class ValidateTest(unittest.TestCase):
    def validate(
        self, *command: Word, seconds: int = 0, doctor: Path = DOCTOR, **variables: str
    ) -> dict:
        result = run(*command, doctor, "--validate", "--json", f"--seconds={seconds}", **variables)
        if result.returncode == 77:
            self.skipTest("namespaces cannot be made")
        self.assertTrue(result.stdout, result.stderr)
        report = json.loads(result.stdout)
        self.assertEqual(result.returncode, int(report["validation"]["verdict"] not in SOUND))
        return report | {"stderr": result.stderr}

    def assert_sound(self, report: dict, *routes: str) -> None:
        self.assertEqual(report["errors"], [])
        validation = report["validation"]
        self.assertIn(validation["verdict"], SOUND)
        self.assertEqual([route["route"] for route in validation["routes"]], list(routes))
        self.assertGreater(validation["calls"], 65536 * report["job"]["pes"])

    def assert_fails(self, report: dict, pattern: str) -> None:
        self.assertEqual(report["validation"]["verdict"], "failed")
        self.assertRegex("\n".join(report["errors"]), pattern)


class Quick(ValidateTest):
    def test_it_prints_a_verdict_and_saves_the_report(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "a report")
            result = run(*launcher(2), DOCTOR, "--validate", "--seconds=0", "--output", saved)
            report = json.loads(saved.read_text())
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, r"(?s)on 2 of 2 ordered pairs.*\nVerdict: \w+\. [^\n]*\n\Z")
        self.assert_sound(report, "p2p within a node")
        self.assertEqual(report["validation"]["callers"], ["threads", "the host"])
        pairs = [(pair["from"], pair["to"]) for pair in report["validation"]["pairs"]]
        self.assertEqual(pairs, [(0, 1), (1, 0)])

    def test_a_report_that_cannot_be_saved_is_still_printed(self) -> None:
        result = run(DOCTOR, "--output", "/dev/null/report")
        self.assertEqual(result.returncode, 1)
        self.assertIn("A job of one PE can run", result.stdout)
        self.assertIn("writing /dev/null/report", result.stderr)

    def test_wrong_options_are_refused(self) -> None:
        for words in (
            ["--seconds", "5"],
            ["--validate", "--seconds", "-1"],
            ["--validate", "--seconds", "soon"],
            ["--validate", "--seconds"],
            ["--validate", "-n"],
            ["--output="],
        ):
            with self.subTest(words):
                result = run(DOCTOR, *words)
                self.assertEqual((result.returncode, result.stdout), (2, ""))

    def test_ranks_without_a_launcher_meet_by_a_new_file(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "id")
            command: list[Word] = [DOCTOR, "--json", "--id-file", path]
            second = environment({"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"})
            with subprocess.Popen(command, env=second) as other:
                first = run(*command, SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="2")
                self.assertEqual(other.wait(timeout=120), 0)
            self.assertEqual(json.loads(first.stdout)["job"]["pes"], 2)
            self.assertFalse(path.exists())

            path.write_text("precious")
            self.assertIn("needs to be new", run(*command, RANK="0", WORLD_SIZE="2").stdout)
            self.assertEqual(path.read_text(), "precious")

    def test_it_names_a_lost_write_and_a_wrong_nic(self) -> None:
        nics = {"NIC_MODEL_NICS": "ib,ib", "NVSHMEM_HCA_LIST": "mlx5_0", "NIC_MODEL_HOSTILITY": "0"}
        # These requests are in the full queue, where ten of eleven are writes and so can be lost.
        for request in range(6000, 6010):
            lossy = on_pe(1, f"export NIC_MODEL_DROP_AT={request}")
            report = self.validate(MODEL, *launcher(2), *lossy, **IBGDA, **nics)
            if report["errors"]:
                break
        self.assert_fails(report, r"over ibgda, .* from PE 1 \(\S+, mlx5_0:1\) to PE 0")
        self.assertRegex(report["validation"]["findings"][0], "PEs 0-1 .*shares mlx5_0:1.*mlx5_1:1")


class Long(ValidateTest):
    def test_every_kind_of_route_is_checked(self) -> None:
        self.assert_sound(self.validate())
        in_pairs = *launcher(4), AS_NODE, "2"
        self.assert_sound(self.validate(*in_pairs), "p2p within a node", "proxy between nodes")
        two_nics = {"NIC_MODEL_NICS": "ib,ib", "WARPSHMEM_IBGDA_NICS_PER_PE": "2"}
        report = self.validate(MODEL, *in_pairs, WARPSHMEM_REQUIRE_IBGDA="1", **two_nics)
        self.assert_sound(report, "ibgda between nodes", "p2p within a node")

    def test_a_small_heap_will_do(self) -> None:
        report = self.validate(*launcher(3), seconds=2, WARPSHMEM_MAX_HEAP_SIZE="8M")
        self.assert_sound(report, "p2p within a node")

    def test_a_large_job_tries_a_sample_of_pairs(self) -> None:
        report = self.validate(*launcher(40))
        self.assert_sound(report, "p2p within a node")
        self.assertEqual(report["validation"]["checked_pairs"], 40)

    def test_it_runs_under_mpirun(self) -> None:
        mpirun = "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"
        report = self.validate(*mpirun, OMPI_MCA_oob_tcp_if_include="lo")
        self.assert_sound(report, "p2p within a node")

    def test_a_nic_that_falls_silent_is_named_within_the_limit(self) -> None:
        mute = on_pe(1, "export NIC_MODEL_MUTE_AT=5000")
        report = self.validate(MODEL, *launcher(2), *mute, **IBGDA, WARPSHMEM_TIMEOUT="30")
        self.assert_fails(report, r"checking .*PE 1 \(\S+, mlx5_0:1\).* has not ended within 15 s")

    def test_a_nic_that_is_too_slow_to_finish_is_named_all_the_same(self) -> None:
        slow = on_pe(1, "export NIC_MODEL_HOSTILITY=100 NIC_MODEL_DELAY_US=100000")
        report = self.validate(MODEL, *launcher(3), *slow, **IBGDA, WARPSHMEM_TIMEOUT="30")
        self.assertIn(report["validation"]["verdict"], ("incomplete", "failed"))
        self.assertRegex("\n".join(report["validation"]["findings"]), r"from PE 1 \(.* is slow")


class Planted(ValidateTest):
    MODEL_SETTINGS = (
        ("NIC_MODEL_NICS", "ib,ib"),
        ("WARPSHMEM_IBGDA_NICS_PER_PE", "2"),
        ("NIC_MODEL_HOSTILITY", "30"),
        ("NIC_MODEL_BUS_US", "2000"),
        ("NIC_MODEL_TIMEOUT_MS", "5000"),
    )

    def test_each_planted_bug_fails_and_the_sound_copy_passes(self) -> None:
        doctors = sorted(BUILD.glob("tests/doctor/planted/*/doctor"))
        self.assertGreater(len(doctors), 13)
        for doctor in doctors:
            name = doctor.parent.name
            with self.subTest(name):
                by_dc = DC if name.startswith("dc_") else {}
                report = self.validate(
                    MODEL,
                    *launcher(3 if by_dc else 2),
                    seconds=0 if name == "nothing" else 60,
                    doctor=doctor,
                    **IBGDA | dict(self.MODEL_SETTINGS) | by_dc,
                )
                print(name, *re.findall("nic-model: .*", report["stderr"])[:1], *report["errors"])
                if name == "nothing":
                    self.assert_sound(report, "ibgda within a node")
                else:
                    self.assert_fails(report, "as found by|PE [01]")


if __name__ == "__main__":
    unittest.main()
