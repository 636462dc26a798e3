"""Teams from lists of PEs, and arrays of every dtype of PyTorch."""

import numpy as np
import pytest

import warpshmem as ws

ME, N = ws.my_pe(), ws.n_pes()


def members_of(xp, team):
    everyone = xp.local([-1] * team.size, "int32")
    ws.fcollect(everyone, xp.local([ME], "int32"), team)
    return everyone.tolist()


@pytest.mark.parametrize("pes", [range(N), [N - 1, 0], [1], np.roll(np.arange(N), 1)], ids=str)
def test_a_team_has_the_ranks_of_its_list(xp, pes):
    teams = [ws.Team.from_ranks(pes), ws.Team.from_ranks(pes)]
    if ME not in pes:
        assert teams == [None, None]
        return
    assert teams[0].handle != teams[1].handle
    for team in teams:
        assert team.rank == list(pes).index(ME)
        assert members_of(xp, team) == [team.translate(rank) for rank in range(team.size)] == [*pes]
        team.destroy()


def test_only_the_members_take_part(xp):
    for first in range(N):
        if ME in (pair := [first, (first + 1) % N]):
            team = ws.Team.from_ranks(pair)
            assert members_of(xp, team) == pair
            team.destroy()


def test_bad_lists_are_refused():
    for kind, message, pes in [
        (ValueError, "at least one", []),
        (ValueError, "none twice", [0, 0]),
        (ValueError, f"from 0 to {N - 1}", [0, N]),
        (TypeError, "must be an integer", "01"),
        (TypeError, "must be a list", 2),
        (ValueError, "in different orders", np.roll(np.arange(N), ME)),
    ]:
        with pytest.raises(kind, match=message):
            ws.Team.from_ranks(pes)
    with pytest.raises(TypeError, match="group must be"):
        ws.Team.from_group([0])


def test_a_team_has_the_members_of_a_process_group(shared, monkeypatch):
    distributed = pytest.importorskip("torch.distributed")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # PyTorch's ranks need not be the PEs.
    distributed.init_process_group("gloo", f"file://{shared}/store", world_size=N, rank=N - 1 - ME)
    try:
        group = distributed.new_group([0, N - 1])
        if ME in (0, N - 1):
            team = ws.Team.from_group(group)
            assert team.rank == distributed.get_rank(group)
            assert [team.translate(0), team.translate(1)] == [N - 1, 0]
            team.destroy()
    finally:
        distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_empty_takes_every_dtype_of_torch():
    torch = pytest.importorskip("torch")
    for dtype in sorted({v for v in vars(torch).values() if isinstance(v, torch.dtype)}, key=str):
        array = ws.empty((2, 4), dtype)
        view = torch.from_dlpack(array)
        assert (array.nbytes, view.shape) == (8 * dtype.itemsize, (2, 4))
        if str(dtype).startswith("torch.q"):  # a quantized tensor cannot be a view
            assert not view.dtype.is_floating_point
        else:
            assert view.dtype == dtype or not view.dtype.is_floating_point
            raw = torch.full_like(view.view(torch.uint8), ME % 2)
            ws.put(view.view(dtype), raw.view(dtype), (ME + 1) % N)
            ws.barrier()
            assert (view.view(torch.uint8) == (ME - 1) % N % 2).all(), dtype
            ws.alltoall(*[view.view(dtype)[0, :N]] * 2)
        ws.free(array)
    narrow = ws.empty(1, torch.float8_e8m0fnu)
    with pytest.raises(TypeError, match="no reduction 'max' of float8_e8m0fnu"):
        ws.reduce(narrow, narrow, "max")
