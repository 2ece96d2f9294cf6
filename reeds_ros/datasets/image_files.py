"""What importers share: their clock, and storing JPEG and PNG files that are known to decode."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import BmpImagePlugin, PpmImagePlugin, TiffImagePlugin

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import CodecError, DataError, UsageError
from reeds_ros.log.camera_writer import PictureWriter
from reeds_ros.log.frames import describe
from reeds_ros.log.pictures import decode_file, file_format

CAMERA_TOPIC = "/camera/image"
# Fixed, so that an import repeats exactly, and not zero, which ROS reads as no time at all.
START_NS = 1_000_000_000 * 10**9
MAX_DURATION_S = 10**9  # a ROS stamp holds its seconds in 31 bits
MAX_RATE_HZ = 10**6
MAX_FILE_BYTES = 1 << 30
CONVERTED_SUFFIXES = (".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES = (".jpeg", ".jpg", ".png", *CONVERTED_SUFFIXES)

# They read only a header. A WebP cannot state a size past the limits.
_HEADERS = (BmpImagePlugin.BmpImageFile, PpmImagePlugin.PpmImageFile, TiffImagePlugin.TiffImageFile)

Progress = Callable[[float], None]


def steady_period_ns(rate_hz: float) -> Fraction:
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise UsageError(f"a rate of {rate_hz:g} Hz is outside 0 to {MAX_RATE_HZ:g}")
    return 10**9 / Fraction(str(rate_hz))


def steady_stamps_ns(count: int, rate_hz: float) -> list[int]:
    if not 0 < rate_hz <= MAX_RATE_HZ or count / rate_hz > MAX_DURATION_S:
        raise UsageError(
            f"a rate of {rate_hz:g} Hz is outside {count / MAX_DURATION_S:g} to {MAX_RATE_HZ:g}"
        )
    period_ns = steady_period_ns(rate_hz)
    return [START_NS + round(number * period_ns) for number in range(count)]


def read_image(path: Path) -> tuple[bytes, FrameFormat]:
    """The file's content, and the format that its header states. Other kinds become PNG."""
    if not path.is_file():
        raise DataError(path, "the image is missing")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(path, "is over the limit of 1 GiB for an image")
        content = path.read_bytes()
        if path.suffix.lower() in CONVERTED_SUFFIXES:
            content = _as_png(content)
        return content, file_format(content)
    except CodecError as error:
        raise DataError(path, str(error)) from error
    except OSError as error:
        raise DataError(path, f"cannot be read: {error.strerror}") from error


def _as_png(content: bytes) -> bytes:
    for header in _HEADERS:  # OpenCV tells a size only once it has decoded the picture
        with suppress(SyntaxError, OSError, ValueError), warnings.catch_warnings(action="ignore"):
            FrameFormat(*header(BytesIO(content)).size)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise CodecError("it is not a readable picture of 8 or 16 bits")
    return cv2.imencode(".png", pixels)[1].tobytes()


def store_images(
    writer: PictureWriter, paths: Sequence[Path], stamps_ns: Sequence[int], progress: Progress
) -> None:
    """Decodes each once, so that a bad file stops the import and not an evaluation."""
    first = read_image(paths[0])[1]
    pixels = np.empty(first.shape, np.uint8 if first.bit_depth == 8 else np.uint16)
    for number, (path, stamp_ns) in enumerate(zip(paths, stamps_ns, strict=True), 1):
        content, found = read_image(path)
        if found != first:
            raise DataError(
                path,
                f"is {describe(found)}, but {paths[0].name} is {describe(first)}. A camera's "
                "frames must all be alike: import each kind as a run of its own",
            )
        try:
            decode_file(content, found, pixels)
        except CodecError as error:
            raise DataError(path, str(error)) from error
        writer.write(stamp_ns, content)
        progress(number / len(paths))
