"""Pools and templates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Coroutine, Mapping, NamedTuple, Self

from . import _core, arrays, waiting
from .slot import Slot

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .client import Client


class Pinned(NamedTuple):
    """The range that had memory when a pool was pinned. A pinned pool can still grow."""

    address: int
    size: int
    slots: int


class Pool(_core._Pool):
    """From Client.pool(). It stays open until it or its client is closed."""

    slot_size: int
    direct: bool

    def __init__(self, client: Client, name: str, read_only: bool, ephemeral: bool,
                 settings: tuple[str, ...]) -> None:
        self.client = client
        self.name = name
        self.read_only = read_only
        self._ephemeral = ephemeral
        self._settings = settings

    def _reopen(self) -> None:
        self.slot_size, self.direct = self._open(self.client, self.name, self.read_only,
                                                 self._settings, self._ephemeral)

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(self), (self.client, self.name, self.read_only, self._ephemeral,
                             self._settings), {"slot_size": self.slot_size, "direct": self.direct})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<poolclient.Pool {self.name!r}>"

    def acquire_async(self, timeout: float | None = None, ttl: float | None = None,
                      site: _core._Site | None = None) -> Coroutine[Any, Any, Slot]:
        """acquire(), for `await`. If it is cancelled, it takes nothing."""
        # The site is taken now, since a task has no caller by the time that it runs.
        return self._acquire_async(timeout, ttl, site or _core.here())

    async def _acquire_async(self, timeout: float | None, ttl: float | None,
                             site: _core._Site | None) -> Slot:
        deadline = waiting.Deadline(timeout)
        with waiting.Waiter(self.client, self.name) as waiter:
            if await waiter.reach_front(deadline):
                return await self._request_slot(deadline.timeout(), ttl, site)
        # Its time is up, but the pool may still grow for it, and the audit must see a failure.
        with waiting.Waiter(self.client, self.name, "overdue") as waiter:
            await waiter.reach_front(waiting.Deadline(None))
            return await self._request_slot(0, ttl, site)

    async def _request_slot(self, timeout: float | None, ttl: float | None,
                            site: _core._Site | None) -> Slot:
        waiting.check_usable(self, timeout)
        started = self._start(timeout, ttl, site)
        if isinstance(started, Slot):
            return started
        try:
            while (slot := started.finish()) is None:
                await waiting.readable(started.fileno())
                waiting.check_usable(self, timeout)
            return slot
        finally:
            started.cancel()

    def put(self, source: ArrayLike | Mapping[str, ArrayLike],
            timeout: float | None = None) -> Slot:
        """Acquires a slot, and copies an array or a dict of arrays into it."""
        return arrays.put(source, lambda size: self.acquire(timeout))

    def pin(self) -> Pinned:
        """Stops the pool from being trimmed, so that its memory can be registered with a device.
        It lasts until unpin(), or until this client has closed the pool or ended."""
        return Pinned(*self._pin())

    def stats(self) -> dict[str, Any]:
        """This pool's entry of Client.stats()."""
        entry: dict[str, Any] = self.client.request("stats", pool=self.name)["pools"][0]
        return entry


class Template(_core._Template):
    """From Client.template(). It follows redefinitions, and is closed when it is collected."""

    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = name

    def _reopen(self) -> None:
        self._open(self.client, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.client, self.name)

    def __repr__(self) -> str:
        return f"<poolclient.Template {self.name!r}>"
