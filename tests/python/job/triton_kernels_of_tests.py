"""Apart from the tests, which must load without Triton."""

import triton
import triton.language as tl


@triton.jit
def add_one(values, count: tl.constexpr):
    places = values + tl.arange(0, count)
    tl.store(places, tl.load(places) + 1)
