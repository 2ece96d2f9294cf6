"""rosbag2's own compression: zstd over each whole file, or over each message."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import zstandard

from reeds_ros.errors import DataError
from reeds_ros.log import mcap_layout, sqlite_reader
from reeds_ros.log.files import BufferPool, unreadable
from reeds_ros.log.mcap_reader import open_foreign_mcap
from reeds_ros.log.mcap_summary import read_summary
from reeds_ros.log.messages import Definition
from reeds_ros.log.streams import Message, Segment, Stream

MAGIC = b"\x28\xb5\x2f\xfd"

_BLOCK_BYTES = 1 << 20
# One reader may be at the end of a file while another has begun the next.
_FILES_KEPT = 2


def unpacked_message(message: Message) -> Message:
    """No CDR starts as zstd does, so this needs no metadata."""
    if message.data[:4] != MAGIC:
        return message
    try:
        if (size := _unpacked_size(message.data)) > mcap_layout.MAX_MESSAGE_BYTES:
            raise message.error("the message is corrupt, or unpacks to over the limit of 2 GiB")
        message.data = zstandard.ZstdDecompressor().decompress(message.data, size + 1)
    except MemoryError:
        raise message.error("there is not enough memory to unpack the message") from None
    except zstandard.ZstdError as error:
        raise message.error(f"the message cannot be unpacked: {error}") from error
    return message


def _unpacked_size(data: bytes | memoryview) -> int:
    """One that is not stated is counted, up to just past the limit, and nothing is kept."""
    if (size := zstandard.frame_content_size(data)) >= 0:
        return size
    reader = zstandard.ZstdDecompressor().stream_reader(data)
    return reader.seek(mcap_layout.MAX_MESSAGE_BYTES + 1)


class UnpackedFiles:
    """The files of one bag that were used last."""

    def __init__(self, pool: BufferPool) -> None:
        self.open = lru_cache(_FILES_KEPT)(lambda path: _unpack_file(path, pool))


class ZstdSegment:
    """Keeps the facts of a compressed file, which is unpacked again if need be to be read."""

    def __init__(self, path: Path, files: UnpackedFiles) -> None:
        self.path = path
        self._files = files
        with self._unpacked() as inner:
            self.start_ns, self.end_ns, self.flaw = inner.start_ns, inner.end_ns, inner.flaw
            self._streams, self._definitions = inner.streams(), inner.definitions()

    def streams(self) -> list[Stream]:
        return self._streams

    def definitions(self) -> Mapping[str, Definition]:
        return self._definitions

    def messages(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        if self._holds(topics):
            with self._unpacked() as inner:
                for message in inner.messages(topics, start_ns, end_ns):
                    message.path, message._offset = self.path, None
                    yield message

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]:
        if self._holds({topic}):
            with self._unpacked() as inner:
                yield from inner.stamps(topic, start_ns)

    def check_rest(self) -> None:
        with self._unpacked() as inner:
            inner.check_rest()

    def close(self) -> None:
        self._files.open.cache_clear()

    def _holds(self, topics: Set[str]) -> bool:
        return any(stream.messages and stream.topic in topics for stream in self._streams)

    @contextmanager
    def _unpacked(self) -> Iterator[Segment]:
        try:
            yield self._files.open(self.path)
        except DataError as error:
            if error.path == self.path:
                raise
            place = error.place and f"{error.place} once unpacked"
            raise DataError(self.path, error.cause, place=place) from error


def _unpack_file(path: Path, pool: BufferPool) -> Segment:
    """Into a temporary file with no name, which goes with the segment or with the process."""
    with ExitStack() as resources:
        descriptor, name = tempfile.mkstemp(prefix="reeds-")
        file = resources.enter_context(os.fdopen(descriptor, "w+b"))
        try:  # SQLite opens a file only by its name
            database = sqlite_reader.connect(Path(name), "nolock=1")
            resources.callback(database.close)
        finally:
            Path(name).unlink()
        _unpack_into(file, path)
        segment = _open_unpacked(file, database, pool)
        weakref.finalize(segment, resources.pop_all().close)
        return segment


def _open_unpacked(file: BinaryIO, database: sqlite3.Connection, pool: BufferPool) -> Segment:
    path = Path(f"/proc/self/fd/{file.fileno()}")
    if os.pread(file.fileno(), len(sqlite_reader.MAGIC), 0) != sqlite_reader.MAGIC:
        return open_foreign_mcap(path, pool, lru_cache(read_summary))
    os.pwrite(file.fileno(), b"\1\1", 18)  # or SQLite may look for a write-ahead log beside it
    return sqlite_reader.SqliteSegment(path, database)


def _unpack_into(file: BinaryIO, path: Path) -> None:
    folder = tempfile.gettempdir()
    room = shutil.disk_usage(folder).free // 2
    try:
        source = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from error
    try:
        with zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True) as reader:
            block = reader.read(_BLOCK_BYTES)
            if not block.startswith((mcap_layout.MAGIC, sqlite_reader.MAGIC)):
                raise DataError(path, "is truncated, or is zstd but holds no MCAP or SQLite file")
            while block:
                if file.tell() + len(block) > room:
                    raise DataError(
                        path,
                        f"unpacks to over {room} bytes, half of what is free in {folder}; "
                        "set TMPDIR to a folder with more room",
                    )
                file.write(block)
                block = reader.read(_BLOCK_BYTES)
        file.flush()
    except zstandard.ZstdError as error:
        raise DataError(path, f"is corrupt: {error}") from error
    except OSError as error:
        raise DataError(path, f"cannot be unpacked into {folder}: {error.strerror}") from error
