"""Writes NMEA 0183."""

from datetime import datetime
from functools import reduce
from operator import xor


def sentence(body: str) -> bytes:
    """`body` is the address and the fields."""
    return b"$%s*%02X\r\n" % (data := body.encode(), reduce(xor, data))


def clock_field(utc: datetime) -> str:
    return f"{utc:%H%M%S.%f}"[:-4]


def position_fields(latitude_deg: float, longitude_deg: float) -> str:
    """North and east of Greenwich, as the scene is."""
    latitude, longitude = (divmod(round(v * 60, 7), 60) for v in (latitude_deg, longitude_deg))
    return f"{latitude[0]:02.0f}{latitude[1]:010.7f},N,{longitude[0]:03.0f}{longitude[1]:010.7f},E"


def bearing_field(angle_deg: float, decimals: int = 1) -> str:
    """Never 360."""
    return f"{round(angle_deg, decimals) % 360:.{decimals}f}"
