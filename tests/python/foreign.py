"""A tensor of no known framework, which speaks DLPack and nothing else."""

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np

DEVICE_TYPES = {"cpu": 1, "cuda": 2}
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}


class ManagedTensor(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Foreign:
    CAPSULE_NAME = b"dltensor_versioned"

    def __init__(self, address, shape, dtype, strides=None, *, device="cpu", byte_offset=0, read_only=False):
        dtype = np.dtype(dtype)
        self.managed = ManagedTensor(
            major=1,
            flags=read_only,
            data=address,
            device_type=DEVICE_TYPES[device],
            rank=len(shape),
            code=TYPE_CODES[dtype.kind],
            bits=8 * dtype.itemsize,
            lanes=1,
            shape=(c_int64 * len(shape))(*shape),
            strides=None if strides is None else (c_int64 * len(strides))(*strides),
            byte_offset=byte_offset,
        )

    def __dlpack_device__(self):
        return self.managed.device_type, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        return new_capsule(ctypes.addressof(self.managed), self.CAPSULE_NAME, None)
