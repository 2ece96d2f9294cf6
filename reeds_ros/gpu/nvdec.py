"""Decodes lossless HEVC on an NVIDIA GPU, into forms that stay there."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.codec.ffmpeg import PictureDecoder, translate_errors, whole_packet
from reeds_ros.codec.interface import Bytes
from reeds_ros.codec.pictures import Picture
from reeds_ros.errors import CodecError, UsageError
from reeds_ros.gpu.array_forms import Array, ArrayForms
from reeds_ros.gpu.cuda_gpu import count_gpus, cuda_gpu
from reeds_ros.gpu.dlpack import CUDA, DevicePixels
from reeds_ros.presets.pixels import Form, make_forms, route

if TYPE_CHECKING:
    from av import VideoFrame

CHECKED_FRAMES = 3


def check_nvdec() -> None:
    """Raises UsageError, which names what this machine lacks."""
    try:
        count_gpus()
        import_module("cupy")
    except UsageError as error:
        raise UsageError(f"--nvdec cannot run: {error}") from None
    except ImportError as error:
        raise UsageError(f"--nvdec needs CuPy, such as the package cupy-cuda12x: {error}") from None


class Nvdec:
    """All that touches the card. It works in the primary context, on the default stream."""

    def __init__(self, index: int) -> None:
        check_nvdec()
        import av
        import cupy
        from av.codec.hwaccel import HWAccel

        self.xp: ModuleType = cupy
        self._index = index
        # FFmpeg refuses the primary context once it is in use, unless it is given as the current.
        ours: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
        only_there = HWAccel(
            "cuda", str(index), allow_software_fallback=False, options=ours, is_hw_owned=True
        )
        with cuda_gpu(index).current(), translate_errors(f"NVDEC cannot be opened on GPU {index}"):
            self.context = av.CodecContext.create("hevc", "r", only_there)
        self.context.thread_count = 1

    def current(self) -> AbstractContextManager[object]:
        return cast(AbstractContextManager[object], self.xp.cuda.Device(self._index))

    def luma(self, frame: "VideoFrame", dtype: np.dtype[np.generic]) -> Array:
        if frame.format.name != "cuda":
            raise CodecError("this GPU's NVDEC does not take the stream")
        # PyAV's own DLPack refuses the stream that CuPy names.
        plane = frame.planes[0]
        shape = frame.height, plane.line_size // dtype.itemsize
        pixels = DevicePixels(plane.buffer_ptr, shape, dtype, (CUDA, self._index), frame)
        return self.xp.from_dlpack(pixels)

    def wait(self) -> None:
        self.xp.cuda.Device(self._index).synchronize()

    def on_cpu(self, array: Array) -> Array:
        return array.get()


class GpuDecoder:
    """Give it every frame from a key frame on. The CPU decodes the first ones too, to compare.

    NVDEC checks no picture hash, so later damage is caught only by the bag's own checksums.
    """

    def __init__(self, source: FrameFormat, card: Nvdec) -> None:
        self._source, self._card = source, card
        self._picture = Picture.carrying("hevc", source)
        self._forms = ArrayForms(card.xp, source)
        self._on_cpu = PictureDecoder("hevc", source, b"")
        self._unchecked = CHECKED_FRAMES

    def decode(self, data: Bytes, outs: Mapping[Form, Array]) -> None:
        """Returns once `outs` are filled. Raises CodecError."""
        data, card, picture = bytes(data), self._card, self._picture
        packet = whole_packet("hevc", picture, data)
        with translate_errors("NVDEC cannot decode the packet"):
            frames = card.context.decode(packet)
        if [(each.width, each.height) for each in frames] != [(picture.width, picture.height)]:
            raise CodecError(f"NVDEC did not give one picture of {picture.width}x{picture.height}")
        with card.current():
            luma = card.luma(frames[0], np.dtype("u1" if picture.bit_depth == 8 else "u2"))
            self._forms.fill(luma, outs)
            card.wait()
            if self._unchecked:
                self._compare(data, outs)
                self._unchecked -= bool(outs)

    def _compare(self, data: bytes, outs: Mapping[Form, Array]) -> None:
        steps = route(self._source, frozenset(outs))
        expected = {form: np.empty(form.shape, form.dtype) for form, _ in steps}
        make_forms(steps, expected, partial(self._on_cpu.decode, data))
        for form, out in outs.items():
            levels = np.abs(self._card.on_cpu(out).astype(np.int32) - expected[form]).max()
            if levels > (form.size != (self._source.width, self._source.height)):
                raise CodecError(
                    f"NVDEC's {form.name} is up to {levels} levels from the CPU's; "
                    "evaluate without --nvdec"
                )
