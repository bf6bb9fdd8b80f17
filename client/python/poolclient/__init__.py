"""Slots of shared memory from a poold daemon, passed between processes without a copy.

    with poolclient.local() as client:      # or connect(), to a daemon that runs already
        with client.acquire(5) as slot:
            slot.buf[:5] = b"hello"
            client.sender("video").send(slot, size=5)
"""

import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _core
from ._core import *  # noqa: F401,F403 (the exception classes, which come from the library's list)
from .calls import Call as Call  # noqa: F401
from .channel import Peers as Peers  # noqa: F401
from .channel import Channel as Channel, Receiver as Receiver, Sender as Sender  # noqa: F401
from .client import Client as Client, connect as connect  # noqa: F401
from .messages import EmptyError as EmptyError, Message as Message  # noqa: F401
from .messages import SenderInfo as SenderInfo  # noqa: F401
from .pool import Pool as Pool, Template as Template  # noqa: F401
from .private import LeakError as LeakError, local as local  # noqa: F401
from .private import connect_or_local as connect_or_local  # noqa: F401
from .slot import Slot as Slot  # noqa: F401

if _TYPE_CHECKING:
    from .refs import Ref as Ref  # noqa: F401
else:
    def __getattr__(name: str) -> type:
        """Refs need multiprocessing, which is slow to import."""
        if name != "Ref":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import refs
        return refs.Ref

__version__ = _core._VERSION

_core._configure(Slot, _os.path.join(_os.path.dirname(connect.__code__.co_filename), ""))
_os.register_at_fork(before=_core._before_fork, after_in_parent=_core._after_fork_in_parent,
                     after_in_child=_core._after_fork_in_child)
