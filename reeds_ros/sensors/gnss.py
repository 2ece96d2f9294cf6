"""What a GNSS receiver measures, and the NMEA 0183 sentences that say it. NaN means unknown."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from reeds_ros.geometry.geodesy import Vector
from reeds_ros.sensors.nmea0183 import KNOT_M_S, Sentence

MALFORMED = "malformed GNSS sentence"
UNKNOWN: Vector = (math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Position:
    """The height is above the ellipsoid. `deviations_m` are east, north and up."""

    latitude_deg: float = math.nan
    longitude_deg: float = math.nan
    height_m: float = math.nan
    deviations_m: Vector = UNKNOWN

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.latitude_deg + self.longitude_deg)


@dataclass(frozen=True)
class Quality:
    """`code` is GGA's: 0 none, 1 single, 2 differential, 4 RTK fixed, 5 RTK float, 6 estimated."""

    code: int = 255
    satellites: int = -1
    hdop: float = math.nan
    correction_age_s: float = math.nan
    height_above_sea_m: float = math.nan


@dataclass(frozen=True)
class Attitude:
    """Heading clockwise from true north, pitch with the bow up, and roll with starboard down."""

    angles_deg: Vector = UNKNOWN
    deviations_deg: Vector = UNKNOWN


@dataclass(frozen=True)
class Velocity:
    enu_m_s: Vector = UNKNOWN
    deviations_m_s: Vector = UNKNOWN


@dataclass(frozen=True)
class Report:
    """What one sentence holds. `midnight_ns` is the UTC date."""

    time_of_day_ns: int | None = None
    midnight_ns: int | None = None
    position: Position | None = None
    quality: Quality | None = None
    attitude: Attitude | None = None
    velocity: Velocity | None = None
    deviations_m: Vector | None = None


# Any field may be empty. None has room for text, or for a number as long as a ship's identity.
_FIELDS = {
    "time": r"(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d|60)(?:\.\d{0,6})?",
    "latitude": r"\d{0,2}[0-5]\d(?:\.\d{0,10})?",
    "longitude": r"\d{0,3}[0-5]\d(?:\.\d{0,10})?",
    "number": r"[-+]?(?:\d{1,6}(?:\.\d{0,6})?|\.\d{1,6})",
    "count": r"-?\d{1,4}",
    "digit": r"\d",
    "date": r"\d{6}",
    "letter": r"[A-Z]",
    "signal": r"-?\d{1,3}(?:\.\d{1,2})?|[A-F]",
    "ns": "[NS]",
    "ew": "[EW]",
}
_PLACE = "latitude ns longitude ew"
# The fields that a sentence must have, and those that it may add.
_SHAPES = {
    "GGA": (f"time {_PLACE} digit count number number letter number letter", "number count"),
    "RMC": (f"time letter {_PLACE} number number date", "number ew letter letter"),
    "GLL": (_PLACE, "time letter letter"),
    "VTG": ("number letter number letter number letter number letter", "letter"),
    "ZDA": ("time count count count", "count count"),
    "HDT": ("number letter", ""),
    "GST": ("time" + " number" * 7, ""),
    "GBS": ("time number number number count number number number", "signal signal"),
    "GSA": ("letter digit", "number " * 15 + "signal"),
    "GSV": ("count count count", "signal " * 17),
    "PASHR": ("time number letter" + " number" * 6, "digit digit"),
}
KINDS = frozenset(_SHAPES)


def read_report(sentence: Sentence) -> Report:
    """Of a sentence of one of KINDS. Raises ValueError unless each field has the right shape."""
    needed, optional = (part.split() for part in _SHAPES[sentence.kind])
    fits = (
        re.match(rb"\$(?:PASHR|[A-Z]{5}),", sentence.line)
        and len(needed) <= len(sentence.fields) <= len(needed + optional)
        and all(
            not text or re.fullmatch(_FIELDS[shape], text)
            for shape, text in zip(needed + optional, sentence.fields, strict=False)
        )
    )
    if not fits:
        raise ValueError(MALFORMED)
    return _READERS[sentence.kind](sentence) if sentence.kind in _READERS else Report()


def _gga(sentence: Sentence) -> Report:
    code, satellites = int(sentence.text(5) or 0), int(sentence.text(6) or -1)
    hdop, above_sea_m, geoid_m, age_s = map(sentence.number, (7, 8, 10, 12))
    return Report(
        _time_of_day_ns(sentence),
        position=_position(sentence, 1, above_sea_m + geoid_m) if code else Position(),
        quality=Quality(code, satellites, hdop, age_s, above_sea_m),
    )


def _rmc(sentence: Sentence) -> Report:
    valid = sentence.text(1) == "A" and sentence.text(11) != "N"
    time_ns, midnight_ns = _time_of_day_ns(sentence), None
    if (date := sentence.text(8)) and time_ns is not None:
        year = 1980 + (int(date[4:]) - 80) % 100
        midnight_ns = _midnight_ns(year, int(date[2:4]), int(date[:2]))
    return Report(
        time_ns,
        midnight_ns,
        _position(sentence, 2, math.nan) if valid else Position(),
        velocity=_velocity(sentence.number(6) if valid else math.nan, sentence.number(7)),
    )


def _vtg(sentence: Sentence) -> Report:
    knots = sentence.number(4) if sentence.text(4) else sentence.number(6) / 1.852
    valid = sentence.text(8) != "N"
    return Report(velocity=_velocity(knots if valid else math.nan, sentence.number(0)))


def _zda(sentence: Sentence) -> Report:
    date = sentence.fields[3:0:-1]
    return Report(_time_of_day_ns(sentence), _midnight_ns(*map(int, date)) if all(date) else None)


def _hdt(sentence: Sentence) -> Report:
    return Report(attitude=Attitude((sentence.number(0), math.nan, math.nan)))


def _gst(sentence: Sentence) -> Report:
    north_m, east_m, up_m = map(sentence.number, (5, 6, 7))
    return Report(_time_of_day_ns(sentence), deviations_m=(east_m, north_m, up_m))


def _pashr(sentence: Sentence) -> Report:
    number = sentence.number
    attitude = Attitude((number(1), number(4), number(3)), (number(8), number(7), number(6)))
    return Report(_time_of_day_ns(sentence), attitude=attitude)


_READERS = {
    "GGA": _gga,
    "RMC": _rmc,
    "VTG": _vtg,
    "ZDA": _zda,
    "HDT": _hdt,
    "GST": _gst,
    "PASHR": _pashr,
}


def _time_of_day_ns(sentence: Sentence) -> int | None:
    if not (text := sentence.text(0)):
        return None
    return (int(text[:2]) * 60 + int(text[2:4])) * 60 * 10**9 + round(float(text[4:]) * 1e9)


def _midnight_ns(year: int, month: int, day: int) -> int | None:
    """None for what is no date, such as the zeros of a receiver that has just started."""
    try:
        return int(datetime(year, month, day, tzinfo=UTC).timestamp()) * 10**9
    except ValueError:
        return None


def _position(sentence: Sentence, first: int, height_m: float) -> Position:
    angles_deg = []
    for index, limit_deg in ((first, 90), (first + 2, 180)):
        if not (sentence.text(index) and sentence.text(index + 1)):
            return Position()
        degrees, minutes = divmod(sentence.number(index), 100)
        if (angle_deg := degrees + minutes / 60) > limit_deg:
            raise ValueError(MALFORMED)
        angles_deg.append(-angle_deg if sentence.text(index + 1) in "SW" else angle_deg)
    return Position(angles_deg[0], angles_deg[1], height_m)


def _velocity(knots: float, course_deg: float) -> Velocity:
    speed_m_s, course = knots * KNOT_M_S, math.radians(course_deg)
    if math.isnan(course) and not math.isnan(knots):
        # Receivers give no course when nearly still: the mean and spread over all directions.
        spread_m_s = speed_m_s / math.sqrt(2)
        return Velocity((0.0, 0.0, math.nan), (spread_m_s, spread_m_s, math.nan))
    return Velocity((speed_m_s * math.sin(course), speed_m_s * math.cos(course), math.nan))
