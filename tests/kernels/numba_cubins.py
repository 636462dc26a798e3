"""Compiles and links a Numba kernel for sm_90, with no driver."""

import re
import subprocess
import types
from unittest import mock

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda

SM_90 = types.SimpleNamespace(compute_capability=(9, 0))


def link(kernel, *signature, output="cubin"):
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=SM_90):
        (own, *others), _ = cuda.compile_all(
            kernel.py_func, signature, device=False, abi="numba", cc=SM_90.compute_capability
        )
    options = LinkerOptions(arch="sm_90", link_time_optimization=True, ptx=output == "ptx" or None)
    return Linker(ObjectCode.from_ltoir(own), *others, options=options).link(output).code


def exports_our_state(cubin, folder):
    (folder / "kernel.cubin").write_bytes(cubin)
    symbols = subprocess.check_output(["readelf", "-sW", folder / "kernel.cubin"], text=True)
    return bool(re.search(r"OBJECT +(GLOBAL|WEAK) .* warpshmem_module_state$", symbols, re.M))
