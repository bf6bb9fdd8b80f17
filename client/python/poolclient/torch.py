"""PyTorch's DataLoader, with its workers' batches in a pool instead of /dev/shm.

    from poolclient.torch import DataLoader

torch does all but the carrying. In a worker, the collate function is wrapped, so that each large
tensor is stacked in, or copied to, a slot of its own. The rest of the batch is pickled, with a
ticket for each slot, and unpickling that in the trainer gives the batch. The tickets are tied to a
client that lasts as long as the loader's iterator.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import mmap
import multiprocessing
import os
import pickle
import sys
import threading
import warnings
import weakref
from multiprocessing import reduction, util
from typing import Any, Callable, Iterator, Sequence, TypeVar

import torch
import torch.utils.data
from torch.utils.data._utils import collate

from . import _core, objects
from .client import Client, connect_keeper
from .private import connect_or_local, connect_private
from .slot import Slot

Sample = TypeVar("Sample", covariant=True)
Memory = Slot | bytearray

_LEAST_FOR_A_SLOT = 16 << 10  # in bytes; less is quicker through the pipe


class DataLoader(torch.utils.data.DataLoader[Sample]):  # type: ignore[misc]
    """torch.utils.data.DataLoader, with the same arguments and batches. It uses the daemon that
    connect() finds, or else a private one."""

    _trainer: _Trainer | None = None

    def _get_iterator(self) -> Any:
        if not self.num_workers:
            return super()._get_iterator()
        self._trainer = self._trainer or _Trainer()
        # The loader's own collate_fn stays the program's, since frameworks read and rebuild it.
        twin = copy.copy(self)
        twin.collate_fn, keeping = self._trainer.wrap(self.collate_fn)
        twin.worker_init_fn = functools.partial(_start_worker, self.worker_init_fn)
        iterator = super(DataLoader, twin)._get_iterator()
        iterator._poolclient = self._trainer, keeping
        return iterator


# ---- Tensors and arrays on given memory ----

def _buffer_of(memory: Memory) -> Any:
    return memory.buf if isinstance(memory, Slot) else memory


def _make_tensor(buffer: Any, dtype: torch.dtype, shape: Sequence[int],
                 strides: Sequence[int]) -> torch.Tensor:
    if not len(buffer):
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    return torch.frombuffer(buffer, dtype=dtype).as_strided_(shape, strides)


def _make_array(buffer: Any, dtype: Any, shape: tuple[int, ...], order: Any) -> Any:
    import numpy
    return numpy.ndarray(shape, dtype, buffer, order=order)


def _packed_strides(shape: Sequence[int], fastest_first: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in fastest_first:
        strides[axis] = step
        step *= shape[axis] or 1
    return strides


def _strides_like(tensor: torch.Tensor) -> Sequence[int]:
    """Strides without gaps, in the tensor's own order, such as channels last."""
    strides: Sequence[int] = tensor.stride()
    if tensor.is_contiguous():
        return strides
    return _packed_strides(tensor.shape, sorted(
        range(len(strides)), key=lambda axis: (strides[axis] or sys.maxsize, -axis)))


def _is_plain(thing: object) -> bool:
    """Whether it is a tensor that is nothing but its bytes. The others are left to torch."""
    return (type(thing) is torch.Tensor and thing.is_cpu and thing.layout is torch.strided
            and not (thing.requires_grad or thing.is_quantized or thing.is_nested
                     or any(getattr(thing, "names", ()))))


# ---- In a worker ----

class _Packer(reduction.ForkingPickler):
    """Makes one batch, and packs it for the trainer."""

    def __init__(self, client: Client) -> None:
        self._pickled = io.BytesIO()
        super().__init__(self._pickled, 5, True, self._is_in_band)  # type: ignore[call-arg]
        self._client = client
        self._stacked: dict[int, Slot] = {}  # by address
        self._stand_ins: dict[pickle.PickleBuffer, Slot] = {}
        self._carried: list[Slot] = []  # in the pickle's order
        self.slots: list[Slot] = []
        self.trouble: str | None = None

    def _allocate(self, size: int) -> Memory:
        if size >= _LEAST_FOR_A_SLOT:
            try:
                slot = self._client.acquire(size, 0)  # a wait could be for batches that are kept
            except _core.Error as error:
                self.trouble = str(error)
            else:
                self.slots.append(slot)
                slot.size = size
                # Each epoch's workers map the slots anew. A fault on reading maps 16 pages, and
                # one on writing only 1.
                slot.buf[::16 * mmap.PAGESIZE].tobytes()
                return slot
        return bytearray(size)

    def stack(self, samples: Sequence[torch.Tensor], **options: Any) -> Any:
        """Takes the place of torch's collate_tensor_fn, which stacks into /dev/shm."""
        first = samples[0]
        if not _is_plain(first):
            return collate.collate_tensor_fn(samples, **options)
        shape = (len(samples), *first.shape)
        memory = self._allocate(len(samples) * first.numel() * first.element_size())
        out = _make_tensor(_buffer_of(memory), first.dtype, shape,
                           _packed_strides(shape, range(len(shape))[::-1]))
        if isinstance(memory, Slot):
            self._stacked[out.data_ptr()] = memory
        return torch.stack(samples, 0, out=out)

    def reducer_override(self, thing: Any) -> Any:
        if _is_plain(thing):
            return self._reduce_tensor(thing)
        numpy = sys.modules.get("numpy")
        if not numpy or type(thing) is not numpy.ndarray or thing.dtype.hasobject:
            return NotImplemented
        memory = self._allocate(thing.nbytes)
        layout = thing.dtype, thing.shape, "F" if thing.flags.fnc else "C"
        _make_array(_buffer_of(memory), *layout)[...] = thing
        return _make_array, (self._stand_in(memory), *layout)

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        memory: Memory | None = self._stacked.get(tensor.data_ptr())
        size = tensor.numel() * tensor.element_size()
        if (isinstance(memory, Slot) and memory.size == size
                and not (tensor.is_conj() or tensor.is_neg())):
            del self._stacked[tensor.data_ptr()]
            strides: Sequence[int] = tensor.stride()
        else:
            memory, strides = self._allocate(size), _strides_like(tensor)
            _make_tensor(_buffer_of(memory), tensor.dtype, tensor.shape, strides).copy_(tensor)
        return _make_tensor, (self._stand_in(memory), tensor.dtype, tuple(tensor.shape), strides)

    def _stand_in(self, memory: Memory) -> Any:
        if isinstance(memory, bytearray):
            return memory
        stand_in = pickle.PickleBuffer(bytearray())
        self._stand_ins[stand_in] = memory
        return stand_in

    def _is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if slot := self._stand_ins.get(buffer):
            self._carried.append(slot)
        return slot is None

    def _offer(self, slot: Slot, keeper: int) -> int | bytearray:
        try:
            return slot.offer(keeper=keeper)
        except _core.ViewError:  # the collate function has kept the tensor, and may write to it
            memory = self._allocate(slot.size)
            _buffer_of(memory)[:] = slot.buf
            return memory.offer(keeper=keeper) if isinstance(memory, Slot) else memory

    def pack(self, make: Callable[[], object], keeper: int) -> tuple[bytes, list[int | bytearray]]:
        try:
            with _stacking_by(self.stack):
                self.dump(make())
            self.clear_memo()  # it has the last references to the batch's tensors
            return self._pickled.getvalue(), [self._offer(slot, keeper) for slot in self._carried]
        finally:
            objects.release(self.slots)
            self._pickled.close()


@contextlib.contextmanager
def _stacking_by(function: Callable[..., Any]) -> Iterator[None]:
    """This is torch's way to extend default_collate, so it serves functions that call that too."""
    functions = collate.default_collate_fn_map
    before = functions[torch.Tensor]
    functions[torch.Tensor] = function if before is collate.collate_tensor_fn else before
    try:
        yield
    finally:
        functions[torch.Tensor] = before


class _Parcel:
    """What a worker puts on torch's queue. It comes off it as the batch."""

    def __init__(self, *contents: object) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, self._contents


class _Collate:
    def __init__(self, function: Callable[[Any], object], client: Client, keeper: int,
                 trainer: int) -> None:
        self._function, self._client = function, client
        self._keeper, self._trainer = keeper, trainer

    def __call__(self, samples: Any) -> _Parcel:
        packer = _Packer(self._client)
        pickled, parts = packer.pack(lambda: self._function(samples), self._keeper)
        return _Parcel(self._trainer, pickled, parts, packer.trouble)


def _start_worker(programs_own: Callable[[int], object] | None, number: int) -> None:
    trainer = multiprocessing.parent_process()
    assert trainer
    util.Finalize(None, _leave_if_orphaned, (os.getppid(),), exitpriority=0)
    if trainer.pid != os.getppid():
        threading.Thread(target=_leave_with, args=(trainer,), daemon=True).start()
    if programs_own is not None:
        programs_own(number)


def _leave_with(trainer: multiprocessing.process.BaseProcess) -> None:
    """torch watches a worker's parent. If that is a fork server, each waits for the other."""
    trainer.join()
    os._exit(0)


def _leave_if_orphaned(parent: int) -> None:
    """A worker whose trainer was killed would wait for ever to flush its queue into a full pipe."""
    if os.getppid() != parent:
        os._exit(0)


# ---- In the trainer ----

_trainers: weakref.WeakValueDictionary[int, _Trainer] = weakref.WeakValueDictionary()  # by id()
_claimed: set[weakref.ref[Slot]] = set()


def _connect() -> Client:
    client = connect_or_local()
    try:
        client.keeper()
    except _core.UnknownMethodError:  # a daemon that is too old to tie tickets
        return connect_private()
    return client


class _Trainer:
    """A loader's own end. Its client lasts across epochs, so that the slots stay mapped."""

    def __init__(self) -> None:
        self.client = _connect()
        self.has_warned = False
        _trainers[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def wrap(self, function: Callable[[Any], object]) -> tuple[_Collate, Client]:
        """The collate function for one iterator's workers, and the keeper of their tickets."""
        try:
            self.client.keeper()
        except ConnectionError:  # its daemon has ended since the last epoch
            self.client = _connect()
        keeping = connect_keeper(self.client)
        return _Collate(function, self.client, keeping.keeper(), id(self)), keeping


def _claim(client: Client, ticket: int) -> memoryview:
    slot = client.claim(ticket)
    _claimed.add(weakref.ref(slot, _claimed.discard))
    return slot.buf


def _unpack(trainer_id: int, pickled: bytes, parts: list[int | bytearray],
            trouble: str | None) -> Any:
    trainer = _trainers[trainer_id]
    buffers = [_claim(trainer.client, part) if isinstance(part, int) else part for part in parts]
    if trouble and not trainer.has_warned:
        trainer.has_warned = True
        warnings.warn("poolclient's DataLoader has no slot for a batch, so such batches are copied "
                      f"into ordinary memory, which is slower: {trouble}", RuntimeWarning)
    return pickle.loads(pickled, buffers=buffers)


# ---- Forks ----

class _Forking(threading.local):
    """A child that inherits a batch may use it after the trainer has dropped it. So the trainer
    holds those slots until the child, and its own children, have closed a pipe by ending."""

    pending: tuple[list[Slot], int, int] | None = None

    def before(self) -> None:
        slots = [slot for weak in _claimed.copy() if (slot := weak()) is not None and slot._views]
        if slots:
            self.pending = slots, *os.pipe()

    def in_parent(self) -> None:
        if self.pending:
            (slots, reader, writer), self.pending = self.pending, None
            os.close(writer)
            threading.Thread(target=_hold_until_closed, args=(slots, reader), daemon=True).start()

    def in_child(self) -> None:
        _claimed.clear()
        if self.pending:
            (_, reader, _), self.pending = self.pending, None
            os.close(reader)


def _hold_until_closed(slots: list[Slot], reader: int) -> None:
    os.read(reader, 1)
    os.close(reader)
    slots.clear()


_forking = _Forking()
os.register_at_fork(before=_forking.before, after_in_parent=_forking.in_parent,
                    after_in_child=_forking.in_child)
