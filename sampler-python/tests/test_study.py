"""The audit, and the replay beside the installed PyTorch."""

from xml.etree import ElementTree

import numpy
import pytest
import torch

from token_sampler import Replay, audit

TORCH_CPU = "torch-cpu" if torch.__version__ >= "2.16" else "torch-cpu-2.15"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("num_samples", "replacement"), [(1, False), (3, False), (5, True)])
def test_the_replay_is_torch_multinomial(small, dtype, num_samples, replacement):
    probs = (torch.from_numpy(small) / 2).softmax(-1).to(dtype)
    torch.manual_seed(42)
    replay = Replay(42, "torch-cpu-replacement" if replacement else TORCH_CPU)
    for rows in probs, probs[3], probs[::2]:
        assert replay.multinomial(rows, num_samples).equal(torch.multinomial(rows, num_samples, replacement))


def test_an_audit_finds_a_token_that_a_cdf_loses_and_a_notebook_gets_its_plot():
    report = audit(numpy.array([0.75, 1e-9, 0.25], numpy.float32), probs=True, methods=["cdf-torch-cumsum", "default"])
    [row] = report.rows
    assert {name: it["zero_width_ids"] for name, it in row["methods"].items()} == {
        "cdf-torch-cumsum": [1],
        "default": [],
    }
    plot = ElementTree.fromstring(report._repr_svg_())
    assert plot.tag == "{http://www.w3.org/2000/svg}svg" and "cdf-torch-cumsum" in plot.itertext()


def test_refusals():
    probs = numpy.array([[0.5, 0.5], [0.5, -0.5]])
    for words, call in [
        ("unknown method", lambda: Replay(0, "jax")),
        ("multiple of 4", lambda: Replay(0, "torch-cuda", cuda_offset=3)),
        ("row 1: the probability of token 1", lambda: Replay(0).multinomial(probs)),
        ("num_samples is 3", lambda: Replay(0).multinomial(probs[0], 3)),
        ("row 1: the probability of token 1", lambda: audit(probs, probs=True)),
        ("the only parameter is `seed`", lambda: audit(probs[0], probs=True, top_k=1)),
        ("unknown method", lambda: audit(probs, methods=["jax"])),
        ("at least one row", lambda: audit(probs[:0])),
        ("`softmax`", lambda: audit(probs, softmax="neon")),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
