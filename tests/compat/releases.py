"""Runs the daemon, the programs and the Python package of the release, and those of today."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any, Callable, NamedTuple

TIMEOUT = 60
RELEASE_TREE = Path(os.environ["POOLD_RELEASE"]).resolve()


class Build(NamedTuple):
    """Programs, and the folder from which they load the library."""

    programs: Path
    library: Path


OLD = Build(RELEASE_TREE / "build", RELEASE_TREE / "build")
NEW = Build(Path(os.environ["POOLD_BUILD"]).resolve(), Path(os.environ["POOLD_BUILD"]).resolve())
OLD_ON_NEW_LIBRARY = Build(OLD.programs, NEW.library)

# Runs each line of its input, and answers with the value of `result`.
PEER = f"""
import poolclient, sys
client = poolclient.connect(name=sys.argv[1], request_timeout={TIMEOUT})

def filled(pool, data):
    slot = client.pool(pool).acquire({TIMEOUT})
    slot.buf[:len(data)] = data
    slot.size, slot.tag = len(data), len(data)
    return slot

def emptied(slot):
    with slot:
        assert slot.tag == slot.size
        return bytes(slot)

def drain(receiver, count):
    return [emptied(receiver.recv({TIMEOUT})) for _ in range(count)]

for line in sys.stdin:
    result = None
    exec(line)
    print(repr(result), flush=True)
"""


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.01)


class Peer:
    """A Python client, which has its release's library compiled in."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def begin(self, statement: str) -> None:
        print(statement, file=self.process.stdin, flush=True)

    def finish(self) -> Any:
        assert self.process.stdout
        answer = self.process.stdout.readline()
        assert answer, "the client has failed"
        return ast.literal_eval(answer)

    def do(self, statement: str) -> Any:
        self.begin(statement)
        return self.finish()

    def get(self, expression: str) -> Any:
        return self.do(f"result = {expression}")


class ReleasesTestCase(unittest.TestCase):
    """Has a daemon of either release, under its own supervisor, with pools in this mode."""

    mode = "direct"
    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        signal.alarm(5 * TIMEOUT)

    def start(self, build: Build, *command: "str | Path") -> "subprocess.Popen[str]":
        """Starts a program of the build, or one with an absolute path."""
        environment = {"PATH": os.environ["PATH"], "POOLD_SOCKET": str(self.folder / "socket"),
                       "LD_LIBRARY_PATH": str(build.library), "OPENBLAS_NUM_THREADS": "1",
                       "PYTHONPATH": str(build.programs / "python")}
        with open(self.folder / "log", "a") as log:
            process = self.enterContext(subprocess.Popen(
                [build.programs / command[0], *command[1:]], env=environment, text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log))
        self.addCleanup(process.terminate)
        return process

    def finish(self, process: "subprocess.Popen[str]", *statuses: int, given: str = "") -> str:
        output = process.communicate(given or None, TIMEOUT)[0]
        self.assertIn(process.returncode, statuses or (0,),
                      f"{process.args!r}\n{output}\n{(self.folder / 'log').read_text()}")
        return output

    def ctl(self, build: Build, *arguments: str) -> Any:
        output = self.finish(self.start(build, "poolctl", "--json", *arguments), 0, 1)
        if arguments[0] == "audit":
            return [json.loads(line) for line in output.splitlines()]
        return json.loads(output)

    def peer(self, build: Build, name: str) -> Peer:
        peer = Peer(self.start(build, sys.executable, "-c", PEER, name))
        peer.do("pass")
        return peer

    def install(self, build: Build) -> None:
        shutil.copy(build.programs / "poold", self.folder / "poold.new")
        os.replace(self.folder / "poold.new", self.folder / "poold")

    def start_daemon(self, build: Build, more_config: str = "") -> None:
        lines = (RELEASE_TREE / "client/examples/examples.conf").read_text().splitlines()
        (self.folder / "poold.conf").write_text("".join(
            f"{line}\nmode = {self.mode}\n" if line.startswith("[pool ") else f"{line}\n"
            for line in lines + more_config.splitlines()))
        self.install(build)
        self.supervisor = self.start(build, self.folder / "poold", "--supervise", "--config",
                                     self.folder / "poold.conf")
        self.finish(self.start(OLD, "poolctl", "ping", "--wait"))

    def replace_daemon(self, build: Build, ending: signal.Signals) -> None:
        before = self.ctl(OLD, "ping")["pid"]
        self.install(build)
        os.kill(before, ending)
        wait_until(lambda: not os.path.exists(f"/proc/{before}"))
        self.finish(self.start(OLD, "poolctl", "ping", "--wait"))
        after = self.ctl(OLD, "ping")["pid"]
        self.assertTrue(os.path.samefile(f"/proc/{after}/exe", self.folder / "poold"))

    def faults(self) -> dict[str, int]:
        """Waits until every slot is back, checks the ledgers, and returns the audit's counts."""
        wait_until(lambda: not any(pool["in_use"] for pool in self.ctl(OLD, "stats")["pools"]))
        self.assertEqual(self.ctl(OLD, "check")["problems"], [])
        return {kind: count for kind, count in self.ctl(OLD, "stats")["events"].items()
                if count and kind not in ("admin", "deep_channels")}
