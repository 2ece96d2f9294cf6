"""Finds how far a bag is as it was written, and the state that its writer had there."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from mcap.records import Channel, Schema
from zlib_ng import zlib_ng

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout as layout
from reeds_ros.log.bag_metadata import Topic, qos_text
from reeds_ros.log.bag_writer import BagState
from reeds_ros.log.checkpoints import read_checkpoints
from reeds_ros.log.files import BufferPool, RangeReader
from reeds_ros.log.key_frames import is_key_frame
from reeds_ros.log.manifest import SegmentEntry, segment_name
from reeds_ros.log.mcap_reader import McapSegment
from reeds_ros.log.mcap_scan import FoundChunk, intact_start
from reeds_ros.log.mcap_summary import MAX_SUMMARY_BYTES, read_summary
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import GAP, GAPS_TOPIC, Definition, deserialize
from reeds_ros.log.tally import Tally


class Channels:
    """What the ids in a bag's files stand for, from whichever declarations have been seen."""

    def __init__(self, tallies: Iterable[Tally]) -> None:
        self._topics = {tally.topic.id: tally.topic for tally in tallies}
        self._schemas = {key: (topic.type, topic.definition) for key, topic in self._topics.items()}
        self._channels: dict[int, Channel] = {}

    def add(self, record: Schema | Channel) -> None:
        if isinstance(record, Channel):
            self._channels[record.id] = record
        else:
            self._schemas[record.id] = (
                record.name,
                Definition(record.data.decode(), record.encoding),
            )

    def topic(self, key: int) -> Topic | None:
        channel = None if key in self._topics else self._channels.get(key)
        if channel and channel.schema_id in self._schemas:
            type_name, schema = self._schemas[channel.schema_id]
            type_hash = channel.metadata.get("topic_type_hash", "")
            definition = Definition(schema.text, schema.encoding, type_hash)
            latched = channel.metadata["offered_qos_profiles"] == qos_text(True)
            self._topics[key] = Topic(key, channel.topic, type_name, definition, latched)
        return self._topics.get(key)

    def topics(self) -> list[Topic]:
        return [topic for key in sorted(self._channels) if (topic := self.topic(key))]


@dataclass
class Retraced:
    """The file of checkpoints should hold its first `checkpoint_bytes`, then `checkpoints`."""

    state: BagState
    checkpoint_bytes: int
    checkpoints: list[bytes]


def segment_numbers(folder: Path) -> list[int]:
    names = (re.fullmatch(r"segment_(0|[1-9][0-9]*)\.mcap", path.name) for path in folder.iterdir())
    return sorted(int(match[1]) for match in names if match)


def ends_as_written(path: Path, entry: SegmentEntry) -> bool:
    """Whether the segment has its size and its summary. No chunk is read."""
    if not path.exists() or path.stat().st_size != entry.size:
        return False
    with RangeReader(path) as file:
        footer = file.read(file.size - layout.FOOTER.size, layout.FOOTER.size)
        _, _, offset, _, crc, magic = layout.FOOTER.unpack(footer)
        size = file.size - layout.FOOTER.size + layout.FOOTER_CHECKED_BYTES - offset
        if (crc, magic) != (entry.summary_crc, layout.MAGIC) or not 0 < size <= MAX_SUMMARY_BYTES:
            return False
        return zlib_ng.crc32(file.read(offset, size)) == entry.summary_crc


def reads_as_written(path: Path, entry: SegmentEntry) -> bool:
    """Whether all of the segment's checksums hold."""
    segment = McapSegment(path, BufferPool(), lru_cache(read_summary), entry)
    try:
        deque(segment.messages_as_stored(), maxlen=0)
        segment.check_rest()
    except DataError:
        return False
    return True


def retrace(folder: Path, first_suspect: int | None = None) -> Retraced | None:
    """None if not even the first message is intact.

    Reads the last two segments, and any from `first_suspect` or from the last good checkpoint on.
    """
    closed, ends = [], [0]
    for checkpoint, end in read_checkpoints(folder):
        if not ends_as_written(folder / checkpoint.facts.name, checkpoint.segment):
            break
        closed.append((checkpoint.facts, checkpoint.segment))
        ends.append(end)
    first = max(0, min(len(closed), max(segment_numbers(folder), default=0) - 1))
    first = first if first_suspect is None else min(first, first_suspect)
    while not _starts_with_message(folder / segment_name(first)):
        if (first := first - 1) < 0:
            return None
    state = BagState(McapWriter(folder / segment_name(first), retracing=True), closed[:first])
    if first:
        [(checkpoint, _)] = islice(read_checkpoints(folder), first - 1, first)
        state.tallies = {tally.topic.name: tally for tally in checkpoint.streams}
    retraced = Retraced(state, ends[first], [])
    while True:
        entry, following = _retrace_segment(state), folder / segment_name(len(state.closed) + 1)
        if entry is None or not _starts_with_message(following):
            return retraced
        retraced.checkpoints.append(state.end_segment(entry))
        state.segment = McapWriter(following, retracing=True)


def _starts_with_message(path: Path) -> bool:
    return any(isinstance(found, FoundChunk) and not found.repeats for found in intact_start(path))


def _retrace_segment(state: BagState) -> SegmentEntry | None:
    """Returns its entry if it is whole."""
    segment, channels = state.segment, Channels(state.tallies.values())
    tallies: dict[int, Tally] = {}
    for found in intact_start(segment.path):
        if isinstance(found, FoundChunk):
            _retrace_chunk(state, found, tallies)
            continue
        channels.add(found.record)
        if isinstance(found.record, Channel) and (topic := channels.topic(found.record.id)):
            tallies[topic.id] = state.tallies.setdefault(topic.name, Tally(topic))
            segment.declare(topic)
    # The writer had them by id, which is not the order in which a segment declares them.
    state.tallies = dict(sorted(state.tallies.items(), key=lambda item: item[1].topic.id))
    ending, entry = segment.ending()
    with RangeReader(segment.path) as file:
        whole = file.size == entry.size and bytes(file.read(segment.size, len(ending))) == ending
    return entry if whole else None


def _retrace_chunk(state: BagState, chunk: FoundChunk, tallies: dict[int, Tally]) -> None:
    repeats = chunk.repeats and not state.segment.chunks
    state.segment.retrace_chunk(chunk.entries, chunk.size, chunk.crc, repeats=repeats)
    for channel, _, stamp_ns, data in chunk.messages:
        topic = tallies[channel].topic
        if repeats:
            state.latched[topic.name] = bytes(data)
            continue
        state.add(tallies[channel], stamp_ns, [data], is_key_frame(topic.type, data))
        if (topic.name, topic.type) == (GAPS_TOPIC, GAP):
            gap = deserialize(data, GAP)
            state.tallies[gap.topic].add_gap(gap)
