"""Tells from a stored frame whether it decodes without those before it."""

import re
from typing import TYPE_CHECKING

from reeds_ros.log.messages import COMPRESSED_VIDEO, ENCODED_FRAME, deserialize

if TYPE_CHECKING:
    from reeds_ros.log.run import Run

CODED_TYPES = (ENCODED_FRAME, COMPRESSED_VIDEO)

_NAL_HEADER = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)
# The shift and mask of a NAL unit's type, the types that start a key frame, and the other slices.
_NAL_TYPES = {
    "h264": (0, 0x1F, (5, 7), range(1, 5)),
    "h265": (1, 0x3F, (*range(16, 22), 33), range(10)),
}


def is_key_frame(type_name: str, data: bytes | memoryview) -> bool:
    """False only for a frame that is known to need an earlier one."""
    if type_name not in CODED_TYPES:
        return True
    try:
        fields = deserialize(data, type_name)
    except ValueError:
        return True
    if type_name == ENCODED_FRAME:
        return bool(fields.key_frame)
    if fields.format in _NAL_TYPES:
        shift, mask, keys, others = _NAL_TYPES[fields.format]
        for header in _NAL_HEADER.finditer(fields.data.data):
            if (kind := header[1][0] >> shift & mask) in keys or kind in others:
                return kind in keys
    return True


def last_key_frame_ns(run: "Run", topic: str, up_to_ns: int) -> int | None:
    """The latest log time whose first message is a key frame."""
    # Key frames are at most a second apart in our bags; the search widens for others'.
    end_ns, span_ns = up_to_ns, 0
    while end_ns >= run.streams[topic].start_ns:
        found_ns = previous_ns = None
        for message in run.messages([topic], end_ns - span_ns, end_ns):
            if message.stamp_ns != previous_ns and is_key_frame(message.type, message.data):
                found_ns = message.stamp_ns
            previous_ns = message.stamp_ns
        if found_ns is not None:
            return found_ns
        end_ns, span_ns = end_ns - span_ns - 1, 2 * span_ns + 10**8
    return None
