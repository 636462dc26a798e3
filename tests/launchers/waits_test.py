"""Slow starts, slow PEs and silent hosts. These tests mostly sleep, so they run side by side."""

import contextlib
import functools
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import cluster
import jobs
from jobs import BY_ID, HOST, SLACK, TWO_NODES, Job, JobTest, Launcher, Layout, Words

TIMEOUT = 10
# With no trial of RMA, init connects only neighbours, and so not PEs 1 and 3.
FEW_LINKS = {"WARPSHMEM_PROXY_PATH": "staged"}


class SlowStart(JobTest):
    """The late PEs wait for the warning, so each job takes ten seconds. They all run at once."""

    def start_slowly(
        self, launcher: Launcher, layout: Layout, late: str, init: str = "init"
    ) -> Job:
        *before, call = init.split()
        steps = [*before, f"{late}:await=warned", call, "check", "finalize"]
        if "mpi=init" in before:
            steps = [jobs.load_mpi("openmpi"), *steps, "mpi=finalize"]
        return self.start(launcher, layout, steps, WARPSHMEM_TIMEOUT="90")

    def test_it_says_whom_it_waits_for_once_and_goes_on(self) -> None:
        four = Layout(4)
        cases = [
            (jobs.warpshmem_run, four, "2-3", "init", ["PEs 2-3;"]),
            (jobs.warpshmem_run, four, "0", "init", ["PE 0,"]),
            (jobs.by_hand, four, "1-2", BY_ID, ["PEs 1-2;"]),
            (jobs.by_hand, four, "0", BY_ID, [f"the PE on {HOST()} that made the unique id"]),
            (jobs.mpirun, four, "0", "mpi=init init_by_mpi", ["PE 0;"]),
            (jobs.mpirun, four, "0-1", "init", ["PEs 0-1;"]),
            (jobs.hydra, four, "0-1", "init", ["one or more of PEs 0-1 "]),
        ]
        if cluster.is_isolated():
            cases += [
                (jobs.mpirun, TWO_NODES, "3", "init", ["PE 3;"]),
                (jobs.srun_pmix, TWO_NODES, "0", "init", ["PE 0;"]),
                (jobs.srun_pmi2, TWO_NODES, "3", "init", ["of PEs 2-3 ", "of PEs 0-1, 3 "]),
            ]
        started = [(self.start_slowly(*case[:4]), case[1], case[4]) for case in cases]
        for job, _, awaited in started:
            cluster.wait_until(
                lambda j=job, a=awaited: j.errors().count("\n") >= len(a), job.__str__
            )
        for job, layout, awaited in started:
            job.signal("warned")
            self.expect_output(job, layout.line_of)
            self.assertEqual(job.errors().count("\n"), len(awaited), job)
            for whom in awaited:
                self.assertRegex(job.errors(), f"warning.* waited 10 s in init for .*{whom}")
            begun = [job.time_of(f"{pe}.begun") for pe in job.ranks]
            for pe in (pe for pe in job.ranks if job.read(f"{pe}.err")):
                self.assertGreater(job.time_of(f"{pe}.err") - min(begun), 10, job)
                self.assertLess(job.time_of(f"{pe}.err") - max(begun), 12 + SLACK, job)


class OnTwoNodes(JobTest):
    timeout = TIMEOUT

    def start_by_id(self, steps: str, **variables: str) -> Job:
        cluster.require_programs("nft")
        words = f"{BY_ID} {steps}"
        return self.start(
            jobs.by_hand, TWO_NODES, words, WARPSHMEM_TIMEOUT=str(self.timeout), **variables
        )


class CutLink(OnTwoNodes):
    def test_it_ends_both_sides_soon_after_the_timeout(self) -> None:
        """One job is idle. The other sends into the cut late, which must not restart the wait."""
        idle = self.start_by_id("wait_for_nobody", TEST_OLD_KERNEL="1")
        sending = self.start_by_id("make_counter mark await=cut sleep=3 1:count_on=3 finalize")
        for job in (idle, sending):
            job.await_files("mark", job.ranks)

        def parts(pe: int) -> Words:
            lost = "on node-b" if pe < TWO_NODES.on_a else "PE 0 on node-a"
            return [f"{lost} is out of reach", "is cut"]

        with cluster.wire_cut():
            since = time.time()
            sending.signal("cut")
            for job in (idle, sending):
                self.expect_failure(job, parts, since=since, after=TIMEOUT, within=TIMEOUT + SLACK)


class CutProxyLink(OnTwoNodes):
    def test_it_is_named_though_the_control_connections_hold(self) -> None:
        job = self.start_by_id("make_counter mark await=cut 1:count_on=3 finalize", **FEW_LINKS)
        pid = job.await_files("mark", job.ranks)[3]
        sockets = cluster.run(*cluster.on_node_b(), "ss", "-Hltnp").splitlines()
        ports = [line.split()[3].split(":")[1] for line in sockets if f"pid={pid}," in line]
        with cluster.wire_cut(f"tcp dport {{ {', '.join(ports)} }}"):
            since = time.time()
            job.signal("cut")
            parts = ["PE 3 has not answered", "the link to it is down"]
            self.expect_failure(job, parts, since=since, after=TIMEOUT, within=TIMEOUT + SLACK)


class Outage(OnTwoNodes):
    """TCP's retransmissions come 6.6 s and 13 s into it, so the next one is after the timeout."""

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        with cluster.wire_cut():
            yield

    def test_one_that_is_shorter_than_the_timeout_is_survived(self) -> None:
        """Jobs are idle, use an old connection, make a new one, and allgather out of band."""
        jobs_steps = (
            "mark await=over",
            "mark await=cut",
            "make_counter 1:count_on=2 mark await=cut 2:count_on=1",
        )
        started = [self.start_by_id(f"{steps} check finalize") for steps in jobs_steps]
        connecting = "make_counter mark await=cut 0:count_on=3 3:count_on=1 check finalize"
        started.append(self.start_by_id(connecting, **FEW_LINKS))
        started.append(self.start_by_id("mark await=cut check finalize", TEST_OLD_KERNEL="1"))
        for job in started:
            job.await_files("mark", job.ranks)
        with self.outage():
            for job in started:
                job.signal("cut")
            time.sleep(self.timeout - 1.5)
        for job in started:
            job.signal("over")
        for job in started:
            self.expect_success(job, TWO_NODES.line_of)


class OutageOfTheInterface(Outage):
    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        cluster.run(*cluster.on_node_b(), "ip", "link", "set", "wire", "down")
        yield
        cluster.run(*cluster.on_node_b(), "ip", "link", "set", "wire", "up")


class LongOutageOfTheInterface(OutageOfTheInterface):
    """Linux gives a connection up after 15 sends in a row have found no route."""

    timeout = 28


def await_stop(pid: int) -> None:
    status = Path(f"/proc/{pid}/status")
    cluster.wait_until(lambda: "(stopped)" in status.read_text(), status.read_text)


class SlowPes(OnTwoNodes):
    def test_they_and_a_short_outage_outlast_the_timeout(self) -> None:
        """In one job the root and PE 3 are stopped. In the other, PEs sleep, compute and wait."""
        stopped = self.start_by_id("mark 0:stop 3:stop check finalize")
        busy = self.start_by_id(
            "make_counter mark 0:await=over 3:compute=1 3:await=over "
            "1:count_on=3 2:count_on=0 check finalize"
        )
        busy.await_files("mark", busy.ranks)
        pids = stopped.await_files("mark", [0, 3])
        for pid in pids:
            await_stop(pid)
        with cluster.wire_cut():
            time.sleep(0.5)
        time.sleep(TIMEOUT)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        busy.signal("over")
        for job in (stopped, busy):
            self.expect_success(job, TWO_NODES.line_of)


class StoppedProxy(OnTwoNodes):
    def test_one_that_owes_an_answer_is_waited_for_with_a_warning(self) -> None:
        steps = f"{BY_ID} make_counter mark 3:stop 0:await=go 0:count_on=3 check finalize"
        one_node = Layout(4)
        started = [
            self.start(jobs.by_hand, layout, steps, WARPSHMEM_TIMEOUT=str(TIMEOUT), **variables)
            for layout, variables in ((TWO_NODES, {}), (one_node, {"NVSHMEM_DISABLE_P2P": "1"}))
        ]
        pids = [job.await_files("mark", job.ranks)[3] for job in started]
        for job, pid in zip(started, pids, strict=True):
            await_stop(pid)
            job.signal("go")
        for job, pid in zip(started, pids, strict=True):
            cluster.wait_until(lambda j=job: j.read("0.err"), job.__str__)
            os.kill(pid, signal.SIGCONT)
            self.assertRegex(job.read("0.err"), "warning.* no answer from PE 3 .* is stopped")
        self.expect_output(started[0], TWO_NODES.line_of)
        self.expect_output(started[1], functools.partial(one_node.line_of, p2p=False))


class StoppedJob(JobTest):
    def test_it_blames_nobody_for_the_time_that_it_was_stopped_in_init(self) -> None:
        layout = Layout(3)
        cases = [(launcher, "init") for launcher in (jobs.warpshmem_run, jobs.mpirun, jobs.hydra)]
        started = []
        for launcher, init in [*cases, (jobs.by_hand, "init_by_id")]:
            steps = f"0:make_id mark await=start 2:await=go {init} check finalize"
            started.append(self.start(launcher, layout, steps, WARPSHMEM_TIMEOUT="8"))
        pids = [pid for job in started for pid in job.await_files("mark", job.ranks)]
        for job in started:
            job.signal("start")
        time.sleep(1)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(9)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        time.sleep(0.5)
        for job in started:
            job.signal("go")
        for job in started:
            self.expect_success(job, layout.line_of)


if __name__ == "__main__":
    cluster.main()
