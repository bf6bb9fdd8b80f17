"""The sample program of the loader-* and ref-* rows. It takes KEY=VALUE words, as the C ones do.

`figure=cpu` is the CPU time of this process and all below it, the daemon included, and
`figure=wall` the time that passes. Both are for each batch or task, after a warm-up.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import itertools
import multiprocessing
import os
import resource
import sys
import time
from multiprocessing import shared_memory
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy
import poolclient

WORDS = {"daemon": "", "folder": "", "first_cpu": "0", "second_cpu": "1", "ms": "40",
         "shape": "images", "by": "poold", "figure": "cpu", "epoch": "100000"}
BATCH = 64
TASK_ITEMS = (32 << 20) // 8
Step = Callable[[], None]


def family(pid: int) -> Iterator[int]:
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family(int(child))


def cpu_clocks() -> list[int]:
    clocks = []
    for pid in family(os.getpid()):
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            sys.exit(f"process {pid} has no CPU clock")
        clocks.append(clock.value)
    if len(clocks) < 3:
        sys.exit("the kernel does not list a process's children")
    return clocks


def cpu_ns() -> float:
    """It includes the children that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(map(time.clock_gettime_ns, cpu_clocks())) + (ended.ru_utime + ended.ru_stime) * 1e9


def time_steps(step: Step, warm_up: int, count: int) -> float:
    for _ in range(warm_up):
        step()
    clock: Callable[[], float] = cpu_ns if WORDS["figure"] == "cpu" else time.monotonic_ns
    start = clock()
    for _ in range(count):
        step()
    return (clock() - start) / count


# ---- Loaders ----

class Samples:
    """Decoded images in memory. Augmenting one crops, flips, converts and normalizes it."""

    def __init__(self, shape: str) -> None:
        import torch
        self.shape = shape
        self.mean, self.deviation = torch.full((3, 1, 1), 0.45), torch.full((3, 1, 1), 0.22)
        sizes = {"images": (3, 224, 224), "augmented": (3, 256, 256), "tiny": (16,)}[shape]
        samples = torch.rand(BATCH, *sizes)
        self.samples = list(samples.mul(255).byte() if shape == "augmented" else samples)

    def __len__(self) -> int:
        return BATCH * int(WORDS["epoch"])

    def __getitem__(self, index: int) -> tuple[Any, int]:
        sample = self.samples[index % BATCH]
        if self.shape == "augmented":
            top, left, flips = numpy.random.randint((33, 33, 2))
            sample = sample[:, top:top + 224, left:left + 224]
            sample = (sample.flip(2) if flips else sample).float().div_(255)
            sample = sample.sub_(self.mean).div_(self.deviation)
        return sample, index


def time_loader() -> float:
    import torch
    from poolclient.torch import DataLoader
    is_tiny, expected = WORDS["shape"] == "tiny", 0

    def step() -> None:
        nonlocal expected
        samples, labels = next(batches)
        # A word of every page is read, as a copy to a device would.
        if int(labels[0]) != expected or not samples.view(-1)[::1024].ne(0).any():
            sys.exit(f"batch {int(labels[0])} came instead of {expected}, or is empty")
        expected = (expected + len(labels)) % len(loader.dataset)

    torch.set_num_threads(1)
    kind = {"poold": DataLoader, "torch": torch.utils.data.DataLoader}[WORDS["by"]]
    loader = kind(Samples(WORDS["shape"]), 8 if is_tiny else BATCH, num_workers=2,
                  multiprocessing_context="fork")
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    return time_steps(step, 100, 1000) if is_tiny else time_steps(step, 30, 60)


# ---- Executors ----

def probe(array: Any) -> int:
    """Reads a word of every page."""
    return int(array[::512].sum())


def probe_ref(ref: Any) -> int:
    return probe(ref.get())


@functools.cache
def attached(name: str) -> shared_memory.SharedMemory:
    return shared_memory.SharedMemory(name)


def probe_block(name: str) -> int:
    return probe(numpy.ndarray(TASK_ITEMS, numpy.int64, attached(name).buf))


def time_tasks(stack: contextlib.ExitStack, client: Any) -> float:
    def by_block() -> Any:
        numpy.ndarray(TASK_ITEMS, numpy.int64, block.buf)[:] = array
        return executor.submit(probe_block, block.name)

    def step() -> None:
        array[0] += 1
        if submit().result() != array[0] + rest:
            sys.exit("a task read the wrong array")

    array = numpy.arange(TASK_ITEMS, dtype=numpy.int64)
    rest = probe(array)
    if WORDS["by"] == "block":
        block = shared_memory.SharedMemory(create=True, size=array.nbytes)
        stack.callback(block.unlink)
    executor = stack.enter_context(
        concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")))
    submit = {"poold": lambda: executor.submit(probe_ref, client.put(array)),
              "pickle": lambda: executor.submit(probe, array), "block": by_block}[WORDS["by"]]
    return time_steps(step, 4, 12) if WORDS["by"] == "pickle" else time_steps(step, 40, 200)


def measure() -> float:
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(poolclient.local()) if WORDS["by"] == "poold" else None
        figure = time_tasks(stack, client) if WORDS["shape"] == "task" else time_loader()
    return figure


if __name__ == "__main__":
    for word in sys.argv[1:]:
        key, _, value = word.partition("=")
        if key not in WORDS:
            sys.exit(f"unknown parameter {word!r}")
        WORDS[key] = value
    os.sched_setaffinity(0, [int(WORDS["first_cpu"]), int(WORDS["second_cpu"])])
    print(measure())
