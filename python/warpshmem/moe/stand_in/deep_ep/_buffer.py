"""Buffer, with its normal calls."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

import warpshmem as ws
from warpshmem.moe._endpoint import Format, Handle, Layout

from ._endpoints import Endpoints
from ._low_latency import LowLatencyCalls
from ._support import Config, EventHandle, EventOverlap, ending, follow, refuse

MOST_CHOICES = 16


class NormalHandle(NamedTuple):
    """The first two lie where DeepEP's handles for one node and for several have them."""

    rank_prefix_matrix: Tensor
    recv_gbl_rank_prefix_sum: Tensor
    choices: Tensor
    most_tokens: int
    own: Handle


def _ranks_as_choices(is_token_in_rank: Tensor) -> Tensor:
    """For a dispatch with no topk_idx, each rank is one expert."""
    ranks = is_token_in_rank.shape[1]
    if ranks > MOST_CHOICES and bool((is_token_in_rank.sum(1) > MOST_CHOICES).any()):
        raise NotImplementedError(f"dispatch: a token can go to at most {MOST_CHOICES} ranks")
    numbers = torch.arange(ranks, device=is_token_in_rank.device)
    return torch.where(is_token_in_rank, numbers, -1).topk(min(ranks, MOST_CHOICES)).values


def _padded(rows: Tensor | None, count: int, value: int = 0) -> Tensor | None:
    if rows is None:
        return None
    if len(rows) > count:
        raise ValueError(f"num_worst_tokens is {count}, but {len(rows)} tokens have arrived")
    whole = torch.full((count, rows.shape[1]), value, dtype=rows.dtype, device=rows.device)
    whole[: len(rows)] = rows
    return whole


class Buffer(LowLatencyCalls):
    """The ranks of `group` form a warpshmem job of their own. Its transports need no settings,
    so the sizes and the options for links have no effect. All work is on the current stream."""

    num_sms = 20

    def __init__(
        self,
        group: object,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        explicitly_destroy: bool = False,
        comm: object = None,
        **others: object,
    ) -> None:
        refuse("Buffer", **others)
        if group is None and comm is None:
            raise ValueError("Buffer needs a group or a comm")
        self._endpoints = Endpoints(comm if group is None else group)
        job = self._endpoints.job
        self.group, self.rank, self.group_size = group, job.my_pe(), job.n_pes()
        self.num_nvl_bytes, self.num_rdma_bytes = num_nvl_bytes, num_rdma_bytes
        self.low_latency_mode, self.explicitly_destroy = low_latency_mode, explicitly_destroy
        own = torch.tensor(
            [job.team_node.translate(0, job.team_world)], device=self._endpoints.device
        )
        firsts, nodes = self._endpoints.gather(own)[:, 0].unique(return_inverse=True)
        self._nodes, self._node_of_rank = len(firsts), nodes.to(own.device)

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        raise AttributeError(f"warpshmem's stand-in for DeepEP does not have Buffer.{name}")

    def destroy(self) -> None:
        self._endpoints.close()

    @staticmethod
    def is_sm90_compiled() -> bool:
        """Callers ask this to learn whether there is FP8."""
        return True

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        Buffer.num_sms = new_num_sms

    @staticmethod
    def capture() -> EventOverlap:
        return EventOverlap(EventHandle())

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        return Config(Buffer.num_sms)

    @staticmethod
    def get_combine_config(num_ranks: int) -> Config:
        return Config(Buffer.num_sms)

    def get_dispatch_layout(
        self,
        topk_idx: Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor, EventOverlap]:
        follow(previous_event)

        def membership(bins: Tensor, count: int) -> Tensor:
            """Of each token in each bin. A bad index is left for the dispatch to report."""
            is_chosen = (topk_idx >= 0) & (topk_idx < num_experts)
            marks = topk_idx.new_zeros((len(topk_idx), count + 1), dtype=torch.bool)
            return marks.scatter_(1, torch.where(is_chosen, bins, count), True)[:, :count]

        experts = topk_idx.long().clamp(0, num_experts - 1)
        ranks = experts // (num_experts // self.group_size)
        in_rank = membership(ranks, self.group_size).contiguous()
        by_node = None
        if self._nodes > 1:
            by_node = membership(self._node_of_rank[ranks], self._nodes).sum(0, dtype=torch.int32)
        by_expert = membership(experts, num_experts).sum(0, dtype=torch.int32)
        return in_rank.sum(0, dtype=torch.int32), by_node, by_expert, in_rank, ending(async_finish)

    def dispatch(
        self,
        x: Tensor | tuple[Tensor, Tensor],
        handle: NormalHandle | None = None,
        num_tokens_per_rank: Tensor | None = None,
        num_tokens_per_rdma_rank: Tensor | None = None,
        is_token_in_rank: Tensor | None = None,
        num_tokens_per_expert: Tensor | None = None,
        topk_idx: Tensor | None = None,
        topk_weights: Tensor | None = None,
        expert_alignment: int = 1,
        num_worst_tokens: int = 0,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        **others: object,
    ) -> tuple[
        Any, Tensor | None, Tensor | None, list[int] | None, NormalHandle | None, EventOverlap
    ]:
        refuse("dispatch", **others)
        if self._endpoints.is_captured():
            raise ws.Error("a graph cannot hold dispatch, which waits even with num_worst_tokens")
        follow(previous_event)
        values, scales = (x[0], x[1].contiguous()) if isinstance(x, tuple) else (x, None)
        if handle is not None:
            if topk_idx is not None or topk_weights is not None:
                raise ValueError("a dispatch with a handle takes no topk_idx or topk_weights")
            choices, most, experts = handle.choices, handle.most_tokens, handle.own.endpoint.experts
        else:
            if (
                num_tokens_per_rank is None
                or is_token_in_rank is None
                or num_tokens_per_expert is None
            ):
                raise ValueError("dispatch needs a handle, or the results of get_dispatch_layout")
            if (topk_idx is None) != (topk_weights is None):
                raise ValueError("topk_idx and topk_weights go together")
            choices = _ranks_as_choices(is_token_in_rank) if topk_idx is None else topk_idx.clone()
            experts = self.group_size if topk_idx is None else len(num_tokens_per_expert)
            own = (
                num_tokens_per_rank.new_full((1,), len(values)),
                num_tokens_per_rank,
                num_tokens_per_expert,
            )
            gathered = self._endpoints.gather(torch.cat(own))
            most = int(gathered[:, 0].max())
        sms = (config or self.get_dispatch_config(self.group_size)).num_sms
        endpoint = self._endpoints.normal(sms, experts, values.shape[-1], choices.shape[-1], most)
        form = Format.PLAIN if scales is None else Format.FP8
        out, _ = endpoint.dispatch(
            values, choices, Layout.BY_RANK, form=form, scales=scales, weights=topk_weights
        )
        if num_worst_tokens > 0:
            out.rows, out.scales = (
                _padded(out.rows, num_worst_tokens),
                _padded(out.scales, num_worst_tokens),
            )
            out.experts = _padded(out.experts, num_worst_tokens, -1)
            out.weights = _padded(out.weights, num_worst_tokens)
            out.handle.rows = (num_worst_tokens,)
        tokens = out.rows if scales is None else (out.rows, out.scales)
        if handle is not None:
            return tokens, None, None, None, None, ending(async_finish)
        prefixes = (
            gathered[:, 1 : 1 + self.group_size].cumsum(0, dtype=torch.int32).to(values.device)
        )
        counts = gathered[:, 1 + self.group_size :].sum(0).view(self.group_size, -1)[self.rank]
        aligned = [-(-count // expert_alignment) * expert_alignment for count in counts.tolist()]
        made = NormalHandle(prefixes, prefixes[:, self.rank], choices, most, out.handle)
        return (
            tokens,
            out.experts,
            out.weights,
            [] if num_worst_tokens > 0 else aligned,
            made,
            ending(async_finish),
        )

    def combine(
        self,
        x: Tensor,
        handle: NormalHandle,
        topk_weights: Tensor | None = None,
        bias: Tensor | tuple[Tensor | None, ...] | None = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        **others: object,
    ) -> tuple[Tensor, Tensor | None, EventOverlap]:
        """It takes as many SMs as the handle's dispatch."""
        refuse("combine", **others)
        follow(previous_event)
        sums, weights, _ = handle.own.endpoint.combine(x, None, handle.own, extras=topk_weights)
        if terms := [
            term for term in (bias if isinstance(bias, tuple) else (bias,)) if term is not None
        ]:
            sums = sum(terms, sums.float()).to(sums.dtype)
        return sums, weights, ending(async_finish)
