"""Finds what is intact in a segment of ours, without its summary and whatever lies between."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Schema
from zlib_ng import zlib_ng

from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.bag_metadata import qos_text
from reeds_ros.log.files import BufferPool, RangeReader
from reeds_ros.log.mcap_writer import HEADER, LARGE_BYTES, Entries, chunk_head, message_index

_WINDOW_BYTES = 1 << 16
_MAX_DECLARATION_BYTES = 16 << 20
_MAX_ENDING_BYTES = 64 << 20
_METADATA_NAME = b"\x07\x00\x00\x00rosbag2"
# How the records of a schema, a channel, a chunk and the metadata start.
_START = re.compile(
    rb"[\x03\x04].{3}\x00{5}(?:..)?..[^\x00].\x00\x00[^\x00]"
    rb"|\x06.{4}\x00{4}.{16}(.{4}\x00{4}).{4}\x00{4}\1\x05"
    rb"|\x0c.{4}\x00{4}" + _METADATA_NAME,
    re.DOTALL,
)


class FoundMessage(NamedTuple):
    channel: int
    sequence: int
    stamp_ns: int
    data: memoryview


@dataclass(frozen=True)
class Found:
    """A range of the file. As it is, the header or the ending, which hold no data."""

    offset: int
    end: int


@dataclass(frozen=True)
class Declaration(Found):
    record: Schema | Channel


@dataclass(frozen=True)
class FoundChunk(Found):
    """Its messages are right. If it is `exact`, so are its head and the indexes after it."""

    exact: bool
    size: int
    crc: int
    entries: Entries
    messages: list[FoundMessage]

    @property
    def repeats(self) -> bool:
        return not any(message.sequence for message in self.messages)


def scan(path: Path, *, skim: bool = False) -> Iterator[Found]:
    """In order of offset. To `skim` is to trust a large message's index, and read no data of it."""
    with RangeReader(path, BufferPool()) as file:
        position = 0
        if HEADER.startswith(head := _read(file, 0, len(HEADER))):
            yield Found(0, position := len(head))
        while position < file.size:
            found = _record_at(file, position, skim)
            if found:
                yield found
            # The ending holds the declarations once more.
            inside = found is None or type(found) is Found
            position = found.end if found and not inside else _next_start(file, position + 1)


def intact_start(path: Path) -> Iterator[Declaration | FoundChunk]:
    """The records up to the ending, or up to the first byte that is not as it was written."""
    if not path.exists():
        return
    with RangeReader(path, BufferPool()) as file:
        if _read(file, 0, len(HEADER)) != HEADER:
            return
        found = _record_at(file, len(HEADER), skim=False)
        while isinstance(found, Declaration) or (isinstance(found, FoundChunk) and found.exact):
            yield found
            found = _record_at(file, found.end, skim=False)


def _read(file: RangeReader, offset: int, size: int) -> bytes:
    """As much as there is."""
    return bytes(file.read(offset, min(size, file.size - offset))) if offset < file.size else b""


def _next_start(file: RangeReader, position: int) -> int:
    for offset in range(position, file.size, _WINDOW_BYTES):
        window = _read(file, offset, _WINDOW_BYTES + layout.CHUNK_HEAD_BYTES + 1)
        if window.count(0) < len(window) and (match := _START.search(window)):
            return offset + match.start()
    return file.size


def _record_at(file: RangeReader, offset: int, skim: bool) -> Found | None:
    head = _read(file, offset, layout.CHUNK_HEAD_BYTES + layout.MESSAGE.size)
    try:
        opcode, length = layout.RECORD.unpack_from(head)
        if opcode == Opcode.METADATA and head.startswith(_METADATA_NAME, layout.RECORD.size):
            before, magic, _ = _read(file, offset, _MAX_ENDING_BYTES).partition(layout.MAGIC)
            return Found(offset, offset + len(before) + len(magic))
        if offset + layout.RECORD.size + length > file.size:
            return None
        if opcode == Opcode.CHUNK:
            return _chunk(file, offset, head, skim)
        if opcode in (Opcode.SCHEMA, Opcode.CHANNEL) and length <= _MAX_DECLARATION_BYTES:
            return _declaration(offset, _read(file, offset, layout.RECORD.size + length))
    except (McapError, ValueError, struct.error):
        pass
    return None


def _declaration(offset: int, data: bytes) -> Declaration | None:
    """These have no checksum, but they are text, in which a zeroed byte shows."""
    stream = ReadDataStream(BytesIO(data[layout.RECORD.size :]))
    record: Schema | Channel = (Schema if data[0] == Opcode.SCHEMA else Channel).read(stream)
    if isinstance(record, Schema):
        texts = [record.name, record.encoding, record.data.decode()]
    else:
        qos = record.metadata.get("offered_qos_profiles")
        if qos not in (qos_text(False), qos_text(True)) or not record.schema_id:
            return None
        texts = [record.topic, record.message_encoding, *record.metadata, *record.metadata.values()]
    if not record.id or "\0" in "".join(texts) or layout.packed(record) != data:
        return None
    return Declaration(offset, offset + len(data), record)


def _chunk(file: RangeReader, offset: int, head: bytes, skim: bool) -> FoundChunk | None:
    _, length, _, _, size, crc, _ = layout.CHUNK.unpack_from(head)
    start = offset + layout.CHUNK_HEAD_BYTES
    if not size or start + size != offset + layout.RECORD.size + length:
        return None
    first = layout.RECORD.unpack_from(head, layout.CHUNK_HEAD_BYTES)
    skimmed = skim and size >= LARGE_BYTES and first == (Opcode.MESSAGE, size - layout.RECORD.size)
    body = memoryview(head)[layout.CHUNK_HEAD_BYTES :] if skimmed else file.read(start, size)
    if not skimmed and zlib_ng.crc32(body) != crc:
        return None
    entries: Entries = {}
    messages, position = [], 0
    while position < size:
        _, length, channel, sequence, stamp_ns, _ = layout.MESSAGE.unpack_from(body, position)
        end = position + layout.RECORD.size + length
        data = body[position + layout.MESSAGE.size : end]
        messages.append(FoundMessage(channel, sequence, stamp_ns, data))
        entries.setdefault(channel, []).append((stamp_ns, position))
        position = end
    indexes = b"".join(message_index(*item) for item in entries.items())
    exact = head.startswith(chunk_head(entries, size, crc))
    exact = exact and _read(file, start + size, len(indexes)) == indexes
    if skimmed and not exact:
        return _chunk(file, offset, head, skim=False)
    end = min(start + size + len(indexes), file.size)
    return FoundChunk(offset, end, exact, size, crc, entries, messages)
