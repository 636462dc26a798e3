"""Times a file's way to the GPU beside cupy.fromfile, KvikIO and plain reads with O_DIRECT.

With --safetensors it times a checkpoint's way from the page cache beside the safetensors package.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import inspect
import itertools
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import warpshmem as ws

MIB = 2**20
NO_FILES_HERE = ("/proc", "/sys", "/dev", "/run")


def say(*words: object) -> None:
    print(*words, flush=True)


def rate(action: Callable[[], object], nbytes: int) -> float:
    """In GB/s."""
    cupy = sys.modules.get("cupy")
    settle = cupy.cuda.Device().synchronize if cupy else lambda: None
    settle()
    start = time.perf_counter()
    action()
    settle()
    return nbytes / 1e9 / (time.perf_counter() - start)


def summary(rates: list[float]) -> str:
    spread = f"{min(rates):.2f} to {max(rates):.2f}"
    return f"{statistics.median(rates):.2f} GB/s (median of {len(rates)}; {spread})"


def within(seconds: float, most: int) -> Iterator[int]:
    """Rounds: at least one, and no more once the next would pass the time."""
    start = time.monotonic()
    for done in range(most):
        if done and (time.monotonic() - start) * (done + 1) / done > seconds:
            return
        yield done


def tuned(threads: int, chunk_kib: int) -> contextlib.AbstractContextManager[object]:
    settings = {"WARPSHMEM_FILE_THREADS": str(threads), "WARPSHMEM_FILE_CHUNK": f"{chunk_kib}k"}
    return mock.patch.dict(os.environ, settings)


def status_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def read_plainly(path: str, nbytes: int, threads: int, chunk_kib: int) -> None:
    """Each thread reads into one buffer of its own again and again, and copies nothing."""
    chunk, descriptor = chunk_kib * 1024, os.open(path, os.O_RDONLY | os.O_DIRECT)
    offsets = iter(range(0, nbytes, chunk))

    def work(_: int) -> int:
        with mmap.mmap(-1, chunk + 2 * MIB, mmap.MAP_PRIVATE) as buffer:
            with contextlib.suppress(OSError):
                buffer.madvise(mmap.MADV_HUGEPAGE)
            with memoryview(buffer)[:chunk] as view:
                return sum(os.preadv(descriptor, [view], offset) for offset in offsets)

    with ThreadPoolExecutor(threads) as pool:
        total = sum(pool.map(work, range(threads)))
    os.close(descriptor)
    if total < nbytes:
        raise OSError(f"read {total} of {nbytes} bytes")


class Benchmark:
    def __init__(self, xp: ModuleType, path: str, nbytes: int, seconds: float) -> None:
        self.xp, self.path, self.nbytes, self.seconds = xp, path, nbytes, seconds
        self.data = xp.arange(nbytes // 8, dtype="uint64")
        self.data *= xp.uint64(0x9E3779B97F4A7C15)  # so that no layer can compress it
        self.out = xp.empty_like(self.data)
        # These compile their kernels before memory is measured.
        self.out.fill(0)
        self.check(self.data)

    def check(self, array: Any) -> None:  # noqa: ANN401
        if not bool((array == self.data[: array.size]).all()):
            raise SystemExit("WRONG DATA")

    def read(self, nbytes: int, engine: str = "auto") -> float:
        out = self.out[: nbytes // 8]
        out.fill(0)
        speed = rate(lambda: ws.fromfile(self.path, out=out, engine=engine, progress=False), nbytes)
        self.check(out)
        return speed

    def read_plainly(self, nbytes: int, shape: tuple[int, int]) -> float:
        return rate(lambda: read_plainly(self.path, nbytes, *shape), nbytes)

    def save_and_read(self) -> float:
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = status_mib("VmRSS")
        speed = rate(lambda: ws.tofile(self.data, self.path, progress=False), self.nbytes)
        say(f"save, synced, first call: {speed:.2f} GB/s;", ws.last_file_report())
        speed = self.read(self.nbytes)
        say(f"first read: {speed:.2f} GB/s;", ws.last_file_report())
        say(f"TARGET host memory, at most 256 MiB: {status_mib('VmHWM') - before:.0f} MiB more")
        return speed

    def uncached(self, speed: float) -> None:
        shapes = [(16, 2048), (8, 4096), (32, 1024), (4, 8192), (8, 1024), (16, 4096), (32, 2048)]
        part = min(self.nbytes, max(int(speed * 0.3e9) // (32 * MIB), 4) * 32 * MIB)
        plain = {}
        for index in within(self.seconds * 0.15, len(shapes)):
            shape = shapes[index]
            with tuned(*shape):
                self.read(min(part, shape[0] * shape[1] * 1024), "uncached")  # pins its stages
                speed = self.read(part, "uncached")
            plain[shape] = self.read_plainly(part, shape)
            say(f"  uncached {shape[0]} x {shape[1]} KiB: {speed:.2f}, plain {plain[shape]:.2f}")
        best = max(plain, key=plain.__getitem__)
        self.read(min(self.nbytes, 128 * MIB), "uncached")
        ours, theirs = [], []
        for _ in within(self.seconds * 0.25, 5):
            ours.append(self.read(self.nbytes))
            theirs.append(self.read_plainly(self.nbytes, best))
        say("uncached:", summary(ours), ws.last_file_report())
        say(f"plain O_DIRECT, {best[0]} x {best[1]} KiB:", summary(theirs))
        ratio = statistics.median(ours) / statistics.median(theirs)
        say(f"TARGET uncached, at least 0.9 of plain: {ratio:.2f}")

    def cached(self) -> None:
        xp = self.xp
        self.read(self.nbytes, "cached")
        ours = [self.read(self.nbytes) for _ in within(self.seconds * 0.05, 7)]
        say("cached:", summary(ours), ws.last_file_report())
        whole, theirs = [], []
        for _ in within(self.seconds * 0.12, 3):
            whole.append(rate(lambda: ws.fromfile(self.path, "uint64", like=xp), self.nbytes))
            theirs.append(rate(lambda: xp.fromfile(self.path, "uint64"), self.nbytes))
        say("cached, into a new array:", summary(whole))
        say(f"{xp.__name__}.fromfile:", summary(theirs))
        ratio = statistics.median(whole) / statistics.median(theirs)
        say(f"TARGET cached, at least 3 times {xp.__name__}.fromfile: {ratio:.1f}")
        lines = kvikio_apart(xp, self.path, self.seconds * 0.3)
        if rates := [float(line.split(": ")[1].split()[0]) for line in lines if "GB/s" in line]:
            ratio = statistics.median(ours) / max(rates)
            say(f"TARGET cached, at least 1 of KvikIO's best: {ratio:.2f}")

    def sweep(self) -> None:
        shapes = list(itertools.product((1024, 4096, 2048, 512, 256), (16, 12, 8, 24)))
        for index in within(self.seconds * 0.2, len(shapes)):
            chunk, threads = shapes[index]
            with tuned(threads, chunk):
                rates = [self.read(self.nbytes, "cached") for _ in range(3)]
            say(f"  cached {threads} x {chunk} KiB:", summary(rates))


def kvikio_apart(xp: ModuleType, path: str, seconds: float) -> list[str]:
    """In a process of its own, and a folder where cuFile may leave its log."""
    command = [
        sys.executable,
        os.path.abspath(__file__),
        "--kvikio",
        path,
        "--library",
        xp.__name__,
    ]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        try:
            subprocess.run(
                command, cwd=folder, stdout=output, stderr=output, timeout=seconds, check=True
            )
        except subprocess.SubprocessError as error:
            say(f"KvikIO did not finish: {error}")
        output.seek(0)
        text = output.read()
        say(text[-3000:].rstrip())
        return text.splitlines()


def time_kvikio(xp: ModuleType, path: str) -> None:
    try:
        kvikio, defaults = map(importlib.import_module, ("kvikio", "kvikio.defaults"))
    except ImportError as error:
        say("no KvikIO:", error)
        return
    out = xp.empty(os.path.getsize(path), "uint8")

    def read() -> None:
        with kvikio.CuFile(path, "r") as file:
            if file.read(out) != out.size:
                raise SystemExit("KvikIO's read is short")

    for name, settings in [
        ("as installed", {}),
        ("16 threads", {"num_threads": 16}),
        ("16 threads, 1 MiB tasks", {"num_threads": 16, "task_size": MIB}),
        ("8 threads", {"num_threads": 8, "task_size": 4 * MIB}),
    ]:
        for setting, value in settings.items():
            defaults.set(setting, value)
        read()
        rates = [rate(read, out.size) for _ in within(1, 5)]
        say(f"KvikIO {kvikio.__version__}, {name}:", summary(rates))


def try_cufile(xp: ModuleType, first: str) -> None:
    """On one folder of each file system that takes a temporary file."""
    mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines()]
    places = [(folder, kind) for folder, kind in mounts if not folder.startswith(NO_FILES_HERE)]
    data, seen = xp.arange(2 * MIB + 1, dtype="uint64"), set()
    for folder, kind in [(first, "the benchmark's"), ("/dev/shm", "tmpfs"), *places]:
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as own:
            if (device := os.stat(own).st_dev) in seen:
                continue
            seen.add(device)
            try:
                ws.tofile(data, f"{own}/data", engine="cufile")
                back = ws.fromfile(f"{own}/data", "uint64", like=xp, engine="cufile")
                verdict = "ok" if bool((back == data).all()) else "WRONG DATA"
                say(f"cuFile on {folder} ({kind}): {verdict};", ws.last_file_report())
            except OSError as error:
                say(f"cuFile on {folder} ({kind}):", str(error).partition('": ')[2])


def llama_like(torch: ModuleType, nbytes: int, device: str) -> dict[str, Any]:
    """Layers of a Llama with 1 billion parameters, cut off at `nbytes`."""
    layer = {"q": 2048, "k": 256, "v": 256, "o": 2048, "gate": 5632, "up": 5632, "down": 5632}
    layer |= {"norm1": 1, "norm2": 1}
    tensors, rows_left = {}, nbytes // 4096
    for index, (name, rows) in enumerate(itertools.cycle(layer.items())):
        if rows_left == 0:
            break
        tensor = torch.randn(min(rows, rows_left), 2048, dtype=torch.bfloat16, device=device)
        tensors[f"layers.{index // len(layer)}.{name}"] = tensor
        rows_left -= len(tensor)
    return tensors


def time_safetensors(path: str, nbytes: int, seconds: float) -> None:
    torch, package = map(importlib.import_module, ("torch", "safetensors.torch"))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = llama_like(torch, nbytes, device)
    package.save_file(tensors, path)
    say(f"{len(tensors)} tensors, {nbytes // MIB} MiB, from the page cache to {device}")
    if device == "cpu":
        say("with no GPU, the package's mmap only maps the file, so the figures do not compare")

    like = torch.empty(0, device=device)
    ours = functools.partial(ws.load, path, like=like, progress=False)
    theirs = functools.partial(package.load_file, path, device)
    loaders: dict[str, Callable[[], dict[str, Any]]] = {"warpshmem": ours}
    if "backend" in inspect.signature(package.load_file).parameters:
        for backend in ("mmap", "pread"):
            loaders[f"safetensors, {backend}"] = functools.partial(theirs, backend=backend)
    else:
        loaders["safetensors"] = theirs

    def timed(load: Callable[[], dict[str, Any]]) -> float:
        """Each load takes its memory from the driver, as a program's first one does."""
        torch.cuda.empty_cache()
        settle = torch.cuda.synchronize if device == "cuda" else lambda: None
        settle()
        start = time.perf_counter()
        loaded = load()
        settle()
        speed = nbytes / 1e9 / (time.perf_counter() - start)
        if not all(loaded[name].equal(tensor) for name, tensor in tensors.items()):
            raise SystemExit("WRONG DATA")
        return speed

    for name, load in loaders.items():
        say(f"{name}, first call: {timed(load):.2f} GB/s")
    rates: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in within(seconds / 2, 7):
        for name, load in loaders.items():
            rates[name].append(timed(load))
    for name, speeds in rates.items():
        say(f"{name}:", summary(speeds))
    say(ws.last_file_report())
    into = functools.partial(ws.load, path, out=ours(), progress=False)
    say("warpshmem, into existing tensors:", summary([timed(into) for _ in range(3)]))
    own, *others = map(statistics.median, rates.values())
    say(f"TARGET cached, at least 3 times the safetensors package: {own / max(others):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="where the file is made")
    parser.add_argument("--mib", type=int, help="the file's size [4096; safetensors: 1024]")
    parser.add_argument("--seconds", type=float, default=45, help="about how long it may take")
    parser.add_argument("--library", default="cupy", choices=("cupy", "numpy"))
    parser.add_argument("--kvikio", metavar="FILE", help="only time KvikIO, on this file")
    parser.add_argument("--cufile", action="store_true", help="only try cuFile on each mount")
    parser.add_argument("--safetensors", action="store_true", help="only time a checkpoint")
    options = parser.parse_args()
    if options.mib is None:
        options.mib = 1024 if options.safetensors else 4096
    if options.mib < 1 or not options.seconds > 0:
        parser.error("--mib and --seconds must be above 0")
    if options.safetensors:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = f"{folder}/model.safetensors"
            return time_safetensors(path, options.mib * MIB, options.seconds)
    xp = importlib.import_module(options.library)
    if options.kvikio:
        return time_kvikio(xp, options.kvikio)
    if options.cufile:
        return try_cufile(xp, options.folder)
    with tempfile.TemporaryDirectory(dir=os.path.abspath(options.folder)) as folder:
        benchmark = Benchmark(xp, f"{folder}/data", options.mib * MIB, options.seconds)
        benchmark.uncached(benchmark.save_and_read())
        benchmark.cached()
        return benchmark.sweep()


if __name__ == "__main__":
    main()
