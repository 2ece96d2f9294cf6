"""Finds the damage that FFmpeg would paint over without a word."""

from math import isqrt

import numpy as np
from zlib_ng.zlib_ng import crc32

from reeds_ros.codec.interface import Samples
from reeds_ros.codec.pictures import Picture

_START_CODE = b"\x00\x00\x01"
_MD5_MESSAGE = b"\x50\x01\x84\x31\x00"  # suffix SEI, picture hash, 49 bytes, MD5
# Suffix SEI, unregistered user data, 24 bytes: a name of 16 and eight hexadecimal digits.
_CRC_MESSAGE = b"\x50\x01\x05\x18reeds_ros:crc32:"

_FOOTER_BYTES = 8  # of an FFV1 slice: its size in three, a status, and a CRC
_SLICE_PIXELS = 1 << 21  # few enough that even noise fits those three bytes
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def hevc_is_whole(packet: bytes) -> bool:
    """Whether the packet still ends in the picture's hash, which FFmpeg checks, or its CRC."""
    return packet.rpartition(_START_CODE)[2].startswith((_MD5_MESSAGE, _CRC_MESSAGE))


def hevc_has_crc(packet: bytes) -> bool:
    return packet.startswith(_CRC_MESSAGE, packet.rfind(_START_CODE) + len(_START_CODE))


def hevc_crc_message(aligned: Samples) -> bytes:
    """Ends a packet of NVENC, which writes no hash: MD5 would be slower than a camera."""
    return b"%b%b%08x\x80" % (_START_CODE, _CRC_MESSAGE, crc32(np.ascontiguousarray(aligned).data))


def ffv1_slices(picture: Picture) -> int:
    """The number of slices that a picture is coded in: a square, and at least four."""
    return max(2, isqrt(picture.width * picture.height // _SLICE_PIXELS) + 1) ** 2


def ffv1_is_whole(packet: bytes, picture: Picture) -> bool:
    """Whether every slice is there and passes its CRC."""
    end = len(packet)
    for _ in range(ffv1_slices(picture)):
        footer = end - _FOOTER_BYTES
        if footer <= 0:
            return False
        end = footer - int.from_bytes(packet[footer : footer + 3], "big")
    # Each slice's CRC leaves no remainder, so neither does the packet. FFV1 takes the bits of a
    # byte in the other order from zlib, and does not invert the remainder.
    return end == 0 and crc32(packet.translate(_REVERSED_BITS), 0xFFFFFFFF) == 0xFFFFFFFF
