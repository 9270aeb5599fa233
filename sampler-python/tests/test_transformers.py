"""`custom_generate`, on a model whose logits are the same in every batch. `.ci/python` also runs a real one."""

import pytest
import torch
import transformers

from token_sampler import custom_generate, sample
from token_sampler._transformers import split_processors

VOCAB, PAD, NEW = 12, 0, 24
PROMPTS = [[3, 4, 5, 6, 7], [8], [9, 1, 9]]


@pytest.fixture(scope="module")
def model():
    """With no layers, and weights whose sums are exact, the logits follow from the last token alone."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCAB, hidden_size=8, num_hidden_layers=0, num_attention_heads=1, pad_token_id=PAD, eos_token_id=None
    )
    model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    model.model.norm = torch.nn.Identity()
    for weight in model.model.embed_tokens.weight, model.lm_head.weight:
        weight.copy_(torch.randint(-200, 200, weight.shape) / 256)
    return model


def generate(model, prompts, **keywords):
    width = max(map(len, prompts))
    ids = torch.tensor([[PAD] * (width - len(prompt)) + prompt for prompt in prompts])
    keywords = {"do_sample": True, "custom_generate": custom_generate, "max_new_tokens": NEW, **keywords}
    output = model.generate(ids, attention_mask=(ids != PAD).long(), use_cache=False, **keywords)
    return output if keywords.get("return_dict_in_generate") else output[:, width:].tolist()


def by_hand(model, prompt, **params):
    output, logprobs = [], []
    for step in range(NEW):
        logits = model(torch.tensor([prompt + output]), use_cache=False).logits[:, -1]
        draws = sample(logits, **params, prompt=prompt, output=output, step=step, logprobs=0, logprobs_mode="processed")
        output += draws.tokens.tolist()
        logprobs += draws.logprobs.tolist()
    return output, logprobs


@pytest.mark.parametrize(
    "params",
    [
        {"temperature": 1.0},
        {"temperature": 0.7, "top_k": 6, "top_p": 0.9, "min_p": 0.1},
        {"temperature": 1.2, "repetition_penalty": 3.0, "no_repeat_ngram_size": 2},
        {"typical_p": 0.6},
        {"epsilon_cutoff": 0.08},
        {"eta_cutoff": 0.2},
    ],
    ids="-".join,
)
def test_a_seed_gives_the_librarys_tokens_in_any_batch(model, params):
    expected = [by_hand(model, prompt, seed=7, **params)[0] for prompt in PROMPTS]
    assert generate(model, PROMPTS, seed=7, **params) == expected
    assert generate(model, PROMPTS[::-1], seed=[7, 8, 7], **params)[::2] == expected[::-2]
    assert generate(model, PROMPTS[1:2], seed=7, **params) == expected[1:2]
    assert generate(model, PROMPTS[1:2], seed=8, **params) != expected[1:2]


def test_returned_sequences_have_their_own_indices_and_scores_are_logprobs(model):
    extra = {"frequency_penalty": 0.5}
    keywords = {"num_return_sequences": 2, "return_dict_in_generate": True, "output_scores": True}
    output = generate(model, PROMPTS[:2], seed=[1, 2], top_p=0.9, sampling_params=extra, **keywords)
    logprobs = model.compute_transition_scores(output.sequences, output.scores)
    for row in range(4):
        expected = by_hand(model, PROMPTS[row // 2], seed=1 + row // 2, index=row % 2, top_p=0.9, **extra)
        assert (output.sequences[row, -NEW:].tolist(), logprobs[row].tolist()) == expected


def test_greedy_stops_and_other_processors_are_those_of_transformers(model):
    free = generate(model, PROMPTS, do_sample=False, custom_generate=None)
    keywords = {"do_sample": False, "suppress_tokens": free[0][:1], "eos_token_id": free[1][2], "min_new_tokens": 2}
    assert generate(model, PROMPTS, **keywords) == generate(model, PROMPTS, **keywords, custom_generate=None) != free


def test_without_a_seed_it_follows_torchs_generator(model):
    torch.manual_seed(1)
    first, second = generate(model, [[8], [8]]), generate(model, [[8], [8]])
    torch.manual_seed(1)
    assert generate(model, [[8], [8]]) == first != second and first[0] != first[1]


def test_a_streamer_gets_the_prompt_and_each_token(model):
    class Streamer(list):
        def put(self, ids):
            self.extend(ids.flatten().tolist())

        def end(self):
            self.append("end")

    streamer = Streamer()
    [tokens] = generate(model, [[8]], token_streamer=streamer)
    assert streamer == [8, *tokens, "end"]


def test_warpers_become_parameters_only_where_the_order_holds():
    t = transformers
    warpers = [t.TopKLogitsWarper(5), t.TypicalLogitsWarper(0.5), t.EpsilonLogitsWarper(0.25), t.EtaLogitsWarper(0.125)]
    params = {"top_k": 5, "typical_p": 0.5, "epsilon_cutoff": 0.25, "eta_cutoff": 0.125}
    assert split_processors([*warpers, t.LogitNormalization()]) == ([], params)
    warm = t.TemperatureLogitsWarper(2.0)
    for other in t.TopHLogitsWarper(0.5), t.TopPLogitsWarper(0.5, min_tokens_to_keep=2), t.MinPLogitsWarper(0.5):
        assert split_processors([warm, other, *warpers]) == ([warm, other], params)


def test_refusals(model):
    with pytest.raises(ValueError, match="`num_beams`"):
        generate(model, PROMPTS, num_beams=2)
    with pytest.raises(ValueError, match="`seed` has 2 values, but there are 3 prompts"):
        generate(model, PROMPTS, seed=[1, 2])
