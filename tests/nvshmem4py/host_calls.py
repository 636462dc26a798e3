"""A program of NVIDIA's nvshmem4py that needs no GPU. Nothing here names warpshmem."""

import ctypes

import nvshmem.bindings as bindings
import nvshmem.core as nvshmem
from mpi4py import MPI

WORLD = nvshmem.Teams.TEAM_WORLD
me, pes = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
uid = MPI.COMM_WORLD.bcast(nvshmem.get_unique_id() if me == 0 else None)
nvshmem.init(uid=uid, rank=me, nranks=pes, initializer_method="uid")
assert (nvshmem.my_pe(), nvshmem.n_pes()) == (me, pes)
left, right = (me - 1) % pes, (me + 1) % pes

addresses = inbox, values, total, signal = [bindings.calloc(4, 8) for _ in range(4)]
words = {address: (ctypes.c_int64 * 4).from_address(address) for address in addresses}
words[values][:] = [10 * me + i for i in range(4)]
bindings.barrier_all()

bindings.putmem_signal_on_stream(
    inbox, values, 32, signal, 5, nvshmem.SignalOp.SIGNAL_ADD, right, 0
)
bindings.signal_wait_until_on_stream(signal, nvshmem.ComparisonType.CMP_EQ, 5, 0)
assert words[inbox][:] == [10 * left + i for i in range(4)]

bindings.int64_sum_reduce_on_stream(WORLD, total, values, 4, 0)
assert words[total][:] == [sum(10 * pe + i for pe in range(pes)) for i in range(4)]

ticket = bindings.int64_atomic_fetch_add(signal + 8, 1, 0)
assert sorted(MPI.COMM_WORLD.allgather(ticket)) == list(range(pes))

team = nvshmem.team_split_strided(WORLD, 0, 1, pes, nvshmem.TeamConfig(), 0)
assert (nvshmem.team_my_pe(team), nvshmem.team_n_pes(team)) == (me, pes)
nvshmem.team_destroy(team)

for address in addresses:
    bindings.free(address)
print(f"PE {me} of {pes} on {nvshmem.get_name()}: ok")
nvshmem.finalize()
