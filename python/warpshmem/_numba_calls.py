"""Turns a call of warpshmem.numba into a C call, which NVRTC compiles when Numba links a kernel."""

import inspect
import itertools
import weakref
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.extending import _intrinsic

from . import _core, _kernels
from ._kernel_calls import ADDRESS, OPERATIONS, Argument, Call, Word, resolve

_WORD = ir.IntType(64)
_numbers = itertools.count()


def _attach(code: Any) -> None:  # noqa: ANN401
    _kernels.keep_attached(int(code.handle), _core.attach_library)


def _forget(code: Any) -> None:  # noqa: ANN401
    _kernels.forget(int(code.handle))


class _Entries(cuda.CUSource):  # type: ignore[misc]
    """The C calls of one Python function. They share a source, since each source takes seconds."""

    def __init__(self) -> None:
        super().__init__("", "warpshmem_calls.cu", _attach, _forget)
        self._prefix = f"warpshmem_numba_{next(_numbers)}_"
        self._arities: dict[str, int] = {}

    def add(self, call: Call) -> str:
        """Gives the name of the call's entry."""
        self._arities[call.symbol] = len(call.words)
        return self._prefix + call.symbol

    @property
    def data(self) -> str:
        # By their paths, since Numba's search path may lead to NVIDIA's headers.
        include = Path(_kernels.include_dir())
        lines = ["#define WARPSHMEM_NO_CUDA_HEADERS", f'#include "{include / "nvshmem.h"}"']
        lines.append(f'#include "{include / "warpshmem/api/word_calls.h"}"')
        for symbol, arity in self._arities.items():
            words = [f"w{i}" for i in range(arity)]
            parameters = ", ".join(f"uint64_t {word}" for word in words)
            lines += [
                f'extern "C" __device__ uint64_t {self._prefix}{symbol}({parameters}) {{',
                f"  const uint64_t words[warpshmem::kCallWords] = {{{', '.join(words)}}};",
                f"  return warpshmem::call_with_words({symbol}, words);",
                "}",
            ]
        return "\n".join(lines)


_entries: weakref.WeakKeyDictionary[object, _Entries] = weakref.WeakKeyDictionary()


def _entries_of(library: Any) -> _Entries:  # noqa: ANN401
    if library not in _entries:
        _entries[library] = _Entries()
        library.add_linking_file(_entries[library])
    return _entries[library]


def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("__nv_")  # as in __nv_bfloat16


def _describe(kind: Any) -> Argument:  # noqa: ANN401
    if isinstance(kind, types.StringLiteral):
        return Argument(repr(kind.literal_value), text=kind.literal_value)
    kind = types.unliteral(kind)
    if isinstance(kind, types.Array) and kind.layout in "CF":
        bits = 8 if kind.dtype == types.boolean else getattr(kind.dtype, "bitwidth", 0)
        return Argument(str(kind), _name_of(kind.dtype), bits)
    return Argument(str(kind), _name_of(kind))


class _Lowering:
    """Writes one call into Numba's IR."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:  # noqa: ANN401
        self.context, self.builder = context, builder
        self.signature, self.values = signature, values

    def array(self, position: int) -> Any:  # noqa: ANN401
        make = self.context.make_array(self.signature.args[position])
        return make(self.context, self.builder, self.values[position])

    def word(self, word: Word | int) -> Any:  # noqa: ANN401
        if not isinstance(word, Word):
            return _WORD(word)
        if word.dtype is None:
            return self.builder.ptrtoint(self.array(word.position).data, _WORD)
        kind, dtype = self.signature.args[word.position], getattr(types, word.dtype)
        value = self.context.cast(self.builder, self.values[word.position], kind, dtype)
        return self.builder.zext(self.builder.bitcast(value, ir.IntType(dtype.bitwidth)), _WORD)

    def peer_view(self, address: Any) -> Any:  # noqa: ANN401
        """The first argument at `address`, or with no elements if that is null."""
        builder, view = self.builder, self.array(0)
        is_null = cgutils.is_null(builder, address)
        sizes = [
            builder.select(is_null, _WORD(0), n) for n in cgutils.unpack_tuple(builder, view.shape)
        ]
        view.data = builder.inttoptr(address, view.data.type)
        view.shape = cgutils.pack_array(builder, sizes, _WORD)
        view.nitems = builder.select(is_null, _WORD(0), view.nitems)
        view.meminfo = view.meminfo.type(None)  # the view owns nothing
        return view._getvalue()

    def emit(self, call: Call) -> Any:  # noqa: ANN401
        name = _entries_of(self.context.active_code_library).add(call)
        kind = ir.FunctionType(_WORD, [_WORD] * len(call.words))
        entry = cgutils.get_or_insert_function(self.builder.module, kind, name)
        entry.attributes.add("convergent")  # a call by a warp or a block has barriers
        result = self.builder.call(entry, [self.word(word) for word in call.words])
        if call.result is None:
            return self.context.get_dummy_value()
        if call.result == ADDRESS:
            return self.peer_view(result)
        dtype = self.signature.return_type
        bits = self.builder.trunc(result, ir.IntType(dtype.bitwidth))
        return self.builder.bitcast(bits, self.context.get_value_type(dtype))


def device_function(operation: str, scope: str | None = None) -> Any:  # noqa: ANN401
    """What a kernel calls. `scope` is "warp" or "block", or None for a thread."""
    name = f"{operation}_{scope}" if scope else operation
    names = ("_typing_context", *OPERATIONS[operation].parameters)
    parameters = inspect.Signature(
        [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in names]
    )

    def define(*given: object, **named: object) -> tuple[Any, Any]:
        try:
            kinds = parameters.bind(*given, **named).args[1:]
            call = resolve(operation, list(map(_describe, kinds)), scope)
        except (TypeError, ValueError) as error:
            raise TypingError(f"warpshmem.numba.{name}: {error}") from None
        if call.result == ADDRESS:
            result = kinds[0]
        else:
            result = types.none if call.result is None else getattr(types, call.result)
        return result(*kinds), lambda *lowering: _Lowering(*lowering).emit(call)

    define.__name__ = define.__qualname__ = name
    define.__signature__ = parameters  # type: ignore[attr-defined]
    return _intrinsic(target="cuda", prefer_literal=True)(define)
