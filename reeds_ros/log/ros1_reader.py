"""Reads a ROS 1 .bag file, and gives its messages as CDR."""

import heapq
import io
import threading
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, cast

from rosbags.rosbag1 import Reader
from rosbags.rosbag1.reader import Chunk, Header, read_bytes

from reeds_ros.errors import DataError
from reeds_ros.log.compression import ChunkError, unpacked_chunk
from reeds_ros.log.foreign_types import store_for
from reeds_ros.log.mcap_layout import MAX_CHUNK_BYTES
from reeds_ros.log.merge import message_key
from reeds_ros.log.messages import Definition
from reeds_ros.log.streams import Message, Stream, sampled_rate_hz

_CHUNKS_KEPT, _MAX_KEPT_BYTES = 8, 16 << 20


class _BoundedFile(io.BufferedReader):
    """Stands in for the path that rosbags opens, so that a damaged length allocates nothing."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._path = path
        self.size = path.stat().st_size
        self.last_read = 0

    def read(self, size: int | None = -1) -> bytes:
        self.last_read = min(self.tell(), self.size)
        return super().read(min(size, self.size - self.last_read) if size else size)

    def exists(self) -> bool:
        return True

    def open(self, _mode: str) -> "_BoundedFile":
        return self

    def __str__(self) -> str:
        return str(self._path)


class _BoundedReader(Reader):
    """Reads the chunks for rosbags, which unpacks all that one holds, whatever size it states.

    It also keeps only one, and would read it again for each message where chunks overlap in time.
    """

    def __init__(self, file: _BoundedFile) -> None:
        super().__init__(cast(Any, file))
        self._file = file
        self.recent = lru_cache(_CHUNKS_KEPT)(self._body)

    def read_chunk(self) -> Chunk:
        start, header = self._file.tell(), Header.read(self._file)
        self._file.seek(start)
        chunk, size = super().read_chunk(), header.get_uint32("size")
        if size > MAX_CHUNK_BYTES:
            raise ChunkError(f"a chunk of {size} bytes is corrupt, or over the limit of 2 GiB")
        read = self.recent if max(size, chunk.datasize) <= _MAX_KEPT_BYTES else self._body
        body = partial(read, chunk, header.get_string("compression"), size)
        return chunk._replace(datasize=0, decompressor=lambda _: body())

    def _body(self, chunk: Chunk, compression: str, size: int) -> bytes:
        self._file.seek(chunk.datapos)
        data = read_bytes(self._file, chunk.datasize)
        return data if compression == "none" else bytes(unpacked_chunk(data, compression, size))


class Ros1Segment:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.flaw: str | None = None
        self._file = _BoundedFile(path)
        self._lock = threading.Lock()  # rosbags has one file position for all its iterators
        self._store = cache(store_for)
        self._reader = _BoundedReader(self._file)
        with self._reading():
            self._reader.open()
        self._connections = list(self._reader.connections)
        self._ids: dict[str, list[int]] = {}
        for each in self._connections:
            self._ids.setdefault(each.topic, []).append(each.id)
        declared = sum(sum(chunk.connection_counts.values()) for chunk in self._reader.chunk_infos)
        if (indexed := sum(each.msgcount for each in self._connections)) != declared:
            self.close()
            raise DataError(path, f"is corrupt: it declares {declared} messages, and has {indexed}")
        indexes = [index for index in self._reader.indexes.values() if index]
        self.start_ns = min((index[0].time for index in indexes), default=0)
        self.end_ns = max((index[-1].time for index in indexes), default=0)

    def streams(self) -> list[Stream]:
        streams = []
        for topic, type_name in {(each.topic, each.msgtype) for each in self._connections}:
            stamps = list(self.stamps(topic, 0))
            span = (stamps[0], stamps[-1]) if stamps else (0, 0)
            streams.append(Stream(topic, type_name, len(stamps), 0, *span, sampled_rate_hz(stamps)))
        return streams

    def definitions(self) -> Mapping[str, Definition]:
        return {each.msgtype: Definition(each.msgdef.data, "ros1msg") for each in self._connections}

    def messages(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        found = self._converted(topics, start_ns, end_ns)
        for _, simultaneous in groupby(found, lambda message: message.stamp_ns):
            yield from sorted(simultaneous, key=message_key)

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]:
        indexes = [self._reader.indexes[key] for key in self._ids.get(topic, ())]
        return (entry.time for entry in heapq.merge(*indexes) if entry.time >= start_ns)

    def check_rest(self) -> None:
        """The format has no checksums."""

    def close(self) -> None:
        self._file.close()
        self._reader.recent.cache_clear()

    def _converted(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        if not (wanted := [each for each in self._connections if each.topic in topics]):
            return  # rosbags would take this to mean all
        rows = self._reader.messages(wanted, start_ns, end_ns + 1)
        while True:
            with self._lock, self._reading():
                row = next(rows, None)
            if row is None:
                return
            connection, stamp_ns, data = row
            message = Message(connection.topic, connection.msgtype, stamp_ns, data, self.path)
            message.ros1_data = data
            try:
                store = self._store(message.type, Definition(connection.msgdef.data, "ros1msg"))
            except ValueError as error:
                raise message.error(str(error)) from error
            try:
                message.data = store.ros1_to_cdr(data, connection.msgtype)
            except Exception as error:  # rosbags generates this code from the bag's definition
                raise message.error(f"does not match its definition: {error!r}") from error
            yield message

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ChunkError as error:
            raise DataError(self.path, str(error), place=f"byte {self._file.last_read}") from None
        except Exception as error:  # rosbags meets damage with assertions and lookups too
            cause = f"is truncated or corrupt: {str(error) or type(error).__name__}"
            raise DataError(self.path, cause, place=f"byte {self._file.last_read}") from error
