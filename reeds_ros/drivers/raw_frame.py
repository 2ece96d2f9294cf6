"""A packed 10-bit frame that waits in the device's buffer until the writer's thread codes it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from reeds_ros.codec import FrameFormat, Packet
from reeds_ros.codec.interface import Bytes
from reeds_ros.drivers.sink import Clock, key_values
from reeds_ros.log import messages
from reeds_ros.log.camera_writer import RECORDING_CODEC, with_data


class PackedEncoder(Protocol):
    def encode_packed10(self, data: Bytes) -> Packet:
        """Codes Mono10p or Bayer 10p, as a key frame."""


@dataclass(frozen=True)
class PackedStream:
    """What all frames of a camera share. Only one thread at a time may code them."""

    frame_id: str
    format: FrameFormat
    encoder: PackedEncoder
    codec: str = RECORDING_CODEC


@dataclass(slots=True)
class RawFrame:
    """A Deferred EncodedFrame. `packed` must not change until `give_back` is called."""

    stream: PackedStream
    packed: memoryview
    give_back: Callable[[], None]
    stamp_ns: int
    clock: Clock
    exposure_s: float = math.nan
    gain_db: float = math.nan
    extras: Mapping[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.packed.nbytes

    def parts(self, sequence: int) -> Sequence[bytes | memoryview]:
        """Valid until the stream's next frame is coded."""
        stream, frame_format = self.stream, self.stream.format
        packet = stream.encoder.encode_packed10(self.packed)
        fields = messages.message_class(messages.ENCODED_FRAME)(
            header=messages.header_message(self.stamp_ns, stream.frame_id),
            sequence=sequence,
            width=frame_format.width,
            height=frame_format.height,
            bit_depth=frame_format.bit_depth,
            bayer_pattern=frame_format.layout if frame_format.is_bayer else "",
            exposure_s=self.exposure_s,
            gain_db=self.gain_db,
            clock_source=int(self.clock.source),
            clock_locked=self.clock.locked,
            codec=stream.codec,
            codec_config=np.frombuffer(packet.config, np.uint8),
            key_frame=packet.key_frame,
            extras=key_values(self.extras),
            data=np.empty(0, np.uint8),
        )
        return with_data(fields, packet.data)

    def release(self) -> None:
        self.give_back()
