"""Turns what put() and send_array() are given into arrays, unless that would alter it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from .lent import SlotArray

if TYPE_CHECKING:
    from .arrays import Array

_SCALARS = (bool, int, float, complex, str, bytes)
_SEQUENCES = (list, tuple, range)


def is_plain(array: Array) -> bool:
    """Whether its class adds nothing to the items."""
    return type(array) in (numpy.ndarray, SlotArray, numpy.memmap)


def _refusal(cause: str) -> Exception:
    return _core.InvalidError(f"{cause}, so it would not arrive equal. Use send_object(), or make "
                              "the arrays yourself")


def _is_only_items(source: Any) -> bool:
    if isinstance(source, numpy.ndarray):
        return is_plain(source) or type(source) is numpy.matrix
    torch = sys.modules.get("torch")
    if hasattr(source, "__array_interface__") or (torch and isinstance(source, torch.Tensor)):
        return True
    try:  # each of these fails for what it cannot describe, such as missing values
        source.__dlpack__() if hasattr(source, "__dlpack__") else memoryview(source)
    except (TypeError, ValueError, BufferError, RuntimeError):
        return False
    return True


def _check(source: Any, made: Any) -> None:
    """`made` is the part of the array that came from `source`."""
    if isinstance(source, numpy.number | numpy.bool_) and source.dtype.kind != "m":
        source = source.item()
    if isinstance(source, _SEQUENCES):
        if set(map(type, source)).issubset(_SCALARS) and made.tolist() == list(source):
            return
        for item, part in zip(source, made):
            _check(item, part)
    elif isinstance(source, _SCALARS):
        item = made.item()
        if item != source and (item == item or source == source):  # NaN is unequal to itself
            raise _refusal(f"in an array of {made.dtype}, {source!r:.40} becomes {item!r:.40}")
    else:
        dtype = to_array(source).dtype
        if dtype != made.dtype and not (dtype.kind == made.dtype.kind and dtype.kind in "SU"):
            raise _refusal(f"stacked with the rest, an array of {dtype} becomes {made.dtype}")


def to_array(source: Any) -> Array:
    if type(source) is numpy.ndarray:
        return source
    if not isinstance(source, _SCALARS + _SEQUENCES):
        if not _is_only_items(source):
            raise _refusal(f"a {type(source).__name__} is not a plain array")
        return numpy.asarray(source)
    try:
        made = numpy.asarray(source)
    except ValueError as error:
        raise _refusal(f"the {type(source).__name__} is not one array ({error})") from None
    if not made.dtype.hasobject:  # which is refused anyway
        _check(source, made)
    return made
