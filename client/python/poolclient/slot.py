"""The slot class: arrays in a slot, on top of the extension's _Slot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, NoReturn

from . import _core, arrays

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .arrays import Array, Loan, Shape


class Slot(_core._Slot):
    """Bytes of a pool that this client holds. `with` releases it, unless it was handed on."""

    __slots__ = ("__weakref__",)

    def array(self, shape: Shape | None = None, dtype: DTypeLike = None) -> Loan[Array]:
        """For `with`: a new array in the slot, or without a shape, the one that it has."""
        if shape is not None:
            self._write_arrays((arrays.describe("", shape, dtype),))
        return arrays.Loan(self, arrays.only, _core.here())

    def arrays(self, layout: Mapping[str, tuple[Shape, DTypeLike]] | None = None
               ) -> Loan[dict[str, Array]]:
        """The same for several arrays, from a (shape, dtype) for each name."""
        if layout is not None:
            self._write_arrays(tuple(arrays.describe(name, shape, dtype)
                                     for name, (shape, dtype) in layout.items()))
        return arrays.Loan(self, dict, _core.here())

    def read_array(self) -> Array:
        """The slot's one array, as a view that keeps the slot held for as long as it lives."""
        return arrays.only(arrays.read(self))

    def read_arrays(self) -> dict[str, Array]:
        """The slot's arrays by name, as such views."""
        return arrays.read(self)

    def __dlpack__(self, **keywords: Any) -> Any:
        """The slot's one array, for any library's from_dlpack(). The result is a view."""
        return self.read_array().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU

    def __reduce__(self) -> NoReturn:
        raise TypeError("a slot cannot be pickled or copied: pass on the ticket from slot.offer()")

    def __repr__(self) -> str:
        state = "read-only" if self.read_only else "held"
        if not self.held:
            state = "not held"
        return f"<poolclient.Slot {self.handle}, {self.size} bytes, {state}>"
