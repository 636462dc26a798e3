"""The torch.distributed backend "warpshmem"."""

from __future__ import annotations

import sys
from typing import Any

import torch
import torch.distributed as dist

from .. import _job
from . import _membership, _symmetric_memory

NAME = "warpshmem"


def _create(options: Any, backend_options: Any) -> Any:  # noqa: ANN401
    # PyTorch 2.11 does not pass the new group, which knows the device_id. Its caller has it.
    group = getattr(options, "process_group", None) or sys._getframe(1).f_locals["pg"]
    device = group.bound_device_id
    if device is not None and device.type != "cuda":
        device = None
    # It also leaves a group with a backend for each device, and no NCCL, without a default one.
    if dist.ProcessGroup.name(group) == "undefined":
        group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)

    is_world = not options.global_ranks_in_group
    ranks = options.global_ranks_in_group or list(range(options.group_size))
    extension = _membership.extension()
    _membership.join(options.store, ranks, options.group_rank, options.timeout, device)
    if _job.device() is not None:
        torch.cuda.init()  # or a DeviceMesh would select the GPU that LOCAL_RANK names
    _symmetric_memory.reserve_if_chosen(len(ranks))
    return extension.make_backend(
        options.store,
        options.group_id,
        ranks,
        options.group_rank,
        options.timeout,
        bool(getattr(backend_options, "is_high_priority_stream", False)),
        is_world or device is not None,
    )


def register() -> None:
    devices = [_membership.device_type()]
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=devices)
