"""One-sided communication between GPUs, on arrays that PyTorch, CuPy and NumPy share with no copy.

A job is a set of processes, called PEs. They allocate symmetric arrays together, and then any PE
can put to, get from or update the others' copies. Calls run on the caller's current CUDA stream.
Without a GPU the arrays are in host memory, and calls run at once.
"""

from . import _core, moe
from ._alltoallv import alltoallv
from ._arrays import Array, empty, free, peer_view, zeros
from ._catalog import FileInfo, file_info
from ._collectives import (
    alltoall,
    barrier,
    broadcast,
    fcollect,
    gather,
    reduce,
    reduce_rmsnorm,
    reduce_scatter,
    scatter,
    sync,
)
from ._created_job import Job
from ._errors import Error, OutOfMemoryError, PeerError
from ._file_transfer import FileReport, last_file_report
from ._files import fromfile, load, save, tofile
from ._job import backend, device, is_initialized, my_pe, n_pes, route
from ._kernels import attach_module, include_dir, link_flags, prefix, raw_module
from ._life_cycle import finalize, global_exit, init, unique_id
from ._messages import recv, send, send_recv
from ._remote import (
    atomic,
    compare_swap,
    fetch,
    fetch_atomic,
    get,
    put,
    put_signal,
    quiet,
    signal_op,
    synchronize,
    test,
    wait_until,
)
from ._teams import TEAM_NODE, TEAM_SHARED, TEAM_WORLD, Team
from ._windows import Window, register

__version__ = _core.VERSION

__all__ = [
    "TEAM_NODE", "TEAM_SHARED", "TEAM_WORLD", "Array", "Error", "FileInfo", "FileReport", "Job",
    "OutOfMemoryError", "PeerError", "Team", "Window", "alltoall", "alltoallv", "atomic",
    "attach_module", "backend",
    "barrier", "broadcast", "compare_swap", "device", "empty", "fcollect", "fetch", "fetch_atomic",
    "file_info", "finalize", "free", "fromfile", "gather", "get", "global_exit", "include_dir",
    "init", "is_initialized",
    "last_file_report", "link_flags", "load", "moe",
    "my_pe", "n_pes", "peer_view", "prefix", "put",
    "put_signal", "quiet", "raw_module", "recv", "reduce", "reduce_rmsnorm", "reduce_scatter",
    "register", "route", "save", "scatter", "send", "send_recv", "signal_op", "sync", "synchronize",
    "test", "tofile", "unique_id", "wait_until", "zeros",
]  # fmt: skip
