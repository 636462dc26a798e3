"""A Triton kernel that puts to its neighbour: warpshmem-run -n 2 python triton_put_signal.py"""

import torch
import triton
import triton.language as tl

import warpshmem as ws
import warpshmem.triton as wt


@triton.jit  # type: ignore[untyped-decorator]
def shift(inbox: tl.tensor, outbox: tl.tensor, signal: tl.tensor, size: tl.constexpr) -> None:
    places = tl.arange(0, size)
    tl.store(outbox + places, 1000 * wt.my_pe() + places)
    wt.put_signal(inbox, outbox, size, signal, 1, "add", (wt.my_pe() + 1) % wt.n_pes())
    wt.signal_wait_until(signal, ">=", 1)
    tl.store(inbox + places, 2 * tl.load(inbox + places))


ws.init()
me, pes = ws.my_pe(), ws.n_pes()
left = (me - 1) % pes

inbox, outbox = (torch.from_dlpack(ws.zeros(256, torch.int32)) for _ in range(2))
signal = torch.from_dlpack(ws.zeros(1, torch.int64))
shift[(1,)](inbox, outbox, signal, 256)

assert inbox.tolist() == [2 * (1000 * left + i) for i in range(256)]
print(f"PE {me} of {pes} heard from PE {left}: ok")
ws.finalize()
