"""Compiles the templates of nvshmemx.h as programs use them, and counts their registers."""

import itertools
import re
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "headers"))

import headers_test  # noqa: E402
from headers_test import CUDA_INCLUDE, compile_text, compile_with_nvrtc  # noqa: E402

# Tiles come with the implied includes.
CUDA = headers_test.with_implied_includes(headers_test.CUDA)
CXX17 = headers_test.with_implied_includes(headers_test.CXX17)
KERNELS = (HERE / "wide_kernels.cu").read_text()
CCCL = [f"{folder}/cccl" for folder in CUDA_INCLUDE]  # its place from CUDA 13 on

TYPES = """
#include <nvshmemx.h>
using Columns =
    nvshmemx::Layout<nvshmemx::shape<ConstInt<4>, int>, nvshmemx::stride<ConstInt<1>, long>>;
constexpr Columns kLayout = nvshmemx::make_layout(nvshmemx::make_shape(ConstInt<4>{}, 3),
                                                  nvshmemx::make_stride(ConstInt<1>{}, 8L));
constexpr nvshmemx::Tensor<float, Columns> kNull(kLayout);
static_assert(kNull.data() == nullptr && cuda::std::get<0>(kNull.shape()) == 4);
static_assert(cuda::std::get<1>(kNull._layout.stride()) == 8);
static_assert(cuda::std::is_empty<decltype(nvshmemx::make_shape())>::value);
"""

CALL = """
#define NVSHMEMX_ENABLE_TRANSPORT_POLICY
#include <nvshmemx.h>
using namespace nvshmemx;
template <class T> using Line = Tensor<T, Layout<shape<int>, stride<ConstInt<1>>>>;
struct Nothing {};
__global__ void kernel(Line<float> a, Line<__half> b, Line<const float> c) { %s; }
"""


class Types(unittest.TestCase):
    def test_they_serve_a_host_compiler(self) -> None:
        compile_text(TYPES, *CXX17, *(f"-isystem{folder}" for folder in (*CUDA_INCLUDE, *CCCL)))


class WideTiles(unittest.TestCase):
    def check(self, *flags: str) -> None:
        report, files = compile_text(KERNELS, *CUDA, "-cubin", "-keep", "-Xptxas=-v", *flags)
        usage = re.findall(
            r"entry function '(\w+)'.*?(\d+) bytes stack.*?Used (\d+) registers", report, re.DOTALL
        )
        self.assertTrue(usage, report)
        self.assertEqual([each for each in usage if int(each[1]) > 0 or int(each[2]) > 64], [])
        narrow = r"\b(?:fence|ld|st|atom|red)\.\w+\.(?:gpu|cta)\b"
        self.assertEqual(re.findall(narrow, files[".ptx"].decode()), [])

    def test_a_put_and_a_sum_launch_with_1024_threads(self) -> None:
        self.check("-arch=sm_90")


class EveryTemplate(WideTiles):
    def test_each_call_launches_with_1024_threads(self) -> None:
        for scope, rdc in itertools.product((1, 2, 3, 4), ("-rdc=false", "-rdc=true")):
            with self.subTest(scope=scope, rdc=rdc):
                self.check("-arch=sm_90", f"-DEVERY_CALL={scope}", rdc)

    def test_nvrtc_compiles_them(self) -> None:
        flags = ["-arch=compute_90", "-std=c++17", *(f"-I{folder}" for folder in CCCL)]
        self.assertIn(".entry block_sum", compile_with_nvrtc(KERNELS, *flags))

    def test_a_checked_file_takes_vectors_and_any_empty_coordinates(self) -> None:
        call = (
            "tile_get<Line<const float>, Line<float>, Nothing, PEER_PULL_NBI>(c, a, {}, {}, 0, 0)"
        )
        compile_text(CALL % call, *CUDA, "-arch=sm_90", "-c", "-DWARPSHMEM_CHECKED")

    def test_mistakes_do_not_compile(self) -> None:
        tiles = "Line<float>, Line<float>, Nothing"
        policy = "float, addressing::Auto, transport_policy"
        for call, message in (
            (
                "tile_put<Line<float>, Line<__half>, Nothing, PEER_PUSH_NBI>(a, b, {}, {}, 0, 0)",
                "same element type",
            ),
            (
                f"tile_allgather<{tiles}, NVLS_ONE_SHOT_PULL_NBI>(0, a, a, {{}}, {{}}, 0)",
                "tile_allgather does not take this algorithm",
            ),
            (
                f"nvshmemx_put<{policy}::CE, threadgroup::warp>(a.data(), a.data(), 1, 0)",
                "no transport has",
            ),
            (
                f"nvshmemx_get<{policy}::TMA, threadgroup::warp>(a.data(), a.data(), 4, 0)",
                "only a block",
            ),
        ):
            with self.subTest(call), self.assertRaisesRegex(AssertionError, message):
                compile_text(CALL % call, *CUDA, "-arch=sm_90", "-ptx")


if __name__ == "__main__":
    unittest.main(verbosity=2)
