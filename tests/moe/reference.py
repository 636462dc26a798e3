"""A serial mixture-of-experts layer in NumPy. Every rank can work out every rank's batch."""

from dataclasses import dataclass

import numpy as np

ROUTINGS = ("even", "skewed", "sparse", "one_expert", "no_expert", "no_tokens", "one_sender")


def narrow(values, dtype):
    """float32 to float16, or to the bits of bfloat16."""
    if dtype == "float16":
        return values.astype("float16")
    bits = np.ascontiguousarray(values, "float32").view("uint32")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("uint16")


def widen(values):
    if values.dtype == "float16":
        return values.astype("float32")
    return (values.astype("uint32") << 16).view("float32")


def quantize(rows, round_scales):
    """The bits of the nearest E4M3 numbers, found in a table of them, and the scales."""
    codes = np.arange(127)
    table = np.where(codes < 8, codes / 8 * 2.0**-6, (1 + codes % 8 / 8) * 2.0 ** (codes // 8 - 7))
    starts = np.arange(0, rows.shape[1], 128)
    peaks = np.maximum(np.maximum.reduceat(abs(rows), starts, 1), np.float32(1e-4))
    scales, inverses = peaks / np.float32(448), np.float32(448) / peaks
    if round_scales:
        scales = (2 ** np.ceil(np.log2(scales.astype("float64")))).astype("float32")
        inverses = 1 / scales
    scaled = rows * np.repeat(inverses, 128, 1)[:, : rows.shape[1]]
    upper = np.searchsorted(table, abs(scaled)).clip(1, 126)
    lead = (table[upper] - abs(scaled)) - (abs(scaled) - table[upper - 1])
    nearest = np.where((lead < 0) | ((lead == 0) & (upper % 2 == 0)), upper, upper - 1)
    return (nearest + 128 * np.signbit(scaled)).astype("uint8"), scales


@dataclass
class Batch:
    x: np.ndarray
    topk_idx: np.ndarray
    weights: np.ndarray


@dataclass
class Layer:
    nodes: list[int]  # a number for each rank, which neighbours share
    local_experts: int = 3
    hidden: int = 136
    top_k: int = 4
    max_tokens: int = 9
    dtype: str = "bfloat16"
    narrow_sums: bool = False

    @property
    def experts(self):
        return self.local_experts * len(self.nodes)

    def options(self):
        names = "experts", "hidden", "top_k", "max_tokens", "dtype", "narrow_sums"
        return {name: getattr(self, name) for name in names}

    def batches(self, routing, seed=0):
        return [self._batch(routing, seed, rank) for rank in range(len(self.nodes))]

    def _batch(self, routing, seed, rank):
        random = np.random.default_rng([seed, rank])
        tokens = self.max_tokens
        if routing == "sparse":
            tokens = random.integers(tokens + 1)
        if routing == "no_tokens" or (routing == "one_sender" and rank != 0):
            tokens = 0
        shape = tokens, self.top_k
        # A token may name an expert twice.
        idx = random.integers(self.experts, size=shape)
        if routing == "skewed":
            idx = (random.geometric(0.4, shape) - 1) % self.experts
        if routing == "sparse":
            idx[random.random(shape) < 0.5] = -1
        if routing in ("one_expert", "no_expert"):
            idx[:] = self.experts - 1 if routing == "one_expert" else -1
        x = narrow(random.standard_normal((tokens, self.hidden), "float32"), self.dtype)
        return Batch(x, idx, random.standard_normal(shape, "float32"))

    def tokens_of(self, expert, batches):
        return np.concatenate([batch.x[(batch.topk_idx == expert).any(1)] for batch in batches])

    def answer(self, expert, rows):
        return narrow(widen(rows) * np.float32(expert % 7 + 2) + np.float32(expert), self.dtype)

    def sums(self, rank, batch, without=()):
        """In the order that docs/moe.md gives. The ranks `without` answer nothing."""
        out = np.zeros(batch.x.shape, "float32")
        for token, experts in enumerate(batch.topk_idx):
            chosen = [
                (self.nodes[e // self.local_experts], w * widen(self.answer(e, batch.x[token])))
                for e, w in zip(experts, batch.weights[token], strict=True)
                if e >= 0 and e // self.local_experts not in without
            ]
            terms, late, seen = [], [], {self.nodes[rank]}
            for node, term in chosen:
                if node == self.nodes[rank]:
                    terms.append(term)
                elif node not in seen:
                    seen.add(node)
                    partial = sum(each for other, each in chosen if other == node)
                    if self.narrow_sums:
                        terms.append(widen(narrow(partial, self.dtype)))
                    else:
                        late.append(partial)
            out[token] = sum(terms + late)
        return narrow(out, self.dtype)
