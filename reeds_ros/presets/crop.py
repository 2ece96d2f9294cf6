"""Which part of a recorded picture a preset shows."""

from dataclasses import dataclass
from typing import Self

from reeds_ros.geometry import Camera


@dataclass(frozen=True)
class Crop:
    """A source point maps to `(point - origin_px) * scale`, measured from pixel edges.

    The crop may start and end inside a pixel, so both axes have exactly the same scale.
    """

    source_size: tuple[int, int]
    size: tuple[int, int]
    origin_px: tuple[float, float]
    scale: float

    @classmethod
    def centred(cls, source_size: tuple[int, int], size: tuple[int, int]) -> Self:
        (source_width, source_height), (width, height) = source_size, size
        if width * source_height >= height * source_width:
            origin_px = (0.0, (source_height - height * source_width / width) / 2)
            return cls(source_size, size, origin_px, width / source_width)
        origin_px = ((source_width - width * source_height / height) / 2, 0.0)
        return cls(source_size, size, origin_px, height / source_height)

    def camera(self, source: Camera) -> Camera:
        return source.resampled(self.size, self.origin_px, self.scale)
