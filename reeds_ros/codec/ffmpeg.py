"""The archive codecs, lossless HEVC and FFV1. PyAV is slow to load, so it loads on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from reeds_ros.codec.checksums import (
    ffv1_is_whole,
    ffv1_slices,
    hevc_crc_message,
    hevc_has_crc,
    hevc_is_whole,
)
from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Bytes, Packet, Samples, check_output, check_samples
from reeds_ros.codec.pictures import Picture, regions
from reeds_ros.errors import CodecError

if TYPE_CHECKING:
    import av
    from av import VideoCodecContext, VideoFrame


class _PictureEncoder:
    def __init__(
        self, codec: str, library: str, frame_format: FrameFormat, options: dict[str, str]
    ) -> None:
        self._format = frame_format
        self._picture = Picture.carrying(codec, frame_format)
        self._failure = f"{codec} cannot code frames of {frame_format.width}x{frame_format.height}"
        self._count = 0
        with translate_errors(self._failure):
            self._context = create_context(library, self._picture, options, encoder=True)
            self._context.pix_fmt = self._picture.pixel_format
            self._context.time_base = Fraction(1, 30)  # required, but time is kept in the message
            self._context.open()
        self._config = bytes(self._context.extradata or b"")

    def encode(self, samples: Samples, *, key_frame: bool = False) -> Packet:
        from av.video.frame import PictureType

        check_samples(samples, self._format)
        check_range(samples, self._format)
        with translate_errors(self._failure):
            frame = self._draw(samples)
            frame.pts = self._count
            frame.pict_type = PictureType.I if key_frame else PictureType.NONE
            packets = self._context.encode(frame)
        self._count += 1
        if len(packets) != 1:
            raise CodecError(f"{self._failure}: one frame gave {len(packets)} packets")
        is_key = packets[0].is_keyframe
        return Packet(bytes(packets[0]), is_key, self._config if is_key else b"")

    def _draw(self, samples: Samples) -> "VideoFrame":
        import av

        picture = self._picture
        frame = av.VideoFrame(picture.width, picture.height, picture.pixel_format)
        luma, *chroma = frame.planes
        picture.draw(luma, samples, self._format)
        for plane in chroma:
            picture.view(plane)[:] = 1 << (picture.bit_depth - 1)
        return frame


class HevcEncoder(_PictureEncoder):
    def __init__(self, frame_format: FrameFormat, key_interval: int) -> None:
        parameters = {
            "lossless": 1,
            "keyint": key_interval,
            "open-gop": 0,
            "repeat-headers": 1,
            "range": "full",
            "hash": 1,  # MD5, the only picture hash that FFmpeg checks
            "info": 0,
            "log-level": "none",
            "pools": "none",
        }
        options = {
            "preset": "ultrafast",
            "tune": "zerolatency",  # no B-frames and no look-ahead
            "forced-idr": "1",
            "x265-params": ":".join(f"{key}={value}" for key, value in parameters.items()),
        }
        super().__init__("hevc", "libx265", frame_format, options)


class Ffv1Encoder(_PictureEncoder):
    def __init__(self, frame_format: FrameFormat) -> None:
        slices = str(ffv1_slices(Picture.carrying("ffv1", frame_format)))
        options = {"level": "3", "coder": "range_tab", "slices": slices, "slicecrc": "1", "g": "1"}
        super().__init__("ffv1", "ffv1", frame_format, options)


class PictureDecoder:
    """Decodes HEVC or FFV1. After an error it resumes at the next key frame."""

    def __init__(self, codec: str, frame_format: FrameFormat, config: bytes) -> None:
        self._codec = codec
        self._format = frame_format
        self._picture = Picture.carrying(codec, frame_format)
        self._config = bytes(config)
        self._context = self._open()

    def decode(self, data: Bytes, out: Samples) -> None:
        check_output(out, self._format)
        try:
            samples = self._decode(bytes(data))
        except CodecError:
            self._context = self._open()
            raise
        bit_depth = self._format.bit_depth
        for in_frame, in_picture in regions(self._format):
            part, target = samples[in_picture], out[in_frame]
            if out.itemsize == 1:
                np.right_shift(part, bit_depth - 8, out=target, casting="unsafe")
            else:
                np.left_shift(part, 16 - bit_depth, out=target, dtype=np.uint16)

    def _open(self) -> "VideoCodecContext":
        picture = self._picture
        options = {
            "err_detect": "crccheck+explode",
            # Keeps a damaged header from claiming gigabytes, with room for FFmpeg's padding.
            "max_pixels": str((picture.width + 128) * (picture.height + 128)),
        }
        with translate_errors(f"the {self._codec} configuration is damaged"):
            context = create_context(self._codec, picture, options, encoder=False)
            context.extradata = self._config or None
            context.open()
        return context

    def _decode(self, data: bytes) -> Samples:
        damaged = f"the {self._codec} packet is damaged, or a frame that it needs is missing"
        packet = whole_packet(self._codec, self._picture, data)
        with translate_errors(damaged):
            frames = self._context.decode(packet)
        if len(frames) != 1 or frames[0].is_corrupt:
            raise CodecError(damaged)
        frame, picture = frames[0], self._picture
        # FFmpeg names full-range 8-bit pictures yuvj.
        found = (frame.width, frame.height, frame.format.name.replace("yuvj", "yuv"))
        if found != (picture.width, picture.height, picture.pixel_format):
            raise CodecError(
                f"the packet holds {found[0]}x{found[1]} {found[2]}, "
                f"not {picture.width}x{picture.height} {picture.pixel_format}"
            )
        samples = picture.view(frame.planes[0])[: self._format.height, : self._format.width]
        if self._codec == "hevc" and hevc_has_crc(data):
            aligned = picture.aligned(samples)
            if not data.endswith(hevc_crc_message(aligned)):
                raise CodecError(damaged)
        if picture.bit_depth != self._format.bit_depth:
            check_range(samples, self._format)
        return samples


def whole_packet(codec: str, picture: Picture, data: bytes) -> "av.Packet[Any]":
    """A padded copy, as FFmpeg reads a little past a packet. Raises CodecError."""
    import av

    if not (hevc_is_whole(data) if codec == "hevc" else ffv1_is_whole(data, picture)):
        raise CodecError(f"the {codec} packet is cut short or damaged")
    packet: av.Packet[Any] = av.Packet(len(data))
    packet.update(data)
    return packet


def check_range(samples: Samples, frame_format: FrameFormat) -> None:
    bit_depth = frame_format.bit_depth
    if (rows := np.flatnonzero(samples.max(axis=1) > (1 << bit_depth) - 1)).size:
        raise CodecError(f"row {rows[0]} has a sample that does not fit in {bit_depth} bits")


def create_context(
    library: str, picture: Picture, options: dict[str, str], *, encoder: bool
) -> "VideoCodecContext":
    import av

    context = cast("VideoCodecContext", av.CodecContext.create(library, "w" if encoder else "r"))
    context.width, context.height = picture.width, picture.height
    context.thread_count = 1
    context.options = dict(options)
    return context


@contextmanager
def translate_errors(failure: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise CodecError(f"{failure} ({error.strerror})") from error
