"""Places on the WGS 84 ellipsoid, and a navigator's angles in ROS's axes."""

import math

Vector = tuple[float, float, float]

_RADIUS_M = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_SQUARED = _FLATTENING * (2 - _FLATTENING)


def ecef_m(latitude_deg: float, longitude_deg: float, height_m: float) -> Vector:
    latitude, longitude = math.radians(latitude_deg), math.radians(longitude_deg)
    normal_m = _RADIUS_M / math.sqrt(1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2)
    from_axis_m = (normal_m + height_m) * math.cos(latitude)
    return (
        from_axis_m * math.cos(longitude),
        from_axis_m * math.sin(longitude),
        (normal_m * (1 - _ECCENTRICITY_SQUARED) + height_m) * math.sin(latitude),
    )


def enu_m(
    point_ecef_m: Vector, latitude_deg: float, longitude_deg: float, height_m: float
) -> Vector:
    """How far the point lies east of, north of and above a place."""
    origin = ecef_m(latitude_deg, longitude_deg, height_m)
    x, y, z = (point - place for point, place in zip(point_ecef_m, origin, strict=True))
    latitude, longitude = math.radians(latitude_deg), math.radians(longitude_deg)
    outward = x * math.cos(longitude) + y * math.sin(longitude)
    return (
        y * math.cos(longitude) - x * math.sin(longitude),
        z * math.cos(latitude) - outward * math.sin(latitude),
        z * math.sin(latitude) + outward * math.cos(latitude),
    )


def enu_from_body_xyzw(
    heading_deg: float, pitch_deg: float, roll_deg: float
) -> tuple[float, float, float, float]:
    """The quaternion of a body with x forward, y left and z up.

    Heading runs clockwise from north, pitch raises the bow, and roll lowers the starboard side.
    """
    halves = [math.radians(angle) / 2 for angle in (roll_deg, -pitch_deg, 90 - heading_deg)]
    (cr, cp, cy), (sr, sp, sy) = map(math.cos, halves), map(math.sin, halves)
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )
