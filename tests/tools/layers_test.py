"""scripts/layers.py, on made-up trees."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "layers.py"
HEADERS = (
    "core/job/job.h",
    "device/include/warpshmem/api/caller.h",
    "runtime/base/log.h",
    "transports/p2p/p2p.h",
    "transports/transport.h",
)


def faults_of(file, include):
    with tempfile.TemporaryDirectory() as root:
        for name in (*HEADERS, file):
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).touch()
        Path(root, file).write_text(f"#include <vector>\n#include {include}\n")
        command = [sys.executable, SCRIPT, file]
        result = subprocess.run(
            command, cwd=root, capture_output=True, text=True, timeout=30, check=False
        )
    return result.returncode, result.stderr


class Layers(unittest.TestCase):
    def test_an_include_may_point_down_or_stay_in_its_folder(self):
        for file, include in (
            ("core/job/job.cpp", '"core/job/job.h"'),
            ("core/job/job.cpp", '"transports/p2p/p2p.h"'),
            ("transports/proxy/proxy.cpp", '"transports/transport.h"'),
            ("runtime/base/log.cpp", '"warpshmem/api/caller.h"'),
        ):
            self.assertEqual(faults_of(file, include), (0, ""), (file, include))

    def test_one_that_points_up_or_to_another_transport_is_named(self):
        for file, include in (
            ("runtime/heap/heap.cpp", '"transports/transport.h"'),
            ("core/team/team.cpp", "<core/job/job.h>"),
            ("transports/proxy/proxy.cpp", '"../p2p/p2p.h"'),
            ("device/include/warpshmem/copy/copy.h", '"../api/caller.h"'),
        ):
            status, text = faults_of(file, include)
            self.assertEqual(status, 1, (file, include))
            self.assertIn(f"{file}:2: ", text)

    def test_a_new_folder_needs_a_row(self):
        self.assertIn("has no row", faults_of("core/new/new.cpp", "<map>")[1])


if __name__ == "__main__":
    unittest.main()
