"""Writes one indexed MCAP file with every checksum set. Large payloads are not copied."""

import os
from collections.abc import Sequence
from pathlib import Path

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.bag_metadata import FileFacts, Topic, information, qos_text
from reeds_ros.log.documents import yaml_text
from reeds_ros.log.manifest import SegmentEntry

# A message this large gets a chunk to itself, so that reading another topic does not read it.
_LARGE_BYTES = 32 << 10
_CHUNK_BYTES = 256 << 10
_CHUNK_SPAN_NS = 10**9

Bytes = bytes | bytearray | memoryview


class McapWriter:
    """Holds no descriptor between writes, so an abandoned writer needs no closing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts = FileFacts(path.name)
        self.size = 0
        self.chunks = 0
        self._data_crc = self._index_crc = self._repeats = 0
        self._schemas: dict[str, records.Schema] = {}
        self._channels: dict[str, records.Channel] = {}
        self._topics: list[Topic] = []
        self._chunk_indexes = bytearray()
        self._pending = bytearray()
        self._entries: dict[int, list[tuple[int, int]]] = {}
        self._chunk_start_ns = 0
        path.touch(exist_ok=False)
        self._append(layout.MAGIC + _packed(records.Header("ros2", layout.LIBRARY)))

    def is_full(self, max_bytes: int, max_chunks: int) -> bool:
        full = self.size + len(self._pending) >= max_bytes or self.chunks >= max_chunks
        return full and bool(self.facts.counts)

    def write(self, topic: Topic, stamp_ns: int, sequence: int, parts: Sequence[Bytes]) -> None:
        """The message is `parts` joined."""
        size = sum(map(len, parts))
        large = size >= _LARGE_BYTES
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
        self._repeats = len(repeats)
        self.flush()

    def flush(self) -> None:
        if self._entries:
            self._write_chunk([self._pending])

    def close(self) -> SegmentEntry:
        self.flush()
        text = yaml_text(information(self._topics, [self.facts]))
        metadata = _packed(records.Metadata("rosbag2", {"serialized_metadata": text}))
        metadata_index = records.MetadataIndex(self.size, len(metadata), "rosbag2")
        self._append(metadata)
        self._append(_packed(records.DataEnd(self._data_crc)))

        groups: dict[Opcode, bytes] = {
            Opcode.SCHEMA: _packed(*self._schemas.values()),
            Opcode.CHANNEL: _packed(*self._channels.values()),
            Opcode.STATISTICS: _packed(self._statistics()),
            Opcode.CHUNK_INDEX: bytes(self._chunk_indexes),
            Opcode.METADATA_INDEX: _packed(metadata_index),
        }
        summary, offsets = b"", b""
        for opcode, group in groups.items():
            if group:
                offset = records.SummaryOffset(opcode, self.size + len(summary), len(group))
                offsets += _packed(offset)
                summary += group
        footer = _packed(records.Footer(self.size, self.size + len(summary), 0))
        checked = summary + offsets + footer[: layout.FOOTER_CHECKED_BYTES]
        crc = zlib_ng.crc32(checked)
        self._append(checked + crc.to_bytes(4, "little") + layout.MAGIC)
        return SegmentEntry(
            size=self.size,
            start_ns=min(self.facts.start_ns, self.facts.end_ns),
            end_ns=self.facts.end_ns,
            repeats=self._repeats,
            summary_crc=crc,
            index_crc=self._index_crc,
        )

    def _start_message(self, topic: Topic, stamp_ns: int, sequence: int, size: int) -> None:
        channel = self._channels.get(topic.name) or self._add_channel(topic)
        if not self._entries:
            self._chunk_start_ns = stamp_ns
        self._entries.setdefault(channel.id, []).append((stamp_ns, len(self._pending)))
        length = layout.MESSAGE.size - layout.RECORD.size + size
        self._pending += layout.MESSAGE.pack(
            Opcode.MESSAGE, length, channel.id, sequence % 2**32, stamp_ns, stamp_ns
        )
        self.facts.counts[topic.name] += 1

    def _add_channel(self, topic: Topic) -> records.Channel:
        definition = topic.definition
        if topic.type not in self._schemas:
            self._schemas[topic.type] = records.Schema(
                len(self._schemas) + 1, definition.text.encode(), definition.encoding, topic.type
            )
            self._append(_packed(self._schemas[topic.type]))
        metadata = {
            "offered_qos_profiles": qos_text(topic.latched),
            "topic_type_hash": definition.type_hash,
        }
        channel = self._channels[topic.name] = records.Channel(
            len(self._channels) + 1, topic.name, "cdr", metadata, self._schemas[topic.type].id
        )
        self._topics.append(topic)
        self._append(_packed(channel))
        return channel

    def _write_chunk(self, body: Sequence[Bytes]) -> None:
        stamps = [stamp for entries in self._entries.values() for stamp, _ in entries]
        start_ns, end_ns = min(stamps), max(stamps)
        size, crc = sum(map(len, body)), 0
        for part in body:
            crc = zlib_ng.crc32(part, crc)
        length = layout.CHUNK.size + 8 + size
        head = layout.CHUNK.pack(
            Opcode.CHUNK, length - layout.RECORD.size, start_ns, end_ns, size, crc, 0
        ) + size.to_bytes(8, "little")

        indexes, offsets = b"", {}
        for channel, entries in self._entries.items():
            offsets[channel] = self.size + length + len(indexes)
            indexes += _packed(records.MessageIndex(channel, entries))
        if len(stamps) > 1:  # MCAP leaves these without a checksum; a lone stamp is in the summary
            self._index_crc = zlib_ng.crc32(indexes, self._index_crc)
        self._chunk_indexes += _packed(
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
        with_body = zlib_ng.crc32_combine(zlib_ng.crc32(head, self._data_crc), crc, size)
        self._data_crc = zlib_ng.crc32(indexes, with_body)
        self.facts.start_ns = min(self.facts.start_ns, start_ns)
        self.facts.end_ns = max(self.facts.end_ns, end_ns)
        self.chunks += 1
        self._pending, self._entries = bytearray(), {}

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
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        try:
            while parts:
                written = os.writev(descriptor, parts)
                self.size += written
                while parts and written >= len(parts[0]):
                    written -= len(parts.pop(0))
                if parts:
                    parts[0] = memoryview(parts[0])[written:]
        except OSError as error:
            cause = f"cannot be written: {error.strerror}"
            raise DataError(self.path, cause, place=f"byte {self.size}") from error
        finally:
            os.close(descriptor)


def _packed(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]
