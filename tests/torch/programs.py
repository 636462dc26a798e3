"""Short PyTorch programs, as commands."""

import os
import sys
import textwrap

from jobs import SECONDS, TORCHRUN

ON_GPU = os.environ.get("WARPSHMEM_BACKEND") == "cuda"
PRELUDE = f"""
import faulthandler, gc, os, sys, time
faulthandler.dump_traceback_later({SECONDS * 0.8})
from datetime import timedelta
import torch, torch.distributed as dist
import warpshmem as ws, warpshmem.torch
DEVICE = "{"cuda" if ON_GPU else "cpu"}"
def total(group=None, device=DEVICE):
    tensor = torch.tensor([dist.get_rank() + 1], device=device)
    dist.all_reduce(tensor, group=group)
    return tensor.item()
def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())
"""
OVER_PROXY = {"NVSHMEM_DISABLE_P2P": "1", "NVSHMEM_LIBFABRIC_PROVIDER": "shm"}


def program(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


def torchrun(ranks, *options):
    return [*TORCHRUN, f"--nproc-per-node={ranks}", *options]
