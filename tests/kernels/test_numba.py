"""Numba's real compiler, NVRTC and nvJitLink, with no GPU."""

import re
import types

import numba_kernels as kernels
import pytest
from numba import cuda
from numba.core.errors import TypingError
from numba.cuda.types import complex64, float16, float32, float64, int8, int32, int64, uint64
from numba_cubins import exports_our_state, link

import warpshmem as ws
import warpshmem.numba as wn
from warpshmem import _core, _job, _kernel_calls, _kernels, _numba_calls

pytestmark = pytest.mark.filterwarnings("error:NVRTC")


def test_it_has_every_call():
    assert [name for name in _kernel_calls.OPERATIONS if not hasattr(wn, name)] == []


def test_calls_are_inlined_and_keep_every_route():
    code = link(kernels.count, int64[::1], int64[::1], output="ptx").decode()
    assert re.search(r"ld\.const.*warpshmem_module_state", code)
    assert re.search(r"(atom|red)\.\S*sys\S*add", code) and "12345" in code
    assert "st.mmio.relaxed.sys" in code
    assert not re.search(r"\bcall(\.uni)?\s", code)


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (kernels.transfers, (complex64[:, ::1], complex64[::1], uint64[::1])),
        (kernels.scalars, (float16[::1],) * 3),
        (kernels.scalars, (cuda.types.bfloat16[::1],) * 3),
        (kernels.scalars, (int8[::1],) * 3),
        (kernels.store_through_view, (int32[::1], int64[::1])),
        (kernels.collectives, (float32[::1],) * 3),
    ],
)
def test_the_cubin_exports_the_state(kernel, signature, tmp_path):
    assert exports_our_state(link(kernel, *signature), tmp_path)


@cuda.jit
def put(dest, source):
    wn.put(dest, source, 1, 0)


@pytest.mark.parametrize(
    ("dest", "message"),
    [
        (
            float32[:],
            "put: dest must be a pointer or a contiguous array, not array(float32, 1d, A)",
        ),
        (float64[::1], "put: dest holds float64, but source holds float32"),
    ],
)
def test_mistakes_are_named_when_the_kernel_compiles(dest, message):
    with pytest.raises(TypingError, match=re.escape(message)):
        link(put, dest, float32[::1])


def test_a_loaded_kernel_is_attached_until_it_is_unloaded(monkeypatch):
    attached, source, code = [], _numba_calls._Entries(), types.SimpleNamespace(handle=77)
    monkeypatch.setattr(_core, "attach_library", attached.append)
    with pytest.raises(ws.Error, match=r"call warpshmem\.init\(\) first"):
        source.setup_callback(code)
    monkeypatch.setattr(_job, "running", types.SimpleNamespace(device=0))
    source.setup_callback(code)
    _kernels.attach_kept()
    source.teardown_callback(code)
    _kernels.attach_kept()
    assert attached == [77, 77]
