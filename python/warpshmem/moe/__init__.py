"""Dispatch and combine for a mixture of experts, over any transport. docs/moe.md explains them."""

from pathlib import Path

from ._endpoint import Handle
from ._exchange import Exchange, Pending

__all__ = ["Exchange", "Handle", "Pending", "stand_in_path"]


def stand_in_path() -> str:
    """The folder to put first in PYTHONPATH, so that `import deep_ep` gives our stand-in."""
    return str(Path(__file__).with_name("stand_in"))
