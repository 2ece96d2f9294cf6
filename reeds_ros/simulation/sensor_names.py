"""What `--sensors` may be."""

from collections.abc import Collection, Sequence

from reeds_ros.errors import UsageError, suggest

# The driver that reads each.
SENSORS = {
    "camera": "oryx",
    "stereo": "oryx",
    "colour": "oryx",
    "video": "rtsp",
    "lidar": "velodyne",
    "radar": "halo",
    "gnss": "anavs",
    "imu": "kvh",
    "ais": "ais",
    "weather": "airmar",
    "engine": "nmea2000",
}
ALL = "all"


def check_sensors(sensors: Sequence[str], known: Collection[str]) -> None:
    if not sensors:
        raise UsageError(f"name at least one sensor; choose from {', '.join(known)}")
    for sensor in sensors:
        if sensor != ALL and sensor not in known:
            hint = suggest(sensor, {*known, ALL})
            raise UsageError(f"there is no simulated sensor {sensor!r}; {hint}")
