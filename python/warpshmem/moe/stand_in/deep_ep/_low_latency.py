"""Buffer's low-latency calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from warpshmem.moe._endpoint import Format, Handle, Layout, ScaleLayout

from ._endpoints import Endpoints
from ._support import SIZE_HINT, EventOverlap, ending, refuse

Hook = Callable[[], None] | None


class LowLatencyHandle(NamedTuple):
    """The first four are DeepEP's."""

    src_info: Tensor
    layout_range: Tensor
    num_max_dispatch_tokens_per_rank: int
    hidden: int
    own: Handle


def _refuse_both(async_finish: bool, return_recv_hook: bool) -> None:
    if async_finish and return_recv_hook:
        raise ValueError("async_finish and return_recv_hook exclude each other")


class LowLatencyCalls:
    _endpoints: Endpoints
    _combine_buffer: Tensor | None = None

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        return SIZE_HINT

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """The two modes share no memory here, so the normal calls leave nothing to clean."""

    def low_latency_dispatch(
        self,
        x: Tensor,
        topk_idx: Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        cumulative_local_expert_recv_stats: Tensor | None = None,
        dispatch_wait_recv_cost_stats: Tensor | None = None,
        use_fp8: bool = True,
        round_scale: bool = False,
        use_ue8m0: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        **others: object,
    ) -> tuple[Tensor | tuple[Tensor, Tensor], Tensor, LowLatencyHandle, EventOverlap, Hook]:
        refuse(
            "low_latency_dispatch",
            dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats,
            **others,
        )
        _refuse_both(async_finish, return_recv_hook)
        if use_fp8 and use_ue8m0 and not round_scale:
            raise ValueError("use_ue8m0 needs round_scale")
        most, hidden = num_max_dispatch_tokens_per_rank, x.shape[-1]
        endpoint = self._endpoints.low_latency(num_experts, hidden, topk_idx.shape[-1], most)
        quantized = Format.TO_FP8_POWERS_OF_2 if round_scale else Format.TO_FP8
        out, transfer = endpoint.dispatch(
            x,
            topk_idx,
            Layout.PADDED,
            form=quantized if use_fp8 else Format.PLAIN,
            scale_layout=ScaleLayout.EXPONENTS if use_fp8 and use_ue8m0 else ScaleLayout.COLUMNS,
            wants_sources=True,
            is_split=return_recv_hook,
        )

        def finish() -> None:
            if transfer is not None:
                endpoint.receive(transfer)
            if cumulative_local_expert_recv_stats is not None:
                cumulative_local_expert_recv_stats.add_(out.counts)

        if not return_recv_hook:
            finish()
        tokens = (out.rows, out.scales.transpose(1, 2)) if use_fp8 else out.rows
        handle = LowLatencyHandle(out.tokens, out.ranges, most, hidden, out.handle)
        return (
            tokens,
            out.counts,
            handle,
            ending(async_finish),
            finish if return_recv_hook else None,
        )

    def get_next_low_latency_combine_buffer(self, handle: LowLatencyHandle) -> Tensor:
        """A combine reads any tensor in place, so this one saves no copy."""
        shape = *handle.own.rows, handle.hidden
        if self._combine_buffer is None or self._combine_buffer.shape != shape:
            self._combine_buffer = handle.src_info.new_empty(shape, dtype=torch.bfloat16)
        return self._combine_buffer

    def low_latency_combine(
        self,
        x: Tensor,
        topk_idx: Tensor,
        topk_weights: Tensor,
        handle: LowLatencyHandle,
        use_logfmt: bool = False,
        zero_copy: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        out: Tensor | None = None,
        combine_wait_recv_cost_stats: Tensor | None = None,
        **others: object,
    ) -> tuple[Tensor, EventOverlap, Hook]:
        """The routing is that of the handle's dispatch."""
        refuse(
            "low_latency_combine",
            use_logfmt=use_logfmt,
            combine_wait_recv_cost_stats=combine_wait_recv_cost_stats,
            **others,
        )
        _refuse_both(async_finish, return_recv_hook)
        if zero_copy and self._combine_buffer is None:
            raise ValueError("zero_copy needs get_next_low_latency_combine_buffer first")
        endpoint = handle.own.endpoint
        sums, _, transfer = endpoint.combine(
            self._combine_buffer if zero_copy else x,
            topk_weights,
            handle.own,
            out=out,
            is_split=return_recv_hook,
        )
        hook = (lambda: endpoint.receive(transfer)) if return_recv_hook else None
        return sums, ending(async_finish), hook
