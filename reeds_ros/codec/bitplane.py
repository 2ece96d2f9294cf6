"""The recording codec, whose format is docs/bitplane.md. Every frame is a key frame."""

import numpy as np

from reeds_ros.codec import _kernel
from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Bytes, Packet, Samples, check_output, check_samples
from reeds_ros.errors import CodecError

# Each strip starts with a row or two of plain bytes: at this height they add 0.5 to 1 % in size.
STRIP_ROWS = 280


class BitplaneEncoder:
    """`avx2` picks the code path, by default the fastest. Both give the same bytes."""

    def __init__(
        self, frame_format: FrameFormat, *, strip_rows: int = STRIP_ROWS, avx2: bool | None = None
    ) -> None:
        self._format = frame_format
        self._fields = _kernel_format(frame_format)
        self._strip_rows = strip_rows
        self._avx2 = _kernel.has_avx2() if avx2 is None else avx2
        self.capacity_bytes = _kernel.packet_capacity(self._fields, strip_rows)
        self._packet = np.empty(self.capacity_bytes, np.uint8).data

    def encode(self, samples: Samples, *, key_frame: bool = False) -> Packet:
        check_samples(samples, self._format)
        return self._encode(np.ascontiguousarray(samples), _storage(samples), self._packet)

    def encode_packed10(self, data: Bytes, out: memoryview | None = None) -> Packet:
        """Codes GenICam's Mono10p or Bayer 10p: ten bits a sample, low bit first, no padding.

        With `out`, of `capacity_bytes`, the packet lies there and outlives the next call.
        """
        return self._encode(data, _kernel.STORAGE_PACKED10, out or self._packet)

    def _encode(self, frame: Bytes | Samples, storage: int, out: memoryview) -> Packet:
        try:
            size = _kernel.encode(self._fields, self._strip_rows, frame, storage, out, self._avx2)
        except ValueError as error:
            raise CodecError(str(error)) from error
        return Packet(out[:size], key_frame=True, config=b"")


class BitplaneDecoder:
    """Keeps nothing between frames, so threads may share one."""

    def __init__(self, frame_format: FrameFormat, *, avx2: bool | None = None) -> None:
        self._format = frame_format
        self._fields = _kernel_format(frame_format)
        self._avx2 = _kernel.has_avx2() if avx2 is None else avx2

    def decode(self, data: Bytes, out: Samples) -> None:
        check_output(out, self._format)
        try:
            _kernel.decode(self._fields, data, out, _storage(out), self._avx2)
        except ValueError as error:
            raise CodecError(str(error)) from error


def _kernel_format(frame_format: FrameFormat) -> tuple[int, int, int, int]:
    step = 2 if frame_format.is_bayer else 1
    return frame_format.width, frame_format.height, frame_format.bit_depth, step


def _storage(array: Samples) -> int:
    return _kernel.STORAGE_UINT8 if array.itemsize == 1 else _kernel.STORAGE_UINT16
