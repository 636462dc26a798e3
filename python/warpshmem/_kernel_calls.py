"""The calls that Triton and Numba kernels can make, and which C call each one becomes.

A compiler describes the arguments, and learns the C name and what to pass. Everything is passed as
64-bit words: see warpshmem/api/word_calls.h.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._errors import choose

SIGNAL_OPS = {"set": 9, "add": 10}
COMPARISONS = {"==": 0, "!=": 1, ">": 2, "<=": 3, "<": 4, ">=": 5}

_SIGNALS = ("int64", "uint64")
_ATOMIC_INTEGERS = ("int32", "uint32", *_SIGNALS)
_ATOMIC_NUMBERS = (*_ATOMIC_INTEGERS, "float32", "float64")
_ADDABLE = (*_ATOMIC_NUMBERS, "float16")
_WAITABLE = ("int16", "uint16", *_ATOMIC_INTEGERS)
_INTEGERS = ("int8", "uint8", *_WAITABLE)
_NUMBERS = (*_INTEGERS, "float16", "bfloat16", "float32", "float64")
_C_TYPES = {"float16": "half", "float32": "float", "float64": "double"}
_C_WAIT_TYPES = {"int16": "short", "uint16": "ushort"}
_REDUCTIONS = {
    **dict.fromkeys(("sum", "prod", "min", "max"), _NUMBERS),
    **dict.fromkeys(("and", "or", "xor"), _INTEGERS),
}

ELEMENT, ADDRESS = "element", "address"  # results that have the type of the call's buffer


class Kind(enum.Enum):
    QUERY = enum.auto()  # has no effect, and the same result in every thread
    SCALAR = enum.auto()  # C has it for one thread
    GROUP = enum.auto()  # C has it for a warp and a block too


class Operation(NamedTuple):
    kind: Kind
    stem: str  # of the C name
    parameters: tuple[str, ...]  # in C's order; a name decides what the argument may be
    dtypes: tuple[str, ...]  # of the buffers; empty for any
    result: str | None


def _rows(
    kind: Kind, parameters: str, dtypes: tuple[str, ...], result: str | None, **stems: str
) -> dict[str, Operation]:
    names = tuple(parameters.split())
    return {name: Operation(kind, stem, names, dtypes, result) for name, stem in stems.items()}


def _atomics(dtypes: tuple[str, ...], update: str, fetch: str) -> dict[str, Operation]:
    return {
        name: Operation(Kind.SCALAR, "{type}_" + name, ("dest", "value", "pe"), dtypes, result)
        for name, result in ((f"atomic_{update}", None), (f"atomic_{fetch}", ELEMENT))
    }


OPERATIONS = {
    **_rows(Kind.QUERY, "", (), "int32", my_pe="my_pe", n_pes="n_pes"),
    **_rows(Kind.QUERY, "team", (), "int32", team_my_pe="team_my_pe", team_n_pes="team_n_pes"),
    **_rows(Kind.QUERY, "address pe", (), ADDRESS, ptr="ptr"),
    **_rows(Kind.GROUP, "dest source nelems pe", (), None, put="put{bits}", get="get{bits}",
            put_nbi="put{bits}_nbi", get_nbi="get{bits}_nbi"),
    **_rows(Kind.GROUP, "dest source nelems signal signal_value signal_op pe", (), None,
            put_signal="put{bits}_signal", put_signal_nbi="put{bits}_signal_nbi"),
    **_rows(Kind.SCALAR, "dest value pe", _NUMBERS, None, p="{type}_p"),
    **_rows(Kind.SCALAR, "source pe", _NUMBERS, ELEMENT, g="{type}_g"),
    **_rows(Kind.SCALAR, "signal signal_value signal_op pe", (), None, signal_op="signal_op"),
    **_rows(Kind.SCALAR, "signal cmp signal_value", (), "uint64",
            signal_wait_until="signal_wait_until"),
    **_rows(Kind.SCALAR, "word cmp value", _WAITABLE, None, wait_until="{wait_type}_wait_until"),
    **_rows(Kind.SCALAR, "word cmp value", _WAITABLE, "int32", test="{wait_type}_test"),
    **_atomics(_ADDABLE, "add", "fetch_add"),
    **_atomics(_ATOMIC_INTEGERS, "and", "fetch_and"),
    **_atomics(_ATOMIC_INTEGERS, "or", "fetch_or"),
    **_atomics(_ATOMIC_INTEGERS, "xor", "fetch_xor"),
    **_atomics(_ATOMIC_NUMBERS, "set", "swap"),
    **_rows(Kind.SCALAR, "source pe", _ATOMIC_NUMBERS, ELEMENT, atomic_fetch="{type}_atomic_fetch"),
    **_rows(Kind.SCALAR, "dest expected value pe", _ATOMIC_INTEGERS, ELEMENT,
            atomic_compare_swap="{type}_atomic_compare_swap"),
    **_rows(Kind.SCALAR, "", (), None, fence="fence", quiet="quiet"),
    **_rows(Kind.GROUP, "", (), None, barrier_all="barrier_all", sync_all="sync_all"),
    **_rows(Kind.GROUP, "team", (), "int32", barrier="barrier", sync="team_sync"),
    **_rows(Kind.GROUP, "team dest source nelems root", (), "int32",
            broadcast="{unsigned}_broadcast"),
    **_rows(Kind.GROUP, "team dest source nelems", (), "int32", fcollect="{unsigned}_fcollect",
            alltoall="{unsigned}_alltoall"),
    **_rows(Kind.GROUP, "team dest source nelems op", _NUMBERS, "int32",
            reduce="{type}_{op}_reduce", reduce_scatter="{type}_{op}_reducescatter"),
}  # fmt: skip

_BUFFERS = ("dest", "source", "word", "address")
_CODES = {"signal_op": SIGNAL_OPS, "cmp": COMPARISONS}
_WIDE = ("nelems", "signal_value")


class Argument(NamedTuple):
    """What a compiler knows of an argument."""

    shown: str  # its type, for messages
    dtype: str = ""  # NumPy's name for a number, or for the elements of a buffer
    element_bits: int = 0  # 0 unless it is a buffer
    text: str | None = None  # of a constant string


class Word(NamedTuple):
    """An argument as C gets it."""

    position: int
    dtype: str | None  # to which a number is converted; None for a buffer's address


class Call(NamedTuple):
    symbol: str
    words: list[Word | int]
    result: str | None  # a dtype, or ADDRESS


def _buffer(given: Mapping[str, Argument], dtypes: tuple[str, ...]) -> Argument:
    """The call's first buffer, once all have been checked."""
    buffers = {name: given[name] for name in (*_BUFFERS, "signal") if name in given}
    for name, buffer in buffers.items():
        if not buffer.element_bits:
            raise TypeError(f"{name} must be a pointer or a contiguous array, not {buffer.shown}")
        allowed = _SIGNALS if name == "signal" else dtypes
        if allowed and buffer.dtype not in allowed:
            raise TypeError(f"{name} must hold one of {', '.join(allowed)}, not {buffer.dtype}")
    if buffers.keys() >= {"dest", "source"} and given["dest"].dtype != given["source"].dtype:
        raise TypeError(
            f"dest holds {given['dest'].dtype}, but source holds {given['source'].dtype}"
        )
    return next(iter(buffers.values()), Argument(""))


def _word(position: int, name: str, argument: Argument, element: str) -> Word | int:
    if name in (*_BUFFERS, "signal"):
        return Word(position, None)
    if name in _CODES and argument.text is not None:
        return choose(_CODES[name], argument.text, name)
    dtype = element if name in ("value", "expected") else "uint64" if name in _WIDE else "int32"
    kind, allowed = ("an integer", _INTEGERS) if dtype in _INTEGERS else ("a number", _NUMBERS)
    if argument.element_bits or argument.dtype not in (*allowed, "bool"):
        kind += " or a constant string" if name in _CODES else ""
        raise TypeError(f"{name} must be {kind}, not {argument.shown}")
    return Word(position, dtype)


def _reduction(op: Argument, dtype: str) -> str:
    dtypes = choose(_REDUCTIONS, op.shown if op.text is None else op.text, "op")
    name = str(op.text).strip().lower()
    if dtype not in dtypes:
        raise TypeError(f"the op {name!r} needs integers, not {dtype}")
    return name


def resolve(name: str, arguments: Sequence[Argument], scope: str | None = None) -> Call:
    """The C call for an operation. `scope` is "warp" or "block", or None for a thread."""
    operation = OPERATIONS[name]
    given = dict(zip(operation.parameters, arguments, strict=True))
    buffer = _buffer(given, operation.dtypes)
    if "{unsigned}" in operation.stem and buffer.element_bits > 64:
        raise TypeError(f"{name} takes elements of up to 64 bits, not {buffer.dtype}")
    stem = operation.stem.format(
        bits=buffer.element_bits,
        unsigned=f"uint{buffer.element_bits}",
        type=_C_TYPES.get(buffer.dtype, buffer.dtype),
        wait_type=_C_WAIT_TYPES.get(buffer.dtype, buffer.dtype),
        op=_reduction(given.pop("op"), buffer.dtype) if "op" in given else "",
    )
    is_extension = name == "signal_op" or (name.endswith("_add") and buffer.dtype in _C_TYPES)
    symbol = f"nvshmemx_{stem}" if scope or is_extension else f"nvshmem_{stem}"
    return Call(
        f"{symbol}_{scope}" if scope else symbol,
        [_word(position, *item, buffer.dtype) for position, item in enumerate(given.items())],
        buffer.dtype if operation.result == ELEMENT else operation.result,
    )
