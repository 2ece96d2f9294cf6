"""Writes one rosbag2 folder, and keeps the counts and hashes that name its content."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import messages
from reeds_ros.log.bag_metadata import METADATA_FILE, FileFacts, Topic, information
from reeds_ros.log.checkpoints import Checkpoint, append_checkpoint
from reeds_ros.log.documents import FORMAT, yaml_text
from reeds_ros.log.durability import Durability, placeholder
from reeds_ros.log.files import refuse_existing, replace_file
from reeds_ros.log.key_frames import CODED_TYPES, is_key_frame
from reeds_ros.log.manifest import (
    Manifest,
    SegmentEntry,
    content_id,
    segment_name,
    text_hash,
    write_manifest,
)
from reeds_ros.log.mcap_layout import MAX_MESSAGE_BYTES
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import COMPRESSED_VIDEO, ENCODED_FRAME, GAP, GAPS_TOPIC, Definition
from reeds_ros.log.streams import MAX_STAMP_NS
from reeds_ros.log.tally import Tally

SEGMENT_BYTES = 4 << 30
# A seek reads one segment's list of chunks, so this bounds its cost however long the run is.
SEGMENT_CHUNKS = 1024
# With this many, a segment ends although no key frame has come.
MAX_SEGMENT_CHUNKS = 4 * SEGMENT_CHUNKS
MAX_STREAMS = 1 << 14  # MCAP takes more, but the bag's metadata must stay readable


@dataclass
class BagState:
    """A bag as far as it is written. `latched` holds the last message of each such topic."""

    segment: McapWriter
    closed: list[tuple[FileFacts, SegmentEntry]] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)
    latched: dict[str, bytes] = field(default_factory=dict)

    def add(
        self, tally: Tally, stamp_ns: int, parts: Sequence[bytes | memoryview], key_frame: bool
    ) -> None:
        tally.add(stamp_ns, parts, key_frame)
        if tally.topic.latched:
            self.latched[tally.topic.name] = b"".join(parts)

    def end_segment(self, entry: SegmentEntry) -> bytes:
        """Returns its checkpoint."""
        facts = self.segment.facts
        self.closed.append((facts, entry))
        return Checkpoint(facts=facts, segment=entry, streams=list(self.tallies.values())).line()


class BagWriter:
    """Creates `folder`, which must not exist. For one thread at a time, but for `sync`.

    The bag is whole once closed. A `with` block that ends in an error leaves it unclosed. A
    `durable` bag is locked while it is open, and is on the disk once closed. Recovery goes on
    `from_state` in a folder that exists.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        segment_bytes: int = SEGMENT_BYTES,
        durable: bool = False,
        from_state: BagState | None = None,
    ) -> None:
        self.folder = Path(folder)
        self.recovered = from_state is not None
        if from_state is None:
            refuse_existing(self.folder)
            self.folder.mkdir(parents=True)
            placeholder(self.folder).unlink(missing_ok=True)
        self._segment_bytes = segment_bytes
        self._content_hashes: dict[str, str] = {}
        self._content_id: str | None = None
        self._ended = False
        self._durability = Durability(self.folder) if durable else None
        try:
            self._state = from_state or BagState(McapWriter(self.folder / segment_name(0)))
        except DataError:
            self.abandon()
            raise
        self._tallies = self._state.tallies
        topics = [tally.topic for tally in self._tallies.values()]
        self._last_id = max((topic.id for topic in topics), default=0)
        self._frames: Topic | None = None
        for topic in topics:
            self._choose_frames(topic)

    def add_stream(
        self,
        topic: str,
        type_name: str,
        *,
        latched: bool = False,
        definition: Definition | None = None,
    ) -> None:
        """Needed only for a latched stream, or for a type that is neither Jazzy's nor ours."""
        if topic in self._tallies:
            raise UsageError(f"{self.folder} already has the stream {topic}")
        if self._last_id == MAX_STREAMS:
            raise UsageError(f"{self.folder} has reached the limit of {MAX_STREAMS} streams")
        definition = definition or messages.definition(type_name)
        latched = latched or topic == messages.TF_STATIC_TOPIC
        added = Topic(self._last_id + 1, topic, type_name, definition, latched)
        self._choose_frames(added)
        self._tallies[topic], self._last_id = Tally(added), added.id

    def write(self, topic: str, type_name: str, stamp_ns: int, data: bytes | memoryview) -> None:
        """Stores one CDR message. The stamps of a topic must never decrease."""
        self.write_parts(topic, type_name, stamp_ns, [data])

    def write_parts(
        self,
        topic: str,
        type_name: str,
        stamp_ns: int,
        parts: Sequence[bytes | memoryview],
        *,
        key_frame: bool = True,
    ) -> None:
        """Stores `parts` as one message. With no `key_frame`, it needs the message before it."""
        tally, stamp_ns = self._tally(topic, type_name), int(stamp_ns)
        self.check_stamp(topic, stamp_ns)
        if (size := sum(map(len, parts))) > MAX_MESSAGE_BYTES:
            raise UsageError(f"{topic}: a message of {size} bytes is over the limit of 2 GiB")
        if type_name == COMPRESSED_VIDEO:  # other programs' topics come with no word on it
            key_frame = key_frame and is_key_frame(type_name, b"".join(parts))
        if self._starts_segment(tally.topic, key_frame):
            self._next_segment(stamp_ns)
        if self._durability and size > self._durability.largest_bytes:
            self._durability.largest_bytes = size
        self._state.segment.write(tally.topic, stamp_ns, tally.produced + 1, parts)
        self._state.add(tally, stamp_ns, parts, key_frame)

    def write_gap(
        self,
        topic: str,
        type_name: str,
        span_ns: tuple[int, int],
        count: int,
        cause: str,
        *,
        packets: int = 0,
        estimated: bool = False,
    ) -> None:
        """Records that `count` messages were lost after the last one stored. See Gap.msg."""
        if count < (0 if packets or estimated else 1) or not 0 <= span_ns[0] <= span_ns[1]:
            raise UsageError(f"{topic}: a gap needs a count above zero and a span in order")
        self._tally(topic, type_name)
        start, end = map(messages.time_message, span_ns)
        gap = messages.message_class(GAP)(topic, start, end, count, packets, estimated, cause, [])
        self._write_gap(span_ns[0], gap, messages.serialize(gap))

    def copy_gap(self, stamp_ns: int, data: bytes | memoryview) -> None:
        """Stores another bag's Gap message, of a stream that this bag has. Raises ValueError."""
        gap = messages.deserialize(data, GAP)
        if gap.topic not in self._tallies:
            raise ValueError(f"the gap is of {gap.topic}, which is not in this bag")
        self._write_gap(stamp_ns, gap, data)

    def produced(self, topic: str) -> int:
        """How many of the stream's messages have been stored or lost."""
        return self._tallies[topic].produced

    def check_stamp(self, topic: str, stamp_ns: int) -> None:
        if not (earliest_ns := self._tallies[topic].end_ns) <= stamp_ns <= MAX_STAMP_NS:
            raise UsageError(
                f"{topic}: the stamp {stamp_ns} ns is outside {earliest_ns} to {MAX_STAMP_NS}; "
                "a stream's stamps never decrease"
            )

    def set_content_hash(self, topic: str, content_hash: str) -> None:
        """Names a stream by the frames that it holds, where its stored bytes would not."""
        self._content_hashes[topic] = content_hash

    def flush(self) -> None:
        """Hands what is buffered to the operating system."""
        if not self._ended:
            self._state.segment.flush()

    def sync(self) -> None:
        """Puts all that was flushed of a durable bag on the disk. Any thread may call it."""
        if self._durability:
            self._durability.sync()

    def abandon(self) -> None:
        """Gives up the lock, and leaves the bag to be recovered."""
        self._ended = True
        if self._durability:
            self._durability.release()

    def close(self) -> str:
        """Returns the content id. Closing again does nothing. If it fails, the bag is abandoned."""
        if self._content_id is None:
            self._check_open()
            try:
                self._content_id = self._close()
            finally:
                self.abandon()
        return self._content_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        self.abandon()

    def _close(self) -> str:
        if self._durability:
            self.sync()
            self._durability.free_room()
        closed = [*self._state.closed, (self._state.segment.facts, self._state.segment.close())]
        self.sync()
        streams = {
            topic: tally.entry(self._content_hashes.get(topic))
            for topic, tally in sorted(self._tallies.items())
        }
        custom = {"reeds_ros_content_id": content_id(streams)}
        topics = [tally.topic for tally in self._tallies.values()]
        described = information(topics, [facts for facts, _ in closed], custom)
        text = yaml_text({"rosbag2_bagfile_information": described})
        manifest = Manifest(
            format=FORMAT,
            content_id=content_id(streams),
            metadata_hash=text_hash(text),
            recovered=self.recovered,
            streams=streams,
            segments=[entry for _, entry in closed],
        )
        replace_file(self.folder / METADATA_FILE, text, sync=bool(self._durability))
        write_manifest(self.folder, manifest, sync=bool(self._durability))
        return manifest.content_id

    def _check_open(self) -> None:
        if self._ended:
            raise UsageError(f"{self.folder} is {'closed' if self._content_id else 'abandoned'}")

    def _tally(self, topic: str, type_name: str) -> Tally:
        self._check_open()
        if topic not in self._tallies:
            self.add_stream(topic, type_name)
        tally = self._tallies[topic]
        if tally.topic.type != type_name:
            raise UsageError(f"{topic} holds {tally.topic.type}, not {type_name}")
        return tally

    def _write_gap(self, stamp_ns: int, gap: Any, data: bytes | memoryview) -> None:  # noqa: ANN401
        """A gap precedes the jump that it explains in the files, so no cut leaves a jump alone."""
        tally = self._tallies[gap.topic]
        self._state.segment.declare(tally.topic)  # recovery must know a stream that has only gaps
        # The gaps of several streams share one topic, whose log times must not decrease.
        self.write(GAPS_TOPIC, GAP, max(stamp_ns, self._tally(GAPS_TOPIC, GAP).end_ns), data)
        tally.add_gap(gap)

    def _choose_frames(self, topic: Topic) -> None:
        """Segments can start on the key frames of one stream only."""
        if topic.type == ENCODED_FRAME and self._frames and self._frames.type == ENCODED_FRAME:
            raise UsageError(f"{topic.name} needs its own bag: this one has {self._frames.name}")
        if topic.type == ENCODED_FRAME or (topic.type in CODED_TYPES and not self._frames):
            self._frames = topic

    def _starts_segment(self, topic: Topic, key_frame: bool) -> bool:
        segment, frames = self._state.segment, self._frames
        if segment.chunks >= MAX_SEGMENT_CHUNKS:
            return True
        may_start = not frames or (topic is frames and segment.facts.counts[topic.name] > 0)
        return key_frame and may_start and segment.is_full(self._segment_bytes, SEGMENT_CHUNKS)

    def _next_segment(self, stamp_ns: int) -> None:
        state = self._state
        try:
            checkpoint = state.end_segment(state.segment.close())
            state.segment = McapWriter(self.folder / segment_name(len(state.closed)))
        except DataError:
            self.abandon()
            raise
        if self._durability:
            self._durability.next_segment(checkpoint)
        else:
            append_checkpoint(self.folder, checkpoint)
        repeats = [(self._tallies[topic].topic, data) for topic, data in state.latched.items()]
        state.segment.write_repeats(stamp_ns, repeats)
