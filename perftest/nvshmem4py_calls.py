"""What the host calls of NVIDIA's nvshmem4py cost the host, on either library.

    mpirun -n 2 python nvshmem4py_calls.py --save theirs.json
    mpirun -n 2 python -m warpshmem.nvshmem4py nvshmem4py_calls.py --beside theirs.json

Batches are short, so that the stream's queue never fills. Every PE makes each call.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nvshmem.core as nvshmem
from cuda.core import Device, system
from mpi4py import MPI

CALLS, ROUNDS = 50, 31


def microseconds(call: Callable[[], object], stream: Any) -> float:  # noqa: ANN401
    stream.sync()
    MPI.COMM_WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def measure(stream: Any) -> dict[str, float]:  # noqa: ANN401
    dest, source = (nvshmem.array((256,), dtype="float32") for _ in range(2))
    signal, right = nvshmem.buffer(8), (nvshmem.my_pe() + 1) % nvshmem.n_pes()
    world, add = nvshmem.Teams.TEAM_WORLD, nvshmem.SignalOp.SIGNAL_ADD
    calls: dict[str, Callable[[], object]] = {
        "my_pe": nvshmem.my_pe,
        "put of 1 KiB": lambda: nvshmem.put(dest, source, right, stream),
        "get of 1 KiB": lambda: nvshmem.get(dest, source, right, stream),
        "put_signal": lambda: nvshmem.put_signal(dest, source, signal, 1, add, right, stream),
        "signal_op": lambda: nvshmem.signal_op(signal, 1, add, right, stream),
        "quiet": lambda: nvshmem.quiet(stream),
        "barrier_all": lambda: nvshmem.barrier_all(stream),
        "reduce of 1 KiB": lambda: nvshmem.reduce(world, dest, source, "sum", stream),
        "buffer and free": lambda: nvshmem.free(nvshmem.buffer(1024)),
    }
    medians = {
        name: statistics.median(microseconds(call, stream) for _ in range(ROUNDS))
        for name, call in calls.items()
    }
    stream.sync()
    nvshmem.free(signal)
    nvshmem.free_array(dest)
    nvshmem.free_array(source)
    return medians


def report(results: list[dict[str, Any]]) -> None:
    print(f"The host's time for a call of nvshmem4py in us; median of {ROUNDS} batches of {CALLS}")
    print(f"{'':16}" + "".join(f"{result['library'][:16]:>18}" for result in results))
    for name in results[0]["calls"]:
        print(f"{name:16}" + "".join(f"{result['calls'][name]:18.2f}" for result in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, help="write the results to this file")
    parser.add_argument("--beside", type=Path, help="show saved results beside the new ones")
    given = parser.parse_args()
    results = [json.loads(given.beside.read_text())] if given.beside else []

    gpu = Device(MPI.COMM_WORLD.rank % system.get_num_devices())
    gpu.set_current()
    nvshmem.init(device=gpu, mpi_comm=MPI.COMM_WORLD, initializer_method="emulated_mpi")
    results.append({"library": nvshmem.get_name(), "calls": measure(gpu.create_stream())})
    if nvshmem.my_pe() == 0:
        report(results)
        if given.save:
            given.save.write_text(json.dumps(results[-1]))
    nvshmem.finalize()


if __name__ == "__main__":
    main()
