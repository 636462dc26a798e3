"""PyTorch on warpshmem.

Importing this registers the torch.distributed backend "warpshmem", the init_method "warpshmem://",
the symmetric memory backend "WARPSHMEM" and the custom ops. It starts neither CUDA nor a job.
"""

from . import _backend, _launcher, _symmetric_memory, ops
from ._extension import build
from ._symmetric_memory import is_symmetric, mem_pool, reserve

__all__ = ["build", "is_symmetric", "mem_pool", "ops", "reserve"]

_backend.register()
_launcher.register()
_symmetric_memory.register()
