"""Compares poold's GStreamer elements with shmsink and unixfdsink: the CPU time that all processes
together spend on a frame, its latency, and what happens when a process is stopped or killed."""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, NamedTuple

BUILD = Path(os.environ.get("POOLD_BUILD", "build")).resolve()
SIZES = {"1080p": (1920, 1080), "4K": (3840, 2160)}
RATE = 60
TRANSPORTS = {
    "poold": ("pooldsink", "pooldsrc"),
    "shm": ("shmsink socket-path={socket} wait-for-connection=false shm-size={room}",
            "shmsrc socket-path={socket} is-live=true"),
    "unixfd": ("unixfdsink socket-path={socket}", "unixfdsrc socket-path={socket}"),
}


class Sample(NamedTuple):
    frames: int
    latency_ns: int
    has_ended: int


class End:
    def __init__(self, *arguments: str) -> None:
        self.process = subprocess.Popen([BUILD / "tests/gstreamer/bench_end", *arguments],
                                        text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def sample(self) -> Sample:
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        return Sample(*map(int, self.process.stdout.readline().split()))

    def await_frames(self) -> None:
        deadline = time.monotonic() + 30
        while not self.sample().frames:
            assert time.monotonic() < deadline, f"no frame came to {self.process.args!r}"
            time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Stream:
    def __init__(self, stack: contextlib.ExitStack, transport: str, size: str) -> None:
        width, height = SIZES[size]
        self._stack = stack
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        self._socket = Path(folder, "stream")
        self._elements = [each.format(socket=self._socket, room=16 * width * height * 3 // 2)
                          for each in TRANSPORTS[transport]]
        self._caps = f"video/x-raw,format=NV12,width={width},height={height},framerate={RATE}/1"
        self.helper_pids: list[int] = []
        self.files_left = 0
        if transport == "poold":
            os.environ["POOLD_SOCKET"] = f"{folder}/poold.sock"
            Path(folder, "poold.conf").write_text("[daemon]\nmemory_budget = 50%\n")
            daemon = stack.enter_context(subprocess.Popen(
                [BUILD / "poold", "--config", f"{folder}/poold.conf"], stderr=subprocess.DEVNULL))
            stack.callback(daemon.terminate)
            subprocess.run([BUILD / "poolctl", "ping", "--wait"], check=True, capture_output=True)
            self.helper_pids.append(daemon.pid)

    def produce(self) -> End:
        self._socket.unlink(missing_ok=True)
        producer = End("produce", self._elements[0], self._caps)
        self._stack.callback(self.kill_producer, producer)
        producer.await_frames()
        return producer

    def kill_producer(self, producer: End) -> None:
        """Removes the files that it has left, and counts them."""
        if producer.process.poll() is None:
            maps = Path(f"/proc/{producer.process.pid}/maps").read_text()
            producer.kill()
            for name in set(re.findall(r"/dev/shm/shmpipe\.[ \d.]+$", maps, re.MULTILINE)):
                Path(name).unlink()
                self.files_left += 1

    def consume(self) -> End:
        consumer = End("consume", self._elements[1], self._caps)
        self._stack.callback(consumer.kill)
        consumer.await_frames()
        return consumer


@contextlib.contextmanager
def stream_of(transport: str, size: str) -> Iterator[Stream]:
    with contextlib.ExitStack() as stack:
        yield Stream(stack, transport, size)


def cpu_ns(pids: list[int]) -> int:
    return sum(int(file.read_text().split()[0])
               for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def measure(transport: str, size: str, consumers: int, seconds: float) -> tuple[float, float]:
    """The CPU time for a frame and the consumers' mean latency, in microseconds."""
    with stream_of(transport, size) as stream:
        ends = [stream.produce(), *(stream.consume() for _ in range(consumers))]
        pids = stream.helper_pids + [end.process.pid for end in ends]
        time.sleep(0.5)
        for end in ends:
            end.sample()
        before = cpu_ns(pids)
        time.sleep(seconds)
        spent = cpu_ns(pids) - before
        sent, *received = (end.sample() for end in ends)
        assert all(each.frames > 0.9 * sent.frames for each in received), (sent, received)
        return spent / sent.frames / 1000, statistics.mean(x.latency_ns for x in received) / 1000


def fate(consumer: End) -> str:
    consumer.sample()
    time.sleep(1)
    sample = consumer.sample()
    return "ends" if sample.has_ended else f"{sample.frames} frames a second"


def shared_mib() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Shmem:")) // 1024


def failures(transport: str) -> list[str]:
    with stream_of(transport, "1080p") as stream:
        producer, witness, stopped = stream.produce(), stream.consume(), stream.consume()
        before = shared_mib()
        stopped.process.send_signal(signal.SIGSTOP)
        time.sleep(6)
        results = [fate(witness), f"{shared_mib() - before} MiB"]
        stopped.kill()
        stream.kill_producer(producer)
        stream.produce()
        return [*results, fate(witness), str(stream.files_left)]


def use_gstreamer(prefix: Path | None, folder: str) -> list[str]:
    """Returns the transports that this GStreamer has."""
    os.environ.update(GST_PLUGIN_PATH=str(BUILD / "gstreamer"), GST_REGISTRY=f"{folder}/registry")
    if prefix:
        os.environ.update(LD_LIBRARY_PATH=f"{prefix}/lib",
                          PATH=f"{prefix}/bin:{os.environ['PATH']}")
    print(subprocess.check_output(["gst-inspect-1.0", "--version"], text=True).splitlines()[1])
    found = [name for name, (sink, _) in TRANSPORTS.items()
             if not subprocess.run(["gst-inspect-1.0", "--exists", sink.split()[0]]).returncode]
    for name in TRANSPORTS.keys() - found:
        print(f"{name} is left out: this GStreamer does not have it")
    return found


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gstreamer", type=Path, help="the prefix of another GStreamer to use")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        names = use_gstreamer(options.gstreamer, folder)
        print()
        row("CPU for a frame / latency, in µs", *names)
        row("---", *["--:"] * len(names))
        for size, consumers in ((size, count) for size in SIZES for count in (1, 4)):
            rounds = [[measure(name, size, consumers, options.seconds) for name in names]
                      for _ in range(options.rounds)]
            row(f"{size}, {consumers} consumer{'s' * (consumers > 1)}",
                *(" / ".join(f"{statistics.median(values):.0f}" for values in zip(*results))
                  for results in zip(*rounds)))
        print()
        row("", *names)
        row(*["---"] * (len(names) + 1))
        for cells in zip(("One consumer is stopped for 6 s: the other",
                          "and shared memory grows by",
                          "The producer is killed and restarted: a consumer",
                          "and files left in /dev/shm"), *map(failures, names)):
            row(*cells)


if __name__ == "__main__":
    main()
