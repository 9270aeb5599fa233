"""`model.generate` of transformers, with this library's draw.

transformers keeps its own loop, caches and stopping criteria. The draw is the last of its logits processors, and
leaves one token for the loop's argmax. torch and transformers are imported only by a call.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._native import BatchSampler

# The warpers that the library does itself, in its order: each one's class, its attribute and our parameter.
WARPERS = (
    ("TemperatureLogitsWarper", "temperature", "temperature"),
    ("TopKLogitsWarper", "top_k", "top_k"),
    ("TopPLogitsWarper", "top_p", "top_p"),
    ("MinPLogitsWarper", "min_p", "min_p"),
    ("TypicalLogitsWarper", "mass", "typical_p"),
    ("EpsilonLogitsWarper", "epsilon", "epsilon_cutoff"),
    ("EtaLogitsWarper", "epsilon", "eta_cutoff"),
)


def custom_generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    seed: int | Sequence[int] | None = None,
    sampling_params: Mapping[str, Any] | None = None,
    token_streamer: Any = None,
    **model_kwargs: Any,
) -> Any:
    """Pass this as `model.generate(..., custom_generate=token_sampler.custom_generate, seed=7)`.

    `seed` is one for all prompts or one for each, and by default comes from torch's generator. A prompt's text then
    depends on its seed and its logits, and not on its place in the batch. `sampling_params` adds parameters of this
    library. `token_streamer` stands for `streamer`, which transformers does not hand on.
    """
    import torch
    import transformers

    if (generation_config.num_beams or 1) > 1:
        raise ValueError("`num_beams` above 1 is not supported: this `custom_generate` draws one token at a time")
    processors, params = split_processors(logits_processor)
    if generation_config.do_sample:
        params.setdefault("temperature", 1.0)
    if generation_config.output_scores:
        params.update(logprobs=0, logprobs_mode="processed")
    params.update(sampling_params or {})

    copies = generation_config.num_return_sequences or 1
    seeds = _seeds(params.pop("seed", None) if seed is None else seed, len(input_ids) // copies)
    mask = model_kwargs.get("decoder_attention_mask" if model.config.is_encoder_decoder else "attention_mask")
    is_real = mask.bool() if mask is not None and mask.shape == input_ids.shape else torch.ones_like(input_ids).bool()
    sequences = [
        {**params, "seed": seeds[row // copies], "index": row % copies, "prompt": input_ids[row][is_real[row]]}
        for row in range(len(input_ids))
    ]

    # Of transformers' processors, only this one mistakes padding for tokens.
    processors = [
        _without_padding(it, is_real) if type(it) is transformers.NoRepeatNGramLogitsProcessor else it
        for it in processors
    ]
    # The loop may run a step ahead of its stopping criteria.
    processors.append(_Draw(sequences, history=generation_config.max_length + 1))
    config = copy.copy(generation_config)
    config.do_sample = False
    if token_streamer is not None:
        token_streamer.put(input_ids.cpu())
        model_kwargs["streamer"] = token_streamer
    return model._sample(
        input_ids, transformers.LogitsProcessorList(processors), stopping_criteria, config, **model_kwargs
    )


def split_processors(processors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Turns the warpers at the end of the list into parameters, and returns the processors that are left with them.

    Whatever comes ahead of a processor that the library lacks stays in the list, so that the order holds.
    """
    import transformers

    left, params = list(processors), {}
    # Normalising changes no probability.
    if left and type(left[-1]) is transformers.LogitNormalization:
        left.pop()
    for class_name, attribute, parameter in reversed(WARPERS):
        if left and type(left[-1]) is getattr(transformers, class_name) and _is_plain(left[-1]):
            params[parameter] = getattr(left.pop(), attribute)
    return left, params


def _is_plain(warper: Any) -> bool:
    ban = -float("inf")
    return getattr(warper, "min_tokens_to_keep", 1) == 1 and getattr(warper, "filter_value", ban) == ban


def _seeds(seed: Any, prompts: int) -> list[int]:
    import torch

    given = torch.randint(2**53, (prompts,), device="cpu") if seed is None else seed
    given = given.tolist() if hasattr(given, "tolist") else given
    seeds = list(given) if isinstance(given, Sequence) else [given] * prompts
    if len(seeds) != prompts:
        raise ValueError(f"`seed` has {len(seeds)} values, but there are {prompts} prompts")
    return seeds


def _without_padding(processor: Callable[[Any, Any], Any], is_real: Any) -> Callable[[Any, Any], Any]:
    import torch

    def process(input_ids: Any, scores: Any) -> Any:
        real = torch.nn.functional.pad(is_real, (0, input_ids.shape[1] - is_real.shape[1]), value=True)
        return torch.cat([processor(ids[keep][None], row[None]) for ids, keep, row in zip(input_ids, real, scores)])

    return processor if is_real.all() else process


class _Draw:
    """A logits processor that draws each row's token. Its score is its logprob if that is asked for, and else 0."""

    def __init__(self, sequences: list[dict[str, Any]], history: int) -> None:
        self.sequences, self.history = sequences, history
        # Only the first scores tell the size of the vocabulary.
        self.sampler: BatchSampler | None = None
        self.slots: list[int] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        logits = scores if scores.is_cuda else scores.cpu()
        if self.sampler is None:
            rows, vocab = logits.shape
            self.sampler = BatchSampler(vocab, slots=rows, history=self.history, device=logits.device)
            self.slots = [self.sampler.insert(**sequence) for sequence in self.sequences]
        draws = self.sampler.sample(logits, self.slots)
        logprobs = draws.logprobs
        score = 0.0 if logprobs is None else logprobs.to(scores)[:, None]
        return scores.new_full(scores.shape, -float("inf")).scatter_(1, draws.tokens.to(scores.device)[:, None], score)
