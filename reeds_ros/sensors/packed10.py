"""GenICam's Mono10p and BayerRG10p: four samples in five bytes, low bit first."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec import FrameFormat

_GROUP = np.dtype([("low", "<u4"), ("high", "u1")])
_STRIP_GROUPS = 1 << 14  # Small enough to stay in the cache between passes.


def packed_bytes(frame_format: FrameFormat) -> int:
    return frame_format.width * frame_format.height * 5 // 4


def pack(samples: NDArray[np.uint16]) -> memoryview:
    """`samples` are under 1024, and their number is a multiple of four."""
    pairs = np.ascontiguousarray(samples, "<u2").reshape(-1).view("<u4")
    groups = np.empty(len(pairs) // 2, _GROUP)
    for start in range(0, len(groups), _STRIP_GROUPS):
        strip = pairs[2 * start : 2 * (start + _STRIP_GROUPS)]
        strip = (strip & 0x3FF) | (strip >> 16 << 10)
        out = groups[start : start + _STRIP_GROUPS]
        out["low"] = strip[::2] | strip[1::2] << 20
        out["high"] = strip[1::2] >> 12
    return groups.view(np.uint8).data


def thumbnail(packed: memoryview, frame_format: FrameFormat, max_width: int) -> NDArray[np.uint8]:
    """A copy of every few samples' top eight bits: grey, or blue, green and red for RGGB."""
    groups = np.frombuffer(packed, np.uint8).reshape(frame_format.height, -1, 5)
    step = -(-groups.shape[1] // max_width)
    # A group's last byte is the top of its fourth sample.
    upper = groups[:: 4 * step, ::step]
    if not frame_format.is_bayer:
        return upper[..., 4].copy()
    red = upper[..., 2] >> 6 | upper[..., 3] << 2
    return np.dstack([groups[1 :: 4 * step, ::step, 4], upper[..., 4], red])
