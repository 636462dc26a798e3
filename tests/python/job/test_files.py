"""fromfile, tofile, load and save. PEs of these tests share the temporary folder."""

import errno
import gzip
import os
import resource
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import warpshmem as ws

WORLD = ws.TEAM_WORLD


def sync_all():
    ws.barrier()
    ws.synchronize()


def host(array):
    if isinstance(array, ws.Array):
        array = (np if ws.backend() == "cpu" else __import__("cupy")).from_dlpack(array)
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else array


def values(count, dtype="int32", seed=0):
    return np.random.default_rng(seed).integers(0, 100, count).astype(dtype)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def on_first(action):
    sync_all()
    if ws.my_pe() == 0:
        action()
    sync_all()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64", "complex64", "bool"])
def test_files_are_numpys_own(xp, path, dtype):
    data = values((3, 5, 7), dtype)
    ws.tofile(xp.local(data, dtype), path)
    assert path.read_bytes() == data.tobytes()
    ws.save(str(path).removesuffix(".npy"), xp.local(data, dtype))
    written = path.read_bytes()
    np.save(path, data)
    assert written == path.read_bytes()
    like = xp.local([0], "int8")
    back = ws.load(os.fsencode(path), like=like)
    assert type(back) is type(like)
    np.testing.assert_array_equal(host(back), data, strict=True)


@pytest.mark.parametrize("engine", ["auto", " Cached", "uncached"])
def test_offsets_and_counts_are_numpys(xp, path, engine):
    data = values(2_500_001)
    data.tofile(path)
    for count, offset in [(-1, 0), (-1, 4100), (2_400_000, 3), (0, 9), (1, 10_000_000)]:
        got = ws.fromfile(path, "<i4", count, "", offset, like=xp.module, engine=engine)
        np.testing.assert_array_equal(host(got), np.fromfile(path, "i4", count, "", offset))
    assert engine.strip().lower() in ("auto", ws.last_file_report().engine)
    ws.tofile(xp.local(-data, "int32"), path, offset=8, count=2_300_000, engine=engine)
    data[2:2_300_002] = -data[:2_300_000]
    assert path.read_bytes() == data.tobytes()


def test_symmetric_arrays_are_made_or_filled(xp, path):
    data = values((40, 50), "float32", ws.my_pe())
    np.save(path, data)
    array = ws.load(path)
    assert (type(array), array.shape, array.dtype) == (ws.Array, (40, 50), "float32")
    array.tofile(path)
    assert path.read_bytes() == data.tobytes()
    row = xp.view(array)[3]
    assert ws.fromfile(path, count=20, out=row) is row
    data[3, :20] = data[0, :20]
    np.testing.assert_array_equal(host(array), data)
    assert ws.fromfile(path).dtype == "float64"


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 5)])
def test_empty_and_single_arrays(xp, path, shape):
    data = np.array(values(shape), order="F")
    ws.save(path, xp.local(data, "int32"))
    np.testing.assert_array_equal(np.load(path), data, strict=True)
    np.testing.assert_array_equal(host(ws.load(path, like=xp.module)), data, strict=True)
    assert ws.load(path).shape == shape
    path.write_bytes(b"")
    assert ws.fromfile(path, "uint8").shape == (0,)


def test_fortran_order_is_kept_or_converted(xp, path):
    data = np.asfortranarray(values((4, 6)))
    np.save(path, data)
    loaded = ws.load(path, like=xp.module)
    np.testing.assert_array_equal(host(loaded), data)
    out = xp.local(np.zeros((6, 4)), "int32").T
    np.testing.assert_array_equal(host(ws.load(path, out=out)), data)
    for options in ({}, {"out": xp.local(np.zeros((4, 6)), "int32")}):
        np.testing.assert_array_equal(host(ws.load(path, **options)), data)
    ws.save(path, loaded[:, ::2])
    np.testing.assert_array_equal(np.load(path), data[:, ::2])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [">i2", ">f8", ">c8", "<u4"])
def test_every_order_loads_with_numpys_values(xp, shared, monkeypatch, dtype, order):
    monkeypatch.setattr("warpshmem._file_reads.STAGE_BYTES", 64)  # several blocks
    data, file = np.asarray(values((3, 5, 7)) * 3, dtype, order), shared / "all.npy"
    data += 2j if "c" in dtype else 1
    on_first(lambda: np.save(file, data))
    native = data.astype(data.dtype.newbyteorder("="))
    out = xp.local(np.zeros(data.shape), native.dtype)
    for options in ({}, {"team": WORLD}, {"like": xp.module}, {"out": out}):
        np.testing.assert_array_equal(host(ws.load(file, **options)), native, strict=True)
    raw = ws.fromfile(file, dtype, offset=128, like=xp.module)
    np.testing.assert_array_equal(host(raw), native.ravel(order), strict=True)
    ws.save(shared / f"{ws.my_pe()}.npy", data)
    np.testing.assert_array_equal(np.load(shared / f"{ws.my_pe()}.npy"), native, strict=True)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_files_load_as_dicts(xp, shared, write):
    file = shared / "some.npz"
    arrays = {
        "plain": values((4, 3)),
        "f/ü": np.asfortranarray(values((2, 3, 4), ">i2")),
        "none": values((0, 2)),
        "one": np.array(7.5),
    }
    on_first(lambda: write(file, **arrays, objects=np.array([{}])))
    for options in ({}, {"team": WORLD}, {"like": xp.module}):
        loaded = ws.load(file, keys=arrays, **options)
        assert list(loaded) == list(arrays)
        for name, array in arrays.items():
            native = array.astype(array.dtype.newbyteorder("="))
            np.testing.assert_array_equal(host(loaded[name]), native, strict=True)
    with pytest.raises(TypeError, match=r"'objects\.npy' in the zip archive .* cannot be loaded"):
        ws.load(file)
    with pytest.raises(ValueError, match="split is for safetensors"):
        ws.load(file, keys="plain", split={"plain": 0})


def test_a_damaged_npz_file_is_refused(path):
    with path.open("wb") as file:
        np.savez(file, a=values(10_000))
    content = bytearray(path.read_bytes())
    content[20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="Bad CRC"):
        ws.load(path)


def test_open_files_are_used_from_their_position(xp, path):
    first, second = values(5), values((2, 3), "uint8")
    with path.open("wb") as file:
        file.write(b"head")
        ws.tofile(xp.local(first, "int32"), file)
        ws.save(file, xp.local(second, "uint8"))
    with path.open("ab") as file:
        ws.tofile(xp.local([33], "uint8"), file)
        with pytest.raises(ValueError, match="not open for reading"):
            ws.fromfile(file, like=np)
    with path.open("rb") as file:
        assert file.read(2) == b"he"
        np.testing.assert_array_equal(ws.fromfile(file, "int32", 5, offset=2, like=np), first)
        np.testing.assert_array_equal(ws.load(file, like=np), second)
        assert file.read() == b"!"
    with gzip.open(path) as packed, pytest.raises(TypeError, match="not GzipFile"):
        ws.fromfile(packed, like=np)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        (np.array([{}]), TypeError, "cannot be loaded: dtype must be one of"),
        (np.zeros(3, "i4,i4"), TypeError, "cannot be loaded"),
        (b"", ValueError, "is not a .npy file"),
        (b"PK\3\4", ValueError, "zip archive"),
        (b"\x93NUMPY\1\0\4\0{'a\n", ValueError, "is not a .npy file"),
        (b"\x93NUMPY\x09\0", ValueError, "format version"),
    ],
)
def test_what_cannot_be_loaded_is_named(path, content, kind, message):
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(kind, match=message) as raised:
        ws.load(path)
    assert path.name in str(raised.value)


def npy(version, length, header):
    width = 2 if version == 1 else 4
    return b"\x93NUMPY" + bytes([version, 0]) + length.to_bytes(width, "little") + header


def npy_of_shape(shape):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
    return npy(1, len(header), header)


@pytest.mark.parametrize(
    ("content", "size", "kind", "message"),
    [
        (npy(2, 2**30, b"{"), 0, ValueError, "header claims 1073741824 bytes"),
        (npy(2, 2**30, b"{"), 2**31, ValueError, "header claims 1073741824 bytes"),
        (npy(3, 2**32 - 1, b"{"), 0, ValueError, "header claims 4294967295 bytes"),
        (npy(1, 9000, b"{"), 0, ValueError, "expected 9000 bytes got 1"),
        (npy_of_shape((2**28,)), 0, OSError, "too few for 1073741824"),
        (npy_of_shape((2**40, 2**40)), 0, ValueError, "its shape is"),
        (npy_of_shape((0, 2**70)), 0, ValueError, "its shape is"),
    ],
    ids=range(7),
)
def test_what_a_header_claims_is_not_allocated(xp, path, content, size, kind, message):
    path.write_bytes(content)
    os.truncate(path, size or len(content))
    tracemalloc.start()
    try:
        for like in (None, xp.module):
            with pytest.raises(kind, match=message):
                ws.load(path, like=like)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_bad_arguments_lose_nothing(xp, path):
    path.write_bytes(b"0123456789")
    array = xp.local([1, 2, 3], "int32")
    for kind, message, call in [
        (ValueError, "count=2 reads the whole ones", lambda: ws.fromfile(path, "int32")),
        (OSError, "has 10 bytes, too few for 12", lambda: ws.fromfile(path, out=array)),
        (OSError, "too few for 0 at offset 11", lambda: ws.fromfile(path, offset=11)),
        (OSError, "too few", lambda: ws.fromfile(path, count=2**60)),
        (IsADirectoryError, "directory", lambda: ws.fromfile(path.parent)),
        (TypeError, "out is int32, but dtype is", lambda: ws.fromfile(path, "u1", out=array)),
        (ValueError, "out has 3 elements", lambda: ws.fromfile(path, count=4, out=array)),
        (ValueError, "read-only", lambda: ws.fromfile(path, out=np.frombuffer(b"x", "u1"))),
        (TypeError, "like must be", lambda: ws.fromfile(path, "u1", like="cupy")),
        (ValueError, "sep must be", lambda: ws.tofile(array, path, ",")),
        (ValueError, "count must be from -1 to 3", lambda: ws.tofile(array, path, count=4)),
        (ValueError, "offset must be", lambda: ws.tofile(array, path, offset=-1)),
        (ValueError, "engine must be one of", lambda: ws.tofile(array, path, engine="gds")),
        (ValueError, "null character", lambda: ws.tofile(array, f"{path}\0")),
        (TypeError, "byte order", lambda: ws.tofile(np.zeros(1, ">i4"), path)),
        (TypeError, "no type for bfloat16", lambda: ws.save(path, ws.empty(1, "bfloat16"))),
        (NotADirectoryError, f"{path.name}/x", lambda: ws.tofile(array, path / "x")),
    ]:
        with pytest.raises(kind, match=message):
            call()
    assert path.read_bytes() == b"0123456789"
    assert host(array).tolist() == [1, 2, 3]


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the kernel counts no reads")
@pytest.mark.parametrize("count", [0, 1, 3_000_001])
def test_a_team_reads_a_file_once(shared, count):
    data, file = values(count), shared / "all.npy"
    on_first(lambda: np.save(file, data))
    ws.load(file, team=WORLD)  # imports what it needs
    before = bytes_read()
    array = ws.load(file, team=WORLD)
    assert bytes_read() - before < data.nbytes / ws.n_pes() + 1.1 * 2**20
    np.testing.assert_array_equal(host(array), data)
    ws.free(array)


def test_a_smaller_team_reads_into_its_own_arrays(shared):
    data, file = values(1_000_000), shared / "some"
    on_first(lambda: data.tofile(file))
    array, team = ws.zeros(data.size - 1, "int32"), WORLD.split_strided(1, 1, ws.n_pes() - 1)
    if team is not None:
        with pytest.raises(ValueError, match="needs out="):
            ws.fromfile(file, team=team)
        ws.fromfile(file, offset=4, out=array, team=team)
        team.destroy()
    np.testing.assert_array_equal(host(array), data[1:] * (team is not None))


@pytest.mark.parametrize("engine", ["auto", "uncached"])
def test_a_team_writes_its_shards_in_order(xp, shared, engine):
    shards = [values((pe * 100_001, 3), "uint8", pe) for pe in range(ws.n_pes())]
    own, whole = xp.local(shards[ws.my_pe()], "uint8"), np.concatenate(shards)
    ws.save(shared / "whole", own, team=WORLD, engine=engine)
    np.testing.assert_array_equal(np.load(shared / "whole.npy"), whole)
    ws.tofile(own, shared / "raw", team=WORLD, engine=engine)
    ws.tofile(own, shared / "raw", offset=7, team=WORLD, engine=engine)
    assert (shared / "raw").read_bytes() == whole.tobytes()[:7] + whole.tobytes()
    assert sorted(os.listdir(shared)) == ["raw", "whole.npy"]


def test_one_pes_failure_reaches_all(shared):
    is_last, file = ws.my_pe() == ws.n_pes() - 1, shared / "old.npy"
    on_first(lambda: np.save(file, values(10)))
    old, array = file.read_bytes(), ws.zeros(1000, "uint8")
    for options in ({}, {"team": WORLD}):
        with pytest.raises(FileNotFoundError, match="missing"):
            ws.load(shared / "missing" if is_last else file, **options)
    with pytest.raises(FileNotFoundError, match="folder must be one that the whole team shares"):
        ws.tofile(array, shared / "elsewhere" / file.name if is_last else file, team=WORLD)
    with pytest.raises(ws.Error, match="must pass the same file name"):
        ws.tofile(array, shared / "other" if is_last else file, team=WORLD)
    with pytest.raises(ws.Error, match="must pass the same range"):
        ws.fromfile(file, count=1, offset=int(is_last), out=array, team=WORLD)
    with pytest.raises(ws.Error, match="not in the symmetric heap"):
        ws.fromfile(file, count=1, out=np.zeros(1, "u1") if is_last else array, team=WORLD)
    with pytest.raises(ValueError, match="differ in dtype or later axes"):
        ws.save(file, np.zeros((2, 3 + is_last)), team=WORLD)
    with pytest.raises(TypeError, match="must be an array"):
        ws.save(file, [1] if is_last else array, team=WORLD)

    class Interrupted(os.PathLike):
        def __fspath__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt if is_last else ws.Error):
        ws.load(Interrupted() if is_last else file)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]) if is_last else limits)
    try:
        with pytest.raises(OSError, match=r"old\.npy.*ulimit -f") as raised:
            ws.tofile(array, file, team=WORLD)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert file.read_bytes() == old
    assert os.listdir(shared) == [file.name]


@pytest.mark.gpu
def test_a_save_waits_for_the_current_stream(path):
    torch = pytest.importorskip("torch")
    tensor, stream = torch.zeros(5_000_000, device="cuda", requires_grad=True), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(300_000_000)
        ws.save(path, tensor + 1)
    assert (np.load(path) == 1).all()
    with pytest.raises(ws.Error, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        ws.save(path, tensor + 2)


@pytest.mark.gpu
def test_managed_pooled_and_pinned_memory(path):
    cupy, cupyx = pytest.importorskip("cupy"), pytest.importorskip("cupyx")
    data = values(3_000_000)
    data.tofile(path)
    allocators = cupy.cuda.malloc_managed, cupy.cuda.malloc_async
    arrays = [cupy.ndarray(data.shape, "int32", allocate(data.nbytes)) for allocate in allocators]
    for array in [*arrays, cupyx.empty_pinned(data.shape, "int32")]:
        for engine in ("cached", "uncached"):
            array[:] = 0
            np.testing.assert_array_equal(host(ws.fromfile(path, out=array, engine=engine)), data)
