"""The GStreamer suites' fixture. Run as a program, it runs them like tests/python/support.py."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any

import poolclient
from support import TIMEOUT, built, cases_of, run, wait_until

PLUGIN_BUILD = Path(os.environ.get("POOLD_PLUGIN_BUILD", "build")).resolve()
DISCONT, HEADER, DELTA = 64, 1024, 8192
SMALL = "video/x-raw,format=I420,width=64,height=48,framerate=100/1"
VIDEO = f"videotestsrc pattern=snow ! {SMALL}"
LIVE = f"videotestsrc pattern=snow is-live=true ! {SMALL}"
THEORA = f"videotestsrc is-live=true ! {SMALL} ! theoraenc keyframe-auto=false keyframe-force=10"
WHOLE = "pooldsrc name=source lossless=true keep-timestamps=true"
OUT = "fakesink name=out sync=false async=false enable-last-sample=false"
CONFIG = """
[pool few]
slot_size = 8K
slots = 6
[pool asked]
slot_size = 8K
slots = 24
mode = brokered
[pool checked]
slot_size = 8K
slots = 24
audit = strict
"""


def sums(frames: list[Any]) -> list[str]:
    return [frame["sum"] for frame in frames]


class Player:
    """A pipeline in a process of its own, under the leak tracer. Any GLib warning ends it."""

    def __init__(self, pipeline: str, user: int | None = None) -> None:
        self.lines: list[Any] = []
        self.was_ended = False
        self._log = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen(
            [PLUGIN_BUILD / "tests/gstreamer/player", pipeline], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=self._log, user=user,
            env={**os.environ, "GST_TRACERS": "leaks", "GST_DEBUG": "GST_TRACER:7",
                 "GST_DEBUG_NO_COLOR": "1", "G_DEBUG": "fatal-warnings"})
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            if line.endswith("\n"):
                self.lines.append(json.loads(line))

    def log(self) -> str:
        self._log.seek(0)
        return "".join(line for line in self._log if not re.search(r" DEBUG |\.class, ", line))

    def seen(self, kind: str) -> list[Any]:
        return [line for line in self.lines if line["kind"] == kind]

    def texts(self, kind: str) -> list[str]:
        return [line["text"] for line in self.seen(kind)]

    def wait(self, kind: str, count: int = 1) -> list[Any]:
        def has_come() -> bool:
            assert self._reader.is_alive(), f"the player has ended: {self.log()}"
            assert kind in ("error", "answer") or not self.seen("error"), self.texts("error")
            return len(self.seen(kind)) >= count
        wait_until(has_come)
        return self.seen(kind)

    def goes_on(self, kind: str = "out", count: int = 5) -> list[Any]:
        return self.wait(kind, len(self.seen(kind)) + count)

    def ask(self, command: str) -> str:
        answers = len(self.seen("answer"))
        print(command, file=self.process.stdin, flush=True)
        return str(self.wait("answer", answers + 1)[-1]["text"])

    def do(self, *commands: str) -> None:
        for command in commands:
            assert self.ask(command) == "ok", (command, self.texts("error"))

    def count(self, element: str, counter: str) -> int:
        return int(self.ask(f"get {element} {counter}"))

    def to_the_end(self, kind: str = "out") -> list[Any]:
        self.wait("eos")
        return self.seen(kind)

    def quit(self) -> None:
        assert self.process.stdin
        self.was_ended = True
        self.process.stdin.close()
        status = self.process.wait(TIMEOUT)
        assert status == 0 and "object-alive, " not in self.log(), f"{status}: {self.log()}"

    def kill(self) -> None:
        self.was_ended = True
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)
        self._log.close()


class PipelineTestCase(unittest.TestCase):
    """Starts a daemon for each case. At the end no pipeline may leak an object or misuse a slot,
    and the pools and channels that they made must go."""

    options: tuple[str, ...] = ()
    config = CONFIG

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "poold.conf").write_text(self.config)
        os.environ["POOLD_SOCKET"] = str(self.folder / "poold.sock")
        self.players: list[Player] = []
        self.allowed_events = {"admin", "deep_channels"}
        self.start_daemon()

    def start_daemon(self) -> None:
        self.daemon = self.enterContext(subprocess.Popen(
            built("poold", "--config", self.folder / "poold.conf", "--socket",
                  self.folder / "poold.sock", *self.options), stderr=subprocess.DEVNULL))
        self.addCleanup(self.daemon.terminate)
        self.client = self.enterContext(
            poolclient.connect(name="observer", wait=TIMEOUT, request_timeout=TIMEOUT))

    def tearDown(self) -> None:
        for player in self.players:
            if not player.was_ended:
                player.quit()
        wait_until(lambda: not self.made_pools() and not self.channels())
        events = self.client.stats()["events"]
        self.assertEqual({kind for kind in events if events[kind]} - self.allowed_events, set())

    def made_pools(self) -> list[Any]:
        return [pool for pool in self.client.stats()["pools"] if pool["name"].startswith("gst-")]

    def channels(self) -> dict[str, Any]:
        return {each["name"]: each for each in self.client.request("channels")["channels"]}

    def subscribers(self, channel: str = "gstreamer") -> int:
        return len(self.channels().get(channel, {}).get("receivers", ()))

    def prepare(self, pipeline: str, user: int | None = None) -> Player:
        self.players.append(Player(pipeline, user))
        self.addCleanup(self.players[-1].close)
        return self.players[-1]

    def play(self, pipeline: str) -> Player:
        player = self.prepare(pipeline)
        player.do("play")
        return player

    def consume(self, pipeline: str = f"{WHOLE} ! {OUT}", channel: str = "gstreamer") -> Player:
        """Plays a pipeline, and waits until it has subscribed."""
        before = self.subscribers(channel)
        player = self.play(pipeline)
        wait_until(lambda: self.subscribers(channel) > before)
        return player

    def kill(self, player: Player) -> None:
        self.allowed_events.add("leak")
        player.kill()


if __name__ == "__main__":
    found = cases_of(unittest.defaultTestLoader.discover(os.path.dirname(__file__)))
    sys.exit(not all([run(case) for case in found if "".join(sys.argv[1:2]) in case.id()]))
