"""Device calls for Triton kernels. A kernel that makes one needs no set-up.

A call happens once for the program, whatever its number of warps, and every thread gets the same
result. The arguments are scalars and pointers. docs/triton.md has examples.

A team takes one collective at a time, so one program of the grid makes it. A collective on a team
gives 0, or 1 if the team or the root is invalid.

Importing this module also makes kernels that have PyTorch's `requires_nvshmem` run on warpshmem.
"""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from . import _triton_backend
from ._triton_calls import call as _call

TEAM_WORLD = tl.constexpr(0)
TEAM_SHARED = tl.constexpr(1)
TEAM_NODE = tl.constexpr(2)

_DIGEST = tl.constexpr(_triton_backend.digest())
_jit: Callable[[Callable[..., Any]], Any] = triton.jit

_triton_backend.install()


@_jit
def my_pe() -> tl.tensor:
    """This PE's number in the job."""
    return _call("my_pe", _DIGEST)


@_jit
def n_pes() -> tl.tensor:
    """The number of PEs in the job."""
    return _call("n_pes", _DIGEST)


@_jit
def team_my_pe(team: tl.tensor) -> tl.tensor:
    """This PE's rank in the team, or -1."""
    return _call("team_my_pe", _DIGEST, team)


@_jit
def team_n_pes(team: tl.tensor) -> tl.tensor:
    """The size of the team, or -1."""
    return _call("team_n_pes", _DIGEST, team)


@_jit
def ptr(address: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """A pointer by which tl.load and tl.store reach `address` on `pe`; null unless P2P does."""
    return _call("ptr", _DIGEST, address, pe)


@_jit
def put(dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, pe: tl.tensor) -> None:
    """Copy `nelems` elements to the symmetric `dest` on `pe`. They have arrived after `quiet`."""
    _call("put", _DIGEST, dest, source, nelems, pe)


@_jit
def put_nbi(dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, pe: tl.tensor) -> None:
    """A put whose `source` must stay as it is until `quiet`."""
    _call("put_nbi", _DIGEST, dest, source, nelems, pe)


@_jit
def get(dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, pe: tl.tensor) -> None:
    """Copy `nelems` elements from the symmetric `source` on `pe`."""
    _call("get", _DIGEST, dest, source, nelems, pe)


@_jit
def get_nbi(dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, pe: tl.tensor) -> None:
    """A get whose data has arrived only after `quiet`."""
    _call("get_nbi", _DIGEST, dest, source, nelems, pe)


@_jit
def put_signal(
    dest: tl.tensor,
    source: tl.tensor,
    nelems: tl.tensor,
    signal: tl.tensor,
    signal_value: tl.tensor,
    signal_op: tl.tensor,
    pe: tl.tensor,
) -> None:
    """A put, and then a "set" or an "add" on `signal`. Whoever sees the signal sees the data."""
    _call("put_signal", _DIGEST, dest, source, nelems, signal, signal_value, signal_op, pe)


@_jit
def put_signal_nbi(
    dest: tl.tensor,
    source: tl.tensor,
    nelems: tl.tensor,
    signal: tl.tensor,
    signal_value: tl.tensor,
    signal_op: tl.tensor,
    pe: tl.tensor,
) -> None:
    """A put_signal whose `source` must stay as it is until `quiet`."""
    _call("put_signal_nbi", _DIGEST, dest, source, nelems, signal, signal_value, signal_op, pe)


@_jit
def p(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """Store one value on `pe`."""
    _call("p", _DIGEST, dest, value, pe)


@_jit
def g(source: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Load one value from `pe`."""
    return _call("g", _DIGEST, source, pe)


@_jit
def signal_op(
    signal: tl.tensor, signal_value: tl.tensor, signal_op: tl.tensor, pe: tl.tensor
) -> None:
    """ "set" or "add" to a 64-bit signal on `pe`. Only a `fence` orders it after earlier puts."""
    _call("signal_op", _DIGEST, signal, signal_value, signal_op, pe)


@_jit
def signal_wait_until(signal: tl.tensor, cmp: tl.tensor, signal_value: tl.tensor) -> tl.tensor:
    """Wait until this PE's signal compares so, as with ">=", and give the value that did."""
    return _call("signal_wait_until", _DIGEST, signal, cmp, signal_value)


@_jit
def wait_until(word: tl.tensor, cmp: tl.tensor, value: tl.tensor) -> None:
    """Wait until an integer of this PE compares so, as with "=="."""
    _call("wait_until", _DIGEST, word, cmp, value)


@_jit
def test(word: tl.tensor, cmp: tl.tensor, value: tl.tensor) -> tl.tensor:
    """1 if an integer of this PE compares so now, else 0."""
    return _call("test", _DIGEST, word, cmp, value)


@_jit
def atomic_add(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """Add to an element on `pe`."""
    _call("atomic_add", _DIGEST, dest, value, pe)


@_jit
def atomic_fetch_add(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Add to an element on `pe`, and give its old value."""
    return _call("atomic_fetch_add", _DIGEST, dest, value, pe)


@_jit
def atomic_and(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """And an integer on `pe` with `value`."""
    _call("atomic_and", _DIGEST, dest, value, pe)


@_jit
def atomic_fetch_and(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """And an integer on `pe` with `value`, and give its old value."""
    return _call("atomic_fetch_and", _DIGEST, dest, value, pe)


@_jit
def atomic_or(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """Or an integer on `pe` with `value`."""
    _call("atomic_or", _DIGEST, dest, value, pe)


@_jit
def atomic_fetch_or(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Or an integer on `pe` with `value`, and give its old value."""
    return _call("atomic_fetch_or", _DIGEST, dest, value, pe)


@_jit
def atomic_xor(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """Xor an integer on `pe` with `value`."""
    _call("atomic_xor", _DIGEST, dest, value, pe)


@_jit
def atomic_fetch_xor(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Xor an integer on `pe` with `value`, and give its old value."""
    return _call("atomic_fetch_xor", _DIGEST, dest, value, pe)


@_jit
def atomic_set(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> None:
    """Set an element on `pe`."""
    _call("atomic_set", _DIGEST, dest, value, pe)


@_jit
def atomic_swap(dest: tl.tensor, value: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Set an element on `pe`, and give its old value."""
    return _call("atomic_swap", _DIGEST, dest, value, pe)


@_jit
def atomic_fetch(source: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Read an element on `pe`."""
    return _call("atomic_fetch", _DIGEST, source, pe)


@_jit
def atomic_compare_swap(
    dest: tl.tensor, expected: tl.tensor, value: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """Set an integer on `pe` if it is `expected`, and give its old value."""
    return _call("atomic_compare_swap", _DIGEST, dest, expected, value, pe)


@_jit
def fence() -> None:
    """Order the program's earlier stores, puts and atomics before its later ones."""
    _call("fence", _DIGEST)


@_jit
def quiet() -> None:
    """Wait until the program's stores, puts, gets and atomics have completed."""
    _call("quiet", _DIGEST)


@_jit
def barrier_all() -> None:
    """Do `quiet`, and then wait for every PE."""
    _call("barrier_all", _DIGEST)


@_jit
def sync_all() -> None:
    """Wait for every PE."""
    _call("sync_all", _DIGEST)


@_jit
def barrier(team: tl.tensor) -> tl.tensor:
    """Do `quiet`, and then wait for every member of the team."""
    return _call("barrier", _DIGEST, team)


@_jit
def sync(team: tl.tensor) -> tl.tensor:
    """Wait for every member of the team."""
    return _call("sync", _DIGEST, team)


@_jit
def broadcast(
    team: tl.tensor, dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, root: tl.tensor
) -> tl.tensor:
    """Copy `nelems` elements from the member `root` to every member."""
    return _call("broadcast", _DIGEST, team, dest, source, nelems, root)


@_jit
def fcollect(team: tl.tensor, dest: tl.tensor, source: tl.tensor, nelems: tl.tensor) -> tl.tensor:
    """Join `nelems` elements of each member, in the order of their ranks."""
    return _call("fcollect", _DIGEST, team, dest, source, nelems)


@_jit
def alltoall(team: tl.tensor, dest: tl.tensor, source: tl.tensor, nelems: tl.tensor) -> tl.tensor:
    """Send a slice of `nelems` elements to each member, and receive one from each."""
    return _call("alltoall", _DIGEST, team, dest, source, nelems)


@_jit
def reduce(
    team: tl.tensor, dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, op: tl.constexpr
) -> tl.tensor:
    """Combine all members' elements by "sum", "prod", "min", "max", "and", "or" or "xor"."""
    return _call("reduce", _DIGEST, team, dest, source, nelems, op)


@_jit
def reduce_scatter(
    team: tl.tensor, dest: tl.tensor, source: tl.tensor, nelems: tl.tensor, op: tl.constexpr
) -> tl.tensor:
    """A reduce of which each member gets its slice of `nelems` elements."""
    return _call("reduce_scatter", _DIGEST, team, dest, source, nelems, op)
