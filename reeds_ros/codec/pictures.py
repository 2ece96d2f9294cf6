"""How a frame lies in the video picture that HEVC or FFV1 codes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Samples

if TYPE_CHECKING:
    from av.video.plane import VideoPlane

Region: TypeAlias = tuple[slice, slice]

# x265 needs one whole coding tree unit, and FFV1 room for its slices.
MIN_SIDE_PX = 32


@dataclass(frozen=True)
class Picture:
    """The picture that carries a frame, at its top left."""

    width: int
    height: int
    bit_depth: int
    pixel_format: str

    @classmethod
    def carrying(cls, codec: str, frame_format: FrameFormat) -> "Picture":
        width, height = max(frame_format.width, MIN_SIDE_PX), max(frame_format.height, MIN_SIDE_PX)
        depth = frame_format.bit_depth + frame_format.bit_depth % 2
        suffix = "" if depth == 8 else f"{depth}le"
        if codec == "hevc":
            return cls(width + width % 2, height + height % 2, depth, f"yuv420p{suffix}")
        return cls(width, height, depth, f"gray{suffix}")

    def view(self, plane: "VideoPlane") -> Samples:
        dtype = np.dtype("u1" if self.bit_depth == 8 else "<u2")
        rows = np.frombuffer(cast(memoryview, plane), dtype).reshape(plane.height, -1)
        return rows[:, : plane.width]

    def draw(self, plane: "VideoPlane", samples: Samples, frame_format: FrameFormat) -> Samples:
        """The rest is zero. Gives the part that holds the frame."""
        luma, (height, width) = self.view(plane), samples.shape
        for in_frame, in_picture in regions(frame_format):
            luma[in_picture] = samples[in_frame]
        luma[height:] = 0
        luma[:, width:] = 0
        return luma[:height, :width]

    def aligned(self, samples: Samples) -> Samples:
        """At the top of their bytes, as P010 has them."""
        return cast(Samples, samples << (8 * samples.itemsize - self.bit_depth))


def regions(frame_format: FrameFormat) -> list[tuple[Region, Region]]:
    """Each part of a frame, and its place in the picture.

    A Bayer frame is sorted into four quarters, a colour to each, which codes a quarter smaller.
    """

    def parts(length: int) -> list[tuple[slice, slice]]:
        if not frame_format.is_bayer:
            return [(slice(length), slice(length))]
        middle = (length + 1) // 2
        return [(slice(0, length, 2), slice(middle)), (slice(1, length, 2), slice(middle, length))]

    return [
        ((frame_rows, frame_columns), (picture_rows, picture_columns))
        for frame_rows, picture_rows in parts(frame_format.height)
        for frame_columns, picture_columns in parts(frame_format.width)
    ]
