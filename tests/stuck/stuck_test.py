"""Waits that last too long or give up, and kernels with bad arguments. BIN holds the programs."""

import os
import secrets
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BIN = Path(os.environ["BIN"])
WATCHED = {"WARPSHMEM_WATCHDOG": "0.3"}
PROXY = {"NVSHMEM_DISABLE_P2P": "1", "NVSHMEM_LIBFABRIC_PROVIDER": "shm"}
TCP = {"NVSHMEM_DISABLE_P2P": "1", "NVSHMEM_LIBFABRIC_PROVIDER": "tcp"}
IBGDA = {"NVSHMEM_DISABLE_P2P": "1", "WARPSHMEM_REQUIRE_IBGDA": "1"}
SECONDS_ALLOWED = 30


def run_job(pes, command, settings):
    """The outcome of each PE. They run without MPS, where a stuck kernel harms no other."""
    job = {"WARPSHMEM_JOB": secrets.token_hex(24), "WARPSHMEM_SIZE": str(pes)}
    common = {**os.environ, **job, "CUDA_MPS_PIPE_DIRECTORY": str(BIN / "no-mps"), **settings}

    def run_pe(pe):
        environment = {**common, "WARPSHMEM_RANK": str(pe)}
        return subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=SECONDS_ALLOWED,
            check=False,
        )

    with ThreadPoolExecutor(pes) as pool:
        return list(pool.map(run_pe, range(pes)))


def run_under_nic_model(*command, **settings):
    return subprocess.run(
        [BIN / "with-nic-model", BIN / "warpshmem-run", "-n", "2", *command],
        env={**os.environ, **IBGDA, **settings},
        capture_output=True,
        text=True,
        timeout=SECONDS_ALLOWED,
        check=False,
    )


class Case(unittest.TestCase):
    def check_late_job(self, program, pes, settings, queues):
        start = time.monotonic()
        outcomes = run_job(pes, [BIN / program], WATCHED | settings)
        self.assertGreater(time.monotonic() - start, 4.8, "the late PE is waited for")
        for outcome in outcomes:
            self.assertEqual((outcome.returncode, outcome.stdout), (0, "done\n"), outcome.stderr)
        first = outcomes[0].stderr
        waited = r"PE 0 .*watchdog: a thread has waited 0\.3 s for "
        self.assertRegex(
            first, waited + r"the word at heap offset 16 \(0x\w+\) to be < -5; it is -3"
        )
        self.assertRegex(
            first, waited + r"one of 4 words from heap offset 32 .* == 7; the first is 0"
        )
        self.assertEqual(first.count("to be < -5"), 1, first)
        self.assertRegex(first, "watchdog: queues: " + queues)
        for what in (r"sync \d+", "small collective 1"):
            self.assertRegex(first, rf"for PE {pes - 1} in {what} of team 0 \(NVSHMEM_TEAM_WORLD\)")
        self.assertNotIn("watchdog", outcomes[-1].stderr)

    def check_survivor(self, backend, settings, wait):
        """PE 1 vanishes while PE 0 waits, in a job whose error handler returns."""
        settings = {"WARPSHMEM_BACKEND": backend, **settings}
        program = [BIN / "survivor_pe", wait]
        if "WARPSHMEM_REQUIRE_IBGDA" in settings:
            both = 'WARPSHMEM_RANK=1 "$@" & WARPSHMEM_RANK=0 "$@"'
            command = [BIN / "with-nic-model", "sh", "-c", both, "sh", *program]
            survivors = run_job(1, command, {**settings, "WARPSHMEM_SIZE": "2"})
        else:
            survivors = run_job(3 if wait == "large_sum" else 2, program, settings)[::2]
        for survivor in survivors:
            self.assertEqual(
                (survivor.returncode, survivor.stdout),
                (0, "handler: PE 1 died\ncall: PE 1 died\nlater call: PE 1 died\nreleased\n"),
                f"{wait} with {settings}: {survivor.stderr}",
            )

    def check_survivors(self, backend):
        cases = [({}, wait) for wait in ("word", "any_word", "barrier", "small_sum", "large_sum")]
        cases += [(TCP, wait) for wait in ("barrier", "small_sum", "get", "full_ring")]
        cases += [(IBGDA, wait) for wait in ("barrier", "get", "full_ring")]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda case: self.check_survivor(backend, *case), cases))


class Cpu(Case):
    def test_an_abort_ends_every_kind_of_wait_and_not_the_process(self):
        self.check_survivors("cpu")

    def test_the_watchdog_names_words_values_and_absent_pes(self):
        self.check_late_job("stuck_pe_cpu", 3, {}, "nothing is queued")

    def test_it_gives_the_positions_of_the_proxys_rings(self):
        self.check_late_job("stuck_pe_cpu", 2, PROXY, ".*proxy ring 1: 1 posted, 1 complete")

    def test_it_is_silent_when_off_or_its_timeout_is_long(self):
        def run(value):
            return run_job(2, [BIN / "stuck_pe_cpu"], {"WARPSHMEM_WATCHDOG": value})

        with ThreadPoolExecutor() as pool:
            for outcomes in pool.map(run, ("", "0", "OFF", "1min")):
                self.assertEqual([(o.returncode, o.stderr) for o in outcomes], [(0, "")] * 2)

    def test_a_nic_that_stops_shows_its_positions_and_then_ends_the_job(self):
        outcome = run_under_nic_model(
            BIN / "ibgda_pe", "ping_pong", NIC_MODEL_MUTE_AT="300", WARPSHMEM_TIMEOUT="3", **WATCHED
        )
        self.assertEqual(outcome.returncode, 1, outcome.stderr)
        self.assertRegex(
            outcome.stderr, r"queue pair \d to PE \d: (\d+) posted, \1 rung, \d+ complete"
        )
        self.assertRegex(
            outcome.stderr, r"ibgda: a request .* failed: the NIC has completed nothing"
        )


class Gpu(Case):
    def setUp(self):
        if not (BIN / "stuck_pe_gpu").exists() or not Path("/dev/nvidiactl").exists():
            self.skipTest("no GPU")

    def test_an_abort_ends_the_waits_of_kernels_and_leaves_the_gpu_usable(self):
        self.check_survivors("cuda")

    def test_the_watchdog_hears_from_kernels(self):
        queues = "of kernels: proxy ring 1: 1 posted, 1 complete; of the host: proxy ring"
        self.check_late_job("stuck_pe_gpu", 2, PROXY, queues)

    def test_a_checked_build_passes_good_calls(self):
        for outcome in run_job(2, [BIN / "stuck_pe_gpu", "0"], {}):
            self.assertEqual((outcome.returncode, outcome.stdout), (0, "done\n"), outcome.stderr)

    def test_a_checked_build_names_the_call_the_thread_and_the_mistake(self):
        outside = r"the address 0x\w+ is outside the symmetric heap"
        mistakes = [
            ("int_p", "there is no PE 9; the job has PEs 0 to 1"),
            ("int_p", outside),
            ("int_atomic_add", r"the address 0x\w+2 is not aligned to 4 bytes"),
            ("putmem", rf"the {1 << 30} bytes at 0x\w+ run past the end of the symmetric heap"),
            ("putmem", "the local buffer is null"),
            ("int_iput", outside),
            ("int_broadcast", outside),
        ]

        def run(number):
            return run_job(2, [BIN / "stuck_pe_gpu", str(number)], {})

        with ThreadPoolExecutor(4) as pool:
            jobs = list(pool.map(run, range(1, len(mistakes) + 1)))
        for (call, cause), outcomes in zip(mistakes, jobs, strict=True):
            for outcome in outcomes:
                with self.subTest(call, cause=cause):
                    self.assertEqual(outcome.returncode, 1, outcome.stderr)
                    place = r"in block \(1, 0, 0\), thread \(5, 0, 0\)"
                    self.assertRegex(outcome.stderr, rf"PE 1 .*nvshmem_{call} {place}: {cause}")

    def test_only_shared_memory_can_be_given(self):
        for outcome in run_job(2, [BIN / "stuck_pe_gpu", "8"], {}):
            self.assertEqual(outcome.returncode, 1, outcome.stderr)
            self.assertRegex(outcome.stderr, "PE 1 .*give_smem was given memory that is not")

    def test_init_refuses_a_route_that_the_file_has_left_out(self):
        outcome = run_under_nic_model(BIN / "stuck_pe_gpu", "0")
        self.assertEqual((outcome.returncode, outcome.stdout), (1, ""), outcome.stderr)
        self.assertIn(
            "needs IBGDA, but device code was compiled with WARPSHMEM_NO_IBGDA", outcome.stderr
        )


if __name__ == "__main__":
    unittest.main(verbosity=2)
