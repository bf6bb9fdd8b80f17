"""Objects on a channel. One that needs several slots is an assembly in a queue, so that a single
receiver gets it all. An assembly cannot be broadcast, so there its pieces are sent in order, and
each subscriber collects them."""

from __future__ import annotations

import os
import threading
import time
from typing import TYPE_CHECKING, Any

from . import _core, objects, waiting

if TYPE_CHECKING:
    from .channel import Receiver, Sender
    from .pool import Pool
    from .slot import Slot

# A subscriber that has part of an object asks this often whether the sender is still there.
_PATIENCE = 1.0


def _report_of(channel: Sender | Receiver) -> Any:
    return channel.client.request("channels", channel=channel.name)["channels"][0]


def send(sender: Sender, thing: object, pool: Pool | None, tag: int | None,
         timeout: float | None) -> None:
    deadline, encoded, client = waiting.Deadline(timeout), objects.Encoded(thing), sender.client
    slots: list[Slot] = []
    try:
        if slot := encoded.acquire_one(client, pool, timeout):
            slots = [slot]
            encoded.fill(slots)
        elif _report_of(sender)["mode"] == "broadcast":
            slots = objects.acquire_each(encoded.choose_pools(client, pool), deadline.timeout())
            encoded.fill(slots, (client.id, threading.get_ident(), int.from_bytes(os.urandom(8))))
        else:
            slots = [client._acquire_assembly(tuple(encoded.choose_pools(client, pool)),
                                              deadline.timeout())]
            slots[0].size = encoded.sizes[0]
            encoded.write([slots[0].buf, *slots[0].parts()])
        for slot in slots:
            sender.send(slot, None, tag, deadline.timeout())
    finally:
        objects.release(slots)


class Collector:
    """What one receiver, in one process, has of objects that arrive piece by piece. An object is
    given up if a piece is dropped, or its sender goes on to another or ends."""

    def __init__(self) -> None:
        self._turn = threading.Lock()  # so that threads add pieces in the order of their arrival
        self._begun: dict[tuple[int, int], list[memoryview]] = {}  # by client and thread
        self._departed: set[int] = set()
        self._next_look = 0.0

    def receive(self, receiver: Receiver, timeout: float | None) -> Any:
        deadline = waiting.Deadline(timeout)
        if not self._turn.acquire(timeout=-1 if timeout is None else timeout):
            raise _core.TimeoutError(f"no object arrived on channel {receiver.name!r} in time")
        try:
            while (pieces := self._take(receiver, deadline)) is None:
                pass
        finally:
            self._turn.release()
        return objects.load(pieces)

    def _take(self, receiver: Receiver, deadline: waiting.Deadline) -> list[memoryview] | None:
        timeout, is_waiting_for_more = deadline.timeout(), bool(self._begun)
        if is_waiting_for_more:
            self._look_for_departures(receiver)
            timeout = 0 if self._departed else min(deadline.left(), _PATIENCE)
        try:
            slot = receiver.recv(timeout)
        except _core.NoSenderError:
            self._begun = {}
            raise
        except _core.TimeoutError:
            # The channel is empty, so all that these clients ever sent has been seen.
            self._begun = {key: pieces for key, pieces in self._begun.items()
                           if key[0] not in self._departed}
            self._departed.clear()
            if not is_waiting_for_more or not deadline.left():
                raise
            return None
        with slot:
            return self._add(slot)

    def _look_for_departures(self, receiver: Receiver) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _PATIENCE
            present = {sender.get("client_id") for sender in _report_of(receiver)["senders"]}
            if None not in present:  # another user's id is hidden
                self._departed = {client for client, _ in self._begun} - present

    def _add(self, slot: Slot) -> list[memoryview] | None:
        piece = slot.buf
        header = objects.header_of(piece)
        if not header.client:
            return [piece, *slot.parts()] if header.pieces > 1 else [piece]
        if not self._begun:
            self._next_look = time.monotonic() + _PATIENCE
        key = header.client, header.thread
        pieces = self._begun.pop(key, [])
        if pieces and objects.header_of(pieces[0]).serial != header.serial:
            pieces = []
        if header.piece != len(pieces):
            return None
        pieces.append(piece)
        if len(pieces) == header.pieces:
            return pieces
        self._begun[key] = pieces
        return None
