"""The kernels that test_triton.py compiles, and that gpu/test_triton_jobs.py runs."""

import triton
import triton.language as tl

import warpshmem.triton as wt


@triton.jit
def right():
    return (wt.my_pe() + 1) % wt.n_pes()


@triton.jit
def put(dest, source, nelems, pe):
    wt.put(dest, source, nelems, pe)


@triton.jit
def add(counter, pe):
    wt.atomic_add(counter, 12345, pe)


@triton.jit
def take_tickets(counter, tickets, step: tl.constexpr, threads: tl.constexpr):
    """Every thread stores its own copy of the result."""
    ticket = wt.atomic_fetch_add(counter, step, 0)
    tl.store(tickets + tl.program_id(0) * threads + tl.arange(0, threads), ticket)


@triton.jit
def ring(inbox, outbox, signals, sums, rounds, size: tl.constexpr):
    """Each round sends what the program has just stored, and loads what has just arrived."""
    places, total = tl.arange(0, size), tl.zeros([size], tl.int64)
    left = (wt.my_pe() + wt.n_pes() - 1) % wt.n_pes()
    for turn in range(1, rounds + 1):
        tl.store(outbox + places, places + 1000 * turn + wt.my_pe())
        wt.put_signal(inbox, outbox, size, signals, 1, "add", right())
        wt.signal_wait_until(signals, ">=", turn)
        total += tl.load(inbox + (size - 1 - places))
        wt.signal_op(signals + 1, 1, "add", left)
        wt.wait_until(signals + 1, "==", turn)
    tl.store(sums + places, total)


@triton.jit
def transfers(inbox, source, signal, nelems):
    """Fills the four rows of `inbox` from the neighbours."""
    wt.put_nbi(inbox, source, nelems, right())
    wt.fence()
    wt.put_signal_nbi(inbox + nelems, source, nelems, signal, 7, "set", right())
    wt.get(inbox + 2 * nelems, source, nelems, right())
    wt.get_nbi(inbox + 3 * nelems, source, nelems, right())
    wt.quiet()
    wt.signal_wait_until(signal, "==", 7)


@triton.jit
def scalars(cell, seen, value: tl.constexpr):
    wt.p(cell, value, right())
    wt.quiet()
    tl.store(seen, wt.g(cell, right()))


@triton.jit
def atomics(word, seen):
    pe = right()
    wt.atomic_set(word, 0b1100, pe)
    wt.fence()
    tl.store(seen, wt.atomic_fetch_or(word, 0b0011, pe))
    tl.store(seen + 1, wt.atomic_fetch_and(word, 0b0110, pe))
    tl.store(seen + 2, wt.atomic_fetch_xor(word, 0b0011, pe))
    tl.store(seen + 3, wt.atomic_compare_swap(word, 4, 9, pe))
    tl.store(seen + 4, wt.atomic_compare_swap(word, 5, -3, pe))
    tl.store(seen + 5, wt.atomic_swap(word, 1, pe))
    wt.atomic_or(word, 0b1010, pe)
    wt.fence()
    wt.atomic_and(word, 0b1110, pe)
    wt.fence()
    wt.atomic_xor(word, 0b0110, pe)
    wt.fence()
    tl.store(seen + 6, wt.atomic_fetch(word, pe))
    wt.barrier_all()
    tl.store(seen + 7, 10 * wt.test(word, "==", 12) + wt.test(word, "<", 12))


@triton.jit
def store_through_pointer(inbox, is_mapped, size: tl.constexpr):
    theirs = wt.ptr(inbox, right())
    tl.store(is_mapped, theirs.to(tl.int64) != 0)
    if theirs.to(tl.int64) != 0:
        tl.store(theirs + tl.arange(0, size), tl.arange(0, size) + wt.my_pe())


@triton.jit
def moves(broadcast, joined, exchanged, source, nelems, team):
    wt.sync_all()
    if wt.team_my_pe(team) >= 0:
        wt.broadcast(team, broadcast, source, nelems, wt.team_n_pes(team) - 1)
        wt.sync(team)
        wt.fcollect(team, joined, source, nelems)
        wt.alltoall(team, exchanged, source, nelems)
        wt.barrier(team)


@triton.jit
def reductions(whole, part, source, nelems, op: tl.constexpr):
    wt.reduce(wt.TEAM_WORLD, whole, source, nelems, op)
    wt.reduce_scatter(wt.TEAM_WORLD, part, source, nelems, op)


@triton.jit
def multiply_and_count(product, a, b, counter, ticket, size: tl.constexpr):
    """The product's operands are in shared memory, whose layout our calls must leave alone."""
    places = tl.arange(0, size)[:, None] * size + tl.arange(0, size)[None, :]
    tl.store(ticket, wt.atomic_fetch_add(counter, 1, wt.my_pe()))
    tl.store(product + places, tl.dot(tl.load(a + places), tl.load(b + places)))
