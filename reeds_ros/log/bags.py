"""A bag of any kind as its streams and its segments, and how one of ours is opened."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.log.checkpoints import CHECKPOINTS_FILE
from reeds_ros.log.documents import NewerFormatError
from reeds_ros.log.durability import SPARE_FILE, WORK_FOLDER
from reeds_ros.log.files import BufferPool, cut_short, unreadable
from reeds_ros.log.manifest import (
    MANIFEST_FILE,
    Manifest,
    read_manifest,
    segment_name,
)
from reeds_ros.log.mcap_reader import McapSegment
from reeds_ros.log.mcap_summary import Summary, read_summary
from reeds_ros.log.mcap_writer import HEADER
from reeds_ros.log.merge import merge, message_key, stamp_key
from reeds_ros.log.parts import absent_bag, unclosed_bag, with_advice
from reeds_ros.log.streams import MAX_STAMP_NS, Message, Segment, Stream
from reeds_ros.log.zstd_bags import unpacked_message


@dataclass(frozen=True)
class Bag:
    """Only a bag that this package wrote has a `manifest`.

    `flaws` say why another program's may lack messages that were recorded.
    """

    path: Path
    streams: Mapping[str, Stream]
    segments: Sequence[Segment]
    manifest: Manifest | None = None
    flaws: Sequence[DataError] = ()

    def messages(
        self, topics: Set[str], start_ns: int = 0, end_ns: int = MAX_STAMP_NS
    ) -> Iterator[Message]:
        """By log time, topic and stored order. A stream read whole must have its declared count."""
        counts = dict.fromkeys(topics, 0)
        sources = (
            (segment.start_ns, number, segment.messages(topics, start_ns, end_ns))
            for number, segment in self._segments(topics, start_ns, end_ns)
        )
        for message in merge(sources, message_key):
            counts[message.topic] += 1
            yield message if self.manifest else unpacked_message(message)
        for topic, count in counts.items():
            stream = self.streams[topic]
            whole = start_ns <= stream.start_ns and stream.end_ns <= end_ns
            if whole and count != stream.messages:
                cause = f"declares {stream.messages} messages, but {count} were found"
                raise DataError(self.path, cause, place=topic)

    def messages_as_stored(self) -> Iterator[Message]:
        """Of a bag of ours, in the order of writing."""
        for segment in self.segments:
            if isinstance(segment, McapSegment):
                yield from segment.messages_as_stored()

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]:
        sources = (
            (segment.start_ns, number, segment.stamps(topic, start_ns))
            for number, segment in self._segments({topic}, start_ns, MAX_STAMP_NS)
        )
        return merge(sources, stamp_key)

    def close(self) -> None:
        for segment in self.segments:
            segment.close()

    def _segments(self, topics: Set[str], start_ns: int, end_ns: int) -> list[tuple[int, Segment]]:
        """Those that may hold such messages, numbered, in order of start time."""
        streams = [self.streams[topic] for topic in topics if self.streams[topic].messages]
        if not streams:
            return []
        start_ns = max(start_ns, min(stream.start_ns for stream in streams))
        end_ns = min(end_ns, max(stream.end_ns for stream in streams))
        wanted = [
            (number, segment)
            for number, segment in enumerate(self.segments)
            if segment.end_ns >= start_ns and segment.start_ns <= end_ns
        ]
        return sorted(wanted, key=lambda pair: pair[1].start_ns)


def open_own_bag(folder: Path, pool: BufferPool) -> Bag:
    """Reads the manifest and checks the size of each segment, but opens none."""
    if not folder.is_dir():
        raise absent_bag(folder)
    if not (folder / MANIFEST_FILE).exists():
        if is_own_bag(folder) or not any(folder.glob("[!.]*")):
            raise unclosed_bag(folder)
        cause = "the file is missing: the bag was not written by reeds_ros"
        raise DataError(folder / MANIFEST_FILE, cause)
    try:
        return _open_closed(folder, pool)
    except NewerFormatError:
        raise
    except DataError as error:
        raise with_advice(error, folder) from error


def is_own_bag(folder: Path) -> bool:
    """Whether it has files that only this package writes, closed or not."""
    names = (MANIFEST_FILE, CHECKPOINTS_FILE, SPARE_FILE, WORK_FOLDER)
    if any((folder / name).exists() for name in names):
        return True
    if not (folder / segment_name(0)).is_file():
        return False
    with (folder / segment_name(0)).open("rb") as file:  # cut short or zeroed, it may still be ours
        return all(a in (0, b) for a, b in zip(file.read(len(HEADER)), HEADER, strict=False))


def _open_closed(folder: Path, pool: BufferPool) -> Bag:
    manifest = read_manifest(folder)
    summaries = recent_summaries()
    segments = []
    for number, entry in enumerate(manifest.segments):
        path = folder / segment_name(number)
        try:
            size = path.stat().st_size
        except OSError as error:
            raise unreadable(path, error) from error
        if size < entry.size:
            raise cut_short(path, size, entry.size)
        if size > entry.size:
            cause = f"the file should end here, but has {size} bytes"
            raise DataError(path, cause, place=f"byte {entry.size}")
        segments.append(McapSegment(path, pool, summaries, entry))
    streams = {topic: entry.stream(topic) for topic, entry in manifest.streams.items()}
    return Bag(folder, streams, segments, manifest)


def recent_summaries() -> Callable[[Path], Summary]:
    """Readers of stamps run a little ahead of readers of messages, and share their summaries."""
    return lru_cache(maxsize=2)(read_summary)
