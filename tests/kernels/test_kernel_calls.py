"""The table of calls for Python kernels, against the bitcode and the library's exports."""

import contextlib
import itertools
import re
from pathlib import Path

import pytest

import warpshmem as ws
from warpshmem._dtypes import CODES, itemsize
from warpshmem._kernel_calls import OPERATIONS, Argument, Kind, Word, resolve

BITCODE = Path(ws.prefix(), "lib/libnvshmem_device.bc")
EXPORTS = set(
    re.findall(r"\w+(?=@)", (Path(__file__).parents[1] / "install/symbols.txt").read_text())
)
NUMBER = Argument("int32", "int32")


def buffer(dtype):
    return Argument(f"{dtype}[]", dtype, 8 * itemsize(CODES[dtype]))


def text(value):
    return Argument(repr(value), text=value)


def every_call(scope):
    ops = ("sum", "prod", "min", "max", "and", "or", "xor")
    for (name, operation), dtype, op in itertools.product(OPERATIONS.items(), CODES, ops):
        given = dict.fromkeys(("dest", "source", "word", "address"), buffer(dtype))
        given |= {"signal": buffer("uint64"), "op": text(op)}
        arguments = [given.get(parameter, NUMBER) for parameter in operation.parameters]
        with contextlib.suppress(TypeError):
            yield name, resolve(name, arguments, scope if operation.kind is Kind.GROUP else None)


def test_every_call_of_a_thread_is_one_of_the_api():
    calls = list(every_call(None))
    assert {name for name, _ in calls} == set(OPERATIONS)
    assert {call.symbol for _, call in calls} <= EXPORTS


@pytest.mark.skipif(not BITCODE.exists(), reason="the build found no clang-19")
def test_the_bitcode_has_an_entry_for_every_call_of_triton():
    names = BITCODE.read_bytes()  # its table of strings is not compressed
    names = names[names.index(b"warpshmem_module_state") :]
    symbols = {call.symbol for _, call in every_call("block")}
    assert [s for s in symbols if f"warpshmem_triton_{s}".encode() not in names] == []


def test_arguments_keep_their_order_and_strings_become_constants():
    floats = buffer("float32")
    given = [floats, floats, NUMBER, buffer("int64"), NUMBER, text(" Add"), NUMBER]
    call = resolve("put_signal", given, "warp")
    assert call.symbol == "nvshmemx_put32_signal_warp"
    assert call.words == [
        Word(0, None), Word(1, None), Word(2, "uint64"), Word(3, None), Word(4, "uint64"), 10,
        Word(6, "int32"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("p", [NUMBER, NUMBER, NUMBER], "dest must be a pointer or a contiguous array, not int32"),
        ("p", [buffer("int8"), Argument("0.5", "float64"), NUMBER], "value must be an integer"),
        ("g", [buffer("int8"), buffer("int32")], "pe must be an integer, not int32[]"),
        ("wait_until", [buffer("int32"), text("="), NUMBER], "cmp must be one of '==', '!='"),
        ("signal_op", [buffer("int32"), *[NUMBER] * 3], "signal must hold one of int64, uint64"),
        ("reduce", [NUMBER, *[buffer("float32")] * 2, NUMBER, text("xor")], "needs integers"),
        ("reduce", [NUMBER, *[buffer("int32")] * 2, NUMBER, NUMBER], "op must be one of 'sum'"),
        ("alltoall", [NUMBER, *[buffer("complex128")] * 2, NUMBER], "elements of up to 64 bits"),
    ],
)
def test_a_mistake_is_named(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        resolve(name, arguments)
