"""Times PyTorch's sort-and-multinomial and FlashInfer, with CUDA events on a stream.

Usage: python time_peers.py ROWS.f32 VOCAB
The exit status is 77 without torch or a card. The timing has never run: it needs a card.
"""

import statistics
import sys

TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9
BATCHES = [2**power for power in range(9)]
STEPS, ROUNDS = 64, 7
SKIPPED = 77

try:
    import torch
except (ImportError, OSError) as error:
    print(f"skipped: torch cannot be imported ({error})")
    sys.exit(SKIPPED)
if not torch.cuda.is_available():
    print("skipped: torch sees no card")
    sys.exit(SKIPPED)


def sort_and_multinomial(logits):
    ranked, ids = logits.sort(descending=True)
    probs = (ranked[:, :TOP_K].float() / TEMPERATURE).softmax(-1)
    probs.masked_fill_(probs.cumsum(-1) - probs >= TOP_P, 0)
    return ids.gather(1, torch.multinomial(probs, 1))


peers = {f"PyTorch {torch.__version__}": sort_and_multinomial}
try:
    import flashinfer

    def flash(logits):
        scaled = logits.float() / TEMPERATURE
        return flashinfer.sampling.top_k_top_p_sampling_from_logits(scaled, TOP_K, TOP_P)

    peers[f"FlashInfer {flashinfer.__version__}"] = flash
except (ImportError, OSError) as error:
    print(f"FlashInfer is left out: {error}\n")


def microseconds(sample, inputs):
    times = []
    for _ in range(1 + ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for step in range(STEPS):
            sample(inputs[step % len(inputs)])
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / STEPS)
    return statistics.median(times[1:])


with open(sys.argv[1], "rb") as file:
    rows = torch.frombuffer(bytearray(file.read()), dtype=torch.float32)
rows = rows.view(-1, int(sys.argv[2])).cuda().bfloat16()

print(f"Microseconds a step from bf16 logits, with top-k {TOP_K} and top-p {TOP_P}.\n")
print(f"| batch | {' | '.join(peers)} |\n|{'--:|' * (1 + len(peers))}")
for batch in BATCHES:
    inputs = rows.repeat(max(1, batch // len(rows)), 1).split(batch)
    cells = [f"{microseconds(sample, inputs):.1f}" for sample in peers.values()]
    print(f"| {batch} | {' | '.join(cells)} |", flush=True)
