"""An instance's steps and outputs, which wait on disk until the end of the run."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

BUFFER_BYTES = 4096

# `role` indexes the roles seen; SCORED_ROLE is that of the frames offered.
SCORED_ROLE = 0
STEP = np.dtype(
    [
        ("kind", "u1"),
        ("role", "u1"),
        ("outputs", "u4"),
        ("clock_ns", "i8"),
        ("input_stamp_ns", "i8"),
        ("duration_ns", "i8"),
        ("cpu_ns", "i8"),
    ]
)
pack_step = struct.Struct("=BBIqqqq").pack

# `frames_seen` counts the frames offered so far. `rows` and `bytes` are lengths in two more spools.
OUTPUT = np.dtype(
    [("step", "i8"), ("frames_seen", "i8"), ("stamp_ns", "i8"), ("rows", "u4"), ("bytes", "u4")]
)
pack_output = struct.Struct("=qqqII").pack


class Spool:
    """An append-only file that is open only while it is written, so there can be thousands."""

    __slots__ = ("_buffer", "path")

    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffer = bytearray()

    def append(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) >= BUFFER_BYTES:
            self._flush()

    def rows(self, dtype: np.dtype[np.void]) -> NDArray[np.void]:
        """All that was appended, read from disk as it is used."""
        if not self.path.exists():
            return np.frombuffer(bytes(self._buffer), dtype)
        self._flush()
        return np.asarray(np.memmap(self.path, dtype, mode="r"))

    def open(self) -> BinaryIO:
        self._flush()
        return self.path.open("rb")

    def remove(self) -> None:
        self._buffer = bytearray()
        self.path.unlink(missing_ok=True)

    def _flush(self) -> None:
        with self.path.open("ab") as file:
            file.write(self._buffer)
        self._buffer.clear()
