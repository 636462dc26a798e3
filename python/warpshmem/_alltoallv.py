"""The all-to-all with uneven counts, and the tables that divide its buffers."""

import array
import ctypes
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from . import _core
from ._arrays import ArrayLike, read, require_same_dtype, shape_of
from ._dtypes import CODES, in_c_terms, name_of
from ._streams import Stream
from ._team_call import TeamCall
from ._teams import TEAM_WORLD, Team

Table = ArrayLike | Sequence[SupportsIndex]


def _is_array(table: object) -> bool:
    return hasattr(table, "__dlpack__")


def _table(call: TeamCall, table: Any, name: str) -> tuple[int, Sequence[int] | None]:  # noqa: ANN401
    """Its address, and its values unless the stream has yet to decide them."""
    values: Sequence[int] | None = None
    if _is_array(table):
        span = read(table, name)
        if span.dtype != CODES["int64"]:
            raise TypeError(f"{name} must be int64, not {name_of(span.dtype)}")
        address, size = span.address, span.size
        if call.is_read_in_stream_order(span):
            call.source(table, name)
        else:
            values = (ctypes.c_int64 * size).from_address(address)[:]
    else:
        try:
            values = array.array("q", list(table))
        except TypeError:
            raise TypeError(f"{name} must be a sequence of integers or an int64 array") from None
        except OverflowError:
            raise ValueError(f"{name} has a number that int64 cannot hold") from None
        address, size = values.buffer_info()
        call.keep(values)
    if size != call.size:
        raise ValueError(f"{name} must have a number for each of {call.size} PEs, but has {size}")
    return address, values


def _require_within(
    counts: Sequence[int], offsets: Iterable[int] | None, rows: int, name: str
) -> None:
    if offsets is None:
        if min(counts) >= 0 and sum(counts) <= rows:
            return
        offsets = itertools.accumulate(counts, initial=0)
    for rank, (count, first) in enumerate(zip(counts, offsets, strict=False)):
        if count != 0 and not 0 <= first < first + count <= rows:
            raise ValueError(
                f"slice {rank} of {name} has {count} rows from row {first}, but {name} has {rows} "
                "rows"
            )


def _slices(
    call: TeamCall, counts: Table, offsets: Table | None, rows: int, name: str
) -> tuple[int, int, int]:
    """The fields of a warpshmem_slices_t for the buffer `name`."""
    counts_at, lengths = _table(call, counts, f"{name}_counts")
    offsets_at, starts = (0, None) if offsets is None else _table(call, offsets, f"{name}_offsets")
    if lengths is not None and (offsets is None or starts is not None):
        _require_within(lengths, starts, rows, name)
    return counts_at, offsets_at, rows


def alltoallv(
    dest: ArrayLike,
    source: ArrayLike,
    dest_counts: Table,
    source_counts: Table,
    team: Team = TEAM_WORLD,
    *,
    dest_offsets: Table | None = None,
    source_offsets: Table | None = None,
    stream: Stream = None,
) -> None:
    """Send `source_counts[j]` rows to member j, and receive `dest_counts[j]` rows from it.

    Rows lie along the first axis. The slices follow each other from row 0, unless offsets give
    their first rows. Counts and offsets on the GPU or in pinned memory are read in stream order;
    either all of them are there, or none.
    """
    tables = filter(_is_array, (dest_counts, source_counts, dest_offsets, source_offsets))
    call = TeamCall(team, stream, dest, source, *tables)
    to, origin = call.dest(dest), call.source(source)
    require_same_dtype(to, origin)
    dest_shape, source_shape = shape_of(dest, to, "dest"), shape_of(source, origin, "source")
    length, source_length = math.prod(dest_shape[1:]), math.prod(source_shape[1:])
    if length != source_length:
        raise ValueError(
            f"a row of dest has {length} elements, but a row of source has {source_length}"
        )
    received = _slices(call, dest_counts, dest_offsets, dest_shape[0], "dest")
    sent = _slices(call, source_counts, source_offsets, source_shape[0], "source")
    row = in_c_terms(length, to.dtype)
    call.run(_core.alltoallv, to.address, received, origin.address, sent, *row)
