"""One rank's side of an exchange, with all that the C++ class offers. The public classes use it."""

from __future__ import annotations

import contextlib
import enum
import math
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .. import _core, _job
from .._errors import Error, PeerError, integer
from .._streams import OWNERS, TORCH, Streams, main_of, streams_of
from .._teams import Team
from ._library import FP8, Array, Library, address_of

T = TypeVar("T")
VALUES_PER_SCALE = 128


# These three are those of warpshmem_moe.hpp.
class Layout(enum.IntEnum):
    PADDED = 0
    PACKED = 1
    BY_RANK = 2


class Format(enum.IntEnum):
    PLAIN = 0
    TO_FP8 = 1
    TO_FP8_POWERS_OF_2 = 2
    FP8 = 3


class ScaleLayout(enum.IntEnum):
    ROWS = 0
    COLUMNS = 1
    EXPONENTS = 2


@dataclass(eq=False, repr=False)
class Handle:
    """What a combine needs to know of its dispatch. It serves any number of combines."""

    endpoint: Endpoint
    memory: Array
    tokens: int
    rows: tuple[int, ...] = ()  # the shape of what has arrived, without the hidden axis
    topk_idx: Array = None  # a copy, where a backward pass may need it
    streams: Streams | None = None  # of its dispatch


@dataclass(eq=False)
class Arrivals:
    """The results of a dispatch. Those that it was not asked for are None."""

    handle: Handle
    rows: Array = None
    scales: Array = None
    counts: Array = None
    experts: Array = None
    weights: Array = None
    tokens: Array = None
    ranges: Array = None


@dataclass(eq=False)
class Transfer:
    """A call that has been sent. It keeps the arrays that its receive will use."""

    receive: Callable[..., None]
    handle: Handle
    arrays: tuple[object, ...]
    arguments: Callable[[], tuple[object, ...]] = tuple  # of `receive`, but for the stream


class Endpoint:
    def __init__(
        self,
        team: Team,
        *,
        experts: int,
        hidden: int,
        top_k: int,
        max_tokens: int,
        dtype: str,
        sms: int,
        in_flight: int,
        timeout: float = 0.0,
        narrow_sums: bool = False,
    ) -> None:
        self._job = team._job or _job.current()
        self.experts, self.hidden = integer(experts, "experts"), integer(hidden, "hidden")
        self.top_k, self.max_tokens = integer(top_k, "top_k"), integer(max_tokens, "max_tokens")
        self.ranks, self.dtype = team.size, dtype
        self.local_experts = self.experts // self.ranks
        self._in_flight: deque[Transfer] = deque()
        self._is_closed = False
        sizes = self.experts, self.hidden, self.top_k, self.max_tokens
        rest = dtype == "float16", team.handle, sms, in_flight, timeout, narrow_sums
        self._native = self._call(_core.MoeExchange, *sizes, *rest)
        self._handle_bytes, self.heap_bytes = self._native.handle_bytes(), self._native.heap_bytes()

    def _require_open(self) -> None:
        if self._is_closed:
            raise Error("the exchange has been closed")
        if not self._job.is_open:
            raise Error("the exchange's job has ended")

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        self._require_open()
        if self._job.handle == _job.DEFAULT:
            return function(*arguments)
        return _job.run_on(self._job, function, *arguments)

    def _streams(self, handle: Handle) -> Streams:
        """For a call that uses the handle, whose memory the caller has no way to protect."""
        streams = streams_of(self._job, None, handle.memory)
        if handle.streams is None:
            handle.streams = streams
        elif streams != handle.streams and OWNERS[type(handle.memory)] == TORCH:
            handle.memory.record_stream(sys.modules["torch"].cuda.current_stream(self._job.device))
        return streams

    def check(self) -> None:
        self._call(self._native.check)

    def masked_ranks(self) -> tuple[int, ...]:
        return tuple(self._call(self._native.masked_ranks))

    def close(self) -> None:
        if self._job.is_open and not self._is_closed:
            with contextlib.suppress(PeerError):  # closing the job frees the memory then
                self._call(self._native.close)
        self._is_closed = True
        self._in_flight.clear()

    def receive(self, transfer: Transfer | None = None) -> None:
        """Receives the calls in flight in their order: up to this one, or else all."""
        self._require_open()
        while self._in_flight and (transfer is None or transfer in self._in_flight):
            oldest = self._in_flight[0]
            arguments = *oldest.arguments(), self._streams(oldest.handle)
            self._in_flight.popleft()  # a step that raises has ended too
            self._call(oldest.receive, *arguments)

    def dispatch(
        self,
        x: Array,
        topk_idx: Array,
        layout: Layout,
        *,
        form: Format = Format.PLAIN,
        scales: Array = None,
        weights: Array = None,
        scale_layout: ScaleLayout = ScaleLayout.ROWS,
        wants_sources: bool = False,
        is_split: bool = False,
    ) -> tuple[Arrivals, Transfer | None]:
        """With `weights`, the arrivals have experts and weights. Unless the layout is padded,
        their arrays are made at the receive, for which the host waits."""
        self._require_open()
        library = Library(self._job, x, "x")
        if x.ndim != 2:
            raise ValueError(f"x must have the shape (tokens, {self.hidden}), not {tuple(x.shape)}")
        tokens = len(x)
        choices = tokens, self.top_k
        if topk_idx is None:
            raise TypeError("topk_idx must be an array, not None")
        inputs = (
            library.address(
                x, "x", (tokens, self.hidden), FP8 if form == Format.FP8 else self.dtype
            ),
            library.address(topk_idx, "topk_idx", choices, "int64", "int32"),
            topk_idx.itemsize,
            layout,
            form,
            library.address(scales, "scales", (tokens, self._scales()), "float32"),
            library.address(weights, "topk_weights", choices, "float32"),
        )
        handle = Handle(self, library.empty((self._handle_bytes,), "uint8"), tokens)
        batch = _core.MoeDispatch(address_of(handle.memory), tokens, *inputs)
        out = Arrivals(handle)

        def allocate(*rows: int) -> _core.MoeArrivals:
            handle.rows = rows
            out.rows = library.empty(
                (*rows, self.hidden), self.dtype if form == Format.PLAIN else FP8
            )
            out.counts = library.empty((self.local_experts,), "int32")
            if form != Format.PLAIN:
                out.scales = self._empty_scales(library, rows, scale_layout)
            if weights is not None:
                out.experts = library.empty((*rows, self.top_k), "int64")
                out.weights = library.empty((*rows, self.top_k), "float32")
            if wants_sources:
                groups = () if layout == Layout.BY_RANK else (self.local_experts,)
                out.tokens = library.empty(rows, "int32")
                out.ranges = library.empty((*groups, self.ranks), "int64")
            arrays = (
                out.rows,
                out.scales,
                out.counts,
                out.experts,
                out.weights,
                out.tokens,
                out.ranges,
            )
            return _core.MoeArrivals(math.prod(rows), scale_layout, *map(address_of, arrays))

        is_padded = layout == Layout.PADDED
        padded = allocate(self.local_experts, self.ranks * self.max_tokens) if is_padded else None
        if not is_split:
            self.receive()
        if padded and not is_split:
            self._call(self._native.dispatch, batch, padded, self._streams(handle))
            return out, None

        def prepare() -> tuple[_core.MoeArrivals]:
            if padded:
                return (padded,)
            return (allocate(self._call(self._native.wait_for_rows, self._streams(handle))),)

        if not is_padded and not is_split:
            self._refuse_capture(handle)
        self._call(self._native.send_dispatch, batch, self._streams(handle))
        transfer = Transfer(self._native.receive_dispatch, handle, (out,), prepare)
        self._in_flight.append(transfer)
        if not is_split:
            self.receive(transfer)
        return out, transfer

    def _refuse_capture(self, handle: Handle) -> None:
        if self._call(_core.is_captured, main_of(self._streams(handle))):
            raise Error("a graph cannot hold a dispatch that waits; use the low-latency mode")

    def _scales(self) -> int:
        return -(-self.hidden // VALUES_PER_SCALE)

    def _empty_scales(self, library: Library, rows: tuple[int, ...], layout: ScaleLayout) -> Array:
        if layout == ScaleLayout.ROWS:
            return library.empty((*rows, self._scales()), "float32")
        if layout == ScaleLayout.COLUMNS:
            return library.empty((rows[0], self._scales(), rows[1]), "float32")
        return library.empty((rows[0], -(-self._scales() // 4), rows[1]), "int32")

    def combine(
        self,
        y: Array,
        weights: Array,
        handle: Handle,
        *,
        extras: Array = None,
        out: Array = None,
        is_split: bool = False,
    ) -> tuple[Array, Array, Transfer | None]:
        """Gives the sums of `y` and those of `extras`, either of which may be None."""
        self._require_open()
        if not isinstance(handle, Handle) or handle.endpoint is not self:
            raise ValueError("handle must be one that a dispatch of this exchange has given")
        library = Library(self._job, y if extras is None else extras, "y")
        choices, sums = (handle.tokens, self.top_k), (handle.tokens, self.hidden)
        if y is not None and out is None:
            out = library.empty(sums, self.dtype)
        extras_out = None if extras is None else library.empty(choices, "float32")
        memory = address_of(handle.memory)  # also for an empty array, which has no address
        batch = _core.MoeCombine(
            memory,
            handle.tokens,
            library.address(y, "y", (*handle.rows, self.hidden), self.dtype) or memory,
            weights is not None,
            library.address(weights, "topk_weights", choices, "float32"),
            library.address(out, "out", sums, self.dtype),
            y is not None,
            extras is not None,
            library.address(extras, "topk_weights", (*handle.rows, self.top_k), "float32")
            or memory,
            address_of(extras_out),
        )
        if not is_split:
            self.receive()
            self._call(self._native.combine, batch, self._streams(handle))
            return out, extras_out, None
        self._call(self._native.send_combine, batch, self._streams(handle))
        self._in_flight.append(Transfer(self._native.receive_combine, handle, (out, extras_out)))
        return out, extras_out, self._in_flight[-1]
