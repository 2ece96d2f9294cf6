"""Reads the summary at the end of an MCAP file: its channels, and where each chunk is."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.files import RangeReader
from reeds_ros.log.messages import Definition
from reeds_ros.log.streams import MAX_STAMP_NS

MAX_SUMMARY_BYTES = 256 << 20

_PARSED: dict[int, Any] = {
    Opcode.SCHEMA: records.Schema,
    Opcode.CHANNEL: records.Channel,
    Opcode.STATISTICS: records.Statistics,
}
# Of a chunk index: before its channels, each of those, and after them.
_SPAN, _CHANNEL, _AFTER = struct.Struct("<QQQQI"), struct.Struct("<HQ"), struct.Struct("<QI")
_SIZES = struct.Struct("<QQ")
_UNINDEXED = "has no full index of its messages"


class NoIndexError(DataError):
    """The file may still be read from its start."""


class Chunk(NamedTuple):
    """`size` is that of its records once unpacked. Its message indexes follow it in the file.

    A `bare` one is just a range of the file, whose messages are in no chunk.
    """

    start_ns: int
    offset: int
    end_ns: int
    length: int
    size: int
    compression: str
    channels: tuple[int, ...]
    index_length: int
    messages: int
    bare: bool = False


@dataclass(frozen=True)
class Summary:
    """`channels` maps an id to its topic and type. `chunks` are in order of start time.

    Only one that was built by reading the whole file has `stamps`, by chunk offset and channel,
    and a `flaw` if that file was never closed.
    """

    offset: int
    crc: int
    ours: bool
    channels: dict[int, tuple[str, str]]
    counts: dict[int, int]
    definitions: dict[str, Definition]
    chunks: list[Chunk]
    stamps: Mapping[int, Mapping[int, Sequence[int]]] | None = None
    flaw: str | None = None


def read_summary(path: Path) -> Summary:
    with RangeReader(path) as file:
        head = bytes(file.read(0, min(file.size, 64)))
        offset, crc = _read_footer(file, head)
        data = file.read(offset, file.size - offset)
    ours = layout.LIBRARY.encode() in head
    body = data[: -layout.FOOTER.size]
    # Zero stands for "no checksum" in other programs' files.
    if (crc or ours) and zlib_ng.crc32(data[: len(body) + layout.FOOTER_CHECKED_BYTES]) != crc:
        raise DataError(path, "the summary is corrupt: wrong checksum", place=f"byte {offset}")
    found = _parse(path, offset, body)
    # A summary need not repeat the schemas and channels.
    schema_ids = {0, *(schema.id for schema in found[Opcode.SCHEMA])}
    if any(channel.schema_id not in schema_ids for channel in found[Opcode.CHANNEL]):
        raise NoIndexError(path, "the summary leaves out a schema", place=f"byte {offset}")
    channels, definitions = declarations(path, found[Opcode.SCHEMA], found[Opcode.CHANNEL])
    chunks = sorted(_checked(path, offset, chunk) for chunk in found[Opcode.CHUNK_INDEX])
    counts = _counts(path, found[Opcode.STATISTICS], chunks)
    if not counts.keys() <= channels.keys():
        raise NoIndexError(path, "the summary leaves out a channel", place=f"byte {offset}")
    return Summary(offset, crc, ours, channels, counts, definitions, chunks)


def declarations(
    path: Path, schemas: Iterable[records.Schema], declared: Iterable[records.Channel]
) -> tuple[dict[int, tuple[str, str]], dict[str, Definition]]:
    """A summary's `channels` and `definitions`."""
    by_id = {schema.id: schema for schema in schemas}
    channels, definitions = {}, {}
    for channel in declared:
        schema = by_id.get(channel.schema_id)
        if channel.message_encoding != "cdr" or schema is None:
            how = channel.message_encoding if schema else "messages of no stated type"
            raise DataError(path, f"is not ROS 2 data: {channel.topic} holds {how}, not CDR")
        channels[channel.id] = (channel.topic, schema.name)
        type_hash = channel.metadata.get("topic_type_hash", "")
        text = schema.data.decode(errors="replace")
        definitions[schema.name] = Definition(text, schema.encoding, type_hash)
    return channels, definitions


def _read_footer(file: RangeReader, head: bytes) -> tuple[int, int]:
    if not layout.MAGIC.startswith(head[: len(layout.MAGIC)]):
        raise DataError(file.path, "is not an MCAP file, or its start is corrupt", place="byte 0")
    start = file.size - layout.FOOTER.size
    footer = file.read(start, layout.FOOTER.size) if start > 0 else bytes(layout.FOOTER.size)
    opcode, _, offset, _, crc, magic = layout.FOOTER.unpack(footer)
    if magic != layout.MAGIC or opcode != Opcode.FOOTER:
        cause = "the file is truncated or was never closed: it ends without a footer"
        # Ours have `reeds recover`, which also accounts for what was lost.
        kind = DataError if layout.LIBRARY.encode() in head else NoIndexError
        raise kind(file.path, cause, place=f"byte {file.size}")
    if offset == 0:
        raise NoIndexError(file.path, _UNINDEXED)
    # Looks before it reads, since a damaged offset would have most of the file read.
    plausible = 0 <= start - offset <= MAX_SUMMARY_BYTES
    if plausible:
        _, length = layout.RECORD.unpack(file.read(offset, layout.RECORD.size))
        plausible = length <= file.size - offset
    if not plausible:
        raise DataError(file.path, "the footer or summary is corrupt", place=f"byte {start}")
    return offset, crc


def _parse(path: Path, offset: int, body: memoryview) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {opcode: [] for opcode in (*_PARSED, Opcode.CHUNK_INDEX)}
    chunk_index = int(Opcode.CHUNK_INDEX)
    position = 0
    try:
        while position < len(body):
            opcode, length = layout.RECORD.unpack_from(body, position)
            start = position + layout.RECORD.size
            if opcode == 0 or start + length > len(body):
                raise ValueError
            if opcode == chunk_index:
                found[opcode].append(_chunk(body[start : start + length]))
            elif opcode in _PARSED:
                stream = ReadDataStream(BytesIO(body[start : start + length]))
                found[opcode].append(_PARSED[opcode].read(stream))
            position = start + length
    except (McapError, ValueError, struct.error) as error:
        place = f"byte {offset + position}"
        raise DataError(path, "a record of the summary is corrupt", place=place) from error
    return found


def _chunk(index: memoryview) -> Chunk:
    """A seek reads a thousand of these for each camera, and the library takes thrice as long."""
    start_ns, end_ns, offset, length, channel_bytes = _SPAN.unpack_from(index)
    after = _SPAN.size + channel_bytes
    channels = tuple(dict(_CHANNEL.iter_unpack(index[_SPAN.size : after])))
    index_length, name_bytes = _AFTER.unpack_from(index, after)
    name_end = after + _AFTER.size + name_bytes
    name, (_, size) = (
        str(index[after + _AFTER.size : name_end], "utf-8"),
        _SIZES.unpack_from(index, name_end),
    )
    count = (index_length - len(channels) * layout.INDEX.size) // layout.INDEX_ENTRY.size
    return Chunk(start_ns, offset, end_ns, length, size, name, channels, index_length, count)


def _checked(path: Path, summary_offset: int, chunk: Chunk) -> Chunk:
    if (
        chunk.offset + chunk.length + chunk.index_length > summary_offset
        or chunk.length < layout.CHUNK_HEAD_BYTES
        or (chunk.messages and not chunk.start_ns <= chunk.end_ns <= MAX_STAMP_NS)
        or chunk.messages < len(chunk.channels)
    ):
        raise DataError(path, "the list of chunks is corrupt", place=f"byte {summary_offset}")
    if chunk.size > layout.MAX_CHUNK_BYTES:
        cause = f"a chunk of {chunk.size} bytes is corrupt, or over the limit of 2 GiB"
        raise DataError(path, cause, place=f"byte {chunk.offset}")
    return chunk


def _counts(
    path: Path, statistics: list[records.Statistics], chunks: list[Chunk]
) -> dict[int, int]:
    indexed = sum(chunk.messages for chunk in chunks)
    counts: dict[int, int] = statistics[0].channel_message_counts if statistics else {}
    if not statistics or (statistics[0].message_count and not (indexed and counts)):
        raise NoIndexError(path, _UNINDEXED)
    if not indexed == statistics[0].message_count == sum(counts.values()):
        raise DataError(
            path,
            f"the summary is corrupt: it declares {statistics[0].message_count} messages, "
            f"{sum(counts.values())} by topic, and indexes {indexed}",
        )
    return counts
