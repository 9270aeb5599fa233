"""Times other samplers by the method of `gpu-time`, and checks that they draw only kept tokens.

The exit status is 1 if a peer is wrong or none ran, and 77 without torch or a card.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9
BATCHES = [1, 8, 32, 128, 256]
STEPS, ROUNDS = 64, 5
FLUSHED_BYTES = 256 << 20
FAILED, SKIPPED = 1, 77

try:
    import torch
    from torch import Tensor
except (ImportError, OSError) as error:
    print(f"skipped: torch cannot be imported ({error})")
    sys.exit(SKIPPED)


@dataclass(frozen=True)
class Peer:
    setting: str
    name: str
    sample: Callable[[Tensor], Tensor]


class WrongTokenError(Exception):
    """A peer drew a token that its setting does not keep."""


def race(probs: Tensor) -> Tensor:
    """What `torch.multinomial` computes, without the kernels that check its input."""
    return (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)


def draw_from_ranked(ranked: Tensor, ids: Tensor) -> Tensor:
    probs = (ranked.float() / TEMPERATURE).softmax(-1)
    probs.masked_fill_(probs.cumsum(-1) - probs >= TOP_P, 0)
    return ids.gather(1, race(probs))


def torch_peers() -> Iterator[Peer]:
    yield Peer("top-k-top-p", "torch.topk", lambda x: draw_from_ranked(*x.topk(TOP_K)))
    yield Peer("greedy", "torch.argmax", lambda x: x.argmax(-1))
    yield Peer("temperature", "torch.softmax", lambda x: race(scaled(x).softmax(-1)))
    yield Peer("top-p", "torch.sort", lambda x: draw_from_ranked(*x.sort(descending=True)))


def triton_peers() -> Iterator[Peer]:
    import triton
    import triton_peer

    seeds = itertools.count()
    yield Peer(
        "top-k-top-p",
        f"Triton {triton.__version__}",
        lambda x: triton_peer.sample(x, TEMPERATURE, TOP_K, TOP_P, next(seeds)),
    )


def flashinfer_peers() -> Iterator[Peer]:
    import flashinfer

    name, sampling = f"FlashInfer {flashinfer.__version__}", flashinfer.sampling
    both, alone = sampling.top_k_top_p_sampling_from_logits, sampling.top_p_sampling_from_probs
    yield Peer("top-k-top-p", name, lambda x: both(scaled(x), TOP_K, TOP_P))
    yield Peer("top-p", name, lambda x: alone(scaled(x).softmax(-1), TOP_P))


def scaled(logits: Tensor) -> Tensor:
    return logits.float() / TEMPERATURE


def check(peer: Peer, logits: Tensor) -> None:
    """Compares logits and not ids, since the peers break ties each in its own way."""
    drawn = logits.gather(1, peer.sample(logits).long().view(-1, 1)).double()
    ranked = logits.double().sort(descending=True).values
    kept = ranked[:, : {"greedy": 1, "top-k-top-p": TOP_K}.get(peer.setting)]
    if peer.setting.endswith("top-p"):
        # Some keep all that ties with the k-th token, which moves the top-p cut a little.
        probs = (ranked / TEMPERATURE).masked_fill(ranked < kept[:, -1:], -torch.inf).softmax(-1)
        if ((probs * (ranked > drawn)).sum(-1) > TOP_P + 1e-3).any():
            raise WrongTokenError("it drew a token from beyond top-p")
    if (drawn < kept[:, -1:]).any():
        raise WrongTokenError("it drew a token from beyond top-k")


def capture(sample: Callable[[Tensor], Tensor], inputs: Sequence[Tensor]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for logits in inputs:
            sample(logits)
    return graph


def microseconds(before: Callable[[], object], work: Callable[[], object], rounds: int) -> float:
    """The median time of `work`. `before` keeps the card busy while the host enqueues it."""
    laps = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(1 + rounds)]
    for start, end in laps:
        before()
        start.record()
        work()
        end.record()
    torch.cuda.synchronize()
    return 1000 * float(statistics.median(start.elapsed_time(end) for start, end in laps[1:]))


def time_peer(peer: Peer, rows: Tensor) -> None:
    """Prints a line for each batch size."""
    flush = torch.empty(FLUSHED_BYTES // 4, dtype=torch.int32, device=rows.device)
    for batch in BATCHES:
        windows = rows.repeat(max(1, batch // len(rows)), 1).split(batch)
        # This also compiles and allocates whatever the peer needs, which a capture could not.
        check(peer, windows[0])
        run = capture(peer.sample, [windows[step % len(windows)] for step in range(STEPS)])
        warm = microseconds(run.replay, run.replay, ROUNDS) / STEPS
        steps = map(partial(capture, peer.sample), ([window] for window in windows))
        cold = statistics.mean(microseconds(flush.zero_, step.replay, ROUNDS) for step in steps)
        print(f"| {peer.setting} | {peer.name} | {batch} | {warm:.1f} | {cold:.1f} |")


def check_peer(peer: Peer, rows: Tensor) -> None:
    check(peer, rows)
    print(f"| {peer.setting} | {peer.name} | {len(rows)} | - | - |")


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0].replace("`", "'")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="raw f32 logits, from `gpu-time --save-rows`")
    parser.add_argument("vocab", type=int)
    parser.add_argument(
        "--on-cpu",
        action="store_true",
        help="only check the peers' tokens, without a card. Triton needs TRITON_INTERPRET=1",
    )
    args = parser.parse_args()
    if not (args.on_cpu or torch.cuda.is_available()):
        print("skipped: torch sees no card")
        return SKIPPED
    rows = torch.frombuffer(bytearray(args.rows.read_bytes()), dtype=torch.float32)
    rows = rows.view(-1, args.vocab).to("cpu" if args.on_cpu else "cuda", torch.bfloat16)
    run = check_peer if args.on_cpu else time_peer

    print(f"Microseconds a step from bf16 logits, in graphs, with PyTorch {torch.__version__}.\n")
    print("| Setting | Peer | Batch | Warm | Cold |\n|---|---|--:|--:|--:|")
    notes, has_run, is_wrong = [], False, False
    # The surest go first, since a failed capture can spoil all later work on the card.
    libraries = {"PyTorch": torch_peers, "Triton": triton_peers, "FlashInfer": flashinfer_peers}
    for library, peers in libraries.items():
        # A library may be absent, too old, or unable to compile. That must not cost the others.
        try:
            for peer in peers():
                run(peer, rows)
                has_run = True
        except WrongTokenError as error:
            notes.append(f"**{peer.name} is wrong** in {peer.setting}: {error}.")
            is_wrong = True
        except Exception as error:  # noqa: BLE001
            notes.append(f"{library} did not run, or not to the end: `{first_line(error)}`")
    for note in notes:
        print(f"\n{note}")
    return 0 if has_run and not is_wrong else FAILED


if __name__ == "__main__":
    sys.exit(main())
