"""These tests run on every PE of a job: warpshmem-run -n 3 python -m pytest job

They use each array library that is installed and can reach the backend's memory.
"""

import ctypes
import faulthandler
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import warpshmem as ws

SECONDS_PER_TEST = 40
REAL_STDERR = pytest.StashKey[int]()


class Library:
    """What the tests need of NumPy, PyTorch or CuPy."""

    def __init__(self, name: str) -> None:
        self.name, self.module = name, importlib.import_module(name)

    def view(self, array: ws.Array) -> Any:
        return self.module.from_dlpack(array)

    def local(self, values: Any, dtype: str) -> Any:
        array = np.array(values, dtype)
        if self.name != "torch":
            return self.module.asarray(array)
        return self.module.from_numpy(array).to("cpu" if ws.device() is None else ws.device())

    def symmetric(self, values: Any, dtype: str) -> Any:
        """Every PE has its values when this returns."""
        view = self.view(ws.empty(np.shape(values), dtype))
        view[...] = self.local(values, dtype)
        ws.barrier()
        ws.synchronize()
        return view


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def load_nvidia_nvshmem() -> None:
    """PyTorch loads it by itself. Making its symbols global is the harder case for ours."""
    for folder in sys.path:
        for library in Path(folder).glob("nvidia/nvshmem/lib/libnvshmem_host.so.3"):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[REAL_STDERR] = os.dup(2)
    if is_installed("torch"):
        importlib.import_module("torch")
        load_nvidia_nvshmem()
    ws.init()


def pytest_unconfigure() -> None:
    ws.finalize()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "xp" in metafunc.fixturenames:
        names = ("numpy", "torch") if ws.backend() == "cpu" else ("torch", "cupy")
        metafunc.parametrize("xp", list(filter(is_installed, names)), indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and ws.backend() == "cpu":
        pytest.skip("no GPU")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """At once, since a PE that has fallen out of step may never reach the summary."""
    if report.failed:
        print(f"\nPE {ws.my_pe()}: {report.nodeid}\n{report.longreprtext}", flush=True)


@pytest.fixture
def xp(request: pytest.FixtureRequest) -> Library:
    return Library(request.param)


def sync_all() -> None:
    ws.barrier()
    ws.synchronize()


@pytest.fixture
def shared():
    """One folder for all PEs, which have one parent."""
    folder = Path(tempfile.gettempdir(), f"warpshmem-files-{os.getppid()}")
    folder.mkdir(exist_ok=True)
    yield folder
    sync_all()
    if ws.my_pe() == 0:
        shutil.rmtree(folder)
    sync_all()


@pytest.fixture
def path(shared):
    """This PE's own."""
    return shared / f"données {ws.my_pe()}.npy"


@pytest.fixture(autouse=True)
def deadline(request: pytest.FixtureRequest) -> Iterator[None]:
    stderr = request.config.stash[REAL_STDERR]
    is_slow = any(word in request.node.nodeid for word in ("extension", "compile", "distilgpt2"))
    seconds = SECONDS_PER_TEST * (10 if is_slow else 1)
    faulthandler.dump_traceback_later(seconds, exit=True, file=stderr)
    yield
    sync_all()
    faulthandler.cancel_dump_traceback_later()
