"""A packed 10-bit frame that is coded straight from the device's buffer."""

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
from reeds_ros.log.files import BufferPool


class PackedEncoder(Protocol):
    capacity_bytes: int

    def encode_packed10(self, data: Bytes, out: memoryview) -> Packet:
        """Codes Mono10p or Bayer 10p as a key frame, which lasts as long as `out`."""


@dataclass(frozen=True)
class PackedStream:
    """What all frames of a camera share. Only one thread at a time may code them."""

    frame_id: str
    format: FrameFormat
    encoder: PackedEncoder
    codec: str = RECORDING_CODEC
    pool: BufferPool = field(default_factory=BufferPool)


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
    _packet: Packet | None = field(default=None, init=False)
    _is_given_back: bool = field(default=False, init=False)

    def prepare(self) -> int:
        return len(self._coded().data)

    def parts(self, sequence: int) -> Sequence[bytes | memoryview]:
        stream, frame_format, packet = self.stream, self.stream.format, self._coded()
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
        self._packet = None
        self._give_back()

    def _coded(self) -> Packet:
        if self._packet is None:
            encoder = self.stream.encoder
            out = self.stream.pool.take(encoder.capacity_bytes)
            self._packet = encoder.encode_packed10(self.packed, out)
            self._give_back()
        return self._packet

    def _give_back(self) -> None:
        if not self._is_given_back:
            self._is_given_back = True
            self.give_back()
