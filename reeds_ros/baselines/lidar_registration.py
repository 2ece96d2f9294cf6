"""Lidar odometry by KISS-ICP, for a platform that may already be under way."""

import numpy as np
from kiss_icp.config import KISSConfig
from kiss_icp.config.config import DataConfig, MappingConfig, RegistrationConfig
from kiss_icp.kiss_icp import KissICP
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

MAX_RANGE_M = 100.0
MIN_RANGE_M = 1.0

_Floats = NDArray[np.float64]
_NO_TIMES = np.empty(0)


class LidarOdometry:
    """Takes every sweep of one lidar, in order. The world is the lidar at the first sweep's stamp.

    `voxel_m` defaults to a hundredth of the range, as in KISS-ICP.
    """

    def __init__(
        self, *, max_range_m: float = MAX_RANGE_M, voxel_m: float | None = None, threads: int = 1
    ) -> None:
        self._config = KISSConfig(
            data=DataConfig(max_range=max_range_m, min_range=MIN_RANGE_M),
            mapping=MappingConfig(voxel_size=voxel_m or max_range_m / 100),
            registration=RegistrationConfig(max_num_threads=threads),
        )
        self._icp = KissICP(self._config)
        self._first: tuple[_Floats, _Floats] | None = None
        self._has_begun = False

    def register(self, points_m: ArrayLike, times_s: ArrayLike | None = None) -> _Floats:
        """world_from_lidar (4, 4) at the sweep's stamp, for points (N, 3) in the lidar's frame.

        `times_s` count from that stamp. Leave them out if the points are already corrected for the
        lidar's motion. Through a sweep with no usable point, the last motion goes on.
        """
        points, times = _usable(points_m, times_s)
        if not self._has_begun:
            self._has_begun, self._first = True, (points, times) if len(times) else None
            self._icp.register_frame(points, _NO_TIMES)
            return np.eye(4)
        if self._first:
            self._start_again(*self._first, second_m=points)
            self._first = None
        self._icp.register_frame(points, times)
        # KISS-ICP gives the pose at the last point's time.
        share = times.max() / np.ptp(times) if len(times) else 0.0
        return np.asarray(self._icp.last_pose @ _scaled(np.linalg.inv(self._icp.last_delta), share))

    def _start_again(self, first_m: _Floats, times_s: _Floats, second_m: _Floats) -> None:
        """The first sweep can be straightened only once the second has shown the motion."""
        self._icp.register_frame(second_m, _NO_TIMES)
        motion, self._icp = self._icp.last_delta, KissICP(self._config)
        self._icp.last_delta = motion
        self._icp.last_pose = _scaled(motion, times_s.min() / np.ptp(times_s))
        self._icp.register_frame(first_m, times_s)


def _usable(points_m: ArrayLike, times_s: ArrayLike | None) -> tuple[_Floats, _Floats]:
    points = np.asarray(points_m, np.float64).reshape(-1, 3)
    finite = np.isfinite(points).all(axis=1)
    if times_s is None:
        return points[finite], _NO_TIMES
    times = np.asarray(times_s, np.float64).ravel()
    times = times[(finite := finite & np.isfinite(times))]
    return points[finite], times if len(times) and np.ptp(times) > 0 else _NO_TIMES


def _scaled(motion: _Floats, share: float) -> _Floats:
    part = np.eye(4)
    part[:3, :3] = (Rotation.from_matrix(motion[:3, :3]) ** share).as_matrix()
    part[:3, 3] = share * motion[:3, 3]
    return part
