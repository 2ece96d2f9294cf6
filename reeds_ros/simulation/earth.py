"""Where the scene lies: on the plane that touches the sea at a spot in the open Kattegat.

The GNSS driver checks its solutions with `geometry.geodesy`, so they are not made with it.
"""

import math

import numpy as np

from reeds_ros.simulation.shapes import Points

LATITUDE_DEG, LONGITUDE_DEG = 57.5, 11.4
SEA_LEVEL_M = 37.0  # Above the WGS 84 ellipsoid.

_EQUATOR_M = 6_378_137.0
_ECCENTRICITY2 = 6.694379990141e-3
_SIN, _COS = math.sin(math.radians(LATITUDE_DEG)), math.cos(math.radians(LATITUDE_DEG))

# In the world's axes, and the same all over the scene. Gravity is WGS 84's normal gravity.
GRAVITY_M_S2 = np.array([0.0, 0.0, -9.81702])
ROTATION_RAD_S = 7.292115e-5 * np.array([0.0, _COS, _SIN])
MAGNETIC_FIELD_T = np.array([1.3e-6, 16.2e-6, -48.5e-6])


def ecef_m(world_m: Points) -> Points:
    """(N, 3) in the world to (N, 3) about the Earth's centre."""
    east_m, north_m, up_m = world_m.T
    normal_m = _EQUATOR_M / math.sqrt(1 - _ECCENTRICITY2 * _SIN**2)
    outward_m = (normal_m + SEA_LEVEL_M + up_m) * _COS - north_m * _SIN
    z_m = (normal_m * (1 - _ECCENTRICITY2) + SEA_LEVEL_M + up_m) * _SIN + north_m * _COS
    across_m = (outward_m + 1j * east_m) * np.exp(1j * math.radians(LONGITUDE_DEG))
    return np.column_stack([across_m.real, across_m.imag, z_m])


def geodetic(world_m: Points) -> Points:
    """(N, 3) in the world to latitude and longitude in degrees, and height above the ellipsoid."""
    x_m, y_m, z_m = ecef_m(world_m).T
    axis_m = np.hypot(x_m, y_m)
    latitude = np.full(len(world_m), math.radians(LATITUDE_DEG))
    for _ in range(4):
        normal_m = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY2 * np.sin(latitude) ** 2)
        latitude = np.arctan2(z_m + _ECCENTRICITY2 * normal_m * np.sin(latitude), axis_m)
    height_m = axis_m / np.cos(latitude) - normal_m
    return np.column_stack([np.degrees(latitude), np.degrees(np.arctan2(y_m, x_m)), height_m])
