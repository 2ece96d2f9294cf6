"""Writes one indexed MCAP file with every checksum set. Large payloads are not copied."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

from mcap import records
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.bag_metadata import FileFacts, Topic, information, qos_text
from reeds_ros.log.documents import yaml_text
from reeds_ros.log.files import opened, unwritable
from reeds_ros.log.manifest import SegmentEntry
from reeds_ros.log.mcap_layout import packed

# A message this large gets a chunk to itself, so that reading another topic does not read it.
LARGE_BYTES = 32 << 10
_CHUNK_BYTES = 256 << 10
_CHUNK_SPAN_NS = 10**9

HEADER = layout.MAGIC + packed(records.Header("ros2", layout.LIBRARY))

Bytes = bytes | bytearray | memoryview
# By channel: each message's log time, and its offset in the chunk.
Entries = dict[int, list[tuple[int, int]]]


class McapWriter:
    """Holds no descriptor between writes, so an abandoned writer needs no closing.

    While `retracing` it writes nothing: it is told what the file holds, to go on from there.
    """

    def __init__(self, path: Path, *, retracing: bool = False) -> None:
        self.path = path
        self.retracing = retracing
        self.facts = FileFacts(path.name)
        self.size = 0
        self.chunks = 0
        self._data_crc = self._index_crc = 0
        self._repeated: list[str] = []
        self._schemas: dict[str, records.Schema] = {}
        self._channels: dict[int, records.Channel] = {}
        self._topics: list[Topic] = []
        self._chunk_indexes = bytearray()
        self._pending = bytearray()
        self._entries: Entries = {}
        self._chunk_start_ns = 0
        self._failure: DataError | None = None
        self._append(HEADER)

    def is_full(self, max_bytes: int, max_chunks: int) -> bool:
        full = self.size + len(self._pending) >= max_bytes or self.chunks >= max_chunks
        return full and bool(self.facts.counts)

    def write(self, topic: Topic, stamp_ns: int, sequence: int, parts: Sequence[Bytes]) -> None:
        """The message is `parts` joined."""
        size = sum(map(len, parts))
        large = size >= LARGE_BYTES
        if large or stamp_ns - self._chunk_start_ns >= _CHUNK_SPAN_NS:
            self.flush()
        self._start_message(topic, stamp_ns, sequence, size)
        if large:
            self._write_chunk([self._pending, *parts])
            return
        self._pending += b"".join(parts)
        if len(self._pending) >= _CHUNK_BYTES:
            self.flush()

    def write_repeats(self, stamp_ns: int, repeats: Sequence[tuple[Topic, bytes]]) -> None:
        """Before any other message. They make up the first chunk, which readers of a run skip."""
        for topic, data in repeats:
            self._start_message(topic, stamp_ns, 0, len(data))
            self._pending += data
            self._repeated.append(topic.name)
        self.flush()

    def flush(self) -> None:
        if self._entries:
            self._write_chunk([self._pending])

    def declare(self, topic: Topic) -> None:
        """Names the topic in the file, unless it is named already."""
        if topic.id in self._channels:
            return
        # A schema takes the id of a channel, so that an id means one type all through the bag.
        if topic.type not in self._schemas:
            text, encoding = topic.definition.text.encode(), topic.definition.encoding
            self._schemas[topic.type] = records.Schema(topic.id, text, encoding, topic.type)
            self._append(packed(self._schemas[topic.type]))
        metadata = {
            "offered_qos_profiles": qos_text(topic.latched),
            "topic_type_hash": topic.definition.type_hash,
        }
        schema_id = self._schemas[topic.type].id
        self._channels[topic.id] = records.Channel(topic.id, topic.name, "cdr", metadata, schema_id)
        self._topics.append(topic)
        self._append(packed(self._channels[topic.id]))

    def retrace_chunk(self, entries: Entries, size: int, crc: int, *, repeats: bool) -> None:
        for channel, found in entries.items():
            self.facts.counts[self._channels[channel].topic] += len(found)
        if repeats:
            self._repeated = [self._channels[channel].topic for channel in entries]
        self._add_chunk(entries, size, crc, [])

    def close(self) -> SegmentEntry:
        self.flush()
        ending, entry = self.ending()
        self._write_all([ending])
        return entry

    def ending(self) -> tuple[bytes, SegmentEntry]:
        """What would close the file after the chunks so far."""
        text = yaml_text(information(self._topics, [self.facts]))
        metadata = packed(records.Metadata("rosbag2", {"serialized_metadata": text}))
        metadata_index = records.MetadataIndex(self.size, len(metadata), "rosbag2")
        data = metadata + packed(records.DataEnd(zlib_ng.crc32(metadata, self._data_crc)))
        start = self.size + len(data)
        groups: dict[Opcode, bytes] = {
            Opcode.SCHEMA: packed(*self._schemas.values()),
            Opcode.CHANNEL: packed(*self._channels.values()),
            Opcode.STATISTICS: packed(self._statistics()),
            Opcode.CHUNK_INDEX: bytes(self._chunk_indexes),
            Opcode.METADATA_INDEX: packed(metadata_index),
        }
        summary, offsets = b"", b""
        for opcode, group in groups.items():
            if group:
                offsets += packed(records.SummaryOffset(opcode, start + len(summary), len(group)))
                summary += group
        footer = packed(records.Footer(start, start + len(summary), 0))
        checked = summary + offsets + footer[: layout.FOOTER_CHECKED_BYTES]
        crc = zlib_ng.crc32(checked)
        ending = data + checked + crc.to_bytes(4, "little") + layout.MAGIC
        return ending, SegmentEntry(
            size=self.size + len(ending),
            chunks=self.chunks,
            topics=self.stored_topics(),
            start_ns=min(self.facts.start_ns, self.facts.end_ns),
            end_ns=self.facts.end_ns,
            repeats=len(self._repeated),
            summary_crc=crc,
            index_crc=self._index_crc,
        )

    def stored_topics(self) -> list[str]:
        """Those with messages other than repeats."""
        return sorted(self.facts.counts - Counter(self._repeated))

    def _start_message(self, topic: Topic, stamp_ns: int, sequence: int, size: int) -> None:
        self.declare(topic)
        if not self._entries:
            self._chunk_start_ns = stamp_ns
        self._entries.setdefault(topic.id, []).append((stamp_ns, len(self._pending)))
        length = layout.MESSAGE.size - layout.RECORD.size + size
        self._pending += layout.MESSAGE.pack(
            Opcode.MESSAGE, length, topic.id, sequence % 2**32, stamp_ns, stamp_ns
        )
        self.facts.counts[topic.name] += 1

    def _write_chunk(self, body: Sequence[Bytes]) -> None:
        crc = 0
        for part in body:
            crc = zlib_ng.crc32(part, crc)
        self._add_chunk(self._entries, sum(map(len, body)), crc, body)
        self._pending, self._entries = bytearray(), {}

    def _add_chunk(self, entries: Entries, size: int, crc: int, body: Sequence[Bytes]) -> None:
        head = chunk_head(entries, size, crc)
        start_ns, end_ns = layout.CHUNK.unpack_from(head)[2:4]
        length = len(head) + size
        indexes, offsets = b"", {}
        for channel, found in entries.items():
            offsets[channel] = self.size + length + len(indexes)
            indexes += message_index(channel, found)
        # MCAP leaves these without a checksum; a lone stamp is in the summary.
        if sum(map(len, entries.values())) > 1:
            self._index_crc = zlib_ng.crc32(indexes, self._index_crc)
        self._chunk_indexes += packed(
            records.ChunkIndex(
                chunk_length=length,
                chunk_start_offset=self.size,
                compression="",
                compressed_size=size,
                uncompressed_size=size,
                message_start_time=start_ns,
                message_end_time=end_ns,
                message_index_length=len(indexes),
                message_index_offsets=offsets,
            )
        )
        self._write_all([head, *body, indexes])
        if self.retracing:
            self.size += size
        with_body = zlib_ng.crc32_combine(zlib_ng.crc32(head, self._data_crc), crc, size)
        self._data_crc = zlib_ng.crc32(indexes, with_body)
        self.facts.start_ns = min(self.facts.start_ns, start_ns)
        self.facts.end_ns = max(self.facts.end_ns, end_ns)
        self.chunks += 1

    def _statistics(self) -> records.Statistics:
        counts = self.facts.counts
        return records.Statistics(
            attachment_count=0,
            channel_count=len(self._channels),
            channel_message_counts={c.id: counts[c.topic] for c in self._channels.values()},
            chunk_count=self.chunks,
            message_count=counts.total(),
            message_start_time=min(self.facts.start_ns, self.facts.end_ns),
            message_end_time=self.facts.end_ns,
            metadata_count=1,
            schema_count=len(self._schemas),
        )

    def _append(self, data: bytes) -> None:
        self._write_all([data])
        self._data_crc = zlib_ng.crc32(data, self._data_crc)

    def _write_all(self, parts: list[Bytes]) -> None:
        if self._failure:  # part of a record may be in the file, and nothing can follow that
            raise self._failure
        if self.retracing:
            self.size += sum(map(len, parts))
            return
        flags = os.O_WRONLY | os.O_APPEND | (0 if self.size else os.O_CREAT | os.O_EXCL)
        try:
            with opened(self.path, flags) as descriptor:
                while parts:
                    written = os.writev(descriptor, parts)
                    self.size += written
                    while parts and written >= len(parts[0]):
                        written -= len(parts.pop(0))
                    if parts:
                        parts[0] = memoryview(parts[0])[written:]
        except OSError as error:
            self._failure = unwritable(self.path, error, f"byte {self.size}")
            raise self._failure from error


def message_index(channel: int, found: list[tuple[int, int]]) -> bytes:
    entries = b"".join(starmap(layout.INDEX_ENTRY.pack, found))
    length = layout.INDEX.size - layout.RECORD.size + len(entries)
    return layout.INDEX.pack(Opcode.MESSAGE_INDEX, length, channel, len(entries)) + entries


def chunk_head(entries: Entries, size: int, crc: int) -> bytes:
    """All of a chunk's record but the `size` bytes of its messages."""
    stamps = [stamp for found in entries.values() for stamp, _ in found]
    length = layout.CHUNK_HEAD_BYTES - layout.RECORD.size + size
    head = layout.CHUNK.pack(Opcode.CHUNK, length, min(stamps), max(stamps), size, crc, 0)
    return head + size.to_bytes(8, "little")
