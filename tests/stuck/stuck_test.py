"""Waits that last too long or give up, calls that disagree, and kernels with bad arguments.

BIN holds the programs.
"""

import os
import re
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
WORLD = "team 0 (NVSHMEM_TEAM_WORLD)"
IN_USE = f"two collective calls are using {WORLD} at once"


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


def on_streams(name, count):
    """The message that ends a job of disagreements.h."""
    caller = "from the host or a stream"

    def members(what, first, second):
        return (
            f"the members of {WORLD} disagree on the {what}: "
            f"PE 0 is in {first} {caller}, but PE 1 is in {second} {caller}"
        )

    def pair(sent, expected):
        return (
            f"a sender and its receiver on {WORLD} disagree on the count: "
            f"PE 0 sends {sent} {caller}, but PE 1 expects {expected} {caller}"
        )

    def allreduce(elements=count, op="sum", kind="int32"):
        return f"an allreduce ({op}) of {elements} {kind}"

    ints = f"{count} int32"
    return {
        "count": members("count", allreduce(), allreduce(count + count // 8)),
        "zero_count": members("count", allreduce(0), allreduce()),
        "type": members("type", allreduce(), allreduce(kind="float32")),
        "operator": members("operator", allreduce(), allreduce(op="max")),
        "root": members("root", *(f"a broadcast of {ints} with root {pe}" for pe in (0, 1))),
        "call": members("call", allreduce(), f"an allgather (fcollect) of {ints}"),
        "length": pair(f"a message of {ints}", f"a message of {count + 1} int32"),
        "rows": pair(*(f"an alltoallv of {rows} rows of {ints}" for rows in (1, 2))),
        "slice": "in an alltoallv, the count or the offset for rank 0 is negative, or takes",
    }[name]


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
        for call in (
            "a barrier or sync",
            r"an allreduce \(sum\) of 1 int64 from the host or a stream",
        ):
            self.assertRegex(
                first, rf"for PE {pes - 1} in {call} \(exchange \d+\) of {re.escape(WORLD)}"
            )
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
            survivors = run_job(
                3 if wait in ("direct_sum", "staged_sum") else 2, program, settings
            )[::2]
        for survivor in survivors:
            self.assertEqual(
                (survivor.returncode, survivor.stdout),
                (0, "handler: PE 1 died\ncall: PE 1 died\nlater call: PE 1 died\nreleased\n"),
                f"{wait} with {settings}: {survivor.stderr}",
            )

    def check_survivors(self, backend):
        cases = [({}, wait) for wait in ("word", "any_word", "barrier", "send", "receive")]
        cases += [({}, f"{size}_sum") for size in ("small", "medium", "direct", "staged")]
        cases += [(TCP, wait) for wait in ("barrier", "small_sum", "receive", "get", "full_ring")]
        cases += [(IBGDA, wait) for wait in ("barrier", "medium_sum", "get", "full_ring")]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda case: self.check_survivor(backend, *case), cases))

    def check_ends(self, program, cases):
        """Each case has a job's name, its count, its settings, and what both PEs must print."""

        def run(case):
            name, count, settings, _ = case
            return run_job(2, [BIN / program, name, str(count)], settings)

        with ThreadPoolExecutor(4) as pool:
            jobs = list(pool.map(run, cases))
        for (name, count, settings, message), outcomes in zip(cases, jobs, strict=True):
            for outcome in outcomes:
                with self.subTest(name, count=count, **settings):
                    self.assertEqual(outcome.returncode, 1, outcome.stderr)
                    self.assertIn(message, outcome.stderr)

    def check_disagreements(self, program, cases):
        self.check_ends(program, [(*case, on_streams(*case[:2])) for case in cases])


class Cpu(Case):
    def test_members_that_disagree_end_the_job_and_both_are_named(self):
        names = ("count", "zero_count", "type", "operator", "root", "call", "length", "rows")
        cases = [(name, count, {}) for name in names for count in (8, 32768)]
        cases += [(name, 32768, TCP) for name in ("count", "root", "length")]
        self.check_disagreements("stuck_pe_cpu", cases)

    def test_two_threads_in_calls_of_one_team_end_the_job(self):
        self.check_ends("stuck_pe_cpu", [("two_threads", 1, route, IN_USE) for route in ({}, TCP)])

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

    def test_streams_that_disagree_end_the_job_and_both_are_named(self):
        # The counts reach one block, the LL protocol, and direct calls.
        counts = {"count": 32768, "type": 8, "operator": 500000, "root": 2048}
        counts |= {"length": 32768, "slice": 8}
        cases = [(name, count, {}) for name, count in counts.items()]
        self.check_disagreements("stuck_pe_gpu", [*cases, ("count", 32768, TCP)])

    def test_kernels_that_disagree_on_the_scope_or_share_a_team_end_the_job(self):
        call = "is in a broadcast of 8192 uint8 with root 0 from a"
        scopes = f"disagree on the scope: PE 0 {call} block, but PE 1 {call} thread"
        cases = [("scope", 8192, {}, scopes)]
        cases += [(name, 64, {}, IN_USE) for name in ("two_blocks", "two_kernels")]
        self.check_ends("stuck_pe_gpu", cases)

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
