"""H.264 that browsers and viewers decode: 8-bit 4:2:0 in BT.709, with no B-frames."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from reeds_ros.errors import CodecError
from reeds_ros.export.footage import Footage, Shot

TIME_BASE = Fraction(1, 90_000)
_KEY_FRAME_TICKS = 90_000
_BT709 = 1  # as H.264 numbers matrices, primaries and transfers


def coded_size(footage: Footage) -> tuple[int, int]:
    """4:2:0 needs even sides, so an odd one repeats its last row or column."""
    width, height = footage.form.size
    return width + width % 2, height + height % 2


def configure(context: av.VideoCodecContext, footage: Footage) -> None:
    context.width, context.height = coded_size(footage)
    context.pix_fmt = "yuv420p"
    context.time_base = TIME_BASE
    context.framerate = Fraction(max(1, min(round(footage.rate_hz or 1), 1000)))
    context.color_range = ColorRange.MPEG
    context.colorspace = context.color_primaries = context.color_trc = _BT709
    context.options = {"preset": "veryfast", "tune": "zerolatency", "crf": "21", "forced-idr": "1"}


def packets(
    context: av.VideoCodecContext, footage: Footage
) -> Iterator[tuple[Shot, "av.Packet[av.VideoStream]"]]:
    """One for each frame, timed from the first. Key frames are about a second apart."""
    width, height = footage.form.size
    is_mono = footage.form.layout == "mono"
    padding = [(0, height % 2), (0, width % 2)] + [(0, 0)] * (not is_mono)
    reformatter, first_ns, ticks, key_ticks = VideoReformatter(), None, -1, 0
    for shot, pixels in footage.frames():
        first_ns = shot.time_ns if first_ns is None else first_ns
        ticks = max(ticks + 1, round(Fraction(shot.time_ns - first_ns, 10**9) / TIME_BASE))
        padded = np.pad(pixels, padding, "edge")
        try:
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(padded, "gray" if is_mono else "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                src_color_range=ColorRange.JPEG,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts, frame.time_base = ticks, TIME_BASE
            if ticks >= key_ticks:
                frame.pict_type, key_ticks = PictureType.I, ticks + _KEY_FRAME_TICKS
            (packet,) = context.encode(frame)
        except av.FFmpegError as error:
            cause = f"H.264 cannot code its frames of {width}x{height} ({error.strerror})"
            raise CodecError(f"{footage.stream.topic}: {cause}") from error
        yield shot, packet
