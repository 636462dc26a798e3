"""The torch.distributed backend under srun, on two nodes."""

import os
import subprocess
import unittest

import cluster
import jobs
from jobs import BUILD, Layout

PROGRAM = """
import os, torch, torch.distributed as dist
import warpshmem as ws, warpshmem.torch
dist.init_process_group("warpshmem", "warpshmem://")
rank, size = dist.get_rank(), dist.get_world_size()
total, got = torch.full((100_000,), rank), torch.empty(100_000, dtype=torch.int64)
dist.all_reduce(total)
sent = dist.isend(total + rank, (rank + 1) % size)
dist.recv(got, (rank - 1) % size)
sent.wait()
os.write(1, f"{rank} got {got.unique().item()}, sent by {ws.route((rank + 1) % size)}\\n".encode())
dist.destroy_process_group()
"""


class TorchBackend(unittest.TestCase):
    def test_it_takes_its_ranks_from_srun(self) -> None:
        (start,) = jobs.srun_pmix(Layout(2, 2))
        settings = [f"PYTHONPATH={BUILD}/python", "WARPSHMEM_BACKEND=cpu", "OMP_NUM_THREADS=1"]
        settings.append(f"TORCH_EXTENSIONS_DIR={os.environ['TORCH_EXTENSIONS_DIR']}")
        result = subprocess.run(
            [*start, "env", *settings, os.environ["PYTHON"], "-c", PROGRAM],
            stdin=subprocess.DEVNULL,
            text=True,
            capture_output=True,
            timeout=480,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertEqual(
            sorted(result.stdout.splitlines()),
            [
                "0 got 9, sent by p2p",
                "1 got 6, sent by proxy",
                "2 got 7, sent by p2p",
                "3 got 8, sent by proxy",
            ],
        )


if __name__ == "__main__":
    cluster.main()
