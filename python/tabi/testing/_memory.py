"""An array in pages of its own, between pages that nothing may touch."""

import ctypes
import enum
import functools
import math
import mmap
import os
import weakref
from typing import Any

import numpy as np

from .. import _core
from ._calls import CPU, CUDA, Array
from ._layouts import offsets_of
from ._types import Element, NDArray

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_size_t] * 2
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int]

_NO_RESERVE = 0x4000 if os.uname().sysname == "Linux" else 0
_MOST_FILLED = 2**28  # bytes; a larger region stays as it is mapped, which takes no memory
WIDE_GUARD = 2**36  # bytes; an i32 offset cannot step over it


class Place(enum.Enum):
    END = enum.auto()  # of its pages
    START = enum.auto()
    ODD = enum.auto()  # aligned no further than it must be


class Region:
    """It stays mapped until `close`, and a copy from another process can still `locate`."""

    def __init__(
        self,
        name: str,
        element: Element,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        alignment: int,
        place: Place,
        guard: int,
    ) -> None:
        self.name, self.element, self.shape, self.strides = name, element, shape, strides
        reach = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
        is_empty = 0 in shape
        before = 0 if is_empty else -sum(x for x in reach if x < 0) * element.bits // 8
        after = 0 if is_empty else -(-(1 + sum(x for x in reach if x > 0)) * element.bits // 8)
        step = max(alignment, mmap.PAGESIZE)
        lead = _rounded(before, alignment)
        lead += alignment if place is Place.ODD and lead % (2 * alignment) == 0 else 0
        self.size = 0 if is_empty else _rounded(lead + after, step)
        for margin in guard + step, 2 * step:  # the address space may be capped
            self._length = self.size + 2 * margin
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            self._base = _libc.mmap(0, self._length, 0, flags, -1, 0)
            if self._base != -1:
                break
        self.start = _rounded(self._base + margin - step + 1, step)
        if self._base == -1 or _libc.mprotect(
            self.start, self.size, mmap.PROT_READ | mmap.PROT_WRITE
        ):
            self.close()
            raise MemoryError(f"{name}: cannot map {self.size} bytes")
        if (
            self.size > _MOST_FILLED
            and math.prod(shape) * element.dtype.itemsize <= _MOST_FILLED
            and hasattr(mmap, "MADV_NOHUGEPAGE")
        ):
            _libc.madvise(self.start, self.size, mmap.MADV_NOHUGEPAGE)
        if place is Place.END and not is_empty:
            lead = (self.size - after) // alignment * alignment
        self.address: int = self.start + lead

    @property
    def mapping(self) -> tuple[int, int]:
        return self._base, self._length

    def close(self) -> None:
        if self._base != -1:
            _libc.munmap(self._base, self._length)

    def seal(self, is_readable: bool) -> None:
        _libc.mprotect(self.start, self.size, mmap.PROT_READ if is_readable else 0)

    def tensor(self, device: int, writable: bool) -> Any:
        return _core.tensor_at(
            self, self.address, self.element.name, self.shape, self.strides, device, writable
        )

    def bytes(self) -> NDArray:
        memory: Any = (ctypes.c_uint8 * self.size).from_address(self.start)
        memory.owner = self
        return np.frombuffer(memory, np.uint8)

    def view(self) -> NDArray:
        """Not for packed elements."""
        dtype = self.element.dtype
        strides = [stride * dtype.itemsize for stride in self.strides]
        if not self.size:
            return np.empty(self.shape, dtype)
        return np.ndarray(self.shape, dtype, self.bytes(), self.address - self.start, strides)

    def fill(self, byte: int) -> None:
        if self.size <= _MOST_FILLED:
            ctypes.memset(self.start, byte, self.size)

    def write(self, data: NDArray) -> None:
        if not self.element.is_packed:
            self.view()[...] = data
            return
        bits = np.unpackbits(self.bytes(), bitorder="little")
        bits[self._bit_places()] = self.element.to_bits(data)
        self.bytes()[:] = np.packbits(bits, bitorder="little")

    def read(self) -> NDArray:
        if not self.element.is_packed:
            return self.view().copy()
        return self.element.from_bits(
            np.unpackbits(self.bytes(), bitorder="little")[self._bit_places()]
        )

    def stray_write(self, byte: int) -> int | None:
        """The first address between or beside the elements that has lost its fill.

        It erases the elements. The spare bits in the bytes of packed ones do not count.
        """
        if not 0 < self.size <= _MOST_FILLED:
            return None
        if self.element.is_packed:
            self.bytes()[self._bit_places() // 8] = byte
        else:
            self.write(np.full(16, byte, np.uint8).view(self.element.dtype)[:1].reshape(()))
        changed = np.flatnonzero(self.bytes() != byte)
        return self.start + int(changed[0]) if changed.size else None

    def __contains__(self, address: int) -> bool:
        return bool(self._base <= address < self._base + self._length)

    def locate(self, address: int) -> tuple[str, bool]:
        """The element that would be there, and whether the array has it."""
        rest = offset = (address - self.address) * 8 // self.element.bits
        axes = [i for i, n in enumerate(self.shape) if n != 1] or [*range(len(self.shape))][-1:]
        index = [0] * len(self.shape)
        rest -= sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True) if s < 0)
        for i in sorted(axes, key=lambda i: -abs(self.strides[i])):
            if self.strides[i]:
                steps, rest = divmod(rest, abs(self.strides[i]))
                index[i] = steps if self.strides[i] > 0 else self.shape[i] - 1 - steps
        if rest:
            return f"{self.name} at offset {offset}", False
        is_inside = all(0 <= i < n for i, n in zip(index, self.shape, strict=True))
        return f"{self.name}[{','.join(map(str, index))}]", is_inside

    def _bit_places(self) -> NDArray:
        first = (
            8 * (self.address - self.start)
            + offsets_of(self.shape, self.strides) * self.element.bits
        )
        return np.asarray(first)[..., None] + np.arange(self.element.bits)


def laid_out(array: Array, strides: tuple[int, ...], data: Any, place: Place) -> Region:
    """A region that is unmapped when nothing refers to it."""
    region = Region(array.slot.path, array.element, array.shape, strides, array.alignment, place, 0)
    weakref.finalize(region, _libc.munmap, *region.mapping)
    region.write(data)
    return region


def argument(array: Array, place: Place) -> Any:
    """The array as a caller would have it."""
    try:
        region = laid_out(array, array.drawn, array.data, place)
    except MemoryError:
        region = laid_out(array, array.plain, array.data, place)
    if not array.is_cuda:
        return region.tensor(CPU, True) if array.element.is_packed else region.view()
    return uploaded(region, "cuda:0", CUDA) if _has_gpu() else region.tensor(CUDA, True)


def uploaded(region: Region, device: str, device_type: int) -> Any:
    import torch

    memory = torch.tensor(region.bytes() if region.size else [0], dtype=torch.uint8, device=device)
    address = memory.data_ptr() + region.address - region.start
    tensor = _core.tensor_at(
        memory, address, region.element.name, region.shape, region.strides, device_type, True
    )
    return tensor if region.element.is_packed else torch.from_dlpack(tensor)


@functools.cache
def _has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _rounded(number: int, step: int) -> int:
    return -(-number // step) * step
