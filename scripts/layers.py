"""Fails on an #include that points up the layers, or from one transport to another."""

import os
import re
import sys
from pathlib import Path

DEVICE = "device/include/warpshmem"
# A folder may include itself, and those of earlier rows. Those of one row are independent.
LAYERS = [
    *([f"{DEVICE}/{name}"] for name in ("types", "primitives", "state", "operations", "copy")),
    *([f"{DEVICE}/{name}"] for name in ("transport", "collectives", "tiles", "api")),
    ["device/include"],
    [f"{DEVICE}/compat", "device/bitcode"],
    *([f"runtime/{name}"] for name in ("base", "net", "control", "bootstrap", "topology", "cuda")),
    ["runtime/heap"],
    ["transports"],
    ["transports/p2p", "transports/ibgda", "transports/proxy"],
    ["core/collectives"],
    *([f"core/{name}"] for name in ("backend", "routing", "memory", "team", "monitor", "job")),
    ["core/storage"],
    ["core/api"],
    ["moe"],
    ["examples", "tools"],
    ["perftest", "python"],
    ["tests"],
]
ROWS = {Path(folder): row for row, folders in enumerate(LAYERS) for folder in folders}


def layer_of(file: Path) -> Path | None:
    return next((folder for folder in file.parents if folder in ROWS), None)


def faults_in(file: Path) -> list[str]:
    """`file` is relative to the root, which is the current folder."""
    own = layer_of(file)
    if own is None:
        return [f"{file}: its folder has no row in scripts/layers.py"]
    faults = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if not (include := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)):
            continue
        places = (file.parent, Path(), Path("device/include"))
        paths = (Path(os.path.normpath(place / include[1])) for place in places)
        other = next((layer_of(path) for path in paths if path.is_file()), None)
        if other is not None and other != own and ROWS[other] >= ROWS[own]:
            faults.append(f"{file}:{number}: {own} may not include {other}, which is not below it")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults_in(Path(name))) or None)
