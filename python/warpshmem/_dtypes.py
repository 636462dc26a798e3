"""Element types. Inside the package one is a number: DLPack's type code * 256 + bits."""

import struct

from ._errors import integer

INT, UINT, FLOAT = 0, 1, 2

CODES = {
    **{f"int{bits}": INT * 256 + bits for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": UINT * 256 + bits for bits in (8, 16, 32, 64)},
    **{f"float{bits}": FLOAT * 256 + bits for bits in (16, 32, 64)},
    "bfloat16": 4 * 256 + 16,
    "complex32": 5 * 256 + 32,
    "complex64": 5 * 256 + 64,
    "complex128": 5 * 256 + 128,
    "bool": 6 * 256 + 8,
    "float8_e4m3fn": 10 * 256 + 8,
    "float8_e4m3fnuz": 11 * 256 + 8,
    "float8_e5m2": 12 * 256 + 8,
    "float8_e5m2fnuz": 13 * 256 + 8,
    "float8_e8m0fnu": 14 * 256 + 8,
    "float4_e2m1fn_x2": 17 * 256 + 8,
}
IN_NUMPY = [
    name for name in CODES if not name.startswith(("bfloat", "float8", "float4", "complex32"))
]
# PyTorch's types that DLPack lacks, each with the integer that stands for it.
AS_INTEGERS = {
    **{f"{kind}{bits}": f"{kind}8" for kind in ("int", "uint") for bits in range(1, 8)},
    **dict.fromkeys(("bits1x8", "bits2x4", "bits4x2", "bits8", "float8_e5m3fnu"), "uint8"),
    **dict.fromkeys(("quint2x4", "quint4x2", "quint8"), "uint8"),
    "qint8": "int8",
    "bits16": "uint16",
    "qint32": "int32",
    "bcomplex32": "uint32",
}
# The value of each type's warpshmem_type_t.
C_TYPES = {
    CODES[name]: value
    for value, name in enumerate((
        "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16",
        "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "bool", "complex64",
        "complex128",
    ))
}  # fmt: skip
_NAMES = {code: name for name, code in CODES.items()}
# As NumPy reads them.
_ALIASES = {
    "int": "int64",
    "float": "float64",
    "half": "float16",
    "double": "float64",
    "complex": "complex128",
    "bool_": "bool",
}
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def code_of(dtype: object) -> int:
    """From a name, or a type of Python, NumPy, CuPy or PyTorch."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    library, _, name = name.strip().lower().rpartition(".")
    if library == "torch":
        name = AS_INTEGERS.get(name, name)
    try:
        return CODES[_ALIASES.get(name, name)]
    except KeyError:
        raise TypeError(f"dtype must be one of {', '.join(CODES)}, not {dtype!r}") from None


def name_of(code: int) -> str:
    return _NAMES.get(code) or f"DLPack type {code // 256} of {code % 256} bits"


def itemsize(code: int) -> int:
    return code % 256 // 8


def in_c_terms(count: int, code: int) -> tuple[int, int]:
    """The count and the warpshmem_type_t of elements to move: bytes, if C lacks their type."""
    kind = C_TYPES.get(code)
    return (count * itemsize(code), C_TYPES[CODES["uint8"]]) if kind is None else (count, kind)


def fitted(value: int, code: int, name: str) -> int:
    """`value`, if the integer type can hold it."""
    kind, bits = divmod(code, 256)
    least = -(1 << bits - 1) if kind == INT else 0
    return integer(value, name, least, least + (1 << bits) - 1)


def to_bits(value: float, code: int, name: str) -> int:
    kind, bits = divmod(code, 256)
    if kind != FLOAT:
        return fitted(value, code, name) % (1 << bits)  # type: ignore[arg-type]
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    try:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[bits], float(value)), "little")
    except OverflowError:
        raise ValueError(f"{name} is {value}, which {name_of(code)} cannot hold") from None


def from_bits(raw: int, code: int) -> float:
    kind, bits = divmod(code, 256)
    data = raw.to_bytes(8, "little")[: bits // 8]
    if kind == FLOAT:
        return float(struct.unpack(_FLOAT_FORMATS[bits], data)[0])
    return int.from_bytes(data, "little", signed=kind == INT)
