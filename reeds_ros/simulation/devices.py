"""Makes the simulated twin of a device in a rig file."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.kvh_settings import KvhSettings
from reeds_ros.drivers.rig import Rig
from reeds_ros.drivers.settings import Mount
from reeds_ros.errors import DataError
from reeds_ros.simulation import camera
from reeds_ros.simulation.camera import Viewpoint
from reeds_ros.simulation.instruments.ais import AisReceiver
from reeds_ros.simulation.instruments.engine import EngineBus
from reeds_ros.simulation.instruments.gnss import Gnss
from reeds_ros.simulation.instruments.imu import Imu
from reeds_ros.simulation.instruments.instrument import Installation, Instrument
from reeds_ros.simulation.instruments.lidar import Lidar
from reeds_ros.simulation.instruments.radar import Radar
from reeds_ros.simulation.instruments.weather import WeatherStation
from reeds_ros.simulation.scanner import Witness
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points

_PLAIN = {
    "velodyne": Lidar,
    "anavs": Gnss,
    "ais": AisReceiver,
    "airmar": WeatherStation,
    "nmea2000": EngineBus,
}
_VIDEO_DEG = 80.0
_MAX_SIDE_PX = 8192
# From level and straight ahead. Sky and water are drawn for a level camera, and then turned.
_MAX_CORNER_DEG = 70.0


def refusal(rig: Rig, name: str, key: str, cause: str) -> DataError:
    return DataError(rig.path, cause, place=f"key devices.{name}.{key}")


def radar_number(rig: Rig, name: str) -> int:
    return [each for each, device in rig.devices.items() if device.driver == "halo"].index(name)


def instrument(
    rig: Rig,
    name: str,
    scene: Scene,
    start_ns: int,
    *,
    live: bool,
    witness: Witness | None = None,
    troubled: bool = False,
) -> Instrument:
    """Live, it waits for its driver's commands. Otherwise it starts as they would leave it."""
    settings: Any = rig.devices[name]
    mount = _base_from_device(rig, name)
    installation = Installation(name, scene, start_ns, mount, witness, troubled)
    if settings.driver == "halo":
        number = radar_number(rig, name)
        return Radar(
            installation, transmitting=not live, address=str(settings.interface), number=number
        )
    if settings.driver == "kvh":
        return Imu(installation, {} if live and settings.configure else _imu_settings(settings))
    return _PLAIN[settings.driver](installation)


def viewpoint(rig: Rig, name: str) -> Viewpoint:
    """Of an Oryx or a video camera. Raises DataError if its view cannot be drawn."""
    settings: Any = rig.devices[name]
    mount = _base_from_device(rig, name) @ camera.BODY_FROM_OPTICAL
    if settings.driver == "rtsp":
        frame_format, rate_hz = _video_format(rig, name, settings.url)
        lens = camera.lens(name, frame_format, _VIDEO_DEG)
        found = Viewpoint(name, lens, mount, frame_format, rate_hz)
    else:
        (lens,) = settings.cameras(name).values()
        if any(lens.d):
            raise refusal(rig, name, "intrinsics", "lens distortion is not simulated")
        exposure = settings.exposure_s or camera.EXPOSURE_S, settings.gain_db or 0.0
        found = Viewpoint(name, lens, mount, settings.frame_format, settings.rate_hz, *exposure)
    corners = [[0, lens.width] * 2, [0, 0, lens.height, lens.height], [1] * 4]
    rays = mount[:3, :3] @ np.linalg.solve(np.reshape(lens.k, (3, 3)), corners)
    bearing_rad = np.arctan2(mount[1, 2], mount[0, 2])
    ahead = np.array([np.cos(bearing_rad), np.sin(bearing_rad), 0]) @ rays
    if (ahead / np.linalg.norm(rays, axis=0)).min() < np.cos(np.radians(_MAX_CORNER_DEG)):
        cause = f"a simulated camera sees {_MAX_CORNER_DEG:g} degrees from level ahead at most"
        raise refusal(rig, name, "mount", f"{cause}; tilt it less, or narrow its view")
    return found


def _imu_settings(settings: KvhSettings) -> dict[str, str]:
    units = settings.units
    return {
        "OUTPUTFMT": settings.format,
        "DR": str(settings.rate_hz),
        "ROTFMT": "RATE" if units.gyro.endswith("/s") else "DELTA",
        "ROTUNITS": units.gyro[:3].upper(),
        "LINFMT": "ACCEL" if units.accelerometer == "g" else "DELTA",
        "LINUNITS": "FEET" if units.accelerometer == "ft/s" else "METERS",
        "TEMPUNITS": units.temperature,
    }


def _video_format(rig: Rig, name: str, url: str) -> tuple[FrameFormat, float]:
    """As an Axis camera takes them from its address."""
    asked = {"resolution": ["640x360"], "fps": ["10"]} | parse_qs(urlsplit(url).query)
    try:
        width, height = sides = [int(side) for side in asked["resolution"][0].split("x")]
        rate_hz = int(asked["fps"][0])
        if 1 <= rate_hz <= 60 and all(16 <= s <= _MAX_SIDE_PX and s % 2 == 0 for s in sides):
            return FrameFormat(width, height), rate_hz
    except ValueError:
        pass
    cause = f"give a resolution of even sides from 16 to {_MAX_SIDE_PX}, and an fps from 1 to 60"
    raise refusal(rig, name, "url", f"{cause}, as in ?resolution=640x360&fps=10")


def _base_from_device(rig: Rig, name: str) -> Points:
    return (rig.devices[name].mount or Mount()).base_from_device()
