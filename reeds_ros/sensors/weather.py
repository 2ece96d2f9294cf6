"""The NMEA 0183 sentences of a weather station."""

import math
import re
from dataclasses import dataclass, field

from reeds_ros.sensors.instruments import Wind, WindReference, enu_rad, known, winds
from reeds_ros.sensors.nmea0183 import KNOT_M_S, Sentence
from reeds_ros.sensors.nmea_shapes import NUMBER

_BAR_PA = 1e5
_INCH_OF_MERCURY_PA = 3386.389
_ZERO_C_K = 273.15
_DEGREE_RAD = math.pi / 180
_SPEED_UNITS_M_S = {"N": KNOT_M_S, "M": 1.0, "K": 1 / 3.6, "S": 0.44704}
_MWV_REFERENCES = {"R": WindReference.APPARENT, "T": WindReference.TRUE_BOW}

# By an XDR group's name: the units that it may state, our name, a factor and an offset.
_TRANSDUCERS = {
    "PTCH": ("D", "pitch_rad", -_DEGREE_RAD, 0.0),
    "PITCH": ("D", "pitch_rad", -_DEGREE_RAD, 0.0),
    "ROLL": ("D", "roll_rad", _DEGREE_RAD, 0.0),
    "WCHR": ("C", "apparent_wind_chill_k", 1.0, _ZERO_C_K),
    "WCHT": ("C", "true_wind_chill_k", 1.0, _ZERO_C_K),
    "HINX": ("C", "heat_index_k", 1.0, _ZERO_C_K),
    "STNP": ("B", "station_pressure_pa", _BAR_PA, 0.0),
    "BAROMETER": ("B", "air_pressure_pa", _BAR_PA, 0.0),
}


@dataclass(frozen=True)
class Weather:
    """All that one sentence says. `humidity` is relative, from 0 to 1."""

    winds: list[Wind] = field(default_factory=list)
    others: dict[str, float] = field(default_factory=dict)
    pressure_pa: float = math.nan
    temperature_c: float = math.nan
    humidity: float = math.nan


def decode(sentence: Sentence) -> Weather:
    """Empty for other kinds. Raises ValueError, which does not quote the sentence."""
    number, text = sentence.number, sentence.text
    match sentence.kind:
        case "MDA":
            return Weather(
                _compass_winds(sentence, 12),
                known(
                    {
                        "water_temperature_k": number(6) + _ZERO_C_K,
                        "dew_point_k": number(10) + _ZERO_C_K,
                    }
                ),
                _first_known(number(2) * _BAR_PA, number(0) * _INCH_OF_MERCURY_PA),
                number(4),
                number(8) / 100,
            )
        case "MWD":
            return Weather(_compass_winds(sentence, 0))
        case "MWV" if text(4) != "V" and text(1) in _MWV_REFERENCES:
            speed_m_s = number(2) * _SPEED_UNITS_M_S.get(text(3), math.nan)
            return Weather(winds(_MWV_REFERENCES[text(1)], speed_m_s, number(0) * _DEGREE_RAD))
        case "VWR" | "VWT":
            reference = (
                WindReference.APPARENT if sentence.kind == "VWR" else WindReference.WATER_BOW
            )
            side = {"R": 1, "L": -1}.get(text(1), math.nan)
            speed_m_s = _first_known(number(2) * KNOT_M_S, number(4), number(6) / 3.6)
            return Weather(winds(reference, speed_m_s, side * number(0) * _DEGREE_RAD))
    return Weather(others=known(_other_values(sentence)))


def _first_known(*values: float) -> float:
    return next((value for value in values if not math.isnan(value)), math.nan)


def _compass_winds(sentence: Sentence, first: int) -> list[Wind]:
    true_deg, magnetic_deg, knots, m_s = (sentence.number(first + step) for step in (0, 2, 4, 6))
    # Both have one decimal, so the knots are the finer.
    speed_m_s = _first_known(knots * KNOT_M_S, m_s)
    if math.isnan(magnetic_deg):
        return winds(WindReference.TRUE_ENU, speed_m_s, true_deg * _DEGREE_RAD)
    true = [] if math.isnan(true_deg) else [(WindReference.TRUE_ENU, true_deg)]
    return [
        wind
        for reference, angle_deg in [*true, (WindReference.MAGNETIC_ENU, magnetic_deg)]
        for wind in winds(reference, speed_m_s, angle_deg * _DEGREE_RAD)
    ]


def _other_values(sentence: Sentence) -> dict[str, float]:
    number, text = sentence.number, sentence.text
    match sentence.kind:
        case "XDR":
            return _transducers(sentence)
        case "MTW":
            return {"water_temperature_k": number(0) + _ZERO_C_K}
        case "HDT":
            return {"heading_enu_rad": enu_rad(number(0) * _DEGREE_RAD)}
        case "HDM":
            return {"magnetic_heading_enu_rad": enu_rad(number(0) * _DEGREE_RAD)}
        case "HDG":
            deviation_deg = _first_known(number(1), 0.0) * (-1 if text(2) == "W" else 1)
            return {"magnetic_heading_enu_rad": enu_rad((number(0) + deviation_deg) * _DEGREE_RAD)}
        case "ROT" if text(1) != "V":
            return {"yaw_rate_rad_s": -number(0) * _DEGREE_RAD / 60}
    return {}


def _transducers(sentence: Sentence) -> dict[str, float]:
    """A group of another name is passed over: a name is free text."""
    values = {}
    for first in range(0, len(sentence.fields), 4):
        if transducer := _TRANSDUCERS.get(sentence.text(first + 3).upper()):
            unit, name, factor, offset = transducer
            is_short = re.fullmatch(NUMBER, sentence.text(first + 1))
            if is_short and sentence.text(first + 2) in (unit, ""):
                values[name] = sentence.number(first + 1) * factor + offset
    return values
