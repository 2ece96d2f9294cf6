"""What every codec takes and gives."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.errors import CodecError

Samples: TypeAlias = NDArray[np.unsignedinteger[Any]]
Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint8]


@dataclass(frozen=True)
class Packet:
    """One coded frame. `data` is valid until its encoder is next used."""

    data: bytes | memoryview
    key_frame: bool
    config: bytes


class Encoder(Protocol):
    def encode(self, samples: Samples, *, key_frame: bool = False) -> Packet:
        """Codes one frame of unshifted samples: uint8 at 8 bits, otherwise uint16.

        `key_frame` forces one. Raises CodecError for a sample beyond the bit depth.
        """


class Decoder(Protocol):
    def decode(self, data: Bytes, out: Samples) -> None:
        """Decodes one packet into a C-contiguous array of the frame's shape.

        uint16 gets the samples shifted left to fill it, uint8 their top eight bits. Raises
        CodecError for a damaged packet, and may by then have written part of `out`.
        """


def check_samples(samples: Samples, frame_format: FrameFormat) -> None:
    dtype = np.dtype(np.uint8 if frame_format.bit_depth == 8 else np.uint16)
    if samples.shape != frame_format.shape or samples.dtype != dtype:
        raise CodecError(
            f"the frame is {samples.dtype} of shape {samples.shape}, but this "
            f"{frame_format.bit_depth}-bit stream takes {dtype} of shape {frame_format.shape}"
        )


def check_output(out: Samples, frame_format: FrameFormat) -> None:
    usable = out.flags.c_contiguous and out.flags.writeable and out.dtype in (np.uint8, np.uint16)
    if not usable or out.shape != frame_format.shape:
        raise CodecError(
            "the output must be a writable, C-contiguous uint8 or uint16 array of shape "
            f"{frame_format.shape}; it is {out.dtype} of shape {out.shape}"
        )
