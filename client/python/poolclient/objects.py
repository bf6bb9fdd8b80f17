"""Objects in slots: pickle's protocol 5, with its buffers copied in once and read in place.

    slots = store(thing, client)                  # one, unless no slot is large enough
    thing = load([slot.buf for slot in slots])    # its arrays are views, which hold the slots

`Encoded` has the steps of store(), for callers that get their slots in another way.

Each slot is a *piece*: a header of 64 bytes, and then up to `room` bytes. An address counts through
the pieces' rooms in order. Address 0 has a table, with the address and length of the pickle and of
each buffer. A buffer starts at a multiple of 64, and spans pieces only if it is larger than one.
"""

from __future__ import annotations

import pickle
import struct
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Iterator, Literal, NamedTuple, Sequence

from . import _core, waiting

if TYPE_CHECKING:
    from .arrays import Array
    from .client import Client
    from .pool import Pool
    from .slot import Slot

_MAGIC, _VERSION = b"POOLDOBJ", 1
_HEADER = struct.Struct("=8sIIIIQQQQ8x")
_ENTRY = struct.Struct("=QQ")
_ALIGN = 64
_LARGEST_SLOT = 1 << 30
_LARGE = 1 << 20  # bytes that are worth copying in C, without the GIL


class Header(NamedTuple):
    magic: bytes
    version: int
    piece: int
    pieces: int
    entries: int
    room: int
    # These tell the pieces of one object from another's, where they travel separately.
    client: int
    thread: int
    serial: int


def is_piece(data: memoryview) -> bool:
    return len(data) >= _HEADER.size and data[:len(_MAGIC)] == _MAGIC


def header_of(piece: memoryview) -> Header:
    if not is_piece(piece):
        raise _core.InvalidError("the slot holds no object: it was not sent by send_object()")
    header = Header(*_HEADER.unpack_from(piece))
    if header.version != _VERSION:
        raise _core.VersionError("the slot's object has a version that this package cannot read")
    return header


# ---- Arrays and tensors ----

def _order_of(array: Array) -> Literal["C", "F"]:
    return "F" if array.flags.fnc else "C"


def _make_array(buffer: memoryview, shape: tuple[int, ...], dtype: Any, order: Literal["C", "F"],
                kind: type[Array]) -> Array:
    import numpy
    return numpy.ndarray.__new__(kind, shape, dtype, buffer, order=order)


def _make_tensor(items: Array, axes: list[int], dtype: Any, requires_grad: bool) -> Any:
    if axes:
        items = items.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return sys.modules["torch"].from_numpy(items).view(dtype).requires_grad_(requires_grad)


def _reduce_tensor(torch: Any, tensor: Any) -> Any:
    if tensor.layout != torch.strided:  # torch keeps each sparse tensor that it unpickles for ever
        return pickle.loads, (pickle.dumps(tensor, 5),)
    if (tensor.device.type != "cpu" or tensor.is_quantized or tensor.is_nested or vars(tensor)
            or any(getattr(tensor, "names", ()))):
        return NotImplemented
    # NumPy lacks some of torch's dtypes, so the items travel as another of the same size.
    carrier = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64,
               16: torch.complex128}[tensor.element_size()]
    items = tensor.detach().resolve_conj().resolve_neg().view(carrier).numpy()
    axes = []
    if not items.flags.forc and all(items.strides):  # it keeps its order, such as channels last
        axes = sorted(range(items.ndim), key=items.strides.__getitem__, reverse=True)
        items = items.transpose(axes)
    return _make_tensor, (items, axes, tensor.dtype, tensor.requires_grad)


class _Pickler(pickle.Pickler):
    """Left to themselves, torch puts every tensor in the pickle, and NumPy each array that is
    strided, or of times, or of a dtype such as bfloat16."""

    def __init__(self, chunks: list[Any], buffers: list[pickle.PickleBuffer]) -> None:
        super().__init__(SimpleNamespace(write=chunks.append), 5, buffer_callback=buffers.append)
        self.arrays: dict[pickle.PickleBuffer, Array] = {}  # by the buffer that stands for each

    def reducer_override(self, thing: Any) -> Any:
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if numpy is None:
            return NotImplemented
        if torch is not None and type(thing) is torch.Tensor:
            return _reduce_tensor(torch, thing)
        if not isinstance(thing, numpy.ndarray) or thing.dtype.hasobject or not thing.nbytes:
            return NotImplemented
        from .conversion import is_plain
        kind = numpy.ndarray if is_plain(thing) else type(thing)
        if kind not in (numpy.ndarray, numpy.recarray):
            return NotImplemented
        stand_in = pickle.PickleBuffer(bytearray())
        self.arrays[stand_in] = numpy.asarray(thing)
        dtype = thing.dtype.char if thing.dtype.isbuiltin == 1 else thing.dtype  # which is slower
        return _make_array, (stand_in, thing.shape, dtype, _order_of(thing), kind)


# ---- Writing ----

def _spans(address: int, length: int, room: int) -> Iterator[tuple[int, slice]]:
    """Each piece that a range of addresses lies in, and where."""
    while length:
        piece, offset = divmod(address, room)
        part = min(length, room - offset)
        yield piece, slice(_HEADER.size + offset, _HEADER.size + offset + part)
        address, length = address + part, length - part


class Encoded:
    """A pickled object, which still refers to its own buffers. `sizes` are the slots that it needs:
    one, until split() is called."""

    sizes: list[int]

    def __init__(self, thing: object) -> None:
        chunks: list[Any] = []
        buffers: list[pickle.PickleBuffer] = []
        pickler = _Pickler(chunks, buffers)
        pickler.dump(thing)
        self._entries: list[list[Any]] = [[memoryview(chunk) for chunk in chunks]]
        self._entries += ([pickler.arrays[buffer] if buffer in pickler.arrays else buffer.raw()]
                          for buffer in buffers)
        self.split(sys.maxsize)

    def split(self, slot_size: int) -> None:
        """Lays the object out in slots of at most `slot_size` bytes."""
        self._room = room = (slot_size - _HEADER.size) // _ALIGN * _ALIGN
        if room <= 0:
            raise _core.LimitError(f"an object needs slots of {_HEADER.size + _ALIGN} bytes or "
                                   f"more, not {slot_size}")
        self._table = [(0, _ENTRY.size * len(self._entries))]
        for sources in self._entries:
            address = -(-sum(self._table[-1]) // _ALIGN) * _ALIGN
            length = sum(source.nbytes for source in sources)
            if length <= room < address % room + length:
                address += -address % room
            self._table.append((address, length))
        ends = {piece: span.stop for address, length in self._table
                for piece, span in _spans(address, length, room)}
        self.sizes = list(ends.values())

    def write(self, pieces: Sequence[memoryview], label: tuple[int, int, int] = (0, 0, 0)) -> None:
        """Copies the object into writable bytes, of at least `sizes`."""
        for number, piece in enumerate(pieces):
            _HEADER.pack_into(piece, 0, _MAGIC, _VERSION, number, len(pieces), len(self._entries),
                              self._room, *label)
        table = memoryview(b"".join(_ENTRY.pack(*entry) for entry in self._table[1:]))
        for (address, _), sources in zip(self._table, [[table], *self._entries]):
            for source in sources:
                _copy(source, [pieces[piece][span]
                               for piece, span in _spans(address, source.nbytes, self._room)])
                address += source.nbytes

    def fill(self, slots: Sequence[Slot], label: tuple[int, int, int] = (0, 0, 0)) -> None:
        """The same for slots, whose sizes it sets. It releases them if it fails."""
        try:
            for slot, size in zip(slots, self.sizes, strict=True):
                slot.size = size
            self.write([slot.buf for slot in slots], label)
        except BaseException:
            release(slots)
            raise

    def choose_pools(self, client: Client, pool: Pool | None = None) -> list[Pool]:
        """Splits the object to fit `pool`, or the largest size class. Gives each piece's pool."""
        self.split((pool or _largest_class(client, self.sizes[0])).slot_size)
        by_size = {size: pool or client._size_class(size) for size in set(self.sizes)}
        return [by_size[size] for size in self.sizes]

    def acquire_one(self, client: Client, pool: Pool | None = None,
                    timeout: float | None = None) -> Slot | None:
        """A slot of `pool`, or of a size class, for the whole object. None if it is too large."""
        if self.sizes[0] > (pool.slot_size if pool else _LARGEST_SLOT):
            return None
        if pool:
            return pool.acquire(timeout)
        try:
            return client.acquire(self.sizes[0], timeout)
        except _core.NotFoundError:
            return None


def _copy(source: Any, targets: list[memoryview]) -> None:
    if not isinstance(source, memoryview):
        order = _order_of(source)
        if len(targets) == 1 and (source.nbytes < _LARGE or not source.flags.forc):
            _make_array(targets[0], source.shape, source.dtype, order, type(source))[...] = source
            return
        source = memoryview(source.ravel(order).view("u1"))
    for target in targets:
        part, source = source[:len(target)], source[len(target):]
        if len(part) < _LARGE:
            target[:] = part
        else:
            _core._copy(target, part)


def _largest_class(client: Client, size: int) -> Pool:
    size, found = min(size, _LARGEST_SLOT), None
    while size <= _LARGEST_SLOT:
        try:
            found = client._size_class(size)
            size = found.slot_size + 1
        except _core.NotFoundError:
            if found:
                break
            if size == 1:
                raise
            size //= 2
    assert found
    return found


def release(slots: Sequence[Slot]) -> None:
    """Releases those that have not been handed on."""
    for slot in slots:
        slot.__exit__()


def acquire_each(pools: Sequence[Pool], timeout: float | None) -> list[Slot]:
    """A slot from each. Every caller takes all that it needs of a pool at once, and goes through
    the pools in the same order, so that no two wait for each other."""
    deadline = waiting.Deadline(timeout)
    names = [pool.name for pool in pools]
    taken: dict[str, list[Slot]] = {}
    try:
        for name, pool in sorted(dict(zip(names, pools)).items()):
            taken[name] = pool.acquire_many(names.count(name), deadline.timeout())
    except BaseException:
        release([slot for slots in taken.values() for slot in slots])
        raise
    return [taken[name].pop() for name in names]


def store(thing: object, client: Client, pool: Pool | None = None,
          timeout: float | None = None) -> list[Slot]:
    """Copies an object into slots of `pool`, or of the size classes."""
    encoded = Encoded(thing)
    slot = encoded.acquire_one(client, pool, timeout)
    slots = [slot] if slot else acquire_each(encoded.choose_pools(client, pool), timeout)
    encoded.fill(slots)
    return slots


# ---- Reading ----

def load(pieces: Sequence[memoryview]) -> Any:
    """Unpickles, which trusts the writer. Buffers are slices of `pieces`, unless they span two."""
    header = header_of(pieces[0])
    if header.piece or header.pieces != len(pieces):
        raise _core.InvalidError(f"the object has {header.pieces} slots, and only some are here")
    damaged = "the slot's object is damaged, or does not fit the slot's size"
    if not header.room or not header.entries:
        raise _core.InvalidError(damaged)

    def read(address: int, length: int) -> memoryview:
        parts = []
        for piece, span in _spans(address, length, header.room):
            if piece >= len(pieces) or span.stop > len(pieces[piece]):
                raise _core.InvalidError(damaged)
            parts.append(pieces[piece][span])
        if len(parts) == 1:
            return parts[0]
        return memoryview((b"" if pieces[0].readonly else bytearray()).join(parts))

    table = _ENTRY.iter_unpack(read(0, _ENTRY.size * header.entries))
    pickled, *buffers = (read(address, length) for address, length in table)
    return pickle.loads(pickled, buffers=buffers)
