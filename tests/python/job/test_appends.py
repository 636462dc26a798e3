"""Writes to files that are open already, and that several PEs have open at once."""

import contextlib
import fcntl
import io
import os
import tempfile

import numpy as np
import pytest

import warpshmem as ws

ME, N, WORLD = ws.my_pe(), ws.n_pes(), ws.TEAM_WORLD


def sync_all():
    ws.barrier()
    ws.synchronize()


def text(xp, content):
    return xp.local(list(content), "uint8")


def like_a_shell(path):
    """The object does not know that its descriptor appends."""
    return open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), "wb")


OPENERS = {
    "ab": lambda path: open(path, "ab"),  # noqa: SIM115
    "a+b": lambda path: open(path, "a+b"),  # noqa: SIM115
    "unbuffered": lambda path: open(path, "ab", buffering=0),  # noqa: SIM115
    "shell": like_a_shell,
}


@pytest.mark.parametrize("opener", OPENERS)
def test_an_append_follows_all_that_is_there(xp, path, opener):
    path.write_bytes(b"old")
    with OPENERS[opener](path) as file:
        file.seek(1)
        ws.tofile(text(xp, b"-one"), file)
        assert file.tell() == 7
        file.write(b"-buffered")
        ws.tofile(text(xp, b"-two!"), file, count=4, offset=0, engine="uncached")
        with pytest.raises(ValueError, match="open for appending, so it takes no offset"):
            ws.tofile(text(xp, b"x"), file, offset=1)
        ws.save(file, text(xp, b"saved"))
        file.write(b"-end")
    with path.open("rb") as file:
        assert file.read(20) == b"old-one-buffered-two"
        assert np.load(file).tobytes() == b"saved"
        assert file.read() == b"-end"


@pytest.mark.parametrize("opener", ["ab", "shell"])
def test_pes_that_append_at_once_lose_nothing(xp, shared, opener):
    """Every third record comes from a plain write."""
    records = [np.full((1, 300_000)[i % 2], 100 * ME + i, "int32") for i in range(30)]
    with OPENERS[opener](shared / "log") as file:
        sync_all()
        for i, record in enumerate(records):
            if i % 3 == 2:
                np.save(whole := io.BytesIO(), record)
                os.write(file.fileno(), whole.getvalue())
            else:
                ws.save(file, xp.local(record, "int32"))
    sync_all()
    with (shared / "log").open("rb") as file:
        found = [np.load(file) for _ in range(N * len(records))]
        assert file.read() == b""
    own = [record for record in found if record[0] // 100 == ME]
    assert len(own) == len(records) and all(map(np.array_equal, own, records))


@pytest.mark.parametrize("opener", [*OPENERS, "r+b"])
def test_a_team_writes_to_open_files(xp, shared, opener):
    shards = [np.full((pe * 1000, 2), pe, "int32") for pe in range(N)]
    own, whole = xp.local(shards[ME], "int32"), np.concatenate(shards)
    if ME == 0:
        (shared / "log").write_bytes(b"old")
    sync_all()
    with OPENERS.get(opener, lambda path: path.open("r+b"))(shared / "log") as file:
        if opener == "r+b":
            assert file.read(3) == b"old"
        ws.tofile(own, file, team=WORLD)
        ws.save(file, own, team=WORLD)
        assert file.tell() == (shared / "log").stat().st_size
    with (shared / "log").open("rb") as file:
        assert file.read(3 + whole.nbytes) == b"old" + whole.tobytes()
        np.testing.assert_array_equal(np.load(file), whole, strict=True)
        assert file.read() == b""


def test_a_team_appends_beside_a_pe_that_is_not_in_it(shared):
    team = WORLD.split_strided(0, 1, N - 1)
    with like_a_shell(shared / "log") as file:
        for _ in range(20):
            ws.tofile(np.full(5000, ME, "u1"), file, team=team)
    if team is not None:
        team.destroy()
    sync_all()
    records = np.fromfile(shared / "log", "u1").reshape(20 * N, 5000)
    assert (records == records[:, :1]).all()
    order = records[:, 0].tobytes()
    assert order.replace(bytes(range(N - 1)), b"") == bytes([N - 1] * 20)


def test_a_team_that_disagrees_on_the_place_writes_nothing(shared):
    if ME == 0:
        (shared / "log").write_bytes(b"old")
    sync_all()
    with (shared / "log").open("ab" if ME == 0 else "r+b") as file:
        for write in (ws.save, lambda file, array, team: ws.tofile(array, file, team=team)):
            with pytest.raises(ValueError, match="differ in how they write"):
                write(file, np.ones(1), team=WORLD)
    with (shared / "log").open("r+b") as file:
        file.seek(ME)
        with pytest.raises(ValueError, match="differ in where the write starts"):
            ws.tofile(np.ones(1), file, team=WORLD)
        assert file.tell() == ME
    assert (shared / "log").read_bytes() == b"old"


def test_a_file_that_is_read_and_written_keeps_its_position(xp, path):
    path.write_bytes(b"0123456789")
    with path.open("r+b") as file:
        assert file.read(2) == b"01"
        ws.tofile(text(xp, b"ab"), file, offset=1)
        with pytest.raises(OSError, match="asks for the engine cufile"):
            ws.tofile(np.ones(2, "u1"), file, engine="cufile")
        assert file.read(2) == b"56"
        file.seek(0)
        assert file.read() == b"012ab56789"


def test_a_descriptors_access_mode_holds(path):
    path.write_bytes(b"old")
    with (
        open(os.open(path, os.O_RDONLY), "wb") as file,
        pytest.raises(ValueError, match="not open for writing"),
    ):
        ws.tofile(np.ones(3, "u1"), file)
    with (
        open(os.open(path, os.O_WRONLY), "rb") as file,
        pytest.raises(ValueError, match="not open for reading"),
    ):
        ws.fromfile(file, "u1", like=np)
    with contextlib.ExitStack() as ends:
        _, pipe = (ends.enter_context(io.FileIO(*end)) for end in zip(os.pipe(), "rw", strict=True))
        for file in (pipe, f"/dev/fd/{pipe.fileno()}"):
            with pytest.raises(OSError, match="is a pipe"):
                ws.tofile(np.ones(3, "u1"), file)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
@pytest.mark.parametrize("mode", ["w+b", "a+b"])
def test_temporary_files_and_the_paths_of_their_descriptors(xp, tmp_path, make, mode):
    with make(mode, dir=tmp_path) as file:
        if mode == "a+b":
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        names = os.listdir(tmp_path)
        ws.tofile(text(xp, b"first"), file)
        ws.tofile(text(xp, b"next"), f"/proc/self/fd/{file.fileno()}")
        file.seek(0)
        assert file.read() == (b"firstnext" if mode == "a+b" else b"next")
        ws.save(f"/dev/fd/{file.fileno()}", text(xp, b"saved"))
        file.seek(9 if mode == "a+b" else 0)
        assert ws.load(file, like=np).tobytes() == b"saved"
        assert os.listdir(tmp_path) == names


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_an_append_under_the_programs_own_lock(path, lock):
    with path.open("ab") as file:
        lock(file, fcntl.LOCK_EX)
        ws.tofile(np.frombuffer(b"new", "u1"), file)
    assert path.read_bytes() == b"new"
