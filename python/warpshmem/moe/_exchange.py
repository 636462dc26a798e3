"""The exchange as users see it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Generic, Literal, TypeVar

from .. import _dtypes
from .._errors import choose, integer
from .._streams import OWNERS, TORCH
from .._teams import TEAM_WORLD, Team
from ._endpoint import Arrivals, Endpoint, Format, Handle, Layout, Transfer
from ._library import Array

T = TypeVar("T")
Dispatched = tuple[Array, Array, Handle]


class Pending(Generic[T]):
    """A call that has been sent."""

    def __init__(
        self, endpoint: Endpoint, transfer: Transfer | None, result: Callable[[], T]
    ) -> None:
        self._endpoint, self._transfer, self._result = endpoint, transfer, result

    def receive(self) -> T:
        """Queue the rest of the call, after that of any older one, and give its result."""
        self._endpoint.receive(self._transfer)
        return self._result()


def _needs_gradient(*arrays: Array) -> bool:
    needs = any(OWNERS[type(array)] == TORCH and array.requires_grad for array in arrays)
    return needs and sys.modules["torch"].is_grad_enabled()


def _refuse_gradient(*arrays: Array) -> None:
    if _needs_gradient(*arrays):
        raise ValueError(
            'only dispatch and combine of mode="throughput" have gradients, and not with FP8; '
            "detach the tensors, or call under torch.no_grad()"
        )


def _format(fp8: bool, round_scales: bool) -> Format:
    if round_scales and not fp8:
        raise ValueError("round_scales needs fp8=True")
    return Format.TO_FP8_POWERS_OF_2 if round_scales else Format.TO_FP8 if fp8 else Format.PLAIN


def _results(out: Arrivals) -> Dispatched:
    return out.rows if out.scales is None else (out.rows, out.scales), out.counts, out.handle


class Exchange:
    """Sends tokens to their experts, and brings the weighted sums of the results back.

    Every PE of the job makes one at the same time, each for its own `team`. The ranks of a team
    hold equally many of its `experts`, in order, and make the same calls in the same order.

    In `mode` "low_latency" the host never waits, and two calls can be in flight. In "throughput"
    a dispatch waits to learn how many rows arrive, and tensors get gradients. A kernel takes at
    most `sms` SMs. A rank that is silent for `timeout` seconds is masked. With `narrow_sums`, a
    node's partial sums cross the network as `dtype` and not as float32.
    """

    def __init__(
        self,
        *,
        experts: int,
        hidden: int,
        top_k: int,
        max_tokens: int,
        dtype: object = "bfloat16",
        team: Team = TEAM_WORLD,
        mode: Literal["low_latency", "throughput"] = "low_latency",
        sms: int | None = None,
        timeout: float | None = None,
        narrow_sums: bool = False,
    ) -> None:
        if not isinstance(team, Team):
            raise TypeError(f"team must be a warpshmem.Team, not {type(team).__name__}")
        if (name := _dtypes.name_of(_dtypes.code_of(dtype))) not in ("bfloat16", "float16"):
            raise TypeError(f"dtype must be bfloat16 or float16, not {name}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout}")
        self._layout = choose(
            {"low_latency": Layout.PADDED, "throughput": Layout.PACKED}, mode, "mode"
        )
        self._endpoint = Endpoint(
            team,
            experts=experts,
            hidden=hidden,
            top_k=top_k,
            max_tokens=max_tokens,
            dtype=name,
            sms=0 if sms is None else integer(sms, "sms", 1),
            in_flight=2 if self._layout == Layout.PADDED else 1,
            timeout=float(timeout or 0),
            narrow_sums=bool(narrow_sums),
        )

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an exception the other PEs may never close, so this one does not wait for them."""
        if kind is None:
            self.close()

    @property
    def local_experts(self) -> int:
        return self._endpoint.local_experts

    @property
    def heap_bytes(self) -> int:
        """The symmetric memory that it takes on each PE."""
        return self._endpoint.heap_bytes

    def dispatch(
        self, x: Array, topk_idx: Array, *, fp8: bool = False, round_scales: bool = False
    ) -> Dispatched:
        """Send each row of `x` to the experts in its row of `topk_idx`, where -1 is none.

        It gives the tokens for this rank's experts, the number that each has got, and a handle.
        The tokens have the shape [local experts, ranks * max_tokens, hidden], or in the throughput
        mode [rows, hidden]. With `fp8` they are a pair of E4M3 values and float32 scales, which
        `round_scales` makes powers of two.
        """
        form = _format(fp8, round_scales)
        if self._layout == Layout.PACKED and not fp8 and _needs_gradient(x):
            result: Dispatched = _autograd().dispatch(self._endpoint, x, topk_idx)
        else:
            _refuse_gradient(x)
            result = _results(self._endpoint.dispatch(x, topk_idx, self._layout, form=form)[0])
        self._keep_routing(result[2], topk_idx)
        return result

    def combine(self, y: Array, topk_weights: Array, handle: Handle) -> Array:
        """Give each token the sum of its experts' rows in `y`, times its float32 `topk_weights`.

        `y` has the shape of the tokens that the dispatch gave. With None for the weights, each row
        counts once.
        """
        if self._layout == Layout.PACKED and _needs_gradient(y, topk_weights):
            return _autograd().combine(self._endpoint, y, topk_weights, handle)
        _refuse_gradient(y, topk_weights)
        return self._endpoint.combine(y, topk_weights, handle)[0]

    def send_dispatch(
        self, x: Array, topk_idx: Array, *, fp8: bool = False, round_scales: bool = False
    ) -> Pending[Dispatched]:
        """Begin a dispatch. No SM is held until its receive, and the inputs may be reused."""
        _refuse_gradient(x)
        form = _format(fp8, round_scales)
        out, transfer = self._endpoint.dispatch(x, topk_idx, self._layout, form=form, is_split=True)
        self._keep_routing(out.handle, topk_idx)
        return Pending(self._endpoint, transfer, lambda: _results(out))

    def send_combine(self, y: Array, topk_weights: Array, handle: Handle) -> Pending[Array]:
        """Begin a combine, likewise."""
        _refuse_gradient(y, topk_weights)
        out, _, transfer = self._endpoint.combine(y, topk_weights, handle, is_split=True)
        return Pending(self._endpoint, transfer, lambda: out)

    def _keep_routing(self, handle: Handle, topk_idx: Array) -> None:
        """The combine may need a gradient even if the dispatch does not."""
        if self._layout == Layout.PACKED and OWNERS[type(handle.memory)] == TORCH:
            torch = sys.modules["torch"]
            handle.topk_idx = torch.as_tensor(topk_idx, device=handle.memory.device).clone()

    def masked_ranks(self) -> tuple[int, ...]:
        """The ranks that this one has given up after `timeout`, as far as its kernels have run."""
        return self._endpoint.masked_ranks()

    def check(self) -> None:
        """Raise, once, what a kernel has found wrong. The next send would raise it otherwise."""
        self._endpoint.check()

    def close(self) -> None:
        """Free the symmetric memory. Every PE of the job must call this, unless that has failed."""
        self._endpoint.close()


def _autograd() -> ModuleType:
    return importlib.import_module("warpshmem.moe._autograd")
