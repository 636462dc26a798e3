from pathlib import Path

import pytest

import warpshmem.torch


@pytest.fixture(scope="session", autouse=True)
def built():
    return Path(warpshmem.torch.build())
