"""The commands `poold` and `poolctl` that pip installs. Each becomes the package's own program."""

import os
import signal
import sys

from .private import PROGRAMS


def _become(name: str) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    path = os.path.join(PROGRAMS, name)
    os.execv(path, [path, *sys.argv[1:]])


def poold() -> None:
    _become("poold")


def poolctl() -> None:
    _become("poolctl")
