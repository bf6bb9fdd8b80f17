"""Waiting under asyncio, which is imported only by programs that use it."""

from __future__ import annotations

import math
import os
import time

from . import _core

# How soon a wait notices that its channel or client has been closed.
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


async def readable(fd: int, longest: float = math.inf) -> None:
    """Returns when `fd` is readable, or sooner."""
    import asyncio
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    # A loop has one reader for each descriptor, and the original may be closed meanwhile.
    own = os.dup(fd)
    timer = loop.call_later(min(longest, _LONGEST_SLEEP), wake)
    try:
        loop.add_reader(own, wake)
        await woken
    finally:
        timer.cancel()
        loop.remove_reader(own)
        os.close(own)
