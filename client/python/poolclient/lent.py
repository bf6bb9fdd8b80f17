"""The arrays of a `with slot.array()` block. src/loan.h says how they end.

Their class differs from ndarray only in that whatever is made from one holds the slot by itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy

from . import _core

if TYPE_CHECKING:
    _Base = numpy.ndarray[Any, Any]
else:
    _Base = _core._lent_type(numpy.ndarray)


def _from_plain(name: str) -> Any:
    """An attribute whose value would otherwise refer to the lent array, and not to its base."""
    return property(lambda self: getattr(numpy.asarray(self), name),
                    lambda self, value: setattr(numpy.asarray(self), name, value))


class SlotArray(_Base):
    __slots__ = ()
    __array_priority__ = -1.0

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: Any = None) -> Any:
        """Results are ordinary arrays."""
        if result is self:
            return self
        result = numpy.asarray(result)
        return result[()] if return_scalar is not False and not result.ndim else result

    def view(self, *arguments: Any, **keywords: Any) -> Any:
        return numpy.asarray(self).view(*arguments, **keywords)

    def __dlpack__(self, **keywords: Any) -> Any:
        return numpy.asarray(self).__dlpack__(**keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return numpy.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(numpy.asarray(self))

    flat = _from_plain("flat")
    ctypes = _from_plain("ctypes")


def _raise_closed(*arguments: Any, **keywords: Any) -> NoReturn:
    raise _core.ClosedError("the array's slot has been handed on: use the array, or copy it, "
                            "before that")


_refuse: Any = _raise_closed


class HandedOnArray(SlotArray):
    """It is empty. Computing with it raises, since a sum of 0 would look like a result."""

    __slots__ = ()

    __array_ufunc__ = __array_function__ = __getitem__ = __iter__ = _refuse
    __reduce_ex__ = __dlpack__ = astype = copy = tobytes = tolist = _refuse

    def __repr__(self) -> str:
        return "<the array of a slot that has been handed on>"

    __str__ = __repr__
