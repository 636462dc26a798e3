"""Every rank of a job runs these tests together, on the CPU backend or on a GPU."""

import faulthandler
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import warpshmem as ws
import warpshmem.torch

SECONDS = 240


@pytest.fixture(scope="session", autouse=True)
def world():
    warpshmem.torch.build()
    dist.init_process_group("warpshmem", "warpshmem://", timedelta(seconds=SECONDS))
    if ws.backend() == "cuda":
        torch.set_default_device(f"cuda:{ws.device()}")
    yield
    dist.destroy_process_group()
    assert not ws.is_initialized()


@pytest.fixture(autouse=True)
def deadline(request, world):
    if request.node.get_closest_marker("gpu") and ws.backend() != "cuda":
        pytest.skip("needs a GPU")
    faulthandler.dump_traceback_later(2 * SECONDS, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The other ranks would wait for one that has failed."""
    report = yield
    if report.failed and ws.is_initialized():
        with item.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(f"rank {ws.my_pe()}: {report.nodeid} failed\n{report.longreprtext}", flush=True)
            ws.global_exit(1)
    return report


@pytest.fixture
def rank():
    return dist.get_rank()


@pytest.fixture
def size():
    return dist.get_world_size()


@pytest.fixture
def device():
    return torch.get_default_device()
