"""What a boat's instruments say, in SI units and ROS's axes, whichever wire it came over."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum


class WindReference(IntEnum):
    """The constants of Wind.msg."""

    APPARENT = 0
    TRUE_BOW = 1
    WATER_BOW = 2
    TRUE_ENU = 3
    MAGNETIC_ENU = 4


@dataclass(frozen=True)
class Wind:
    reference: WindReference
    speed_m_s: float
    from_rad: float


@dataclass(frozen=True)
class Readings:
    """`subject` names the stream, and each name in `values` ends in its unit."""

    subject: str
    values: Mapping[str, float]
    instance: int = 0
    extras: Mapping[str, str] = field(default_factory=dict)


def enu_rad(compass_rad: float) -> float:
    """From clockwise of north to anticlockwise of east, within plus or minus pi."""
    return math.remainder(math.pi / 2 - compass_rad, math.tau)


def winds(reference: WindReference, speed_m_s: float, clockwise_rad: float) -> list[Wind]:
    """One reading, or none if neither number is known. The angle is from the bow or from north."""
    if math.isnan(speed_m_s) and math.isnan(clockwise_rad):
        return []
    if reference in (WindReference.TRUE_ENU, WindReference.MAGNETIC_ENU):
        return [Wind(reference, speed_m_s, enu_rad(clockwise_rad))]
    return [Wind(reference, speed_m_s, math.remainder(-clockwise_rad, math.tau))]


def known(values: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if not math.isnan(value)}
