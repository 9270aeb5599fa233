"""Splits SmolLM2's output layer over two processes, which generate without gathering their logits.

It takes NCCL if there is a GPU for each process, and otherwise gloo.
"""

import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

from token_sampler import BatchSampler, Params, Shard

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANKS, STEPS = 2, 12
REQUESTS: list[Params] = [
    {"temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.2, "logprobs": 3, "seed": 7},
    {"top_k": 40, "min_p": 0.05, "seed": 8},
    # Without top-k, this needs the whole row.
    {"typical_p": 0.9, "seed": 9},
]


def all_gather(own: torch.Tensor) -> list[torch.Tensor]:
    gathered = [torch.empty_like(own) for _ in range(RANKS)]
    dist.all_gather(gathered, own)
    return gathered


def sample(sampler: BatchSampler, logits: torch.Tensor, slots: list[int]) -> torch.Tensor:
    """Draws from this rank's slice of each row. Every rank gets the same tokens."""
    offers = torch.cat(all_gather(sampler.offer(logits, slots)))
    answers = torch.cat(all_gather(sampler.answer(logits, offers)))
    draws = sampler.merge(answers, check=False)
    tokens, left = draws.tokens, draws.needs_whole_row
    if len(draws.errors) > len(left):
        raise RuntimeError(f"rows gave no token: {draws.errors}")
    # The list is the same on all ranks, so all of them join this gather or none does.
    if left:
        rows = torch.cat(all_gather(logits[left]), dim=1)
        tokens[left] = sampler.sample(rows, [slots[row] for row in left]).tokens
    return tokens


@torch.inference_mode()
def generate(rank: int, rendezvous: str) -> None:
    has_gpus = torch.cuda.device_count() >= RANKS and dist.is_nccl_available()
    device = f"cuda:{rank}" if has_gpus else "cpu"
    if has_gpus:
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    dist.init_process_group("nccl" if has_gpus else "gloo", init_method=rendezvous, rank=rank, world_size=RANKS)

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    body, vocab = model.base_model.to(device), model.config.vocab_size
    start, end = rank * vocab // RANKS, (rank + 1) * vocab // RANKS
    own_layer = model.lm_head.weight[start:end].to(device)

    prompt = tokenizer("Once upon a time").input_ids
    sampler = BatchSampler(vocab, slots=len(REQUESTS), device=device, shard=Shard(rank, RANKS, start, end))
    slots = [sampler.insert(prompt=prompt, **request) for request in REQUESTS]
    # Only to check against: what one process draws from the same logits.
    alone = BatchSampler(vocab, slots=len(REQUESTS), device=device)
    alone_slots = [alone.insert(prompt=prompt, **request) for request in REQUESTS]

    texts = torch.tensor([prompt] * len(REQUESTS), device=device)
    for step in range(STEPS):
        logits = body(texts, use_cache=False).last_hidden_state[:, -1] @ own_layer.T
        tokens = sample(sampler, logits, slots)
        if not torch.equal(tokens, alone.sample(torch.cat(all_gather(logits), dim=1), alone_slots).tokens):
            raise RuntimeError(f"rank {rank} differs from one process at step {step}")
        texts = torch.cat([texts, tokens[:, None]], dim=1)

    if rank == 0:
        print(f"{RANKS} ranks on {dist.get_backend()} drew what one process draws:")
        for text in tokenizer.batch_decode(texts):
            print(repr(text))
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(generate, args=(Path(folder, "rendezvous").as_uri(),), nprocs=RANKS)
