"""Runs warpshmem-doctor as its users do, and reads its report."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
DOCTOR = BUILD / "bin" / "warpshmem-doctor"
MODEL = BUILD / "bin" / "with-nic-model"
ON_NODES = Path(__file__).resolve().parents[1] / "proxy" / "on_nodes.sh"
AS_NODE = Path(__file__).resolve().parents[1] / "soak" / "as_node.sh"
DEFAULTS = {"WARPSHMEM_BACKEND": "cpu", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo"}
SMALL_MEMLOCK = "sh", "-c", 'ulimit -l 64; exec "$@"', "sh"
NO_P2P = {"NVSHMEM_DISABLE_P2P": "1"}
IBGDA = NO_P2P | {"NVSHMEM_IB_ENABLE_IBGDA": "1"}
FAKE = {"WARPSHMEM_BACKEND": "auto", "LD_LIBRARY_PATH": str(BUILD / "lib" / "gpu-fakes")}
# Quotes, an escape sequence, a new line, a C1 control and a byte that is not UTF-8.
HOSTILE = 'a"\\\x1b[2J\n}\x9b\udcff<z'
HOSTILE_IN_JSON = HOSTILE.replace("\udcff", "\ufffd")
HOSTILE_IN_TEXT = 'a"\\\\x1b[2J\\x0a}\\xc2\\x9b\ufffd<z'

Word = str | Path


def environment(variables: dict[str, str]) -> dict[str, str]:
    ours = ("NVSHMEM_", "WARPSHMEM_", "CUDA_VISIBLE_DEVICES")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | DEFAULTS | variables


def run(*command: Word, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=environment(variables),
        encoding="utf-8",
        errors="surrogateescape",
        capture_output=True,
        timeout=120,
        check=False,
    )


def launcher(pes: int) -> tuple[Word, ...]:
    return BUILD / "bin" / "warpshmem-run", "--no-mps", "-n", str(pes)


def on_pe(pe: int, command: str) -> tuple[Word, ...]:
    return "sh", "-c", f'[ "$WARPSHMEM_RANK" != {pe} ] || {command}; exec "$@"', "sh"


def routes_of(report: dict) -> list[tuple]:
    return [(r["from"], r["to"], r["data"], r["atomics"]) for r in report["job"]["routes"]]


class DoctorTest(unittest.TestCase):
    def text(self, *command: Word, status: int = 0, **variables: str) -> str:
        result = run(*command, DOCTOR, **variables)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def report(self, *command: Word, error: str | None = None, **variables: str) -> dict:
        """The one report, which says that a job can run or else has an error like `error`."""
        result = run(*command, DOCTOR, "--json", **variables)
        if result.returncode == 77:
            self.skipTest("namespaces cannot be made")
        self.assertEqual(result.returncode, int(error is not None), result.stdout + result.stderr)
        self.assertTrue(result.stdout.isascii())
        report = json.loads(result.stdout)
        self.assertEqual(report["can_run"], error is None)
        self.assertRegex("\n".join(report["errors"]), error or "^$")
        return report

    def assert_warns(self, report: dict, pattern: str) -> None:
        found = [text for text in report["warnings"] if re.search(pattern, text)]
        self.assertEqual(len(found), 1, report["warnings"])


class Alone(DoctorTest):
    def test_it_gives_the_facts_and_runs_a_job_of_one(self) -> None:
        report = self.report(*SMALL_MEMLOCK, NVSHMEM_SYMMETRIC_SIZE=" 2g")
        [host] = report["hosts"]
        self.assertEqual(host["name"], os.uname().nodename)
        self.assertEqual(Path(host["library"]["path"]), (BUILD / "lib/libwarpshmem.so").resolve())
        self.assertEqual(host["library"]["version"], report["version"])
        self.assertEqual(host["system"]["memlock_bytes"], 64 << 10)
        self.assertEqual(host["launcher"]["name"], "none")
        self.assertEqual(host["settings"]["values"]["NVSHMEM_SYMMETRIC_SIZE"], str(2 << 30))
        self.assertEqual((host["p2p"]["state"], host["proxy"]["state"]), ("usable", "usable"))
        self.assertIn("tcp", host["proxy"]["providers"])
        checked = {"puts": 1, "gets": 1, "bytes": 256 << 10, "atomics": 1}
        self.assertEqual(report["job"]["checked"], checked)

    def test_it_says_which_engine_would_read_a_file(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            small = Path(folder, "a b")
            small.write_text("x")
            result = run(DOCTOR, "--json", "--file", small, f"--file={folder}", "--file", "-n")
        report = json.loads(result.stdout)
        file, directory = report["hosts"][0]["storage"]["paths"]
        self.assertEqual((file["path"], file["engine"]), (str(small), "cached"))
        self.assertEqual(file["reason"], "the range is under 8 MiB")
        self.assertEqual(directory["reason"], "no cuFile, since the memory is the host's")
        self.assert_warns(report, 'reading "-n": No such file')
        self.assertEqual(run(DOCTOR, "--file").returncode, 2)

    def test_bad_misspelt_and_ignored_settings(self) -> None:
        report = self.report(
            error="NVSHMEM_SYMMETRIC_SIZE=lots is not understood; it takes a size",
            NVSHMEM_SYMMETRIC_SIZE="lots",
            NVSHMEM_DISABLE_P2PP="1",
            NVSHMEM_DISABLE_NCCL="1",
            NVSHMEM_HOME="/opt",
        )
        self.assert_warns(report, "did you mean NVSHMEM_DISABLE_P2P")
        settings = report["hosts"][0]["settings"]
        self.assertEqual(settings["ignored"], ["NVSHMEM_DISABLE_NCCL", "NVSHMEM_DISABLE_P2PP"])
        self.assertEqual(len(settings["bad"]), 1)

    def test_a_users_text_stays_text(self) -> None:
        variables = {"NVSHMEM_HCA_LIST": HOSTILE, "NVSHMEM_MAX_TEAMS": HOSTILE}
        report = self.report(error=re.escape(HOSTILE_IN_JSON), **variables)
        self.assertEqual(report["hosts"][0]["settings"]["set"]["NVSHMEM_HCA_LIST"], HOSTILE_IN_JSON)
        for text in self.text(status=1, **variables), run(DOCTOR, "-e", **variables).stdout:
            self.assertIn(HOSTILE_IN_TEXT, text)
            self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\x7f-\x9f\udcff]")

    def test_a_launcher_that_offers_no_way_to_the_others(self) -> None:
        report = self.report(
            error="srun --mpi=pmix", SLURM_STEP_NUM_TASKS="4", SLURM_LOCALID="0", SLURM_PROCID="0"
        )
        self.assertEqual(report["hosts"][0]["launcher"], {"name": "srun", "offers": []})
        text = self.text(status=1, WORLD_SIZE="2", LOCAL_RANK="0")
        self.assertRegex(
            text, "(?s)memlock.*torchrun.*UNIQUEID.*--id-file.*with mpirun.*A job cannot run"
        )
        second = run(DOCTOR, WORLD_SIZE="2", LOCAL_RANK="1")
        self.assertEqual((second.returncode, second.stdout), (1, ""))
        self.assertRegex(second.stderr, r"\A.*WORLD_SIZE=2.*\n\Z")

    def test_a_transport_that_cannot_be_used_says_what_to_change(self) -> None:
        report = self.report(NVSHMEM_LIBFABRIC_PROVIDER="pigeon")
        self.assertEqual(report["hosts"][0]["proxy"]["state"], "unusable")
        self.assert_warns(report, "cannot span nodes.*NVSHMEM_LIBFABRIC_PROVIDER can name .*tcp")

    def test_the_options_of_nvshmem_info(self) -> None:
        info = BUILD / "bin" / "nvshmem-info"
        self.assertRegex(run(info, "-n").stdout, r"\Awarpshmem \S+ \(NVSHMEM API [\d.]+\)\n\Z")
        manual = run(info, "-bde", NVSHMEM_MAX_TEAMS="7").stdout
        self.assertRegex(manual, "(?s)GPU architectures.*\nNVSHMEM_MAX_TEAMS=7\n.*6 to 4096")
        self.assertNotIn("Trial job", manual)
        everything = run(info, "-a", NVSHMEM_MAX_TEAMS="7").stdout
        self.assertRegex(everything.removeprefix(manual), r"(?s)\Awarpshmem.*one PE can run")
        for words, hint in ("-x", "-x"), ("-n 2", "warpshmem-run -n 2"), ("-e --json", "--json"):
            result = run(info, *words.split())
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(hint, result.stderr)

    def test_it_links_no_optional_library(self) -> None:
        self.assertNotRegex(run("readelf", "-d", DOCTOR).stdout, "libcuda|fabric|verbs|pmix|libmpi")


class Jobs(DoctorTest):
    def test_one_report_has_the_route_map(self) -> None:
        text = self.text(*launcher(3), **NO_P2P)
        self.assertEqual(text.count("\nHosts\n"), 1)
        self.assertRegex(text, "among PEs 0-2 +data by proxy, atomics by proxy .*DISABLE_P2P")
        self.assertIn("   0  .  X  X\n   1  X  .  X\n   2  X  X  .\n", text)
        self.assertTrue(text.endswith("A job of 3 PEs can run.\n"))

    def test_long_facts_of_another_pe_arrive_and_a_small_heap_will_do(self) -> None:
        long_list = on_pe(1, "export NVSHMEM_HCA_LIST=$(printf %070000d 7)")
        report = self.report(*launcher(3), *long_list, WARPSHMEM_MAX_HEAP_SIZE="2M")
        self.assertEqual([host["pes"] for host in report["hosts"]], [[[0, 0], [2, 2]], [[1, 1]]])
        self.assertEqual(report["hosts"][1]["settings"]["set"]["NVSHMEM_HCA_LIST"], f"{7:070000}")
        self.assertEqual(routes_of(report), [([[0, 2]], [[0, 2]], "p2p", "p2p")])
        self.assertEqual([report["job"]["checked"][key] for key in ("puts", "atomics")], [9, 9])

    def test_when_init_fails_it_has_the_cause_and_the_facts_of_all(self) -> None:
        text = self.text(*launcher(2), *on_pe(1, "export NVSHMEM_DISABLE_P2P=1"), status=1)
        self.assertRegex(text, r"Settings \(PE 1\)\n(  .*\n)*  NVSHMEM_DISABLE_P2P +1\n")
        self.assertRegex(text, "error: .*NVSHMEM_DISABLE_P2P .*0 on PE 0; 1 on PE 1")

    def test_no_transport(self) -> None:
        cause = "no transport reaches PE .*DISABLE_P2P.*NVSHMEM_REMOTE_TRANSPORT is none"
        self.report(*launcher(2), error=cause, NVSHMEM_REMOTE_TRANSPORT="none", **NO_P2P)

    def test_a_pe_that_never_comes_is_named(self) -> None:
        report = self.report(*launcher(2), *on_pe(1, "exit 0"), error="PE 1", WARPSHMEM_TIMEOUT="2")
        self.assertIn("kernel", report["hosts"][0]["system"])

    def test_a_signal_brings_the_report_at_once(self) -> None:
        job = {"WARPSHMEM_JOB": os.urandom(24).hex(), "WARPSHMEM_RANK": "0", "WARPSHMEM_SIZE": "2"}
        with subprocess.Popen(
            [DOCTOR, "--json"], env=environment(job), stdout=subprocess.PIPE
        ) as doctor:
            children = Path(f"/proc/{doctor.pid}/task/{doctor.pid}/children")
            deadline = time.monotonic() + 30
            while not children.read_text() and time.monotonic() < deadline:
                time.sleep(0.01)
            doctor.send_signal(signal.SIGTERM)
            output = doctor.communicate(timeout=30)[0]
        self.assertEqual(doctor.returncode, 1)
        self.assertIn("was stopped (Terminated)", json.loads(output)["errors"][0])


class Nics(DoctorTest):
    def test_ports_and_a_transport_that_is_ready_but_off(self) -> None:
        report = self.report(MODEL, NIC_MODEL_NICS="ib+down,roce@0000:3b:00.0")
        [host] = report["hosts"]
        down, up = host["nics"]["ports"]
        self.assertEqual(
            (up["name"], up["link"], up["pci"]), ("mlx5_1:1", "Ethernet", "0000:3b:00.0")
        )
        self.assertEqual(down["defect"], "the port is not active")
        self.assertEqual(host["ibgda"]["state"], "off")
        self.assertRegex(host["ibgda"]["reason"], "self-test; NVSHMEM_IB_ENABLE_IBGDA=1")
        self.assertEqual(host["ibgda"]["choices"][0]["ports"], ["mlx5_1:1 (RoCE v2, IPv4, GID 3)"])

    def test_a_nic_that_opens_but_fails_is_unusable(self) -> None:
        report = self.report(*SMALL_MEMLOCK, MODEL, NIC_MODEL_FAIL_CALL="reg_mr", **IBGDA)
        self.assertEqual(report["hosts"][0]["ibgda"]["state"], "unusable")
        self.assert_warns(report, "IBGDA is enabled, but cannot be used: the NIC cannot register")
        self.assert_warns(report, "memlock limit of 64 KiB.*ulimit -l unlimited")

    def test_devices_that_only_the_kernel_sees(self) -> None:
        with tempfile.TemporaryDirectory() as sysfs:
            Path(sysfs, "class/infiniband/mlx5_0").mkdir(parents=True)
            nics = self.report(SYSFS_PATH=sysfs)["hosts"][0]["nics"]
        self.assertRegex(nics["why_none"], "the kernel has RDMA devices.*/dev/infiniband")

    def test_data_goes_by_ibgda_and_a_lost_put_is_found(self) -> None:
        with tempfile.NamedTemporaryFile("r") as counts:
            counting = on_pe(1, f"export NIC_MODEL_REPORT={counts.name}")
            report = self.report(MODEL, *launcher(2), *counting, **IBGDA)
            requests = int(re.findall(r"wqes=(\d+)", counts.read())[-1])
        self.assertEqual(routes_of(report), [([[0, 1]], [[0, 1]], "ibgda", "ibgda")])
        # PE 1 ends with a put, a get and an add towards PE 0, and with one read for a quiet.
        lossy = on_pe(1, f"export NIC_MODEL_DROP_AT={requests - 3}")
        fault = "^PE 0 on .*: the put from PE 1 by ibgda gave wrong data$"
        self.report(MODEL, *launcher(2), *lossy, error=fault, **IBGDA)

    def test_a_fall_back_shows_its_cause(self) -> None:
        report = self.report(MODEL, *launcher(2), *on_pe(1, "export NIC_MODEL_DEVX=0"), **IBGDA)
        self.assertEqual(routes_of(report), [([[0, 1]], [[0, 1]], "proxy", "proxy")])
        self.assertRegex(report["job"]["routes"][0]["reason"], "ibgda: PE 1 .*DevX")
        self.assert_warns(report, "^PE 1: IBGDA is enabled, but .*DevX")
        self.assert_warns(report, "fall back to the proxy")


class Namespaces(DoctorTest):
    def test_two_nodes_under_mpirun(self) -> None:
        nodes = ON_NODES, "1", "1", "2", "2", "--", "-n", "4"
        report = self.report(*nodes, NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME="")
        self.assertEqual(
            [(host["node"], host["pes"], host["system"]["address"]) for host in report["hosts"]],
            [(0, [[0, 1]], "10.78.0.1"), (1, [[2, 3]], "10.78.0.2")],
        )
        self.assertEqual(report["hosts"][1]["launcher"]["offers"], ["PMIx"])
        first, second = [[0, 1]], [[2, 3]]
        self.assertCountEqual(
            routes_of(report),
            [
                (first, first, "p2p", "proxy"),
                (first, second, "proxy", "proxy"),
                (second, first, "proxy", "proxy"),
                (second, second, "p2p", "proxy"),
            ],
        )
        self.assertEqual(
            {route["reason"][:24] for route in report["job"]["routes"]},
            {"all atomics on one heap ", "p2p: it runs on another "},
        )

    def test_a_hosts_name_stays_text(self) -> None:
        if run("unshare", "--uts", "true").returncode != 0:
            self.skipTest("namespaces cannot be made")
        rename = (
            "import os, socket, sys\n"
            "if os.environ['WARPSHMEM_RANK'] == '1': socket.sethostname(os.fsencode(sys.argv[1]))\n"
            "os.execv(sys.argv[2], sys.argv[2:])"
        )
        job = *launcher(2), "unshare", "--uts", sys.executable, "-c", rename, HOSTILE
        self.assertEqual(self.report(*job)["hosts"][1]["name"], HOSTILE_IN_JSON)
        self.assertIn(f"\n  {HOSTILE_IN_TEXT}  PE 1 on node 0", self.text(*job))


def topology() -> str:
    """Two packages. Each has a GPU, and the NIC with the other number."""

    def sets(cpus: int) -> str:
        return " ".join(
            f'{kind}{name}set="{cpus:#x}"' for kind in ("", "complete_") for name in ("cpu", "node")
        )

    def package(index: int) -> str:
        own = f'os_index="{index}" {sets(1 << index)}'
        devices = "".join(
            f'<object type="PCIDev" pci_busid="0000:{bus}:00.0" pci_type="0207 [0:0] [0:0] 00"/>'
            for bus in (20 + index, 11 - index)
        )
        return (
            f'<object type="Package" {own}><object type="NUMANode" {own}/><object type="PU" {own}/>'
            '<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-21]">'
            f"{devices}</object></object>"
        )

    return (
        f'<topology version="2.0"><object type="Machine" os_index="0" {sets(3)} '
        f'allowed_cpuset="0x3" allowed_nodeset="0x3">{package(0)}{package(1)}</object></topology>'
    )


class FakeGpus(DoctorTest):
    def test_two_pes_share_one_gpu(self) -> None:
        text = self.text(*launcher(2), FAKE_MPS="1", **FAKE)
        for row in (
            "CUDA +12.4",
            "GPU 0 +Fake GPU, sm_90, 1 GiB, at 0000:20:00.0.*",
            "MPS +on GPU 0",
            "backend +cuda",
            "GPU 0 +PEs 0-1, shared under MPS",
            "among PEs 0-1 +data by p2p, atomics by p2p",
        ):
            self.assertRegex(text, f"\n  {row}\n")

    def test_pes_take_the_gpus_in_turn(self) -> None:
        report = self.report(*launcher(3), FAKE_GPUS="2", **FAKE)
        self.assertEqual(
            [(gpu["ordinal"], gpu["pes"], gpu["shared"]) for gpu in report["job"]["gpus"]],
            [(0, [[0, 0], [2, 2]], True), (1, [[1, 1]], False)],
        )
        self.assert_warns(report, "PEs 0, 2 share a GPU without MPS")
        uuid = report["hosts"][0]["gpus"]["devices"][1]["uuid"]
        self.assertEqual(uuid, "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1")

    def test_it_gives_the_mode_of_cufile(self) -> None:
        both = {"LD_LIBRARY_PATH": f"{FAKE['LD_LIBRARY_PATH']}:{BUILD / 'lib' / 'storage-fakes'}"}
        for behaviour, row in [
            ("direct", "with direct paths; compatibility mode is off"),
            ("compatible", "without direct paths; compatibility mode is allowed"),
            ("closed", "nvidia-fs is not loaded"),
        ]:
            self.assertRegex(self.text(**FAKE | both, FAKE_CUFILE=behaviour), f"cuFile .*{row}")

    def test_gpus_without_peer_access_take_the_proxy(self) -> None:
        report = self.report(*launcher(2), FAKE_GPUS="2", FAKE_LINK="none", **FAKE)
        self.assertEqual(routes_of(report), [([[0, 1]], [[0, 1]], "proxy", "proxy")])
        p2p = report["hosts"][0]["p2p"]
        self.assertRegex(f"{p2p['state']}: {p2p['reason']}", "unusable: .*HEAP_KIND=SYSMEM")

    def test_a_pair_without_atomics_is_a_warning(self) -> None:
        text = self.text(
            *launcher(2),
            FAKE_GPUS="2",
            FAKE_LINK="no-atomics",
            NVSHMEM_REMOTE_TRANSPORT="none",
            **FAKE,
        )
        self.assertIn("GPU 0   data to GPU 1; atomics to no GPU\n", text)
        self.assertIn("   0  . P-\n   1 P-  .\n", text)
        self.assertRegex(text, "warning: an atomic .* ends the job: .*carries no atomics")

    def test_a_pair_without_atomics_has_the_proxy_do_them(self) -> None:
        report = self.report(*launcher(2), FAKE_GPUS="2", FAKE_LINK="no-atomics", **FAKE)
        self.assertEqual(routes_of(report), [([[0, 1]], [[0, 1]], "p2p", "proxy")])

    def test_pes_that_each_see_only_their_own_gpu(self) -> None:
        hidden = *launcher(2), *on_pe(1, "export CUDA_VISIBLE_DEVICES=1")
        for imports, data in ("any", "p2p"), ("own", "proxy"):
            report = self.report(*hidden, FAKE_IMPORT=imports, **FAKE)
            self.assertEqual(routes_of(report), [([[0, 1]], [[0, 1]], data, "proxy")])
            [gpu] = report["job"]["gpus"]  # each PE calls its own GPU 0
            self.assertEqual((gpu["ordinal"], gpu["pes"], gpu["shared"]), (0, [[0, 1]], False))

    def test_it_shows_nvlink_domains_and_multicast(self) -> None:
        rack = {"FAKE_NVML": "all", "FAKE_FABRIC": "11", "FAKE_IMEX": "1", "FAKE_MULTICAST": "1"}
        apart = *launcher(2), AS_NODE, "1", *on_pe(1, "export CUDA_VISIBLE_DEVICES=1")
        nvlink = self.report(*apart, **FAKE, **rack)["job"]["nvlink"]
        self.assertEqual(
            nvlink, {"domains": [[[0, 1]]], "why_no_domains": "", "why_no_multicast": ""}
        )

    def test_each_gpu_gets_its_nearest_nic(self) -> None:
        with tempfile.NamedTemporaryFile("w") as file:
            print(topology(), file=file, flush=True)
            machine = {"HWLOC_XMLFILE": file.name, "NIC_MODEL_NICS": "ib,ib", "FAKE_GPUS": "2"}
            [host] = self.report(MODEL, *launcher(1), **machine, **FAKE)["hosts"]
        self.assertEqual([gpu["cpus"] for gpu in host["gpus"]["devices"]], ["0", "1"])
        self.assertEqual([port["cpus"] for port in host["nics"]["ports"]], ["1", "0"])
        chosen = [choice["ports"][0].split()[0] for choice in host["ibgda"]["choices"]]
        self.assertEqual(chosen, ["mlx5_1:1", "mlx5_0:1"])

    def test_no_gpu_is_a_warning_unless_one_is_required(self) -> None:
        report = self.report(FAKE_GPUS="0", CUDA_VISIBLE_DEVICES="", **FAKE)
        self.assertEqual(report["job"]["backend"], "cpu")
        self.assert_warns(report, "only programs without device code.*cuInit.*CUDA_VISIBLE_DEVICES")
        self.report(error="no GPU.*cuInit", FAKE_GPUS="0", **FAKE | {"WARPSHMEM_BACKEND": "cuda"})

    def test_an_add_that_is_lost(self) -> None:
        fault = "^PE 0 on .*: the add from PE 1 by p2p gave wrong data\n"
        self.report(*launcher(2), *on_pe(1, "export FAKE_FAULT=lost-add"), error=fault, **FAKE)

    def test_a_driver_that_crashes_on_another_pe(self) -> None:
        crash = on_pe(1, "{ ulimit -c 0; export FAKE_FAULT=crash; }")
        cause = "PE 1 .*CUDA driver died of signal 6"
        report = self.report(*launcher(2), *crash, error=cause, **FAKE)
        self.assertEqual(report["hosts"][1]["proxy"]["state"], "usable")


class FakeGpusThatHang(DoctorTest):
    def test_in_the_driver(self) -> None:
        cause = "CUDA driver did not answer within 2 s"
        self.report(error=cause, FAKE_FAULT="hang", WARPSHMEM_TIMEOUT="4", **FAKE)

    def test_in_a_kernel(self) -> None:
        cause = "did not answer within 13 s; it was at: moving data to PE 0 by p2p"
        self.report(error=cause, FAKE_FAULT="stuck", WARPSHMEM_TIMEOUT="4", **FAKE)

    def test_in_the_kernel_of_another_pe(self) -> None:
        stuck = on_pe(1, "export FAKE_FAULT=stuck")
        self.report(*launcher(2), *stuck, error="PE 1", WARPSHMEM_TIMEOUT="4", **FAKE)


class Large(DoctorTest):
    def test_the_report_does_not_grow_with_the_job(self) -> None:
        text = self.text(*launcher(40))
        self.assertRegex(text, r"\nRoutes\n  among PEs 0-39 +data by p2p, atomics by p2p\n\n")
        self.assertLess(text.count("\n"), 80)


class Installed(unittest.TestCase):
    def test_both_names_report_the_installed_library(self) -> None:
        prefix = BUILD / "tests" / "install" / "work" / "moved prefix"
        for name in "warpshmem-doctor", "nvshmem-info":
            report = json.loads(run(prefix / "bin" / name, "--json", LD_LIBRARY_PATH="").stdout)
            self.assertTrue(report["can_run"])
            library = Path(report["hosts"][0]["library"]["path"])
            self.assertEqual(library.parent, prefix.resolve() / "lib")


if __name__ == "__main__":
    unittest.main()
