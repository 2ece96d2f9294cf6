"""A camera's intrinsics, as ROS's CameraInfo holds them."""

from dataclasses import dataclass, replace
from typing import Self

_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Camera:
    """Matrices are row-major. The first pixel's centre is (0, 0). A zero `k` is uncalibrated."""

    frame_id: str
    width: int
    height: int
    k: tuple[float, ...] = (0.0,) * 9
    d: tuple[float, ...] = ()
    r: tuple[float, ...] = _IDENTITY
    p: tuple[float, ...] = (0.0,) * 12
    distortion_model: str = ""

    @classmethod
    def pinhole(
        cls,
        frame_id: str,
        size: tuple[int, int],
        focal_px: tuple[float, float],
        centre_px: tuple[float, float],
        baseline_m: float = 0.0,
    ) -> Self:
        """An undistorted camera, `baseline_m` to the right of its stereo partner."""
        (fx, fy), (cx, cy) = focal_px, centre_px
        return cls(
            frame_id,
            *size,
            k=(fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0),
            d=(0.0,) * 5,
            p=(fx, 0.0, cx, 0.0 - fx * baseline_m, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0),
            distortion_model="plumb_bob",
        )

    def resampled(
        self, size: tuple[int, int], origin_px: tuple[float, float], scale: float
    ) -> Self:
        """The virtual camera that sees this one's picture from a corner at `origin_px`, scaled."""

        def moved(matrix: tuple[float, ...]) -> tuple[float, ...]:
            columns = len(matrix) // 3
            last = matrix[2 * columns :]
            # The halves move between pixel centres, which K uses, and pixel edges, which scale.
            shifts = [scale * (0.5 - origin) - 0.5 for origin in origin_px]
            upper = (
                scale * matrix[row * columns + column] + shifts[row] * last[column]
                for row in range(2)
                for column in range(columns)
            )
            return (*upper, *last)

        return replace(self, width=size[0], height=size[1], k=moved(self.k), p=moved(self.p))
