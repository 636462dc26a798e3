"""DeepEP's small classes, and the refusal of what the stand-in lacks."""

from __future__ import annotations

from dataclasses import dataclass

import torch

# Callers size DeepEP's buffers by hints. Ours are sized by the first call that needs them.
SIZE_HINT = 128


def refuse(call: str, **options: object) -> None:
    """Raises if any of the options is in use."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(
                f"{call}: warpshmem's stand-in for DeepEP does not have {name}"
            )


@dataclass
class Config:
    """Only `num_sms` has an effect."""

    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 6
    num_max_nvl_chunked_recv_tokens: int = 256
    num_max_rdma_chunked_send_tokens: int = 6
    num_max_rdma_chunked_recv_tokens: int = 256

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        return SIZE_HINT

    def get_rdma_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        return SIZE_HINT


class EventHandle:
    """The present end of the current stream."""

    def __init__(self) -> None:
        self._event = (
            torch.cuda.current_stream().record_event() if torch.cuda.is_initialized() else None
        )

    def current_stream_wait(self) -> None:
        if self._event is not None:
            torch.cuda.current_stream().wait_event(self._event)


class EventOverlap:
    def __init__(self, event: EventHandle | None = None, extra_tensors: object = None) -> None:
        self.event, self.extra_tensors = event, extra_tensors

    def current_stream_wait(self) -> None:
        if self.event is not None:
            self.event.current_stream_wait()

    def __enter__(self) -> EventOverlap:
        return self

    def __exit__(self, *_: object) -> None:
        self.current_stream_wait()


def follow(previous: EventOverlap | None) -> None:
    if previous is not None:
        previous.current_stream_wait()


def ending(async_finish: bool) -> EventOverlap:
    return EventOverlap(EventHandle() if async_finish else None)
