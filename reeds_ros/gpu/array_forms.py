"""presets.pixels' conversions in array arithmetic, for CuPy. `xp` is CuPy, or NumPy in tests."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.codec.pictures import regions
from reeds_ros.presets.crop import Crop
from reeds_ros.presets.pixels import Form, route

Array = Any


def why_not(source: FrameFormat, form: Form) -> str | None:
    if form.wet or form.lens:
        return "raindrops and rectifying are done on the CPU"
    if source.is_bayer and form.layout == "mono":
        return "grey is made from a mosaic on the CPU; ask for colour"
    return None


class ArrayForms:
    """It keeps each size's weights on the device that is current."""

    def __init__(self, xp: ModuleType, source: FrameFormat) -> None:
        self._xp, self._source = xp, source
        self._taps: dict[tuple[int, int], list[list[tuple[Array, Array]]]] = {}

    def fill(self, luma: Array, outs: Mapping[Form, Array]) -> None:
        """`luma` is the picture's plane, as NV12 or P010 has it."""
        made: dict[Form, Array] = {}
        for form, origin in route(self._source, frozenset(outs)) if outs else ():
            made[form] = (
                self._convert(origin, made[origin], form) if origin else self._frame(luma, form)
            )
        for form, out in outs.items():
            out[...] = made[form]

    def _frame(self, luma: Array, form: Form) -> Array:
        frame = self._xp.empty(form.shape, luma.dtype)
        for in_frame, in_picture in regions(self._source):
            frame[in_frame] = luma[in_picture]
        frame <<= self._source.bit_depth % 2  # an odd depth is stored in the next even one
        if form.bits < 8 * luma.itemsize:
            return (frame >> 8).astype(form.dtype)
        return frame.astype(form.dtype, copy=False) << (form.bits - 8 * luma.itemsize)

    def _convert(self, origin: Form, pixels: Array, form: Form) -> Array:
        if origin.size != form.size:
            return self._scaled(pixels, origin.size, form.size)
        if origin.layout == form.layout:
            return (pixels >> 8).astype(form.dtype)
        if origin.layout == "mono":
            return self._xp.broadcast_to(pixels[..., None], form.shape)
        return self._demosaiced(pixels, origin.layout, form.layout)

    def _scaled(self, pixels: Array, source_size: tuple[int, int], size: tuple[int, int]) -> Array:
        if size not in self._taps:
            crop = Crop.centred(source_size, size)
            self._taps[size] = [
                self._axis(crop.origin_px[axis], 1 / crop.scale, size[axis], source_size[axis])
                for axis in (1, 0)
            ]
        (down, across), channels = self._taps[size], pixels.reshape(*pixels.shape[:2], -1)
        rows: Array = sum(channels[at] * weights[:, None, None] for at, weights in down)
        summed: Array = sum(rows[:, at] * weights[:, None] for at, weights in across)
        return (summed + 0.5).astype(pixels.dtype).reshape(*size[::-1], *pixels.shape[2:])

    def _axis(self, start: float, step: float, count: int, limit: int) -> list[tuple[Array, Array]]:
        """For each tap, every target position's source position and share."""
        edges = start + step * np.arange(count + 1)
        taps = []
        for tap in range(math.ceil(step) + 1):
            at = np.floor(edges[:-1]) + tap
            share = (np.minimum(edges[1:], at + 1) - np.maximum(edges[:-1], at)).clip(0) / step
            positions = self._xp.asarray(at.clip(0, limit - 1).astype(np.intp))
            taps.append((positions, self._xp.asarray(share.astype(np.float32))))
        return taps

    def _demosaiced(self, mosaic: Array, pattern: str, layout: str) -> Array:
        """Bilinear, and rounded as OpenCV rounds. The border repeats what lies within it."""
        height, width = mosaic.shape
        wide, out = mosaic.astype(np.uint32), self._xp.empty((height, width, 3), mosaic.dtype)
        near = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
        for row, column in ((1, 1), (1, 2), (2, 1), (2, 2)):
            colours = [pattern[(row + down) % 2 * 2 + (column + right) % 2] for down, right in near]
            for channel, colour in enumerate(layout):
                places = [at for at, each in zip(near, colours, strict=True) if each == colour]
                places = [(0, 0)] if (0, 0) in places else places
                total = sum(
                    wide[row + down : height - 1 + down : 2, column + right : width - 1 + right : 2]
                    for down, right in places
                )
                mean = (total + len(places) // 2) // len(places)
                out[row : height - 1 : 2, column : width - 1 : 2, channel] = mean
        out[:, 0], out[:, -1] = out[:, 1], out[:, -2]
        out[0], out[-1] = out[1], out[-2]
        return out
