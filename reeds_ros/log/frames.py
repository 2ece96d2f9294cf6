"""Turns the messages of a camera stream into pixels, whichever way they are stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from reeds_ros import codec
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import CodecError, DataError, UsageError
from reeds_ros.log import pictures
from reeds_ros.log.key_frames import last_key_frame_ns
from reeds_ros.log.messages import (
    COMPRESSED_IMAGE,
    ENCODED_FRAME,
    FRAME_TYPES,
    deserialize,
    nanoseconds,
)
from reeds_ros.log.pictures import Pixels
from reeds_ros.log.streams import Message, Stream

if TYPE_CHECKING:
    from reeds_ros.log.run import Run


@dataclass(slots=True, eq=False)
class StoredFrame:
    """A frame before decoding. `stamp_ns` is its header's; unknown numbers are NaN.

    `codec` is bitplane, hevc, ffv1, jpeg, png or raw. `sequence` is 0 where the type has none.
    """

    stamp_ns: int
    frame_id: str
    sequence: int
    exposure_s: float
    gain_db: float
    key_frame: bool
    codec: str
    format: FrameFormat
    message: Message
    _fields: Any = field(repr=False)


def parse_frame(message: Message) -> StoredFrame:
    """Copies no payload. Raises DataError."""
    try:
        fields = deserialize(message.data, message.type)
        header = (nanoseconds(fields.header.stamp), fields.header.frame_id)
        if message.type == ENCODED_FRAME:
            layout = fields.bayer_pattern or "mono"
            found = FrameFormat(fields.width, fields.height, fields.bit_depth, layout)
            facts = (fields.sequence, fields.exposure_s, fields.gain_db, fields.key_frame)
            return StoredFrame(*header, *facts, fields.codec, found, message, fields)
        if message.type == COMPRESSED_IMAGE:
            kind = pictures.file_kind(fields.data.data, fields.format)
            found = pictures.file_format(fields.data.data, fields.format)
        else:
            kind, found = "raw", pictures.image_format(fields)
        return StoredFrame(*header, 0, math.nan, math.nan, True, kind, found, message, fields)
    except (ValueError, CodecError) as error:
        raise message.error(str(error)) from error


def _pictures(run: "Run", topic: str) -> Stream:
    if (stream := run.stream(topic)).type not in FRAME_TYPES:
        raise UsageError(f"{topic} in {run.path} holds {stream.type}, which is not a picture")
    return stream


def first_frame(run: "Run", topic: str) -> StoredFrame:
    if (message := next(run.messages([_pictures(run, topic).topic]), None)) is None:
        raise DataError(run.path, f"{topic} has no frames")
    return parse_frame(message)


def describe(frame_format: FrameFormat) -> str:
    size = f"{frame_format.width}x{frame_format.height}"
    return f"{size} {frame_format.bit_depth}-bit {frame_format.layout}"


def _independent(name: str) -> bool:
    return name not in codec.CODECS or codec.CODECS[name].independent


class FrameDecoder:
    """Decodes one stream. Unless it is `independent`, give it every frame from a key frame on.

    `parse` keeps no state, so one thread may parse while another decodes.
    """

    def __init__(self, first: StoredFrame, *, all_key_frames: bool = False) -> None:
        self.format = first.format
        self.independent = _independent(first.codec) or all_key_frames
        self._decoder: codec.Decoder | None = None
        self._settings = ("", b"")

    @classmethod
    def of(cls, run: "Run", topic: str) -> Self:
        return cls(first_frame(run, topic), all_key_frames=run._all_key_frames(topic))

    def parse(self, message: Message) -> StoredFrame:
        return parse_frame(message)

    def empty(self) -> Pixels:
        """An array that takes a frame at its full depth."""
        if self.format.bit_depth == 8:
            return np.empty(self.format.shape, np.uint8)
        return np.empty(self.format.shape, np.uint16)

    def decode(self, stored: StoredFrame, out: Pixels) -> None:
        """`out` is C-contiguous, of `format.shape`, with colours in R, G, B order.

        As uint16 it gets each sample shifted up to fill the range; as uint8, its top eight bits.
        """
        if stored.format != self.format:
            raise stored.message.error(
                f"the frame is {describe(stored.format)}, but the stream's first is "
                f"{describe(self.format)}"
            )
        if out.shape != self.format.shape or not out.flags.c_contiguous:
            raise UsageError(f"the array for a frame must be contiguous, of {self.format.shape}")
        try:
            if stored.message.type == ENCODED_FRAME:
                self._decoder_for(stored).decode(stored._fields.data.data, out)
            elif stored.message.type == COMPRESSED_IMAGE:
                file = stored._fields
                pictures.decode_file(file.data.data, self.format, out, file.format)
            else:
                pictures.decode_image(stored._fields, out)
        except CodecError as error:
            raise stored.message.error(str(error)) from error

    def _decoder_for(self, stored: StoredFrame) -> codec.Decoder:
        if stored.key_frame:
            settings = (stored.codec, stored._fields.codec_config.tobytes())
            if self._decoder is None or settings != self._settings:
                self._decoder = codec.create_decoder(stored.codec, self.format, settings[1])
                self._settings = settings
        if self._decoder is None:
            raise CodecError("the frame needs a key frame before it, and there was none")
        return self._decoder


def key_frame_ns(run: "Run", topic: str, stamp_ns: int) -> int:
    topic = run.stream(topic).topic
    target_ns = next(run.stamps(topic, stamp_ns), None)
    if target_ns is None:
        return stamp_ns
    if run.streams[topic].type != ENCODED_FRAME or run._all_key_frames(topic):
        return target_ns
    if (found_ns := last_key_frame_ns(run, topic, target_ns)) is None:
        raise DataError(run.path, "no key frame comes before", place=f"{topic} at {target_ns} ns")
    return found_ns


def read_frames(
    run: "Run", topic: str, start_ns: int | None, end_ns: int | None
) -> Iterator[tuple[StoredFrame, Pixels]]:
    stream = _pictures(run, topic)
    return _decoded(run, stream.topic, start_ns, end_ns) if stream.messages else iter(())


def _decoded(
    run: "Run", topic: str, start_ns: int | None, end_ns: int | None
) -> Iterator[tuple[StoredFrame, Pixels]]:
    decoder = FrameDecoder.of(run, topic)
    from_ns = None if start_ns is None else key_frame_ns(run, topic, start_ns)
    for message in run.messages([topic], from_ns, end_ns):
        stored, pixels = decoder.parse(message), decoder.empty()
        decoder.decode(stored, pixels)
        if start_ns is None or message.stamp_ns >= start_ns:
            yield stored, pixels
