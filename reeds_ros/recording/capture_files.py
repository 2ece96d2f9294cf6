"""Reads a pcap, a pcapng or a plain log, gzipped or not, in constant memory."""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from dpkt import UnpackError, pcapng

from reeds_ros.errors import DataError
from reeds_ros.log.files import unreadable

_GZIP = b"\x1f\x8b"
# By the file's first bytes: its byte order, and the nanoseconds in a stamp's unit.
_PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}
_PCAPNG = b"\x0a\x0d\x0d\x0a"
_PCAPNG_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_MAX_RECORD_BYTES = 1 << 24
_MAX_INTERFACES = 1024
_PIECE_BYTES = 1 << 16


class Frame(NamedTuple):
    stamp_ns: int
    interface: int
    link_type: int
    data: bytes


class _Interface(NamedTuple):
    link_type: int
    tick_ns: Fraction
    offset_ns: int


class CaptureFile:
    """Each of `frames` and `pieces` reads the file from its start, and raises DataError.

    After either, `is_cut` says whether the file ends in the middle of something.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_cut = False
        self._magic = b""
        self._offset = 0
        self._report: Callable[[], None] = lambda: None
        if path.exists() and not path.is_file():
            raise DataError(path, "this is not a file")
        with self._opened(lambda _: None) as stream:
            self._magic = stream.read(4)
        if not self.is_cut and not self._magic:
            raise DataError(path, "the file is empty")

    @property
    def has_packets(self) -> bool:
        return self._magic in _PCAP or self._magic == _PCAPNG

    def pieces(self, progress: Callable[[float], None]) -> Iterator[bytes]:
        with self._opened(progress) as stream:
            while piece := stream.read1(_PIECE_BYTES):
                self._offset += len(piece)
                self._report()
                yield piece

    def frames(self, progress: Callable[[float], None]) -> Iterator[Frame]:
        with self._opened(progress) as stream:
            read = self._pcapng_frames if self._magic == _PCAPNG else self._pcap_frames
            for number, frame in enumerate(read(stream)):
                if number % 1024 == 0:
                    self._report()
                yield frame

    @contextmanager
    def _opened(self, progress: Callable[[float], None]) -> Iterator[BufferedIOBase]:
        self._offset = 0
        try:
            with self.path.open("rb") as file:
                size = max(self.path.stat().st_size, 1)
                self._report = lambda: progress(file.tell() / size)
                yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
        except EOFError:
            self.is_cut = True
        except (gzip.BadGzipFile, zlib.error):
            raise self._damaged("its gzip compression is damaged") from None
        except OSError as error:
            raise unreadable(self.path, error) from error

    def _damaged(self, cause: str) -> DataError:
        return DataError(self.path, cause, place=f"byte {self._offset}")

    # dpkt's own readers round stamps to floats, take a cut packet for a whole one, and give every
    # interface of a pcapng the first one's link type.
    def _pcap_frames(self, stream: BufferedIOBase) -> Iterator[Frame]:
        order, unit_ns = _PCAP[self._magic]
        (link_type,) = struct.unpack(f"{order}20xI", _whole(stream.read(24), 24))
        record = struct.Struct(f"{order}IIII")
        self._offset = 24
        while header := stream.read(record.size):
            seconds, fraction, size, _ = record.unpack(_whole(header, record.size))
            if size > _MAX_RECORD_BYTES:
                raise self._damaged("the file is damaged: a packet's length is impossible")
            data = _whole(stream.read(size), size)
            yield Frame(seconds * 10**9 + fraction * unit_ns, 0, link_type & 0xFFFF, data)
            self._offset += record.size + size

    def _pcapng_frames(self, stream: BufferedIOBase) -> Iterator[Frame]:
        interfaces: list[_Interface] = []
        for order, kind, block in self._blocks(stream):
            try:
                if kind == pcapng.PCAPNG_BT_SHB:
                    interfaces = []
                elif kind == pcapng.PCAPNG_BT_IDB and len(interfaces) < _MAX_INTERFACES:
                    interfaces.append(_interface(block, order))
                elif kind in (pcapng.PCAPNG_BT_SPB, pcapng.PCAPNG_BT_PB):
                    raise self._damaged("its packets are of an old kind, or have no times")
                elif kind == pcapng.PCAPNG_BT_EPB:
                    number, high, low, size = struct.unpack_from(f"{order}8xIIII", block)
                    link_type, tick_ns, offset_ns = interfaces[number]
                    stamp_ns = (high << 32 | low) * tick_ns.numerator // tick_ns.denominator
                    yield Frame(stamp_ns + offset_ns, number, link_type, block[28:-4][:size])
            except (UnpackError, struct.error, IndexError, UnicodeError):
                raise self._damaged("the file is damaged: a block makes no sense") from None

    def _blocks(self, stream: BufferedIOBase) -> Iterator[tuple[str, int, bytes]]:
        order = "<"
        while start := stream.read(12):
            if _whole(start, 12)[:4] == _PCAPNG:
                order = _PCAPNG_ORDERS.get(start[8:], order)
            kind, size = struct.unpack_from(f"{order}II", start)
            if not 12 <= size <= _MAX_RECORD_BYTES or size % 4:
                raise self._damaged("the file is damaged: a block's length is impossible")
            block = _whole(start + stream.read(size - 12), size)
            if block[-4:] != block[4:8]:
                raise self._damaged("the file is damaged: a block's two lengths differ")
            yield order, kind, block
            self._offset += size


def _whole(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError
    return data


def _interface(block: bytes, order: str) -> _Interface:
    kinds = {"<": pcapng.InterfaceDescriptionBlockLE, ">": pcapng.InterfaceDescriptionBlock}
    described = kinds[order](block)
    options = {option.code: option.data for option in described.opts}
    is_binary, digits = divmod(options.get(pcapng.PCAPNG_OPT_IF_TSRESOL, b"\x06")[0], 128)
    (offset_s,) = struct.unpack(f"{order}q", options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, bytes(8)))
    tick_ns = Fraction(10**9, (2 if is_binary else 10) ** digits)
    return _Interface(described.linktype, tick_ns, offset_s * 10**9)
