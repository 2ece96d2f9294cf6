"""Tells from a stored frame whether it decodes without those before it."""

import re

from reeds_ros.log.messages import COMPRESSED_VIDEO, ENCODED_FRAME, deserialize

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
