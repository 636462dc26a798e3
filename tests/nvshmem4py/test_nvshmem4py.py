"""NVIDIA's nvshmem4py, as pip installs it, on our CPU backend."""

import re
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from jobs import ROOT, run

import warpshmem as ws

HERE = Path(__file__).parent
ON_US = [sys.executable, "-m", "warpshmem.nvshmem4py"]
NVIDIAS = Path(sysconfig.get_path("purelib"), "nvidia/nvshmem/lib/libnvshmem_host.so.3")


def program(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def test_an_unchanged_program_runs_its_host_calls_on_us():
    out, _ = run(["mpirun", "-n", "2", *ON_US, str(HERE / "host_calls.py")])
    assert len(re.findall(r"PE [01] of 2 on warpshmem .*?: ok", "\n".join(out))) == 2, out


@pytest.mark.parametrize(
    ("first", "name"), [("warpshmem", "NVSHMEM"), ("warpshmem.nvshmem4py", "warpshmem")]
)
def test_only_the_step_itself_changes_the_library(first, name):
    out, _ = run(program(f"import {first}, nvshmem.core; print(nvshmem.core.get_name())"))
    assert out[0].startswith(name)


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_a_library_that_links_nvidias_keeps_it(tmp_path, is_loaded_first):
    """As PyTorch's does."""
    source = "void nvshmem_info_get_name(char*); void name(char* n) { nvshmem_info_get_name(n); }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", NVIDIAS, "-o", tmp_path / "user.so"]
    subprocess.run([*command, f"-Wl,-rpath,{NVIDIAS.parent}"], input=source, text=True, check=True)
    steps = [f"user = ctypes.CDLL('{tmp_path}/user.so')", "import warpshmem.nvshmem4py"]
    out, _ = run(
        program(f"""
            import ctypes
            {"; ".join(steps if is_loaded_first else reversed(steps))}
            import nvshmem.core
            ours, theirs = nvshmem.core.get_name(), ctypes.create_string_buffer(256)
            user.name(theirs)
            print(ours.split()[0], theirs.value.decode().split()[0])
        """)
    )
    assert out == ["warpshmem NVSHMEM"]


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ("import nvshmem.core", "nvshmem.core has already been imported"),
        (f"import ctypes; ctypes.CDLL('{NVIDIAS}', ctypes.RTLD_GLOBAL)", "NVIDIA's NVSHMEM has"),
    ],
)
def test_a_step_that_comes_too_late_is_refused(before, cause):
    _, err = run(program(f"{before}; import warpshmem.nvshmem4py"), status=1)
    assert f"ImportError: {cause}" in err and "import warpshmem.nvshmem4py first" in err


def test_the_program_starts_as_python_would_start_it(tmp_path):
    (tmp_path / "beside.py").write_text("")
    main = tmp_path / "main.py"
    main.write_text("import sys, beside, warpshmem.nvshmem4py\nprint(__name__, *sys.argv)\nexit(7)")
    expected = [f"__main__ {main} -m --help a b"]
    assert run([*ON_US, str(main), "-m", "--help", "a b"], status=7)[0] == expected
    paths = f"{tmp_path}:{Path(ws.prefix()).parent}"
    assert run([*ON_US, "-m", "main", "-m", "--help", "a b"], 7, PYTHONPATH=paths)[0] == expected
    assert "there is no file absent.py" in run([*ON_US, "absent.py"], status=2)[1]
    assert "name the program" in run(ON_US, status=2)[1]


def test_its_kernels_get_our_headers_and_bitcode(tmp_path):
    out, _ = run(
        program(f"""
            import pathlib, sys
            sys.path += ["{ROOT}/examples/python", "{ROOT}/tests/kernels"]
            import warpshmem.nvshmem4py
            import nvshmem.core, numba, numba_cubins, with_nvshmem4py
            cubin = numba_cubins.link(with_nvshmem4py.shift_and_sum, *[numba.float32[::1]] * 3)
            assert numba_cubins.exports_our_state(cubin, pathlib.Path("{tmp_path}"))
            print(nvshmem.core.find_device_bitcode_library())
        """)
    )
    assert Path(out[0]).samefile(f"{ws.prefix()}/lib/libnvshmem_device.bc")
