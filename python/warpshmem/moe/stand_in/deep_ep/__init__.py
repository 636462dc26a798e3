"""warpshmem's stand-in for DeepEP 1.2. docs/moe.md says how to turn it on, and what it lacks."""

import torch

from ._buffer import Buffer
from ._support import Config, EventHandle, EventOverlap

topk_idx_t = torch.int64

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap", "topk_idx_t"]
