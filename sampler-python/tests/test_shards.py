"""Rows that are split over ranks, all of which are in this process. `examples/shards.py` has real ones."""

import numpy
import pytest
import torch
from results import columns

from token_sampler import BatchSampler, RowError, Shard

VOCAB = 2003
SLICES = [(0, 700), (700, 701), (701, VOCAB)]
REQUESTS = [{}, {"top_k": 9, "logprobs": 2}, {"top_p": 0.9, "presence_penalty": 1.0}, {"min_p": 0.01}]


def samplers(requests, device="cpu"):
    """A sampler for whole rows, one for each slice, and the slots that all of them have."""
    shards = [None, *(Shard(rank, len(SLICES), *ends) for rank, ends in enumerate(SLICES))]
    whole, *ranks = (BatchSampler(VOCAB, slots=4, device=device, shard=shard) for shard in shards)
    for sampler in whole, *ranks:
        slots = [sampler.insert(seed=1, **request) for request in requests]
    return whole, ranks, slots


def exchange(ranks, slices, slots, gather):
    offers = gather([rank.offer(own, slots) for rank, own in zip(ranks, slices, strict=True)])
    return gather([rank.answer(own, offers) for rank, own in zip(ranks, slices, strict=True)])


def on_host(messages):
    return numpy.concatenate([numpy.from_dlpack(message, device="cpu") for message in messages])


def test_shards_give_the_draws_of_the_whole_rows(small, device, put):
    whole, ranks, slots = samplers(REQUESTS, device)
    slices = [put(small[:, start:end].copy()) for start, end in SLICES]
    for _ in range(3):
        answers, expected = exchange(ranks, slices, slots, on_host), whole.sample(small, slots)
        for rank in ranks:
            draws = rank.merge(answers)
            assert columns(draws) == columns(expected) and draws.seeds.tolist() == [1] * 4


def test_messages_are_int32_tensors_and_a_row_may_need_gathering(small):
    whole, ranks, slots = samplers([{"top_k": 9}, {"typical_p": 0.9}])
    logits = torch.from_numpy(small[:2])
    slices = [logits[:, start:end] for start, end in SLICES]
    answers = exchange(ranks, slices, slots, torch.stack)
    assert answers.dtype == torch.int32
    with pytest.raises(RowError, match="row 1: the draw needs the whole row"):
        ranks[0].merge(answers)
    draws, expected = ranks[1].merge(answers, check=False), whole.sample(logits, slots).tokens.tolist()
    assert draws.needs_whole_row == [1] and draws.tokens.tolist() == [expected[0], -1]
    assert ranks[1].sample(logits[1], slots[1:]).tokens.tolist() == expected[1:]


def test_faults_name_the_rank(small):
    _, ranks, slots = samplers(REQUESTS)
    slices = [small[:, start:end] for start, end in SLICES]
    answers = exchange(ranks, slices, slots, on_host)
    with pytest.raises(TypeError, match="`gathered` must be int32"):
        ranks[0].merge(answers.astype(numpy.int64))
    with pytest.raises(ValueError, match="`gathered` must be contiguous"):
        ranks[0].merge(answers[::2])
    with pytest.raises(ValueError, match="rank 2, .* short"):
        ranks[0].merge(answers[:-1])

    ranks[1].remove(slots[3])
    answers = exchange(ranks, slices, slots, on_host)
    with pytest.raises(ValueError, match="rank 1, .* refused"):
        ranks[0].merge(answers)
    with pytest.raises(ValueError, match="slot 3 is not in use"):
        ranks[1].merge(answers)


def test_a_bad_shard_is_refused():
    with pytest.raises(ValueError, match="`rank`"):
        BatchSampler(4, shard=Shard(2, 2, 0, 4))
    with pytest.raises(ValueError, match="`shard` is not set"):
        BatchSampler(4).offer(numpy.zeros(4, numpy.float32), [None])


def test_a_shard_refuses_the_random_seed_that_its_peers_would_not_share():
    with pytest.raises(TypeError, match="needs a `seed`"):
        BatchSampler(VOCAB, shard=Shard(0, 1, 0, VOCAB)).insert(top_k=3)
