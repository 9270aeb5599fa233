"""The parameters' types. `scripts/write_params.py` writes this file, and `docs/parameters.md` says what they mean."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar


class ArrayLike(Protocol):
    def tolist(self) -> Any: ...


T = TypeVar("T")
One: TypeAlias = T | ArrayLike | None
ByRow: TypeAlias = T | Sequence[T | ArrayLike | None] | ArrayLike | None


class Params(TypedDict, total=False):
    temperature: One[float]
    top_k: One[int]
    top_p: One[float]
    min_p: One[float]
    top_p_decay: One[float]
    top_p_min: One[float]
    top_p_reset_ids: One[int]
    seed: One[int]
    repetition_penalty: One[float]
    presence_penalty: One[float]
    frequency_penalty: One[float]
    prompt_ignore_length: One[int]
    penalty_last_n: One[int]
    no_repeat_ngram_size: One[int]
    embedding_bias: One[Sequence[float]]
    logit_bias: One[dict[int, float]]
    bad_token_ids: One[Sequence[int]]
    bad_token_sequences: One[Sequence[Sequence[int]]]
    min_tokens: One[int]
    end_id: One[int]
    stop_token_ids: One[Sequence[int]]
    logprobs: One[int]
    logprobs_mode: One[str]
    count_kept: One[bool]


class ParamsByRow(TypedDict, total=False):
    temperature: ByRow[float]
    top_k: ByRow[int]
    top_p: ByRow[float]
    min_p: ByRow[float]
    top_p_decay: ByRow[float]
    top_p_min: ByRow[float]
    top_p_reset_ids: ByRow[int]
    seed: ByRow[int]
    repetition_penalty: ByRow[float]
    presence_penalty: ByRow[float]
    frequency_penalty: ByRow[float]
    prompt_ignore_length: ByRow[int]
    penalty_last_n: ByRow[int]
    no_repeat_ngram_size: ByRow[int]
    embedding_bias: ByRow[Sequence[float]]
    logit_bias: ByRow[dict[int, float]]
    bad_token_ids: ByRow[Sequence[int]]
    bad_token_sequences: ByRow[Sequence[Sequence[int]]]
    min_tokens: ByRow[int]
    end_id: ByRow[int]
    stop_token_ids: ByRow[Sequence[int]]
    logprobs: ByRow[int]
    logprobs_mode: ByRow[str]
    count_kept: ByRow[bool]
