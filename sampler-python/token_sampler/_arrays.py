"""What differs between frameworks: their current stream, and the kind of array that results come as.

None of them is imported here. Whoever passes a framework's array has imported it already.
"""

import sys
from collections.abc import Callable
from typing import Any

Convert = Callable[[Any], Any]

# DLPack's device types.
CPU, CUDA, PINNED = 1, 2, 3

# CUDA's own handles for its two default streams. DLPack refuses 0, the usual name of the first.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

# Any other handle is an aligned address. The driver would crash on a number that is plainly none.
ADDRESSES = range(8, 2**63, 8)


def export(name: str, array: Any, stream: Any) -> tuple[object, int | None, Convert | None]:
    """Returns the array's capsule, the CUDA stream on which it is ready, and what converts results for it."""
    if torch := _framework(array, "torch", "Tensor"):
        device = array.device

        def convert(result: Any) -> Any:
            return torch.from_dlpack(result).to(device)

        array = array.detach().resolve_neg()
        if not array.is_cuda:
            return *_export(name, array, stream), convert
        # PyTorch exports only from its current device.
        with torch.cuda.device(device):
            return *_export(name, array, torch.cuda.current_stream() if stream is None else stream), convert
    if cupy := _framework(array, "cupy", "ndarray"):
        with array.device:
            return *_export(name, array, cupy.cuda.get_current_stream() if stream is None else stream), None
    numpy = _framework(array, "numpy", "ndarray")
    return *_export(name, array, stream), numpy and numpy.from_dlpack


def export_from_host(name: str, array: Any) -> object:
    """Returns the array's capsule. A tensor is first copied to the CPU, which waits for its stream."""
    if _framework(array, "torch", "Tensor"):
        array = array.cpu().contiguous()
    return _export(name, array, None)[0]


def _framework(array: Any, module_name: str, class_name: str) -> Any:
    """The module, if the array is of that class of it."""
    module = sys.modules.get(module_name)
    return module if isinstance(array, getattr(module, class_name, ())) else None


def _export(name: str, array: Any, stream: Any) -> tuple[object, int | None]:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"`{name}` must be a numpy, PyTorch or other DLPack array, not {type(array).__name__}")
    kind, _ = array.__dlpack_device__()
    if kind not in (CPU, CUDA, PINNED):
        raise ValueError(f"`{name}` lies on DLPack's device type {int(kind)}: move it to the CPU or to CUDA")
    if kind != CUDA and stream is not None:
        raise ValueError(f"`stream` is given, but `{name}` lies on the CPU")
    handle = _handle(stream) if kind == CUDA else None
    try:
        return array.__dlpack__(stream=handle, max_version=(1, 0)), handle
    except TypeError:
        # A producer from before DLPack 1.0.
        return array.__dlpack__(stream=handle), handle


def _handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        _, stream = stream.__cuda_stream__()
    # PyTorch's streams, and CuPy's.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is None:
        return LEGACY_STREAM
    if not isinstance(handle, int):
        raise TypeError(f"`stream` must be a CUDA stream or its handle, not {type(handle).__name__}")
    if handle not in (0, LEGACY_STREAM, PER_THREAD_STREAM) and int(handle) not in ADDRESSES:
        raise ValueError(f"`stream` is {handle}, which is no CUDA stream's handle")
    return int(handle) or LEGACY_STREAM
