"""Local arrays that a stream has yet to use, kept from their allocators until it has."""

from __future__ import annotations

import threading
from collections import deque

from . import _core


class Held:
    def __init__(self) -> None:
        self.by_stream: dict[int, deque[tuple[_core.Mark, object]]] = {}
        self._by_graphs: list[object] = []  # which may be replayed as long as the job lasts
        self._lock = threading.RLock()

    def add(self, array: object, stream: int) -> None:
        """Until the work that is on `stream` now has ended."""
        if _core.is_captured(stream):
            self._by_graphs.append(array)
            return
        entry = _core.Mark(stream), array
        with self._lock:
            self.by_stream.setdefault(stream, deque()).append(entry)

    def release_finished(self) -> None:
        finished = []  # dropped at the end, since that may run any code
        with self._lock:
            for stream, entries in list(self.by_stream.items()):
                while entries and entries[0][0].is_reached():
                    finished.append(entries.popleft())
                if not entries:
                    self.by_stream.pop(stream, None)

    def release_all(self) -> None:
        """For when the GPU is idle and no graph will run again."""
        self.by_stream, self._by_graphs = {}, []
