"""A Buffer's job, and an exchange for each shape of call that it has seen."""

from __future__ import annotations

import torch

import warpshmem as ws
from warpshmem.moe._endpoint import Endpoint

LEAST_TOKENS = 128


class Endpoints:
    def __init__(self, group: object) -> None:
        self.job = ws.Job(group)
        gpu = self.job.device()
        self.device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
        self._known: dict[tuple[int, ...], Endpoint] = {}

    def is_captured(self) -> bool:
        return bool(self.device.type == "cuda" and torch.cuda.is_current_stream_capturing())

    def gather(self, numbers: torch.Tensor) -> torch.Tensor:
        """Every rank's, as the rows of a tensor in host memory."""
        gathered = numbers.new_empty((self.job.n_pes(), len(numbers)))
        self.job.fcollect(gathered, numbers)
        on_host = gathered.cpu()
        self.job.check()
        return on_host

    def low_latency(self, experts: int, hidden: int, top_k: int, tokens: int) -> Endpoint:
        return self._find(2, 0, experts, hidden, top_k, tokens)

    def normal(self, sms: int, experts: int, hidden: int, top_k: int, tokens: int) -> Endpoint:
        """Older handles need their exchanges, so one that is outgrown stays. Each is at least
        twice as large as the one before."""
        shape = 1, sms, experts, hidden, top_k
        sizes = [key[-1] for key in self._known if key[:-1] == shape]
        return self._find(*shape, max(*sizes, LEAST_TOKENS, 1 << (tokens - 1).bit_length()))

    def _find(self, *key: int) -> Endpoint:
        if key not in self._known:
            if self.is_captured():
                raise ws.Error(
                    "the first call of each shape allocates, so make one before the capture"
                )
            in_flight, sms, experts, hidden, top_k, tokens = key
            self._known[key] = Endpoint(
                self.job.team_world,
                experts=experts,
                hidden=hidden,
                top_k=top_k,
                max_tokens=tokens,
                dtype="bfloat16",
                sms=sms,
                in_flight=in_flight,
            )
        return self._known[key]

    def close(self) -> None:
        for endpoint in self._known.values():
            endpoint.close()
        self._known.clear()
        self.job.close()
