"""Lossless HEVC from an NVIDIA card's encoder. It is read as any `hevc` stream is."""

from fractions import Fraction
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from reeds_ros.codec.bitplane import BitplaneDecoder, BitplaneEncoder
from reeds_ros.codec.checksums import hevc_crc_message
from reeds_ros.codec.ffmpeg import PictureDecoder, check_range, create_context, translate_errors
from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Bytes, Packet, Samples, check_samples
from reeds_ros.codec.pictures import Picture
from reeds_ros.errors import CodecError

if TYPE_CHECKING:
    from av import VideoCodecContext

_FULL_RANGE = 2


def _library(gpu: int) -> tuple[str, str | None, dict[str, str]]:
    """FFmpeg's encoder, the pixel format that it needs if not NV12 or P010, and its options."""
    at_once = {"bf": "0", "delay": "0", "zerolatency": "1", "forced-idr": "1"}
    return "hevc_nvenc", None, {"gpu": str(gpu), "preset": "p1", "tune": "lossless", **at_once}


class NvencEncoder:
    """Every frame is a key frame, so a lost one costs no other. No card is touched until `open`."""

    def __init__(self, frame_format: FrameFormat, gpu: int = 0) -> None:
        self._format, self._gpu = frame_format, gpu
        self._picture = Picture.carrying("hevc", frame_format)
        self._dtype = np.dtype(np.uint8 if frame_format.bit_depth == 8 else np.uint16)
        self._layout = "nv12" if frame_format.bit_depth == 8 else "p010le"
        size = f"{frame_format.width}x{frame_format.height} at {frame_format.bit_depth} bits"
        self._failure = f"NVENC on GPU {gpu} cannot code {size} without loss"
        self._context: VideoCodecContext | None = None
        self._count = 0
        self._unpacker = BitplaneEncoder(frame_format), BitplaneDecoder(frame_format)
        self._unpacked = np.empty(frame_format.shape, np.uint16)
        self.capacity_bytes = 0  # FFmpeg allocates each packet

    def open(self) -> "VideoCodecContext":
        """Raises CodecError unless the card gives back two hard frames to the bit."""
        if self._context is None:
            library, pixel_format, options = _library(self._gpu)
            absent = f"{self._failure}: it needs NVIDIA's driver, and a card with a free encoder"
            with translate_errors(absent):
                context = create_context(library, self._picture, options, encoder=True)
                context.pix_fmt, context.color_range = pixel_format or self._layout, _FULL_RANGE
                context.time_base = Fraction(1, 30)  # required, but time is kept in the message
                context.open()
            self._prove(context)
            self._context = context
        return self._context

    def encode(self, samples: Samples, *, key_frame: bool = False) -> Packet:
        check_samples(samples, self._format)
        check_range(samples, self._format)
        return self._encode(self.open(), self._picture.aligned(samples))

    def encode_packed10(self, data: Bytes, out: memoryview | None = None) -> Packet:
        """Codes Mono10p or Bayer 10p. The packet is its own, and `out` is not used."""
        # There and back through the recording codec's kernel is faster than NumPy can unpack.
        encoder, decoder = self._unpacker
        decoder.decode(encoder.encode_packed10(data).data, self._unpacked)
        return self._encode(self.open(), self._unpacked)

    def packed10_rate_hz(self, packed: Bytes, duration_s: float = 1.0) -> float:
        """How fast one thread codes this frame."""
        self.open()
        count, began_s = 0, perf_counter()
        while (took_s := perf_counter() - began_s) < duration_s or not count:
            self.encode_packed10(packed)
            count += 1
        return count / took_s

    def _encode(self, context: "VideoCodecContext", aligned: Samples) -> Packet:
        import av
        from av.video.frame import PictureType

        picture = self._picture
        frame = av.VideoFrame(picture.width, picture.height, self._layout)
        drawn = picture.draw(frame.planes[0], aligned, self._format)
        chroma = np.frombuffer(frame.planes[1], self._dtype)  # type: ignore[call-overload]
        chroma[:] = 1 << (8 * self._dtype.itemsize - 1)
        frame.pts, frame.pict_type, frame.color_range = self._count, PictureType.I, _FULL_RANGE
        self._count += 1
        with translate_errors(self._failure):
            packets = context.encode(frame)
        if [packet.is_keyframe for packet in packets] != [True]:
            raise CodecError(f"{self._failure}: a frame did not come back at once as a key frame")
        data = b"".join([memoryview(packets[0]), hevc_crc_message(drawn)])
        return Packet(data, key_frame=True, config=b"")

    def _prove(self, context: "VideoCodecContext") -> None:
        top, rng = (1 << self._format.bit_depth) - 1, np.random.default_rng(0)
        noise = rng.integers(0, top, self._format.shape, self._dtype, endpoint=True)
        # A lossy mode smooths the one, and a limited range clips the other.
        faint, extremes = top // 2 + (noise & 3), noise.copy()
        extremes[::3], extremes[1::3] = 0, top
        decoder = PictureDecoder("hevc", self._format, b"")
        for samples in (faint, extremes):
            packet, out = (
                self._encode(context, self._picture.aligned(samples)),
                np.empty_like(samples),
            )
            try:
                decoder.decode(packet.data, out)
                is_same = np.array_equal(
                    out >> (8 * out.itemsize - self._format.bit_depth), samples
                )
            except CodecError:
                is_same = False
            if not is_same:
                raise CodecError(f"{self._failure}: a trial frame came back changed")
