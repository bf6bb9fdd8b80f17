"""A service's calls that are in flight."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, Self

from . import _core, waiting
from .messages import Message

if TYPE_CHECKING:
    import asyncio

    from .channel import Sender

MAX_IN_FLIGHT = 256


class Call:
    """From Sender.start_call(). Leaving `with`, or collecting it, cancels it if need be."""

    def __init__(self, sender: Sender, number: int, site: _core._Site | None) -> None:
        self._sender = sender
        self._number = number
        self._site = site
        self._pid = os.getpid()
        self._turn = threading.Lock()  # of the thread or task that asks the library for the reply
        self._outcome: Message | _core.Error | None = None
        sender._calls[self._pid, number] = self

    def result(self, timeout: float | None = None) -> Message:
        """Waits for the reply. After a TimeoutError the call is still in flight."""
        deadline = waiting.Deadline(timeout)
        if not self._turn.acquire(timeout=-1 if timeout is None else timeout):
            raise _core.TimeoutError("no reply has come")
        try:
            return self._finish(deadline.timeout())
        finally:
            self._turn.release()

    def cancel(self) -> None:
        """Ends the call without its reply, which is released. A server may still get it."""
        if self._outcome is None and self._pid == os.getpid():
            self._end(_core.ClosedError("the call has been cancelled"))
            try:
                self._sender._cancel_call(self._number)
            except _core.ClosedError:
                pass  # which has ended every call

    def _end(self, outcome: Message | _core.Error) -> None:
        self._outcome = outcome
        self._sender._calls.pop((self._pid, self._number), None)

    def _finish(self, timeout: float | None) -> Message:
        if self._pid != os.getpid():
            raise _core.ForkedError("the call is the parent process's")
        if self._outcome is None:
            try:
                self._end(Message(*self._sender._finish_call(timeout, self._site, self._number)))
            except _core.NoServerError as error:
                self._end(error.with_traceback(None))
        if isinstance(self._outcome, Message):
            return self._outcome
        assert self._outcome
        raise type(self._outcome)(*self._outcome.args)

    def _has_result(self) -> bool:
        """Whether _finish() would now give something other than a timeout."""
        try:
            self._finish(0)
        except _core.Error as error:
            return not isinstance(error, _core.TimeoutError)
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        self.cancel()


class _Watcher:
    """One loop's task that watches a caller's descriptor, for all that await its replies."""

    def __init__(self, sender: Sender, loop: asyncio.AbstractEventLoop) -> None:
        self.awaited: dict[Call, asyncio.Future[None]] = {}
        self.task = loop.create_task(self._watch(sender))

    async def _watch(self, sender: Sender) -> None:
        try:
            while True:
                self._collect(sender)
                waiting.check_usable(sender, None)
                await waiting.readable(sender.fileno())
        except (_core.Error, OSError) as error:
            for future in self.awaited.values():
                if not future.done():
                    future.set_exception(type(error)(*error.args))

    def _collect(self, sender: Sender) -> None:
        """The descriptor stays readable for any reply, so those that nobody awaits are taken."""
        for call, future in self.awaited.items():
            if call._has_result():
                waiting.wake(future)
        for reference in sender._calls.valuerefs():
            if (other := reference()) and other._turn.acquire(blocking=False):
                try:
                    other._has_result()
                finally:
                    other._turn.release()


_watchers: dict[Any, _Watcher] = {}  # by loop and sender


async def await_reply(call: Call, deadline: waiting.Deadline) -> Message:
    """Takes a call that no other code has seen, and keeps its turn."""
    import asyncio
    loop = asyncio.get_running_loop()
    call._turn.acquire()  # at most, another loop is looking at it
    key = loop, call._sender
    if key not in _watchers or _watchers[key].task.done():
        _watchers[key] = _Watcher(call._sender, loop)
    watcher = _watchers[key]
    future = watcher.awaited[call] = loop.create_future()
    left = deadline.timeout()
    timer = None if left is None else loop.call_later(left, waiting.wake, future)
    try:
        if call._outcome is None:
            await future
        return call._finish(0)
    except BaseException:
        if isinstance(call._outcome, Message):
            call._outcome.__exit__()
        raise
    finally:
        if timer:
            timer.cancel()
        del watcher.awaited[call]
        if not watcher.awaited:
            watcher.task.cancel()
            if _watchers.get(key) is watcher:
                del _watchers[key]
