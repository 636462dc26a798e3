"""Whole programs: launchers, the life cycle, the build, examples and the benchmark."""

import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import ROOT, RUN, run
from programs import ON_GPU, OVER_PROXY, program, torchrun

import warpshmem.torch


def test_destroy_and_init_again_under_torchrun():
    out, _ = run([*torchrun(2, "--no-python"), *program("""
        import torch.distributed._symmetric_memory as symm_mem
        symm_mem.set_backend("WARPSHMEM")
        kept = []
        for turn in range(3):
            dist.init_process_group("warpshmem")
            kept.append(symm_mem.empty(4, device=DEVICE).fill_(turn))
            symm_mem.rendezvous(kept[-1], dist.group.WORLD).barrier()
            say(turn, total(), total(dist.new_group()))
            dist.destroy_process_group()
            assert not ws.is_initialized()
        assert [tensor.sum().item() for tensor in kept] == [0, 4, 8]
        """)])  # fmt: skip
    assert out == [f"{turn} 3 3" for turn in range(3) for _ in range(2)]


def test_restarted_workers_do_not_meet_their_old_keys():
    out, _ = run([*torchrun(2, "--max-restarts=1", "--no-python"), *program("""
        dist.init_process_group("warpshmem")
        group = dist.new_group()
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank() == 1:
            time.sleep(1)
            os._exit(3)
        say(total(group))
        dist.destroy_process_group()
        """)])  # fmt: skip
    assert out == ["3", "3"]


def test_mpirun_and_an_exit_without_destroy():
    out, _ = run(["mpirun", "-n", "2", *program("""
        dist.init_process_group("warpshmem", "warpshmem://")
        group = dist.group.WORLD.split_group([0, 1], group_name="collected")
        group.allreduce([torch.ones(1, device=DEVICE)]).wait()
        if dist.get_rank() == 0:
            del group
            gc.collect()
        work = dist.all_reduce(torch.ones(1, device=DEVICE), async_op=True)
        say(total(), work.get_future().then(lambda done: done.value()[0] + 1).wait().item())
        """)])  # fmt: skip
    assert out == ["3 3.0"] * 2


def test_beside_gloo(tmp_path):
    out, err = run([*torchrun(3, "--no-python"), *program("""
        dist.init_process_group("cpu:gloo,cuda:warpshmem")
        say("mixed", total(device="cpu"), total())
        # As device_id= would, which needs a GPU.
        dist.group.WORLD.bound_device_id = torch.device("cuda", ws.device() or 0)
        part = dist.split_group(split_ranks=[[0, 2], [1]])
        tensor = torch.tensor([dist.get_rank() + 1], device=DEVICE)
        part._get_backend(torch.device("cuda")).allreduce([tensor]).wait()
        say("split", total(part, "cpu"), tensor.item())
        dist.new_group([0, 1])
        dist.destroy_process_group()

        place = {"rank": int(os.environ["RANK"]), "world_size": 3}
        dist.init_process_group("gloo", f"file://{sys.argv[1]}", **place)
        pair = dist.new_group([1, 2], backend="warpshmem")
        if dist.get_rank() != 0:
            say("pair", total(pair))
        if dist.get_rank() == 1:
            try:
                dist.new_group([0, 1], backend="warpshmem", use_local_synchronization=True)
            except ws.Error as error:
                say("refused", "warpshmem.init() on all ranks" in str(error))
        dist.barrier()
        dist.destroy_process_group()
        """), str(tmp_path / "store")])  # fmt: skip
    assert out[:6] == ["mixed 6 6"] * 3 + ["pair 5"] * 2 + ["refused True"]
    assert out[6:] == ["split 2 2", "split 4 4", "split 4 4"]
    assert "No backend of type" not in err


def test_torchs_debug_wrapper():
    out, _ = run([*RUN, *program("""
        dist.init_process_group("warpshmem", "warpshmem://")
        say(total())
        dist.barrier()
        dist.destroy_process_group()
        """)], TORCH_DISTRIBUTED_DEBUG="DETAIL")  # fmt: skip
    assert out == ["3", "3"]


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_device_id_makes_a_mesh_by_splitting():
    out, _ = run([*torchrun(4, "--no-python"), *program("""
        from torch.distributed.device_mesh import init_device_mesh
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        dist.init_process_group("cpu:gloo,cuda:warpshmem", device_id=device)
        assert ws.device() == device.index
        mesh, pair = init_device_mesh("cuda", (2, 2)), dist.new_group([0, 3])
        say(total(mesh.get_group(0), device), total(mesh.get_group(1), "cpu"))
        assert dist.get_rank() in (1, 2) or total(pair, device) == 5
        dist.destroy_process_group()
        """)])  # fmt: skip
    assert out == ["4 3", "4 7", "6 3", "6 7"]


def test_an_exception_is_shown_before_destroy_waits():
    _, err = run([*RUN, *program("""
        dist.init_process_group("warpshmem", "warpshmem://")
        dist.group.WORLD.set_timeout(timedelta(seconds=3))
        try:
            assert dist.get_rank() == 0, "the first cause"
            total()
        finally:
            dist.destroy_process_group()
        """)], status=1)  # fmt: skip
    assert "AssertionError: the first cause" in err


def test_too_many_teams_is_an_error_on_all_ranks():
    out, _ = run([*RUN, *program("""
        dist.init_process_group("warpshmem", "warpshmem://")
        for _ in range(4):
            group = dist.new_group()
            total(group)
            dist.destroy_process_group(group)
        total(dist.new_group())
        try:
            total(dist.new_group())
        except dist.DistBackendError as error:
            say("raise NVSHMEM_MAX_TEAMS" in str(error), total())
        try:
            call = dist.recv if dist.get_rank() else dist.send
            call(torch.ones(1, device=DEVICE), 1 - dist.get_rank())
        except dist.DistBackendError as error:
            say("each peer" in str(error) and "NVSHMEM_MAX_TEAMS" in str(error), total())
        dist.destroy_process_group()
        """)], NVSHMEM_MAX_TEAMS="8")  # fmt: skip
    assert out == ["True 3"] * 4


def test_processes_that_start_at_once_compile_once(built, tmp_path):
    compiler = tmp_path / "a compiler"
    compiler.write_text(
        f'#!/bin/bash\necho "$1" >>"{tmp_path}/calls"\nsleep 3\ncp "{built}" "${{@: -1}}"\n'
    )
    compiler.chmod(0o755)
    settings = {"CXX": shlex.quote(str(compiler)), "TORCH_EXTENSIONS_DIR": str(tmp_path / "a b")}
    load = program("say(warpshmem.torch._extension.load().ALIGNMENT)")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run(load, **settings)[0], range(3)))
    assert results == [["512"]] * 3
    assert (tmp_path / "calls").read_text().split().count("-shared") == 1


def test_a_failed_build_names_its_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    for compiler, text in [("/no/compiler", "cannot run /no/compiler"), ("false", "it failed")]:
        monkeypatch.setenv("CXX", compiler)
        with pytest.raises(warpshmem.Error, match=text):
            warpshmem.torch.build()
    assert not list(tmp_path.rglob("*.so"))
    (tmp_path / "file").touch()
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "file"))
    with pytest.raises(warpshmem.Error, match="set TORCH_EXTENSIONS_DIR"):
        warpshmem.torch.build()


def test_the_manuals_first_program():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.S)[1]
    out, _ = run([*torchrun(2, "--no-python"), sys.executable, "-c", code])
    assert "".join(out).count("3.0") == 2


@pytest.mark.parametrize("settings", [{}, OVER_PROXY], ids=["p2p", "proxy"])
@pytest.mark.parametrize("ranks", [2, 4])
def test_models(ranks, settings):
    """In one job, since to import transformers takes longer than the rest."""
    out, _ = run([*torchrun(ranks, "--no-python"), *program("""
        import runpy
        folder = sys.argv[1]
        for name, *kinds in (["llama_generation.py"], ["llama_training.py", "ddp", "fsdp2"]):
            sys.argv[1:] = kinds
            runpy.run_path(f"{folder}/{name}", run_name="__main__")
        """), str(ROOT / "examples/python")], **settings)  # fmt: skip
    print(*out, sep="\n")
    kinds = [line.partition(f" on {ranks} ranks: ")[0] for line in out if line.endswith(": ok")]
    assert kinds == ["ddp", "fsdp2", "tensor parallel"]


def test_the_benchmark_checks_its_results():
    small = "--peers gloo --hidden 512 --layers 1 --batches 1 3 --samples 1 --calls 1"
    out, _ = run([*torchrun(2), str(ROOT / "perftest/torch_backend.py"), *small.split()])
    cases = {line.partition(",")[0] for line in out if re.search(",warpshmem,.*,ok$", line)}
    assert cases == {"decode/1", "decode/3", "ddp", "fsdp2", "host"}
