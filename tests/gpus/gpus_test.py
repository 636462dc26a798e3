"""Jobs on made-up machines with several GPUs. fake_machine.h says how one is described."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
DEFAULTS = {
    "LD_LIBRARY_PATH": str(BUILD / "lib" / "gpu-fakes"),
    "WARPSHMEM_BACKEND": "cuda",
    "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
    "NVSHMEM_LIBFABRIC_PROVIDER": "shm",
    "NVSHMEM_DEBUG": "INFO",
    "FAKE_GPUS": "3",
}
IPC = {"NVSHMEM_DISABLE_CUDA_VMM": "1", "NVSHMEM_SYMMETRIC_SIZE": "16M"}
SYSMEM = {"NVSHMEM_HEAP_KIND": "SYSMEM"}
NO_PROXY = {"NVSHMEM_REMOTE_TRANSPORT": "none"}
# Values of CUdevice_attribute.
HOST_ATOMICS, FLUSH_OPTIONS, NIC_ORDERING, WRITES_64_BITS = 86, 117, 118, 122

Variables = dict[str, str]


def on(*ordinals: int) -> list[Variables]:
    return [{"USE_GPU": str(ordinal)} for ordinal in ordinals]


def seeing(*selections: str) -> list[Variables]:
    """Each PE uses the first GPU that it sees."""
    return [{"CUDA_VISIBLE_DEVICES": selection} for selection in selections]


def routes_in(log: str) -> str:
    """For each PE the letters of the data's and the atomics' route: P for P2P, X for the proxy."""
    letters = {"p2p": "P", "proxy": "X", "none": "-"}
    routes = {}
    for pes, data, atomics in re.findall(r"route to (.*?): data by (\w+), atomics by (\w+)", log):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", pes):
            for pe in range(int(first), int(last or first) + 1):
                routes[pe] = letters[data] + letters[atomics]
    return " ".join(routes[pe] for pe in sorted(routes))


class GpusTest(unittest.TestCase):
    wrapper: tuple[str, ...] = ()

    def job(self, scenario: str, pes: list[Variables], status: int = 0, **shared: str) -> list[str]:
        """The output of each PE."""
        ours = ("NVSHMEM_", "WARPSHMEM_", "CUDA_VISIBLE_DEVICES")
        inherited = {name: text for name, text in os.environ.items() if not name.startswith(ours)}
        job = {"WARPSHMEM_JOB": secrets.token_hex(24), "WARPSHMEM_SIZE": str(len(pes))}
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        processes = []
        for pe, own in enumerate(pes):
            with (folder / str(pe)).open("w") as log:
                process = subprocess.Popen(
                    [*self.wrapper, BUILD / "bin" / "fake_gpu_pe", scenario],
                    env=inherited | DEFAULTS | job | {"WARPSHMEM_RANK": str(pe)} | shared | own,
                    stdout=log,
                    stderr=log,
                )
            self.addCleanup(process.kill)
            processes.append(process)
        statuses = [process.wait(timeout=60) for process in processes]
        logs = [(folder / str(pe)).read_text() for pe in range(len(pes))]
        if self.wrapper and 77 in statuses:
            self.skipTest("namespaces cannot be made")
        self.assertEqual(statuses, [status] * len(pes), "\n".join(logs))
        return logs

    def assert_routes(self, expected: list[str], pes: list[Variables], **shared: str) -> str:
        """Moves data and adds between all PEs, and gives their logs."""
        logs = self.job("traffic", pes, **shared)
        self.assertEqual([routes_in(log) for log in logs], expected)
        return "".join(logs)

    def assert_ends(self, cause: str, scenario: str, pes: list[Variables], **shared: str) -> None:
        self.assertRegex("".join(self.job(scenario, pes, 1, **shared)), f"error.*{cause}")


class Routes(GpusTest):
    def test_full_links_need_no_proxy_with_any_heap(self) -> None:
        for heap in {}, IPC, SYSMEM:
            with self.subTest(heap):
                self.assert_routes(["PP PP PP"] * 3, on(2, 0, 1), **heap)

    def test_gpus_are_known_by_uuid_whatever_their_order(self) -> None:
        pes = seeing("0,1,2", "1,2,0", "2,0,1")
        log = self.assert_routes(["PX PP XX", "PX PP PX", "XX PP PX"], pes, FAKE_CUT="02 20")
        self.assertNotIn("warning", log)
        pes = [{"CUDA_VISIBLE_DEVICES": "1,0", "USE_GPU": "1"}, {}]
        log = self.assert_routes(["PP PP"] * 2, pes, FAKE_LINK="none")
        self.assertIn("PEs 0-1 share a GPU", log)

    def test_one_way_access_serves_neither_end(self) -> None:
        self.assert_routes(["PX XX", "XX PX"], on(0, 1), FAKE_CUT="10", **IPC)
        cause = "PE 1 .*no transport reaches PE 0.*no peer access"
        self.assert_ends(cause, "traffic", on(0, 1), FAKE_CUT="10", **NO_PROXY)

    def test_without_peer_atomics_the_proxy_does_those_within_a_gpu_too(self) -> None:
        self.assert_routes(["PX PX PX"] * 3, on(0, 0, 1), FAKE_LINK="no-atomics")

    def test_a_host_heap_needs_host_atomics_but_no_peer_access(self) -> None:
        machine = SYSMEM | {"FAKE_LINK": "none"}
        self.assert_routes(["PP PP"] * 2, on(0, 1), **machine)
        one_lacks = [{}, {"USE_GPU": "1", "FAKE_ATTRIBUTES": f"{HOST_ATOMICS}=0"}]
        self.assert_routes(["PX PX"] * 2, one_lacks, **machine)

    def test_a_gpu_that_one_pe_cannot_see_is_mapped_if_the_driver_lets_it(self) -> None:
        self.assert_routes(["PX PX"] * 2, seeing("0,1", "1"))
        log = self.assert_routes(["PX XX", "XX PX"], seeing("0,1", "1"), FAKE_IMPORT="own")
        self.assertRegex(log, "warning.*PE 1 .*cannot map the heap of PE 0.*CUDA_VISIBLE_DEVICES")

    def test_mig_instances_are_gpus_without_peer_access(self) -> None:
        for pes in seeing("0", "1"), on(0, 1):
            log = self.assert_routes(["PX XX", "XX PX"], pes, FAKE_MIG="1")
            self.assertNotIn("share a GPU", log)

    def test_a_nic_writes_only_where_all_readers_can_be_shown_its_writes(self) -> None:
        owner_only = f"{NIC_ORDERING}=100 {FLUSH_OPTIONS}=0"
        logs = self.job(
            "traffic", on(0, 1, 2, 2), FAKE_CUT="02 20 12 21", FAKE_ATTRIBUTES=owner_only
        )
        staged = ["cannot show a NIC's writes" in log for log in logs]
        self.assertEqual(staged, [True, True, False, False])


class LostWrites(GpusTest):
    CAUSE = "PCIe ACS or an IOMMU"

    def test_every_mapped_peer_is_tested_also_on_one_gpu(self) -> None:
        logs = self.job("traffic", on(0, 0, 1))
        for log, peers in zip(logs, ["1-2", "0, 2", "0-1"], strict=True):
            self.assertIn(f"test writes arrived from PEs {peers}\n", log)

    def test_only_the_pair_that_loses_them_falls_back_at_both_ends(self) -> None:
        routes = ["PX PP XX", "PX PP PX", "XX PP PX"]
        for heap in {}, IPC:
            with self.subTest(heap):
                log = self.assert_routes(routes, on(0, 1, 2), FAKE_SWALLOW="20", **heap)
                warning = f"warning.*did not arrive from PE 2 at PE 0 on [^,]*; {self.CAUSE}"
                self.assertEqual(len(re.findall(warning, log)), 1, log)

    def test_the_warning_names_every_pair(self) -> None:
        routes = ["PX PX XX", "PX PX XX", "XX XX PX"]
        log = self.assert_routes(routes, on(0, 0, 1), FAKE_SWALLOW="01 10")
        self.assertRegex(log, "warning.*PE 2 at PE 0 .*PE 2 at PE 1 .*PEs 0-1 at PE 2 ")

    def test_with_no_network_init_fails_by_name(self) -> None:
        cause = f"no transport reaches PE 1.*from PE 0 at PE 1 .*{self.CAUSE}"
        self.assert_ends(cause, "traffic", on(0, 1), FAKE_SWALLOW="01", **NO_PROXY)

    def test_a_write_that_never_ends_does_not_hang_init(self) -> None:
        pes = [{}, {"USE_GPU": "1", "FAKE_FAULT": "stuck-link"}]
        cause = f"writing to PE 0 by P2P has not ended.*{self.CAUSE}"
        for log in self.job("traffic", pes, 1, WARPSHMEM_TIMEOUT="6", **IPC):
            self.assertRegex(log, cause)


class Heaps(GpusTest):
    def test_a_pe_maps_its_own_heap_from_the_original_handles(self) -> None:
        self.job("original-handles", on(0, 1))

    def test_no_descriptor_stays_for_segments_teams_or_buffers(self) -> None:
        self.job("many-segments", on(0, 1), NVSHMEM_CUMEM_GRANULARITY="2M")

    def test_a_buffer_is_registered_where_all_pes_prefer(self) -> None:
        self.job("preferred-address", on(0, 1))

    def test_forcing_the_tma_refuses_a_gpu_without_one(self) -> None:
        older = {"FAKE_ATTRIBUTES": "75=8", "NVSHMEM_TMA_POLICY": "FORCE"}
        self.assert_ends("older than sm_90", "traffic", on(0, 1), **older)

    def test_a_failed_init_frees_no_ipc_heap_that_a_peer_has_open(self) -> None:
        pes = [{"FAKE_FAULT": "slow-close"}, {"USE_GPU": "1"}]
        self.assert_ends("no transport reaches", "traffic", pes, FAKE_CUT="10", **IPC, **NO_PROXY)

    def test_an_ipc_heap_is_aligned_wherever_the_driver_puts_it(self) -> None:
        pes = [{"USE_GPU": str(pe), "FAKE_SKEW": str(256 * pe)} for pe in range(3)]
        self.assert_routes(["PP PP PP"] * 3, pes, **IPC)

    def test_granules_may_differ_up_to_a_page(self) -> None:
        self.assert_routes(["PP PP"] * 2, [{}, {"USE_GPU": "1", "FAKE_GRANULE": "64"}])
        coarse = [{}, {"USE_GPU": "1", "FAKE_GRANULE": "4096"}]
        self.assert_ends("PE 1 .*units of 4 MiB; set NVSHMEM_DISABLE_CUDA_VMM", "traffic", coarse)
        self.assert_routes(["PP PP"] * 2, coarse, **IPC)


class Ordering(GpusTest):
    def assert_holds_however_words_are_stored(self, scenario: str) -> None:
        for heap in {}, SYSMEM:
            for writes in 0, 1:
                with self.subTest(heap=heap, writes_64_bits=writes):
                    attributes = f"{WRITES_64_BITS}={writes}"
                    self.job(scenario, on(0, 1), FAKE_ATTRIBUTES=attributes, **heap)

    def test_no_signal_passes_the_kernel_before_it(self) -> None:
        self.assert_holds_however_words_are_stored("signals")

    def test_each_host_call_is_waited_for_by_itself_or_by_the_next_quiet(self) -> None:
        self.assert_holds_however_words_are_stored("completion")
        self.job("completion", on(0, 1), FAKE_LINK="no-atomics")


class TheProgramsWork(GpusTest):
    def test_a_teams_calls_wait_for_each_other_only_when_the_stream_changes(self) -> None:
        self.job("barriers", on(0))

    def test_memory_is_reused_once_every_pe_has_ended_the_work_before_its_free(self) -> None:
        logs = self.job(
            "freed-under-work", on(0, 1), WARPSHMEM_MAX_HEAP_SIZE="8M", WARPSHMEM_TIMEOUT="4"
        )
        self.assertIn("freed allocations cannot be reused", "".join(logs))

    def test_after_a_reset_the_job_ends_cleanly_or_names_it(self) -> None:
        for heap in {}, IPC, SYSMEM:
            with self.subTest(heap):
                self.job("reset", on(0), **heap)
        self.assert_ends("nvshmem_uint64_p: cudaDeviceReset", "call-after-reset", on(0))


class AnotherGpu(GpusTest):
    OUT_OF_REACH = r"is on GPU \d, which this PE's GPU \d cannot reach"

    def test_its_memory_can_be_copied_but_not_registered(self) -> None:
        for link in "", "none":
            for log in self.job("foreign-buffer", on(0, 1), FAKE_LINK=link):
                for call in "fcollect", "buffer_register":
                    self.assertRegex(log, f"{call}: .*{self.OUT_OF_REACH}")
        for log in self.job("foreign-symmetric-buffer", on(0, 1)):
            self.assertIn("is on GPU 1, but this PE's heap is on GPU 0", log)

    def test_its_memory_is_given_to_no_kernel(self) -> None:
        for call in "strided-put", "stream-put":
            with self.subTest(call):
                self.assert_ends(self.OUT_OF_REACH, f"foreign-{call}", on(0, 1), FAKE_LINK="none")

    def test_its_stream_is_named_as_the_cause(self) -> None:
        self.assert_ends("GPU that was current at init", "foreign-stream", on(0))


class Windows(GpusTest):
    def test_each_kind_of_memory_takes_the_route_that_reaches_it(self) -> None:
        for link, routes in ("", "p2p p2p proxy proxy"), ("none", "proxy proxy proxy proxy"):
            with self.subTest(link):
                for log in self.job("windows", on(0, 1), FAKE_LINK=link):
                    self.assertIn(f"window routes: {routes}", log)
                    self.assertIn("managed memory or another GPU's", log)

    def test_signals_take_the_proxy_where_the_link_has_no_atomics(self) -> None:
        for log in self.job("windows", on(0, 1), FAKE_LINK="no-atomics"):
            self.assertIn("window routes: p2p p2p proxy proxy", log)


if __name__ == "__main__":
    unittest.main()
