"""A DLPack producer and consumer on the CUDA driver alone, since PyTorch's kernels do not run on the simulator."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy

CUDA = 2
CODES = {"i": 0, "u": 1, "f": 2, "bfloat": 4}
NON_BLOCKING = 1

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *args):
    code = getattr(driver, name)(*args)
    assert code == 0, f"{name} gave {code}"


def created(name, *args):
    handle = c_void_p()
    call(name, byref(handle), *args)
    return handle


call("cuInit", 0)
call("cuCtxSetCurrent", created("cuDevicePrimaryCtxRetain", 0))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Managed(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", Deleter))


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
CAPSULE_NAME = b"dltensor"


class Stream:
    """A stream that does not wait for the null stream, nor that for it."""

    def __init__(self):
        self.cuda_stream = created("cuStreamCreate", NON_BLOCKING).value

    def destroy(self):
        call("cuStreamDestroy_v2", c_void_p(self.cuda_stream))


class DeviceArray:
    """`view(values)` on the device, as a producer from before DLPack 1.0 gives it.

    The memory holds NaN until the consumer's stream copies the values in. The simulator runs a stream's work only
    when something waits for it, so a consumer that reads on another stream than it named finds NaN.
    """

    def __init__(self, values, view=lambda values: values, kind=None):
        self.values, self.seen, self.kind = values, view(values), kind or values.dtype.kind
        self.streams, self.exports, self.releases = [], [], 0
        self.size = c_size_t(values.nbytes)
        self.source, self.memory = created("cuMemAlloc_v2", self.size), created("cuMemAlloc_v2", self.size)
        call("cuMemcpyHtoD_v2", self.source, c_void_p(values.ctypes.data), self.size)
        self.deleter = Deleter(self.release)

    def release(self, _):
        self.releases += 1

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        call("cuMemsetD8_v2", self.memory, 0xFF, self.size)
        call("cuCtxSynchronize")
        call("cuMemcpyDtoDAsync_v2", self.memory, self.source, self.size, c_void_p(stream))
        seen, sizes = self.seen, c_int64 * self.seen.ndim
        shape, strides = sizes(*seen.shape), sizes(*(stride // seen.itemsize for stride in seen.strides))
        dtype, offset = (CODES[self.kind], 8 * seen.itemsize, 1), seen.ctypes.data - self.values.ctypes.data
        managed = Managed(Tensor(self.memory, CUDA, 0, seen.ndim, *dtype, shape, strides, offset), None, self.deleter)
        self.exports.append(managed)
        return new_capsule(ctypes.addressof(managed), CAPSULE_NAME, None)


def download(array):
    """Reads a compact array on the device through DLPack."""
    capsule = array.__dlpack__(stream=1)
    tensor = Managed.from_address(capsule_pointer(capsule, CAPSULE_NAME)).tensor
    assert (tensor.device_type, tensor.device_id) == array.__dlpack_device__() == (CUDA, 0)
    kind = next(kind for kind, code in CODES.items() if code == tensor.code)
    values = numpy.empty(tensor.shape[: tensor.ndim], f"{kind}{tensor.bits // 8}")
    start = c_void_p(tensor.data + tensor.byte_offset)
    call("cuMemcpyDtoH_v2", c_void_p(values.ctypes.data), start, c_size_t(values.nbytes))
    return values
