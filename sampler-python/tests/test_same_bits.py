"""Python, Rust and the command line agree."""

import json
import subprocess

import numpy
import pytest

from token_sampler import BatchSampler, audit, sample

CASES = [
    {"repetition_penalty": 1.3},
    {"temperature": 0.8, "top_p": 0.9},
    {"temperature": 1.7, "top_k": 40, "min_p": 0.01, "presence_penalty": 0.6, "logprobs_mode": "processed"},
    {"temperature": 1.1, "logit_bias": {808: -2.5}, "bad_token_sequences": [[9, 1805]], "no_repeat_ngram_size": 2},
    {"samplers": ["dry", "typ_p", "temperature"], "typical_p": 0.8, "temperature": 2.0, "dry_multiplier": 0.8},
    {"temperature_last": True, "xtc_probability": 0.5, "top_n_sigma": 3.0, "dry_breaker_ids": [[7], [9, 5]]},
    {"mirostat": 2, "mirostat_tau": 3.0},
]
PROMPT, OUTPUT = [808, 5, 1805], [7, 9]


def bits(logprobs):
    return numpy.array(logprobs, numpy.float32).view(numpy.uint32).tolist()


def run(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.mark.parametrize("case", CASES)
def test_the_command_line_draws_the_same(program, logits_file, logits, case):
    params = {**case, "seed": 2**63 + 5}
    history = ["--prompt-ids", PROMPT, "--output-ids", OUTPUT]
    flags = ["--params", json.dumps(params), *history, "--draws", 20, "--draw-logprobs", "--json"]
    lines = run(program("sampler"), "sample", logits_file, *flags).splitlines()
    for row, line in zip(logits, map(json.loads, lines), strict=True):
        draws = sample(numpy.tile(row, (20, 1)), **params, logprobs=0, prompt=PROMPT, output=OUTPUT, step=len(OUTPUT))
        assert (draws.tokens.tolist(), bits(draws.logprobs)) == (line["tokens"], bits(line["draw_logprobs"]))


@pytest.mark.parametrize("case", CASES)
def test_rust_draws_the_same(program, small, device, put, case):
    params, steps = {**case, "seed": 11, "logprobs": 0}, 4
    sequence = {"version": 1, "params": params, "prompt": PROMPT, "output": OUTPUT, "index": 3, "step": 2, "mask": None}
    printed = run(program("examples/reference"), input=json.dumps([sequence, small[3].tolist(), steps]))

    sampler = BatchSampler(2003, history=16, device=device)
    slot = sampler.insert(**params, prompt=PROMPT, output=OUTPUT, index=3)
    draws = [sampler.sample(put(small[3]), [slot]) for _ in range(steps)]
    assert printed.splitlines() == [f"{it.tokens.tolist()[0]} {bits(it.logprobs.tolist())[0]}" for it in draws]


def test_the_command_line_audits_the_same(program, small, tmp_path):
    numpy.save(tmp_path / "rows.npy", small)
    command = [program("sampler"), "audit", tmp_path / "rows.npy", "--temperature", 0.5, "--seed", 4, "--measure", 50]
    report = audit(small, temperature=0.5, seed=4, measure=50)
    assert report.rows == [json.loads(line) for line in run(*command, "--json", "--ids").splitlines()]
    assert str(report) == run(*command, "--plot", tmp_path / "plot.svg")
    assert report.svg == (tmp_path / "plot.svg").read_text()
