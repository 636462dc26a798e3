"""The progress bar of a long file transfer."""

from __future__ import annotations

import functools
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _job

Progress = bool | Callable[[int, int], object] | None

_QUIET_SECONDS = 1.0


def _is_watched() -> bool:
    """PEs that share a terminal would draw over each other."""
    is_first = (job := _job.active()) is None or job.pe == 0
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return is_first and is_terminal and os.environ.get("TERM") != "dumb"


@functools.cache
def _tqdm() -> Callable[..., Any]:
    """Imported for the first bar. Plain tqdm would leave a thread behind, and its lock would fix
    the start method of multiprocessing before the program has chosen one."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})


class Bar:
    """Called with the bytes done and their total. `close` wipes what it drew."""

    def __init__(self, path: str, wanted: Progress) -> None:
        if not (wanted is None or isinstance(wanted, bool) or callable(wanted)):
            raise TypeError(f"progress must be a bool or a function, not {type(wanted).__name__}")
        self._name = "".join(c if c.isprintable() else "?" for c in os.path.basename(path)[:24])
        self._wanted, self._due = wanted, time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        wanted = self._wanted
        if callable(wanted):
            wanted(done, total)
        elif self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif wanted or (wanted is None and time.monotonic() >= self._due and _is_watched()):
            # tqdm draws nothing on a terminal that reports no size, unless it is given one.
            width = (shutil.get_terminal_size().columns or 80) - 1
            style = {"ncols": width, "nrows": 24, "unit": "B", "unit_scale": True, "leave": False}
            self._bar = _tqdm()(desc=self._name, total=total, initial=done, **style)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
