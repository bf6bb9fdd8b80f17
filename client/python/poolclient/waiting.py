"""Waiting under asyncio, which is imported only by programs that use it."""

from __future__ import annotations

import math
import os
import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Hashable, Self

from . import _core

if TYPE_CHECKING:
    import asyncio

# A wait notices within this many seconds that its pool or channel is closed or interrupted.
_LONGEST_SLEEP = 0.2


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise _core.InvalidError(f"timeout must be None, or at least 0, not {timeout!r}")
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def timeout(self) -> float | None:
        return None if self._end == math.inf else self.left()


def check_usable(subject: _core._Pool | _core._Channel, timeout: float | None) -> None:
    """Raises what a blocking call would, if `subject` is closed or interrupted."""
    if subject.interrupted and timeout != 0:
        raise _core.AbortedError(f"{subject!r} has been interrupted")


def wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


# The queues that are not empty, by loop and subject. Only its loop's thread touches a queue.
_queues: dict[Hashable, OrderedDict[Waiter, None]] = {}


class Waiter:
    """For `with`: a task's place in the queue of those that wait for the same `subject`.

    Descriptors and requests in the daemon are limited, and a descriptor wakes all who watch it. So
    only the task at the front uses them, and each of the others costs a future.
    """

    def __init__(self, *subject: Hashable) -> None:
        import asyncio
        self._loop = asyncio.get_running_loop()
        self._key = self._loop, subject
        self._woken: asyncio.Future[None] | None = None
        self._disconnection: str | None = None

    def __enter__(self) -> Self:
        self._queue = _queues.setdefault(self._key, OrderedDict())
        self._queue[self] = None
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        del self._queue[self]
        if not self._queue:
            del _queues[self._key]
        elif isinstance(error, _core.DisconnectedError) and self._disconnection is None:
            # Otherwise each would wait for the daemon in turn, for the whole request timeout.
            for waiter in self._queue:
                waiter._disconnection = str(error)
                waiter._notify()
        else:
            next(iter(self._queue))._notify()

    def _notify(self) -> None:
        if self._woken and not self._loop.is_closed():
            wake(self._woken)

    def _is_first(self) -> bool:
        return next(iter(self._queue)) is self

    async def reach_front(self, deadline: Deadline) -> bool:
        """False if the deadline comes first."""
        while not self._is_first() and deadline.left():
            self._woken = self._loop.create_future()
            left = deadline.timeout()
            timer = None if left is None else self._loop.call_later(left, self._notify)
            try:
                await self._woken
            finally:
                if timer:
                    timer.cancel()
            if self._disconnection is not None:
                raise _core.DisconnectedError(self._disconnection)
        return self._is_first()


async def readable(fd: int, longest: float = math.inf) -> None:
    """Returns when `fd` is readable, or sooner."""
    import asyncio
    loop = asyncio.get_running_loop()
    woken = loop.create_future()
    # A loop has one reader for each descriptor, and the original may be closed meanwhile.
    own = os.dup(fd)
    timer = loop.call_later(min(longest, _LONGEST_SLEEP), wake, woken)
    try:
        loop.add_reader(own, wake, woken)
        await woken
    finally:
        timer.cancel()
        loop.remove_reader(own)
        os.close(own)
