"""These tests run on every PE of a job on a GPU: warpshmem-run -n 2 python -m pytest gpu"""

import faulthandler

import pytest
import torch

import warpshmem as ws

SECONDS_PER_TEST = 120  # most of it is for compiling


def pytest_configure():
    ws.init()


def pytest_unconfigure():
    ws.finalize()


def meet():
    torch.cuda.synchronize()
    ws.barrier()
    torch.cuda.synchronize()


@pytest.fixture(name="meet")
def meet_fixture():
    """Returns once the kernels of all PEs have ended, and their puts have arrived."""
    return meet


@pytest.fixture
def symmetric():
    """Makes a tensor of zeros, or of given values. Every PE has them when it returns."""

    def make(dtype, *shape, values=None):
        array = ws.zeros(shape or tuple(values.shape), dtype)
        tensor = torch.from_dlpack(array)
        if values is not None:
            tensor.copy_(values)
        meet()
        return tensor

    return make


@pytest.fixture(autouse=True)
def deadline(capfd):
    with capfd.disabled():  # or the traceback would be lost with the process
        faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True, file=2)
        yield
        meet()
        faulthandler.cancel_dump_traceback_later()
