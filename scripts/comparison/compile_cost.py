"""The command `compile`: what programs cost to compile, and a small one in registers."""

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
TYPES = {name: name for name in ("float", "double", "short", "int", "long")}
TYPES |= {name: f"{name}_t" for name in ("uint8", "uint32", "size")}
SCOPES = {"": "nvshmem", "_warp": "nvshmemx", "_block": "nvshmemx"}


def many_kernels() -> str:
    """A kernel of collectives for each type and scope, as a template library has."""
    kernels = [
        f"__global__ void {name}_kernel{scope}({ctype}* to, const {ctype}* from, size_t n) {{\n"
        f"  {prefix}_{name}_broadcast{scope}(NVSHMEM_TEAM_WORLD, to, from, n, 0);\n"
        f"  {prefix}_{name}_sum_reduce{scope}(NVSHMEM_TEAM_WORLD, to, from, n);\n}}\n"
        for name, ctype in TYPES.items()
        for scope, prefix in SCOPES.items()
    ]
    return "".join(["#include <nvshmem.h>\n#include <nvshmemx.h>\n", *kernels, "int main() {}\n"])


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
        source.write_text(many_kernels())
        for library in flags if args.many_kernels else ():
            start = time.monotonic()
            nvcc(args.arch, source, *flags[library], "-o", program)
            costs[library]["many_kernels_seconds"] = time.monotonic() - start
    write_json(args.json, costs)

    seconds = {name: round(statistics.median(cost["seconds"]), 2) for name, cost in costs.items()}
    registers, stack = ({n: costs[n][key] for n in costs} for key in ("registers", "stack_bytes"))
    fast = "?" if args.ours_only else seconds[OURS] <= 0.4 * seconds[NVSHMEM.name]
    table = [
        {"what": "compile and link, s", **seconds, "target": "<= 0.4x", "holds": fast},
        {"what": "int_p registers", **registers, "target": "<= 32", "holds": registers[OURS] <= 32},
        {"what": "int_p stack, B", **stack, "target": "0", "holds": stack[OURS] == 0},
    ]
    if args.many_kernels:
        taken = {name: round(cost["many_kernels_seconds"], 1) for name, cost in costs.items()}
        table.append({"what": f"{len(TYPES) * len(SCOPES)} collective kernels, s", **taken})
    print_table(table, what=args.arch, **{n: n for n in costs}, target="target", holds="holds")
    return 0
