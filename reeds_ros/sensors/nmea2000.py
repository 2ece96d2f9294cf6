"""The NMEA 2000 messages that are kept, and what the instruments say in them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nmea2000 import backend

from reeds_ros.sensors.can_frames import Packet
from reeds_ros.sensors.instruments import Readings, Wind, WindReference, enu_rad, known, winds

ADDRESS_CLAIM = 60928
WEATHER_STATION = 130323
MALFORMED = "malformed NMEA 2000 message"
UNKNOWN_INSTANCE = 255

# Volvo's gateway starts with a running time of 40 years.
_MAX_RUNNING_S = 200_000 * 3600
_LITRE_M3 = 1e-3
_WIND_REFERENCES = (
    WindReference.TRUE_ENU,
    WindReference.MAGNETIC_ENU,
    WindReference.APPARENT,
    WindReference.TRUE_BOW,
    WindReference.WATER_BOW,
)
_TANKS = ("fuel", "water", "grey_water", "live_well", "oil", "black_water")
_TEMPERATURES = (
    *("water_temperature", "air_temperature", "inside_temperature", "engine_room_temperature"),
    *("cabin_temperature", "live_well_temperature", "bait_well_temperature"),
    *("refrigerator_temperature", "heating_temperature", "dew_point", "apparent_wind_chill"),
    *("true_wind_chill", "heat_index", "freezer_temperature", "exhaust_temperature"),
    "shaft_seal_temperature",
)
_HUMIDITIES = ("inside", "air")
_PRESSURES = (
    *("air", "water", "steam", "compressed_air", "hydraulic", "filter", "altimeter", "oil"),
    "fuel",
)


class Fields:
    """A message's fields, by the names and in the units of the nmea2000 library."""

    def __init__(self, packet: Packet) -> None:
        """Raises ValueError with a fixed cause."""
        if not (message := backend.decode(packet.pgn, packet.data)):
            raise ValueError(MALFORMED)
        self._fields = {each.id: each for each in message.fields}

    def __getitem__(self, name: str) -> float:
        """NaN if it is not available. Of a lookup, the code."""
        value = self._fields[name].raw_value if name in self._fields else None
        return float(value) if isinstance(value, int | float) else math.nan

    def code(self, name: str, unknown: int) -> int:
        return unknown if math.isnan(value := self[name]) else int(value)

    def unless_filler(self, name: str, step: float) -> float:
        """Some gateways fill a signed field with FF, which reads as one step below zero."""
        return math.nan if math.isclose(value := self[name], -step) else value

    def choice(self, name: str, choices: Sequence[str]) -> str:
        code = self.code(name, 255)
        return choices[code] if code < len(choices) else f"kind_{code}"

    def alarms(self, *names: str) -> dict[str, str]:
        """The library's fixed labels for the bits that are set."""
        stated = (self._fields[name] for name in names if self[name] not in (0xFF, 0xFFFF))
        labels = ", ".join(str(each.value) for each in stated if each.value)
        return {"alarms": labels} if labels else {}


def _engine_rapid(fields: Fields) -> dict[str, float]:
    return {
        "speed_rad_s": fields["speed"] * math.tau / 60,
        "speed_rpm": fields["speed"],
        "boost_pressure_pa": fields["boostPressure"],
        "trim_ratio": fields.unless_filler("tiltTrim", 1) / 100,
    }


def _engine(fields: Fields) -> dict[str, float]:
    running_s = fields["totalEngineHours"]
    return {
        "oil_pressure_pa": fields["oilPressure"],
        "oil_temperature_k": fields["oilTemperature"],
        "coolant_temperature_k": fields["temperature"],
        "coolant_pressure_pa": fields["coolantPressure"],
        "alternator_v": fields.unless_filler("alternatorPotential", 0.01),
        "fuel_rate_m3_s": fields.unless_filler("fuelRate", 0.1) * _LITRE_M3 / 3600,
        "fuel_pressure_pa": fields["fuelPressure"],
        "running_time_s": running_s if running_s < _MAX_RUNNING_S else math.nan,
        "load_ratio": fields.unless_filler("engineLoad", 1) / 100,
        "torque_ratio": fields.unless_filler("engineTorque", 1) / 100,
    }


def _gearbox(fields: Fields) -> dict[str, float]:
    return {
        "gear_sign": (1, 0, -1, math.nan)[fields.code("transmissionGear", 3)],
        "oil_pressure_pa": fields["oilPressure"],
        "oil_temperature_k": fields["oilTemperature"],
    }


def _tank(fields: Fields) -> dict[str, float]:
    fluid = fields.choice("type", _TANKS)
    return {
        f"{fluid}_level_ratio": fields.unless_filler("level", 0.004) / 100,
        f"{fluid}_capacity_m3": fields["capacity"] * _LITRE_M3,
    }


def _rudder(fields: Fields) -> dict[str, float]:
    return {
        "to_port_rad": -fields["position"],
        "ordered_to_port_rad": -fields.unless_filler("angleOrder", 1e-4),
    }


def _direction(fields: Fields, reference: str, angle: str, name: str) -> dict[str, float]:
    """An angle is of no use unless it is known to be true or magnetic."""
    prefix = {0: "", 1: "magnetic_"}.get(fields.code(reference, 3))
    return {} if prefix is None else {f"{prefix}{name}_enu_rad": enu_rad(fields[angle])}


def _heading(fields: Fields) -> dict[str, float]:
    return _direction(fields, "reference", "heading", "heading") | {
        "deviation_east_rad": fields.unless_filler("deviation", 1e-4),
        "variation_east_rad": fields.unless_filler("variation", 1e-4),
    }


def _position(fields: Fields) -> dict[str, float]:
    return {f"{name}_deg": fields[name] for name in ("latitude", "longitude")}


def _temperature(fields: Fields, source: str, value: str) -> dict[str, float]:
    return {f"{fields.choice(source, _TEMPERATURES)}_k": fields[value]}


def _humidity(fields: Fields, source: str, value: str) -> dict[str, float]:
    ratio = fields.unless_filler(value, 0.004) / 100
    return {f"{fields.choice(source, _HUMIDITIES)}_humidity_ratio": ratio}


@dataclass(frozen=True)
class Kind:
    """`subject` is None for a message that is only stored raw. Over 8 bytes is a fast packet."""

    subject: str | None = None
    read: Callable[[Fields], dict[str, float]] = lambda _: {}
    lengths: Sequence[int] = (8,)


# Numbers about this boat only. Routes and waypoints are left out since they have names, and so are
# makers' own messages and ISO transport, which can carry anything.
KINDS = {
    ADDRESS_CLAIM: Kind(),
    126992: Kind(),  # system time
    127245: Kind("rudder", _rudder),
    127250: Kind("heading", _heading),
    127251: Kind("heading", lambda f: {"yaw_rate_rad_s": -f["rate"]}),
    127252: Kind(),  # heave
    127257: Kind(
        "attitude",
        lambda f: {"roll_rad": f["roll"], "pitch_rad": -f["pitch"], "yaw_rad": -f["yaw"]},
    ),
    127258: Kind(),  # magnetic variation
    127488: Kind("engine", _engine_rapid),
    127489: Kind("engine", _engine, [26]),
    127493: Kind("gearbox", _gearbox),
    127497: Kind(lengths=[9]),  # fuel used on the trip
    127505: Kind("tank", _tank),
    127508: Kind(
        "battery",
        lambda f: {
            "voltage_v": f.unless_filler("voltage", 0.01),
            "current_a": f["current"],
            "temperature_k": f["temperature"],
        },
    ),
    128259: Kind(
        "speed",
        lambda f: {
            "through_water_m_s": f["speedWaterReferenced"],
            "over_ground_m_s": f["speedGroundReferenced"],
        },
    ),
    128267: Kind("depth", lambda f: {"depth_m": f["depth"], "offset_m": f["offset"]}),
    128275: Kind(lengths=[14]),  # distance log
    129025: Kind("position", _position),
    129026: Kind(
        "speed",
        lambda f: {"over_ground_m_s": f["sog"]} | _direction(f, "cogReference", "cog", "course"),
    ),
    129029: Kind(
        "position", lambda f: _position(f) | {"altitude_m": f["altitude"]}, lengths=[43, 47, 51]
    ),
    130306: Kind("wind"),
    130310: Kind(
        "environment",
        lambda f: {
            "water_temperature_k": f["waterTemperature"],
            "air_temperature_k": f["outsideAmbientAirTemperature"],
            "air_pressure_pa": f["atmosphericPressure"],
        },
    ),
    130311: Kind(
        "environment",
        lambda f: {
            **_temperature(f, "temperatureSource", "temperature"),
            **_humidity(f, "humiditySource", "humidity"),
            "air_pressure_pa": f["atmosphericPressure"],
        },
    ),
    130312: Kind("environment", lambda f: _temperature(f, "source", "actualTemperature")),
    130313: Kind("environment", lambda f: _humidity(f, "source", "actualHumidity")),
    130314: Kind(
        "environment", lambda f: {f"{f.choice('source', _PRESSURES)}_pressure_pa": f["pressure"]}
    ),
    130316: Kind("environment", lambda f: _temperature(f, "source", "temperature")),
    # It ends in the station's name, so it is never stored raw.
    WEATHER_STATION: Kind(
        "environment",
        lambda f: {
            "air_temperature_k": f["ambientTemperature"],
            "air_pressure_pa": f["atmosphericPressure"],
            "gust_m_s": f["windGusts"],
        },
        range(26, 224),
    ),
}


def decode(packet: Packet) -> list[Wind | Readings]:
    """Of a whole message whose PGN is in KINDS. Raises ValueError with a fixed cause."""
    kind = KINDS[packet.pgn]
    if len(packet.data) not in kind.lengths:
        raise ValueError(MALFORMED)
    if kind.subject is None or not packet.data[1:].strip(b"\xff"):
        return []
    fields = Fields(packet)
    found: list[Wind | Readings] = []
    if packet.pgn == 130306:
        found += _winds(fields, "reference", "windAngle")
    elif packet.pgn == WEATHER_STATION:
        found += _winds(fields, "windReference", "windDirection")
    alarms = {}
    if packet.pgn == 127489:
        alarms = fields.alarms("discreteStatus1", "discreteStatus2")
    elif packet.pgn == 127493:
        alarms = fields.alarms("discreteStatus1")
    if (values := known(kind.read(fields))) or alarms:
        found.append(
            Readings(kind.subject, values, fields.code("instance", UNKNOWN_INSTANCE), alarms)
        )
    return found


def _winds(fields: Fields, reference: str, angle: str) -> list[Wind]:
    if (code := fields.code(reference, 7)) >= len(_WIND_REFERENCES):
        return []
    return winds(_WIND_REFERENCES[code], fields["windSpeed"], fields[angle])
