"""Opens a bag of any kind as its streams and its segments."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout, sqlite_reader
from reeds_ros.log.bag_metadata import METADATA_FILE, Information, read_information
from reeds_ros.log.checkpoints import CHECKPOINTS_FILE
from reeds_ros.log.documents import NewerFormatError
from reeds_ros.log.durability import SPARE_FILE, WORK_FOLDER
from reeds_ros.log.files import BufferPool, RangeReader, cut_short, unreadable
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
from reeds_ros.log.streams import MAX_STAMP_NS, Message, Segment, Stream, joined

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COMPRESSED = (
    "is compressed by rosbag2 file by file or message by message, which is not read; "
    "`ros2 bag convert` writes a copy without that"
)


@dataclass(frozen=True)
class Bag:
    """Only a bag that this package wrote has a `manifest`."""

    path: Path
    streams: Mapping[str, Stream]
    segments: Sequence[Segment]
    manifest: Manifest | None = None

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
            yield message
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
    summaries = _recent_summaries()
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


def open_plain_bag(path: Path, pool: BufferPool) -> Bag:
    """A rosbag2 folder, or one .mcap, .db3 or ROS 1 .bag file."""
    summaries = _recent_summaries()
    if not path.is_dir():
        segment = _open_file(path, pool, summaries)
        return Bag(path, joined((path, stream) for stream in segment.streams()), [segment])
    if (path / MANIFEST_FILE).exists() or (
        is_own_bag(path) and not (path / METADATA_FILE).exists()
    ):
        return open_own_bag(path, pool)
    if not (path / METADATA_FILE).exists():
        raise DataError(path, _not_a_bag(path))
    information = read_information(path)
    if information.compression_format and (information.compression_mode or "").lower() != "none":
        raise DataError(path, _COMPRESSED)
    segments, parts = [], []
    for name in information.relative_file_paths:
        # Before version 4 the names include the folder's own, as it was then.
        segments.append(_open_file(path / PurePosixPath(name).name, pool, summaries))
        parts += [(segments[-1].path, stream) for stream in segments[-1].streams()]
    return Bag(path, _declared(path, information, parts), segments)


def _open_file(path: Path, pool: BufferPool, summaries: Callable[[Path], Summary]) -> Segment:
    with RangeReader(path) as file:
        head = bytes(file.read(0, min(file.size, 16)))
    if head.startswith(b"#ROSBAG"):
        from reeds_ros.log.ros1_reader import Ros1Segment  # rosbags is slow to import

        return Ros1Segment(path)
    if head.startswith(_ZSTD_MAGIC):
        raise DataError(path, _COMPRESSED)
    if head == sqlite_reader.MAGIC:
        segment = sqlite_reader.SqliteSegment(path)
        if segment.first_bytes() == _ZSTD_MAGIC:
            raise DataError(path, _COMPRESSED)
        return segment
    if head.startswith(mcap_layout.MAGIC) or path.suffix == ".mcap":
        return McapSegment(path, pool, summaries)
    cause = "is not a bag: it starts as no MCAP, SQLite or ROS 1 bag file does"
    raise DataError(path, cause, place="byte 0")


def _declared(
    folder: Path, information: Information, parts: list[tuple[Path, Stream]]
) -> dict[str, Stream]:
    """The streams found, once their counts are known to be those that the metadata declares."""
    declared = Counter[str]()
    for entry in information.topics_with_message_count or []:
        topic = entry.topic_metadata
        declared[topic.name] += entry.message_count
        parts.append((folder, Stream(topic.name, topic.type, 0, 0, 0, 0, None)))
    streams = joined(parts)
    for name, stream in streams.items():
        if stream.messages != declared[name]:
            cause = f"declares {declared[name]} messages, but the bag holds {stream.messages}"
            raise DataError(folder / METADATA_FILE, cause, place=name)
    return streams


def _not_a_bag(folder: Path) -> str:
    if any(path.suffix in (".mcap", ".db3", ".zstd") for path in folder.iterdir()):
        return f"{METADATA_FILE} is missing; name one of the files, or run `ros2 bag reindex`"
    return f"is neither a run nor a bag: it has no run.yaml and no {METADATA_FILE}"


def _recent_summaries() -> Callable[[Path], Summary]:
    """Readers of stamps run a little ahead of readers of messages, and share their summaries."""
    return lru_cache(maxsize=2)(read_summary)
