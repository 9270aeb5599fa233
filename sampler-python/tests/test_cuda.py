"""Arrays and streams on a GPU. The other files run on it too, where they take the fixture `put`."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy
import pytest
from results import COLUMNS, columns

from token_sampler import BatchSampler, Replay, audit, sample

PARAMS = {"top_p": 0.9, "top_k": 20, "seed": 1, "step": 0, "logprobs": 2, "count_kept": True}


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[1::2, 3:-4], lambda x: x[2], lambda x: numpy.broadcast_to(x[3], (2, 2003))],
    ids=["whole", "strided", "one row", "repeated"],
)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_gpu_gives_the_bits_of_the_cpu(cuda, small, dtype, view):
    if dtype == "bfloat16":
        bits = (small.view(numpy.uint32) >> 16).astype(numpy.uint16)
        array, values = cuda.DeviceArray(bits, view, "bfloat"), (bits.astype(numpy.uint32) << 16).view(numpy.float32)
    else:
        values = small.astype(dtype)
        array = cuda.DeviceArray(values, view)
    assert columns(sample(array, **PARAMS)) == columns(sample(view(values), **PARAMS))
    assert (array.streams, array.releases) == ([1], 1)


def test_results_lie_on_the_device(cuda, small):
    on_device, on_host = sample(cuda.DeviceArray(small), **PARAMS), sample(small, **PARAMS)
    for name in *COLUMNS, "seeds":
        numpy.testing.assert_array_equal(cuda.download(getattr(on_device, name)), getattr(on_host, name), strict=True)
    assert numpy.from_dlpack(on_device.tokens, device="cpu").tolist() == on_host.tokens.tolist()


def test_the_work_goes_to_the_given_stream_which_is_not_kept(cuda, small):
    array, expected = cuda.DeviceArray(small[:1]), columns(sample(small[:1], **PARAMS))
    for spelling in (
        lambda stream: stream,
        lambda stream: stream.cuda_stream,
        lambda stream: SimpleNamespace(__cuda_stream__=lambda: (0, stream.cuda_stream)),
    ):
        stream = cuda.Stream()
        assert columns(sample(array, stream=spelling(stream), **PARAMS)) == expected
        assert array.streams[-1] == stream.cuda_stream
        stream.destroy()
    for given, named in (0, 1), (1, 1), (2, 2):
        assert columns(sample(array, stream=given, **PARAMS)) == expected
        assert array.streams[-1] == named


def test_the_default_stream_is_the_frameworks_current_one(cuda, small, monkeypatch):
    stream = cuda.Stream()

    class Tensor(cuda.DeviceArray):
        is_cuda, device = True, contextlib.nullcontext()
        detach = resolve_neg = lambda self: self

    current = SimpleNamespace(
        device=lambda device: device,
        current_stream=lambda: stream,
        get_current_stream=lambda: SimpleNamespace(ptr=stream.cuda_stream),
    )
    for name in "torch", "cupy":
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, name, SimpleNamespace(Tensor=Tensor, ndarray=Tensor, cuda=current))
            array = Tensor(small[:1])
            assert sample(array).errors == {}
            assert array.streams == [stream.cuda_stream]


def test_the_audit_and_the_replay_read_from_the_device(cuda, small):
    assert audit(cuda.DeviceArray(small[:2])).rows == audit(small[:2]).rows
    probs = numpy.exp(small - small.max()).astype(numpy.float16) + numpy.float16(1e-4)
    assert Replay(1).multinomial(cuda.DeviceArray(probs), 3).tolist() == Replay(1).multinomial(probs, 3).tolist()


def test_refusals(cuda, small):
    for array in cuda.DeviceArray(small, lambda x: x[:, ::2]), cuda.DeviceArray(small.astype(float)):
        with pytest.raises(ValueError, match="lies on a GPU, where it must be"):
            sample(array)
        assert array.releases == 1
    array = cuda.DeviceArray(small)
    for stream, error in (-1, ValueError), (7, ValueError), ("default", TypeError):
        with pytest.raises(error, match="`stream`"):
            sample(array, stream=stream)
    with pytest.raises(ValueError, match="lie on cuda:0, but the sampler is on cpu"):
        BatchSampler(2003, slots=4).sample(array, [None] * 4)


def test_a_missing_gpu_is_an_exception_and_the_cpu_goes_on():
    script = """
import numpy, token_sampler
try:
    token_sampler.BatchSampler(3, device="cuda")
except token_sampler.CudaError as error:
    print(token_sampler.sample(numpy.arange(3.0)).tokens, error)
"""
    # Without the simulator's folder there is no driver, or one that sees no card.
    env = {**os.environ, "LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output.startswith("[2] ") and "CUDA" in output
