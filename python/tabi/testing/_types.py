"""Element types, as NumPy holds them."""

import functools
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from .._calls import TensorSpec

NDArray: TypeAlias = np.ndarray[Any, Any]

# What stands for a slot that takes any type.
COMMON = ["f32", "f64", "f16", "bf16", "i8", "u8", "i16", "i32", "i64", "bool", "c64"]
_REFLECTED = {"i1": "bool", "complex<f16>": "c32", "complex<f32>": "c64", "complex<f64>": "c128"}


@dataclass(frozen=True)
class Element:
    name: str  # tabi's
    bits: int
    dtype: np.dtype[Any]  # an integer that NumPy lacks is held in a wider one

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "iu"

    @property
    def is_float(self) -> bool:
        """Complex numbers count too."""
        return not self.is_integer and self.name != "bool"

    @property
    def is_packed(self) -> bool:
        return bool(self.bits != 8 * self.dtype.itemsize)

    @property
    def alignment(self) -> int:
        return 1 if self.is_packed else self.bits // (16 if self.name[0] == "c" else 8)

    @property
    def limits(self) -> tuple[Any, Any]:
        if self.is_float:
            info = ml_dtypes.finfo(self.dtype)
            return float(info.min), float(info.max)
        if self.name[0] == "i":
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 2**self.bits - 1 if self.is_integer else 1

    def to_bits(self, values: NDArray) -> NDArray:
        """For a packed type: a last axis has each element's bits, from the lowest."""
        codes = (values.view(np.uint8) if self.is_float else values).astype(np.uint64)
        return (codes[..., None] >> np.arange(self.bits, dtype=np.uint64) & 1).astype(np.uint8)

    def from_bits(self, bits: NDArray) -> NDArray:
        weights = 1 << np.arange(self.bits)
        weights[-1] *= -1 if self.name[0] == "i" else 1
        codes = np.asarray(bits @ weights)
        return (
            codes.astype(np.uint8).view(self.dtype) if self.is_float else codes.astype(self.dtype)
        )

    def filled(self, byte: int) -> NDArray:
        """The element that memory full of this byte holds. A bool gets its lowest bit."""
        memory = np.full(16, byte & 1 if self.name == "bool" else byte, np.uint8)
        if self.is_packed:
            return self.from_bits(np.unpackbits(memory, bitorder="little")[: self.bits])
        return memory.view(self.dtype)[:1].reshape(())


@functools.cache
def element(name: str) -> Element:
    """By tabi's name for it, or by that in reflection."""
    name = _REFLECTED.get(name, name.lower().replace("ui", "u"))
    bits = int(digits[0]) if (digits := re.search(r"\d+", name)) else 8
    if name[0] in "iu":
        size = next(size for size in (1, 2, 4, 8) if 8 * size >= bits)
        return Element(name, bits, np.dtype(f"{name[0]}{size}"))
    known = str(TensorSpec(name, ()).framework_dtype)
    return Element(name, bits, np.dtype(getattr(ml_dtypes, known, known)))


def epsilon(dtype: np.dtype[Any]) -> float:
    """It is 0 for a type that does not round."""
    return 0.0 if dtype.kind in "biuUSO" else float(ml_dtypes.finfo(dtype).eps)


def widened(values: NDArray) -> NDArray:
    with np.errstate(invalid="ignore"):
        return values.astype(np.complex128 if "complex" in values.dtype.name else np.float64)
