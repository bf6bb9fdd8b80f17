"""The two ends of a channel."""

from __future__ import annotations

import os
from typing import (TYPE_CHECKING, Any, Callable, Coroutine, Literal, Mapping, NamedTuple, Self,
                    TypeVar)

from . import _core, arrays, messages, waiting
from .slot import Slot

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .arrays import Array
    from .client import Client
    from .pool import Pool

Mode = Literal["queue", "broadcast"]
WhenFull = Literal["wait", "fail", "drop_oldest"]
Result = TypeVar("Result")

# Each value's position is the library's number for it.
_MODES = (None, "queue", "broadcast")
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
        if options.depth is not None and options.depth < 1:
            raise _core.InvalidError(f"depth must be None, or at least 1, not {options.depth}")
        self._open(self.client, self.name, self._role, _number_of("mode", options.mode, _MODES),
                   _number_of("when_full", options.when_full, _POLICIES), options.depth or 0,
                   options.ephemeral, options.report_no_sender, options.read_only,
                   0 if options.spin_us is None else options.spin_us or -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.client, self.name, self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<poolclient.{type(self).__name__} {self.name!r}>"

    async def _retry(self, attempt: Callable[[], Result], timeout: float | None) -> Result:
        """Repeats a send or receive that does not wait, once it is this task's turn."""
        import asyncio
        deadline, pause = waiting.Deadline(timeout), _FIRST_RETRY
        with waiting.Waiter(self) as waiter:
            await waiter.reach_front(deadline)
            while True:
                try:
                    return attempt()
                except _core.TimeoutError:
                    if not deadline.left():
                        raise
                if self._role == RECV:
                    await waiting.readable(self.fileno(), deadline.left())
                else:  # the library has no descriptor for room in a channel
                    await asyncio.sleep(min(pause, deadline.left()))
                    pause = min(2 * pause, _LAST_RETRY)


class Sender(Channel):
    """The sending end of a channel, from Client.sender()."""

    _role = SEND

    def send_array(self, array: ArrayLike, pool: Pool | None = None, tag: int | None = None,
                   timeout: float | None = None) -> None:
        """Copies an array into a slot of `pool`, or of a size class, and sends that."""
        self._send_copy(array, pool, tag, timeout)

    def send_arrays(self, named: Mapping[str, ArrayLike], pool: Pool | None = None,
                    tag: int | None = None, timeout: float | None = None) -> None:
        """The same for a dict of arrays, which share one slot."""
        self._send_copy(named, pool, tag, timeout)

    def _send_copy(self, source: ArrayLike | Mapping[str, ArrayLike], pool: Pool | None,
                   tag: int | None, timeout: float | None) -> None:
        deadline, site = waiting.Deadline(timeout), _core.here()
        with arrays.put(source, lambda size: pool.acquire(timeout, None, site) if pool
                        else self.client.acquire(size, timeout, site), site) as slot:
            self.send(slot, None, tag, deadline.timeout(), site)

    def send_object(self, thing: object, pool: Pool | None = None, tag: int | None = None,
                    timeout: float | None = None) -> None:
        """Copies anything that pickles into slots of `pool`, or of size classes, and sends it."""
        messages.send(self, thing, pool, tag, timeout)

    def send_async(self, slot: Slot, size: int | None = None, tag: int | None = None,
                   timeout: float | None = None,
                   site: _core._Site | None = None) -> Coroutine[Any, Any, None]:
        """send(), for `await`. If it is cancelled, the caller still holds the slot."""
        site = site or _core.here()
        return self._retry(lambda: self.send(slot, size, tag, 0, site), timeout)


class Receiver(Channel):
    """From Client.receiver(). Iterating gives slots, until report_no_sender ends it."""

    _role = RECV

    def __init__(self, client: Client, name: str, options: Options) -> None:
        super().__init__(client, name, options)
        self._collectors: dict[int, messages.Collector] = {}  # by pid

    def close(self) -> None:
        """Leaves the channel, and ends other threads' waits on this object."""
        super().close()
        self._collectors = {}

    def recv_object(self, timeout: float | None = None) -> Any:
        """The next object, whose arrays are views. Unpickling runs what the sender chooses."""
        collector = (self._collectors.get(os.getpid())
                     or self._collectors.setdefault(os.getpid(), messages.Collector()))
        return collector.receive(self, timeout)

    def recv_array(self, timeout: float | None = None) -> Array:
        """The next slot's array. The slot is released when the last view of that dies."""
        site = _core.here()
        with self.recv(timeout, site) as slot:
            return arrays.only(arrays.read(slot, site))

    def recv_arrays(self, timeout: float | None = None) -> dict[str, Array]:
        """The same for a dict of arrays."""
        site = _core.here()
        with self.recv(timeout, site) as slot:
            return arrays.read(slot, site)

    def recv_async(self, timeout: float | None = None,
                   site: _core._Site | None = None) -> Coroutine[Any, Any, Slot]:
        """recv(), for `await`. If it is cancelled, it takes nothing."""
        site = site or _core.here()
        return self._retry(lambda: self.recv(0, site), timeout)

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
