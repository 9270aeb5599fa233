"""Generates from SmolLM2 through transformers, and shows that a seed's text does not depend on the batch."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import token_sampler

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")


def generate(prompts: list[str], seed: int) -> list[str]:
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    output = model.generate(
        **inputs, do_sample=True, top_p=0.9, max_new_tokens=12, custom_generate=token_sampler.custom_generate, seed=seed
    )
    return tokenizer.batch_decode(output, skip_special_tokens=True)


[alone] = generate(["Once upon a time"], seed=7)
[_, in_a_batch] = generate(["First chop the onions and fry them in a little", "Once upon a time"], seed=7)
[other] = generate(["Once upon a time"], seed=8)
print(f"seed 7, alone:      {alone!r}\nseed 7, in a batch: {in_a_batch!r}\nseed 8:             {other!r}")
if alone != in_a_batch or alone == other:
    raise SystemExit("the text does not follow from the seed")
