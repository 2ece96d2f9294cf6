"""A picture size and a rate, and which of them a camera can fill."""

import re
from dataclasses import dataclass, replace
from typing import Self

from reeds_ros.errors import UsageError

# A camera that runs a little under its nominal rate (29.97 Hz, KITTI's 9.6) still fills that rate.
RATE_TOLERANCE = 0.05

_SYNTAX = re.compile(r"(?:source|(\d{1,5})x(\d{1,5}))@(?:native|(\d{1,6}(?:\.\d{1,6})?))", re.ASCII)


@dataclass(frozen=True)
class Preset:
    """`str(preset)` is its name, such as `1280x720@10`. A `rate_hz` of None takes every frame.

    A `source` preset has a size of zero until `for_camera` gives it one.
    """

    width: int
    height: int
    rate_hz: float | None = None
    is_source: bool = False

    @classmethod
    def parse(cls, name: str) -> Self:
        match = _SYNTAX.fullmatch(name.strip().lower())
        if not match or any(part and float(part) == 0 for part in match.groups()):
            raise UsageError(
                f"{name!r} is not a preset: write WIDTHxHEIGHT@RATE with numbers above zero, "
                "such as 1280x720@10, 1920x1280@native or source@native"
            )
        width, height, rate = match.groups()
        return cls(int(width or 0), int(height or 0), float(rate) if rate else None, not width)

    def __str__(self) -> str:
        size = "source" if self.is_source else f"{self.width}x{self.height}"
        rate = "native" if self.rate_hz is None else f"{self.rate_hz:f}".rstrip("0").rstrip(".")
        return f"{size}@{rate}"

    def for_camera(self, width: int, height: int) -> Self:
        return replace(self, width=width, height=height) if self.is_source else self

    def why_unfilled(self, width: int, height: int, rate_hz: float | None) -> str | None:
        """Why a camera cannot fill this preset without enlarging or repeating, if it cannot."""
        if not self.is_source and (self.width > width or self.height > height):
            return f"the camera gives only {width}x{height}"
        if self.rate_hz and rate_hz is None:
            return "the camera has only one frame"
        if self.rate_hz and rate_hz and self.rate_hz > rate_hz * (1 + RATE_TOLERANCE):
            return f"the camera gives only {rate_hz:.3g} Hz"
        return None


SOURCE = Preset(0, 0, is_source=True)
STANDARD_PRESETS = tuple(
    Preset(width, height, rate_hz)
    for width, height in ((3208, 2200), (1920, 1280), (1382, 512), (1280, 720))
    for rate_hz in (None, 30.0, 10.0)
)
