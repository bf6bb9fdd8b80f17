"""The Python suites' fixture. Run as a program, it runs them and reports in cmocka's format."""

import gc
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import unittest
import warnings
from pathlib import Path
from typing import Any, Callable

import poolclient

BUILD = Path(os.environ.get("POOLD_BUILD", "build")).resolve()
TIMEOUT = 30
CONFIG = """
[pool frames]
slot_size = 4K
slots = 4
mode = {mode}
[pool single]
slot_size = 4K
slots = 1
mode = {mode}
[pool sized]
slot_size = 64K
max_slots = 4
size_class = yes
mode = {mode}
[pool video]
slot_size = 3M
max_slots = 16
mode = {mode}
"""


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.002)


def built(program: str, *arguments: "str | Path") -> "list[str | Path]":
    """Returns a command for a built program, which must not get Python's preloaded ASan."""
    return ["env", "-u", "LD_PRELOAD", BUILD / program, *arguments]


def line(offset: int = 0) -> str:
    """Returns the caller's file and line, as reports show them."""
    frame = sys._getframe(1)
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno + offset}"


def optional(name: str) -> Any:
    """Imports a package, or skips the case."""
    if importlib.util.find_spec(name) is None:
        raise unittest.SkipTest(f"it needs {name}")
    return importlib.import_module(name)


def mapped_bytes() -> int:
    """Returns how much of the pool `frames` this process has mapped."""
    spans = [row.split()[0].split("-") for row in Path("/proc/self/maps").read_text().splitlines()
             if "memfd:" in row and "frames" in row]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


class DaemonTestCase(unittest.TestCase):
    """Starts a daemon for each case. A ResourceWarning or an unraisable exception fails it."""

    mode = "direct"
    options: tuple[str, ...] = ()

    def setUp(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "poold.conf").write_text(CONFIG.format(mode=self.mode))
        self.socket = os.environ["POOLD_SOCKET"] = str(folder / "poold.sock")
        self.config = folder / "poold.conf"
        self.start_daemon()
        self.addCleanup(self.stop_daemon)
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", ResourceWarning)
        self.unraisable: list[str] = []
        sys.unraisablehook = lambda details: self.unraisable.append(repr(details.exc_value))
        self.observer = self.connect("observer")
        self.client = self.connect("subject")
        self.pool = self.client.pool("frames")

    def tearDown(self) -> None:
        gc.collect(1)
        self.assertEqual(self.unraisable, [])

    def start_daemon(self) -> None:
        self.daemon = subprocess.Popen(
            built("poold", "--config", self.config, "--socket", self.socket, *self.options),
            stderr=subprocess.DEVNULL)

    def stop_daemon(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()

    def connect(self, name: str) -> poolclient.Client:
        return self.enterContext(
            poolclient.connect(self.socket, name, wait=TIMEOUT, request_timeout=TIMEOUT))

    def stat(self, key: str, pool: str = "frames") -> Any:
        return self.observer.request("stats", pool=pool)["pools"][0][key]

    def events(self, kind: str) -> Any:
        return self.observer.request("audit", event=kind)["events"]

    def sites_held(self, pool: str = "frames") -> list[str]:
        return [slot["site"] for slot in self.observer.request("slots", pool=pool)["slots"]]

    def is_connected(self, name: str) -> bool:
        return any(each["name"] == name for each in self.observer.request("clients")["clients"])

    def assert_clean(self) -> None:
        """Requires that every slot is back, and that the audit has found no fault."""
        stats = self.observer.stats()
        self.assertEqual([pool["name"] for pool in stats["pools"] if pool["in_use"]], [])
        self.assertEqual([kind for kind, count in stats["events"].items()
                          if count and kind not in ("admin", "deep_channels")], [])

    def python(self, program: str) -> "subprocess.Popen[str]":
        child = self.enterContext(subprocess.Popen(
            [sys.executable, "-c", program], text=True, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE))
        self.addCleanup(child.kill)
        return child


def run(case: unittest.TestCase) -> bool:
    print(f"[ RUN      ] {case.id()}", flush=True)
    result = unittest.TestResult()
    case.run(result)
    for _, trace in result.errors + result.failures:
        print(trace)
    if result.skipped and result.wasSuccessful():
        print(f"[  SKIPPED ] {case.id()}: {result.skipped[0][1]}", flush=True)
        return True
    print("[       OK ]" if result.wasSuccessful() else "[  FAILED  ]", case.id(), flush=True)
    return result.wasSuccessful()


def cases_of(suite: Any) -> list[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        return [suite]
    return [case for part in suite for case in cases_of(part)]


if __name__ == "__main__":
    found = cases_of(unittest.defaultTestLoader.discover(os.path.dirname(__file__)))
    sys.exit(not all([run(case) for case in found if "".join(sys.argv[1:2]) in case.id()]))
