"""Which slice of a tensor is a PE's, and where that slice lies in a file."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from . import _dtypes
from ._errors import integer
from ._npy import Layout

# An axis, an axis with a range of it, or None for the whole.
Rule = int | tuple[int, slice] | None
Split = Mapping[str, Rule] | None


@dataclass(frozen=True, slots=True)
class Rows:
    """`count` runs of `width` bytes in a file, which follow each other in memory."""

    offset: int
    width: int
    count: int = 1
    stride: int = 0

    @property
    def nbytes(self) -> int:
        return self.width * self.count


def rules_for(split: Split, names: Collection[str]) -> dict[str, Rule]:
    """A name's own rule, or else that of the first pattern that matches it."""
    if split is None:
        return {}
    if not isinstance(split, Mapping) or not all(isinstance(key, str) for key in split):
        raise TypeError("split must be a dict from names or patterns to axes, as {'*.weight': 0}")
    rules = {name: rule for name, rule in split.items() if name in names}
    for pattern in [key for key in split if key not in names]:
        matches = fnmatch.filter(names, pattern)
        # A misspelt pattern would leave its tensors whole without a word.
        if not matches:
            raise ValueError(f"split has {pattern!r}, which matches no tensor")
        rules = dict.fromkeys(matches, split[pattern]) | rules
    return rules


def checked_axis(axis: object, shape: tuple[int, ...], name: str) -> int:
    if not shape:
        raise ValueError(f"{name!r} has no axis to split; give it None in split")
    label = f"the axis of {name!r} in split"
    return integer(axis, label, -len(shape), len(shape) - 1) % len(shape)  # type: ignore[arg-type]


def checked_range(rule: tuple[int, slice], shape: tuple[int, ...], name: str) -> tuple[int, range]:
    if len(rule) != 2 or not isinstance(rule[1], slice) or rule[1].step not in (None, 1):
        raise TypeError(f"split must give {name!r} an axis, or an axis and a slice without a step")
    axis = checked_axis(rule[0], shape, name)
    if any(end is not None and abs(end) > shape[axis] for end in (rule[1].start, rule[1].stop)):
        raise ValueError(f"{rule[1]} passes the end of axis {axis} of {name!r}, of shape {shape}")
    return axis, range(shape[axis])[rule[1]]


def chunk(length: int, rank: int, size: int) -> range:
    """As `torch.chunk` and DTensor's Shard cut: the last ranks get less, or nothing."""
    step = -(-length // size)
    return range(length)[rank * step : (rank + 1) * step]


def sliced(layout: Layout, axis: int, part: range) -> tuple[tuple[int, ...], Rows]:
    """The shape of the slice, and its bytes."""
    shape = layout.shape
    count = math.prod(shape[:axis])
    unit = math.prod(shape[axis + 1 :]) * _dtypes.itemsize(layout.code)
    rows = Rows(layout.offset + part.start * unit, len(part) * unit, count, shape[axis] * unit)
    if rows.width == rows.stride:
        rows = Rows(rows.offset, rows.nbytes)
    return (*shape[:axis], len(part), *shape[axis + 1 :]), rows
