"""Video as NumPy arrays, from GStreamer's pooldsink and to its pooldsrc, with no GStreamer here.

    for frame in video.Reader(client, "cam"):
        print(frame.pts, frame.array.mean())

These formats have arrays: GRAY8, GRAY16_LE and _BE; RGB, BGR, and their forms with A or x; AYUV,
YUY2, YVYU and UYVY; and with several planes, I420, YV12, NV12, NV21, Y42B, Y444 and GBR. Times are
in nanoseconds. poolclient_media.h defines the messages.
"""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import time
import weakref
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Self, Sequence

import numpy

from . import _core, lent
from .names import Names

if TYPE_CHECKING:
    from .arrays import Array
    from .client import Client
    from .messages import Message
    from .pool import Pool
    from .slot import Slot

_TYPE, _CAPS_SUFFIX, _MAGIC = "poold-media", "/caps", 0x31444D50
_NONE, _MAX_TIME, _NO_OFFSET = -2**63, 2**61 - 1, 2**64 - 1
_FIRST, _END = 1, 2
_DISCONT, _DELTA = 64, 8192
_MAX_SIDE = 32768
_PATIENCE_WITH_SENDER = 2.0
_LAYOUT = struct.Struct("=4I2Q4q2Q24s6I16s16s2I")
_PER_PLANE = struct.Struct("=4I")


class _Header(NamedTuple):
    magic: int = _MAGIC
    marks: int = 0
    flags: int = 0
    start: int = 0
    stream: int = 0
    caps_id: int = 0
    base: int = 0
    pts: int = _NONE
    dts: int = _NONE
    duration: int = _NONE
    offset: int = _NO_OFFSET
    offset_end: int = _NO_OFFSET
    format: bytes = b""
    width: int = 0
    height: int = 0
    rate_numerator: int = 0
    rate_denominator: int = 0
    planes: int = 0
    spare: int = 0
    offsets: bytes = b""
    strides: bytes = b""
    clip_start: int = 0
    clip_end: int = 0


class _Plane(NamedTuple):
    """The items in a pixel, and how many pixels of the frame it stands for, across and down."""

    items: int = 1
    across: int = 1
    down: int = 1
    dtype: str = "u1"

    def shape(self, width: int, height: int) -> tuple[int, ...]:
        sides = -(-height // self.down), -(-width // self.across)
        return sides if self.items == 1 else (*sides, self.items)


_FORMATS = {name: planes for names, planes in (
    ("GRAY8", [_Plane()]),
    ("GRAY16_LE", [_Plane(dtype="<u2")]),
    ("GRAY16_BE", [_Plane(dtype=">u2")]),
    ("YUY2 YVYU UYVY", [_Plane(2)]),
    ("RGB BGR", [_Plane(3)]),
    ("RGBA BGRA ARGB ABGR RGBx BGRx xRGB xBGR AYUV", [_Plane(4)]),
    ("I420 YV12", [_Plane(), _Plane(1, 2, 2), _Plane(1, 2, 2)]),
    ("NV12 NV21", [_Plane(), _Plane(2, 2, 2)]),
    ("Y42B", [_Plane(), _Plane(1, 2), _Plane(1, 2)]),
    ("Y444 GBR", [_Plane()] * 3),
) for name in names.split()}


def _planes_of(format: str) -> list[_Plane]:
    if format not in _FORMATS:
        raise _core.InvalidError(f"{format or 'a frame that is not raw video'} has no arrays. "
                                 f"These formats do: {' '.join(_FORMATS)}")
    return _FORMATS[format]


def _format_of(header: _Header) -> str:
    return header.format.partition(b"\0")[0].decode(errors="backslashreplace")


def _views(header: _Header, data: Array, kind: type[Array]) -> list[Array]:
    views = []
    for plane, offset, stride in zip(_planes_of(_format_of(header)),
                                     _PER_PLANE.unpack(header.offsets),
                                     _PER_PLANE.unpack(header.strides)):
        shape, item = plane.shape(header.width, header.height), numpy.dtype(plane.dtype).itemsize
        row = shape[1] * plane.items * item
        if not shape[0] or not 0 < row <= stride or \
                offset + stride * (shape[0] - 1) + row > data.size:
            raise _core.InvalidError("the frame's planes do not fit in it")
        views.append(kind(shape, plane.dtype, data, offset,
                          (stride, plane.items * item, item)[:len(shape)]))
    return views


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _lay_out(format: str, width: int, height: int) -> tuple[_Header, int]:
    """The layout that GStreamer would choose, which no element needs to have changed."""
    if not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
        raise _core.InvalidError(f"a side has 1 to {_MAX_SIDE} pixels, unlike {width} x {height}")
    planes, offsets, strides, size = _planes_of(format), [0] * 4, [0] * 4, 0
    even_height = _round_up(height, planes[-1].down)
    for index, plane in enumerate(planes):
        rows, pixels = plane.shape(width, even_height)[:2]
        offsets[index] = size
        strides[index] = _round_up(pixels * plane.items * numpy.dtype(plane.dtype).itemsize, 4)
        size += rows * strides[index]
    if size > 1 << 30:
        raise _core.LimitError(f"the frame has {size} bytes, and a slot at most 1 GiB")
    return _Header(format=format.encode(), width=width, height=height, planes=len(planes),
                   offsets=_PER_PLANE.pack(*offsets), strides=_PER_PLANE.pack(*strides)), size


def _is_whole(number: object, least: int, most: int) -> bool:
    return isinstance(number, (int, numpy.integer)) and least <= int(number) <= most


def _known(time: int) -> int | None:
    return None if time == _NONE else time


class Frame:
    """A frame that has arrived. Its slot is held for as long as it, or an array of it, lives.

    data            its bytes, whatever the stream is
    format          GStreamer's name, such as "RGB", or "" if it is not raw video
    width, height   in pixels
    rate            frames a second, as (numerator, denominator)
    pts, dts        in the producer's running time, or None
    duration        or None
    due_ns          when it is to be shown, by time.monotonic_ns(), or None
    flags           GstBufferFlags
    is_key          whether it decodes by itself
    dropped         how many frames were dropped just before it
    """

    def __init__(self, header: _Header, data: Array, dropped: int) -> None:
        self._header = header
        self.data = data
        self.format, self.width, self.height = _format_of(header), header.width, header.height
        self.rate = header.rate_numerator, header.rate_denominator
        self.pts, self.dts = _known(header.pts), _known(header.dts)
        self.duration = _known(header.duration)
        self.due_ns = None if self.pts is None else header.base + self.pts
        self.flags = header.flags | (_DISCONT if dropped else 0)
        self.is_key = not header.flags & _DELTA
        self.dropped = dropped

    @property
    def planes(self) -> list[Array]:
        """A read-only view of each plane, by row, column and, if there are several, item."""
        return _views(self._header, self.data, numpy.ndarray)

    @property
    def array(self) -> Array:
        """The first plane: all of a packed format such as RGB, or the luma of I420 or NV12."""
        return self.planes[0]

    def __repr__(self) -> str:
        what = f"{self.format} {self.width} x {self.height}" if self.format else "not raw video"
        return f"<poolclient.video.Frame at {self.pts}, {what}>"


class Reader:
    """Subscribes to a stream. Iterating gives its frames until its end. Once `depth` frames are
    queued the oldest is dropped or, with `lossless`, the producer waits."""

    def __init__(self, client: Client, channel: str, *, lossless: bool = False,
                 depth: int = 16) -> None:
        self.channel = client.receiver(
            channel, mode="broadcast", depth=depth, ephemeral=True, spin_us=0, type=_TYPE,
            when_full="wait" if lossless else "drop_oldest")
        self._sequence = 0

    def read(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None at the end of a stream. Another stream may follow."""
        site = _core.here()
        with self.channel.recv_message(timeout, site) as message:
            dropped, self._sequence = message.sequence - self._sequence - 1, message.sequence
            header = self._header_of(message)
            if header.marks & _END:
                return None
            view = message.slot._view(site) if message.slot else memoryview(b"")
            data = numpy.frombuffer(view, numpy.uint8)[header.start:]
            data.flags.writeable = False
            return Frame(header, data, dropped)

    def _header_of(self, message: Message) -> _Header:
        if len(message.header) >= _LAYOUT.size:
            header = _Header(*_LAYOUT.unpack_from(message.header))
            if header.magic == _MAGIC:
                return header
        raise _core.InvalidError(f"a message on {self.channel.name!r} has no poold_media header")

    def caps(self) -> str | None:
        """The caps that a pooldsink has given last, as text, or None."""
        try:
            with self.channel.client.latest(self.channel.name + _CAPS_SUFFIX) as message:
                text = bytes(message.slot.buf).partition(b"\0")[0] if message.slot else b""
        except (_core.NotFoundError, _core.TimeoutError):
            return None
        return text.decode(errors="backslashreplace") or None

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.read, None)

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Writer:
    """Sends raw video, from one thread, in slots of `pool` or of one that it makes. `rate` is in
    frames a second. Leaving its `with` block ends the stream, unless that is by an exception.

    A frame is due when it is sent. With `pts`, the first is, and the others that much later. With
    `like`, it has the times and the rate of a frame that was read.
    """

    def __init__(self, client: Client, channel: str, *, rate: int | tuple[int, int] = 0,
                 pool: Pool | None = None) -> None:
        self._rate = rate if isinstance(rate, tuple) else (rate, 1)
        if not (_is_whole(self._rate[0], 0, 2**31 - 1) and _is_whole(self._rate[1], 1, 2**31 - 1)):
            raise _core.InvalidError(f"{rate} is not a frame rate, which is a whole number or "
                                     "(numerator, denominator)")
        self.channel = client.sender(channel, mode="broadcast", ephemeral=True, spin_us=0,
                                     type=_TYPE)
        self._given_pool = pool
        self._made_pool: tuple[int, Pool] | None = None
        self._begin()
        self._await_sole_sender()

    def _begin(self) -> None:
        self._stream = int.from_bytes(os.urandom(8))
        self._base: int | None = None
        self._count = 0

    def _await_sole_sender(self) -> None:
        """The daemon needs a moment to notice that the last sender has been killed."""
        peers = self.channel.peers
        try:
            while peers.senders > 1:
                peers = self.channel.wait_for_change(peers, _PATIENCE_WITH_SENDER)
        except _core.TimeoutError:
            self.channel.close()
            raise _core.BusyError(f"channel {self.channel.name!r} has a sender already") from None

    def _pool_for(self, size: int) -> Pool:
        if self._given_pool:
            return self._given_pool
        size = _round_up(size, 4096)
        if not self._made_pool or self._made_pool[0] != size:
            name = f"video-{self.channel.name.replace('/', '.'):.44}-{size // 1024}k"
            most = max(16, min(1024, (16 << 30) // size))
            self._made_pool = size, self.channel.client.pool(
                name, ephemeral=True, slot_size=size, slots=1, max_slots=most, reserve=most,
                grow_by=1, max_idle=8, size_class=False)
        return self._made_pool[1]

    def _stamp(self, header: _Header, pts: int | None, like: Frame | None) -> _Header:
        header = header._replace(marks=0 if self._count else _FIRST, offset=self._count,
                                 offset_end=self._count + 1)
        if like:
            of = like._header
            return header._replace(
                flags=like.flags & _DISCONT, stream=of.stream, base=of.base, pts=of.pts,
                duration=of.duration, rate_numerator=like.rate[0], rate_denominator=like.rate[1])
        now, (frames, seconds) = time.monotonic_ns(), self._rate
        if self._base is None:
            self._base = now - (pts or 0)
        return header._replace(
            stream=self._stream, base=self._base, pts=now - self._base if pts is None else pts,
            duration=10**9 * seconds // frames if frames else _NONE, rate_numerator=frames,
            rate_denominator=seconds)

    @contextlib.contextmanager
    def frame(self, format: str, width: int, height: int, *, pts: int | None = None,
              like: Frame | None = None, timeout: float | None = None) -> Iterator[list[Array]]:
        """For `with`: the planes of a new frame to draw in, which is sent at the block's end."""
        if pts is not None and (like or not _is_whole(pts, 0, _MAX_TIME)):
            raise _core.InvalidError(f"pts must be a whole number from 0 to {_MAX_TIME}, and not "
                                     "come with `like`")
        header, size = _lay_out(format, width, height)
        with self._pool_for(size).acquire(timeout) as slot:
            if slot.size < size:
                raise _core.InvalidError(f"the frame has {size} bytes, and a slot only {slot.size}")
            lists = [self._planes_in(slot, header)]  # so that no reference stays here
            planes, given = [weakref.ref(plane) for plane in lists[0]], id(lists[0])
            try:
                yield lists.pop()
            finally:
                block = sys._getframe(2)  # behind contextlib's
                slot._lend([(plane, Names(block, plane, given).are_all, None, lent.HandedOnArray)
                            for plane in planes if plane() is not None])
            self.channel.send_message(slot, _LAYOUT.pack(*self._stamp(header, pts, like)),
                                      size=size, timeout=timeout)
        self._count += 1

    @staticmethod
    def _planes_in(slot: Slot, header: _Header) -> list[Array]:
        return _views(header, numpy.frombuffer(slot._view(None), numpy.uint8), lent.SlotArray)

    def write(self, image: Array | Sequence[Array], format: str = "RGB", *, pts: int | None = None,
              like: Frame | None = None, timeout: float | None = None) -> None:
        """Copies an array, or a list with one for each plane, into a frame and sends that."""
        given = [numpy.asarray(each) for each in
                 (image if isinstance(image, (list, tuple)) else [image])]
        height, width, *_ = *(given[0].shape if given else ()), 0, 0
        wanted: list[Any] = [(plane.shape(width, height), numpy.dtype(plane.dtype).name)
                             for plane in _planes_of(format)]
        found = [(each.shape, each.dtype.name) for each in given]
        if found != wanted:
            raise _core.InvalidError(f"{format} needs the arrays {wanted}, not {found}")
        with self.frame(format, width, height, pts=pts, like=like, timeout=timeout) as planes:
            for plane, source in zip(planes, given):
                plane[...] = source

    def end(self, timeout: float | None = None) -> None:
        """Ends the stream. The next frame begins another."""
        self.channel.send_message(None, _LAYOUT.pack(*_Header(marks=_END, stream=self._stream)),
                                  timeout=timeout)
        self._begin()

    def close(self) -> None:
        """Leaves the channel without ending the stream, so consumers wait for another producer."""
        self.channel.close()
        self._made_pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None and not self.channel.closed:
                self.end()
        finally:
            self.close()
