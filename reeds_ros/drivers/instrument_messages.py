"""Writes what a boat's instruments say as our messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.sink import Output, key_values
from reeds_ros.sensors.instruments import Readings, Wind

RAW_DATA = "reeds_ros/msg/RawData"
READINGS = "reeds_ros/msg/Readings"
WIND = "reeds_ros/msg/Wind"


def emit_measurement(
    driver: Driver[Any],
    output: Output,
    stamp_ns: int,
    measurement: Wind | Readings,
    source: str,
    extras: Mapping[str, str] | None = None,
) -> None:
    if isinstance(measurement, Wind):
        fields, own_extras = vars(measurement), {}
    else:
        own_extras = dict(measurement.extras)
        fields = {
            "instance": measurement.instance,
            "names": list(measurement.values),
            "values": np.array(list(measurement.values.values()), np.float64),
        }
    all_extras = key_values({**own_extras, **(extras or {})})
    driver.emit(output, stamp_ns, source=source, extras=all_extras, **fields)


def emit_raw(driver: Driver[Any], output: Output, stamp_ns: int, layout: str, data: bytes) -> None:
    driver.emit(output, stamp_ns, format=layout, extras=[], data=np.frombuffer(data, np.uint8))
