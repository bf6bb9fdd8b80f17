"""The connection to the daemon, from which everything else comes."""

from __future__ import annotations

import collections
import json
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any, Iterable, Literal, Self, TypeVar

from . import _core
from .channel import Mode, Options, Receiver, Sender, WhenFull
from .messages import Message, SenderInfo
from .pool import Pool, Template

if TYPE_CHECKING:
    from .arrays import Array
    from .refs import Ref

Thing = TypeVar("Thing")

# A pool and a channel that came from one client must share one in a worker too, or its slots could
# not be sent. So each client has a token, and a process has one client for each token.
_by_token: weakref.WeakValueDictionary[bytes, Client] = weakref.WeakValueDictionary()
# Recently unpickled clients stay alive, so that a worker does not connect again for each task.
_unpickled: collections.deque[Client] = collections.deque(maxlen=8)

# The protocol's other requests could release a slot that still has views.
_REQUESTS = ("audit", "channels", "check", "clear_leaks", "clients", "create", "destroy", "inspect",
             "leaks", "ping", "purge", "reclaim", "reload", "set", "settings", "slots", "stats",
             "why")
_KEEPERS = ("client", "process", "parent")  # in the order of the library's numbers

_NEXT_STEP = ("Use poolclient.local() for a private daemon, or run `poold` for one that programs "
              "share. If one listens elsewhere, pass its socket or set $POOLD_SOCKET.")


def connect(socket: str | os.PathLike[str] | None = None, name: str | None = None, *,
            wait: float | None = 0, request_timeout: float = 5) -> Client:
    """Connects to a daemon, waiting up to `wait` seconds for one to come up.

    The socket defaults to $POOLD_SOCKET, then the user's, then the system's. The name, which
    reports show, defaults to the script's.
    """
    path = socket or os.environ.get("POOLD_SOCKET")
    client = Client(_absolute(os.fspath(path)) if path else "", name or _script_name(),
                    request_timeout, os.urandom(16))
    try:
        client._reopen(wait)
    except _core.DisconnectedError as error:
        if str(error).startswith("no daemon at"):
            error.args = (f"{error}. {_NEXT_STEP}",)
        raise
    return client


def _absolute(path: str) -> str:
    """Makes the path absolute, to survive a chdir, if a socket's address has room for that."""
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return whole if len(os.fsencode(whole)) < 108 else path


def _script_name() -> str:
    name = os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if name[:1] in ("", "-") else name.encode(errors="backslashreplace").decode()


def _unpickle(socket: str, name: str, request_timeout: float, token: bytes) -> Client:
    client = _by_token.get(token)
    if client is None or client.closed:
        client = Client(socket, name, request_timeout, token)
        _unpickled.append(client)
    return client


def client_for_socket(socket: str, fresh: bool = False) -> Client:
    """This process's newest client of that daemon, or a new one, which connects when it is used."""
    found = [client for reference in _by_token.valuerefs()
             if (client := reference()) and client._socket == socket and not client.closed]
    if found and not fresh:
        return found[-1]
    return _unpickle(socket, _script_name(), 5, os.urandom(16))


def connect_keeper(beside: Client) -> Client:
    """A second client that nothing else finds, so that its tickets end when it is dropped."""
    client = Client(beside._socket, beside.name, beside._request_timeout, os.urandom(16))
    del _by_token[client._token]
    client._reopen()
    return client


class Client(_core._Client):
    """From connect(). Any thread may use it, and in another process it connects again."""

    def __init__(self, socket: str, name: str, request_timeout: float, token: bytes) -> None:
        self.name = name
        self._socket = socket
        self._request_timeout = request_timeout
        self._token = token
        _by_token[token] = self

    def _reopen(self, wait: float | None = 0) -> None:
        self._open(os.fsencode(self._socket), self.name, wait, self._request_timeout)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._socket, self.name, self._request_timeout, self._token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<poolclient.Client {self.name!r}>"

    def pool(self, name: str, *, read_only: bool = False, ephemeral: bool = False,
             **settings: str | int | bool) -> Pool:
        """Opens a pool. With settings, as in the config file, it is made if there is none."""
        if read_only and (settings or ephemeral):
            raise _core.InvalidError("a pool that is opened read-only cannot be given settings")
        lines = tuple(f"{key}={str(value).lower() if isinstance(value, bool) else value!s}"
                      for key, value in settings.items())
        pool = Pool(self, name, read_only, ephemeral, lines)
        pool._reopen()
        return pool

    def _size_class(self, size: int) -> Pool:
        """The pool that acquire(size) uses. Like that call, it leaves the pool open."""
        return self.pool(self._open_size(size))

    def sender(self, name: str, *, mode: Mode | None = None, depth: int | None = None,
               when_full: WhenFull | None = None, ephemeral: bool = False,
               spin_us: int | None = None, type: str | None = None, history: int = 0,
               timestamps: bool = False) -> Sender:
        """Opens a channel to send, and makes it if there is none. None accepts its setting."""
        sender = Sender(self, name, Options(mode, when_full, depth, ephemeral, spin_us, type=type,
                                            history=history, timestamps=timestamps))
        sender._reopen()
        return sender

    def receiver(self, name: str, *, mode: Mode | None = None, depth: int | None = None,
                 when_full: WhenFull | None = None, ephemeral: bool = False,
                 spin_us: int | None = None, report_no_sender: bool = False,
                 read_only: bool = False, type: str | None = None, history: int = 0,
                 max_held: int | None = None, timestamps: bool = False) -> Receiver:
        """Opens a channel to receive, as sender() does to send."""
        receiver = Receiver(self, name, Options(mode, when_full, depth, ephemeral, spin_us,
                                                report_no_sender, read_only, type, history,
                                                max_held, timestamps))
        receiver._reopen()
        return receiver

    def latest(self, name: str, site: _core._Site | None = None) -> Message:
        """The newest message in a broadcast's history, which stays there. It raises TimeoutError,
        at once, if nothing has been sent."""
        return Message(*self._latest(name, site))

    def latest_array(self, name: str) -> Array:
        """That message's array, as a view."""
        with self.latest(name) as message:
            return message.read_array()

    def latest_object(self, name: str) -> Any:
        """That message's object. Unpickling runs what the sender chooses."""
        with self.latest(name) as message:
            return message.read_object()

    def sender_info(self, sender: int) -> SenderInfo:
        """Asks the daemon who a message's `sender` is."""
        client_id, pid, name = self._sender_info(sender)
        return SenderInfo(client_id, pid, name.decode(errors="backslashreplace"))

    def template(self, name: str) -> Template:
        """Opens a template, and its pools."""
        template = Template(self, name)
        template._reopen()
        return template

    def define_template(self, name: str, data: bytes | bytearray | memoryview, *,
                        pool: str | None = None, parts: Iterable[str] = (),
                        replace: bool = False) -> Template:
        """Defines and opens a template. Its pool defaults to the smallest size class."""
        self._define_template(name, memoryview(data).tobytes(), pool, tuple(parts), replace)
        return self.template(name)

    def put(self, thing: Thing, *, pool: Pool | None = None,
            timeout: float | None = None) -> Ref[Thing]:
        """Copies anything that pickles into shared memory, and gives a small ref to it."""
        from . import refs
        return refs.put(thing, self, pool, timeout)

    def keeper(self, who: Literal["client", "process", "parent"] = "client") -> int:
        """For Slot.offer(): a number that stands for this client, its process, or its parent."""
        if who not in _KEEPERS:
            raise _core.InvalidError(f"a keeper is one of {_KEEPERS}, not {who!r}")
        return self._keeper(_KEEPERS.index(who))

    def stats(self) -> dict[str, Any]:
        """What `poolctl stats --json` prints."""
        return self.request("stats")

    def request(self, method: str, /, **arguments: object) -> dict[str, Any]:
        """A report or an administrative request of the protocol, such as "leaks" or "audit"."""
        if method not in _REQUESTS:
            raise _core.InvalidError(f"the request must be one of {_REQUESTS}, not {method!r}")
        is_drain = arguments.get("drain")
        wait = arguments.get("timeout_ms", -1) if is_drain else arguments.get("wait_ms")
        wait_ms = wait if isinstance(wait, int) else 0
        result: dict[str, Any] = json.loads(self._request(method, arguments, wait_ms))
        return result
