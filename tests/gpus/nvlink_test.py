"""NVML, NVLink domains and multicast, on made-up machines that fake_machine.h describes."""

import re
import unittest
from pathlib import Path

from gpus_test import IPC, GpusTest, Variables, on, seeing

AS_NODE = str(Path(__file__).resolve().parents[1] / "soak" / "as_node.sh")
SWITCH = {"FAKE_MULTICAST": "1"}
RACK = {
    "FAKE_GPUS": "8",
    "FAKE_NVML": "all",
    "FAKE_FABRIC": "11",
    "FAKE_IMEX": "1",
    "NVSHMEM_LIBFABRIC_PROVIDER": "tcp",
}
TWO_NODES = ["PX PX XX XX"] * 2 + ["XX XX PX PX"] * 2


def in_pairs(*changes: Variables) -> list[Variables]:
    """Each node has two GPUs and two PEs, which get its changes."""
    return [
        {"CUDA_VISIBLE_DEVICES": f"{2 * node},{2 * node + 1}", "USE_GPU": str(gpu)} | change
        for node, change in enumerate(changes)
        for gpu in (0, 1)
    ]


class NvlinkTest(GpusTest):
    def assert_multicast(self, expected: str, pes: list[Variables], **shared: str) -> str:
        logs = self.job("multicast", pes, **shared)
        self.assertEqual(
            [re.findall(r"\d+ share;.*", log) for log in logs], [[expected]] * len(pes)
        )
        return "".join(logs)


class HiddenGpus(GpusTest):
    def test_nvml_says_what_the_link_carries(self) -> None:
        for link, routes in ("", "PP PP"), ("no-atomics", "PX PX"):
            self.assert_routes([routes] * 2, seeing("0", "1"), FAKE_NVML="all", FAKE_LINK=link)
        apart = ["PX XX", "XX PX"]
        log = self.assert_routes(apart, seeing("0", "1"), FAKE_NVML="all", FAKE_LINK="none")
        self.assertNotIn("warning", log)

    def test_one_that_nvml_cannot_see_either_gets_no_atomics(self) -> None:
        log = self.assert_routes(["PX PX"] * 2, seeing("0", "1"), FAKE_NVML="container")
        self.assertIn("hidden from this process and from NVML", log)

    def test_nvml_is_not_started_for_gpus_that_cuda_sees(self) -> None:
        self.assertNotIn("no NVML", self.assert_routes(["PP PP PP"] * 3, on(0, 0, 1)))
        self.assertIn("no NVML", self.assert_routes(["PX PX"] * 2, seeing("0", "1")))


class Domains(NvlinkTest):
    wrapper = AS_NODE, "2"

    def test_the_nodes_of_a_fabric_map_each_other_and_need_no_network(self) -> None:
        pes = in_pairs({}, {})
        self.assert_routes(["PP PP PP PP"] * 4, pes, **RACK, NVSHMEM_REMOTE_TRANSPORT="none")
        self.assert_multicast("4 share; SW SW SW", pes, **RACK, **SWITCH)

    def test_a_registered_buffer_needs_a_fabric_handle(self) -> None:
        for types, is_refused in ("8", False), ("1", True):
            logs = self.job("registered-or-refused", in_pairs({}, {}), **RACK, HANDLE_TYPES=types)
            self.assertEqual("needs CU_MEM_HANDLE_TYPE_FABRIC" in logs[3], is_refused)


class DomainWindows(NvlinkTest):
    wrapper = AS_NODE, "1"

    def test_only_the_heap_is_mapped_between_nodes(self) -> None:
        for log in self.job("windows", seeing("0,1", "2,3"), **RACK):
            self.assertIn("data by p2p, atomics by p2p", log)
            self.assertIn("window routes: proxy p2p proxy proxy", log)


class DomainFaults(NvlinkTest):
    wrapper = AS_NODE, "2"

    def test_another_clique_is_reached_by_the_network(self) -> None:
        pes = in_pairs({}, {"FAKE_FABRIC": "12"}, {})
        outer, inner = "PX PX XX XX PX PX", "XX XX PX PX XX XX"
        self.assert_routes([outer] * 2 + [inner] * 2 + [outer] * 2, pes, **RACK)

    def test_what_the_machine_lacks_makes_all_fall_back_quietly(self) -> None:
        for reason, first, second in (
            ("exporting to NVLink.*IMEX channel", {}, {"FAKE_IMEX": ""}),
            ("importing from NVLink.*IMEX channel", {}, {"FAKE_IMEX": "2"}),
            ("no two nodes on one fabric", {"FAKE_FABRIC": "00"}, {"FAKE_FABRIC": "00"}),
            ("no two nodes on one fabric", {}, {"FAKE_NVML": ""}),
            ("DISABLE_MNNVL", {"NVSHMEM_DISABLE_MNNVL": "1"}, {"NVSHMEM_DISABLE_MNNVL": "1"}),
            ("not made by CUDA VMM", IPC, IPC),
        ):
            with self.subTest(reason):
                log = self.assert_routes(TWO_NODES, in_pairs(first, second), **RACK)
                self.assertEqual(len(re.findall(f"no NVLink between nodes: .*{reason}", log)), 4)
                self.assertNotIn("warning", log)

    def test_namespaces_that_share_a_gpu_are_not_joined(self) -> None:
        log = self.assert_routes(TWO_NODES, on(0, 0, 0, 0), **RACK | {"FAKE_NVML": ""})
        self.assertNotIn("no NVML", log)

    def test_one_bad_link_makes_all_fall_back_with_a_warning(self) -> None:
        for fault, cause in ("FAKE_SWALLOW", "did not arrive"), ("FAKE_CUT", "cannot map"):
            with self.subTest(fault):
                log = self.assert_routes(TWO_NODES, in_pairs({}, {}), **RACK, **{fault: "13"})
                [warning] = re.findall("warning.*", log)
                self.assertRegex(warning, f"fall back from NVLink.*PE 1 .*PE 3 .*{cause}")
        pes = in_pairs({}, {})
        self.assert_multicast("2 share; S- S- S-", pes, **RACK, **SWITCH, FAKE_SWALLOW="13")


class Multicast(NvlinkTest):
    def test_a_store_reaches_every_member_as_the_heap_grows(self) -> None:
        self.assert_multicast("3 share; SW SW SW", on(2, 0, 1), **SWITCH)
        self.job("registered-or-refused", on(0, 1), **SWITCH)

    def test_none_is_made_where_it_cannot_work(self) -> None:
        for reason, pes, settings in (
            ("a GPU does not support it", on(0, 1), {}),
            ("PEs share a GPU", on(0, 0), SWITCH),
            ("DISABLE_NVLS", on(0, 1), SWITCH | {"NVSHMEM_DISABLE_NVLS": "1"}),
            ("not made by CUDA VMM", on(0, 1), SWITCH | IPC | {"NVSHMEM_SYMMETRIC_SIZE": "64M"}),
            ("units of 4 MiB", on(0, 1), SWITCH | {"FAKE_MULTICAST_GRANULE": "4096"}),
        ):
            with self.subTest(reason):
                log = self.assert_multicast("2 share; -- -- --", pes, **settings)
                self.assertRegex(log, f"no multicast: .*{reason}")

    def test_a_step_that_fails_on_one_pe_turns_it_off_quietly_on_all(self) -> None:
        for step in "create", "add", "map", "bind", "store":
            with self.subTest(step):
                pes = [{"FAKE_MULTICAST_FAULT": step}, {"USE_GPU": "1"}]
                log = self.assert_multicast("2 share; -- -- --", pes, **SWITCH)
                self.assertNotIn("warning", log)

    def test_no_allocation_straddles_the_end_of_what_could_be_bound(self) -> None:
        pes = [{}, {"USE_GPU": "1", "FAKE_MULTICAST_FAULT": "bind3"}]
        log = self.assert_multicast("2 share; SW -- --", pes, **SWITCH)
        self.assertEqual(len(re.findall("warning.*gives NULL .* first 8 MiB", log)), 1, log)


if __name__ == "__main__":
    unittest.main()
