"""Refs: objects in shared slots, which any process reads for as long as one of them holds a ref.

Each Ref holds a reference to each of the object's slots, so the ledger does the counting, and the
daemon drops those of a process that dies. A plain pickle has only the slots' handles, by which its
loader joins their readers. multiprocessing's pickle has a ticket for each too, which holds the
object on the way. Those are tied to a keeper that outlasts the sender.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
import threading
import weakref
from multiprocessing import context, reduction, util
from typing import TYPE_CHECKING, Any, Callable, Generic, Iterator, NamedTuple, Sequence, TypeVar

from . import _core, objects
from .client import Client, client_for_socket, connect_keeper

if TYPE_CHECKING:
    from .pool import Pool
    from .slot import Slot

Thing = TypeVar("Thing")
Result = TypeVar("Result")

_GONE = ("the ref's object has gone: no ref to it was left in any process. A ref holds its object "
         "while it is loaded or multiprocessing carries it, but not as a plain pickle")

_holds: set[weakref.ref[_Hold]] = set()
_keepers: dict[str, int | None] = {}  # this process's, by socket


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.keepers: dict[str, _Keeping] = {}  # by socket; they close when the thread ends
        self.arguments: list[tuple[Ref[Any], tuple[int, ...]]] = []  # of the Process being forked


_this_thread = _ThisThread()


class _Name(NamedTuple):
    socket: str
    handles: tuple[int, ...]
    tag: int  # random, so that no handle of another daemon, or that has come round, can pass


class _Hold:
    """A ref's views of its slots. A fork or an exit empties it."""

    pieces: list[memoryview] = []


class Ref(Generic[Thing]):
    """From Client.put(). It holds an object in shared memory, and pickles without it."""

    def __init__(self, name: _Name, client: Client | None = None) -> None:
        self._name = name
        self._client = client
        self._held = _Hold()

    def get(self) -> Thing:
        """The object. Its arrays are read-only views, which hold the memory as a ref does."""
        thing: Thing = objects.load(self._held.pieces or self._hold(self._call(self._join)))
        return thing

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, tuple(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ref) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f"<poolclient.Ref {self._name.handles[0]}>"

    def _call(self, function: Callable[[Client], Result]) -> Result:
        """Calls with a client of the ref's daemon: a new one, if that at hand has ended."""
        if self._client is None or self._client.closed:
            self._client = client_for_socket(self._name.socket)
        try:
            return function(self._client)
        except (_core.RestartedError, _core.DisconnectedError, _core.ClosedError):
            self._client = client_for_socket(self._name.socket, fresh=True)
            return function(self._client)

    def _join(self, client: Client) -> list[Slot]:
        try:
            slots = [client.join(handle) for handle in self._name.handles]
        except _core.StaleError:
            raise _core.StaleError(_GONE) from None
        return self._checked(slots)

    def _checked(self, slots: list[Slot]) -> list[Slot]:
        if any(slot.tag != self._name.tag for slot in slots):
            objects.release(slots)
            raise _core.StaleError(_GONE)
        return slots

    def _hold(self, slots: Sequence[Slot]) -> list[memoryview]:
        """Leaves the slots to their views, which last whatever becomes of the client."""
        try:
            for slot in slots:
                slot.keep()
            self._held.pieces = pieces = [slot.buf for slot in slots]
        finally:
            objects.release(slots)
        _holds.add(weakref.ref(self._held, _holds.discard))
        return pieces

    def _offer(self) -> tuple[int, ...]:
        """A ticket for each slot, or none if the object has gone, which get() will say."""
        try:
            return self._call(lambda client: tuple(
                slot.offer(keeper=_keeper(client)) for slot in self._join(client)))
        except (_core.StaleError, ConnectionError):
            return ()

    def _arrive(self, tickets: Sequence[int]) -> None:
        """Raises nothing, since that would end or hang a pool's worker. get() tries again."""
        def claim(client: Client) -> list[Slot]:
            return self._checked([client.claim(ticket) for ticket in tickets])

        for take in (claim, self._join) if tickets else (self._join,):
            try:
                self._hold(self._call(take))
                return
            except _core.Error:
                continue


def put(thing: Thing, client: Client, pool: Pool | None, timeout: float | None) -> Ref[Thing]:
    slots = objects.store(thing, client, pool, timeout)
    try:
        name = _Name(client._socket, tuple(slot.handle for slot in slots),
                     int.from_bytes(os.urandom(8)))
        for slot in slots:
            slot.share(0, tag=name.tag)
        ref: Ref[Thing] = Ref(name, client)
        ref._hold(slots)
        return ref
    finally:
        objects.release(slots)


def _load(socket: str, handles: tuple[int, ...], tag: int, tickets: Sequence[int] = ()) -> Ref[Any]:
    ref: Ref[Any] = Ref(_Name(socket, handles, tag))
    ref._arrive(tickets)
    return ref


# ---- On the way through multiprocessing ----

def _feeds_an_executor() -> bool:
    """Whether this is the thread that pickles the tasks of a ProcessPoolExecutor."""
    return any(type(getattr(argument, "__self__", None)).__name__ == "_SafeQueue"
               for argument in getattr(threading.current_thread(), "_args", ()))


class _Keeping:
    """A client that is there only to be a keeper."""

    def __init__(self, beside: Client) -> None:
        self._client = connect_keeper(beside)
        self._checked_for = beside._token
        self.keeper = self._client.keeper()

    def serves(self, client: Client) -> bool:
        """A client that it has not seen may be that of a daemon which has started cold since."""
        if client._token != self._checked_for:
            try:
                self._client.keeper()
            except ConnectionError:
                return False
            self._checked_for = client._token
        return True


def _keeper(client: Client) -> int | None:
    """A worker may end before its result is read, so what it sends lasts as long as its parent.
    The tasks of an executor last as long as that does, since it drops them if a worker dies."""
    socket = client._socket
    if socket in _this_thread.keepers or _feeds_an_executor():
        keeping = _this_thread.keepers.get(socket)
        if not keeping or not keeping.serves(client):
            keeping = _this_thread.keepers[socket] = _Keeping(client)
        return keeping.keeper
    if socket not in _keepers:
        parent = multiprocessing.parent_process()
        try:
            _keepers[socket] = client.keeper("parent" if parent and parent.is_alive()
                                             else "process")
        except _core.NotFoundError:  # in another pid namespace, only offer_ttl can end a ticket
            _keepers[socket] = None
    return _keepers[socket]


class _Arguments:
    """The tickets for a new Process's arguments. It may be killed before it claims them, so this
    takes the place of its Popen's poll(), and claims those that are left once it has ended."""

    def __init__(self, popen: Any) -> None:
        self._popen = weakref.ref(popen)
        self._pid = os.getpid()
        self.offers: list[tuple[_Name, tuple[int, ...]]] = []

    def __call__(self, *flags: int) -> Any:
        popen: Any = self._popen()
        status = type(popen).poll(popen, *flags)
        if status is not None and self._pid == os.getpid():
            offers, self.offers = self.offers, []
            for name, tickets in offers:
                for ticket in tickets:
                    with contextlib.suppress(_core.Error):
                        client_for_socket(name.socket).claim(ticket).release()
        return status


def _offer_through(popen: Any, ref: Ref[Any]) -> tuple[int, ...]:
    """`popen` is that of the Process which is being started with the ref, or None."""
    tickets = ref._offer()
    if popen:
        vars(popen).setdefault("poll", _Arguments(popen)).offers.append((ref._name, tickets))
    return tickets


def _reduce(ref: Ref[Any]) -> Any:
    return _load, (*ref._name, _offer_through(context.get_spawning_popen(), ref))


reduction.register(Ref, _reduce)


# ---- Forks and exits ----

def _refs_in(*things: object) -> Iterator[Ref[Any]]:
    seen: set[int] = set()
    waiting = list(things)
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, (Ref, list, tuple, set, frozenset, dict)) and id(thing) not in seen:
            seen.add(id(thing))
            if isinstance(thing, Ref):
                yield thing
            else:
                waiting += [*thing, *thing.values()] if isinstance(thing, dict) else thing


def _before_fork() -> None:
    """A forked Process gets its arguments unpickled, and its parent then drops them. So their refs
    need tickets. The others that a child inherits hold nothing until they are used, or else an idle
    worker would hold all that its parent had."""
    caller = sys._getframe().f_back
    if _holds and caller and caller.f_globals.get("__name__") == "multiprocessing.popen_fork":
        popen, process = caller.f_locals["self"], caller.f_locals["process_obj"]
        _this_thread.arguments = [(ref, _offer_through(popen, ref))
                                  for ref in _refs_in(vars(process))]


def _after_fork_in_parent() -> None:
    _this_thread.arguments = []


def _let_go() -> None:
    while _holds:
        if hold := _holds.pop()():
            hold.pieces = []


def _after_fork_in_child() -> None:
    arguments, _this_thread.arguments = _this_thread.arguments, []
    _keepers.clear()
    _let_go()
    for ref, tickets in arguments:
        ref._arrive(tickets)


def _let_go_at_exit(_: object = None) -> None:
    """A child of multiprocessing ends by os._exit(), after which its refs would count as leaked.
    This comes after its queues have been flushed, and before a private daemon ends."""
    util.Finalize(None, _let_go, exitpriority=-50)


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent,
                    after_in_child=_after_fork_in_child)
util.register_after_fork(Ref, _let_go_at_exit)  # a child starts with no finalizers
_let_go_at_exit()
