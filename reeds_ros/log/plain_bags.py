"""Opens other programs' bags: a rosbag2 folder, or one .mcap, .db3 or ROS 1 .bag file."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout, sqlite_reader, zstd_bags
from reeds_ros.log.bag_metadata import METADATA_FILE, Information, read_information
from reeds_ros.log.bags import Bag, is_own_bag, open_own_bag, recent_summaries
from reeds_ros.log.files import BufferPool, RangeReader
from reeds_ros.log.manifest import MANIFEST_FILE
from reeds_ros.log.mcap_reader import open_foreign_mcap
from reeds_ros.log.streams import Segment, Stream, joined

_FILE_NAME = re.compile(r"(?P<bag>[^.].*?)(_(?P<number>\d{1,6}))?\.(mcap|db3|bag)(\.zstd)?")


def open_plain_bag(path: Path, pool: BufferPool) -> Bag:
    described = (path / METADATA_FILE).exists()
    if (path / MANIFEST_FILE).exists() or (path.is_dir() and is_own_bag(path) and not described):
        return open_own_bag(path, pool)
    information = read_information(path) if described else None
    flaws: list[DataError] = []
    if information:
        files = _listed_files(path, information)
    else:
        files, flaws = _found_files(path) if path.is_dir() else ([path], [])
    opener = _Opener(pool)
    segments, parts = [], []
    for file in files:
        segments.append(segment := opener.open(file))
        parts += [(file, stream) for stream in segment.streams()]
        if segment.flaw:
            flaws.append(DataError(file, segment.flaw, place=f"byte {file.stat().st_size}"))
    if flaws and not any(stream.messages for _, stream in parts):
        raise flaws[-1]
    streams = _declared(path, information, parts) if information else joined(parts)
    return Bag(path, streams, segments, flaws=flaws)


class _Opener:
    """The files of one bag share their caches."""

    def __init__(self, pool: BufferPool) -> None:
        self._pool = pool
        self._summaries = recent_summaries()
        self._unpacked = zstd_bags.UnpackedFiles(pool)

    def open(self, path: Path) -> Segment:
        with RangeReader(path) as file:
            head = bytes(file.read(0, min(file.size, 16)))
        if head.startswith(b"#ROSBAG"):
            from reeds_ros.log.ros1_reader import Ros1Segment  # rosbags is slow to import

            return Ros1Segment(path)
        if head.startswith(zstd_bags.MAGIC):
            return zstd_bags.ZstdSegment(path, self._unpacked)
        if head == sqlite_reader.MAGIC:
            return sqlite_reader.SqliteSegment(path)
        if head.startswith(mcap_layout.MAGIC) or path.suffix == ".mcap":
            return open_foreign_mcap(path, self._pool, self._summaries)
        cause = "is not a bag: it starts as no MCAP, SQLite or ROS 1 bag file does"
        raise DataError(path, cause, place="byte 0")


def _listed_files(folder: Path, information: Information) -> list[Path]:
    packed = (information.compression_mode or "").lower() not in ("", "none")
    if packed and (how := information.compression_format) not in ("zstd", "", None):
        cause = f"the compression is {how!r:.40}, and only zstd is read"
        raise DataError(folder / METADATA_FILE, cause, place="key compression_format")
    # Before version 4 the names include the folder's own, as it was then.
    return [folder / PurePosixPath(name).name for name in information.relative_file_paths]


def _found_files(folder: Path) -> tuple[list[Path], list[DataError]]:
    """NAME_0, NAME_1 and so on, and a flaw for the first number that is left out."""
    found: dict[tuple[str, int], Path] = {}
    # A recorder that was killed while it compressed a file leaves the whole one beside it.
    for path in sorted(folder.iterdir(), key=lambda path: path.suffix == ".zstd"):
        if (name := _FILE_NAME.fullmatch(path.name)) and not path.is_dir():
            first = found.setdefault((name["bag"], int(name["number"] or -1)), path)
            if path.name not in (first.name, f"{first.name}.zstd"):
                raise _several_bags(folder, first, path)
    if not found:
        cause = f"is neither a run nor a bag: it has no run.yaml, {METADATA_FILE} or bag file"
        if inner := min(folder.glob("*/run.yaml"), default=None):
            cause += f"; name one of the runs in it, such as {inner.parent.name}"
        raise DataError(folder, cause)
    (bag, least), *others = keys = sorted(found)
    for other in others:
        if other[0] != bag or least < 0:
            raise _several_bags(folder, found[bag, least], found[other])
    absent = [number for number, key in enumerate(keys) if key[1] > number][:1]
    flaws = [DataError(folder, f"the file {bag}_{number} is missing") for number in absent]
    return [found[key] for key in keys], flaws


def _several_bags(folder: Path, one: Path, other: Path) -> DataError:
    cause = f"has no {METADATA_FILE}, and {one.name} and {other.name} are not parts of one bag"
    return DataError(folder, f"{cause}; name one of the files")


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
            cause = (
                f"declares {declared[name]} messages, but the bag holds {stream.messages}; "
                "to read those, move this file out of the folder"
            )
            raise DataError(folder / METADATA_FILE, cause, place=name)
    return streams
