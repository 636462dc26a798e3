"""Calls that involve one other PE: puts, gets, signals, atomics and waits."""

from collections.abc import Callable
from typing import Any, Literal

from . import _core, _tensors
from ._arrays import ArrayLike, local, require_alike, symmetric
from ._core import Span
from ._dtypes import FLOAT, UINT, fitted, from_bits, name_of, to_bits
from ._errors import choose
from ._job import JobState, current
from ._local import NEEDS_NO_CARE, NOT_MADE, protect, resolved
from ._streams import Stream, Streams, refuse_tracing, streams_of

SignalOp = Literal["set", "add"]
AtomicOp = Literal["set", "add", "and", "or", "xor"]
Comparison = Literal["==", "!=", ">", "<=", "<", ">="]

# The values of NVSHMEM_SIGNAL_*, NVSHMEM_CMP_* and WARPSHMEM_ATOMIC_*.
SIGNAL_OPS = {"set": 9, "add": 10}
COMPARISONS = {"==": 0, "!=": 1, ">": 2, "<=": 3, "<": 4, ">=": 5}
_MIRRORED = {0: 0, 1: 1, 2: 4, 3: 5, 4: 2, 5: 3}  # for both sides negated
_READ, _COMPARE_SWAP, _ADD_FLOAT = 0, 2, 4

_SIGNALS = ("int64", "uint64")
_INTEGERS = ("int32", "uint32", *_SIGNALS)
_NUMBERS = (*_INTEGERS, "float32", "float64")
_WAITABLE = ("int16", "uint16", *_INTEGERS)
_ATOMICS = {
    "set": (1, _NUMBERS),
    "add": (3, (*_NUMBERS, "float16")),
    "and": (5, _INTEGERS),
    "or": (6, _INTEGERS),
    "xor": (7, _INTEGERS),
}


def _typed(
    job: JobState, array: ArrayLike, name: str, dtypes: tuple[str, ...], reads: bool
) -> Span:
    span = symmetric(job, array, name, may_be_lazy=reads)
    if span.lazy and span.dtype // 256 == UINT:
        raise TypeError(f"{name} is a negated view of unsigned integers, which have no negatives")
    if name_of(span.dtype) not in dtypes:
        raise TypeError(f"{name} must be one of {', '.join(dtypes)}, not {name_of(span.dtype)}")
    return span


def _word(
    job: JobState, array: ArrayLike, name: str, dtypes: tuple[str, ...], reads: bool = False
) -> Span:
    span = _typed(job, array, name, dtypes, reads)
    if span.size != 1:
        raise ValueError(f"{name} must have one element, as a[i:i+1] has, not {span.size}")
    return span


def _send(
    job: JobState, source: ArrayLike, origin: Span, streams: Streams, send: Callable[[Span], int]
) -> None:
    """Calls `send` with the values of `source`."""
    if origin.lazy:
        source = resolved(job, source, origin, streams)
        origin = local(job, source, "source")
    protect(job, source, send(origin), streams)


def put(dest: ArrayLike, source: ArrayLike, pe: int, *, stream: Stream = None) -> None:
    """Copy `source` to the symmetric `dest` on `pe`.

    Later work on the stream may reuse `source`. The host may write to a pinned `source` again once
    it has waited for the stream. The data has arrived only after `quiet` or `barrier`.
    """
    job = current()
    streams = streams_of(job, stream, dest, source)
    outcome = job.heap.try_put(dest, source, pe, streams)
    if outcome == NOT_MADE:
        _put_with_checks(job, dest, source, pe, streams)
    elif outcome != NEEDS_NO_CARE:
        protect(job, source, outcome, streams)


def _put_with_checks(
    job: JobState, dest: ArrayLike, source: ArrayLike, pe: int, on: Streams
) -> None:
    to, origin = symmetric(job, dest, "dest"), local(job, source, "source", may_be_lazy=True)
    require_alike(to, origin)
    peer = job.peer(pe)
    _send(job, source, origin, on, lambda values: job.heap.put(to, values, peer, on))


def get(dest: ArrayLike, source: ArrayLike, pe: int, *, stream: Stream = None) -> None:
    """Copy the symmetric `source` on `pe` to `dest`. Later work on the stream sees the data."""
    job = current()
    streams = streams_of(job, stream, dest, source)
    outcome = job.heap.try_get(dest, source, pe, streams)
    if outcome == NOT_MADE:
        to, origin = local(job, dest, "dest"), symmetric(job, source, "source", may_be_lazy=True)
        require_alike(to, origin)
        if not to.writable:
            raise ValueError("dest is read-only")
        outcome = job.heap.get(to, origin, job.peer(pe), streams)
        if origin.lazy:
            _tensors.apply_view(job, source, to, streams)
    if outcome != NEEDS_NO_CARE:
        protect(job, dest, outcome, streams)


def put_signal(
    dest: ArrayLike,
    source: ArrayLike,
    signal: ArrayLike,
    value: int,
    pe: int,
    *,
    op: SignalOp = "set",
    stream: Stream = None,
) -> None:
    """`put`, and once that data has arrived, set or add to the 64-bit `signal` on `pe`."""
    job = current()
    to, origin = symmetric(job, dest, "dest"), local(job, source, "source", may_be_lazy=True)
    require_alike(to, origin)
    flag = _word(job, signal, "signal", _SIGNALS)
    bits, update = to_bits(value, flag.dtype, "value"), choose(SIGNAL_OPS, op, "op")
    peer, streams = job.peer(pe), streams_of(job, stream, dest, source, signal)

    def send(values: Span) -> int:
        return job.heap.put_signal(to, values, flag, bits, update, peer, streams)

    _send(job, source, origin, streams, send)


def signal_op(
    signal: ArrayLike, value: int, pe: int, *, op: SignalOp = "set", stream: Stream = None
) -> None:
    """Set or add to the 64-bit `signal` on `pe`. It vouches for no earlier put."""
    job = current()
    flag = _word(job, signal, "signal", _SIGNALS)
    bits, update = to_bits(value, flag.dtype, "value"), choose(SIGNAL_OPS, op, "op")
    _core.signal_op(flag, bits, update, job.peer(pe), streams_of(job, stream, signal))


def _evaluate(verb: str, words: ArrayLike, comparison: str, value: int, *streams: Streams) -> Any:  # noqa: ANN401
    span = _typed(current(), words, "words", _WAITABLE, reads=True)
    function: Callable[..., Any] = getattr(_core, f"{verb}_{name_of(span.dtype)}")
    test = choose(COMPARISONS, comparison, "comparison")
    value = fitted(value, span.dtype, "value")
    if span.lazy:
        test, value = _MIRRORED[test], fitted(-value, span.dtype, "the negative of value")
    return function(span, test, value, *streams)


def wait_until(
    words: ArrayLike, comparison: Comparison, value: int, *, stream: Stream = None
) -> None:
    """Hold the stream until each of this PE's symmetric `words` has compared so with `value`."""
    _evaluate("wait", words, comparison, value, streams_of(current(), stream, words))


def test(words: ArrayLike, comparison: Comparison, value: int) -> bool:
    """Whether all of this PE's symmetric `words` compare so now. It waits for no stream."""
    refuse_tracing()
    return bool(_evaluate("test", words, comparison, value))


def _update(
    dest: ArrayLike, op: str, value: float, pe: int, stream: Stream, fetches: bool
) -> float:
    job = current()
    code, dtypes = choose(_ATOMICS, op, "op")
    word = _word(job, dest, "dest", dtypes)
    if code == _ATOMICS["add"][0] and word.dtype // 256 == FLOAT:
        code = _ADD_FLOAT
    bits = to_bits(value, word.dtype, "value")
    before = _core.atomic(code, word, bits, 0, fetches, job.peer(pe), streams_of(job, stream, dest))
    return from_bits(before, word.dtype)


def atomic(dest: ArrayLike, op: AtomicOp, value: float, pe: int, *, stream: Stream = None) -> None:
    """Update the one element of the symmetric `dest` on `pe` atomically."""
    _update(dest, op, value, pe, stream, fetches=False)


def fetch_atomic(
    dest: ArrayLike, op: AtomicOp, value: float, pe: int, *, stream: Stream = None
) -> float:
    """As `atomic`, but wait for the stream and give the old value: an int for an integer type."""
    return _update(dest, op, value, pe, stream, fetches=True)


def fetch(source: ArrayLike, pe: int, *, stream: Stream = None) -> float:
    """Wait for the stream, and read the one element of the symmetric `source` on `pe`."""
    job = current()
    word = _word(job, source, "source", _NUMBERS, reads=True)
    bits = _core.atomic(_READ, word, 0, 0, True, job.peer(pe), streams_of(job, stream, source))
    value = from_bits(bits, word.dtype)
    return -value if word.lazy else value


def compare_swap(
    dest: ArrayLike, expected: int, value: int, pe: int, *, stream: Stream = None
) -> int:
    """Store `value` in `dest` on `pe` if that holds `expected`. Wait, and give the old value."""
    job = current()
    word = _word(job, dest, "dest", _INTEGERS)
    new, old = to_bits(value, word.dtype, "value"), to_bits(expected, word.dtype, "expected")
    streams = streams_of(job, stream, dest)
    bits = _core.atomic(_COMPARE_SWAP, word, new, old, True, job.peer(pe), streams)
    return int(from_bits(bits, word.dtype))


def quiet(*, stream: Stream = None) -> None:
    """Hold the stream until this PE's earlier puts and atomics, from kernels too, have arrived."""
    _core.quiet(streams_of(current(), stream))


def synchronize(*, stream: Stream = None) -> None:
    """Wait for the stream. Unlike a framework's own wait, Ctrl-C can end this one."""
    job = current()
    _core.synchronize(streams_of(job, stream))
    job.held.release_finished()
