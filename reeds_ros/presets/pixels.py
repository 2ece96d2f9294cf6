"""Turns a decoded frame into the encodings and sizes that algorithms ask for."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec.frame_format import BAYER_PATTERNS, FrameFormat
from reeds_ros.errors import UsageError, suggest
from reeds_ros.geometry import Camera
from reeds_ros.presets import _kernel
from reeds_ros.presets.crop import Crop
from reeds_ros.presets.raindrops import lay_raindrops
from reeds_ros.presets.rectifying import rectify

Pixels = NDArray[Any]

COLOUR_CODES = {
    ("mono", "rgb"): cv2.COLOR_GRAY2RGB,
    ("mono", "bgr"): cv2.COLOR_GRAY2BGR,
    ("rgb", "mono"): cv2.COLOR_RGB2GRAY,
    ("rgb", "bgr"): cv2.COLOR_RGB2BGR,
    **{
        (pattern, layout): getattr(cv2, f"COLOR_Bayer{pattern.upper()}2{name}")
        for pattern in BAYER_PATTERNS
        for layout, name in (("mono", "GRAY"), ("rgb", "RGB"), ("bgr", "BGR"))
    },
}


class OnGpu(NamedTuple):
    """With an `owner`, a copy there for that borrower alone."""

    uuid: str
    owner: int | None = None


class Form(NamedTuple):
    """A size and an encoding. `layout` is mono, rgb, bgr or a Bayer pattern; `bits` is 8 or 16.

    A `wet` form has raindrops laid on it. One with a `lens` is rectified by that.
    """

    size: tuple[int, int]
    layout: str
    bits: int
    wet: bool = False
    lens: Camera | None = None
    gpu: OnGpu | None = None

    @classmethod
    def asked(cls, source: FrameFormat, size: tuple[int, int], encoding: str) -> Self:
        """Raises UsageError unless frames of this source can be given in this size and encoding."""
        layouts = ["mono", "rgb", "bgr"] + [source.layout] * source.is_bayer
        forms = [cls(size, layout, bits) for layout in layouts for bits in (8, 16)]
        by_encoding = {form.encoding: form for form in forms}
        if encoding not in by_encoding:
            raise UsageError(
                f"this camera cannot give the encoding {encoding!r}; "
                + suggest(encoding, by_encoding)
            )
        return by_encoding[encoding]

    def rectified(self, lens: Camera | None) -> Self:
        """Raises UsageError for a mosaic."""
        if lens and self.is_bayer:
            raise UsageError(
                "raw Bayer frames cannot be rectified: ask for mono or colour, or the role camera"
            )
        return self._replace(lens=lens)

    def first_on_gpu(self) -> Self:
        """That which is put on its GPU once, for all."""
        return self._replace(gpu=self.gpu and OnGpu(self.gpu.uuid))

    @property
    def name(self) -> str:
        marks = " wet" * self.wet + " rectified" * bool(self.lens)
        return f"{self.size[0]}x{self.size[1]} {self.encoding}{marks}"

    @property
    def is_bayer(self) -> bool:
        return self.layout in BAYER_PATTERNS

    @property
    def encoding(self) -> str:
        return f"{'bayer_' * self.is_bayer}{self.layout}{self.bits}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.size[::-1], 3) if self.layout in ("rgb", "bgr") else self.size[::-1]

    @property
    def dtype(self) -> str:
        return f"uint{self.bits}"

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.bits // 8

    def made_from(self, source: FrameFormat) -> "Form | None":
        """The form that this one is computed from, or None if the decoder can write it.

        The route depends on this form alone, so pixels never depend on who else is running.
        """
        full_size = (source.width, source.height)
        if self.gpu:
            return self._replace(gpu=None) if self.gpu.owner is None else self.first_on_gpu()
        if self.wet:
            return self._replace(wet=False)
        if source.layout == "mono" and self.layout != "mono":
            return self._replace(layout="mono")
        if self.size != full_size:
            return self._replace(size=full_size)
        if self.lens:
            return self._replace(lens=None)
        if self.layout != source.layout:
            return Form(full_size, source.layout, self.bits)
        return None


Route = tuple[tuple[Form, Form | None], ...]


@lru_cache(maxsize=1024)
def route(source: FrameFormat, wanted: frozenset[Form]) -> Route:
    """Each form to make, after the one that it is made from. The first is the decoder's."""
    shallow, deep = (Form((source.width, source.height), source.layout, bits) for bits in (8, 16))
    origins: dict[Form, Form | None] = {}

    def add(form: Form) -> None:
        if origin := form.made_from(source):
            add(origin)
        origins[form] = origin

    for form in wanted or [shallow]:
        add(form)
    if shallow in origins and deep in origins:
        del origins[shallow], origins[deep]
        origins = {deep: None, shallow: deep, **origins}
    return tuple(origins.items())


def make_forms(
    steps: Route, pixels: Mapping[Form, Pixels], decode: Callable[[Pixels], None], stamp_ns: int = 0
) -> None:
    """Fills `pixels`, which has an array for each form of the route. A wet one needs the stamp."""
    for form, origin in steps:
        if origin and form.wet:
            wet(pixels[origin], form, pixels[form], steps[0][0].size, stamp_ns)
        elif origin:
            convert(origin, pixels[origin], form, pixels[form])
        else:
            decode(pixels[form])


def wet(
    clean: Pixels, form: Form, pixels: Pixels, source_size: tuple[int, int], stamp_ns: int
) -> None:
    """Each colour of a mosaic is wetted as a picture of its own."""
    step = 2 if form.is_bayer else 1
    for row, column in np.ndindex(step, step):
        plane = np.s_[row::step, column::step]
        lay_raindrops(clean[plane], pixels[plane], source_size, stamp_ns)


def convert(source: Form, source_pixels: Pixels, target: Form, target_pixels: Pixels) -> None:
    """Changes one thing: the size, the lens, the layout, or 16 bits to their top eight."""
    assert not target.wet, "a wet form is made by `wet`"
    if source.size != target.size:
        scale_by_area(source_pixels, target_pixels)
    elif target.lens and not source.lens:
        rectify(target.lens, source_pixels, target_pixels)
    elif source.layout != target.layout:
        code = COLOUR_CODES[source.layout, target.layout]
        cv2.cvtColor(source_pixels, code, dst=target_pixels)
    else:
        np.right_shift(source_pixels, 8, out=target_pixels, casting="unsafe")


def scale_by_area(source: Pixels, target: Pixels, *, portable: bool = False) -> None:
    """Crops about the centre, and gives each target pixel the mean of the area that it covers."""
    crop = Crop.centred((source.shape[1], source.shape[0]), (target.shape[1], target.shape[0]))
    _kernel.scale(source, target, *crop.origin_px, 1 / crop.scale, portable)
