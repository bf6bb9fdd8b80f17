"""Daemons that belong to one Python process.

`poolctl local` runs each, and ends it when this process has ended, however that came about. The
slower modules are imported where they are used, so that programs with no private daemon start as
fast as ever.
"""

from __future__ import annotations

import os
import threading
import warnings
from typing import Any, Literal

from . import _core
from .client import Client, _script_name, connect

OnLeak = Literal["ignore", "warn", "raise"]

PROGRAMS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin")
_VARIABLE = "POOLD_SOCKET"


class LeakError(_core.Error):
    """Leaks or misuse were found when a private daemon ended. The message is the report."""

    code = "leak"


class _Daemon:
    def __init__(self, config: str, on_leak: OnLeak) -> None:
        import multiprocessing.util
        import subprocess
        import tempfile

        self._on_leak = on_leak
        with tempfile.TemporaryFile() as log:  # conda's Python has no os.memfd_create()
            self._log = os.dup(log.fileno())
        command = [os.path.join(PROGRAMS, "poolctl"), "local", "--config", config]
        environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        try:
            # Its own session keeps Ctrl-C, and a kill of the process group, from reaching it.
            self._process = subprocess.Popen(
                command if on_leak == "ignore" else [*command, "--report"], cwd="/",
                env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=self._log, start_new_session=True)
        except BaseException:
            os.close(self._log)
            raise
        # Unlike atexit, this waits for multiprocessing's children, and runs in those too. It runs
        # once, and never in a forked child.
        self._end = multiprocessing.util.Finalize(None, self._stop, exitpriority=-100)
        multiprocessing.util.register_after_fork(self, _Daemon._disown)
        self._raises = False
        assert self._process.stdout
        try:
            with self._process.stdout as output:
                self.socket = os.fsdecode(output.readline().rstrip(b"\n"))
            if not self.socket:
                self._process.wait()
                raise _core.DisconnectedError(f"no private daemon started:\n{self._read_log()}")
        except BaseException:
            self.abandon()
            raise

    def is_running(self) -> bool:
        return self._process.poll() is None

    def end(self, may_raise: bool) -> None:
        self._raises = may_raise and self._on_leak == "raise"
        self._end()

    def abandon(self) -> None:
        self._on_leak = "ignore"
        self._end()

    def _disown(self) -> None:
        """Or else a forked worker warns that it has left the process running."""
        self._process.returncode = 0

    def _read_log(self) -> str:
        return os.pread(self._log, os.fstat(self._log).st_size, 0).decode(errors="replace").rstrip()

    def _stop(self) -> None:
        try:
            self._process.terminate()
            self._process.wait()
            report = self._read_log()
        finally:
            os.close(self._log)
        # The report is the evidence, since a program that ignores SIGCHLD gets no exit status.
        if self._on_leak == "ignore" or _is_clean(report):
            return
        report = report or "the private daemon was killed, so there is no report of leaks"
        if self._raises:
            raise LeakError(report)
        warnings.warn(report, RuntimeWarning)


def _is_clean(report: str) -> bool:
    return report.rpartition("\n")[2].startswith("poolctl: no leaks or misuse")


class _Inheritance:
    """Gives the children of multiprocessing the $POOLD_SOCKET that their parent has at their start.

    Those of a fork server would have the one from when the server started. It travels in the
    settings that every Process copies from its parent's.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (os.environ.get(_VARIABLE),)


def _inherit(socket: str | None) -> _Inheritance:
    if socket is None:
        os.environ.pop(_VARIABLE, None)
    else:
        os.environ[_VARIABLE] = socket
    return _Inheritance()


_lock = threading.RLock()
# The earlier value of $POOLD_SOCKET, and then the socket of each local() that is still open.
_sockets: list[str | None] = []
_shared: _Daemon | None = None


def _forget_in_child() -> None:
    global _lock, _shared
    _lock, _shared = threading.RLock(), None
    _sockets.clear()


os.register_at_fork(after_in_child=_forget_in_child)


def _publish(socket: str) -> None:
    import multiprocessing

    with _lock:
        _sockets[:] = [*(_sockets or [os.environ.get(_VARIABLE)]), socket]
        settings = multiprocessing.current_process()._config  # type: ignore[attr-defined]
        settings["poolclient"] = _inherit(socket)


def _withdraw(socket: str) -> None:
    with _lock:
        if socket in _sockets[1:]:
            _sockets.remove(socket)
            if os.environ.get(_VARIABLE) == socket:
                _inherit(_sockets[-1])
            if len(_sockets) == 1:
                _sockets.clear()


class _Owner(Client):
    """The client from local(). Its copies in other processes do not own the daemon."""

    _daemon: _Daemon

    def close(self) -> None:
        self._close(may_raise=True)

    def __exit__(self, *exception: object) -> None:
        self._close(may_raise=exception[0] is None)

    def _close(self, may_raise: bool) -> None:
        try:
            super().close()
        finally:
            _withdraw(self._daemon.socket)
            self._daemon.end(may_raise)


def local(budget: int | str | None = None, *, name: str | None = None,
          config: str | os.PathLike[str] | None = None, on_leak: OnLeak = "ignore",
          request_timeout: float = 5) -> Client:
    """Starts a private daemon and connects to it. It ends with close(), or with this process.

    Until then, connect() finds it here and in child processes. `budget` limits its memory, in bytes
    or as "8G" or "25%"; the default is half of what the machine or container has. `config` is a
    file to serve instead of the built-in pools. `on_leak` says what to do with a report of leaks
    or misuse at the end.
    """
    if on_leak not in ("ignore", "warn", "raise"):
        raise _core.InvalidError(f'on_leak must be "ignore", "warn" or "raise", not {on_leak!r}')
    daemon = _Daemon("built-in" if config is None else os.path.abspath(config), on_leak)
    client = _Owner(daemon.socket, name or _script_name(), request_timeout, os.urandom(16))
    client._daemon = daemon
    try:
        client._reopen()
        if budget is not None:
            client.request("set", settings={"memory_budget": str(budget)})
        _publish(daemon.socket)
    except BaseException:
        daemon.abandon()
        client.close()
        raise
    return client


def connect_or_local(name: str | None = None, *, request_timeout: float = 5) -> Client:
    """Connects to the daemon that connect() finds, or else to a private one. It is for libraries.

    All such calls in a process share one private daemon, which lasts as long as the process.
    connect() does not find it, so pass the client to workers.
    """
    try:
        return connect(name=name, request_timeout=request_timeout)
    except (_core.DisconnectedError, _core.DeniedError):
        return connect_private(name, request_timeout)


def connect_private(name: str | None = None, request_timeout: float = 5) -> Client:
    global _shared
    with _lock:
        if _shared and not _shared.is_running():
            _shared.abandon()
            _shared = None
        _shared = _shared or _Daemon("built-in", "ignore")
        return connect(_shared.socket, name, request_timeout=request_timeout)
