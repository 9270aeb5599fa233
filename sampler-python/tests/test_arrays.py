"""The arrays that go in and come out, on the CPU."""

import os
import subprocess
import sys

import numpy
import pytest
import torch
from results import columns

from token_sampler import Array, sample, score

PARAMS = {"top_p": 0.95, "seed": 1, "step": 0, "logprobs": 3}


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


VIEWS = {
    "whole": lambda x: x,
    "padded": lambda x: x[:, 3:-5],
    "last position": lambda x: x.reshape(2, 2, -1)[:, -1],
    "one row": lambda x: x[2],
    "repeated": lambda x: x[3].expand(5, -1),
    "every other token": lambda x: x[:, ::2],
    "by column": lambda x: x.T.contiguous().T,
    "overlapping": lambda x: x.flatten().unfold(0, 500, 100)[:3],
    "with a gradient": lambda x: x.clone().requires_grad_() * 1,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_type_and_layout_change_no_bit(small, dtype, view):
    logits = VIEWS[view](torch.from_numpy(small).to(dtype))
    before = logits.detach().clone()
    plain = before.float().contiguous().numpy()
    assert columns(sample(logits, **PARAMS)) == columns(sample(plain, **PARAMS))
    assert columns(score(logits, 7)) == columns(score(plain, 7))
    assert logits.equal(before)


def test_numpy_can_be_reversed_read_only_or_unaligned(small):
    unaligned = numpy.frombuffer(b"\0" + small.tobytes(), numpy.float32, offset=1).reshape(small.shape)
    for logits in small[::-1], small[:, ::-1], numpy.broadcast_to(small[0], small.shape), unaligned:
        assert columns(sample(logits, **PARAMS)) == columns(sample(logits.copy(), **PARAMS))


def test_strided_rows_are_not_copied():
    script = """
import numpy, token_sampler
logits = numpy.ones((32, 2, 2**17), numpy.float32)[:, -1]
peak = lambda: next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
for rows in logits, logits[:, ::-1]:
    before = peak()
    token_sampler.sample(rows)
    print((peak() - before) // 1024)
"""
    output = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "RAYON_NUM_THREADS": "1"})
    # A copy takes 16 MiB.
    in_place, reversed_ = map(int, output.split())
    assert in_place < 8 < reversed_


def test_results_are_arrays_of_the_same_framework(small):
    expected = sample(small, **PARAMS)
    for logits, kind in (small, numpy.ndarray), (torch.from_numpy(small), torch.Tensor), (Foreign(small), Array):
        draws = sample(logits, **PARAMS)
        for name, dtype in ("tokens", "int64"), ("seeds", "uint64"), ("top_logprobs", "float32"):
            array = getattr(draws, name)
            assert type(array) is kind
            assert numpy.from_dlpack(array).dtype == dtype
            assert torch.from_dlpack(array).tolist() == array.tolist() == getattr(expected, name).tolist()


def test_an_export_outlives_its_array_and_shares_nothing(small):
    array = sample(Foreign(small)).tokens
    first, second = torch.from_dlpack(array), numpy.from_dlpack(array, copy=True)
    first += 1
    assert (array.shape, array.dtype, len(array), list(array)) == ((4,), "int64", 4, second.tolist())
    del array
    assert first.tolist() == (small.argmax(-1) + 1).tolist()


def test_the_logits_are_let_go(small):
    before = sys.getrefcount(small)
    draws = sample(small)
    with pytest.raises(ValueError):
        sample(small, top_p=2)
    assert sys.getrefcount(small) == before and len(draws) == 4


@pytest.mark.parametrize(
    ("logits", "error", "words"),
    [
        ([1.0, 2.0], TypeError, "`logits` must be a numpy, PyTorch or other DLPack array, not list"),
        (numpy.zeros((2, 3, 4)), ValueError, r"shape .* not \[2, 3, 4\]"),
        (numpy.zeros(()), ValueError, r"shape .* not \[\]"),
        (numpy.zeros((2, 0)), ValueError, "has no tokens"),
        (numpy.zeros(3, int), TypeError, "must be float32"),
        (torch.zeros(1).expand(2**40), ValueError, "`vocab`"),
        (torch.zeros(1, 3).expand(2**40, 3), ValueError, "more than 2.24 rows"),
        (torch.zeros(3).to_sparse(), (BufferError, RuntimeError), "(?i)strided|sparse"),
        (Foreign(numpy.zeros(3), device=(8, 0)), ValueError, "device type 8"),
    ],
    ids=lambda _: "",
)
def test_a_bad_array_is_named(logits, error, words):
    with pytest.raises(error, match=words):
        sample(logits)
