"""Compares `sampler sample --method torch-cuda` with torch.multinomial on a real card.

Usage: python torch_cuda_check.py PATH_TO_SAMPLER
The exit status is 0 if they agree, 1 if not, 2 for bad usage, and 77 without torch or a card.
"""

from __future__ import annotations

import json
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

AGREE, DISAGREE, USAGE, SKIPPED = 0, 1, 2, 77
CALLS = 16
SEEDS = [0, 42, 2**40 + 7]
DTYPES = {"float32": "F32", "float64": "F64", "float16": "F16", "bfloat16": "BF16"}

# The model's logarithm is accurate and a card's is not, so the two may order a near tie
# differently. The card's own noise must show such a tie, and it must be rare.
NEAR_TIE = {"float32": 1e-3, "float64": 1e-12, "float16": 2**-8, "bfloat16": 2**-5}
MOST_NEAR_TIES = 0.01

try:
    import torch
except (ImportError, OSError) as error:
    print(f"skipped: torch cannot be imported ({error})")
    sys.exit(SKIPPED)


def save(probs: torch.Tensor, dtype: str, path: Path) -> None:
    """Writes safetensors, which unlike .npy can hold bf16."""
    data = bytes(probs.view(torch.uint8).flatten().tolist())
    entry = {"dtype": DTYPES[dtype], "shape": list(probs.shape), "data_offsets": [0, len(data)]}
    header = json.dumps({"probs": entry}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


def model_tokens(
    sampler: Path, path: Path, method: str, seed: int, card: torch._C._CudaDeviceProperties
) -> list[list[int]]:
    """For each row, the model's tokens in CALLS successive calls."""
    command = [sampler, "sample", path, "--probs", "--batch", "--json", "--method", method]
    command += ["--seed", seed, "--draws", CALLS, "--cuda-sms", card.multi_processor_count]
    command += ["--cuda-threads-per-sm", card.max_threads_per_multi_processor]
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line)["tokens"] for line in output.splitlines()]


def compare(
    probs: torch.Tensor,
    race_dtype: torch.dtype,
    seed: int,
    model: list[list[int]],
    tolerance: float,
) -> Iterator[str]:
    """Yields "same", "near tie" or a description of the difference, for every draw."""
    torch.manual_seed(seed)
    calls = [torch.multinomial(probs, 1).flatten().tolist() for _ in range(CALLS)]
    torch.manual_seed(seed)
    for call, tokens in enumerate(calls):
        ratios = probs / torch.empty_like(probs, dtype=race_dtype).exponential_()
        for row, theirs in enumerate(tokens):
            ours = model[row][call]
            if ours == theirs:
                yield "same"
            elif abs(ratios[row, ours].item() / ratios[row, theirs].item() - 1) <= tolerance:
                yield "near tie"
            else:
                yield f"seed {seed}, call {call}, row {row}: torch gives {theirs}, the model {ours}"


def check(sampler: Path, path: Path) -> int:
    card = torch.cuda.get_device_properties(0)
    is_new = tuple(int(part) for part in torch.__version__.split(".")[:2]) >= (2, 16)
    method = "torch-cuda" if is_new else "torch-cuda-2.15"
    print(f"{method} against torch {torch.__version__} on {card.name}")

    # The last shape gives each thread more than one Philox block.
    threads = card.multi_processor_count * card.max_threads_per_multi_processor
    shapes = [(1, 7), (1, 50257), (3, 1000), (5 * threads // 50257 + 1, 50257)]
    status = AGREE
    for dtype in DTYPES:
        results: list[str] = []
        for shape in shapes:
            logits = 2 * torch.randn(shape, generator=torch.Generator().manual_seed(1))
            probs = torch.softmax(logits.double(), -1).to(getattr(torch, dtype))
            race_dtype = torch.promote_types(probs.dtype, torch.float32) if is_new else probs.dtype
            save(probs, dtype, path)
            for seed in SEEDS:
                model = model_tokens(sampler, path, method, seed, card)
                results += compare(probs.cuda(), race_dtype, seed, model, NEAR_TIE[dtype])

        same, near_ties = results.count("same"), results.count("near tie")
        wrong = [result for result in results if result not in ("same", "near tie")]
        print(f"{dtype}: {same} the same, {near_ties} near ties, {len(wrong)} different")
        for result in wrong[:5]:
            print(f"  {result}")
        if wrong or near_ties > MOST_NEAR_TIES * len(results):
            status = DISAGREE
    print(f"{method} {'agrees' if status == AGREE else 'disagrees'} with torch {torch.__version__}")
    return status


def main() -> int:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        print(__doc__, file=sys.stderr)
        return USAGE
    if not torch.cuda.is_available() or torch.version.cuda is None:
        print("skipped: torch sees no NVIDIA card")
        return SKIPPED
    with tempfile.TemporaryDirectory() as folder:
        return check(Path(sys.argv[1]).resolve(), Path(folder) / "probs.safetensors")


if __name__ == "__main__":
    sys.exit(main())
