"""The bitplane kernel. It releases the GIL, and raises ValueError for bad arguments or data."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

# Width, height, bit depth, and the distance between samples of one colour.
_Format: TypeAlias = tuple[int, int, int, int]
_Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[np.generic]

STORAGE_UINT8: int
STORAGE_UINT16: int
STORAGE_PACKED10: int

def has_avx2() -> bool: ...
def packet_capacity(frame_format: _Format, strip_rows: int, /) -> int: ...
def encode(
    frame_format: _Format,
    strip_rows: int,
    frame: _Buffer,
    storage: int,
    packet: _Buffer,
    avx2: bool,
    /,
) -> int: ...
def decode(
    frame_format: _Format, packet: _Buffer, frame: _Buffer, storage: int, avx2: bool, /
) -> None: ...
