"""Buffers, streams, collectives and a Numba kernel in NVIDIA's nvshmem4py. Nothing here names us.

mpirun -n 2 python -m warpshmem.nvshmem4py with_nvshmem4py.py
"""

from typing import Any

import nvshmem.core as nvshmem
import nvshmem.core.device.numba as device_calls
from cuda.core import Device, system
from numba import cuda

COUNT = 1024
WORLD = nvshmem.Teams.TEAM_WORLD


@cuda.jit  # type: ignore[untyped-decorator]
def shift_and_sum(inbox: Any, values: Any, total: Any) -> None:  # noqa: ANN401
    device_calls.put_block(inbox, values, (device_calls.my_pe() + 1) % device_calls.n_pes())
    device_calls.barrier_all_block()
    device_calls.reduce_block(WORLD, total, inbox, "sum")


def main() -> None:
    from mpi4py import MPI  # which starts MPI

    gpu = Device(MPI.COMM_WORLD.rank % system.get_num_devices())
    gpu.set_current()
    cuda.select_device(gpu.device_id)
    stream = gpu.create_stream()
    nvshmem.init(device=gpu, mpi_comm=MPI.COMM_WORLD, initializer_method="emulated_mpi")
    me, pes = nvshmem.my_pe(), nvshmem.n_pes()
    left, right = (me - 1) % pes, (me + 1) % pes
    everyones_sum = pes * (pes + 1) // 2

    values, inbox, total = (nvshmem.array((COUNT,), dtype="float32") for _ in range(3))
    joined = nvshmem.array((pes * COUNT,), dtype="float32")
    signal = nvshmem.array((1,), dtype="uint64")
    signal_buffer, _, _ = nvshmem.array_get_buffer(signal)

    def start_afresh() -> None:
        values[:], inbox[:], total[:], signal[:] = me + 1, 0, 0, 0
        gpu.sync()
        nvshmem.barrier_all(stream=stream)
        stream.sync()

    start_afresh()
    nvshmem.put_signal(inbox, values, signal_buffer, 1, nvshmem.SignalOp.SIGNAL_ADD, right, stream)
    nvshmem.signal_wait(signal_buffer, 1, nvshmem.ComparisonType.CMP_GE, stream)
    nvshmem.get(total, values, right, stream)
    stream.sync()
    assert (inbox == left + 1).all() and (total == right + 1).all()

    start_afresh()
    nvshmem.reduce(WORLD, total, values, "sum", stream)
    nvshmem.fcollect(WORLD, joined, values, stream)
    nvshmem.broadcast(WORLD, inbox, values, pes - 1, stream)
    stream.sync()
    assert (total == everyones_sum).all() and (inbox == pes).all()
    assert joined[::COUNT].tolist() == [pe + 1 for pe in range(pes)]

    start_afresh()
    shift_and_sum[1, 256, cuda.external_stream(int(stream.handle))](inbox, values, total)
    stream.sync()
    assert (inbox == left + 1).all() and (total == everyones_sum).all()

    print(f"PE {me} of {pes} on {nvshmem.get_name()}: ok")
    for array in (values, inbox, total, joined, signal):
        nvshmem.free_array(array)
    nvshmem.finalize()


if __name__ == "__main__":
    main()
