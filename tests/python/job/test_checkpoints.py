"""Dicts of arrays as safetensors. PEs of these tests share the temporary folder."""

import errno
import json
import os
import random
import resource
import tracemalloc

import numpy as np
import pytest
from test_files import bytes_read, host, on_first, sync_all, values

import warpshmem as ws

WORLD, ME, N = ws.TEAM_WORLD, ws.my_pe(), ws.n_pes()
DTYPES = ["bool", "complex64", "float16", "float32", "float64"]
DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
MODEL = {
    "embed": values((7, 4), "float32", 1),
    "layer.0.up": values((5, 6, 11), "int16", 2),
    "layer.1.up": values((5, 6, 11), "int16", 3),
    "ünï[0]": values(3, "uint8", 4),
    "none": values((2, 0)),
    "step": np.array(9),
}


@pytest.fixture
def package():
    return pytest.importorskip("safetensors.numpy")


@pytest.fixture
def path(shared):
    return shared / f"modèle {ME}.safetensors"


@pytest.fixture
def model_file(shared, package):
    on_first(lambda: package.save_file(MODEL, shared / "model.safetensors"))
    return shared / "model.safetensors"


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(host(loaded[name]), array, strict=True, err_msg=name)


def chunk(array, axis, rank=ME, size=N):
    step = -(-array.shape[axis] // size)
    return array.take(range(array.shape[axis])[rank * step : (rank + 1) * step], axis)


def test_the_package_reads_ours_and_we_read_its(xp, path, package):
    arrays = MODEL | {dtype: values((3, 5), dtype) for dtype in DTYPES}
    ours = {name: xp.local(array, array.dtype) for name, array in arrays.items()}
    ws.save(path.with_suffix(""), ours, metadata={"format": "pt", "é": "\n"})
    assert_same(package.load_file(path), arrays)
    info = ws.file_info(path)
    assert info.metadata == {"format": "pt", "é": "\n"}
    assert info.arrays == {name: (a.shape, a.dtype.name) for name, a in arrays.items()}

    package.save_file(arrays, path)
    loaded = ws.load(path, like=xp.module)
    assert {type(array) for array in loaded.values()} == {type(ours["step"])}
    assert_same(loaded, arrays)
    with path.open("rb") as file:
        symmetric = ws.load(file)
        assert file.read() == b""
    assert_same(symmetric, arrays)
    ws.save(path, symmetric)
    assert_same(package.load_file(path), arrays)
    for array in symmetric.values():
        ws.free(array)


def test_every_dtype_of_torch_that_the_format_has(path):
    torch, package = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    names = ["bfloat16", "float4_e2m1fn_x2", "float8_e8m0fnu"]
    names += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
    raw = torch.arange(24, dtype=torch.uint8).reshape(2, 12)
    tensors = {name: raw.clone().view(getattr(torch, name)) for name in names}
    ws.save(path, tensors)
    theirs = package.load_file(path)
    package.save_file(tensors, path)
    symmetric = {name: torch.from_dlpack(array) for name, array in ws.load(path).items()}
    for loaded in (theirs, ws.load(path, like=torch), symmetric):
        for name, tensor in tensors.items():
            assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape)
            assert loaded[name].view(torch.uint8).cpu().equal(raw)
    with pytest.raises(TypeError, match="numpy has no bfloat16"):
        ws.load(path, like=np)

    layer = torch.nn.Linear(3, 2)
    ws.save(path, {"weight": layer.weight.T.contiguous().T, "bias": layer.bias, "b": layer.bias})
    other = torch.nn.Linear(3, 2)
    ws.load(path, out=other.state_dict())
    assert other.weight.equal(layer.weight) and other.bias.equal(layer.bias)


def test_chosen_tensors(xp, model_file):
    def load(**options):
        return ws.load(model_file, like=xp.module, **options)

    assert list(load(keys=["step", "embed"])) == ["step", "embed"]
    assert_same(load(keys="embed"), {"embed": MODEL["embed"]})
    assert sorted(load(keys=lambda name: "up" in name)) == ["layer.0.up", "layer.1.up"]
    assert load(keys=[]) == ws.load(model_file, keys=[], team=WORLD) == {}
    out = {"embed": xp.local(np.zeros((7, 4)), "float32")}
    assert ws.load(model_file, out=out)["embed"] is out["embed"]
    assert_same(out, {"embed": MODEL["embed"]})


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("stage", [None, 100], ids=["direct", "staged"])
def test_each_rank_takes_its_slice_and_the_team_joins_them(
    xp, model_file, package, monkeypatch, axis, stage
):
    monkeypatch.setattr("warpshmem._file_pieces._NARROWEST_DIRECT_ROW", stage or 1)
    monkeypatch.setattr("warpshmem._file_pieces.STAGE_BYTES", stage or 2**20)
    split = {"layer.*": axis, "layer.1.up": None, "ünï[0]": 0, "none": 1, "e*": axis}
    axes = {"layer.0.up": axis, "ünï[0]": 0, "none": 1, "embed": axis}
    expected = MODEL | {name: chunk(MODEL[name], axis) for name, axis in axes.items()}
    for options in ({}, {"team": WORLD}, {"like": xp.module}, {"like": xp.module, "team": WORLD}):
        loaded = ws.load(model_file, split=split, **options)
        assert_same(loaded, expected)
    ws.save(model_file, loaded, split=split, team=WORLD)
    assert_same(package.load_file(model_file), MODEL)
    part = ws.load(model_file, split={"*up": (axis, slice(ME, -1))}, like=xp.module)["layer.1.up"]
    whole = MODEL["layer.1.up"]
    np.testing.assert_array_equal(host(part), whole.take(range(ME, whole.shape[axis] - 1), axis))


def test_a_smaller_team_shares_a_load(xp, model_file):
    if team := ws.Team.from_ranks([N - 1, 0]):
        loaded = ws.load(model_file, like=xp.module, split={"embed": 1}, team=team)
        assert_same(loaded, MODEL | {"embed": chunk(MODEL["embed"], 1, team.rank, 2)})
        team.destroy()


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the kernel counts no reads")
def test_a_team_reads_each_byte_once(xp, shared):
    arrays = {f"w{i}": values((60 * N, 1000), "int32", i) for i in range(5)}
    file, nbytes = shared / "big.safetensors", 5 * arrays["w0"].nbytes
    ws.save(file, arrays, split={}, team=WORLD)
    for split, copies in [({}, 0), ({"w0": 0}, 0), ({"w0": 1}, 1)]:
        before = bytes_read()
        loaded = ws.load(file, like=xp.module, split=split, team=WORLD)
        # The kernel also counts the way of a rearranged slice out of host memory.
        assert bytes_read() - before < (nbytes + copies * nbytes / 5) / N + 50_000
        assert_same(loaded, arrays | {name: chunk(arrays[name], a) for name, a in split.items()})


def test_large_tensors_report_their_progress_and_can_be_cancelled(xp, path):
    arrays = {f"w{i}": values(700_001 * (i + 1), "uint8", i) for i in range(5)}
    ws.save(path, {name: xp.local(a, "uint8") for name, a in arrays.items()}, engine="uncached")
    assert_same(ws.load(path, like=xp.module, engine="uncached"), arrays)
    assert ws.last_file_report().engine == "uncached"

    def interrupt(done, total):
        assert 0 < done <= total == MODEL["embed"][:, :1].nbytes
        raise KeyboardInterrupt

    ws.save(path, MODEL)
    with pytest.raises(KeyboardInterrupt):
        ws.load(path, keys="embed", split={"embed": (1, slice(1))}, progress=interrupt)


def test_sharded_folders(xp, shared, package):
    folder, index = shared / "folder", shared / "folder" / "model.safetensors.index.json"
    own = {f"stage{ME}": xp.local([ME], "int8")}
    everything = MODEL | {f"stage{pe}": np.array([pe], "int8") for pe in range(N)}
    ws.save(folder, MODEL | own, split={}, team=WORLD, max_shard_bytes=700, metadata={"a": "b"})
    described = json.loads(index.read_text())
    shards = sorted(set(described["weight_map"].values()))
    assert shards == [f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)]
    assert described["metadata"] == {"total_size": sum(a.nbytes for a in everything.values())}
    assert_same(
        {k: v for s in shards for k, v in package.load_file(folder / s).items()}, everything
    )
    assert_same(ws.load(folder, team=WORLD), everything)
    assert ws.file_info(folder).metadata == {"a": "b"}

    # As an editor on Windows leaves it.
    on_first(lambda: index.write_text(index.read_text(), "utf-8-sig", newline="\r\n"))
    on_first((folder / shards[1]).unlink)
    assert_same(ws.load(index, keys=["embed"], like=xp.module), {"embed": MODEL["embed"]})
    with pytest.raises(FileNotFoundError, match=shards[1]):
        ws.load(folder)

    on_first(lambda: (folder / "config.json").write_text("{}"))
    ws.save(folder, own, team=WORLD)
    assert sorted(os.listdir(folder)) == ["config.json", "model.safetensors"]
    assert len(ws.load(folder, like=np)) == N
    ws.save(folder, own, team=WORLD, max_shard_bytes=1)
    assert len(os.listdir(folder)) == N + 2
    assert not (folder / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("[", "JSON is malformed"),
        ("{}", "has no weight_map"),
        ('{"weight_map": {"embed": "../model.safetensors"}}', "no file of its folder"),
        ('{"weight_map": {"embed": 3}}', "no file of its folder"),
        ('{"weight_map": {"other": "model.safetensors"}}', "does not hold it"),
    ],
)
def test_a_bad_index_is_named(model_file, index, message):
    file = model_file.with_name(f"{ME}.json")
    file.write_text(index)
    with pytest.raises(ValueError, match=f"{file.name}.*{message}"):
        ws.load(file)


def content(header, nbytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(nbytes)


def tensor(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


BAD_FILES = {
    "within its header": [b"", b"\4\0\0", content({})[:-1]],
    "header claims 100000001 bytes": [(10**8 + 1).to_bytes(8, "little") + b"{"],
    "Git LFS": [b"version https://git-lfs.github.com/spec/v1\n"],
    "malformed": [content(b"{"), content(b"{} x")],
    "can't decode": [content(b'{"\xff":1}')],
    "nested too deeply": [content(b'{"a":' + b"[" * 200_000)],
    "not an object": [content([])],
    "'a' twice": [content(b'{"a":1,"a":2}')],
    "__metadata__ is not": [content({"__metadata__": {"a": 1}})],
    "lacks": [content({"a": 1}), content({"a": {"dtype": "U8"}})],
    "has the dtype": [content({"a": tensor("F3")}, 4), content({"a": tensor([])}, 4)],
    "has the shape": [
        content({"a": tensor(shape=shape, offsets=(0, 0))})
        for shape in ([-1], [0.0], [False], 0, [0, 2**62, 2**62], [0] * 65)
    ],
    "has the data_offsets": [content({"a": tensor(offsets=o)}, 4) for o in ([4], [-4, 0], "04")],
    "does not fill": [content({"a": tensor("F32")}, 4), content({"a": tensor(offsets=(4, 0))}, 4)],
    "'b' starts at": [content({"a": tensor(), "b": tensor(offsets=(i, i + 4))}, 9) for i in (3, 5)],
    "cut short": [content({"a": tensor(shape=[2**40], offsets=(0, 2**40))}, 4)],
    "header describes": [content({"a": tensor()}, 5)],
}


def test_headers_are_checked_before_anything_is_allocated(path):
    tracemalloc.start()
    try:
        for message, files in BAD_FILES.items():
            for file in files:
                path.write_bytes(file)
                with pytest.raises(ValueError, match=f"{path.name}' is not a safet.*{message}"):
                    ws.load(path, like=np)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    path.write_bytes(
        content({"six": tensor("F6_E2M3", [4], (0, 3)), "b": tensor(offsets=(3, 7))}, 7)
    )
    with pytest.raises(TypeError, match=r"'six'.*F6_E2M3"):
        ws.load(path)
    assert ws.load(path, keys="b")["b"].shape == (4,)
    # Its length starts as a zip archive does.
    path.write_bytes(content(b"{}".ljust(int.from_bytes(b"PK", "little"))))
    assert ws.load(path, like=np) == {}


def test_a_mutated_header_is_refused_or_read_as_the_package_reads_it(path, package):
    original, chance = package.save(MODEL), random.Random(ME)
    for _ in range(150):
        mutated = bytearray(original)
        mutated[chance.randrange(8 + original[0] + 256 * original[1])] = chance.choice(
            b'0129",[]} '
        )
        path.write_bytes(mutated)
        try:
            loaded = ws.load(path, like=np)
        except ValueError:
            with pytest.raises(Exception, match="while deserializing"):
                package.load(bytes(mutated))
        else:
            assert_same(loaded, package.load(bytes(mutated)))


def test_bad_arguments_lose_nothing(xp, path):
    ws.save(path, MODEL)
    before, wrong = path.read_bytes(), xp.local(np.ones((7, 3)), "float32")

    def load(**options):
        return lambda: ws.load(path, **options)

    def save(arrays=MODEL, file=path, **options):
        return lambda: ws.save(file, arrays, **options)

    for kind, message, call in [
        (ValueError, "no array named 'embeds'; it has 'embed'", load(keys=["embeds"])),
        (TypeError, "keys must be", load(keys=3)),
        (ValueError, "'layers.*', which matches no tensor", load(split={"layers.*": 0})),
        (ValueError, "axis of 'embed' in split must be from -2 to 1", load(split={"embed": 2})),
        (ValueError, "'step' has no axis", load(split={"step": 0})),
        (ValueError, "passes the end", load(split={"embed": (0, slice(8))})),
        (TypeError, "without a step", load(split={"embed": (0, slice(0, 4, 2))})),
        (TypeError, "split must be a dict", load(split=0)),
        (TypeError, "out must be a dict", load(out=wrong)),
        (ValueError, r"out\['embed'\] has shape \(7, 3\)", load(out={"embed": wrong})),
        (TypeError, r"out\['step'\] is float32", load(out={"step": wrong})),
        (ValueError, "but out does not", load(keys="step", out={})),
        (TypeError, "'a' must be an array", save({"a": [1]})),
        (TypeError, "must be a string", save({1: wrong})),
        (ValueError, "reserves", save({"__metadata__": wrong})),
        (TypeError, "no type for complex128", save({"a": np.zeros(1, complex)})),
        (TypeError, "metadata must be", save(metadata={"a": 1})),
        (ValueError, "needs team=", save(split={"embed": 0})),
        (ValueError, "names a folder", save(max_shard_bytes=9)),
        (ValueError, "engine must be", save(engine="gds")),
        (ValueError, "are for a dict", save(wrong, metadata={})),
        (ValueError, "is no name for", save(file=path.with_suffix(".npz"))),
        (NotADirectoryError, f"{path.name}/x", save(file=path / "x")),
    ]:
        with pytest.raises(kind, match=message):
            call()
    sync_all()
    assert path.read_bytes() == before
    assert len(os.listdir(path.parent)) == N
    assert (host(wrong) == 1).all()


def test_a_save_follows_links_and_keeps_the_mode(path):
    ws.save(path, {})
    path.chmod(0o640)
    link = path.with_suffix(".link")
    link.symlink_to(path.name)
    ws.save(link, MODEL)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert_same(ws.load(path, like=np), MODEL)


def test_a_file_that_is_replaced_during_a_load_is_noticed(path):
    ws.save(path, MODEL)

    def replace(name):
        ws.save(path, MODEL | {"step": np.array(10)})
        return True

    with pytest.raises(OSError, match="changed while it was read"):
        ws.load(path, keys=replace, like=np)


def test_one_pes_failure_reaches_all(shared, model_file):
    is_last, old = ME == N - 1, model_file.read_bytes()
    with pytest.raises(FileNotFoundError, match="missing"):
        ws.load(shared / "missing" if is_last else model_file, team=WORLD)
    with pytest.raises(ValueError, match="differ in the arrays that they load"):
        ws.load(model_file, keys="step" if is_last else "embed")
    with pytest.raises(ValueError, match="differ in the arrays that they load"):
        ws.load(model_file, split={"embed": 0 if is_last else None}, team=WORLD)
    with pytest.raises(ValueError, match="differ in what they save"):
        ws.save(model_file, MODEL if is_last else MODEL["embed"], team=WORLD)
    with pytest.raises(ValueError, match="several PEs have 'embed'"):
        ws.save(model_file, MODEL, team=WORLD)
    with pytest.raises(ValueError, match=r"'a' is float64 \[2, 3\] at rank 0"):
        ws.save(model_file, {"a": np.zeros((2, 3 + is_last))}, split={"a": 0}, team=WORLD)
    with pytest.raises(FileNotFoundError, match="whole team must share the folder"):
        elsewhere = shared / "elsewhere" / model_file.name
        ws.save(elsewhere if is_last else model_file, MODEL, split={}, team=WORLD)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]) if is_last else limits)
    try:
        with pytest.raises(OSError, match="ulimit -f") as raised:
            ws.save(model_file, {"a": np.zeros(1000)}, split={"a": 0}, team=WORLD)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert model_file.read_bytes() == old
    assert os.listdir(shared) == [model_file.name]
