"""A pytest plugin (-p shards) that runs a share of the tests, and resumes after a job's death.

Every PE of a job selects the same tests. A test that ends its job, or hangs, then hides no other:
the caller appends the file of --begun-to to that of --begun, and starts the job again.
"""

import collections
import faulthandler
import os
from collections.abc import Generator
from pathlib import Path

import pytest

PES = int(os.environ.get("WARPSHMEM_SIZE", "1"))
SECONDS_OUT_OF_STEP = 20  # the other PEs may wait in a call that the failed one has left out
REAL_STDERR = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", default="0/1", metavar="K/N", help="run every Nth test from K on")
    parser.addoption("--begun", type=Path, required=True, help="leave out the tests in this file")
    parser.addoption("--begun-to", type=Path, required=True, help="removed once all have run")
    parser.addoption("--seconds-per-test", type=float, required=True)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[REAL_STDERR] = os.dup(2)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A test that only some PEs began is run again, since an earlier one may have ended the job."""
    shard, shards = map(int, config.option.shard.split("/"))
    begun = collections.Counter(config.option.begun.read_text().splitlines())
    items[:] = [item for item in items[shard::shards] if begun[item.nodeid] < PES]


def record(item: pytest.Item, times: int) -> None:
    with item.config.option.begun_to.open("a") as file:
        file.write(f"{item.nodeid}\n" * times)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    record(item, 1)
    seconds, stderr = item.config.option.seconds_per_test, item.config.stash[REAL_STDERR]
    faulthandler.dump_traceback_later(seconds, exit=True, file=stderr)
    try:
        return (yield)
    except Exception:
        record(item, PES)
        if PES > 1:
            faulthandler.dump_traceback_later(SECONDS_OUT_OF_STEP, exit=True, file=stderr)
        raise


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """At once, since the time may run out before the summary. The tests of a job do so already."""
    if PES == 1 and report.when == "call":
        print(f"\n{report.nodeid} {report.outcome} in {report.duration:.0f} s", flush=True)
        print(report.capstdout, report.longreprtext, sep="", end="", flush=True)


def pytest_sessionfinish(session: pytest.Session) -> None:
    faulthandler.cancel_dump_traceback_later()
    session.config.option.begun_to.unlink(missing_ok=True)
