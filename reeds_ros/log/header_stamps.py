"""Reads the stamp that a serialized message starts with, and nothing else of it."""

import struct

_STAMP = {0: struct.Struct(">iI"), 1: struct.Struct("<iI")}  # by CDR's byte order


def header_stamp_ns(data: bytes | memoryview) -> int | None:
    """Of a type whose first field is a header or a time. None if the bytes cannot be one."""
    if len(data) < 12 or (layout := _STAMP.get(data[1])) is None:
        return None
    seconds, nanoseconds = layout.unpack_from(data, 4)
    return int(seconds * 10**9 + nanoseconds)
