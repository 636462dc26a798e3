"""Surroundings that mislead a job."""

import contextlib
import os
import random
import re
import socket
import struct
import tempfile
from pathlib import Path

import cluster
import jobs
from jobs import BUILD, BY_ID, HOST, SLACK, JobTest, Layout, Words


class Environment(JobTest):
    def test_torchrun_is_refused_and_the_named_call_works(self) -> None:
        two = Layout(2)
        torchrun = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}
        job = self.start(jobs.by_hand, two, "init", **torchrun)
        self.expect_failure(job, ["WORLD_SIZE=2", "NVSHMEMX_INIT_WITH_UNIQUEID"])
        self.expect_success(
            self.start(jobs.by_hand, two, f"{BY_ID} check", **torchrun), two.line_of
        )

    def test_the_pmix_variables_of_an_ended_job_are_named(self) -> None:
        cluster.require_isolation()  # elsewhere the server's port may have a new owner
        lines = cluster.run(*jobs.mpirun(Layout(1))[0], "env").splitlines()
        stale = dict(line.split("=", 1) for line in lines if line.startswith("PMIX_"))
        job = self.start(jobs.by_hand, Layout(1), "init", **stale)
        self.expect_failure(job, ["PMIX_NAMESPACE and PMIX_RANK", "unset every PMIX_*"])

    def test_a_pmix_server_that_says_nothing_is_given_up_at_the_deadline(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            uri = f"old.0;tcp4://127.0.0.1:{silent.getsockname()[1]}"
            stale = {f"PMIX_SERVER_URI{version}": uri for version in (2, 21, 3, 4, 41)}
            stale |= {"PMIX_NAMESPACE": "old", "PMIX_RANK": "0", "WARPSHMEM_TIMEOUT": "1"}
            job = self.start(jobs.by_hand, Layout(1), "init", **stale)
            self.expect_failure(job, ["unset every PMIX_*"], after=1, within=1 + SLACK)

    def test_stale_or_broken_pmi_variables_are_named(self) -> None:
        for change, part in (
            ({}, "PMI_FD=99 is no socket from a launcher"),
            ({"PMI_FD": "1"}, "PMI_FD=1 is no socket from a launcher"),
            ({"PMI_FD": "4294967296"}, "PMI_FD=4294967296 is no socket"),
            ({"PMI_RANK": "first"}, 'PMI_RANK must be a number, not "first"'),
            ({"PMI_RANK": "2"}, "rank 2 is outside a job of 2"),
            ({"PMI_FD": ""}, "PMI_SIZE=2 says that this process is one of several"),
        ):
            stale = {"PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": "2"} | change
            self.expect_failure(self.start(jobs.by_hand, Layout(1), "init", **stale), [part])

    def test_two_versions_of_the_library_are_named_with_their_paths(self) -> None:
        release = os.environ["RELEASE"]
        other = re.sub(r"\d", "9", release)
        library = (BUILD / "lib/libwarpshmem.so").read_bytes()
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / f"libwarpshmem.so.{release.split('.')[0]}"
            copy.write_bytes(library.replace(f"{release}\0".encode(), f"{other}\0".encode()))

            def launcher(layout: Layout) -> list[Words]:
                starts = jobs.as_warpshmem_run(layout)
                starts[1].append(f"LD_LIBRARY_PATH={folder}")
                return starts

            job = self.start(launcher, Layout(2), "init")
            ours = f"PE 0 on {HOST()} has {release} "
            theirs = f"PE 1 on {HOST()} has {other} "
            self.expect_failure(job, [ours, theirs, f"lib/{copy.name}", str(copy)])


class Locality(JobTest):
    def expect_layout(self, layout: Layout, entry: Words) -> None:
        """PEs 2 and 3 start through `entry`."""

        def launcher(_: Layout) -> list[Words]:
            return [[*(entry if pe > 1 else []), "env", f"TEST_RANK={pe}"] for pe in range(4)]

        job = self.start(launcher, layout, f"{BY_ID} check finalize")
        self.expect_success(job, layout.line_of, seconds=3 * SLACK)

    def test_two_nodes_with_one_host_name_do_not_map_each_other(self) -> None:
        self.expect_layout(Layout(2, 2), cluster.on_node_b(own_name=False))

    def test_containers_with_their_own_names_on_one_network_do(self) -> None:
        cluster.require_isolation()
        container = ["unshare", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "sh", "-ec"]
        inside = 'hostname box; mount -t tmpfs tmpfs /dev/shm; "$@"'
        self.expect_layout(Layout(4), [*container, inside, "sh"])

    def test_containers_with_their_own_networks_take_the_proxy(self) -> None:
        self.expect_layout(Layout(2, 2), cluster.on_node_b())


class UnknownClients(JobTest):
    def listeners_of(self, pid: int) -> list[tuple[int, object]]:
        """The family and address of each socket on which that process takes PEs."""
        lines = [
            line for line in cluster.run("ss", "-Hlntxp").splitlines() if f"pid={pid}," in line
        ]
        found: list[tuple[int, object]] = []
        for kind, _, _, _, address, *_ in map(str.split, lines):
            if kind == "u_str":
                found.append((socket.AF_UNIX, "\0" + address[1:]))
            elif kind == "tcp":
                host, port = address.split(":")
                found.append((socket.AF_INET, (host, int(port))))
        self.assertEqual(len(found), 2, lines)
        return found

    def test_they_are_dropped_unanswered_and_the_job_goes_on(self) -> None:
        cluster.require_programs("ss")
        layout = Layout(3)
        steps = "0:make_id mark 2:await=visited init_by_id check finalize"
        job = self.start(jobs.by_hand, layout, steps)
        draw = random.Random(1)
        frames = [draw.randbytes(draw.randrange(200)) for _ in range(50)]
        junk = [struct.pack("=I", len(frame) + 1) + b"\x01" + frame for frame in frames]
        # A length past the limit is refused before any of its bytes come.
        junk += [b"GET / HTTP/1.0\r\n\r\n", struct.pack("=I", 16385), b"\xff" * 4, b"\0" * 4]
        with contextlib.ExitStack() as lingering:
            for family, address in self.listeners_of(job.await_files("mark", [0])[0]):
                for message in [*junk, *[None] * 100]:
                    client = lingering.enter_context(socket.socket(family))
                    client.settimeout(SLACK)
                    client.connect(address)
                    if message is not None:
                        client.sendall(message)
                        self.assertEqual(client.recv(1), b"", message)
            job.signal("visited")
            self.expect_success(job, layout.line_of, seconds=SLACK)


if __name__ == "__main__":
    cluster.main()
