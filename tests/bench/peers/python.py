"""The sample program of the python-* rows. It takes KEY=VALUE words, as the C ones do."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import time
from multiprocessing import resource_tracker, shared_memory
from typing import Any, Callable, Iterator

import numpy
import poolclient

WORDS = {"daemon": "", "folder": "", "first_cpu": "0", "second_cpu": "1", "ms": "40",
         "shape": "cycle", "by": "poold", "fill": "0"}
FRAME = (1080, 1920, 3)
FRAME_BYTES = 1080 * 1920 * 3
WARM_UP_NS = 10_000_000
LEAST_SLICEES = 5
FORK = multiprocessing.get_context("fork")

Draw = Callable[[Any], None]
Check = Callable[[Any], None]


@contextlib.contextmanager
def daemon() -> Iterator[poolclient.Client]:
    config, socket = (os.path.join(WORDS["folder"], name) for name in ("poold.conf", "poold.sock"))
    with open(config, "w") as file:
        file.write("[daemon]\nmemory_budget = 1G\n[pool small]\nslot_size = 4K\nslots = 4096\n"
                   "[pool frames]\nslot_size = 6M\nslots = 4\n")
    with subprocess.Popen([WORDS["daemon"], "--config", config, "--socket", socket]) as server:
        try:
            if WORDS["second_cpu"] != "-1":
                os.sched_setaffinity(server.pid, [int(WORDS["second_cpu"])])
            with poolclient.connect(socket, wait=20) as client:
                yield client
        finally:
            server.terminate()


def time_slices(slice: Callable[[], None]) -> float:
    """Nanoseconds for each, after a warm-up."""
    for span in (WARM_UP_NS, int(WORDS["ms"]) * 1_000_000):
        start, count = time.perf_counter_ns(), 0
        while (elapsed := time.perf_counter_ns() - start) < span or count < LEAST_SLICEES:
            slice()
            count += 1
    return elapsed / count


def time_cycle() -> float:
    iterations = range(1000)

    def by_calls() -> None:
        for _ in iterations:
            pool.acquire().release()

    def by_with() -> None:
        for _ in iterations:
            with pool.acquire():
                pass

    with daemon() as client:
        pool = client.pool("small")
        return time_slices(by_with if WORDS["shape"] == "with" else by_calls) / len(iterations)


class Way:
    """One direction between two processes, which is made before the fork."""

    def send(self, draw: Draw) -> None:
        raise NotImplementedError

    def receive(self, check: Check) -> None:
        raise NotImplementedError


class ByPoold(Way):
    def __init__(self, client: poolclient.Client, name: str) -> None:
        self.pool = client.pool("frames")
        self.sender, self.receiver = client.sender(name), client.receiver(name)

    def send(self, draw: Draw) -> None:
        with self.pool.acquire() as slot:
            with slot.array(FRAME, numpy.uint8) as frame:
                draw(frame)
            self.sender.send(slot)

    def receive(self, check: Check) -> None:
        check(self.receiver.recv_array())


class ByQueue(Way):
    def __init__(self) -> None:
        self.queue = FORK.Queue()
        self.frame = numpy.ones(FRAME, numpy.uint8)

    def send(self, draw: Draw) -> None:
        draw(self.frame)
        self.queue.put(self.frame)

    def receive(self, check: Check) -> None:
        check(self.queue.get())


class ByNewBlock(Way):
    def __init__(self) -> None:
        resource_tracker.ensure_running()  # one for both, or each would think that it had leaked
        self.reader, self.writer = FORK.Pipe(duplex=False)

    def send(self, draw: Draw) -> None:
        block = shared_memory.SharedMemory(create=True, size=FRAME_BYTES)
        draw(numpy.ndarray(FRAME, numpy.uint8, block.buf))
        self.writer.send_bytes(block.name.encode())
        block.close()

    def receive(self, check: Check) -> None:
        block = shared_memory.SharedMemory(self.reader.recv_bytes().decode())
        check(numpy.ndarray(FRAME, numpy.uint8, block.buf))
        block.close()
        block.unlink()


class Player:
    """Frames are stamped 1, 2, ... 255, 1, ... and the last has 0."""

    def __init__(self) -> None:
        self.fills = WORDS["fill"] == "1"
        self.stamp = 1

    def draw(self, frame: Any) -> None:
        if self.fills:
            frame.fill(self.stamp)
        else:
            frame[0, 0, 0] = self.stamp

    def check(self, frame: Any) -> None:
        stamp = int(frame.max() if self.fills else frame[0, 0, 0])
        if frame.shape != FRAME or stamp not in (0, self.stamp):
            sys.exit(f"frame {stamp} came instead of frame {self.stamp}")
        self.stamp = stamp

    def advance(self) -> None:
        self.stamp = self.stamp % 255 + 1

    def answer(self, there: Way, back: Way) -> None:
        os.sched_setaffinity(0, [int(WORDS["second_cpu"])])
        there.receive(self.check)
        while self.stamp:
            back.send(self.draw)
            self.advance()
            there.receive(self.check)


def time_frames(there: Way, back: Way) -> float:
    def round_trip() -> None:
        there.send(player.draw)
        back.receive(player.check)
        player.advance()

    player = Player()
    partner = FORK.Process(target=player.answer, args=(there, back), daemon=True)
    partner.start()
    figure = time_slices(round_trip) / 2
    player.stamp = 0
    there.send(player.draw)
    partner.join()
    if partner.exitcode:
        sys.exit("the other worker failed")
    return figure


def time_local() -> float:
    """Nanoseconds for the first in a process."""
    start = time.perf_counter_ns()
    with poolclient.local():
        return time.perf_counter_ns() - start


def measure() -> float:
    if WORDS["shape"] == "local":
        return time_local()
    if WORDS["shape"] in ("cycle", "with"):
        return time_cycle()
    if WORDS["shape"] != "frames":
        sys.exit(f"unknown shape {WORDS['shape']!r}")
    if WORDS["by"] == "poold":
        with daemon() as client:
            return time_frames(ByPoold(client, "there"), ByPoold(client, "back"))
    peers: dict[str, Callable[[], Way]] = {"queue": ByQueue, "block": ByNewBlock}
    return time_frames(peers[WORDS["by"]](), peers[WORDS["by"]]())


if __name__ == "__main__":
    for word in sys.argv[1:]:
        key, _, value = word.partition("=")
        if key not in WORDS:
            sys.exit(f"unknown parameter {word!r}")
        WORDS[key] = value
    os.sched_setaffinity(0, [int(WORDS["first_cpu"])])
    print(measure())
