"""An east-north-up frame that is fixed to the Earth, and what an IMU feels in it."""

import math

import numpy as np
from numpy.typing import NDArray
from pyproj import Transformer
from scipy.spatial.transform import Rotation

_Floats = NDArray[np.float64]

_EARTH_RAD_S = 7.292115e-5
_EARTH_RADIUS_M = 6_371_000.0


class LocalFrame:
    """Places are latitude and longitude in degrees, and height above the WGS 84 ellipsoid."""

    def __init__(self, origin: tuple[float, float, float]) -> None:
        latitude_deg, longitude_deg, height_m = self.origin = origin
        self._to_enu = Transformer.from_pipeline(
            "+proj=pipeline +step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84 "
            f"+lat_0={latitude_deg:.12f} +lon_0={longitude_deg:.12f} +h_0={height_m:.6f}"
        )
        latitude = math.radians(latitude_deg)
        self.rotation_rad_s = _EARTH_RAD_S * np.array([0, math.cos(latitude), math.sin(latitude)])

    def positions_m(self, places: _Floats) -> _Floats:
        latitudes, longitudes, heights = places.T.tolist()
        return np.column_stack(self._to_enu.transform(longitudes, latitudes, heights))

    def from_level(self, places: _Floats) -> Rotation:
        """From each place's own east, north and up, which turn by 0.009° with each kilometre."""
        return _earth_from_level(np.array([self.origin]))[0].inv() * _earth_from_level(places)

    def gravity_m_s2(self, places: _Floats) -> _Floats:
        """WGS 84's normal gravity. What the local rock adds looks like an accelerometer's bias."""
        sines2 = np.sin(np.radians(places[:, 0])) ** 2
        surface = 9.7803253359 * (1 + 1.93185265241e-3 * sines2)
        surface /= np.sqrt(1 - 6.69437999014e-3 * sines2)
        down = np.outer(surface * (1 - 2 * places[:, 2] / _EARTH_RADIUS_M), (0, 0, -1))
        return np.asarray(self.from_level(places).apply(down), np.float64)


def _earth_from_level(places: _Floats) -> Rotation:
    return Rotation.from_euler("ZX", np.c_[90 + places[:, 1], 90 - places[:, 0]], degrees=True)
