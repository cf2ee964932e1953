"""Frameworks that record what is asked of them. Their memory is the host's, with any device tag."""

import ctypes as c
import os

import numpy as np

CPU, CUDA, PINNED = 1, 2, 3
READ_ONLY, COPIED = 1, 2

# The streams here are only numbers, which a real driver must not be given.
driver = c.CDLL(os.environ["CUDA_MODEL"]) if "CUDA_MODEL" in os.environ else None


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Managed(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    ]


Out = c.POINTER(c.c_void_p)
SetError = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)
FUNCTIONS = {
    "allocate": c.CFUNCTYPE(c.c_int, c.POINTER(DLTensor), Out, c.c_void_p, SetError),
    "to_managed": c.CFUNCTYPE(c.c_int, c.py_object, Out),
    "from_managed": c.CFUNCTYPE(c.c_int, c.POINTER(Managed), Out),
    "describe": c.CFUNCTYPE(c.c_int, c.py_object, c.POINTER(DLTensor)),
    "current_stream": c.CFUNCTYPE(c.c_int, c.c_int, c.c_int32, Out),
}


class Table(c.Structure):
    _fields_ = [("version", c.c_uint32 * 2), ("older", c.c_void_p), *FUNCTIONS.items()]


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
capsule_is = c.PYFUNCTYPE(c.c_int, c.c_void_p, c.c_char_p)(("PyCapsule_IsValid", c.pythonapi))
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
VERSIONED, TABLE = b"dltensor_versioned", b"dlpack_exchange_api"

exported = {}  # by address, until the deleter runs
tables = []  # DLPack has them live for ever


@Deleter
def delete(address):
    del exported[address]


@Deleter
def delete_if_unused(capsule):
    if capsule_is(capsule, VERSIONED):
        del exported[capsule_pointer(capsule, VERSIONED)]


class Tagged:
    """A vector of f32 that has only __dlpack__."""

    def __init__(self, device=(CPU, 0), size=3, flags=0, major=1):
        self.memory = np.zeros(size + 16, np.float32)
        self.data = -(-self.memory.ctypes.data // 64) * 64
        self.device, self.flags, self.major = device, flags, major
        self.shape, self.strides = (c.c_int64 * 1)(size), (c.c_int64 * 1)(1)
        self.streams = []

    def dl(self):
        return DLTensor(self.data, self.device, 1, (2, 32, 1, 0), self.shape, self.strides, 0)

    def export(self):
        managed = Managed((self.major, 0), None, delete, self.flags, self.dl())
        exported[c.addressof(managed)] = (managed, self)
        return c.addressof(managed)

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return new_capsule(self.export(), VERSIONED, c.cast(delete_if_unused, c.c_void_p))


def framework(first_stream=1000, without=()):
    """A new type with an exchange table. Its stream on device N is first_stream + N."""

    class Tensor(Tagged):
        log = []
        failing = set()
        owner = None

        def __del__(self):
            if self.owner:
                self.owner.contents.deleter(c.addressof(self.owner.contents))

    def allocate(like, out, context, set_error):
        if like[0].shape[0] > 100:
            set_error(context, b"MemoryError", b"the pool is full")
            return -1
        Tensor.allocated = Tensor(tuple(like[0].device), like[0].shape[0])
        out[0] = Tensor.allocated.export()

    def to_managed(tensor, out):
        out[0] = tensor.export()

    def from_managed(managed, out):
        given = managed[0].tensor
        made = Tensor(tuple(given.device), given.shape[0])
        made.data, made.owner = given.data, c.pointer(managed[0])
        if "after_taking" in Tensor.failing:
            return -1
        c.pythonapi.Py_IncRef(c.py_object(made))
        out[0] = id(made)

    def describe(tensor, out):
        out[0] = tensor.dl()

    def current_stream(kind, index, out):
        out[0] = Tensor.first_stream + index

    def recorded(function):
        def run(*args):
            Tensor.log.append(function.__name__)
            return -1 if function.__name__ in Tensor.failing else function(*args) or 0

        return FUNCTIONS[function.__name__](run)

    Tensor.first_stream = first_stream
    table = Table((1, 3))
    for function in (allocate, to_managed, from_managed, describe, current_stream):
        if function.__name__ not in without:
            setattr(table, function.__name__, recorded(function))
    Tensor.table = table
    Tensor.__dlpack_c_exchange_api__ = capsule_of(table)
    return Tensor


def capsule_of(table):
    tables.append(table)
    return new_capsule(c.addressof(table), TABLE, None)
