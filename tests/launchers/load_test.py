"""Many starts and many PEs. The figures in docs/launching.md are what `FullLoad` prints."""

import random
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

import cluster
import jobs
from jobs import JobTest, Layout


@dataclass
class Footprint:
    """Of the PE that has most, but for the times."""

    init_seconds: float  # from the last PE's call to the last return
    init_cpu_seconds: float  # the mean of the PEs
    descriptors: int
    threads: int
    private_kib: int
    proportional_kib: int


def figure(pid: int, file: str, label: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.findall(rf"^{label}:\s+(\d+)", text, re.MULTILINE)[0])


class ShortLoad(JobTest):
    rounds = 6
    many = 32
    repeats = 1

    def test_jobs_start_and_stop_with_random_delays(self) -> None:
        launchers = [jobs.warpshmem_run, jobs.by_hand, jobs.hydra, jobs.mpirun]
        if cluster.is_isolated():
            launchers += [jobs.srun_pmix, jobs.srun_pmi2]
        shared_memory = set(Path("/dev/shm").iterdir())
        for seed in range(self.rounds):
            draw = random.Random(seed)
            launcher = launchers[seed % len(launchers)]
            spans = cluster.is_isolated() and launcher != jobs.warpshmem_run and draw.random() < 0.3
            # More than nine PEs make a tree of two levels.
            layout = Layout(2, 2) if spans else Layout(draw.randint(2, 12))
            calls = ["0:make_id", "init_by_id"] if launcher == jobs.by_hand else ["init"]
            calls += ["check", *draw.choice([[], ["finalize"]])]
            steps = []
            for call in [*calls, "exit"]:
                late = draw.sample(range(layout.size), draw.randint(0, layout.size))
                steps += [*(f"{pe}:sleep={draw.random() * 0.03:.4f}" for pe in late), call]
            with self.subTest(seed=seed, launcher=launcher.__name__, layout=layout):
                self.expect_success(self.start(launcher, layout, steps, hold=False), layout.line_of)
            self.doCleanups()
        if cluster.is_isolated():
            self.assertEqual(set(Path("/dev/shm").iterdir()), shared_memory)

    def measure(self, size: int) -> Footprint:
        layout = Layout(size)
        steps = "mark await=go init check mark=ready await=measured init_times finalize"
        # Left to move its threshold, malloc keeps some large freed chunks, but not in every run.
        returns_memory = {"MALLOC_MMAP_THRESHOLD_": str(128 << 10)}
        job = self.start(jobs.warpshmem_run, layout, steps, hold=False, **returns_memory)
        job.await_files("mark", job.ranks)
        job.signal("go")
        pids = job.await_files("ready", job.ranks, seconds=300)
        held = (
            max(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids),
            max(figure(pid, "status", "Threads") for pid in pids),
            max(figure(pid, "status", "RssAnon") + figure(pid, "status", "VmPTE") for pid in pids),
            max(figure(pid, "smaps_rollup", "Pss") for pid in pids),
        )
        job.signal("measured")
        self.assertEqual(job.finish(300), 0, job)
        times = []
        for pe in job.ranks:
            checked, timed = job.read(f"{pe}.out").splitlines(keepends=True)
            self.assertEqual(checked, layout.line_of(pe))
            times.append([float(word) for word in timed.split()[2::2]])
        began, ended, cpu = zip(*times, strict=True)
        return Footprint(max(ended) - max(began), statistics.mean(cpu), *held)

    def test_many_pes_cost_each_little_more_than_few(self) -> None:
        last = {}
        for size in (12, self.many):
            runs = [self.measure(size) for _ in range(self.repeats)]
            seconds = sorted(run.init_seconds for run in runs)
            last[size] = runs[-1]
            last[size].init_seconds = statistics.median(seconds)
            last[size].init_cpu_seconds = statistics.median(run.init_cpu_seconds for run in runs)
            print(f"\n{size} PEs: {last[size]}, init from {seconds[0]:.3f} to {seconds[-1]:.3f} s")
        few, many = last[12], last[self.many]
        self.assertEqual(many.descriptors, few.descriptors)
        self.assertEqual(many.threads, few.threads)
        self.assertLess(many.private_kib - few.private_kib, 32 * (self.many - 12))


class FullLoad(ShortLoad):
    rounds = 200
    many = 128
    repeats = 5


if __name__ == "__main__":
    cluster.main()
