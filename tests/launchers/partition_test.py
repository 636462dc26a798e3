"""A job of ws.Job whose nodes lose each other: only one side goes on."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import cluster

PE = """
import sys, time
from pathlib import Path
import numpy as np
import warpshmem as ws

rank, folder = int(sys.argv[1]), Path(sys.argv[2])

def await_file(name):
    end = time.monotonic() + 120
    while not (folder / name).exists() and time.monotonic() < end:
        time.sleep(0.01)
    return (folder / name).read_bytes()

def shrink(timeout):
    try:
        with job.shrink(timeout) as shrunk:
            total = np.zeros(1, "int64")
            shrunk.reduce(total, np.array([1 << rank]))
            return f"sum {total[0]}"
    except ws.PeerError as error:
        return "no quorum" if "no quorum" in str(error) else f"given up {error.pes}"

if rank == 0:
    (folder / "new").write_bytes(ws.unique_id())
    (folder / "new").rename(folder / "id")
job = ws.Job(unique_id=await_file("id"), rank=rank, size=3, timeout=120)
(folder / f"ready{rank}").touch()
await_file("cut")
# The two of the majority may be far apart in time.
while (outcome := shrink(0.2)) == "no quorum" and rank != 0:
    pass
print(outcome)
if rank != 0:
    job.close()
(folder / f"done{rank}").touch()
await_file("healed")
if rank == 0:
    while (outcome := shrink(0.2)) == "no quorum":
        pass
    print(outcome)
    (folder / "end").touch()
await_file("end")
"""


class Partition(unittest.TestCase):
    def test_the_majority_goes_on_and_pe_0_is_refused_also_once_the_link_is_back(self):
        cluster.require_programs("nft")
        places = [[], cluster.on_node_b(), cluster.on_node_b()]
        folder = Path(tempfile.mkdtemp())
        settings = {
            "PYTHONPATH": f"{os.environ['BUILD']}/python",
            "WARPSHMEM_BACKEND": "cpu",
            "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "wire",
        }
        pes = [
            subprocess.Popen(
                [*place, os.environ["PYTHON"], "-c", PE, str(rank), folder],
                env=os.environ | settings,
                stdout=subprocess.PIPE,
                text=True,
            )
            for rank, place in enumerate(places)
        ]

        def await_all(name):
            cluster.wait_until(lambda: len(list(folder.glob(f"{name}?"))) == 3, lambda: name)

        await_all("ready")
        with cluster.wire_cut():
            (folder / "cut").touch()
            await_all("done")
        (folder / "healed").touch()
        said = [pe.communicate(timeout=60)[0] for pe in pes]
        self.assertEqual(said, ["no quorum\ngiven up (0,)\n", "sum 6\n", "sum 6\n"])


if __name__ == "__main__":
    cluster.main()
