"""Writes a camera's frames to its bag, with the camera info and transforms that go with them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reeds_ros.codec import FrameFormat, create_encoder
from reeds_ros.errors import UsageError
from reeds_ros.log import messages
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.calibration import Calibration, camera_info, camera_info_topic
from reeds_ros.log.manifest import StreamHash
from reeds_ros.log.messages import CAMERA_INFO, COMPRESSED_IMAGE, ENCODED_FRAME, TF_MESSAGE
from reeds_ros.log.pictures import Pixels, file_kind

RECORDING_CODEC = "bitplane"
CLOCK_UNKNOWN, CLOCK_SIMULATED = 0, 5

_NO_BYTES = np.empty(0, np.uint8)
# A frame this long after a key frame is one itself, so at any rate they are under a second apart.
_KEY_FRAME_AFTER_NS = 500_000_000
_MAX_KEY_INTERVAL = 250


class CodedFrame(NamedTuple):
    """An EncodedFrame message in parts, which are valid until the next frame is coded."""

    parts: list[bytes | memoryview]
    key_frame: bool


class FrameCoder:
    """Codes one stream's frames as EncodedFrame messages."""

    def __init__(self, codec: str, frame_format: FrameFormat, *, nvenc: bool = False) -> None:
        self._codec = codec
        self._encoder = create_encoder(
            codec, frame_format, key_interval=_MAX_KEY_INTERVAL, nvenc=nvenc
        )
        self._key_frame_ns: int | None = None

    def encode(self, stamp_ns: int, samples: Pixels, fields: Any) -> CodedFrame:  # noqa: ANN401
        """`fields` is an EncodedFrame, of which all is kept but the coding."""
        due = self._key_frame_ns is None or stamp_ns - self._key_frame_ns >= _KEY_FRAME_AFTER_NS
        packet = self._encoder.encode(samples, key_frame=due)
        if packet.key_frame:
            self._key_frame_ns = stamp_ns
        config = np.frombuffer(packet.config, np.uint8) if packet.key_frame else _NO_BYTES
        fields = replace(
            fields,
            codec=self._codec,
            codec_config=config,
            key_frame=packet.key_frame,
            data=_NO_BYTES,
        )
        return CodedFrame(with_data(fields, packet.data), packet.key_frame)


def with_data(fields: object, data: bytes | memoryview) -> list[bytes | memoryview]:
    """A message whose last field is an empty `data`, with that field filled and not copied."""
    return [messages.serialize(fields)[:-4] + len(data).to_bytes(4, "little"), data]


class _CameraStream:
    def __init__(self, bag: BagWriter, topic: str, kind: str, calibration: Calibration) -> None:
        self.bag = bag
        self.topic = topic
        self._type = kind
        self._calibration = calibration
        self._camera = calibration.cameras[topic]
        self._last_ns: int | None = None
        bag.add_stream(topic, kind)

    def write_gap(self, span_ns: tuple[int, int], count: int, cause: str) -> None:
        """Records that `count` frames were lost after the last one written."""
        self.bag.write_gap(self.topic, self._type, span_ns, count, cause)

    def _begin_frame(self, stamp_ns: int) -> None:
        self.bag.check_stamp(self.topic, stamp_ns)
        if self._last_ns is None:
            info_topic = camera_info_topic(self.topic)
            self.bag.add_stream(info_topic, CAMERA_INFO, latched=True)
            self.bag.write(info_topic, CAMERA_INFO, stamp_ns, camera_info(self._camera, stamp_ns))
            if self._calibration.transforms:
                transforms = self._calibration.tf_static(stamp_ns)
                self.bag.write(messages.TF_STATIC_TOPIC, TF_MESSAGE, stamp_ns, transforms)
        self._last_ns = stamp_ns


class CameraWriter(_CameraStream):
    """Stores samples losslessly, as reeds_ros/EncodedFrame."""

    def __init__(
        self,
        bag: BagWriter,
        topic: str,
        calibration: Calibration,
        frame_format: FrameFormat,
        *,
        codec: str,
        clock_source: int,
    ) -> None:
        super().__init__(bag, topic, ENCODED_FRAME, calibration)
        self._format = frame_format
        self._clock_source = clock_source
        self._coder = FrameCoder(codec, frame_format)
        # Frames are named by their recording form, so that the codec does not change the id.
        self._namer = (
            None if codec == RECORDING_CODEC else FrameCoder(RECORDING_CODEC, frame_format)
        )
        self._content_hash = StreamHash()

    def write(
        self,
        stamp_ns: int,
        samples: Pixels,
        *,
        exposure_s: float = math.nan,
        gain_db: float = math.nan,
        sequence: int | None = None,
    ) -> None:
        """`samples` are unshifted: uint8 at 8 bits, else uint16.

        `sequence` counts the camera's frames from 0. Numbers that it skips are recorded as a gap.
        """
        stamp_ns, expected = int(stamp_ns), self.bag.produced(self.topic)
        sequence = expected if sequence is None else sequence
        if sequence < expected:
            raise UsageError(f"{self.topic}: frame {sequence} comes after frame {expected - 1}")
        self.bag.check_stamp(self.topic, stamp_ns)
        fields = self._fields(stamp_ns, sequence, exposure_s, gain_db)
        parts, key_frame = self._coder.encode(stamp_ns, samples, fields)
        if sequence > expected:
            span_ns = (stamp_ns if self._last_ns is None else self._last_ns, stamp_ns)
            self.write_gap(span_ns, sequence - expected, "skipped sequence numbers")
        self._begin_frame(stamp_ns)
        self.bag.write_parts(self.topic, ENCODED_FRAME, stamp_ns, parts, key_frame=key_frame)
        if self._namer:
            self._content_hash.add(stamp_ns, *self._namer.encode(stamp_ns, samples, fields).parts)
            self.bag.set_content_hash(self.topic, self._content_hash.hexdigest)

    def _fields(self, stamp_ns: int, sequence: int, exposure_s: float, gain_db: float) -> object:
        return messages.message_class(ENCODED_FRAME)(
            header=messages.header_message(stamp_ns, self._camera.frame_id),
            sequence=sequence,
            width=self._format.width,
            height=self._format.height,
            bit_depth=self._format.bit_depth,
            bayer_pattern=self._format.layout if self._format.is_bayer else "",
            exposure_s=exposure_s,
            gain_db=gain_db,
            clock_source=self._clock_source,
            clock_locked=self._clock_source == CLOCK_SIMULATED,
            codec="",
            codec_config=_NO_BYTES,
            key_frame=True,
            extras=[],
            data=_NO_BYTES,
        )


class PictureWriter(_CameraStream):
    """Stores JPEG or PNG files as they are, as sensor_msgs/CompressedImage."""

    def __init__(self, bag: BagWriter, topic: str, calibration: Calibration) -> None:
        super().__init__(bag, topic, COMPRESSED_IMAGE, calibration)

    def write(self, stamp_ns: int, file_content: bytes) -> None:
        stamp_ns, kind = int(stamp_ns), file_kind(file_content)
        self._begin_frame(stamp_ns)
        header = messages.header_message(stamp_ns, self._camera.frame_id)
        fields = messages.message_class(COMPRESSED_IMAGE)(header, kind, _NO_BYTES)
        self.bag.write_parts(self.topic, self._type, stamp_ns, with_data(fields, file_content))
