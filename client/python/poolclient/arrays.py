"""NumPy arrays in slots. NumPy is imported on first use, so the rest works without it."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, Generic, Iterable, Mapping, SupportsIndex, TypeVar

from . import _core

if TYPE_CHECKING:
    import numpy
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from .slot import Slot

    Array = NDArray[Any]
    Shape = SupportsIndex | Iterable[SupportsIndex]

Lent = TypeVar("Lent")

_CO_OPTIMIZED = 1  # as in `inspect`, which is slow to import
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
        shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    return name, _text_of(given), given.itemsize, shape


def read(slot: Slot) -> dict[str, Array]:
    import numpy
    # NumPy makes this the base of every array below and of all their slices.
    whole = numpy.frombuffer(slot._view(), numpy.uint8)
    found: dict[str, Array] = {}
    for raw_name, text, item_size, shape, offset in slot._read_arrays():
        name, dtype = raw_name.decode(errors="backslashreplace"), _dtype_of(text)
        if dtype is None or dtype.itemsize != item_size:
            raise _core.InvalidError(f"the slot's array {name!r} has a dtype that cannot be used: "
                                     f"{text!r}, with items of {item_size} bytes")
        if name in found:
            raise _core.InvalidError(f"the slot has two arrays named {name!r}")
        found[name] = numpy.ndarray(shape, dtype, whole, offset)
    return found


def put(sources: ArrayLike | Mapping[str, ArrayLike], acquire: Callable[[int], Slot]) -> Slot:
    """Copies arrays into a slot from `acquire`, which is told how many bytes they need."""
    import numpy
    named = sources if isinstance(sources, Mapping) else {"": sources}
    originals = {name: numpy.asarray(source) for name, source in named.items()}
    layout = tuple(describe(name, array.shape, array.dtype) for name, array in originals.items())
    slot = acquire(_core._arrays_size(layout))
    try:
        slot._write_arrays(layout)
        for name, copy in read(slot).items():
            copy[...] = originals[name]
    except BaseException:
        slot.release()
        raise
    return slot


def _variables_of(frame: FrameType) -> list[int]:
    """An id for each reference that the frame's variables hold."""
    variables = frame.f_locals
    ids = list(map(id, variables.values()))
    code = frame.f_code
    if not (code.co_flags & _CO_OPTIMIZED and isinstance(variables, dict)):
        return ids
    # Up to Python 3.12 a function's are copied into the dict that locals() gives, where they would
    # stay alive. They are taken out again, unless the program has that dict.
    is_private = sys.getrefcount(variables) == 3  # the frame's, `variables`, and the argument
    for name in variables.keys() & {*code.co_varnames, *code.co_cellvars, *code.co_freevars}:
        if is_private or variables[name] is variables:
            del variables[name]
        else:
            ids.append(id(variables[name]))
    return ids


class Loan(Generic[Lent]):
    """Arrays for the length of a `with` block.

    The name after `as` outlives the block, and would keep the slot from being sent. So at the end
    each array is emptied, provided that only the block's own variables refer to it: anything else,
    such as a memoryview, may have its address. The same goes for a dict of arrays, and what is in
    it. An array that is not emptied stays a view, as slices always do.
    """

    def __init__(self, lent: Lent) -> None:
        self._lent: Lent | None = lent
        # The first object is a baseline: it has only the references that counting makes.
        self._objects: list[Any] = [object(), lent]
        if isinstance(lent, dict):
            self._objects += lent.values()

    def __enter__(self) -> Lent:
        if self._lent is None:
            raise _core.ClosedError("this `with` block has ended: ask the slot again")
        return self._lent

    def __exit__(self, *exception: object) -> None:
        known = _variables_of(sys._getframe(1))
        objects, self._objects, self._lent = self._objects, [], None
        counts = list(map(sys.getrefcount, objects))
        for lent, count in zip(objects[1:], counts[1:]):
            if count - counts[0] != known.count(id(lent)):
                continue
            if isinstance(lent, dict):  # which comes before its arrays
                known += map(id, lent.values())
            else:
                lent.__setstate__((1, (0,), lent.dtype, False, b""))  # which drops its base
                lent.setflags(write=False)
