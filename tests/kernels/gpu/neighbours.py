"""Who is beside this PE, and the data by which a test knows them."""

import torch

import warpshmem as ws


def left():
    return (ws.my_pe() - 1) % ws.n_pes()


def right():
    return (ws.my_pe() + 1) % ws.n_pes()


def pattern(pe, count, dtype):
    """Small enough for every dtype to hold the sum of a few."""
    return ((torch.arange(count, device="cuda") * 7 + 3 * pe) % 23).to(dtype)


def patterns(count, dtype):
    return torch.stack([pattern(pe, count, dtype) for pe in range(ws.n_pes())])
