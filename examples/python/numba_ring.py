"""A Numba kernel that puts to its neighbour: warpshmem-run -n 2 python numba_ring.py"""

from typing import Any

import cupy
from numba import cuda

import warpshmem as ws
import warpshmem.numba as wn


@cuda.jit  # type: ignore[untyped-decorator]
def shift(inbox: Any) -> None:  # noqa: ANN401
    place = cuda.threadIdx.x
    wn.p(inbox[place:], 1000 * wn.my_pe() + place, (wn.my_pe() + 1) % wn.n_pes())
    wn.barrier_all_block()


ws.init()
me, pes = ws.my_pe(), ws.n_pes()
left = (me - 1) % pes

inbox = cupy.from_dlpack(ws.zeros(256, cupy.int32))
shift[1, 256](inbox)

assert inbox.tolist() == [1000 * left + i for i in range(256)]
print(f"PE {me} of {pes} heard from PE {left}: ok")
ws.finalize()
