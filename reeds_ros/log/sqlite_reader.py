"""Reads a rosbag2 .db3 file."""

import sqlite3
from array import array
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from reeds_ros.errors import DataError
from reeds_ros.log.files import RangeReader, cut_short
from reeds_ros.log.messages import Definition
from reeds_ros.log.streams import RATE_SAMPLES, Message, Stream, sampled_rate_hz

MAGIC = b"SQLite format 3\0"

_BATCH_ROWS = 20_000


def connect(path: Path, option: str = "immutable=1") -> sqlite3.Connection:
    """Writes nothing, beside the file or in it."""
    address = f"{path.resolve().as_uri()}?mode=ro&{option}"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


class SqliteSegment:
    """Connects for each query, unless it is given the `database`."""

    def __init__(self, path: Path, database: sqlite3.Connection | None = None) -> None:
        self.path = path
        self.flaw: str | None = None
        self._database = database
        self._check_whole()
        self._topics: dict[int, tuple[str, str]] = {}
        query = "SELECT id, name, type, serialization_format FROM topics"
        for key, topic, type_name, encoding in self._rows(query, (int, str, str, str)):
            if encoding != "cdr":
                raise DataError(path, f"is not ROS 2 data: {topic} holds {encoding}, not CDR")
            self._topics[key] = (topic, type_name)
        query = (
            "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages "
            "GROUP BY topic_id"
        )
        self._spans = {key: span for key, *span in self._rows(query, (int, int, int, int))}
        if not self._spans.keys() <= self._topics.keys():
            raise DataError(path, "is corrupt: some messages belong to no topic")
        self.start_ns = min((span[1] for span in self._spans.values()), default=0)
        self.end_ns = max((span[2] for span in self._spans.values()), default=0)
        if self.start_ns < 0:
            raise DataError(path, f"is corrupt: a message has the log time {self.start_ns} ns")

    def streams(self) -> list[Stream]:
        streams, firsts = [], self._first_stamps()
        for key, (topic, type_name) in self._topics.items():
            count, start_ns, end_ns = self._spans.get(key, (0, 0, 0))
            rate_hz = sampled_rate_hz(firsts.get(key, ()))
            streams.append(Stream(topic, type_name, count, 0, start_ns, end_ns, rate_hz))
        return streams

    def definitions(self) -> Mapping[str, Definition]:
        query = "SELECT name FROM sqlite_master WHERE name = 'message_definitions'"
        if not list(self._rows(query, (str,))):  # before Iron
            return {}
        query = (
            "SELECT topic_type, encoded_message_definition, encoding, type_description_hash "
            "FROM message_definitions"
        )
        return {name: Definition(*rest) for name, *rest in self._rows(query, (str,) * 4)}

    def messages(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        query = (
            "SELECT topic_id, timestamp, data FROM messages JOIN topics ON topics.id = topic_id "
            f"WHERE topic_id IN ({self._keys(topics)}) AND timestamp BETWEEN ? AND ? "
            "ORDER BY timestamp, name, messages.id"
        )
        for key, stamp_ns, data in self._rows(query, (int, int, bytes), start_ns, end_ns):
            yield Message(*self._topics[key], stamp_ns, data, self.path)

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]:
        query = (
            f"SELECT timestamp FROM messages WHERE topic_id IN ({self._keys({topic})}) "
            "AND timestamp >= ? ORDER BY timestamp"
        )
        return (stamp_ns for (stamp_ns,) in self._rows(query, (int,), start_ns))

    def check_rest(self) -> None:
        """The format has no checksums."""

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _first_stamps(self) -> Mapping[int, Sequence[int]]:
        """In one pass. No index is by topic, so a query for each could read the whole table."""
        firsts = {key: array("q") for key in self._spans}
        wanted = {key: min(span[0], RATE_SAMPLES) for key, span in self._spans.items()}
        last = (-1, 0)
        while keys := [str(key) for key, count in wanted.items() if len(firsts[key]) < count]:
            query = (
                "SELECT timestamp, id, topic_id FROM messages WHERE (timestamp, id) > (?, ?) "
                f"AND topic_id IN ({','.join(keys)}) ORDER BY timestamp, id LIMIT ?"
            )
            rows = list(self._rows(query, (int, int, int), *last, _BATCH_ROWS))
            for stamp_ns, _, key in rows:
                firsts[key].append(stamp_ns)
            if len(rows) < _BATCH_ROWS:
                break
            last = rows[-1][:2]
        return firsts

    def _keys(self, topics: Set[str]) -> str:
        return ",".join(str(key) for key, names in self._topics.items() if names[0] in topics)

    def _check_whole(self) -> None:
        # SQLite reads the missing end of a page as zeros.
        with RangeReader(self.path) as file:
            header = file.read(0, 100)
        page_bytes = int.from_bytes(header[16:18], "big")
        size = (65536 if page_bytes == 1 else page_bytes) * int.from_bytes(header[28:32], "big")
        if file.size < size:
            raise cut_short(self.path, file.size, size)
        journal = self.path.with_name(self.path.name + "-wal")
        if journal.exists() and journal.stat().st_size:
            cause = f"was never closed, and {journal.name} holds messages; run `ros2 bag reindex`"
            raise DataError(self.path, cause)

    def _rows(self, query: str, types: tuple[type, ...], *values: int) -> Iterator[tuple[Any, ...]]:
        count, given = 0, self._database
        try:
            with nullcontext(given) if given else closing(connect(self.path)) as database:
                for row in database.execute(query, values):
                    if tuple(map(type, row)) != types:
                        raise sqlite3.DataError("a value has the wrong type")
                    count += 1
                    yield row
        except (sqlite3.Error, UnicodeDecodeError) as error:
            cause = f"is corrupt, or not a rosbag2 database: {error}"
            raise DataError(
                self.path, cause, place=f"row {count + 1}" if count else None
            ) from error
