"""Jobs that run short of room in /dev/shm, or of descriptors."""

import contextlib
import functools
import os
import signal
import time
from pathlib import Path

import cluster
import jobs
from jobs import BUILD, BY_ID, SLACK, Job, JobTest, Layout

SHM = Path("/dev/shm")
MIB = 1 << 20
# libfabric offers its provider shm only with this much room for each CPU.
ROOM = max(64, 32 * (os.cpu_count() or 1)) * MIB
BY_PROXY = {"NVSHMEM_DISABLE_P2P": "1"}


def process_tree(pid: int) -> list[int]:
    children = []
    for file in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in file.read_text():
                children.append(file.parent.name)
    return [pid, *(member for child in children for member in process_tree(int(child)))]


class ProxyTest(JobTest):
    def expect_check(self, job: Job) -> None:
        self.expect_output(job, functools.partial(Layout(job.size).line_of, p2p=False))


class SharedMemory(ProxyTest):
    def setUp(self) -> None:
        cluster.require_isolation()  # /dev/shm is then the test's own
        cluster.run("mount", "--no-mtab", "-t", "tmpfs", "-o", f"size={ROOM}", "tmpfs", SHM)
        self.addCleanup(cluster.run, "umount", "--no-mtab", "--lazy", SHM)

    def fill(self, leaving: int = 0) -> None:
        status = os.statvfs(SHM)
        with (SHM / "loader").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, status.f_bavail * status.f_frsize - leaving)

    def start_by_proxy(self, pes: int, steps: str, **variables: str) -> Job:
        return self.start(jobs.by_hand, Layout(pes), f"{BY_ID} {steps}", **BY_PROXY, **variables)

    def test_a_job_goes_on_when_it_fills_after_init(self) -> None:
        job = self.start_by_proxy(2, "mark await=full flood check finalize", NVSHMEM_DEBUG="INFO")
        job.await_files("mark", job.ranks)
        self.fill()
        job.signal("full")
        self.expect_check(job)
        self.assertIn("transport proxy: libfabric shm", job.errors())

    def test_a_job_takes_tcp_and_names_it_when_it_is_full_at_init(self) -> None:
        self.fill(leaving=MIB)
        job = self.start_by_proxy(2, "flood check finalize")
        self.expect_check(job)
        self.assertRegex(job.errors(), "warning.*falls back .* tcp.*/dev/shm has 1 MiB free of")
        job = self.start_by_proxy(2, "check", NVSHMEM_LIBFABRIC_PROVIDER="shm")
        self.expect_failure(job, ["/dev/shm has 1 MiB free", "--shm-size"])

    def test_a_job_takes_tcp_when_it_fills_as_the_provider_starts(self) -> None:
        hostile = {"LD_LIBRARY_PATH": str(BUILD / "bin/hostile"), "WARPSHMEM_RANK": "0"}
        loader = str(SHM / "loader")
        job = self.start_by_proxy(2, "check finalize", HOSTILE_FABRIC_FILL=loader, **hostile)
        self.expect_check(job)
        self.assertRegex(job.errors(), "warning.*falls back .* tcp.*/dev/shm has 0 B free of")
        self.assertEqual(os.listdir(SHM), ["loader"])

    def test_a_job_leaves_half_of_it_to_others(self) -> None:
        if ROOM > 256 * MIB:
            self.skipTest("it takes too many PEs on this machine")
        job = self.start_by_proxy(ROOM // (32 * MIB) + 1, "check finalize")
        self.expect_check(job)
        self.assertRegex(job.errors(), "warning.*/dev/shm has .* less than half of it to others")

    def test_an_init_that_is_killed_leaves_no_file(self) -> None:
        mute = {"LD_LIBRARY_PATH": str(BUILD / "bin/hostile"), "HOSTILE_FABRIC_MUTE": "shm"}
        for number, victims in ((signal.SIGKILL, 2), (signal.SIGKILL, 1), (signal.SIGTERM, 2)):
            with self.subTest(number=number, victims=victims):
                job = self.start_by_proxy(2, "", WARPSHMEM_RANK="0", **mute)
                cluster.wait_until(lambda: len(os.listdir(SHM)) == 2, job.__str__)
                doomed = [
                    pid for process in job.processes[:victims] for pid in process_tree(process.pid)
                ]
                for stage in (signal.SIGSTOP, number, signal.SIGCONT):
                    for pid in doomed:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(pid, stage)
                job.finish()
                cluster.wait_until(lambda: not os.listdir(SHM), lambda: str(os.listdir(SHM)), SLACK)

    def test_a_pe_that_is_killed_with_a_lock_of_the_provider_is_named(self) -> None:
        hostile = {"LD_LIBRARY_PATH": str(BUILD / "bin/hostile"), "WARPSHMEM_RANK": "0"}
        steps = f"mark 0:set=HOSTILE_FABRIC_STUCK=stuck {BY_ID}"
        job = self.start(jobs.by_hand, Layout(2), steps, **BY_PROXY, **hostile)
        cluster.wait_until((job.folder / "stuck").exists, job.__str__)
        os.kill(job.await_files("mark", [1])[0], signal.SIGKILL)
        self.expect_failure(job, ["PE 1 on node-a is gone"], pes=[0], since=time.time())


class Descriptors(ProxyTest):
    """At init each PE connects to its neighbours only. PEs 2 and 5 then talk for the first time."""

    def start_by_tcp(self, steps: str) -> Job:
        words = f"init make_counter {steps} check finalize"
        variables = BY_PROXY | {"NVSHMEM_LIBFABRIC_PROVIDER": "tcp"}
        return self.start(jobs.as_warpshmem_run, Layout(6), words, **variables)

    def first_contact(self, limit: str, origin: int, target: int) -> Job:
        short = f"2:mark 2:{limit}_spare_descriptors=0 {origin}:await=2.mark {origin}:sleep=0.5"
        return self.start_by_tcp(f"{short} {origin}:count_on={target}")

    def test_the_soft_limit_is_raised_to_accept_a_peer_and_to_connect_to_one(self) -> None:
        for origin, target in ((5, 2), (2, 5)):
            job = self.first_contact("soft", origin, target)
            self.expect_check(job)
            self.assertEqual(job.errors(), "")

    def test_the_hard_limit_is_named_at_once(self) -> None:
        for origin, target in ((5, 2), (2, 5)):
            job = self.first_contact("hard", origin, target)
            job.await_files("mark", [2])
            parts = ["proxy (libfabric tcp", "none is left", "`ulimit -n` (it is 200 descriptors"]
            self.expect_failure(job, ["PE 2 on ", *parts], since=job.time_of("2.mark"))

    def test_a_pe_at_the_hard_limit_goes_on_while_nobody_connects(self) -> None:
        steps = "init check 2:hard_spare_descriptors=0 sleep=3 finalize"
        variables = BY_PROXY | {"NVSHMEM_LIBFABRIC_PROVIDER": "tcp"}
        self.expect_check(self.start(jobs.as_warpshmem_run, Layout(3), steps, **variables))

    def test_the_root_raises_its_soft_limit_or_names_the_hard_one(self) -> None:
        layout = Layout(8)
        steps = "0:make_id 0:{}_spare_descriptors=5 init_by_id check finalize"
        self.expect_success(self.start(jobs.by_hand, layout, steps.format("soft")), layout.line_of)
        job = self.start(jobs.by_hand, layout, f"mark await=go {steps.format('hard')}")
        job.await_files("mark", job.ranks)
        since = time.time()
        job.signal("go")
        parts = ["PE 0 on ", "accepting a control connection", "(it is 200 descriptors"]
        self.expect_failure(job, parts, pes=[0], since=since)


if __name__ == "__main__":
    cluster.main()
