"""Pictures in ROS's standard forms: JPEG and PNG files, and raw sensor_msgs/Image rows.

Everything here raises CodecError, since only the caller knows the file and the place.
"""

import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec import FrameFormat
from reeds_ros.codec.frame_format import BAYER_PATTERNS
from reeds_ros.errors import CodecError
from reeds_ros.log import yuv

Pixels = NDArray[np.uint8] | NDArray[np.uint16]

_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_JPEG_MAGIC = b"\xff\xd8\xff"
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_MARKER = re.compile(rb"\xff+([^\xff])")

# For each encoding: layout, bit depth, and the order of the channels.
_ENCODINGS = {
    name: (layout, bits, channels)
    for bits in (8, 16)
    for name, layout, channels in (
        (f"mono{bits}", "mono", "y"),
        (f"{bits}UC1", "mono", "y"),
        # These state no order. They come from OpenCV's pictures, so they have its order.
        (f"{bits}UC3", "rgb", "bgr"),
        (f"{bits}UC4", "rgb", "bgra"),
        *((f"{order}{bits}", "rgb", order) for order in ("rgb", "bgr", "rgba", "bgra")),
        *((f"bayer_{pattern}{bits}", pattern, "y") for pattern in BAYER_PATTERNS),
    )
}


def file_kind(data: bytes | memoryview, label: str = "") -> str:
    """Either "jpeg" or "png"."""
    if data[:3] == _JPEG_MAGIC:
        return "jpeg"
    if data[:8] == _PNG_MAGIC:
        return "png"
    named = f"; its format is {label!r:.60}" if label else ""
    raise CodecError(f"the picture is neither a JPEG nor a PNG{named}")


def file_format(data: bytes | memoryview, label: str = "") -> FrameFormat:
    """From the header alone. `label` is a CompressedImage's format, which may name a mosaic."""
    kind = file_kind(data)
    try:
        width, height, bits, colour = _png_header(data) if kind == "png" else _jpeg_header(data)
    except struct.error as error:
        raise CodecError(f"the {kind.upper()} header is truncated or corrupt") from error
    named = _ENCODINGS.get(label.partition(";")[0], ("mono",))[0]
    layout = "rgb" if colour else named if named in BAYER_PATTERNS else "mono"
    return FrameFormat(width, height, bits, layout)


def decode_file(
    data: bytes | memoryview, frame_format: FrameFormat, out: Pixels, label: str = ""
) -> None:
    """Drops alpha. Ignores an EXIF rotation, since labels and calibration describe stored rows."""
    import cv2  # slow to import, and runs of coded frames never need it

    colour = frame_format.layout == "rgb"
    flags = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    flags |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None or pixels.shape != frame_format.shape:
        raise CodecError(f"the {file_kind(data).upper()} is truncated or corrupt")
    # To image_transport, the label's last word is the order in which OpenCV decodes the channels.
    _fill(out, pixels, "y" if not colour else "rgb" if "compressed rgb" in label else "bgr")


def image_format(image: Any) -> FrameFormat:  # noqa: ANN401
    """Of a sensor_msgs/Image, whose sizes are checked too."""
    if image.encoding in _ENCODINGS:
        layout, bits, channels = _ENCODINGS[image.encoding]
        row_bytes, all_bytes = image.width * len(channels) * bits // 8, image.step * image.height
    elif image.encoding in yuv.ENCODINGS:
        if yuv.splits_a_block(image):
            raise CodecError(f"{image.encoding} needs even sizes, not {image.width}x{image.height}")
        layout, bits, (row_bytes, all_bytes) = "rgb", 8, yuv.least_bytes(image)
    else:
        raise CodecError(
            f"the encoding {image.encoding!r:.60} is not read; mono, rgb, bgr, rgba, bgra, Bayer, "
            f"UC1, UC3 and UC4 are, at 8 or 16 bits, and {', '.join(yuv.ENCODINGS)}"
        )
    if image.step < row_bytes or len(image.data) < all_bytes:
        raise CodecError(
            f"{len(image.data)} bytes in rows of {image.step} cannot hold "
            f"{image.width}x{image.height} pixels of {image.encoding}"
        )
    return FrameFormat(image.width, image.height, bits, layout)


def decode_image(image: Any, out: Pixels) -> None:  # noqa: ANN401
    """`image` has passed `image_format`."""
    if image.encoding in yuv.ENCODINGS:
        _fill(out, yuv.to_rgb(image), "rgb")
        return
    _, bits, channels = _ENCODINGS[image.encoding]
    sample = np.dtype(f"{'>' if image.is_bigendian else '<'}u{bits // 8}")
    pixels: NDArray[Any] = np.ndarray(
        (image.height, image.width, len(channels)),
        sample,
        image.data,
        strides=(image.step, len(channels) * sample.itemsize, sample.itemsize),
    )
    _fill(out, pixels[..., 0] if channels == "y" else pixels, channels)


def _fill(out: Pixels, pixels: NDArray[Any], channels: str) -> None:
    """Puts colours in R, G, B order, and scales the samples to the type of `out`."""
    if channels not in ("y", "rgb"):
        if pixels.itemsize == out.itemsize == 1:
            import cv2  # many times as fast as NumPy's strided copy

            cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{channels.upper()}2RGB"), dst=out)
            return
        pixels = pixels[..., 2::-1] if channels.startswith("bgr") else pixels[..., :3]
    if pixels.itemsize == out.itemsize:
        np.copyto(out, pixels)
    elif out.itemsize == 2:
        np.left_shift(pixels, 8, out=out, dtype=np.uint16)
    else:
        np.right_shift(pixels, 8, out=out, casting="unsafe")


def _png_header(data: bytes | memoryview) -> tuple[int, int, int, bool]:
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    return width, height, max(bits, 8), bool(colour_type & 2)


def _jpeg_header(data: bytes | memoryview) -> tuple[int, int, int, bool]:
    position = 2
    while marker := _JPEG_MARKER.match(data, position):
        if marker[1][0] in _JPEG_FRAME_MARKERS:
            bits, height, width, components = struct.unpack_from(">BHHB", data, marker.end() + 2)
            if bits != 8:
                raise CodecError(f"a JPEG of {bits} bits is not read")
            return width, height, bits, components > 1
        position = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    raise struct.error
