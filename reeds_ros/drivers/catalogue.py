"""The kinds of device. A new one is a module here and an entry in DRIVERS."""

from importlib import import_module
from typing import Any

from reeds_ros.drivers.driver import Driver

# Imported on use, so that a driver's process loads only its own libraries.
DRIVERS = {
    "oryx": "oryx:Oryx",
    "velodyne": "velodyne:Velodyne",
    "halo": "halo:Halo",
    "anavs": "anavs:Anavs",
    "kvh": "kvh:Kvh",
    "ais": "ais:Ais",
    "airmar": "airmar:Airmar",
    "nmea2000": "nmea2000:Nmea2000",
    "rtsp": "rtsp:Rtsp",
    "topics": "topics:Topics",
    "ptp": "ptp:Ptp",
}


def driver_class(kind: str) -> type[Driver[Any]]:
    module, name = DRIVERS[kind].split(":")
    found: type[Driver[Any]] = getattr(import_module(f"reeds_ros.drivers.{module}"), name)
    return found
