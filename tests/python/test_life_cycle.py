"""How jobs start and end."""

import importlib.util
import re
import select
import shutil
import signal
import sys
from pathlib import Path

import pytest
from jobs import ROOT, RUN, SECONDS, TORCHRUN, python, run, started

import warpshmem as ws

RING = """
import os
word = ws.zeros(1, "int32")
ws.atomic(word, "set", 100 + ws.my_pe(), (ws.my_pe() + 1) % ws.n_pes())
ws.barrier()
os.write(1, f"{ws.my_pe()} of {ws.n_pes()} got {ws.fetch(word, ws.my_pe())}\\n".encode())
ws.finalize()
"""
RING_OF_TWO = ["0 of 2 got 101", "1 of 2 got 100"]
MPIRUN = [shutil.which("mpirun") or "", "-n", "2"]
needs_mpirun = pytest.mark.skipif(not MPIRUN[0], reason="no mpirun")


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"no {module}")


def test_importing_needs_no_framework_and_no_job():
    code = """
        import sys
        print(*{"torch", "cupy", "numpy", "mpi4py"} & sys.modules.keys(), ws.is_initialized())
        ws.finalize()
        ws.zeros(1)
    """
    out, err = run(python(code), status=1)
    assert out == ["False"]
    assert "Error: there is no job; call warpshmem.init() first" in err


def test_the_version_is_that_of_the_wheel():
    assert f'\nversion = "{ws.__version__}"\n' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("launcher", [RUN, pytest.param(MPIRUN, marks=needs_mpirun)])
def test_plain_init_finds_the_launcher_twice(launcher):
    out, _ = run([*launcher, *python(("ws.init()" + RING) * 2)])
    assert out == sorted(RING_OF_TWO * 2)


@needs_mpirun
@needs("mpi4py")
def test_a_communicator_gives_the_ranks():
    code = """
from mpi4py import MPI
backwards = MPI.COMM_WORLD.Split(key=-MPI.COMM_WORLD.rank)
ws.init(backwards)
assert ws.my_pe() == 1 - MPI.COMM_WORLD.rank
assert ws.Team.from_group(MPI.COMM_WORLD).rank == MPI.COMM_WORLD.rank
"""
    assert run([*MPIRUN, *python(code + RING)])[0] == RING_OF_TWO


def test_a_unique_id_joins_processes(tmp_path):
    code = f"""
import os, pathlib, time
rank, path = 1 - int(os.environ["WARPSHMEM_RANK"]), pathlib.Path({str(tmp_path)!r}, "id")
if rank == 0:
    path.with_name("new").write_bytes(ws.unique_id())
    path.with_name("new").rename(path)
while not path.exists():
    time.sleep(0.01)
ws.init(unique_id=bytearray(path.read_bytes()), rank=rank, size=2, device="cuda:0")
assert ws.my_pe() == rank
"""
    assert run([*RUN, *python(code + RING)])[0] == RING_OF_TWO


@needs("torch")
@pytest.mark.torch
def test_torchrun_with_and_without_a_process_group():
    code = ("ws.init()" + RING) * 2 + "import torch.distributed as dist\n"
    code += "dist.init_process_group('gloo')\nws.init(dist.group.WORLD)" + RING
    code += "last = dist.new_group([1])\nif dist.get_rank() == 1:\n    ws.init(last)\n"
    code += "    print(ws.my_pe(), ws.n_pes())\ndist.destroy_process_group()"
    out, _ = run([*TORCHRUN, "--no-python", *python(code)])
    assert out == sorted([*RING_OF_TWO * 3, "0 1"])


# Each of the inits that follow says whether it is taken, and leaves the job as it was.
AGAIN = """
def again(*arguments, **options):
    try:
        ws.init(*arguments, **options)
    except ws.Error as error:
        assert "call finalize first" in str(error), error
        return False
    ws.finalize()
    return True
"""


@needs_mpirun
@needs("mpi4py")
def test_a_second_init_with_another_communicator_raises():
    code = """
from mpi4py import MPI
world = MPI.COMM_WORLD
row, column = world.Split(world.rank // 2), world.Split(world.rank % 2)
ws.init(row)
assert again(row) and again(row.Dup())
assert not any((again(column), again(world), again(), again(MPI.COMM_SELF)))
"""
    out, _ = run([MPIRUN[0], "-n", "4", *python(AGAIN + code + RING)])
    assert out == sorted(RING_OF_TWO * 2)
    code = "from mpi4py import MPI\nws.init()\nassert again(MPI.COMM_WORLD) and again()\n"
    code += "assert not again(MPI.COMM_WORLD.Split(key=-ws.my_pe()))"
    assert run([*MPIRUN, *python(AGAIN + code + RING)])[0] == RING_OF_TWO


def test_a_second_init_with_another_id_place_or_device_raises(tmp_path):
    code = f"""
import os, pathlib, time
rank, path = int(os.environ["WARPSHMEM_RANK"]), pathlib.Path({str(tmp_path)!r}, "id")
if rank == 0:
    path.with_name("new").write_bytes(ws.unique_id())
    path.with_name("new").rename(path)
while not path.exists():
    time.sleep(0.01)
first = dict(unique_id=path.read_bytes(), rank=rank, size=2, device=0)
ws.init(**first)
assert again(**first) and again()
if rank == 1:  # alone, so an init that asked the others would hang
    for change in (dict(unique_id=ws.unique_id()), dict(rank=0), dict(size=3), dict(device=1)):
        assert not again(**first | change)
"""
    out, _ = run([*RUN, *python(AGAIN + code + RING + "assert not ws.is_initialized()")])
    assert out == RING_OF_TWO


def test_an_init_in_a_job_that_c_code_has_started():
    code = """
import ctypes
library = ctypes.CDLL(f"{ws.prefix()}/lib/libwarpshmem.so")
library.nvshmem_init()
try:
    ws.init(unique_id=ws.unique_id(), rank=0, size=1)
except ws.Error as error:
    assert "call nvshmem_finalize first" in str(error)
    ws.init()
"""
    assert run([*RUN, *python(code + RING + "library.nvshmem_finalize()")])[0] == RING_OF_TWO


@needs("torch")
@pytest.mark.torch
def test_a_second_init_with_another_process_group_raises():
    code = """
import torch.distributed as dist
ws.init()
dist.init_process_group("gloo")
both, alone = dist.new_group([0, 1]), [dist.new_group([rank]) for rank in (0, 1)][ws.my_pe()]
assert again(dist.group.WORLD) and again(both) and again() and not again(alone)
ws.finalize()
ws.init(alone)
assert again(alone) and not again(both) and not again()
ws.finalize()
ws.init(both)
"""
    code += RING + "dist.destroy_process_group()"
    assert run([*TORCHRUN, "--no-python", *python(AGAIN + code)])[0] == RING_OF_TWO


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"group": "world"}, TypeError, "group must be an mpi4py communicator"),
        ({"rank": 0}, TypeError, "go together"),
        ({"unique_id": b"short", "rank": 0, "size": 1}, ValueError, "128 bytes"),
        ({"unique_id": bytes(128), "rank": 2, "size": 2}, ValueError, "rank must be from 0 to 1"),
        ({"unique_id": bytes(128), "rank": 0, "size": 2}, ws.Error, "init_attr: .* id"),
        ({"device": "cpu"}, ValueError, "WARPSHMEM_BACKEND=cpu"),
    ],
)
def test_bad_arguments_of_init(arguments, kind, message):
    with pytest.raises(kind, match=message):
        ws.init(**arguments)
    assert not ws.is_initialized()


def test_a_failed_init_raises_on_every_pe_and_can_be_repeated():
    code = """
import os
os.environ["WARPSHMEM_TIMEOUT"] = "soon" if os.environ["WARPSHMEM_RANK"] == "1" else "30"
try:
    ws.init()
except ws.Error as error:
    print("WARPSHMEM_TIMEOUT" in str(error) and "soon" in str(error), flush=True)
os.environ["WARPSHMEM_TIMEOUT"] = "30"
ws.init()
"""
    out, _ = run([*RUN, *python(code + RING)])
    assert out == [*RING_OF_TWO, "True", "True"]


def test_views_outlive_finalize_and_then_give_the_memory_back():
    code = """
        import os, pathlib
        ws.init()
        on_gpu = ws.backend() == "cuda"
        xp = __import__("cupy" if on_gpu else "numpy")
        def is_mapped():
            return "warpshmem-heap" in pathlib.Path("/proc/self/maps").read_text()
        me, array = ws.my_pe(), ws.zeros(1 << 20, "int32")
        mine, theirs = xp.from_dlpack(array), xp.from_dlpack(ws.peer_view(array, 1 - me))
        mine[:] = me + 1
        ws.finalize()
        assert (int(mine.sum()), int(theirs.sum())) == (me + 1 << 20, 2 - me << 20)
        ws.init()
        for stale, message in ((array, "finalized"), (mine, "not symmetric")):
            try:
                ws.put(stale, mine, 0)
            except (ws.Error, ValueError) as error:
                print(message in str(error))
        assert int(xp.from_dlpack(ws.zeros(1 << 20, "int32")).sum()) == 0
        ws.finalize()
        assert int(theirs[-1]) == 2 - me and (on_gpu or is_mapped())
        del mine, theirs, stale
        assert not is_mapped()
        ws.init()
        survivor = xp.from_dlpack(ws.zeros(1))
        if me == 0:
            ws.finalize()
    """
    out, err = run([*RUN, *python(code)])
    assert (out, err) == (["True"] * 4, "")


@pytest.mark.parametrize(
    ("statement", "status", "text"),
    [
        ("1 / 0", 1, "ZeroDivisionError"),
        ("print('last words'); ws.global_exit(7)", 7, "last words"),
    ],
)
def test_one_pe_ends_a_blocked_job(statement, status, text):
    code = f"ws.init()\nflag = ws.zeros(1, int)\nif ws.my_pe() == 1: {statement}\n"
    code += "while not ws.test(flag, '==', 1): pass"
    out, err = run([*RUN, *python(code)], status)
    assert text in "\n".join([*out, err])


def interrupted(command):
    with started(command) as job:
        assert select.select([job.stdout], [], [], SECONDS)[0]
        assert job.stdout.readline() == "waiting\n"
        job.send_signal(signal.SIGINT)
        out, err = job.communicate(timeout=20)
    return job.returncode, out, err


BLOCKED = """
import threading
ws.init()
flag = ws.zeros(1, int)
if ws.my_pe() == 0:
    threading.Timer(0.3, print, ["waiting"], {"flush": True}).start()
"""


@pytest.mark.parametrize("launcher", [[], RUN], ids=["alone", "launched"])
def test_ctrl_c_ends_a_blocked_job(launcher):
    code = BLOCKED + "ws.wait_until(flag, '==', 1)\nws.synchronize()"
    status, _, err = interrupted([*launcher, *python(code)])
    assert status in (-signal.SIGINT, 1)  # 1 if a PE sees the other's death first
    assert "warpshmem: interrupted while waiting" in err


def test_ctrl_c_is_an_exception_between_calls():
    code = """
import time
try:
    while True: ws.barrier()
except KeyboardInterrupt:
    time.sleep(0.7)
    print("caught", ws.fetch(flag, 0))
"""
    assert interrupted(python(BLOCKED + code)) == (0, "caught 0\n", "")


def test_a_profiler_sees_a_range_for_each_call():
    profiler = Path(ws.prefix(), "lib", "libfake_profiler.so")
    if not profiler.exists():
        pytest.skip("built without NVTX")
    code = "ws.init(); a = ws.zeros(1); ws.put(a, a, 0); ws.barrier()"
    _, err = run(python(code), NVTX_INJECTION64_PATH=str(profiler))
    for call in ("nvshmem_calloc", "nvshmemx_putmem_on_stream", "nvshmemx_barrier_on_stream"):
        assert f"push warpshmem {call}\npop warpshmem\n" in err
    assert err.count("push ") == err.count("pop ")


@needs("torch")
@pytest.mark.torch
def test_without_the_custom_ops_a_compiled_call_is_a_graph_break():
    code = """
    import torch
    ws.init()
    inbox = torch.from_dlpack(ws.zeros(1))

    @torch.compile(backend="aot_eager")
    def step(x):
        ws.put(inbox, x + 1, 0)
        ws.barrier()
        return inbox * 2

    assert [step(torch.full_like(inbox, n)).item() for n in (1, 2)] == [4, 6]
    """
    run(python(code))


def python_blocks():
    """Each is a whole program."""
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("python", "torch-compile"))
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        modules = [name for name in ("torch", "cupy") if re.search(rf"(import|from) {name}", code)]
        marks = [needs(name) for name in modules] + [pytest.mark.torch] * ("torch" in modules)
        yield pytest.param(code, marks=marks + [pytest.mark.gpu] * ("cupy" in modules))


@pytest.mark.parametrize("code", [*python_blocks()], ids=lambda code: str(len(code)))
def test_the_manuals_programs_run(code):
    assert "assert " in code
    run([*RUN, sys.executable, "-c", code])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("torch_all_reduce", marks=[needs("torch"), pytest.mark.torch]),
        pytest.param("torch_put_signal", marks=[needs("torch"), pytest.mark.torch]),
        pytest.param("cupy_kernel", marks=[needs("cupy"), pytest.mark.gpu]),
    ],
)
def test_examples(name):
    example = ROOT / "examples" / "python" / f"{name}.py"
    launcher = TORCHRUN if name.startswith("torch") else [*RUN, sys.executable]
    out, _ = run([*launcher, str(example)])
    assert len(re.findall(r"PE [01] of 2[^\n]*?: ok", "\n".join(out))) == 2, out
    assert len(example.read_text().splitlines()) < 40
