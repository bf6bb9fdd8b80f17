"""The two ends of a channel."""

from __future__ import annotations

import os
import weakref
from typing import (TYPE_CHECKING, Any, Callable, Coroutine, Hashable, Literal, Mapping,
                    NamedTuple, Self, TypeVar)

from . import _core, arrays, calls, pieces, waiting
from .messages import Bytes, Message, require_bytes
from .slot import Slot

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .arrays import Array
    from .client import Client
    from .pool import Pool

Mode = Literal["queue", "broadcast", "service"]
WhenFull = Literal["wait", "fail", "drop_oldest"]
Result = TypeVar("Result")

# Each value's position is the library's number for it.
_MODES = (None, "queue", "broadcast", "service")
_POLICIES = (None, "wait", "fail", "drop_oldest")
SEND, RECV = 1, 2

_FIRST_RETRY, _LAST_RETRY = 0.001, 0.02


class Options(NamedTuple):
    mode: Mode | None
    when_full: WhenFull | None
    depth: int | None
    ephemeral: bool
    spin_us: int | None
    report_no_sender: bool = False
    read_only: bool = False
    type: str | None = None
    history: int = 0
    max_held: int | None = None
    timestamps: bool = False


class Peers(NamedTuple):
    """A channel's users, with this end: those that it has, that have closed, and that have died."""

    senders: int
    senders_closed: int
    senders_died: int
    receivers: int
    receivers_closed: int
    receivers_died: int


def _number_of(name: str, value: str | None, choices: tuple[str | None, ...]) -> int:
    if value not in choices:
        raise _core.InvalidError(f"{name} must be one of {choices}, not {value!r}")
    return choices.index(value)


class Channel(_core._Channel):
    """One end of a channel. It is closed when it is collected."""

    _role: int

    def __init__(self, client: Client, name: str, options: Options) -> None:
        self.client = client
        self.name = name
        self._options = options

    def _reopen(self) -> None:
        options = self._options
        for name, value, least in (("depth", options.depth, 1), ("history", options.history, 0),
                                   ("max_held", options.max_held, 1)):
            if value is not None and value < least:
                raise _core.InvalidError(f"{name} must be at least {least}, not {value}")
        self._open(self.client, self.name, self._role, _number_of("mode", options.mode, _MODES),
                   _number_of("when_full", options.when_full, _POLICIES), options.depth or 0,
                   options.ephemeral, options.report_no_sender, options.read_only,
                   0 if options.spin_us is None else options.spin_us or -1, options.type,
                   options.history, options.max_held or 0, options.timestamps)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.client, self.name, self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<poolclient.{type(self).__name__} {self.name!r}>"

    @property
    def peers(self) -> Peers:
        """The present counts, which are in shared memory."""
        return Peers(*self._peers())

    def wait_for_peer(self, timeout: float | None = None) -> Peers:
        """Waits until a sender has a receiver, or a receiver has a sender."""
        return Peers(*self._wait_for_peers(timeout))

    def wait_for_change(self, known: Peers, timeout: float | None = None) -> Peers:
        """Waits until the counts differ from `known`, and gives the new ones."""
        return Peers(*self._wait_for_peers(timeout, known))

    async def wait_for_peer_async(self, timeout: float | None = None) -> Peers:
        """wait_for_peer(), for `await`."""
        return await self._await_peers(timeout)

    async def wait_for_change_async(self, known: Peers, timeout: float | None = None) -> Peers:
        """wait_for_change(), for `await`."""
        return await self._await_peers(timeout, known)

    async def _await_peers(self, timeout: float | None, *known: Peers) -> Peers:
        def attempt() -> Peers:
            self._peers()  # which clears the descriptor
            return Peers(*self._wait_for_peers(0, *known))

        return await self._retry(attempt, timeout, self.peers_fileno, known)

    async def _retry(self, attempt: Callable[[], Result], timeout: float | None,
                     fileno: Callable[[], int] | None, subject: Hashable = None) -> Result:
        """Repeats a call that does not wait, once it is this task's turn among those with that
        `subject`. Without a descriptor, it polls."""
        import asyncio
        deadline, pause = waiting.Deadline(timeout), _FIRST_RETRY
        with waiting.Waiter(self, subject) as waiter:
            await waiter.reach_front(deadline)
            while True:
                waiting.check_usable(self, timeout)
                try:
                    return attempt()
                except _core.TimeoutError:
                    if not deadline.left():
                        raise
                if fileno:
                    await waiting.readable(fileno(), deadline.left())
                else:
                    await asyncio.sleep(min(pause, deadline.left()))
                    pause = min(2 * pause, _LAST_RETRY)


class Sender(Channel):
    """The sending end of a channel, from Client.sender()."""

    _role = SEND

    def __init__(self, client: Client, name: str, options: Options) -> None:
        super().__init__(client, name, options)
        # Those in flight, by pid and number.
        self._calls = weakref.WeakValueDictionary[tuple[int, int], calls.Call]()

    def send_message(self, slot: Slot | None = None, header: Bytes = b"", *,
                     size: int | None = None, tag: int | None = None, keep: bool = False,
                     timeout: float | None = None, site: _core._Site | None = None) -> None:
        """Sends a slot, a header, or both. With `keep` the slot is shared, and stays held, but
        read-only, even if the send then fails."""
        self._send_message(slot, header, size, tag, keep, timeout, site, 0)

    def send_array(self, array: ArrayLike, pool: Pool | None = None, tag: int | None = None,
                   timeout: float | None = None, header: Bytes = b"") -> None:
        """Copies an array into a slot of `pool`, or of a size class, and sends that."""
        self._send_copy(array, pool, tag, timeout, header)

    def send_arrays(self, named: Mapping[str, ArrayLike], pool: Pool | None = None,
                    tag: int | None = None, timeout: float | None = None,
                    header: Bytes = b"") -> None:
        """The same for a dict of arrays, which share one slot."""
        self._send_copy(named, pool, tag, timeout, header)

    def _send_copy(self, source: ArrayLike | Mapping[str, ArrayLike], pool: Pool | None,
                   tag: int | None, timeout: float | None, header: Bytes) -> None:
        deadline, site = waiting.Deadline(timeout), _core.here()
        with arrays.put(source, lambda size: pool.acquire(timeout, None, site) if pool
                        else self.client.acquire(size, timeout, site), site) as slot:
            self._send_with(slot, header, tag, deadline.timeout(), site)

    def _send_with(self, slot: Slot, header: Bytes, tag: int | None, timeout: float | None,
                   site: _core._Site | None = None) -> None:
        if isinstance(header, bytes) and not header:
            self.send(slot, None, tag, timeout, site)
        else:
            self._send_message(slot, header, None, tag, False, timeout, site, 0)

    def send_object(self, thing: object, pool: Pool | None = None, tag: int | None = None,
                    timeout: float | None = None, header: Bytes = b"") -> None:
        """Copies anything that pickles into slots of `pool`, or of size classes, and sends it."""
        pieces.send(self, thing, pool, tag, timeout, header)

    def send_async(self, slot: Slot, size: int | None = None, tag: int | None = None,
                   timeout: float | None = None,
                   site: _core._Site | None = None) -> Coroutine[Any, Any, None]:
        """send(), for `await`. If it is cancelled, the caller still holds the slot."""
        site = site or _core.here()
        return self._retry(lambda: self.send(slot, size, tag, 0, site), timeout, self.fileno)

    def send_message_async(self, slot: Slot | None = None, header: Bytes = b"", *,
                           size: int | None = None, tag: int | None = None, keep: bool = False,
                           timeout: float | None = None,
                           site: _core._Site | None = None) -> Coroutine[Any, Any, None]:
        """send_message(), for `await`."""
        site = site or _core.here()
        return self._retry(lambda: self.send_message(slot, header, size=size, tag=tag, keep=keep,
                                                     timeout=0, site=site), timeout, self.fileno)

    def start_call(self, slot: Slot | None = None, header: Bytes = b"", *, size: int | None = None,
                   tag: int | None = None, keep: bool = False, timeout: float | None = None,
                   site: _core._Site | None = None) -> calls.Call:
        """Sends a request to a service, as send_message() would, and waits only for room."""
        site = site or _core.here()
        return calls.Call(self, self._start_call(slot, header, size, tag, keep, timeout, site, 0),
                          site)

    def call(self, slot: Slot | None = None, header: Bytes = b"", *, size: int | None = None,
             tag: int | None = None, keep: bool = False, timeout: float | None = None,
             site: _core._Site | None = None) -> Message:
        """Sends a request and waits for its reply. After a failure, see whether `slot.held`."""
        deadline = waiting.Deadline(timeout)
        with self.start_call(slot, header, size=size, tag=tag, keep=keep, timeout=timeout,
                             site=site) as call:
            return call.result(deadline.timeout())

    def call_async(self, slot: Slot | None = None, header: Bytes = b"", *, size: int | None = None,
                   tag: int | None = None, keep: bool = False, timeout: float | None = None,
                   site: _core._Site | None = None) -> Coroutine[Any, Any, Message]:
        """call(), for `await`. If it is cancelled, so is the call."""
        site = site or _core.here()

        def start() -> calls.Call:
            if len(self._calls) >= calls.MAX_IN_FLIGHT:
                raise _core.TimeoutError(f"{calls.MAX_IN_FLIGHT} calls stayed in flight")
            return self.start_call(slot, header, size=size, tag=tag, keep=keep, timeout=0,
                                   site=site)

        return self._call_async(start, timeout)

    async def _call_async(self, start: Callable[[], calls.Call], timeout: float | None) -> Message:
        deadline = waiting.Deadline(timeout)
        # A caller's descriptor tells of replies, and not of room.
        with await self._retry(start, timeout, None) as call:
            return await calls.await_reply(call, deadline)


class Receiver(Channel):
    """From Client.receiver(). Iterating gives slots, until report_no_sender ends it."""

    _role = RECV

    def __init__(self, client: Client, name: str, options: Options) -> None:
        super().__init__(client, name, options)
        self._collectors: dict[int, pieces.Collector] = {}  # by pid

    def close(self) -> None:
        """Leaves the channel, and ends other threads' waits on this object."""
        super().close()
        self._collectors = {}

    def recv_message(self, timeout: float | None = None,
                     site: _core._Site | None = None) -> Message:
        """The next slot together with its header and sender, or an empty message."""
        return Message(*self._recv_message(timeout, site))

    def recv_message_async(self, timeout: float | None = None,
                           site: _core._Site | None = None) -> Coroutine[Any, Any, Message]:
        """recv_message(), for `await`. If it is cancelled, it takes nothing."""
        site = site or _core.here()
        return self._retry(lambda: self.recv_message(0, site), timeout, self.fileno)

    def reply(self, request: Message, slot: Slot | None = None, header: Bytes = b"", *,
              size: int | None = None, tag: int | None = None, keep: bool = False,
              site: _core._Site | None = None) -> None:
        """Answers a service's request, without waiting. `slot` may be the request's own."""
        self._reply(slot, header, size, tag, keep, 0, site, request._call)

    def _collector(self) -> pieces.Collector:
        return (self._collectors.get(os.getpid()) or self._collectors.setdefault(
            os.getpid(), pieces.Collector(copies=self._options.max_held is not None)))

    def recv_object(self, timeout: float | None = None) -> Any:
        """The next object, whose arrays are views. Unpickling runs what the sender chooses."""
        def take(timeout: float | None) -> Message:
            slot = self.recv(timeout)
            return Message(slot, b"", slot.tag)

        with self._collector().receive(self, take, timeout) as message:
            return message.read_object()

    def recv_object_message(self, timeout: float | None = None) -> Message:
        """recv_message(), but an object that was broadcast in several slots comes as one."""
        return self._collector().receive(self, self.recv_message, timeout)

    def recv_array(self, timeout: float | None = None) -> Array:
        """The next slot's array. The slot is released when the last view of that dies."""
        return arrays.only(self.recv_arrays(timeout))

    def recv_arrays(self, timeout: float | None = None) -> dict[str, Array]:
        """The same for a dict of arrays."""
        site = _core.here()
        with self.recv(timeout, site) as slot:
            return arrays.read(require_bytes(slot, slot.tag), site)

    def recv_async(self, timeout: float | None = None,
                   site: _core._Site | None = None) -> Coroutine[Any, Any, Slot]:
        """recv(), for `await`. If it is cancelled, it takes nothing."""
        site = site or _core.here()
        return self._retry(lambda: self.recv(0, site), timeout, self.fileno)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Slot:
        try:
            return self.recv()
        except _core.NoSenderError:
            raise StopIteration from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Slot:
        try:
            return await self.recv_async()
        except _core.NoSenderError:
            raise StopAsyncIteration from None
