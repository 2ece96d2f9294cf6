"""Small files that claim or unpack to a great deal, and readers to call on them under a cap."""

import sqlite3
import struct
import zlib
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import zstandard
from log_fixtures import TEXT, text
from mcap.writer import CompressionType, Writer

from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import MAX_STREAMS
from reeds_ros.log.clouds import cloud_message
from reeds_ros.log.messages import POINT_CLOUD, definition, header_message, message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import text_files

CDR = b"\0\1\0\0"
NEXT_TYPE = f"\n{'=' * 80}\nMSG: my/"


def aliases(levels, merged=False):
    """Each level names the one before it nine times."""
    form = "a{0}: &a{0} {{<<: [{1}]}}\n" if merged else "a{0}: &a{0} [{1}]\n"
    lines = (form.format(n + 1, ", ".join([f"*a{n}"] * 9)) for n in range(levels))
    return "a0: &a0 {x: 1}\n" + "".join(lines)


def nested(levels):
    """Valid both as YAML and as JSON."""
    return '{"a":\n' + "[" * (levels - 1) + "]" * (levels - 1) + "}"


def nested_types(levels, fields=1):
    def holding(level):
        return "".join(f"Level{level} field{number}\n" for number in range(fields))

    inner = (f"{NEXT_TYPE}Level{level}\n{holding(level + 1)}" for level in range(2, levels))
    return f"{holding(2)}{''.join(inner)}{NEXT_TYPE}Level{levels}\nint8 value"


def png(width, height):
    """A header, and no pixels."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header))


def jpeg(width, height):
    return b"\xff\xd8\xff\xc0" + struct.pack(">HBHHB", 11, 8, height, width, 1) + bytes(3)


def bmp(width, height):
    """Run-length coded, and whole: its one code says that the rest is blank."""
    facts = struct.pack("<IiiHHIIiiII", 40, width, height, 1, 8, 1, 2, 0, 0, 256, 0)
    return b"BM" + struct.pack("<III", 1080, 0, 1078) + facts + bytes(1024) + b"\0\1"


def tiff(width, height):
    tags = {256: width, 257: height, 258: 8, 259: 8, 262: 1, 273: 8, 278: height, 279: 1}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def zstd_zeros(size, *, stated, head=b""):
    """One frame of `head` and then run-length blocks, which takes no time to make."""
    whole, rest = divmod(size, 1 << 17)
    facts = b"\xc0\x38" + struct.pack("<Q", len(head) + size) if stated else b"\0\x38"
    raw = (len(head) << 3).to_bytes(3, "little") + head if head else b""
    block, last = ((n << 3 | kind).to_bytes(4, "little") for n, kind in ((1 << 17, 2), (rest, 3)))
    return zstandard.FRAME_HEADER + facts + raw + block * whole + last


def mcap(path, rows, type_name=TEXT, written="string data", **options):
    """A row is a topic, a log time and bytes."""
    with path.open("wb") as file:
        writer = Writer(file, **options)
        writer.start("ros2")
        schema, channels = writer.register_schema(type_name, "ros2msg", written.encode()), {}
        for topic, stamp_ns, data in rows:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], stamp_ns, data, stamp_ns)
        writer.finish()
    return path


def db3(path, rows):
    """Of texts, in rosbag2's tables. rosbags' writer is slow with many topics."""
    ids = {topic: number for number, topic in enumerate(dict.fromkeys(row[0] for row in rows))}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp INTEGER, data);"
            "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
        )
        database.executemany(f"INSERT INTO topics VALUES (?2, ?1, '{TEXT}', 'cdr')", ids.items())
        messages = ((ids[topic], *rest) for topic, *rest in rows)
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", messages)
    return path


def mcap_of_zeros(path, stated, held, chunks=1, **options):
    """Each chunk, all at one time, says that it has `stated` bytes and unpacks to `held`."""
    options |= {"compression": CompressionType.ZSTD, "chunk_size": 1, "enable_crcs": False}
    # The first chunk holds the declarations too.
    rows = [("/notes", 1, text("a" * 1000))] * chunks
    sizes = set()

    def compress(data):
        sizes.add(len(data))
        return zstd_zeros(held, stated=False)

    with patch("zstandard.compress", compress):
        content = mcap(path, rows, **options).read_bytes()
    for size in sizes:
        content = content.replace(struct.pack("<Q", size), struct.pack("<Q", stated))
    path.write_bytes(content)
    return path


def array_of_zeros(path, kind, size):
    """A cloud or a radar's turn of `size` bytes, as a compressed message."""
    none, zero = np.zeros(0, np.uint8), np.zeros(1, np.float32)
    if kind == POINT_CLOUD:
        empty = cloud_message(1, "", none.view([("x", "u1")]))
        # Its last field follows the data, and is a zero too.
        head, tail = serialize(replace(empty, width=size, row_step=size))[:-5], 1
    else:
        scan = message_class(kind)(header_message(1, ""), zero, zero, zero, size, 0, [], none)
        head, tail = serialize(scan)[:-4], 0
    data = zstd_zeros(size + tail, stated=True, head=head + struct.pack("<I", size))
    return mcap(path, [("/array", 1, data)], kind, definition(kind).text)


def read_arrays(path):
    with open_run(path) as run:
        read = run.clouds if run.streams["/array"].type == POINT_CLOUD else run.turns
        return [array.nbytes for _, array in read("/array")]


def read_json_of_1_mib(path):
    """To fill the real limit takes seconds."""
    with patch.object(text_files, "MAX_FILE_BYTES", 1 << 20):
        return text_files.read_json(path)


def read_messages(path):
    with open_run(path) as run:
        return len([run.deserialize(message) for message in run.messages()])


def read_frames(path):
    with open_run(path) as run:
        return [pixels.shape for _, pixels in run.frames("/image")]


def write_streams(path, count):
    with create_run(path) as writer:
        bag = writer.bag("notes")
        for number in range(count):
            bag.write(f"/topic_{number}", TEXT, 1, text("a"))


def add_too_many_streams(path):
    with create_run(path) as writer:
        bag = writer.bag("notes")
        for number in range(MAX_STREAMS + 1):
            bag.add_stream(f"/topic_{number}", TEXT)


def write_message(path, size):
    with create_run(path) as writer:
        block = np.zeros(1 << 20, np.uint8).data
        writer.bag("notes").write_parts("/notes", TEXT, 1, [block] * (size >> 20))
