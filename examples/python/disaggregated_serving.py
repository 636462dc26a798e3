"""Prefill workers hand KV pages to decode workers. One is killed, and a new one takes its place.

    WARPSHMEM_BACKEND=cpu warpshmem-run -n 4 --keep-going python disaggregated_serving.py

Each worker's cache is an ordinary NumPy array, of another size for each role. It is registered as a
window in one job after the other, and keeps its pages throughout.
"""

import os
import signal
import subprocess
import sys

import numpy as np
from numpy.typing import NDArray

import warpshmem as ws

PREFILL, DECODE = 0, 1
PAGE, PAGES_PER_REQUEST = 8192, 4
CACHE_PAGES = {PREFILL: 16, DECODE: 64}
REQUESTS, KILL_AT, JOIN_AT = 12, 4, 8
TIMEOUT = 120


def prefill(request: int) -> NDArray[np.float32]:
    """Stands for the model."""
    return np.random.default_rng(request).random((PAGES_PER_REQUEST, PAGE), np.float32)


def page_table(role: int, request: int) -> NDArray[np.int64]:
    """Stands for the allocator. A decode worker has room for every request."""
    pages = np.random.default_rng(role).permutation(CACHE_PAGES[role])
    return np.roll(pages, -request * PAGES_PER_REQUEST)[:PAGES_PER_REQUEST]


def gather(job: ws.Job, value: int) -> list[int]:
    values = np.zeros(job.n_pes(), np.int64)
    job.fcollect(values, np.array([value], np.int64))
    return values.tolist()  # type: ignore[no-any-return]


class Worker:
    def __init__(self, role: int, done: int) -> None:
        self.role, self.done = role, done  # it has seen `done` requests to their end
        self.cache = np.zeros((CACHE_PAGES[role], PAGE), np.float32)
        self.received: set[int] = set()

    def decode(self, request: int) -> None:
        """Stands for the model too. It reads the pages that came in earlier jobs as well."""
        self.received.add(request)
        for running in self.received:
            assert np.array_equal(self.cache[page_table(DECODE, running)], prefill(running))

    def serve(self, job: ws.Job, until: int, dies_at: int | None) -> None:
        roles = gather(job, self.role)
        senders, receivers = (
            [pe for pe, r in enumerate(roles) if r == role] for role in (PREFILL, DECODE)
        )
        # Both windows end with the job.
        caches = job.register(self.cache)
        arrived = job.register(np.zeros(1, np.uint64) if self.role == DECODE else None)
        # A request that any PE has not seen end is served again.
        for request in range(min(gather(job, self.done)), until):
            sender, receiver = senders[request % len(senders)], receivers[request % len(receivers)]
            if request == dies_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if job.my_pe() == sender:
                own_pages = page_table(PREFILL, request)
                self.cache[own_pages] = prefill(request)
                caches.put_pages(self.cache, receiver, page_table(DECODE, request), own_pages)
                arrived.signal(request + 1, receiver)
            elif job.my_pe() == receiver:
                arrived.wait_until("==", request + 1)
                self.decode(request)
                print(f"request {request} decoded, in a job of {job.n_pes()}", flush=True)
            job.barrier()
            self.done = request + 1

    def serve_through_failures(self, job: ws.Job, until: int, dies_at: int | None = None) -> ws.Job:
        while True:
            try:
                self.serve(job, until, dies_at)
                return job
            except ws.PeerError as error:
                with job:
                    job = job.shrink()
                if job.my_pe() == 0:
                    print(f"lost PE {error.pes[0]}; going on with {job.parent_pes}", flush=True)


def grow(job: ws.Job) -> tuple[ws.Job, subprocess.Popen[bytes] | None]:
    """PE 0 starts one more process, and all move to a job that has room for it."""
    rank, size, newcomer = job.my_pe(), job.n_pes() + 1, None
    unique_id = np.frombuffer(ws.unique_id() if rank == 0 else bytes(128), np.uint8).copy()
    with job:
        job.broadcast(unique_id, unique_id, 0)
    if rank == 0:  # an id admits its holder, so it does not go on the command line
        newcomer = subprocess.Popen([sys.executable, __file__, str(size)], stdin=subprocess.PIPE)
        assert newcomer.stdin
        with newcomer.stdin as pipe:
            pipe.write(unique_id.tobytes())
    return ws.Job(unique_id=unique_id.tobytes(), rank=rank, size=size, timeout=TIMEOUT), newcomer


def main() -> None:
    newcomer = None
    if len(sys.argv) > 1:
        size, worker = int(sys.argv[1]), Worker(PREFILL, JOIN_AT)
        job = ws.Job(unique_id=sys.stdin.buffer.read(), rank=size - 1, size=size, timeout=TIMEOUT)
    else:
        job = ws.Job(timeout=TIMEOUT)
        if job.n_pes() < 3 or job.backend() != "cpu":
            sys.exit("run this with WARPSHMEM_BACKEND=cpu and at least 3 PEs")
        worker = Worker(job.my_pe() % 2, 0)
        job = worker.serve_through_failures(job, JOIN_AT, KILL_AT if job.my_pe() == 0 else None)
        job, newcomer = grow(job)
    worker.serve_through_failures(job, REQUESTS).close()
    if newcomer:
        sys.exit(newcomer.wait(TIMEOUT))


if __name__ == "__main__":
    main()
