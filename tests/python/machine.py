"""Runs programs on NumPy arrays on any device, with junk in the results and guard cells around every buffer."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest
import torch
from foreign import Foreign
from numpy.lib.stride_tricks import as_strided

import ricci

bfloat16 = ml_dtypes.bfloat16
GUARD_BYTES = 256
JUNK = 0x7B
TUNING_SECONDS = 5
TUNING_CANDIDATES = 3

SHARED = """
def copy<T>(T(N) A) -> (B) { B(i) = A(i) }
def sum<T>(T(N) A) -> (S) { S() +=! A(i) }
def top<T>(T(N) A) -> (S) { S() max=! A(i) }
def bottom<T>(T(N) A) -> (S) { S() min=! A(i) }
def product<T>(T(N) A) -> (S) { S() *=! A(i) }
def rows<T>(T(M,K) A) -> (S) { S(m) +=! A(m,k) }
def mm(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }
def take<E>(E(V,D) T, int32(N) I) -> (O) { O(n,d) = T(I(n),d) }
def soft(float(N) X, float s) -> (P, H, Z) {
  H() max=! X(i)*s   Z() +=! exp(X(i)*s - H())   P(i) = exp(X(i)*s - H()) / Z()
}
"""


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def view(buffer, shape, strides, start=0):
    return as_strided(buffer[start:], shape, [stride * buffer.itemsize for stride in strides])


def same(result, expected):
    np.testing.assert_array_equal(result, np.array(expected, result.dtype), strict=True)


def tune_briefly(function, *inputs, out=None):
    function.tune(*inputs, out=out, seconds=TUNING_SECONDS, on_progress=lambda at: at.measured < TUNING_CANDIDATES)


def _root(array):
    while getattr(array, "base", None) is not None:
        array = array.base
    return array


class _Mirror:
    """A copy on the device of the memory that an array owns."""

    def __init__(self, root, device):
        self.root = root
        self.bytes = root.reshape(-1, order="A").view(np.uint8)
        guard = np.full(GUARD_BYTES, JUNK, np.uint8)
        self.memory = torch.from_numpy(np.concatenate([guard, self.bytes, guard])).to(device)

    def tensor(self, array):
        address = self.memory.data_ptr() + GUARD_BYTES + array.ctypes.data - self.root.ctypes.data
        strides = [stride // array.itemsize for stride in array.strides]
        options = {"device": self.memory.device.type, "read_only": not array.flags.writeable}
        return Foreign(address if array.size else None, array.shape, array.dtype, strides, **options)

    def copy_back(self):
        memory = self.memory.cpu().numpy()
        assert (memory[:GUARD_BYTES] == JUNK).all(), "a write fell before a buffer"
        assert (memory[-GUARD_BYTES:] == JUNK).all(), "a write fell after a buffer"
        self.bytes[:] = memory[GUARD_BYTES:-GUARD_BYTES]


class Machine:
    def __init__(self, device, tunes):
        self.device = device
        self.tunes = tunes
        self.function = cache(self._function)

    def _function(self, program):
        """`program` is a def, or the name of a shared one."""
        return next(iter(ricci.define(program))) if "(" in program else ricci.define(SHARED)[program]

    def call(self, program, *inputs, out=None):
        """On tensors that are on the device already."""
        function = self.function(program)
        if self.tunes:
            tune_briefly(function, *inputs, out=out)
        results = function(*inputs, out=out)
        ricci.synchronize()
        return results

    def __call__(self, program, *inputs, out=None):
        outputs = [out] if out is not None else [self._junk(spec) for spec in self.function(program).infer(*inputs)]
        roots = {id(_root(array)): _root(array) for array in (*inputs, *outputs) if isinstance(array, np.ndarray)}
        mirrors = {key: _Mirror(root, self.device) for key, root in roots.items()}

        def moved(values):
            return [mirrors[id(_root(v))].tensor(v) if isinstance(v, np.ndarray) else v for v in values]

        try:
            self.call(program, *moved(inputs), out=moved(outputs))
        finally:
            for mirror in mirrors.values():
                mirror.copy_back()
        return outputs[0] if len(outputs) == 1 else outputs

    def refuses(self, words, program, *inputs, out=None):
        before = None if out is None else _root(out).copy()
        with pytest.raises(ricci.Error, match=words):
            self(program, *inputs, out=out)
        if out is not None:
            same(_root(out), before)

    @staticmethod
    def _junk(spec):
        array = np.empty(spec.shape, spec.dtype)
        array.reshape(-1).view(np.uint8)[:] = JUNK
        return array
