"""The init_method "warpshmem://", which needs no MASTER_ADDR, RANK or WORLD_SIZE."""

from __future__ import annotations

import json
import socket
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch
import torch.distributed as dist

from .. import _job
from .._collectives import broadcast
from .._teams import TEAM_NODE
from . import _membership

_ADDRESS_BYTES = 512


def _from_first_pe(text: str) -> str:
    device = "cpu" if _job.device() is None else f"cuda:{_job.device()}"
    data = torch.tensor([*text.encode().ljust(_ADDRESS_BYTES)], dtype=torch.uint8, device=device)
    job = _job.current()
    users = job.users
    broadcast(data, data, root=0)
    job.users = users  # this call is not the program's
    return bytes(data.tolist()).decode()


def _rendezvous(
    url: str, timeout: timedelta = dist.default_pg_timeout, **_: object
) -> Iterator[tuple[Any, int, int]]:
    """Join the launcher's job, whose first PE then serves the store."""
    _membership.join_launchers_job()
    rank, size = _job.my_pe(), _job.n_pes()
    given = dict(parse_qsl(urlparse(url).query))
    for name, value in (("rank", rank), ("world_size", size)):
        if given.get(name, "-1") not in ("-1", str(value)):
            raise ValueError(f"{name} is {given[name]}, but the launcher says {value}")
    host, port = "localhost" if TEAM_NODE.size == size else socket.gethostname(), 0
    if rank == 0:
        store = dist.TCPStore(host, port, size, True, timeout, wait_for_workers=False)
        port = store.port
    host, port = json.loads(_from_first_pe(json.dumps([host, port])))
    if rank != 0:
        store = dist.TCPStore(host, port, size, False, timeout)
    yield store, rank, size


def register() -> None:
    dist.register_rendezvous_handler("warpshmem", _rendezvous)
