"""Times `token_sampler.sample` beside transformers' warpers with `torch.multinomial`, on one thread.

Both take a torch tensor of real logits and give one of tokens. They take turns, and are timed on the thread's own
clock, so other work on the machine matters little. It prints the table of `docs/python.md`.
"""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch
import transformers

import token_sampler

LOGITS = Path(__file__).resolve().parents[2] / "data/logits.npy"
ROUNDS = 7
SECONDS_A_ROUND = 0.02

SETTINGS: dict[str, dict[str, Any]] = {
    "Top-k 50": {"top_k": 50},
    "Top-p 0.9": {"top_p": 0.9},
    "Temperature 0.8, top-k 50, top-p 0.9": {"temperature": 0.8, "top_k": 50, "top_p": 0.9},
    "Temperature 0.8": {"temperature": 0.8},
}
WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
}


def microseconds(call: Callable[[], Any]) -> float:
    call()
    calls, start = 0, time.thread_time()
    while calls == 0 or time.thread_time() - start < SECONDS_A_ROUND:
        call()
        calls += 1
    return 1e6 * (time.thread_time() - start) / calls


def compare(logits: torch.Tensor, params: dict[str, Any]) -> tuple[float, float]:
    """The median times of a call, ours first."""
    warpers = [WARPERS[name](value) for name, value in params.items()]

    def warped() -> torch.Tensor:
        scores = logits
        for warper in warpers:
            scores = warper(None, scores)
        return scores

    def ours() -> Any:
        return token_sampler.sample(logits, **params).tokens

    def theirs() -> Any:
        return torch.multinomial(warped().softmax(-1), 1)

    if not warped().gather(1, ours()[:, None]).isfinite().all():
        raise SystemExit(f"with {params}, a token was drawn that transformers drops")
    our_times, their_times = zip(*((microseconds(ours), microseconds(theirs)) for _ in range(ROUNDS)))
    return statistics.median(our_times), statistics.median(their_times)


def main() -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    rows = torch.from_numpy(numpy.load(LOGITS))
    print(f"torch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| Setting | Batch | This package | transformers | Times as fast |\n|---|--:|--:|--:|--:|")
    for name, params in SETTINGS.items():
        # A batch of one shows the row on which the lead is least.
        for batches in [row[None] for row in rows], [rows.repeat(64 // len(rows), 1)]:
            ours, theirs = min((compare(batch, params) for batch in batches), key=lambda it: it[1] / it[0])
            print(f"| {name} | {len(batches[0])} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
