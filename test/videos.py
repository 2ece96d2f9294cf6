"""Small videos for the tests of the RTSP driver."""

from fractions import Fraction

import av
import numpy as np

SIZE = 64, 48
CODECS = {"h264": ("libx264", "h264"), "h265": ("libx265", "hevc")}


def picture(index):
    """Noise, so that each frame fills several packets."""
    return np.random.default_rng(index).integers(0, 256, SIZE[::-1], np.uint8)


def encoder(video_format, rate_hz=50, **options):
    codec = av.CodecContext.create(CODECS[video_format][0], "w")
    codec.width, codec.height = SIZE
    codec.pix_fmt, codec.time_base, codec.gop_size = "yuv420p", Fraction(1, rate_hz), 10
    codec.thread_count = 1
    quiet = (
        {"x265-params": "log-level=none:pools=none:scenecut=0"} if video_format == "h265" else {}
    )
    codec.options = {"preset": "ultrafast", "tune": "zerolatency", **quiet, **options}
    codec.open()
    return codec


def coded(codec, count):
    """The packets of the first pictures."""
    packets = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(picture(index), "gray")
        frame.pts = index
        packets += codec.encode(frame)
    return packets + codec.encode(None)


def decoded(video_format, frames):
    """Each frame's samples, by a new decoder that is given nothing but these bytes."""
    codec = av.CodecContext.create(CODECS[video_format][1], "r")
    codec.thread_count = 1
    packets = [*(av.Packet(bytes(frame)) for frame in frames), None]
    return [frame.to_ndarray().tobytes() for packet in packets for frame in codec.decode(packet)]
