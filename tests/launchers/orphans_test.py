"""PEs whose launcher is killed, and PEs whose parent only exits."""

import os
import signal
import sys
import time
from pathlib import Path

import cluster
import jobs
from jobs import BY_ID, ONE_NODE, SLACK, TWO_NODES, Job, JobTest, Launcher, Layout, Words

# Several periods of the library's orphan monitor.
TIME_TO_DETECT = 1.5


def runs(pid: int) -> bool:
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])


class OrphanTest(JobTest):
    def start_and_mark(
        self, launcher: Launcher, layout: Layout, steps: str | Words, *, hold: bool = False
    ) -> tuple[Job, list[int]]:
        cluster.require_isolation()  # which also ends the orphans of a test that fails
        job = self.start(launcher, layout, steps, hold=hold)
        return job, job.await_files("mark", job.ranks)

    def expect_end(self, job: Job, pids: list[int], cause: str) -> None:
        cluster.wait_until(lambda: not any(map(runs, pids)), lambda: f"the PEs:{job}", SLACK)
        cluster.wait_until(lambda: cause in str(job), lambda: f"{cause}:{job}", SLACK)


class KilledLauncher(OrphanTest):
    def test_mpirun_after_init_and_during_it(self) -> None:
        for steps in (
            "init wait_for_nobody",
            "2:mark 2:sleep=5 2:exit=1 0-1:mark init",
            f"{BY_ID} wait_for_nobody",
            f"{jobs.load_mpi('openmpi')} mpi=init init_by_mpi wait_for_nobody",
        ):
            with self.subTest(steps):
                job, pids = self.start_and_mark(jobs.mpirun, ONE_NODE, steps)
                time.sleep(1)
                job.processes[0].kill()
                self.expect_end(job, pids, f"mpirun (process {job.processes[0].pid}) has ended")

    def test_mpirun_with_a_second_node_and_wrappers(self) -> None:
        job, pids = self.start_and_mark(jobs.mpirun, TWO_NODES, "init wait_for_nobody", hold=True)
        job.processes[0].kill()
        self.expect_end(job, pids, ") has ended, so the job ends too")

    def test_mpirun_whose_pes_cannot_see_its_process(self) -> None:
        def in_containers(layout: Layout) -> list[Words]:
            return [[*jobs.mpirun(layout)[0], "unshare", "--pid", "--fork", "--mount-proc"]]

        job, _ = self.start_and_mark(in_containers, ONE_NODE, "init wait_for_nobody", hold=True)
        job.processes[0].kill()
        self.expect_failure(job, ["PMIx server has ended"], since=time.time())

    def test_the_cause_goes_where_the_launchers_own_errors_went(self) -> None:
        def through_the_launcher(layout: Layout) -> list[Words]:
            # It does the work of record.sh, whose words are the fifth and the next two.
            script = 'export "$2" "$3" TEST_FOLDER="$5" TEST_RANK=$PMIX_RANK; shift 6; exec "$@"'
            return [[*jobs.mpirun(layout)[0], "sh", "-c", script, "sh"]]

        job, pids = self.start_and_mark(through_the_launcher, ONE_NODE, "init wait_for_nobody")
        job.processes[0].kill()
        self.expect_end(job, pids, "has ended, so the job ends too")
        self.assertIn("warpshmem error", job.read("launcher"))

    def test_the_daemon_that_has_started_the_pes(self) -> None:
        for launcher, name in (
            (jobs.hydra, "hydra_pmi_proxy"),
            (jobs.srun_pmix, "slurmstepd"),
            (jobs.srun_pmi2, "slurmstepd"),
        ):
            with self.subTest(launcher.__name__):
                job, pids = self.start_and_mark(launcher, TWO_NODES, "init wait_for_nobody")
                os.kill(parent_of(pids[3]), signal.SIGKILL)
                self.expect_end(job, pids, f"the launcher {name} (process ")

    def test_mpiexec_and_srun_whose_daemons_end_the_pes(self) -> None:
        for launcher in (jobs.hydra, jobs.srun_pmix):
            with self.subTest(launcher.__name__):
                job, pids = self.start_and_mark(launcher, TWO_NODES, "init wait_for_nobody")
                job.processes[0].kill()
                self.expect_end(job, pids, "")

    def test_warpshmem_run(self) -> None:
        job, pids = self.start_and_mark(jobs.warpshmem_run, ONE_NODE, "init wait_for_nobody")
        job.processes[0].kill()
        self.expect_end(job, pids, "the launcher was killed, so its PEs have been ended")

    def test_all_processes_of_warpshmem_run_with_wrappers_below(self) -> None:
        steps = "init wait_for_nobody"
        job, pids = self.start_and_mark(jobs.warpshmem_run, ONE_NODE, steps, hold=True)
        ancestors = [parent_of(pids[0])]
        while ancestors[-1] != job.processes[0].pid:
            ancestors.append(parent_of(ancestors[-1]))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in ancestors[-3:]:
                os.kill(pid, number)
        self.expect_end(job, pids, ") has ended, so the job ends too")


# Like torchrun, it gives its tasks a variable and sessions of their own, and waits for them.
AGENT = """
import os, subprocess, sys, threading
tasks = []
def start():
    for rank in range(int(sys.argv[1])):
        variables = os.environ | {"TORCHELASTIC_RUN_ID": "none", "TEST_RANK": str(rank)}
        tasks.append(subprocess.Popen(sys.argv[2:], env=variables, start_new_session=True))
starter = threading.Thread(target=start)
starter.start()
starter.join()
sys.exit(max(task.wait() for task in tasks))
"""
# For a shell that gets the words of a Job, the fifth of which is its folder.
UNTIL_MARKED = '"$@" & until [ -s "$5/$TEST_RANK.mark" ]; do sleep 0.05; done'


def torchrun(*wrapper: str) -> Launcher:
    return lambda layout: [[sys.executable, "-c", AGENT, str(layout.size), *wrapper]]


class TorchrunAgent(OrphanTest):
    steps = f"{BY_ID} mark await=go check finalize mark=done"

    def expect_to_go_on(self, job: Job) -> None:
        time.sleep(TIME_TO_DETECT)
        job.signal("go")
        job.await_files("done", job.ranks, SLACK)
        self.assertEqual(job.errors(), "")

    def test_its_death_ends_the_pes_also_below_a_wrapper(self) -> None:
        for hold in (False, True):
            job, pids = self.start_and_mark(torchrun(), ONE_NODE, self.steps, hold=hold)
            job.processes[0].kill()
            self.expect_end(job, pids, f"(process {job.processes[0].pid}) has ended")

    def test_the_end_of_the_thread_that_started_them_does_not(self) -> None:
        self.expect_to_go_on(self.start_and_mark(torchrun(), ONE_NODE, self.steps)[0])

    def test_daemons_outlive_their_tasks_and_it(self) -> None:
        launcher = torchrun("sh", "-c", UNTIL_MARKED, "sh")
        job, _ = self.start_and_mark(launcher, ONE_NODE, self.steps)
        self.assertEqual(job.finish(), 0, job)
        self.expect_to_go_on(job)

    def test_pes_outlive_a_shell_that_has_set_its_variable_by_hand(self) -> None:
        def in_the_background(layout: Layout) -> list[Words]:
            shell = ["sh", "-c", f"TORCHELASTIC_RUN_ID=none nohup {UNTIL_MARKED}", "sh"]
            return [[*start, *shell] for start in jobs.by_hand(layout)]

        job, _ = self.start_and_mark(in_the_background, ONE_NODE, self.steps)
        self.assertEqual(job.finish(), 0, job)
        self.expect_to_go_on(job)


if __name__ == "__main__":
    cluster.main()
