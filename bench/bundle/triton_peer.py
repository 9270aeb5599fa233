"""Top-k with top-p in two Triton kernels, as the best peer where FlashInfer is not installed.

It sorts little, as our own kernels do: the best 64 tokens lie in the 64 groups with the best
maxima. It serves only contiguous bf16 logits and k up to 64, and checks nothing.
"""

import torch
import triton
import triton.language as tl

GROUP = tl.constexpr(64)
GROUPS_IN_TILE = tl.constexpr(64)
SHORTLIST = tl.constexpr(64)
# A key is a logit's 16 bits, above this many for its place.
PLACE_BITS = tl.constexpr(15)
LAST_PLACE = tl.constexpr(2**15 - 1)


@triton.jit
def to_key(logit: tl.tensor, place: tl.tensor) -> tl.tensor:
    """An integer that orders as the logits do, with the lower place first among equal ones."""
    bits = logit.to(tl.float32).to(tl.int32, bitcast=True) >> 16
    ordered = tl.where(bits < 0, bits ^ 0x7FFF, bits)
    return (ordered << PLACE_BITS) | (LAST_PLACE - place)


@triton.jit
def place_of(key: tl.tensor) -> tl.tensor:
    return LAST_PLACE - (key & LAST_PLACE)


@triton.jit
def logit_of(key: tl.tensor) -> tl.tensor:
    ordered = key >> PLACE_BITS
    bits = tl.where(ordered < 0, ordered ^ 0x7FFF, ordered)
    return (bits << 16).to(tl.float32, bitcast=True)


@triton.jit
def load_groups(row: tl.tensor, groups: tl.tensor, vocab: tl.constexpr) -> tl.tensor:
    ids = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    return tl.load(row + ids, ids < vocab, float("-inf")).to(tl.float32)


@triton.jit
def scan(logits: tl.tensor, keys: tl.tensor, vocab: tl.constexpr, width: tl.constexpr) -> None:
    """Writes a key for the maximum of each group in one tile of one row."""
    row = tl.program_id(1)
    groups = tl.program_id(0) * GROUPS_IN_TILE + tl.arange(0, GROUPS_IN_TILE)
    maxima = tl.max(load_groups(logits + row * vocab, groups, vocab), 1)
    tl.store(keys + row * width + groups, to_key(maxima, groups))


@triton.jit(do_not_specialize=["seed"])
def finish(
    logits: tl.tensor,
    keys: tl.tensor,
    tokens: tl.tensor,
    seed: tl.tensor,
    vocab: tl.constexpr,
    width: tl.constexpr,
    temperature: tl.constexpr,
    top_k: tl.constexpr,
    top_p: tl.constexpr,
) -> None:
    """Draws one row's token from its best groups."""
    row, ranks = tl.program_id(0), tl.arange(0, SHORTLIST)
    groups = place_of(tl.topk(tl.load(keys + row * width + tl.arange(0, width)), SHORTLIST))
    opened = tl.reshape(load_groups(logits + row * vocab, groups, vocab), [SHORTLIST * GROUP])
    best = tl.topk(to_key(opened, tl.arange(0, SHORTLIST * GROUP)), SHORTLIST)

    values = logit_of(best)
    weights = tl.where(ranks < top_k, tl.exp((values - tl.max(values)) / temperature), 0.0)
    ahead = tl.cumsum(weights) - weights
    weights = tl.where(ahead < top_p * tl.sum(weights), weights, 0.0)
    target = tl.rand(seed, row) * tl.sum(weights)
    rank = tl.max(tl.where((ahead <= target) & (weights > 0), ranks, 0))

    place = tl.sum(tl.where(ranks == rank, place_of(best), 0))
    group = tl.sum(tl.where(ranks == place // GROUP, groups, 0))
    tl.store(tokens + row, group * GROUP + place % GROUP)


def sample(
    logits: torch.Tensor, temperature: float, top_k: int, top_p: float, seed: int
) -> torch.Tensor:
    """A token for each row."""
    batch, vocab = logits.shape
    tile = GROUPS_IN_TILE.value
    width = max(tile, triton.next_power_of_2(triton.cdiv(vocab, GROUP.value)))
    keys = torch.empty((batch, width), dtype=torch.int32, device=logits.device)
    tokens = torch.empty(batch, dtype=torch.int32, device=logits.device)
    scan[(width // tile, batch)](logits, keys, vocab, width)
    finish[(batch,)](
        logits, keys, tokens, seed, vocab, width, temperature, top_k, top_p, num_warps=8
    )
    return tokens
