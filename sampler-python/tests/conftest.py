"""`.ci/python` runs these tests on the simulator. One that lacks the driver or a program is skipped, but not there."""

import os
import shutil
from pathlib import Path

import numpy
import pytest

import token_sampler

ROOT = Path(__file__).resolve().parents[2]


def missing(what):
    (pytest.fail if os.environ.get("SAMPLER_TESTS_REQUIRE_ALL") else pytest.skip)(what)


@pytest.fixture(scope="session")
def logits_file():
    return ROOT / "data/logits.npy"


@pytest.fixture
def logits(logits_file):
    """Four real rows, from peaked to flat."""
    return numpy.load(logits_file)


@pytest.fixture
def small(logits):
    """Few enough tokens for the simulator, and not a multiple of any vector's width."""
    return logits[:, :2003].copy()


@pytest.fixture(scope="session")
def program():
    def find(name):
        target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
        return shutil.which(target / "debug" / name) or missing(f"Cargo has not built {name}")

    return find


@pytest.fixture(scope="session")
def cuda():
    try:
        token_sampler.BatchSampler(1, device="cuda")
    except token_sampler.CudaError as error:
        missing(str(error))
    import device_array

    return device_array


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture
def put(request, device):
    """Moves a numpy array to the device."""
    return request.getfixturevalue("cuda").DeviceArray if device == "cuda" else lambda array: array
