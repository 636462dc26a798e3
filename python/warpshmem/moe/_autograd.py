"""The gradients of the throughput mode. That of a dispatch is a combine, and the reverse."""

from __future__ import annotations

from typing import Any

import torch

from .._errors import Error
from ._endpoint import Arrivals, Endpoint, Handle, Layout
from ._library import Array

Context = Any


class _Dispatch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Context, endpoint: Endpoint, x: Array, topk_idx: Array, made: list[Arrivals]
    ) -> Array:
        made.append(endpoint.dispatch(x, topk_idx, Layout.PACKED)[0])
        context.handle = made[0].handle
        return made[0].rows

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Context, gradient: Array) -> tuple[Array, ...]:
        handle: Handle = context.handle
        return None, handle.endpoint.combine(gradient.contiguous(), None, handle)[0], None, None


class _Combine(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Context, endpoint: Endpoint, y: Array, weights: Array, handle: Handle
    ) -> Array:
        context.handle = handle
        context.save_for_backward(y if context.needs_input_grad[2] else None, weights)
        return endpoint.combine(y, weights, handle)[0]

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Context, gradient: Array) -> tuple[Array, ...]:
        handle: Handle = context.handle
        endpoint = handle.endpoint
        y, weights = context.saved_tensors
        # The same routing gives each row the same place.
        out, _ = endpoint.dispatch(
            gradient.contiguous(), handle.topk_idx, Layout.PACKED, weights=weights
        )
        if out.handle.rows != handle.rows:
            raise Error(f"ranks have been masked since the forward pass: {endpoint.masked_ranks()}")
        if weights is None:
            return None, out.rows, None, None
        of_weights = None
        if y is not None:
            products = (out.rows.float() * y).sum(1, keepdim=True)
            extras = torch.where(out.experts >= 0, products, 0.0)
            of_weights = endpoint.combine(None, None, out.handle, extras=extras)[1]
        return None, out.rows.mul_(out.weights.sum(1, keepdim=True)), of_weights, None


def dispatch(endpoint: Endpoint, x: Array, topk_idx: Array) -> tuple[Array, Array, Handle]:
    made: list[Arrivals] = []
    rows = _Dispatch.apply(endpoint, x, topk_idx, made)
    return rows, made[0].counts, made[0].handle


def combine(endpoint: Endpoint, y: Array, weights: Array, handle: Handle) -> Array:
    return _Combine.apply(endpoint, y, weights, handle)
