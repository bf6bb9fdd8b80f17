"""What a receiver learns of a message, beside its slot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

from . import _core, arrays, objects

if TYPE_CHECKING:
    from .arrays import Array
    from .slot import Slot

Bytes = bytes | bytearray | memoryview


class EmptyError(_core.InvalidError):
    """An array or an object was asked of a message that has no bytes. `tag` is the message's."""

    code = "empty"
    tag = 0


def require_bytes(slot: Slot | None, tag: int) -> Slot:
    if slot is None or not slot.size:
        error = EmptyError(f"the message, with the tag {tag}, is empty: it has no array or object")
        error.tag = tag
        raise error
    return slot


class SenderInfo(NamedTuple):
    """Another user's client has 0, 0 and "", except for an administrator."""

    client_id: int
    pid: int
    name: str


class Message:
    """A message that has arrived. `with` releases its slot, unless that was handed on.

    slot        None if the message is empty
    header      up to 256 bytes of the sender's own
    sender      a number for Client.sender_info()
    sequence    counts from 1, so a gap shows what was dropped or went to other receivers
    sent_ns     by time.monotonic_ns(), or None on a channel without `timestamps`
    """

    __slots__ = ("slot", "header", "tag", "sender", "sequence", "sent_ns", "_call", "_pieces")

    def __init__(self, slot: Slot | None, header: bytes, tag: int, sender: int = 0,
                 sequence: int = 0, sent_ns: int = 0, call: int = 0) -> None:
        self.slot = slot
        self.header = header
        self.tag = tag
        self.sender = sender
        self.sequence = sequence
        self.sent_ns = sent_ns or None
        self._call = call
        self._pieces: list[memoryview] = []  # the earlier ones, of an object that this ends

    def read_array(self) -> Array:
        """The slot's one array, as a view that keeps the slot held for as long as it lives."""
        return arrays.only(self.read_arrays())

    def read_arrays(self) -> dict[str, Array]:
        """The slot's arrays by name, as such views."""
        return arrays.read(require_bytes(self.slot, self.tag))

    def read_object(self) -> Any:
        """What send_object() sent. Unpickling runs what the sender chooses."""
        slot = require_bytes(self.slot, self.tag)
        header = objects.header_of(slot.buf)
        if header.client and len(self._pieces) + 1 != header.pieces:
            raise _core.LimitError(f"the object was broadcast in {header.pieces} slots, so it "
                                   "needs recv_object() or recv_object_message()")
        parts = slot.parts() if header.pieces > 1 and not header.client else []
        return objects.load([*self._pieces, slot.buf, *parts])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pieces = []
        if self.slot is not None:
            self.slot.__exit__()

    def __repr__(self) -> str:
        return (f"<poolclient.Message {self.sequence}, tag {self.tag}, a header of "
                f"{len(self.header)} bytes, {self.slot or 'empty'}>")
