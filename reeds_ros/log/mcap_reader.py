"""Reads an MCAP file by its index. A message costs one read and a checksum, and no copy."""

import heapq
import struct
from array import array
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path

from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.compression import ChunkError, unpacked_chunk
from reeds_ros.log.files import BufferPool, RangeReader
from reeds_ros.log.manifest import SegmentEntry
from reeds_ros.log.mcap_index import build_summary
from reeds_ros.log.mcap_summary import Chunk, NoIndexError, Summary
from reeds_ros.log.merge import merge, message_key, stamp_key
from reeds_ros.log.messages import Definition
from reeds_ros.log.parts import with_advice
from reeds_ros.log.streams import MAX_STAMP_NS, RATE_SAMPLES, Message, Stream, sampled_rate_hz

MAX_OVERLAPPING_BYTES = 8 << 30

_MESSAGE = int(Opcode.MESSAGE)


class McapSegment:
    """With an `entry` from its bag's manifest, the file is not touched until it is read."""

    def __init__(
        self,
        path: Path,
        pool: BufferPool,
        read_summary: Callable[[Path], Summary],
        entry: SegmentEntry | None = None,
    ) -> None:
        self.path = path
        self._pool = pool
        self._read_summary = read_summary
        self._entry = entry
        self._indexes_checked = False
        self.flaw = None if entry else self.summary().flaw
        if entry:
            self.start_ns, self.end_ns = entry.start_ns, entry.end_ns
        else:
            chunks = [chunk for chunk in self.summary().chunks if chunk.messages]
            self.start_ns = min((chunk.start_ns for chunk in chunks), default=0)
            self.end_ns = max((chunk.end_ns for chunk in chunks), default=0)

    def summary(self) -> Summary:
        try:
            summary = self._read_summary(self.path)
        except DataError as error:
            if self._entry:
                raise with_advice(error, self.path.parent) from error
            raise
        if self._entry and summary.crc != self._entry.summary_crc:
            cause = "is not the segment that was written here: its summary has another checksum"
            raise DataError(self.path, cause, place=f"byte {summary.offset}")
        return summary

    def definitions(self) -> Mapping[str, Definition]:
        return self.summary().definitions

    def streams(self) -> list[Stream]:
        summary = self.summary()
        counts = dict.fromkeys(summary.channels.values(), 0)
        for channel, count in summary.counts.items():
            counts[summary.channels[channel]] += count
        firsts, ends_ns = self._first_and_last_stamps(summary)
        streams = []
        for (topic, type_name), count in counts.items():
            if count and topic not in ends_ns:
                cause = f"declares {count} messages on {topic}, and indexes none"
                raise DataError(self.path, cause)
            span = (firsts[topic][0], ends_ns[topic]) if count else (0, 0)
            rate_hz = sampled_rate_hz(firsts[topic]) if count else None
            streams.append(Stream(topic, type_name, count, 0, *span, rate_hz))
        return streams

    def messages(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        if self._entry and topics.isdisjoint(self._entry.topics):
            return
        summary = self.summary()
        wanted = {key: names for key, names in summary.channels.items() if names[0] in topics}
        with RangeReader(self.path, self._pool) as file:

            def read(chunk: Chunk) -> Iterator[Message]:
                found = self._read_chunk(file, summary, chunk, wanted)
                if chunk.start_ns < start_ns or chunk.end_ns > end_ns:
                    found = [message for message in found if start_ns <= message.stamp_ns <= end_ns]
                yield from sorted(found, key=message_key)

            chunks = self._chunks(summary, wanted.keys(), start_ns, end_ns)
            self._check_overlap(chunks)
            yield from merge(((c.start_ns, c.offset, read(c)) for c in chunks), message_key)

    def messages_as_stored(self) -> Iterator[Message]:
        summary = self.summary()
        chunks = self._chunks(summary, summary.channels.keys(), 0, MAX_STAMP_NS)
        with RangeReader(self.path, self._pool) as file:
            for chunk in sorted(chunks, key=lambda chunk: chunk.offset):
                yield from self._read_chunk(file, summary, chunk, summary.channels)

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]:
        if self._entry and topic not in self._entry.topics:
            return
        summary = self.summary()
        wanted = {key for key, names in summary.channels.items() if names[0] == topic}
        chunks = self._chunks(summary, wanted, start_ns, MAX_STAMP_NS)
        with RangeReader(self.path) as file:

            def read(chunk: Chunk) -> Iterator[int]:
                found = self._read_stamps(file, summary, chunk, wanted).values()
                yield from sorted(stamp for each in found for stamp in each if stamp >= start_ns)

            if not self._indexes_checked and any(chunk.messages > 1 for chunk in chunks):
                self._check_indexes(file, summary)
            yield from merge(((c.start_ns, c.offset, read(c)) for c in chunks), stamp_key)

    def check_rest(self) -> None:
        """Checks what reading the messages does not: the checksum over all the data, if any."""
        if self.flaw:
            return
        summary = self.summary()
        end = summary.offset - layout.DATA_END.size
        with RangeReader(self.path, self._pool) as file:
            self._check_indexes(file, summary)
            opcode, length, expected = layout.DATA_END.unpack(
                file.read(max(0, end), layout.DATA_END.size)
            )
            if (opcode, length) != (Opcode.DATA_END, 4):
                raise DataError(self.path, "the end of the data is corrupt", place=f"byte {end}")
            if (expected or summary.ours) and self._data_crc(file, summary, end) != expected:
                cause = "the data between the messages is corrupt: wrong checksum"
                raise DataError(self.path, cause, place=f"bytes 0 to {summary.offset}")

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _chunks(
        self, summary: Summary, wanted: Set[int], start_ns: int, end_ns: int
    ) -> list[Chunk]:
        repeats = -1
        if self._entry and self._entry.repeats:
            repeats = min(chunk.offset for chunk in summary.chunks)
        return [
            chunk
            for chunk in summary.chunks
            if chunk.end_ns >= start_ns
            and chunk.start_ns <= end_ns
            and chunk.offset != repeats
            and not wanted.isdisjoint(chunk.channels)
        ]

    def _first_and_last_stamps(
        self, summary: Summary
    ) -> tuple[Mapping[str, Sequence[int]], Mapping[str, int]]:
        """By topic. Reads no index twice, since a bag may have thousands of topics."""
        topics = {key: names[0] for key, names in summary.channels.items()}
        chunks = self._chunks(summary, topics.keys(), 0, MAX_STAMP_NS)
        last_starts_ns = {topics.get(key): c.start_ns for c in chunks for key in c.channels}
        firsts = {topic: array("q") for topic in topics.values()}
        ends_ns: dict[str, int] = {}

        def is_needed(topic: str, chunk: Chunk) -> bool:
            is_early = len(first := firsts[topic]) < RATE_SAMPLES or chunk.start_ns < first[-1]
            return is_early or chunk.end_ns >= last_starts_ns[topic]

        with RangeReader(self.path) as file:
            for chunk in chunks:
                wanted = {k for k in chunk.channels if k in topics and is_needed(topics[k], chunk)}
                found = self._read_stamps(file, summary, chunk, wanted) if wanted else {}
                for key, stamps in found.items():
                    first, new = firsts[topic := topics[key]], sorted(stamps)
                    later = bisect(first, new[0])
                    first[later:] = array("q", sorted([*first[later:], *new]))
                    del first[RATE_SAMPLES:]
                    ends_ns[topic] = max(new[-1], ends_ns.get(topic, 0))
        return firsts, ends_ns

    def _check_overlap(self, chunks: list[Chunk]) -> None:
        """Chunks that share a time are all in memory then, however small the file is."""
        held: list[tuple[int, int]] = []
        held_bytes = 0
        for chunk in (chunk for chunk in chunks if chunk.compression):
            while held and held[0][0] < chunk.start_ns:
                held_bytes -= heapq.heappop(held)[1]
            heapq.heappush(held, (chunk.end_ns, chunk.size))
            if (held_bytes := held_bytes + chunk.size) > MAX_OVERLAPPING_BYTES:
                limit = f"the limit of {MAX_OVERLAPPING_BYTES >> 30} GiB"
                cause = f"the chunks that overlap at {chunk.start_ns} ns unpack to over {limit}"
                raise DataError(self.path, cause, place=f"byte {chunk.offset}")

    def _read_chunk(
        self,
        file: RangeReader,
        summary: Summary,
        chunk: Chunk,
        wanted: Mapping[int, tuple[str, str]],
    ) -> list[Message]:
        body = self._checked_body(file, summary, chunk)
        # A place inside a compressed chunk has no offset in the file, so the chunk's stands in.
        base = chunk.offset + chunk.length - chunk.size
        found, count, position, size = [], 0, 0, chunk.size
        channels = set(chunk.channels)
        try:
            while position < size and body[position]:  # no record starts with a zero
                if body[position] != _MESSAGE:
                    position += layout.RECORD.size + layout.RECORD.unpack_from(body, position)[1]
                    continue
                _, length, channel, sequence, stamp, _ = layout.MESSAGE.unpack_from(body, position)
                start, end = position + layout.MESSAGE.size, position + layout.RECORD.size + length
                if end < start or not chunk.start_ns <= stamp <= chunk.end_ns:
                    break
                if names := wanted.get(channel):
                    offset = chunk.offset if chunk.compression else base + position
                    found.append(
                        Message(*names, stamp, body[start:end], self.path, offset, sequence)
                    )
                count += channel in channels
                position = end
        except struct.error:
            position = -1
        if position != size or count != chunk.messages:
            raise self._error(summary, chunk, "the chunk is corrupt: it disagrees with the index")
        return found

    def _checked_body(self, file: RangeReader, summary: Summary, chunk: Chunk) -> memoryview:
        record = file.read(chunk.offset, chunk.length)
        if chunk.bare:
            return record
        opcode, length, start_ns, end_ns, size, crc, name = layout.CHUNK.unpack_from(record)
        stated = (opcode, layout.RECORD.size + length, start_ns, end_ns, size)
        if stated != (Opcode.CHUNK, chunk.length, chunk.start_ns, chunk.end_ns, chunk.size):
            raise self._error(summary, chunk, "the chunk is corrupt: wrong header")
        packed = record[layout.CHUNK.size + name + 8 :]
        try:
            body = memoryview(unpacked_chunk(packed, chunk.compression, size))
        except ChunkError as error:
            raise self._error(summary, chunk, str(error)) from error
        if (crc or summary.ours or self._entry) and zlib_ng.crc32(body) != crc:
            raise self._error(summary, chunk, "the chunk is corrupt: wrong checksum")
        return body

    def _read_stamps(
        self, file: RangeReader, summary: Summary, chunk: Chunk, wanted: Set[int]
    ) -> dict[int, Sequence[int]]:
        """By channel, of those `wanted` that have any."""
        channels = set(chunk.channels)
        if chunk.messages == 1 and chunk.start_ns == chunk.end_ns:
            return {key: [chunk.start_ns] for key in channels & wanted}
        if summary.stamps is not None:
            return {key: summary.stamps[chunk.offset][key] for key in channels & wanted}
        data = file.read(chunk.offset + chunk.length, chunk.index_length)
        stamps: dict[int, Sequence[int]] = {}
        while len(data) >= layout.INDEX.size:
            opcode, _, channel, size = layout.INDEX.unpack_from(data)
            entries = data[layout.INDEX.size : layout.INDEX.size + size]
            whole = len(entries) == size and size % layout.INDEX_ENTRY.size == 0
            if opcode != Opcode.MESSAGE_INDEX or channel not in channels or not whole:
                break
            if channel in wanted and size:
                found = [stamp for stamp, _ in layout.INDEX_ENTRY.iter_unpack(entries)]
                if min(found) < chunk.start_ns or max(found) > chunk.end_ns:
                    break
                stamps[channel] = [*stamps.get(channel, ()), *found]
            data = data[layout.INDEX.size + size :]
        if len(data):
            raise self._error(summary, chunk, "the index after the chunk is corrupt")
        return stamps

    def _check_indexes(self, file: RangeReader, summary: Summary) -> None:
        if self._entry is None:
            return
        crc = 0
        for chunk in sorted(summary.chunks, key=lambda chunk: chunk.offset):
            if chunk.messages > 1:
                crc = zlib_ng.crc32(file.read(chunk.offset + chunk.length, chunk.index_length), crc)
        if crc != self._entry.index_crc:
            cause = "a message index is corrupt: wrong checksum"
            raise DataError(self.path, cause, place=f"bytes 0 to {summary.offset}")
        self._indexes_checked = True

    def _data_crc(self, file: RangeReader, summary: Summary, end: int) -> int:
        """Takes each chunk's own checksum in place of its body, so that none is read twice."""
        crc = position = 0
        chunks = self._chunks(summary, summary.channels.keys(), 0, MAX_STAMP_NS)
        for chunk in sorted((c for c in chunks if not c.bare), key=lambda chunk: chunk.offset):
            body_crc = layout.CHUNK.unpack(file.read(chunk.offset, layout.CHUNK.size))[5]
            if body_crc and not chunk.compression:
                crc = _range_crc(file, position, chunk.offset + chunk.length - chunk.size, crc)
                crc = zlib_ng.crc32_combine(crc, body_crc, chunk.size)
                position = chunk.offset + chunk.length
        return _range_crc(file, position, end, crc)

    def _error(self, summary: Summary, chunk: Chunk, cause: str) -> DataError:
        topics = sorted({summary.channels[c][0] for c in chunk.channels if c in summary.channels})
        if len(topics) > 10:
            topics[10:] = [f"and {len(topics) - 10} more"]
        span = f"from {chunk.start_ns} to" if chunk.start_ns < chunk.end_ns else "at"
        place = f"byte {chunk.offset} ({', '.join(topics)} {span} {chunk.end_ns} ns)"
        return DataError(self.path, cause, place=place)


def _range_crc(file: RangeReader, start: int, end: int, crc: int) -> int:
    for offset in range(start, end, 1 << 20):
        crc = zlib_ng.crc32(file.read(offset, min(1 << 20, end - offset)), crc)
    return crc


def open_foreign_mcap(
    path: Path, pool: BufferPool, summaries: Callable[[Path], Summary]
) -> McapSegment:
    try:
        return McapSegment(path, pool, summaries)
    except NoIndexError:
        summary = build_summary(path)
        return McapSegment(path, pool, lambda _: summary)
