"""Picks an LLM's next token, on the CPU or on CUDA, with the same token for a seed everywhere.

>>> import numpy, token_sampler
>>> logits = numpy.array([[1.0, 3.5, 0.2], [9.0, 0.0, 1.0]], numpy.float32)
>>> token_sampler.sample(logits, top_p=0.9, seed=[1, 2], step=0).tokens
array([1, 0])
"""

from ._native import (
    PARAMETERS,
    Array,
    Audit,
    BatchSampler,
    CudaError,
    Draws,
    Replay,
    RowError,
    Shard,
    __version__,
    audit,
    sample,
    score,
)
from ._params import Params
from ._transformers import custom_generate

__all__ = [
    "PARAMETERS",
    "Array",
    "Audit",
    "BatchSampler",
    "CudaError",
    "Draws",
    "Params",
    "Replay",
    "RowError",
    "Shard",
    "__version__",
    "audit",
    "custom_generate",
    "sample",
    "score",
]
