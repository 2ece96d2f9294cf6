"""The streams of a weather station, from any driver that hears its sentences."""

import math
import re
from collections import Counter
from typing import Any

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.instrument_messages import (
    RAW_DATA,
    READINGS,
    WIND,
    emit_measurement,
    emit_raw,
)
from reeds_ros.drivers.sink import Output
from reeds_ros.sensors import weather
from reeds_ros.sensors.instruments import Readings
from reeds_ros.sensors.nmea0183 import Sentence
from reeds_ros.sensors.nmea_shapes import KINDS, names_no_ship

NOT_KEPT = "sentence of a kind that is not kept"
MISSHAPEN = "sentence with unexpected fields"

_KIND = re.compile(rb"\$(?:[A-OQ-Z][A-Z0-9])?([A-Z]{3,5}),")


class WeatherSentences:
    """Declares wind, pressure, temperature, humidity, readings and raw on a driver."""

    def __init__(self, driver: Driver[Any]) -> None:
        self._driver = driver
        self._wind = driver.output("wind", WIND)
        self._pressure = driver.output("pressure", "sensor_msgs/msg/FluidPressure", steady=True)
        self._temperature = driver.output("temperature", "sensor_msgs/msg/Temperature", steady=True)
        self._humidity = driver.output("humidity", "sensor_msgs/msg/RelativeHumidity", steady=True)
        self._readings = driver.output("readings", READINGS)
        self._raw = driver.output("raw", RAW_DATA)
        # The messages that the last sentence of each kind gave, and so a damaged one would have.
        self.gave: dict[str, Counter[Output]] = {}

    def take(self, sentence: Sentence, arrival_ns: int) -> None:
        """Counts what it does not keep."""
        if sentence.kind not in KINDS:
            self._driver.sink.reject(NOT_KEPT)
            return
        is_plain = names_no_ship(sentence)
        found = _decode(sentence) if is_plain or sentence.kind == "XDR" else None
        if found is None:
            self._driver.sink.reject(MISSHAPEN)
            self.damaged(sentence.line, MISSHAPEN, arrival_ns)
            return
        written = self._write(found, sentence.address, arrival_ns)
        if is_plain:
            emit_raw(self._driver, self._raw, arrival_ns, "nmea0183", sentence.line)
            written.append(self._raw)
        else:
            self._driver.sink.reject("XDR sentence with unknown transducers")
        self.gave[sentence.kind] = Counter(written)

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        """Records gaps for each sentence that the line still seems to begin."""
        for kind in map(bytes.decode, _KIND.findall(line)):
            if kind in KINDS:
                for output, count in self.gave.get(kind, {self._raw: 1}).items():
                    span_ns = arrival_ns, arrival_ns
                    self._driver.sink.gap(output, span_ns, count, cause, estimated=True)

    def _write(self, found: weather.Weather, source: str, stamp_ns: int) -> list[Output]:
        written = []
        for wind in found.winds:
            emit_measurement(self._driver, self._wind, stamp_ns, wind, source)
            written.append(self._wind)
        for output, name, value in (
            (self._pressure, "fluid_pressure", found.pressure_pa),
            (self._temperature, "temperature", found.temperature_c),
            (self._humidity, "relative_humidity", found.humidity),
        ):
            if not math.isnan(value):
                self._driver.emit(output, stamp_ns, variance=0.0, **{name: value})
                written.append(output)
        if found.others:
            readings = Readings("readings", found.others)
            emit_measurement(self._driver, self._readings, stamp_ns, readings, source)
            written.append(self._readings)
        return written


def _decode(sentence: Sentence) -> weather.Weather | None:
    try:
        return weather.decode(sentence)
    except ValueError:
        return None
