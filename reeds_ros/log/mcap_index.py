"""Indexes, in memory, another program's MCAP file that has no index or was never closed."""

import os
import struct
from array import array
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.compression import unpacked_chunk
from reeds_ros.log.files import unreadable
from reeds_ros.log.mcap_summary import MAX_SUMMARY_BYTES, Chunk, Summary, declarations
from reeds_ros.log.streams import MAX_STAMP_NS

# Messages outside any chunk are read in batches of about this size.
_BATCH_BYTES = 1 << 20
_FAULTS = (McapError, ValueError, struct.error)


def build_summary(path: Path) -> Summary:
    """Reads the file once. One that was never closed is taken up to its first broken record."""
    index = _Index()
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - layout.FOOTER.size))
            tail = file.read()
            closed = tail.endswith(layout.MAGIC) and tail[0] == Opcode.FOOTER
            end, fault = index.walk(file, size, closed)
    except OSError as error:
        raise unreadable(path, error) from error
    if closed and fault:
        raise DataError(path, f"a record is corrupt: {fault}", place=f"byte {end}")
    found = sum(index.counts.values())
    if index.declared not in (None, found):
        raise DataError(path, f"declares {index.declared} messages, but holds {found}")
    channels, definitions = declarations(path, index.schemas.values(), index.channels.values())
    flaw = None
    if not closed:
        flaw = f"was never closed, or is truncated: {found} messages are read from it"
        flaw += f", and its last {size - end} bytes are left out" if end < size else ""
    facts = channels, index.counts, definitions, sorted(index.chunks)
    return Summary(index.data_end, 0, False, *facts, index.stamps, flaw)


class _Index:
    def __init__(self) -> None:
        self.schemas: dict[int, records.Schema] = {}
        self.channels: dict[int, records.Channel] = {}
        self.counts: dict[int, int] = {}
        self.chunks: list[Chunk] = []
        self.stamps: dict[int, dict[int, array[int]]] = {}
        self.declared: int | None = None
        self.data_end = 0
        self._batch: dict[int, array[int]] = {}
        self._batch_start = self._batch_end = 0

    def walk(self, file: BinaryIO, size: int, closed: bool) -> tuple[int, str | None]:
        """Where the whole records end, and what is wrong there unless it is the file's end."""
        offset, fault = min(len(layout.MAGIC), size), None
        while offset < size:
            if self.data_end and not closed:  # half a summary says nothing new, and may be wrong
                offset = size
                break
            file.seek(offset)
            try:
                offset = self._record(file, offset, size)
            except _FAULTS as error:
                fault = str(error) or "it cannot be parsed"
                break
        self._end_batch()
        return offset, fault

    def _record(self, file: BinaryIO, offset: int, size: int) -> int:
        """Returns where the next record starts."""
        head = file.read(layout.MESSAGE.size)
        opcode, length = layout.RECORD.unpack_from(head)
        end: int = offset + layout.RECORD.size + length
        if not opcode or end > size:
            raise ValueError("it has no type, or runs past the end of the file")
        if opcode == Opcode.FOOTER:
            return min(size, end + len(layout.MAGIC))
        if opcode == Opcode.DATA_END:
            self.data_end = end
        elif opcode == Opcode.MESSAGE:
            if length > layout.MAX_MESSAGE_BYTES:
                raise ValueError("the message is over the limit of 2 GiB")
            if offset != self._batch_end or offset - self._batch_start > _BATCH_BYTES:
                self._end_batch()
                self._batch_start = offset
            self._note_message(self._batch, head[: end - offset], 0)
            self._batch_end = end
        elif opcode == Opcode.CHUNK and length <= layout.MAX_CHUNK_BYTES:
            file.seek(offset)
            self._chunk(offset, memoryview(file.read(end - offset)))
        elif opcode in (Opcode.CHUNK, Opcode.SCHEMA, Opcode.CHANNEL, Opcode.STATISTICS):
            if length > MAX_SUMMARY_BYTES:
                raise ValueError(f"it has {length} bytes, which is over the limit")
            file.seek(offset + layout.RECORD.size)
            self._declare(opcode, file.read(length))
        return end

    def _chunk(self, offset: int, record: memoryview) -> None:
        _, _, start_ns, end_ns, size, crc, name_bytes = layout.CHUNK.unpack_from(record)
        if size > layout.MAX_CHUNK_BYTES:
            raise ValueError("the chunk is over the limit of 2 GiB")
        compression = bytes(record[layout.CHUNK.size :][: min(name_bytes, 40)]).decode()
        packed = record[layout.CHUNK.size + name_bytes + 8 :]
        body = memoryview(unpacked_chunk(packed, compression, size))
        if crc and zlib_ng.crc32(body) != crc:
            raise ValueError("the chunk has the wrong checksum")
        stamps: dict[int, array[int]] = {}
        position = 0
        while position < size:
            opcode, length = layout.RECORD.unpack_from(body, position)
            start = position + layout.RECORD.size
            if not opcode or start + length > size:
                raise ValueError("the chunk's records do not fill it")
            if opcode == Opcode.MESSAGE:
                self._note_message(stamps, body[: start + length], position)
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                self._declare(opcode, bytes(body[start : start + length]))
            position = start + length
        if any(min(each) < start_ns or max(each) > end_ns for each in stamps.values()):
            raise ValueError("a message lies outside its chunk's times")
        self._add(Chunk(start_ns, offset, end_ns, len(record), size, compression, (), 0, 0), stamps)

    def _note_message(
        self, stamps: "dict[int, array[int]]", data: bytes | memoryview, position: int
    ) -> None:
        _, _, channel, _, stamp_ns, _ = layout.MESSAGE.unpack_from(data, position)
        if channel not in self.channels or stamp_ns > MAX_STAMP_NS:
            raise ValueError("a message has no channel, or an impossible time")
        stamps.setdefault(channel, array("q")).append(stamp_ns)

    def _declare(self, opcode: int, data: bytes) -> None:
        stream = ReadDataStream(BytesIO(data))
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(stream)
            self.schemas.setdefault(schema.id, schema)
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(stream)
            self.channels.setdefault(channel.id, channel)
        else:
            self.declared = records.Statistics.read(stream).message_count

    def _end_batch(self) -> None:
        stamps, self._batch = self._batch, {}
        if stamps:
            start_ns, end_ns = min(map(min, stamps.values())), max(map(max, stamps.values()))
            size = self._batch_end - self._batch_start
            batch = Chunk(start_ns, self._batch_start, end_ns, size, size, "", (), 0, 0, bare=True)
            self._add(batch, stamps)

    def _add(self, chunk: Chunk, stamps: "dict[int, array[int]]") -> None:
        for channel, each in stamps.items():
            self.counts[channel] = self.counts.get(channel, 0) + len(each)
        messages = sum(map(len, stamps.values()))
        self.chunks.append(chunk._replace(channels=tuple(stamps), messages=messages))
        self.stamps[chunk.offset] = stamps
