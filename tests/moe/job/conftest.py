"""These tests run on every PE of a job: warpshmem-run -n 3 python -m pytest job/test_exchange.py"""

import faulthandler
import os

import pytest

import warpshmem as ws

SECONDS_PER_TEST = 200
REAL_STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[REAL_STDERR] = os.dup(2)
    ws.init()


def pytest_unconfigure():
    ws.finalize()


def pytest_runtest_logreport(report):
    """At once, since a PE that has fallen out of step may never reach the summary."""
    if report.failed:
        print(f"\nPE {ws.my_pe()}: {report.nodeid}\n{report.longreprtext}", flush=True)


@pytest.fixture(autouse=True)
def deadline(request):
    stderr = request.config.stash[REAL_STDERR]
    faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True, file=stderr)
    yield
    ws.barrier()
    ws.synchronize()
    faulthandler.cancel_dump_traceback_later()
