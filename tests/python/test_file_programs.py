"""File transfers in programs of their own: with no job, on a terminal, interrupted and killed."""

import os
import pty
import re
import subprocess

import pytest
from jobs import RUN, SECONDS, python, run

# One thread that moves a page at a time takes long enough to be watched, on any machine.
SLOWLY = {"WARPSHMEM_FILE_THREADS": "1", "WARPSHMEM_FILE_CHUNK": "4k"}
LONG_READ = """
    import os, signal, sys, numpy as np
    path = os.environ["FILE"]
    with open(path, "wb") as file:
        file.truncate(2**33)
    out = np.empty(2**33, "u1")
"""


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "a\x1b[2Jfile")


def test_ctrl_c_ends_a_transfer_and_not_the_program(file):
    code = """
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    def on_progress(done, total):
        assert 0 <= done < total == 2**33
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        ws.fromfile(path, out=out, progress=on_progress, engine="cached")
    except KeyboardInterrupt:
        print(ws.fromfile(path, "u1", 2, like=np), ws.last_file_report().engine)
    """
    assert run(python(LONG_READ + code), FILE=file, **SLOWLY)[0] == ["[0 0] cached"]


def test_a_long_transfer_draws_a_bar_on_a_terminal_only(file):
    code = """
    import multiprocessing
    ws._progress._QUIET_SECONDS = 0
    draw = ws._progress.Bar.__call__
    ws._progress.Bar.__call__ = lambda *arguments: (draw(*arguments), sys.exit())
    try:
        ws.fromfile(path, out=out, engine="cached")
    finally:
        assert ("tqdm" in sys.modules) == sys.stderr.isatty()
        multiprocessing.set_start_method("spawn")
    """
    command, settings = python(LONG_READ + code), SLOWLY | {"FILE": file, "TERM": "xterm"}
    assert run(command, **settings) == ([], "")
    screen, terminal = pty.openpty()
    subprocess.run(command, env=os.environ | settings, stderr=terminal, timeout=SECONDS, check=True)
    os.close(terminal)
    _, bar, wiped, rest = os.read(screen, 1000).decode().split("\r")
    os.close(screen)
    assert bar.startswith("a?[2Jfile: ") and "/8.59G" in bar
    assert (wiped, rest) == (" " * len(bar), "")


@pytest.mark.parametrize("wanted", [True, False])
def test_a_bar_can_be_demanded_or_refused(file, wanted):
    code = f"""
    import os, time
    bar = ws._progress.Bar(os.environ["FILE"], {wanted})
    bar(1000, 4000)
    time.sleep(0.2)
    bar(3000, 4000)
    bar.close()
    """
    shown = re.findall(r"\d+%", run(python(code), FILE=file)[1])
    assert shown == (["25%", "75%"] if wanted else [])


def redirected(redirection, path, command):
    run(["sh", "-c", f'exec "$@" {redirection} "$FILE"', "sh", *command], FILE=str(path))
    return path.read_bytes()


@pytest.mark.parametrize("target", ["sys.stdout.buffer", "'/dev/stdout'"])
@pytest.mark.parametrize(("redirection", "kept"), [(">>", b"OLD LOG DATA"), (">", b"")])
def test_the_output_of_a_shell_keeps_its_order(tmp_path, target, redirection, kept):
    (tmp_path / "log").write_bytes(b"OLD LOG DATA")
    code = f"""
    import sys, numpy as np
    ws.tofile(np.frombuffer(b"abcd", "u1"), {target})
    print("text", end="")
    ws.tofile(np.frombuffer(b"efgh", "u1"), {target})
    print("end", end="")
    """
    assert redirected(redirection, tmp_path / "log", python(code)) == kept + b"abcdtextefghend"


@pytest.mark.parametrize("redirection", [">>", ">"])
def test_pes_share_the_output_of_a_shell(tmp_path, redirection):
    code = """
    import os, sys, numpy as np
    ws.init()
    me = ws.my_pe()
    for _ in range(100):
        ws.tofile(np.full(10_000, ord("a") + me, "u1"), sys.stdout.buffer)
        os.write(1, b"AB"[me : me + 1])
    sys.stdout.buffer.write(b"-")
    ws.tofile(np.frombuffer(b"01", "u1")[me : me + 1], sys.stdout.buffer, team=ws.TEAM_WORLD)
    os.write(1, b"!")
    """
    # The launcher relays its PEs' output through pipes, so the file reaches them as descriptor 7.
    each_pe = ["sh", "-c", 'exec "$@" >&7', "sh", *python(code)]
    out = redirected(f"7{redirection}", tmp_path / "log", RUN + each_pe)
    assert out.endswith(b"-01!!")
    rest = out.replace(b"a" * 10_000, b"x").replace(b"b" * 10_000, b"y")[:-4]
    assert rest.translate(None, b"yB-") == b"xA" * 100
    assert rest.translate(None, b"xA-") == b"yB" * 100


def test_a_killed_pe_leaves_the_old_file_whole(tmp_path):
    old = tmp_path / "old"
    old.write_text("old")
    code = """
    import os, numpy as np
    ws.init()
    shard = np.zeros(2**30 if ws.my_pe() == 1 else 5, "u1")
    die = lambda done, total: os.kill(os.getpid(), 9) if ws.my_pe() == 1 else None
    ws.tofile(shard, os.environ["FILE"], team=ws.TEAM_WORLD, progress=die)
    """
    run(RUN + python(code), 137, FILE=str(old), **SLOWLY)
    assert old.read_text() == "old"
    for left in tmp_path.iterdir():
        left.unlink()
