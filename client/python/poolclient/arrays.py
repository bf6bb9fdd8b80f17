"""NumPy arrays in slots. NumPy is imported on first use, so the rest works without it."""

from __future__ import annotations

import functools
import re
import sys
import weakref
from collections import abc
from typing import TYPE_CHECKING, Any, Callable, Generic, Iterable, Mapping, SupportsIndex, TypeVar

from . import _core
from .names import Names

if TYPE_CHECKING:
    import numpy
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from .slot import Slot

    Array = NDArray[Any]
    Shape = SupportsIndex | Iterable[SupportsIndex]

Lent = TypeVar("Lent")

# Object arrays are left out, since their items are pointers.
_PLAIN_DTYPE = re.compile(rb"[<>|][biufcmMSUV][1-9]\d{0,8}(\[\w+\])?")


@functools.lru_cache(maxsize=256)
def _dtype_of(text: bytes) -> numpy.dtype[Any] | None:
    import numpy
    try:
        return numpy.dtype(text.decode()) if _PLAIN_DTYPE.fullmatch(text) else None
    except (TypeError, ValueError):
        return None


@functools.lru_cache(maxsize=256)
def _text_of(dtype: numpy.dtype[Any]) -> str:
    parsed = _dtype_of(dtype.str.encode())
    if parsed is None or parsed != dtype:
        raise _core.InvalidError(
            f"dtype {dtype} cannot travel: only numbers, times, and strings of a fixed size can. "
            "Send the fields of a record as a dict of arrays")
    return dtype.str


def describe(name: str, shape: Shape, dtype: DTypeLike) -> _core._Description:
    import numpy
    given = numpy.dtype(dtype)
    if not isinstance(shape, tuple):
        shape = tuple(shape) if isinstance(shape, abc.Iterable) else (shape,)
    return name, _text_of(given), given.itemsize, shape


def read(slot: Slot, site: _core._Site | None = None,
         kind: type[Array] | None = None) -> dict[str, Array]:
    import numpy
    # NumPy makes this the base of every array below and of all their slices.
    whole = numpy.frombuffer(slot._view(site), numpy.uint8)
    found: dict[str, Array] = {}
    for raw_name, text, item_size, shape, offset in slot._read_arrays():
        name, dtype = raw_name.decode(errors="backslashreplace"), _dtype_of(text)
        if dtype is None or dtype.itemsize != item_size:
            raise _core.InvalidError(f"the slot's array {name!r} has a dtype that cannot be used: "
                                     f"{text!r}, with items of {item_size} bytes")
        if name in found:
            raise _core.InvalidError(f"the slot has two arrays named {name!r}")
        found[name] = (kind or numpy.ndarray)(shape, dtype, whole, offset)
    return found


def only(found: dict[str, Array]) -> Array:
    if len(found) != 1:
        raise _core.InvalidError(f"the slot has {len(found)} arrays: ask for them as a dict")
    return next(iter(found.values()))


@functools.cache
def _with_numpy() -> Any:
    """The modules that import NumPy. A relative import is slow, even of what is loaded."""
    from . import conversion, lent
    return conversion, lent


def put(sources: ArrayLike | Mapping[str, ArrayLike], acquire: Callable[[int], Slot],
        site: _core._Site | None = None) -> Slot:
    """Copies arrays into a slot from `acquire`, which is told how many bytes they need."""
    conversion, _ = _with_numpy()
    named = sources if isinstance(sources, abc.Mapping) else {"": sources}
    originals = {name: conversion.to_array(source) for name, source in named.items()}
    layout = tuple(describe(name, array.shape, array.dtype) for name, array in originals.items())
    slot = acquire(_core._arrays_size(layout))
    try:
        slot._write_arrays(layout)
        for name, copy in read(slot, site).items():
            copy[...] = originals[name]
    except BaseException:
        slot.release()
        raise
    return slot


class Loan(Generic[Lent]):
    """Arrays for a `with` block. After it, their names do not hold the slot: a hand-off empties
    them, and a release leaves them a copy of their items."""

    def __init__(self, slot: Slot, pick: Callable[[dict[str, Array]], Lent],
                 site: _core._Site | None) -> None:
        self._site, self._classes = site, _with_numpy()[1]
        found = read(slot, site, self._classes.SlotArray)
        self._slot = slot
        self._arrays = [weakref.ref(array) for array in found.values()]
        self._lent: Lent | None = pick(found)

    def __enter__(self) -> Lent:
        if self._lent is None:
            raise _core.ClosedError("this `with` block has ended: ask the slot again")
        return self._lent

    def __exit__(self, *exception: object) -> None:
        if self._lent is None:
            return
        given, self._lent = id(self._lent), None
        frame = sys._getframe(1)
        self._slot._lend([(array, Names(frame, array, given).are_all, self._site,
                           self._classes.HandedOnArray)
                          for array in self._arrays if array() is not None])
        del self._slot
