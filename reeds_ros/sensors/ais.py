"""AIS reports with nothing that names a ship, and how they are read from NMEA 0183.

Only the numbers of `Report` are copied out of a message. Its text, IMO number and ETA are never
read, and its MMSI goes nowhere but into `pseudonym`.
"""

import hmac
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from pyais.decode import decode_nmea_and_ais
from pyais.exceptions import AISBaseException

from reeds_ros.sensors.instruments import enu_rad
from reeds_ros.sensors.nmea0183 import KNOT_M_S, Sentence

NOT_KEPT = "AIS message of a kind that is not kept"
MALFORMED = "malformed AIS message"

UNKNOWN_SECOND = 60
UNKNOWN_STATUS = 15


class Station(IntEnum):
    """The constants of Vessel.msg."""

    CLASS_A = 1
    CLASS_B = 2
    BASE = 3
    AID_TO_NAVIGATION = 4
    AIRCRAFT = 5


@dataclass(frozen=True)
class Motion:
    """The fields of Vessel.msg that hold for one report only."""

    latitude_deg: float = math.nan
    longitude_deg: float = math.nan
    position_accurate: bool = False
    fix_second: int = UNKNOWN_SECOND
    speed_m_s: float = math.nan
    course_enu_rad: float = math.nan
    heading_enu_rad: float = math.nan
    yaw_rate_rad_s: float = math.nan
    navigation_status: int = UNKNOWN_STATUS


@dataclass(frozen=True)
class Hull:
    """The fields of Vessel.msg that hold until the vessel reports others."""

    ship_type: int = 0
    to_bow_m: float = math.nan
    to_stern_m: float = math.nan
    to_port_m: float = math.nan
    to_starboard_m: float = math.nan
    draught_m: float = math.nan


@dataclass(frozen=True)
class Report:
    pseudonym: str
    own_ship: bool
    station: Station
    motion: Motion
    hull: Hull | None
    extras: Mapping[str, str] = field(default_factory=dict)


# The message types that are kept: who sends each, and its length in characters. Another length
# means that bytes were lost or added, which could shift a name into the fields that we read.
_KEPT: dict[int, tuple[Station, Sequence[int]]] = {
    1: (Station.CLASS_A, [28]),
    2: (Station.CLASS_A, [28]),
    3: (Station.CLASS_A, [28]),
    4: (Station.BASE, [28]),
    5: (Station.CLASS_A, [70, 71]),
    9: (Station.AIRCRAFT, [28]),
    11: (Station.CLASS_A, [28]),
    18: (Station.CLASS_B, [28]),
    19: (Station.CLASS_B, [52]),
    21: (Station.AID_TO_NAVIGATION, range(46, 61)),
    24: (Station.CLASS_B, [27, 28]),
    27: (Station.CLASS_A, [16, 28]),
}
_SHIP_TYPE_BIT = {5: 232, 19: 263, 24: 40}
_AUXILIARY_CRAFT = range(980_000_000, 990_000_000)
# The top bits of the lowest MMSI of a ship, read as a distance to the bow.
_MMSI_AS_BOW_M = 200_000_000 >> 21

# It starts with the comma because a search for one plain byte is quick.
_NAMING = re.compile(
    rb",(?:(?<=VD[MO],)\d+,\d+,|(?:"
    rb"(?<=[!$][A-Z][A-Z0-9](?:VD[MO]|AB[KM]|BBM|AIR|LR[123FI]|VS[DI]|DS[CEIR]|TL[BL]|TT[DM]|MOB|WPL),)"
    rb"|(?<=\$(?:AITXT|AIALR|PCDIN|MXPGN),)|(?<=!PDGY,)"
    rb")[0-9A-Fa-f.]{0,12},[ -~]{0,24}?[,*])"
)


def may_hold_ais(data: bytes) -> bool:
    """Whether the bytes hold an AIS, DSC or target sentence, or NMEA 2000 wrapped in a sentence.

    The checksum is not looked at: a damaged sentence still names its ship.
    """
    return _NAMING.search(data) is not None


def pseudonym(key: bytes, mmsi: int) -> str:
    """Such as "3fa9-c21b-77e0". The dashes keep it from ever looking like a ship's number."""
    return hmac.digest(key, mmsi.to_bytes(4), "sha256")[:6].hex("-", 2)


def may_be_mothership(mmsi: int, to_bow_m: float) -> bool:
    """Whether the size in a class B static report may be the MMSI of a ship that launched it.

    A tender sends that in place of its size, also when its own number is not a tender's.
    """
    return mmsi in _AUXILIARY_CRAFT or to_bow_m >= _MMSI_AS_BOW_M


def position_deg(latitude_deg: float, longitude_deg: float) -> tuple[float, float]:
    if abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180:
        return latitude_deg, longitude_deg
    return math.nan, math.nan


def extent_m(one_way_m: float, other_way_m: float) -> tuple[float, float]:
    """The distances from the antenna to two opposite sides. Two zeros mean unknown."""
    if one_way_m >= 0 and other_way_m >= 0 and one_way_m + other_way_m > 0:
        return float(one_way_m), float(other_way_m)
    return math.nan, math.nan


def aid_extras(aid_type: int, virtual: bool) -> dict[str, str]:
    return {"aid_type": str(aid_type), "virtual": str(virtual).lower()}


def gives_report(payload: str) -> bool:
    """Judges by the start of an armoured payload. Part A of type 24 holds only a name."""
    kind = _six_bits(payload, 0)
    return kind in _KEPT and (kind != 24 or _six_bits(payload, 6) >> 2 & 3 == 1)


def decode(fragments: Sequence[Sentence], key: bytes) -> Report:
    """Raises ValueError with a fixed cause, which has no other exception chained to it."""
    payload = "".join(fragment.fields[4] for fragment in fragments)
    if not gives_report(payload):
        raise ValueError(NOT_KEPT)
    kind = _six_bits(payload, 0)
    station, lengths = _KEPT[kind]
    if len(payload) not in lengths or not (decoded := _decode_quietly(fragments)):
        raise ValueError(MALFORMED)
    joined, message = decoded
    hull = None
    if kind in _SHIP_TYPE_BIT:
        # pyais merges the codes that it has no name for.
        hull = _hull(message, joined.bv.get(_SHIP_TYPE_BIT[kind], 8))
    elif kind == 21:
        hull = _hull(message, 0)
    return Report(
        pseudonym(key, message.mmsi),
        fragments[0].kind == "VDO",
        station,
        Motion() if kind in (5, 24) else _motion(message),
        hull,
        _extras(message),
    )


def _decode_quietly(fragments: Sequence[Sentence]) -> tuple[Any, Any] | None:
    try:
        return decode_nmea_and_ais(*(fragment.line for fragment in fragments))
    except (AISBaseException, ValueError):  # their texts quote the sentence
        return None


def _six_bits(payload: str, index: int) -> int:
    code = ord(payload[index]) - 48 if index < len(payload) else 0
    return code - 8 if code > 40 else code


def _below(message: object, name: str, not_available: float) -> float:
    value = float(getattr(message, name, math.nan))
    return value if abs(value) < not_available else math.nan


def _motion(message: Any) -> Motion:  # noqa: ANN401
    no_speed = {9: 1023, 27: 63}.get(message.msg_type, 102.3)
    turn_deg_min = float(getattr(message, "turn", math.nan))
    if abs(turn_deg_min) in (127, 128):  # codes for "turning, at a rate unknown" and "unknown"
        turn_deg_min = math.nan
    return Motion(
        *position_deg(message.lat, message.lon),
        bool(message.accuracy),
        getattr(message, "second", UNKNOWN_SECOND),
        _below(message, "speed", no_speed) * KNOT_M_S,
        enu_rad(math.radians(_below(message, "course", 360))),
        enu_rad(math.radians(_below(message, "heading", 360))),
        -math.radians(turn_deg_min) / 60,
        int(getattr(message, "status", UNKNOWN_STATUS)),
    )


def _hull(message: Any, ship_type: int) -> Hull:  # noqa: ANN401
    if message.msg_type == 24 and may_be_mothership(message.mmsi, getattr(message, "to_bow", 0)):
        return Hull(ship_type)
    return Hull(
        ship_type,
        *extent_m(message.to_bow, message.to_stern),
        *extent_m(message.to_port, message.to_starboard),
        getattr(message, "draught", 0) or math.nan,
    )


def _extras(message: Any) -> dict[str, str]:  # noqa: ANN401
    if message.msg_type == 21:
        return aid_extras(int(message.aid_type), bool(message.virtual_aid))
    if message.msg_type == 9 and message.alt < 4095:
        return {"altitude_m": str(message.alt)}
    return {}
