"""The command `compile`: what a small program costs to compile, and in registers."""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

from .libraries import NVSHMEM, OURS, ROOT, nvcc
from .results import Record, print_table, write_json

SMALL_PROGRAM = """#include <nvshmem.h>
#include <nvshmemx.h>
extern "C" __global__ void int_p(int* to, int pe) { nvshmem_int_p(to, 1, pe); }
__global__ void put(int* to, size_t n, int pe) { nvshmemx_int_put_nbi_block(to, to + n, n, pe); }
__global__ void add(int* to, int pe) { to[1] = nvshmem_int_atomic_fetch_add(to, 1, pe); }
__global__ void await(uint64_t* flag) { nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, 1); }
__global__ void barrier() { nvshmemx_barrier_all_block(); }
int main() { nvshmem_init(); nvshmem_finalize(); }
"""


def int_p_resources(usage: str) -> tuple[int, int]:
    """Registers and stack. Under -rdc only the linker's figures include the functions called."""
    if linked := re.search(r"for 'int_p':\n.*used (\d+) registers.* (\d+) stack", usage):
        return int(linked[1]), int(linked[2])
    if whole := re.search(r"for int_p\n *(\d+) bytes stack.*\n.*Used (\d+) registers", usage):
        return int(whole[2]), int(whole[1])
    raise ValueError(f"nvcc did not report the kernel int_p:\n{usage}")


def command_compile(args: argparse.Namespace) -> int:
    flags = {OURS: [f"-I{ROOT}/device/include", f"-L{args.build}/lib", "-lwarpshmem"]}
    if not args.ours_only:
        flags[NVSHMEM.name] = NVSHMEM.flags()
    costs: dict[str, Record] = {library: {"seconds": []} for library in flags}
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "small.cu"), Path(scratch, "small")
        source.write_text(SMALL_PROGRAM)
        for library in list(flags) * args.rounds:
            start, cost = time.monotonic(), costs[library]
            usage = nvcc(args.arch, "--resource-usage", source, *flags[library], "-o", program)
            cost["seconds"].append(time.monotonic() - start)
            cost["registers"], cost["stack_bytes"] = int_p_resources(usage)
    write_json(args.json, costs)

    seconds = {name: round(statistics.median(cost["seconds"]), 2) for name, cost in costs.items()}
    registers, stack = ({n: costs[n][key] for n in costs} for key in ("registers", "stack_bytes"))
    fast = "?" if args.ours_only else seconds[OURS] <= 0.4 * seconds[NVSHMEM.name]
    table = [
        {"what": "compile and link, s", **seconds, "target": "<= 0.4x", "holds": fast},
        {"what": "int_p registers", **registers, "target": "<= 32", "holds": registers[OURS] <= 32},
        {"what": "int_p stack, B", **stack, "target": "0", "holds": stack[OURS] == 0},
    ]
    print_table(table, what=args.arch, **{n: n for n in costs}, target="target", holds="holds")
    return 0
