"""The sampler with slots, held to `sample` with the same history."""

import json

import numpy
import pytest
from results import columns

from token_sampler import BatchSampler, RowError, sample

PARAMS = {"temperature": 2.0, "top_k": 30, "frequency_penalty": 2.0, "logprobs": 1, "logprobs_mode": "processed"}


@pytest.fixture
def sampler(device):
    return BatchSampler(2003, slots=3, history=16, device=device)


def stored(sampler, slot):
    return json.loads(sampler.save(slot))


def test_slots_record_what_they_draw_and_may_change_rows(sampler, small, put):
    prompts, outputs = [[28, 260], []], [[], []]
    slots = [sampler.insert(**PARAMS, prompt=prompt) for prompt in prompts]
    for step, rows in enumerate([[0, 1], [3, 3], [2, 0]]):
        drawn = small[rows].argmax(-1)
        scores = sampler.score_processed(put(small), slots, drawn, rows=rows)
        assert scores.tokens.tolist() == drawn.tolist()
        draws = sampler.sample(put(small), slots, rows=rows)
        expected = sample(small[rows], **PARAMS, seed=draws.seeds, step=step, prompt=prompts, output=outputs)
        assert columns(draws) == columns(expected)
        outputs = [[*output, token] for output, token in zip(outputs, draws.tokens.tolist())]


def test_a_score_is_the_distributions(sampler, small, put):
    slot = sampler.insert(**PARAMS, output=[28])
    tokens, logprobs = (array.tolist() for array in sampler.distribution(put(small[3]), slot))
    assert len(tokens) == 30 and numpy.exp(logprobs).sum() == pytest.approx(1, abs=1e-5)
    assert sampler.score_processed(put(small[3]), [slot], tokens[-1:]).logprobs.tolist() == logprobs[-1:]


def test_every_change_reaches_the_slot(sampler, small, put):
    first = sampler.insert(seed=9, prompt=[1])
    for token in 5, numpy.int64(6), 7:
        sampler.push(first, token)
    sampler.roll_back(first, 1)
    slot = sampler.fork(first, 4)
    sampler.remove(first)
    # These need more room than a new sampler has.
    params = {**PARAMS, "logprobs": 25, "bad_token_ids": range(1100), "embedding_bias": numpy.linspace(0, 9, 2003)}
    sampler.set_params(slot, **params)
    mask = numpy.full(63, 0x55555555, numpy.int32)
    sampler.set_mask(slot, mask)
    expected = sample(small[3], **params, seed=9, step=2, index=4, prompt=[1], output=[5, 6], mask=mask)

    elsewhere = BatchSampler(2003)
    assert columns(elsewhere.sample(small[3], [elsewhere.restore(sampler.save(slot))])) == columns(expected)
    assert columns(sampler.sample(put(small[3]), [slot])) == columns(expected)
    sampler.set_mask(slot, None)
    assert stored(sampler, slot)["mask"] is None


def test_a_skipped_or_bad_row_leaves_its_slot_alone(sampler, small, put):
    good, bad = sampler.insert(), sampler.insert()
    small[2, 0] = numpy.inf
    with pytest.raises(RowError, match="row 2") as caught:
        sampler.sample(put(small[:3]), [None, good, bad])
    token = small[1].argmax()
    assert caught.value.draws.tokens.tolist() == [-1, token, -1] and list(caught.value.draws.errors) == [2]
    assert [stored(sampler, slot)["output"] for slot in (good, bad)] == [[token], []]


def test_refused_calls_change_nothing(sampler, small):
    gone = sampler.insert()
    sampler.remove(gone)
    slot = sampler.insert(top_p=0.5, output=[3])
    before = sampler.save(slot)
    for words, call in [
        ("not in use", lambda: sampler.sample(small[:2], [slot, gone])),
        ("named twice", lambda: sampler.sample(small[:2], [slot, slot])),
        ("`slots` has 1 values, but there are 4 rows", lambda: sampler.sample(small, [slot])),
        ("names row 4", lambda: sampler.sample(small, [slot], rows=[4])),
        ("`logits` has length 5", lambda: sampler.sample(small[0, :5], [slot])),
        ("`slot`.*-1", lambda: sampler.remove(-1)),
        ("token id 2003", lambda: sampler.push(slot, 2003)),
        ("`count` is 2", lambda: sampler.roll_back(slot, 2)),
        ("`top_p`", lambda: sampler.set_params(slot, top_p=2, seed=1)),
        ("`mask` has length 1", lambda: sampler.set_mask(slot, [1])),
        ("`history`", lambda: sampler.insert(prompt=range(17))),
        ("`snapshot` is damaged", lambda: sampler.restore(before[:-9])),
        ("one row", lambda: sampler.distribution(small, slot)),
        ("cannot shrink", lambda: sampler.grow(slots=1)),
        ("`device`", lambda: BatchSampler(3, device="tpu")),
        ("`slots`", lambda: BatchSampler(3, slots=2**40)),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
        assert sampler.save(slot) == before


def test_it_grows(sampler):
    slots = [sampler.insert(output=[index]) for index in range(3)]
    with pytest.raises(ValueError, match="`slots`"):
        sampler.insert()
    sampler.grow(slots=4, history=40)
    slots.append(sampler.insert(prompt=range(30), output=[3]))
    assert [stored(sampler, slot)["output"] for slot in slots] == [[0], [1], [2], [3]]
