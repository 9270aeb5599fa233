"""`sample` and `score`: arguments by row, seeds, results and refusals."""

import math

import numpy
import pytest
import torch
from results import columns, row_of

from token_sampler import RowError, sample, score

FLAT = numpy.zeros((8, 5000), numpy.float32)

# For each argument, a value for each of four rows.
BY_ROW = {
    "temperature": [0.5, 2.0, None, 0.0],
    "top_k": numpy.array([0, 3, 40, 1]),
    "top_p": torch.tensor([0.5, 0.75, 1.0, 0.25]),
    "step": range(4),
    "index": (3, None, 0, 9),
    "prompt": [[1, 2], [], None, numpy.arange(900)],
    "output": torch.arange(800).reshape(4, 200),
    "logit_bias": [{5: 30.0}, {}, None, {numpy.int64(7): 25, 28: -math.inf}],
    "bad_token_ids": [None, {28, 260}, [], range(1500)],
    "bad_token_sequences": [[[28]], None, [[1, 2], [260]], []],
    "embedding_bias": [None, numpy.linspace(0, 30, 2003), None, None],
    "mask": [None, numpy.full(63, -(2**31), numpy.int32), [2**31] * 63, None],
    "samplers": [["temperature", "top_k"], None, [], ("top_k",)],
    "allowed_token_ids": [[1, 2], None, range(9), [5]],
    "logprobs": [0, 30, 2, 1],
    "logprobs_mode": ["raw", "processed", "processed", None],
    "count_kept": [True, False, False, True],
}


@pytest.mark.parametrize("name", BY_ROW)
def test_a_value_for_each_row_is_that_rows_own_call(small, name):
    shared = {"temperature": 1.5, "presence_penalty": 4.0, "logprobs": 3, "logprobs_mode": "processed", "step": 0}
    together = sample(small, **{**shared, "seed": [5, 6, 7, 8], name: BY_ROW[name]})
    assert columns(together) != columns(sample(small, **shared, seed=[5, 6, 7, 8])) or name == "count_kept"
    for row, value in enumerate(BY_ROW[name]):
        alone = sample(small[row], **{**shared, "seed": 5 + row, name: value})
        assert row_of(together, row) == row_of(alone, 0)


def test_a_list_that_is_a_parameters_own_type_is_one_value():
    logits = numpy.array([[3, 2, 1], [3, 2, 1]], numpy.float32)
    assert sample(logits, bad_token_ids=[0, 1]).tokens.tolist() == [2, 2]
    assert sample(logits, bad_token_ids=[[0], [1]]).tokens.tolist() == [1, 0]
    assert sample(logits, bad_token_sequences=[[0], [1]]).tokens.tolist() == [2, 2]
    assert sample(logits, top_k=2, count_kept=[False, True]).kept.tolist() == [0, 2]


def test_without_a_seed_each_row_has_a_random_one_that_draws_the_same_again():
    first, second = sample(FLAT, temperature=1.0), sample(FLAT, temperature=1.0)
    assert len({*first.seeds.tolist(), *second.seeds.tolist()}) == 16
    assert columns(sample(FLAT, temperature=1.0, seed=first.seeds, step=0)) == columns(first) != columns(second)


def test_one_seed_gives_each_row_its_own_index_across_batches():
    rows = numpy.zeros((600, 50), numpy.float32)
    shared = sample(rows, temperature=1.0, seed=2**64 - 1, step=4)
    assert shared.seeds.tolist() == [2**64 - 1] * 600
    assert columns(shared) == columns(sample(rows, temperature=1.0, seed=shared.seeds, step=4, index=range(600)))
    assert len(set(shared.tokens.tolist())) == 50
    assert len(set(sample(rows, temperature=1.0, seed=shared.seeds, step=4).tokens.tolist())) == 1


def test_a_bad_row_is_named_and_spares_the_others(small, put):
    expected = sample(small, top_k=5, seed=1, step=0).tokens.tolist()
    small[1, 7], small[2] = math.nan, -math.inf
    with pytest.raises(RowError, match="row 1: .*NaN") as caught:
        sample(put(small), top_k=5, seed=1, step=0)
    for draws in caught.value.draws, sample(put(small), top_k=5, seed=1, step=0, check=False):
        assert draws.tokens.tolist() == [expected[0], -1, -1, expected[3]]
        assert list(draws.errors) == [1, 2] and "no token is allowed" in draws.errors[2]


def test_what_was_not_asked_for_is_none_or_padding(small):
    assert list(columns(sample(small))) == ["tokens"]
    draws = sample(small[:2], logprobs=[None, 2])
    assert math.isnan(draws.logprobs[0]) and draws.ranks.tolist() == [0, 1]
    assert draws.top_tokens.tolist() == [[-1, -1], numpy.argsort(-small[1])[:2].tolist()]
    assert draws.top_logprobs.tolist()[0] == [-math.inf] * 2
    assert sample(small[:0], top_p=[]).tokens.shape == (0,)


def test_named_tokens_have_their_scores(small, put):
    named = sample(put(small[:2]), logprob_token_ids=[[9, 3], [3]]).named_logprobs.tolist()
    nine, three = (score(small[:2], token).logprobs.tolist() for token in (9, 3))
    assert repr(named) == repr([[nine[0], three[0]], [three[1], math.nan]])
    with pytest.raises(ValueError, match="`logprob_token_ids`"):
        score(small, 0, logprob_token_ids=[3])


def test_a_raw_score_is_the_log_softmax(small, put):
    tokens = [0, 28, 1000, 2002]
    scores = score(put(small), tokens, temperature=0.1)
    expected = torch.from_numpy(small).double().log_softmax(-1)[range(4), tokens]
    assert scores.logprobs.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    assert scores.ranks.tolist() == [1 + (row > row[token]).sum() for row, token in zip(small, tokens)]


@pytest.mark.parametrize("mode", ["raw", "processed", ["raw", "processed", "processed", "raw"]])
def test_a_score_has_the_bits_of_the_rollout(small, put, mode):
    params = {"temperature": 1.3, "top_p": 0.9, "top_k": [0, 40, 0, 5], "frequency_penalty": 1.0, "output": [28, 260]}
    params.update(logprobs=[1, 0, 2, 3], logprobs_mode=mode)
    rollout = sample(small, **params, seed=3, step=2)
    assert columns(score(put(small), rollout.tokens, **params)) == columns(rollout)


def test_a_processed_score_is_minus_infinity_for_a_dropped_token(put):
    logits = numpy.log(numpy.array([[4, 3, 2, 1]] * 4, numpy.float32))
    scores = score(put(logits), range(4), top_k=2, logprobs_mode="processed")
    assert scores.logprobs.tolist() == pytest.approx([math.log(4 / 7), math.log(3 / 7), -math.inf, -math.inf])


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"seed": 1}, TypeError, "`seed` requires `step`"),
        ({"seed": [1, 2], "step": [0, None]}, TypeError, "`seed` requires `step`"),
        ({"top_q": 1}, TypeError, "`top_q`; the parameters are temperature"),
        ({"top_p": 1.5}, ValueError, "`top_p` must be from 0 to 1, not 1.5"),
        ({"temperature": [1, math.nan]}, ValueError, "row 1: `temperature`"),
        ({"top_p": [0.5] * 3}, ValueError, "`top_p` has 3 values, but there are 2 rows"),
        ({"top_p": "0.5"}, TypeError, '`top_p`: expected f32, not string "0.5"'),
        ({"top_k": [1, -1]}, ValueError, r"`top_k\[1\]`: .*-1"),
        ({"top_k": 2.5}, TypeError, "`top_k`"),
        ({"top_k": True}, TypeError, "`top_k`"),
        ({"top_k": object()}, TypeError, "`top_k`.*object"),
        ({"seed": 2**64, "step": 0}, ValueError, "`seed`.*64 bits"),
        ({"logprobs_mode": "cooked"}, ValueError, "`logprobs_mode`.*cooked"),
        ({"prompt": [[1], [5000]]}, ValueError, "row 1: `prompt` has token id 5000"),
        ({"prompt": ENDLESS}, ValueError, "`prompt` has 1 values"),
        ({"bad_token_ids": [1, -1]}, ValueError, "`bad_token_ids`: .*-1"),
        ({"mask": [1, 2, 3]}, ValueError, "`mask` has length 3"),
        ({"mask": [2**32]}, ValueError, "`mask`.*32 bits"),
        ({"stream": 0}, ValueError, "`stream` is given, but `logits` lies on the CPU"),
    ],
)
def test_a_bad_argument_is_named(keywords, error, words):
    with pytest.raises(error, match=words):
        sample(FLAT[:2], **keywords)
    assert sample(FLAT[:2]).tokens.tolist() == [0, 0]


@pytest.mark.parametrize("mode", ["raw", "processed"])
def test_bad_tokens_are_not_scored(mode):
    with pytest.raises(ValueError, match="`tokens` has token id 5000"):
        score(FLAT[:2], [0, 5000], logprobs_mode=mode)
    with pytest.raises(ValueError, match="`tokens` has 1 values"):
        score(FLAT[:2], [0], logprobs_mode=mode)
