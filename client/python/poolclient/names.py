"""Tells whether anything but variables refers to the array of a `with` block that has ended.

torch.from_numpy, pyarrow.array and the like keep an array's address and a plain reference, and call
nothing that a subclass could see. That reference is their only trace. So the references are
counted, and those that no variable accounts for make the array an ordinary view. This only ever
holds a slot back: what the array contains never depends on it.
"""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, Callable, Iterable

_FUNCTION, _RESUMABLE = 0x1, 0x20 | 0x80 | 0x200  # inspect's CO_OPTIMIZED, and those of generators
_HAS_SNAPSHOTS = sys.version_info < (3, 13)
_BORROWS_ARGUMENTS = sys.version_info >= (3, 14)


def _variables(frame: FrameType) -> list[object]:
    """An item for each reference that a function's variables hold."""
    variables, code = frame.f_locals, frame.f_code
    if _BORROWS_ARGUMENTS:  # so those may hold none
        borrowed = code.co_varnames[:code.co_argcount + code.co_kwonlyargcount]
        return [value for name, value in variables.items() if name not in borrowed]
    values = list(variables.values())
    if not _HAS_SNAPSHOTS:
        return values
    # Asking has copied them into the dict that locals() gives, where they would stay alive.
    is_private = sys.getrefcount(variables) == 3  # the frame's, `variables`, and the argument
    for name in variables.keys() & {*code.co_varnames, *code.co_cellvars, *code.co_freevars}:
        if is_private or variables[name] is variables:
            del variables[name]
        else:
            values.append(variables[name])
    return values


def _scope(frame: FrameType) -> int:
    return id(frame if frame.f_code.co_flags & _FUNCTION else frame.f_locals)


class Names:
    """Made as a block ends. It has only ids, so that it keeps nothing alive."""

    def __init__(self, frame: FrameType, array: Callable[[], object], given: int) -> None:
        """`array` is a weak reference. `given` is the id of what `as` got: that, or its holder."""
        self._array, self._given = array, given
        self._scope, self._thread = _scope(frame), threading.get_ident()
        flags = frame.f_code.co_flags
        self._ends_on_return = flags & (_FUNCTION | _RESUMABLE) == _FUNCTION
        names = self._count(_variables(frame) if flags & _FUNCTION else frame.f_locals.values(), [])
        self._at_end = names if names >= self._references() else 0

    def _references(self) -> int:
        return sys.getrefcount(self._array()) - 1

    def _count(self, values: Iterable[Any], seen: list[int]) -> int:
        array, values = id(self._array()), list(values)
        ids = list(map(id, values))
        if self._given != array and self._given in ids and self._given not in seen:
            seen.append(self._given)
            if type(given := values[ids.index(self._given)]) is dict:
                ids += map(id, list(given.values()))
            elif type(given) is list:
                ids += map(id, list(given))
        return ids.count(array)

    def are_all(self) -> bool:
        """Whether the variables that this thread can see account for every reference. If the block
        is out of sight, as in a generator or another thread, it has those that it ended with."""
        names = 0
        seen: list[int] = []
        frame = sys._getframe().f_back
        while frame:
            if frame.f_code.co_flags & _FUNCTION:
                seen.append(id(frame))
                names += self._count(_variables(frame), seen)
                if names >= self._references():
                    return True
                namespaces = [frame.f_globals]
            else:
                namespaces = [frame.f_locals, frame.f_globals]
            for namespace in namespaces:
                if id(namespace) not in seen:
                    seen.append(id(namespace))
                    names += self._count(namespace.values(), seen)
            if names >= self._references():
                return True
            frame = frame.f_back
        has_returned = self._ends_on_return and self._thread == threading.get_ident()
        return not has_returned and self._scope not in seen and self._at_end >= self._references()
