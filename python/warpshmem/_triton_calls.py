"""Turns a call of warpshmem.triton into one of the bitcode's entries, while Triton compiles."""

from typing import Any

import triton.language as tl
from triton.language import core

from . import _triton_backend
from ._kernel_calls import ADDRESS, OPERATIONS, Argument, Kind, Word, resolve

_WORDS = 12  # kCallWords
_ALL, _FIRST, _FIRST_FOR_ALL = range(3)  # Callers, in device/bitcode/program.h
_NUMPY_NAMES = {
    "int1": "bool",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}


def _plain(value: Any) -> Any:  # noqa: ANN401
    return value.value if isinstance(value, tl.constexpr) else value


def _describe(value: Any) -> Argument:  # noqa: ANN401
    if isinstance(value, str):
        return Argument(repr(value), text=value)
    if isinstance(value, int | float):
        return Argument(repr(value), "int64" if isinstance(value, int) else "float64")
    if not isinstance(value, tl.tensor):
        return Argument(repr(value))
    if value.type.is_block():
        raise TypeError(
            "a call happens once for the program, so it takes scalars, not a block of "
            f"{value.dtype}; to reach many remote elements, use put, get, or tl.store through ptr"
        )
    dtype = value.dtype.element_ty if value.dtype.is_ptr() else value.dtype
    bits = max(dtype.primitive_bitwidth, 8) if value.dtype.is_ptr() else 0
    return Argument(str(value.dtype), _NUMPY_NAMES.get(str(dtype), str(dtype)), bits)


def _unsigned(dtype: Any) -> Any:  # noqa: ANN401
    return getattr(tl, f"uint{dtype.primitive_bitwidth}")


def _to_word(value: Any, name: str | None, semantic: Any) -> Any:  # noqa: ANN401
    if name is not None:
        dtype = getattr(tl, name)
        if dtype.is_floating() and not isinstance(value, tl.tensor):
            value = semantic.full([], value, dtype)  # by itself a constant would become a float32
        value = semantic.bitcast(semantic.cast(semantic.to_tensor(value), dtype), _unsigned(dtype))
    return semantic.cast(value, tl.uint64)


def _call(name: Any, _digest: Any, *given: Any, _semantic: Any = None) -> Any:  # noqa: ANN401
    """`_digest` only has to be named by the caller, to become part of its key in the cache."""
    name, values = _plain(name), [_plain(value) for value in given]
    kind = OPERATIONS[name].kind
    call = resolve(name, list(map(_describe, values)), "block" if kind is Kind.GROUP else None)
    _triton_backend.link(_semantic.builder.options)

    callers = _ALL if kind is not Kind.SCALAR else _FIRST_FOR_ALL if call.result else _FIRST
    words = [
        _to_word(values[word.position], word.dtype, _semantic)
        if isinstance(word, Word)
        else _semantic.full([], word, tl.uint64)
        for word in call.words + [0] * (_WORDS - len(call.words))
    ]
    result = core.extern_elementwise(
        "",
        "",
        [_semantic.full([], callers, tl.uint32), *words],
        {(tl.uint32, *[tl.uint64] * _WORDS): (f"warpshmem_triton_{call.symbol}", tl.uint64)},
        is_pure=kind is Kind.QUERY,
        _semantic=_semantic,
    )
    if call.result is None:
        return None
    if call.result == ADDRESS:
        return _semantic.cast(result, values[0].dtype)
    dtype = getattr(tl, call.result)
    return _semantic.bitcast(_semantic.cast(result, _unsigned(dtype)), dtype)


call = core.builtin(_call)
