"""Objects on a channel. One that needs several slots is an assembly in a queue, so that a single
receiver gets it all. An assembly cannot be broadcast, so there its pieces are sent in order, and
each subscriber collects them."""

from __future__ import annotations

import os
import threading
import time
from typing import TYPE_CHECKING, Any, Callable

from . import _core, objects, waiting
from .messages import Bytes, Message

if TYPE_CHECKING:
    from .channel import Receiver, Sender
    from .pool import Pool
    from .slot import Slot

# A subscriber that has part of an object asks this often whether the sender is still there.
_PATIENCE = 1.0


def _report_of(channel: Sender | Receiver) -> Any:
    return channel.client.request("channels", channel=channel.name)["channels"][0]


def send(sender: Sender, thing: object, pool: Pool | None, tag: int | None,
         timeout: float | None, header: Bytes) -> None:
    deadline, encoded, client = waiting.Deadline(timeout), objects.Encoded(thing), sender.client

    def send_each(slots: list[Slot], label: tuple[int, int, int] = (0, 0, 0)) -> None:
        try:
            encoded.fill(slots, label)
            for slot in slots:
                sender._send_with(slot, header, tag, deadline.timeout())
        finally:
            objects.release(slots)

    if slot := encoded.acquire_one(client, pool, timeout):
        send_each([slot])
        return
    pools = encoded.choose_pools(client, pool)
    if _report_of(sender)["mode"] != "broadcast":
        try:
            with client._acquire_assembly(tuple(pools), deadline.timeout()) as parent:
                parent.size = encoded.sizes[0]
                encoded.write([parent.buf, *parent.parts()])
                sender._send_with(parent, header, tag, deadline.timeout())
            return
        except _core.InvalidError:
            if _report_of(sender)["mode"] != "broadcast":  # as an undecided queue can become
                raise
    send_each(objects.acquire_each(pools, deadline.timeout()),
              (client.id, threading.get_ident(), int.from_bytes(os.urandom(8))))


class Collector:
    """What one receiver, in one process, has of objects that arrive piece by piece. An object is
    given up if a piece is dropped, or its sender goes on to another or ends.

    Pieces stay in their slots, unless holding those could keep the rest from coming: under
    `max_held`, or after a drop, when the sender may need them for its next object."""

    def __init__(self, copies: bool) -> None:
        self._copies = copies
        self._dropped = 0
        self._turn = threading.Lock()  # so that threads add pieces in the order of their arrival
        self._begun: dict[tuple[int, int], list[memoryview]] = {}  # by client and thread
        self._departed: set[int] = set()
        self._next_look = 0.0

    def receive(self, receiver: Receiver, take: Callable[[float | None], Message],
                timeout: float | None) -> Message:
        """The next message that is not an earlier piece of an object."""
        deadline = waiting.Deadline(timeout)
        if not self._turn.acquire(timeout=-1 if timeout is None else timeout):
            raise _core.TimeoutError(f"no object arrived on channel {receiver.name!r} in time")
        try:
            while (message := self._take(receiver, take, deadline)) is None:
                pass
        finally:
            self._turn.release()
        return message

    def _take(self, receiver: Receiver, take: Callable[[float | None], Message],
              deadline: waiting.Deadline) -> Message | None:
        timeout, is_waiting_for_more = deadline.timeout(), bool(self._begun)
        if is_waiting_for_more:
            self._look_for_departures(receiver)
            timeout = 0 if self._departed else min(deadline.left(), _PATIENCE)
        try:
            message = take(timeout)
        except _core.QuotaError:
            if self._copies or not self._begun:
                raise
            self._copies = True
            self._copy_begun()
            return None
        except _core.NoSenderError:
            self._begun = {}
            raise
        except _core.TimeoutError:
            # The channel is empty, so all that these clients ever sent has been seen.
            self._begun = {key: pieces for key, pieces in self._begun.items()
                           if key[0] not in self._departed}
            self._departed.clear()
            if self._begun and receiver.dropped != self._dropped:
                self._dropped = receiver.dropped
                self._copy_begun()
            if not is_waiting_for_more or not deadline.left():
                raise
            return None
        is_whole = False
        try:
            is_whole = self._add(message)
        finally:
            if not is_whole:
                message.__exit__()
        return message if is_whole else None

    def _copy_begun(self) -> None:
        self._begun = {key: [memoryview(bytes(piece)) for piece in pieces]
                       for key, pieces in self._begun.items()}

    def _look_for_departures(self, receiver: Receiver) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _PATIENCE
            present = {sender.get("client_id") for sender in _report_of(receiver)["senders"]}
            if None not in present:  # another user's id is hidden
                self._departed = {client for client, _ in self._begun} - present

    def _add(self, message: Message) -> bool:
        piece = memoryview(b"") if message.slot is None else message.slot.buf
        if not objects.is_piece(piece) or not (header := objects.header_of(piece)).client:
            return True
        if not self._begun:
            self._next_look = time.monotonic() + _PATIENCE
        key = header.client, header.thread
        pieces = self._begun.pop(key, [])
        if pieces and objects.header_of(pieces[0]).serial != header.serial:
            pieces = []
        if header.piece != len(pieces):
            return False
        if header.piece + 1 == header.pieces:
            message._pieces = pieces
            return True
        self._begun[key] = [*pieces, memoryview(bytes(piece)) if self._copies else piece]
        return False
