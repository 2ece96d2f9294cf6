"""Writes one rosbag2 folder, and keeps the counts and hashes that name its content."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Self

from reeds_ros.errors import UsageError
from reeds_ros.log import messages
from reeds_ros.log.bag_metadata import METADATA_FILE, FileFacts, Topic, information
from reeds_ros.log.documents import FORMAT, yaml_text
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.manifest import (
    Manifest,
    SegmentEntry,
    StreamEntry,
    StreamHash,
    content_id,
    segment_name,
    text_hash,
    write_manifest,
)
from reeds_ros.log.mcap_layout import MAX_MESSAGE_BYTES
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import ENCODED_FRAME, GAP, GAPS_TOPIC, Definition
from reeds_ros.log.streams import MAX_STAMP_NS, RateMeter

SEGMENT_BYTES = 4 << 30
# A seek reads one segment's list of chunks, so this bounds its cost however long the run is.
SEGMENT_CHUNKS = 1024
MAX_STREAMS = 2**16 - 1


@dataclass
class _Tally:
    topic: Topic
    messages: int = 0
    key_frames: int = 0
    lost: int = 0
    lost_since_last: int = 0
    start_ns: int = 0
    end_ns: int = 0
    rate: RateMeter = field(default_factory=RateMeter)
    stored_hash: StreamHash = field(default_factory=StreamHash)
    content_hash: str | None = None

    def entry(self) -> StreamEntry:
        return StreamEntry(
            type=self.topic.type,
            produced=self.messages + self.lost,
            messages=self.messages,
            key_frames=self.key_frames,
            start_ns=self.start_ns,
            end_ns=self.end_ns,
            rate_hz=self.rate.rate_hz,
            latched=self.topic.latched,
            stored_hash=self.stored_hash.hexdigest(),
            content_hash=self.content_hash or self.stored_hash.hexdigest(),
        )


class BagWriter:
    """Creates `folder`, which must not exist. For one thread at a time.

    The bag is whole once closed. A `with` block that ends in an error leaves it unclosed.
    """

    def __init__(self, folder: str | PathLike[str], *, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.folder = Path(folder)
        refuse_existing(self.folder)
        self.folder.mkdir(parents=True)
        self._segment_bytes = segment_bytes
        self._tallies: dict[str, _Tally] = {}
        self._latched: dict[str, tuple[Topic, bytes]] = {}
        self._frames_topic: str | None = None
        self._closed_segments: list[tuple[FileFacts, SegmentEntry]] = []
        self._segment = McapWriter(self.folder / segment_name(0))
        self._content_id: str | None = None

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
        if len(self._tallies) == MAX_STREAMS:
            raise UsageError(f"{self.folder} has reached the limit of {MAX_STREAMS} streams")
        if type_name == ENCODED_FRAME:
            if self._frames_topic:  # or no segment could start on a key frame of both
                raise UsageError(f"{topic} needs its own bag: this one has {self._frames_topic}")
            self._frames_topic = topic
        definition = definition or messages.definition(type_name)
        latched = latched or topic == messages.TF_STATIC_TOPIC
        self._tallies[topic] = _Tally(Topic(topic, type_name, definition, latched))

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
        if key_frame and self._frames_topic in (None, topic) and self._segment_is_full():
            self._next_segment(stamp_ns)
        self._segment.write(tally.topic, stamp_ns, tally.messages + tally.lost + 1, parts)
        if tally.topic.latched:
            self._latched[topic] = (tally.topic, b"".join(parts))
        tally.stored_hash.add(stamp_ns, *parts)
        tally.rate.add(stamp_ns, tally.lost_since_last)
        tally.lost_since_last = 0
        if not tally.messages:
            tally.start_ns = stamp_ns
        tally.end_ns = stamp_ns
        tally.messages += 1
        tally.key_frames += key_frame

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
        # The gaps of several streams share one topic, whose log times must not decrease.
        stamp_ns = max(span_ns[0], self._tally(GAPS_TOPIC, GAP).end_ns)
        self.write(GAPS_TOPIC, GAP, stamp_ns, messages.serialize(gap))
        self.count_lost(topic, count)

    def count_lost(self, topic: str, count: int) -> None:
        """For copying a bag, whose Gap messages are copied as they are. Else use `write_gap`."""
        self._tallies[topic].lost += count
        self._tallies[topic].lost_since_last += count

    def produced(self, topic: str) -> int:
        """How many of the stream's messages have been stored or lost."""
        return self._tallies[topic].messages + self._tallies[topic].lost

    def check_stamp(self, topic: str, stamp_ns: int) -> None:
        if not (earliest_ns := self._tallies[topic].end_ns) <= stamp_ns <= MAX_STAMP_NS:
            raise UsageError(
                f"{topic}: the stamp {stamp_ns} ns is outside {earliest_ns} to {MAX_STAMP_NS}; "
                "a stream's stamps never decrease"
            )

    def set_content_hash(self, topic: str, content_hash: str) -> None:
        """Names a stream by the frames that it holds, where its stored bytes would not."""
        self._tallies[topic].content_hash = content_hash

    def flush(self) -> None:
        """Hands what is buffered to the operating system."""
        self._segment.flush()

    def close(self) -> str:
        """Returns the content id. Closing again does nothing."""
        if self._content_id is None:
            self._closed_segments.append((self._segment.facts, self._segment.close()))
            streams = {topic: tally.entry() for topic, tally in sorted(self._tallies.items())}
            self._content_id = content_id(streams)
            topics = [tally.topic for tally in self._tallies.values()]
            files = [facts for facts, _ in self._closed_segments]
            described = information(topics, files, {"reeds_ros_content_id": self._content_id})
            text = yaml_text({"rosbag2_bagfile_information": described})
            (self.folder / METADATA_FILE).write_text(text, encoding="utf-8")
            manifest = Manifest(
                format=FORMAT,
                content_id=self._content_id,
                metadata_hash=text_hash(text),
                streams=streams,
                segments=[entry for _, entry in self._closed_segments],
            )
            write_manifest(self.folder, manifest)
        return self._content_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()

    def _tally(self, topic: str, type_name: str) -> _Tally:
        if self._content_id is not None:
            raise UsageError(f"{self.folder} is closed")
        if topic not in self._tallies:
            self.add_stream(topic, type_name)
        tally = self._tallies[topic]
        if tally.topic.type != type_name:
            raise UsageError(f"{topic} holds {tally.topic.type}, not {type_name}")
        return tally

    def _segment_is_full(self) -> bool:
        if self._frames_topic and not self._segment.facts.counts[self._frames_topic]:
            return False
        return self._segment.is_full(self._segment_bytes, SEGMENT_CHUNKS)

    def _next_segment(self, stamp_ns: int) -> None:
        self._closed_segments.append((self._segment.facts, self._segment.close()))
        self._segment = McapWriter(self.folder / segment_name(len(self._closed_segments)))
        self._segment.write_repeats(stamp_ns, list(self._latched.values()))
