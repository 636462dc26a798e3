"""The kernels that test_numba.py compiles, and that gpu/test_numba_jobs.py runs."""

from numba import cuda

import warpshmem.numba as wn


@cuda.jit(device=True)
def right():
    return (wn.my_pe() + 1) % wn.n_pes()


@cuda.jit
def count(counter, tickets):
    wn.atomic_add(counter, 12345, 0)
    tickets[cuda.grid(1)] = wn.atomic_fetch_add(counter[1:], value=1, pe=0)


@cuda.jit
def transfers(inbox, source, signal):
    """Fills the four rows of `inbox` from the neighbours, in each scope."""
    wn.put_signal_block(inbox[0], source, source.size, signal, 1, "add", right())
    if cuda.threadIdx.x < 32:
        wn.put_nbi_warp(inbox[1], source, source.size, right())
    wn.get_block(inbox[2], source, source.size, right())
    if cuda.threadIdx.x == 0:
        wn.get_nbi(inbox[3], source, source.size, right())
        wn.quiet()
        wn.signal_op(signal, 1, "add", right())
        wn.signal_wait_until(signal, ">=", 2)


@cuda.jit
def scalars(cell, seen, values):
    wn.p(cell, values[0], right())
    wn.quiet()
    seen[0] = wn.g(cell, right())


@cuda.jit
def store_through_view(inbox, size):
    theirs = wn.ptr(inbox, right())
    size[0] = theirs.size
    for place in range(theirs.size):
        theirs[place] = place + wn.my_pe()


@cuda.jit
def collectives(total, joined, source):
    wn.reduce_block(wn.TEAM_WORLD, total, source, source.size, "sum")
    wn.barrier_all_block()
    wn.fcollect_block(wn.TEAM_WORLD, joined, source, source.size)
